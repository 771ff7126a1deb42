// Making and finding elements. Strings become text nodes, and nothing here parses HTML.

import { t } from "./words.js";

/** @typedef {Node | string | false | null | undefined} Child */

/** Outlines on a grid of 24. */
const ICONS = {
  add: "M12 5v14M5 12h14",
  attach: "M19.5 11.5L12 19a4.6 4.6 0 0 1-6.5-6.5l8-8a3 3 0 0 1 4.3 4.3L10 16.5 7.9 14.4 15 7.3",
  check: "M5 13l4.5 4.5L19 7",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  down: "M7 10l5 5 5-5",
  edit: "M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
  file: "M6 3h8l4 4v14H6zM13.5 3v4.5H18M9.5 13h5M9.5 16.5h5",
  list: "M4 6h16M4 12h16M4 18h10",
  remove: "M4 7h16M9 7V4h6v3M6.5 7l1 13h9l1-13",
  retry: "M19.5 13a7.5 7.5 0 1 1-2.2-6.3L20 9.5M20 4.5v5h-5",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
};

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {...Child} children Those that are false or absent are left out.
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  // First, so that a <select> has its options by the time it gets a value.
  fill(element, ...children);
  return Object.assign(element, properties);
}

/**
 * @param {Element} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {...Node} children
 * @returns {SVGElement}
 */
export function makeSvg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * @template {HTMLElement} Type
 * @param {string} id
 * @param {new () => Type} type
 * @returns {Type}
 */
export function find(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`The page has no ${type.name} #${id}.`);
  return element;
}

/**
 * @param {keyof typeof ICONS} name
 * @returns {SVGElement}
 */
export function icon(name) {
  const path = makeSvg("path", { d: ICONS[name] });
  return makeSvg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, path);
}

/**
 * @param {keyof typeof ICONS} name
 * @param {string} label
 * @param {() => void} onclick
 * @returns {HTMLButtonElement}
 */
export function iconButton(name, label, onclick) {
  const className = "quiet square";
  const button = make("button", { type: "button", className, title: label, onclick }, icon(name));
  button.setAttribute("aria-label", label);
  return button;
}

/**
 * @param {() => string} text
 * @returns {HTMLButtonElement | null} Null on plain HTTP from afar, which has no clipboard.
 */
export function copyButton(text) {
  if (!navigator.clipboard) return null;
  const button = iconButton("copy", t("Copy"), async () => {
    await navigator.clipboard.writeText(text());
    fill(button, icon("check"));
    setTimeout(() => fill(button, icon("copy")), 1500);
  });
  return button;
}

/**
 * @param {HTMLElement} element An alert, which is hidden while there is no problem.
 * @param {unknown} [problem]
 */
export function report(element, problem) {
  element.hidden = !problem;
  element.textContent = problem ? describe(problem) : "";
}

/**
 * @param {unknown} problem
 * @returns {string} Its message, as a sentence.
 */
export function describe(problem) {
  const text = problem instanceof Error ? problem.message : String(problem);
  return text.replace(
    /^(the|this|there|no|an?|it|cannot)\b/,
    (w) => w[0].toUpperCase() + w.slice(1),
  );
}

/**
 * @param {HTMLProgressElement} bar
 * @param {number} [done]
 * @param {number} [total] Without one, the bar shows only that work goes on.
 */
export function showProgress(bar, done = 0, total = 0) {
  if (total > 0) bar.value = done / total;
  else bar.removeAttribute("value");
}

/**
 * @param {string} name
 * @param {Blob} content
 */
export function saveFile(name, content) {
  const href = URL.createObjectURL(content);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * @param {() => void} draw
 * @returns {() => void} Has `draw` called once before a coming frame, however often it is used.
 *   After a slow call it rests twice as long, so that the page stays responsive.
 */
export function oncePerFrame(draw) {
  let asked = false;
  let restsUntil = 0;
  const onFrame = () => {
    const start = performance.now();
    if (start < restsUntil) return void requestAnimationFrame(onFrame);
    asked = false;
    draw();
    restsUntil = start + 3 * (performance.now() - start);
  };
  return () => {
    if (!asked) requestAnimationFrame(onFrame);
    asked = true;
  };
}

/**
 * Makes a change, and keeps the end in view if the reader has not scrolled away from it.
 * @param {HTMLElement} scroller
 * @param {() => void} change
 */
export function following(scroller, change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

/**
 * Enter submits the field's form. With Shift, or on a touch screen, it starts a line.
 * @param {HTMLTextAreaElement} field
 */
export function submitOnEnter(field) {
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    field.form?.requestSubmit();
  });
}
