// Write: raw continuation, with alternatives that fork from one reading of the text.

import { fill, find, make, oncePerFrame, report } from "../common/dom.js";
import { counted, facts, reuse, speed } from "../common/format.js";
import { t } from "../common/words.js";
import { stream } from "./api.js";
import { choice, idOf, load } from "./choice.js";
import { keepNotes } from "./notes.js";
import { requestFields } from "./settings.js";
import * as storage from "./storage.js";

const form = find("draft", HTMLFormElement);
const text = find("text", HTMLTextAreaElement);
const count = find("count", HTMLInputElement);
const length = find("length", HTMLInputElement);
const undo = find("undo", HTMLButtonElement);
const go = find("continue", HTMLButtonElement);
const shelf = find("alternatives", HTMLElement);
const problem = find("write-problem", HTMLElement);
const tallyLine = find("write-facts", HTMLElement);
const fields = { text, count, length };

/** @type {AbortController | null} */
let running = null;
/** @type {string[]} The text before each alternative that was kept. */
const earlier = [];

function save() {
  storage.write("draft", { text: text.value, count: count.value, length: length.value });
}

export function stopWriting() {
  running?.abort();
}

/** @param {string} value */
function replaceText(value) {
  stopWriting();
  text.value = value;
  undo.disabled = earlier.length === 0;
  fill(shelf);
  fill(tallyLine);
  save();
  text.focus();
  text.scrollTop = text.scrollHeight;
}

class Alternative {
  /**
   * @param {string} prompt
   * @param {number} index
   */
  constructor(prompt, index) {
    this.text = "";
    this.ended = false;
    this.written = make("span");
    const onclick = () => {
      earlier.push(text.value);
      replaceText(text.value + this.text);
    };
    this.keep = make("button", { type: "button", onclick }, t("Keep"));
    this.keep.setAttribute("aria-label", t("Keep alternative {0}", index + 1));
    const lead = [...prompt.slice(-200)].slice(-32).join("");
    const before = make(
      "span",
      { className: "soft" },
      lead === prompt ? lead : `…${lead.replace(/^\S{0,12}\s+/, "")}`,
    );
    const number = make("span", { className: "small grow" }, t("Alternative {0}", index + 1));
    this.element = make(
      "article",
      { className: "card alternative" },
      make("p", { dir: "auto" }, before, this.written),
      make("div", { className: "row" }, number, this.keep),
    );
  }

  show() {
    this.written.textContent = this.text;
    this.written.className = this.ended ? "" : "coming";
    this.keep.disabled = !this.text;
  }
}

async function write() {
  const prompt = text.value;
  const n = count.valueAsNumber;
  const alternatives = Array.from({ length: n }, (_, index) => new Alternative(prompt, index));
  const show = () => alternatives.forEach((alternative) => alternative.show());
  const showSoon = oncePerFrame(show);
  running = new AbortController();
  go.textContent = t("Stop");
  report(problem);
  fill(tallyLine);
  fill(shelf, ...alternatives.map(({ element }) => element));
  show();
  try {
    const chosen = { ...choice };
    const request = {
      ...requestFields(await load(chosen, running.signal), chosen),
      ...{ model: idOf(chosen), prompt, n, max_tokens: length.valueAsNumber },
    };
    const tally = await stream("v1/completions", request, running.signal, (part) => {
      alternatives[part.index].text += part.text ?? "";
      alternatives[part.index].ended = part.finish_reason !== null;
      showSoon();
    });
    if (tally) {
      const { tokens, seconds, promptTokens, cachedTokens } = tally;
      const cached = reuse(cachedTokens, promptTokens);
      fill(tallyLine, facts(speed(tokens - n + 1, seconds), counted(tokens, "token"), cached));
    }
  } catch (error) {
    report(problem, !running.signal.aborted && error);
    if (alternatives.every((alternative) => !alternative.text)) fill(shelf);
  }
  for (const alternative of alternatives) alternative.ended = true;
  show();
  running = null;
  go.textContent = t("Continue");
}

export function setUpWrite() {
  const saved = storage.read("draft") ?? {};
  for (const [name, field] of Object.entries(fields))
    if (typeof saved[name] === "string") field.value = saved[name];
  form.oninput = save;
  form.onsubmit = (event) => {
    event.preventDefault();
    if (running) stopWriting();
    else write();
  };
  text.onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.requestSubmit();
  };
  undo.onclick = () => replaceText(earlier.pop() ?? text.value);
  keepNotes(find("write-notes", HTMLElement), { system: false });
}
