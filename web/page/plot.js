// A plot of the last minutes, with the present at its right edge.

import { fill, make, makeSvg } from "../common/dom.js";
import { t } from "../common/words.js";
import { HISTORY_SECONDS } from "./server.js";

/**
 * @typedef {import("./server.js").Sample} Sample
 * @typedef {{label: string, value: (now: Sample, before: Sample) => number}} Series
 */

/** Samples further apart than this are not joined: the page was hidden, or the server away. */
const LONGEST_GAP_SECONDS = 5;

/**
 * @param {number} most
 * @returns {number} A round number that is no less, and whose half is whole.
 */
function ceiling(most) {
  const decade = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return decade * ([2, 4, 6, 8].find((step) => step * decade >= most) ?? 10);
}

export class Plot {
  /**
   * @param {string} title
   * @param {Series[]} series One or two.
   * @param {(value: number) => string} format
   */
  constructor(title, series, format) {
    this.format = format;
    this.series = series.map((each, i) => {
      const className = i === 0 ? "first" : "second";
      const area = makeSvg("path", { class: `area ${className}` });
      const line = makeSvg("path", { class: `line ${className}` });
      return { ...each, area, line, latest: make("b", { className }, "–") };
    });
    this.scale = make("div", { className: "scale soft" });
    const legend = this.series.map(({ latest, label }) =>
      make("span", { className: "small" }, latest, ` ${label}`),
    );
    const svg = makeSvg(
      "svg",
      { viewBox: `${-HISTORY_SECONDS} -100 ${HISTORY_SECONDS} 100`, preserveAspectRatio: "none" },
      makeSvg("path", {
        class: "grid",
        d: [0, -50, -100].map((y) => `M0 ${y}H${-HISTORY_SECONDS}`).join(""),
      }),
      ...this.series.flatMap(({ area, line }) => [line, area]).reverse(),
    );
    const times = [t("{0} s ago", HISTORY_SECONDS), t("{0} s", HISTORY_SECONDS / 2), t("now")];
    const timeScale = make(
      "div",
      { className: "scale soft" },
      ...times.map((time) => make("span", {}, time)),
    );
    const frame = make("div", { className: "frame" }, this.scale, svg, timeScale);
    frame.setAttribute("aria-hidden", "true");
    const caption = make("figcaption", { className: "row" }, make("h2", {}, title), ...legend);
    this.element = make("figure", { className: "card plot" }, caption, frame);
  }

  /** @param {Sample[]} history */
  show(history) {
    const now = history.at(-1)?.time ?? 0;
    const all = this.series.map(({ value }) =>
      history.slice(1).map((s, i) => value(s, history[i])),
    );
    const top = ceiling(Math.max(0, ...all.flat()));
    fill(this.scale, ...[top, top / 2, 0].map((mark) => make("span", {}, this.format(mark))));

    this.series.forEach(({ area, line, latest }, which) => {
      /** @type {number[][][]} */
      const runs = [[]];
      all[which].forEach((value, i) => {
        const { time } = history[i + 1];
        if (time - history[i].time > LONGEST_GAP_SECONDS) runs.push([]);
        else runs[runs.length - 1].push([time - now, (-100 * value) / top]);
      });
      const drawn = runs.filter((run) => run.length > 0);
      line.setAttribute("d", drawn.map((run) => `M${run.join(" ")}`).join(""));
      area.setAttribute("d", drawn.map((run) => `M${run.join(" ")}V0H${run[0][0]}Z`).join(""));
      const value = all[which].at(-1);
      latest.textContent = value === undefined ? "–" : this.format(value);
    });
  }
}
