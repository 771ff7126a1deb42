// Finds the formulas in a Markdown text, and puts a mark in the place of each. Markdown would
// otherwise take TeX's backslashes for escapes, its stars for emphasis and its bars for cells.

/**
 * @typedef {object} Formula
 * @property {string} source With its delimiters.
 * @property {string} [tex] Absent if the source is to be shown, as when it has no end yet.
 * @property {boolean} [display]
 */

/** A formula's number between two characters of the private use area. */
const MARK = /\ue000(\d+)\ue001/;

// No body may hold its own opening delimiter, so that the search takes linear time.
const FENCE = /^[-+*>\d.) \t]*(?<fence>`{3,}(?!.*`)|~{3,})[^]*?(?:^[> \t]*\k<fence>|(?![^]))/;
const CODE_SPAN = /(?<ticks>`+)(?!`)(?:(?:.|\n(?!\n))*?[^`]\k<ticks>(?!`)|.*(?![^]))|`+/;
const URL_OR_ESCAPE = /https?:\/\/[!-Z_a-~]+|\\[\\$`]/;
/** As in \[1\], which is Markdown's way to write brackets. */
const ESCAPED_BRACKETS = /\\\[\w+(?:,? \w+)*\\\]/;
const BRACKETS = /\\\[(?<brackets>(?:[^\\`]|\\[^[\]])*)\\\]/;
const PARENTHESES = /\\\((?<parentheses>(?:[^\\`\n]|\n(?!\n)|\\[^()])*)\\\)/;
const DOUBLE_DOLLARS = /\$\$(?<dollars>\n(?:[^$`]|\$(?!\$))+|(?:[^$`\n]|\n(?!\n)|\$(?!\$))+)\$\$/;
const ENVIRONMENT =
  /(?<environment>\\begin\{(?<name>[a-zA-Z]+\*?)\}(?:(?!\\begin\{\k<name>)[^`]){0,5000}?\\end\{\k<name>\})/;
/**
 * Pandoc's rule keeps "$5 and $10" text: no space inside either dollar, and no digit after the
 * second. Here no letter may touch them either, as in $HOME/$USER, but for "$n$th".
 */
const DOLLARS = /(?<![\w$])\$(?<tight>(?![\s$])(?:[^$\\`\n]|\\.)+(?<!\s))\$(?:(?![\w$])|(?=th\b))/;
/** Models also write "$ x + 1 $". It takes a lone letter, or a sign that prose does not have. */
const PADDED_DOLLARS =
  /(?<![\w$]|\d )\$ (?<padded>[a-zA-Z]|(?=[^$\n]*[\\^_=+<>])(?:[^$\\`\n]|\\.)+) \$(?![\w$])/;
/** One that runs to the end of the text. */
const UNFINISHED =
  /(?<unfinished>(?:\\[[(]|^ *\$\$|\\begin\{)(?:[^\\`\n$]|\n(?!\n)|\\[^[(]){0,5000}[\\$]?(?![^]))/;
const OWN_MARK = /(?<mark>\ue000)/;

const SCANNER = new RegExp(
  [
    ...[FENCE, CODE_SPAN, URL_OR_ESCAPE, ESCAPED_BRACKETS],
    ...[BRACKETS, PARENTHESES, DOUBLE_DOLLARS, ENVIRONMENT, DOLLARS, PADDED_DOLLARS],
    ...[UNFINISHED, OWN_MARK],
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "gm",
);

export class MarkedFormulas {
  /**
   * @param {string} text
   * @param {boolean} coming Whether more of it may follow.
   */
  constructor(text, coming) {
    /** @private @type {Formula[]} */
    this.formulas = [];
    /** With the marks. */
    this.text = text.replace(SCANNER, (source, ...rest) => {
      const [offset, , groups] = rest.slice(-3);
      const dollars = groups.tight ?? groups.padded;
      // The next character may yet make a price of it, as in "$5-$10".
      if (dollars && coming && offset + source.length === text.length) return source;
      const display = groups.brackets ?? groups.dollars ?? groups.environment;
      /** @type {string | undefined} */
      let tex = display ?? groups.parentheses ?? dollars;
      // In a quotation, each of its lines begins with that sign.
      if (tex?.includes("\n") && /^ *>/.test(text.slice(text.lastIndexOf("\n", offset) + 1)))
        tex = tex.replace(/\n *(> ?)+/g, "\n");
      if (!tex?.trim() && !groups.unfinished && !groups.mark) return source;
      return `\ue000${this.formulas.push({ source, tex, display: !!display }) - 1}\ue001`;
    });
  }

  /**
   * @param {string} part Of the marked text.
   * @returns {(string | Formula)[]}
   */
  split(part) {
    return part.split(MARK).map((piece, i) => (i % 2 === 0 ? piece : this.formulas[Number(piece)]));
  }

  /**
   * @param {string} part Of the marked text.
   * @returns {string} As it was written.
   */
  restored(part) {
    return this.split(part)
      .map((piece) => (typeof piece === "string" ? piece : piece.source))
      .join("");
  }
}
