// Code to coloured elements. Prism only finds the tokens, and the elements are made here.

import { make } from "./dom.js";

/** @typedef {import("./deadline.js").Deadline} Deadline */

// A deadline cannot stop a single match, which may take quadratic time. Longer code stays plain.
const MOST_CHARACTERS = 20_000;
const MOST_IN_A_LINE = 1000;

/** Names that models write after a fence, and that Prism lacks. */
const ALIASES = new Map([
  ["c#", "csharp"],
  ["c++", "cpp"],
  ["cuda", "cpp"],
  ["golang", "go"],
  ["jsonc", "json"],
  ["python3", "python"],
  ["rs", "rust"],
  ["zsh", "bash"],
]);

/**
 * @param {Prism.Content} content
 * @returns {(Node | string)[]}
 */
function nodesOf(content) {
  if (typeof content === "string") return [content];
  if (Array.isArray(content)) return content.flatMap(nodesOf);
  const span = make("span", {}, ...nodesOf(content.content));
  span.dataset.token = [content.type, content.alias ?? []].flat().join(" ");
  return [span];
}

/**
 * Prism takes cubic time over some runs of quotes. It looks into a grammar at every step, and calls
 * its own tokenize() for each inner one, so that is where the deadline is checked.
 * @param {string} code
 * @param {object} grammar
 * @param {Deadline} deadline
 * @returns {Prism.Content} The code itself if the deadline passes.
 */
function tokensOf(code, grammar, deadline) {
  const { tokenize } = Prism;
  /** @type {ProxyHandler<object>} */
  const watch = {
    get(rules, name) {
      deadline.check();
      return Reflect.get(rules, name);
    },
  };
  Prism.tokenize = (text, rules) => tokenize(text, new Proxy(rules, watch));
  try {
    return Prism.tokenize(code, grammar);
  } catch {
    return code;
  } finally {
    Prism.tokenize = tokenize;
  }
}

/**
 * @param {string} code
 * @param {string} language As it stands after a fence.
 * @param {Deadline} deadline
 * @returns {(Node | string)[]}
 */
export function highlighted(code, language, deadline) {
  const written = language.toLowerCase().split(/\s/)[0];
  const name = ALIASES.get(written) ?? written;
  // Prism keeps some functions among its languages.
  const known = Object.hasOwn(Prism.languages, name) && typeof Prism.languages[name] === "object";
  if (!known || code.length > MOST_CHARACTERS) return [code];
  if (code.split("\n").some((line) => line.length > MOST_IN_A_LINE)) return [code];
  return nodesOf(tokensOf(code, Prism.languages[name], deadline));
}
