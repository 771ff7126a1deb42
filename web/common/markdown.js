// Markdown to elements. marked only finds the structure: the elements are made here, from a fixed
// set, so HTML in the text is shown as it was written and an image is only a link.

import { Deadline } from "./deadline.js";
import { copyButton, make } from "./dom.js";
import { MarkedFormulas } from "./formulas.js";
import { highlighted } from "./highlight.js";
import { typeset } from "./math.js";
import { t } from "./words.js";

/** @typedef {import("./dom.js").Child} Child */

/** For the parsing of one text, and again for its colours. */
const MOST_MILLISECONDS = 1000;

class TokenizerWithoutHtml extends marked.Tokenizer {
  deadline = new Deadline(MOST_MILLISECONDS);

  html() {}
  tag() {}

  /**
   * It is tried before every piece of text, and takes quadratic time over unmatched stars.
   * @param {...string} parts
   */
  emStrong(...parts) {
    this.deadline.check();
    return super.emStrong(...parts);
  }
}

/** @type {Record<string, string>} */
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', "#39": "'", nbsp: "\u00a0" };

/**
 * @param {string} text As marked gives it, escaped for HTML.
 * @returns {string}
 */
function unescaped(text) {
  return text.replace(/&(amp|lt|gt|quot|#39|nbsp);/g, (_, name) => ENTITIES[name]);
}

/**
 * A displayed formula has lines of its own already.
 * @param {Child[]} children
 * @returns {Child[]}
 */
function withoutBreaksAtDisplays(children) {
  const isDisplay = (/** @type {Child} */ child) =>
    child instanceof Element && child.matches(".display");
  const shown = children.filter((child) => child);
  return shown.filter(
    (child, i) =>
      !(child instanceof HTMLBRElement && (isDisplay(shown[i - 1]) || isDisplay(shown[i + 1]))),
  );
}

/** Makes the elements of one text's tokens. */
class Converter {
  /** @param {MarkedFormulas} formulas */
  constructor(formulas) {
    this.formulas = formulas;
    this.deadline = new Deadline(MOST_MILLISECONDS);
  }

  /**
   * @param {marked.Token} token
   * @param {Child[]} label
   * @returns {Child}
   */
  link(token, label) {
    const href = this.formulas.restored(unescaped(token.href));
    if (!/^(https?:\/\/|mailto:)/i.test(href)) return this.formulas.restored(token.raw);
    return make("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, ...label);
  }

  /**
   * @param {marked.Token} token
   * @returns {HTMLElement}
   */
  table(token) {
    /** @type {(tag: "th" | "td", cells: marked.Token[]) => HTMLElement} */
    const row = (tag, cells) =>
      make(
        "tr",
        {},
        ...cells.map((cell, i) =>
          make(tag, { className: token.align[i] ?? "" }, ...this.inside(cell)),
        ),
      );
    const head = make("thead", {}, row("th", token.header));
    const body = make("tbody", {}, ...token.rows.map((cells) => row("td", cells)));
    return make("div", { className: "table" }, make("table", {}, head, body));
  }

  /**
   * @param {marked.Token} token
   * @returns {HTMLElement}
   */
  list(token) {
    const items = token.items.map((item) =>
      make("li", {}, item.task && (item.checked ? "☑ " : "☐ "), ...this.inside(item)),
    );
    return token.ordered
      ? make("ol", { start: Number(token.start) }, ...items)
      : make("ul", {}, ...items);
  }

  /**
   * @param {marked.Token} token
   * @returns {HTMLElement}
   */
  code(token) {
    const text = this.formulas.restored(token.text);
    const language = token.lang || "text";
    const closed = /\n *(```|~~~)\S*\s*$/.test(token.raw);
    if (language === "math" && closed) return typeset({ source: text, tex: text, display: true });
    const caption = make(
      "figcaption",
      {},
      language,
      copyButton(() => text),
    );
    const code = make("code", {}, ...highlighted(text, language, this.deadline));
    return make("figure", {}, caption, make("pre", {}, code));
  }

  /**
   * @param {marked.Token} token
   * @returns {Child[]}
   */
  inside(token) {
    if (token.tokens)
      return withoutBreaksAtDisplays(token.tokens.flatMap((inner) => this.convert(inner)));
    const parts = this.formulas.split(unescaped(token.text));
    return parts.map((part) => (typeof part === "string" ? part : typeset(part)));
  }

  /**
   * @param {marked.Token} token
   * @returns {Child | Child[]}
   */
  convert(token) {
    const literal = () => this.formulas.restored(unescaped(token.text));
    switch (token.type) {
      case "space":
      case "def":
        return null;
      case "text":
      case "escape":
        return this.inside(token);
      case "paragraph":
        return make("p", {}, ...this.inside(token));
      case "heading":
        return make(`h${token.depth}`, {}, ...this.inside(token));
      case "blockquote":
      case "strong":
      case "em":
      case "del":
        return make(token.type, {}, ...this.inside(token));
      case "br":
      case "hr":
        return make(token.type);
      case "codespan":
        return make("code", {}, literal());
      case "code":
        return this.code(token);
      case "link":
        return this.link(token, this.inside(token));
      case "image":
        return this.link(token, [t("Image: {0}", literal() || token.href)]);
      case "list":
        return this.list(token);
      case "table":
        return this.table(token);
      default:
        return this.formulas.restored(token.raw);
    }
  }
}

/** Shows a text as it grows. Finished blocks stay, and so does a selection in them. */
export class MarkdownView {
  constructor() {
    this.element = make("div", { className: "markdown" });
    /** @type {string[]} What each child was made from. */
    this.sources = [];
  }

  /**
   * @param {string} text
   * @param {boolean} coming Whether more of it may follow.
   */
  show(text, coming) {
    try {
      this.showBlocks(new MarkedFormulas(text.replace(/\r\n?/g, "\n"), coming));
    } catch {
      // The deadline has passed, or quotes or lists that nest thousands deep exhausted the stack.
      this.sources = [];
      this.element.replaceChildren(make("p", { className: "plain" }, text));
    }
  }

  /**
   * @private
   * @param {MarkedFormulas} formulas
   */
  showBlocks(formulas) {
    const options = { gfm: true, breaks: true, tokenizer: new TokenizerWithoutHtml() };
    const blocks = new marked.Lexer(options).lex(formulas.text);
    const sources = blocks.map((block) => JSON.stringify(formulas.split(block.raw)));
    let kept = 0;
    while (kept < blocks.length && sources[kept] === this.sources[kept]) ++kept;
    while (this.element.children.length > kept) this.element.lastElementChild?.remove();
    const converter = new Converter(formulas);
    for (const block of blocks.slice(kept))
      this.element.append(make("div", {}, ...[converter.convert(block)].flat()));
    this.sources = sources;
  }
}
