// TeX to MathML elements. KaTeX parses, and the browser typesets with the system's maths font.
// Chromium has only MathML Core, so boxes, alphabets and the layout of tables are spelt out here.

import { describe, make } from "./dom.js";
import { t } from "./words.js";

const MOST_CHARACTERS = 5000;
const MOST_DEPTH = 60;

const OPTIONS = { output: "mathml", strict: "ignore", trust: false, maxSize: 20, maxExpand: 1000 };

/** Macros can loop past KaTeX's limit on expansions, and the last three write to the console. */
const PROGRAMMING =
  /\\(?:[a-zA-Z]*@|(?:[gex]?def|(?:future)?let|(?:new|renew|provide)command|(?:err)?message|show)(?![a-zA-Z]))/;
/** KaTeX makes as many columns as alignat asks for, so a name must be plain and a count small. */
const ODD_ENVIRONMENT = /\\begin(?!\s*\{(?:[a-zA-Z]+(?<!at)\*?|[a-z]+at\*?\}\{\d\d?)\})/;

/** All others are dropped, among them `style`, `href` and `src`. */
const ATTRIBUTES = new Set(
  `accent accentunder depth display displaystyle encoding fence height largeop linethickness lspace
  mathbackground mathcolor mathsize mathvariant maxsize minsize rspace scriptlevel separator
  stretchy voffset width`.split(/\s+/),
);

/**
 * Where Unicode has each alphabet's A and 0, and those of its letters that lie elsewhere.
 * @type {Record<string, {letters: number, digits?: number, elsewhere?: string}>}
 */
const ALPHABETS = {
  bold: { letters: 0x1d400, digits: 0x1d7ce },
  "bold-italic": { letters: 0x1d468, digits: 0x1d7ce },
  italic: { letters: 0x1d434, elsewhere: "ℎ" },
  script: { letters: 0x1d49c, elsewhere: "ℬℰℱℋℐℒℳℛℯℊℴ" },
  fraktur: { letters: 0x1d504, elsewhere: "ℭℌℑℜℨ" },
  "double-struck": { letters: 0x1d538, digits: 0x1d7d8, elsewhere: "ℂℍℕℙℚℝℤ" },
  "sans-serif": { letters: 0x1d5a0, digits: 0x1d7e2 },
  monospace: { letters: 0x1d670, digits: 0x1d7f6 },
};
const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/**
 * @param {string} text
 * @param {string} variant
 * @returns {string}
 */
function inAlphabet(text, variant) {
  if (!ALPHABETS[variant]) return text;
  const { letters, digits, elsewhere = "" } = ALPHABETS[variant];
  return text.replace(/[A-Za-z\d]/g, (c) => {
    if (!LETTERS.includes(c)) return digits ? String.fromCodePoint(digits + Number(c)) : c;
    const moved = [...elsewhere].find((letter) => letter.normalize("NFKC") === c);
    return moved ?? String.fromCodePoint(letters + LETTERS.indexOf(c));
  });
}

/**
 * @param {Element} table
 * @param {Record<string, string>} attributes
 */
function layOutCells(table, { columnalign, columnlines, rowlines, columnspacing }) {
  /** @type {(list: string | undefined, index: number) => string | undefined} The last repeats. */
  const item = (list, index) => list?.trim().split(" ").slice(0, index + 1).pop();
  [...table.children].forEach((row, y) => {
    [...row.children].forEach((cell, x) => {
      const ruled = (/** @type {string} */ lines, /** @type {number} */ at) =>
        at > 0 && (item(lines, at - 1) ?? "none") !== "none";
      cell.classList.add(`align-${item(columnalign, x) ?? "center"}`);
      cell.classList.toggle("tight", columnspacing === "0em");
      cell.classList.toggle("rule-left", ruled(columnlines, x));
      cell.classList.toggle("rule-top", ruled(rowlines, y));
    });
  });
}

/**
 * Gives an element the classes for what TeX would do, and MathML Core does not.
 * @param {Element} element
 */
function markOperators(element) {
  const last = element.lastElementChild;
  if (element.matches("msup, msubsup") && /^′+$/.test(last?.textContent ?? ""))
    last?.classList.add("prime");
  if (element.matches("mover, munder") && last?.textContent === "‾") element.classList.add("lined");
  // The invisible sign after a function's name, as in "sin x".
  for (const child of element.children) {
    const applies = child.matches("mo") && child.textContent === "\u2061";
    if (applies && child.nextElementSibling?.matches(":not(mo)")) child.classList.add("applies");
  }
}

/**
 * @param {katex.Node} node
 * @param {number} depth
 * @returns {(Element | string)[]}
 */
function build({ type, attributes = {}, children = [], text, width }, depth) {
  if (depth > MOST_DEPTH) throw new Error(t("The formula nests too deeply."));
  if (text !== undefined) return [text];
  if (typeof width === "number")
    return build({ type: "mspace", attributes: { width: `${width.toFixed(4)}em` } }, depth);
  const inside = children.flatMap((child) => build(child, depth + 1));
  if (!type) return inside;

  const tag = type === "menclose" ? "mrow" : type;
  const element = document.createElementNS("http://www.w3.org/1998/Math/MathML", tag);
  for (const [name, value] of Object.entries(attributes))
    if (ATTRIBUTES.has(name)) element.setAttribute(name, value);
  if (type === "menclose") element.setAttribute("data-notation", attributes.notation ?? "");
  const variant = type === "mtext" ? "" : attributes.mathvariant;
  const spelt = inside.map((part) => (typeof part === "string" ? inAlphabet(part, variant) : part));
  if (spelt.some((part, i) => part !== inside[i])) element.removeAttribute("mathvariant");
  element.append(...spelt);
  if (type === "mtable") layOutCells(element, attributes);
  markOperators(element);
  return [element];
}

/**
 * @param {import("./formulas.js").Formula} formula
 * @returns {HTMLElement} Its source if it is unfinished or faulty, with any fault as the title.
 */
export function typeset({ source, tex, display = false }) {
  if (tex === undefined) return make("span", { className: "tex" }, source);
  try {
    if (tex.length > MOST_CHARACTERS) throw new Error(t("The formula is too long."));
    if (PROGRAMMING.test(tex) || ODD_ENVIRONMENT.test(tex))
      throw new Error(t("The formula has a command that is not run here."));
    // MathML Core breaks no lines but in a table.
    const breaks = display && tex.includes("\\\\") && !tex.includes("\\begin");
    const whole = breaks ? `\\begin{gathered}${tex}\\end{gathered}` : tex;
    const tree = katex.__renderToDomTree(whole, { ...OPTIONS, displayMode: display });
    return make("span", { className: display ? "math display" : "math" }, ...build(tree, 0));
  } catch (error) {
    return make("span", { className: "tex", title: describe(error) }, source);
  }
}
