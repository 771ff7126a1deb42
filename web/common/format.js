// Numbers as people read them.

import { t } from "./words.js";

const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/**
 * @param {number} value
 * @returns {string} To three significant digits.
 */
export function rounded(value) {
  return THREE_DIGITS.format(value);
}

/**
 * @param {number} count
 * @param {string} noun
 * @returns {string} As in "1 token" and "1,024 tokens".
 */
export function counted(count, noun) {
  return t(`{0} ${noun}${count === 1 ? "" : "s"}`, count.toLocaleString("en"));
}

/**
 * @param {number} count
 * @returns {string} As in "7.22 MB".
 */
export function bytes(count) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  let unit = 0;
  for (; count >= 999.5 && unit < units.length - 1; ++unit) count /= 1000;
  return `${rounded(count)} ${units[unit]}`;
}

/**
 * @param {number} tokens
 * @param {number} seconds From the first token to the last.
 * @returns {string} Empty if that is too little to tell.
 */
export function speed(tokens, seconds) {
  return tokens > 1 && seconds > 0 ? t("{0} tokens/s", rounded((tokens - 1) / seconds)) : "";
}

/**
 * @param {number} cached
 * @param {number} all
 * @returns {string} As in "12 of 40 prompt tokens cached".
 */
export function reuse(cached, all) {
  return t("{0} of {1} cached", cached.toLocaleString("en"), counted(all, "prompt token"));
}

/**
 * @param {...(string | false | undefined)} parts
 * @returns {string} Those that say something, in a row.
 */
export function facts(...parts) {
  return parts.filter(Boolean).join(" · ");
}
