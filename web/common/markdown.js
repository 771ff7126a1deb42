// Markdown to elements. marked only finds the structure: the elements are made here, from a fixed
// set, so HTML in the text is shown as it was written and an image is only a link.

import { copyButton, make } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

class TokenizerWithoutHtml extends marked.Tokenizer {
  html() {}
  tag() {}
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
 * @param {marked.Token} token
 * @param {Child[]} label
 * @returns {Child}
 */
function link(token, label) {
  const href = unescaped(token.href);
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return token.raw;
  return make("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, ...label);
}

/**
 * @param {marked.Token} token
 * @returns {HTMLElement}
 */
function table(token) {
  /** @type {(tag: "th" | "td", cells: marked.Token[]) => HTMLElement} */
  const row = (tag, cells) =>
    make(
      "tr",
      {},
      ...cells.map((cell, i) => make(tag, { className: token.align[i] ?? "" }, ...inside(cell))),
    );
  const head = make("thead", {}, row("th", token.header));
  const body = make("tbody", {}, ...token.rows.map((cells) => row("td", cells)));
  return make("div", { className: "table" }, make("table", {}, head, body));
}

/**
 * @param {marked.Token} token
 * @returns {HTMLElement}
 */
function list(token) {
  const items = token.items.map((item) =>
    make("li", {}, item.task && (item.checked ? "☑ " : "☐ "), ...inside(item)),
  );
  return token.ordered
    ? make("ol", { start: Number(token.start) }, ...items)
    : make("ul", {}, ...items);
}

/**
 * @param {marked.Token} token
 * @returns {Child[]}
 */
function inside(token) {
  return token.tokens ? token.tokens.flatMap(convert) : [unescaped(token.text)];
}

/**
 * @param {marked.Token} token
 * @returns {Child | Child[]}
 */
function convert(token) {
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "text":
    case "escape":
      return inside(token);
    case "paragraph":
      return make("p", {}, ...inside(token));
    case "heading":
      return make(`h${token.depth}`, {}, ...inside(token));
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return make(token.type, {}, ...inside(token));
    case "br":
    case "hr":
      return make(token.type);
    case "codespan":
      return make("code", {}, ...inside(token));
    case "code": {
      const caption = make(
        "figcaption",
        {},
        token.lang || "text",
        copyButton(() => token.text),
      );
      return make("figure", {}, caption, make("pre", {}, make("code", {}, token.text)));
    }
    case "link":
      return link(token, inside(token));
    case "image":
      return link(token, [`Image: ${unescaped(token.text) || token.href}`]);
    case "list":
      return list(token);
    case "table":
      return table(token);
    default:
      return token.raw;
  }
}

/** Shows a text as it grows. Finished blocks stay, and so does a selection in them. */
export class MarkdownView {
  constructor() {
    this.element = make("div", { className: "markdown" });
    /** @type {string[]} The source of each child. */
    this.sources = [];
  }

  /** @param {string} text */
  show(text) {
    try {
      this.showBlocks(text);
    } catch {
      // Quotes or lists that nest thousands deep exhaust the stack.
      this.sources = [];
      this.element.replaceChildren(make("p", { className: "plain" }, text));
    }
  }

  /**
   * @private
   * @param {string} text
   */
  showBlocks(text) {
    const options = { gfm: true, breaks: true, tokenizer: new TokenizerWithoutHtml() };
    const blocks = new marked.Lexer(options).lex(text);
    let kept = 0;
    while (kept < blocks.length && blocks[kept].raw === this.sources[kept]) ++kept;
    while (this.element.children.length > kept) this.element.lastElementChild?.remove();
    for (const block of blocks.slice(kept))
      this.element.append(make("div", {}, ...[convert(block)].flat()));
    this.sources = blocks.map((block) => block.raw);
  }
}
