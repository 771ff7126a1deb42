// The text of a user's file: UTF-8, or UTF-16 with a byte order mark.

import { bytes } from "../common/format.js";
import { t } from "../common/words.js";

/** Far more than the million tokens that a server takes by default, and little for a browser. */
const MOST_BYTES = 64_000_000;

/**
 * @param {Uint8Array} content
 * @returns {string}
 */
function encodingOf([first, second]) {
  if (first === 0xff && second === 0xfe) return "utf-16le";
  return first === 0xfe && second === 0xff ? "utf-16be" : "utf-8";
}

/**
 * @param {string} text With U+FFFD for what could not be decoded.
 * @param {string} name
 */
function refuseBinary(text, name) {
  if (text.startsWith("%PDF-"))
    throw new Error(t("{0} is a PDF. Save its text as a plain text file.", name));
  if (text.startsWith("PK\x03\x04"))
    throw new Error(t("{0} is an Office document or a zip archive. Save it as plain text.", name));
  if (text.includes("\0"))
    throw new Error(t("{0} is binary, UTF-32, or UTF-16 without a mark. Save it as UTF-8.", name));
}

/**
 * @param {File} file
 * @returns {Promise<string>} With line feeds alone. Throws, with the cause, if it is not text.
 */
export async function readText(file) {
  const { name, size } = file;
  if (size > MOST_BYTES)
    throw new Error(t("{0} has {1}, and the limit is {2}.", name, bytes(size), bytes(MOST_BYTES)));
  const content = new Uint8Array(
    await file.arrayBuffer().catch(() => {
      throw new Error(t("{0} cannot be read. It may be a folder.", name));
    }),
  );
  const encoding = encodingOf(content);
  const text = new TextDecoder(encoding).decode(content).replace(/\r\n?/g, "\n").trimEnd();
  refuseBinary(text, name);
  try {
    new TextDecoder(encoding, { fatal: true }).decode(content);
  } catch {
    if (encoding !== "utf-8") throw new Error(t("{0} is damaged UTF-16. Save it as UTF-8.", name));
    const line = text.slice(0, text.indexOf("\ufffd")).split("\n").length;
    throw new Error(
      t("Line {0} of {1} is not UTF-8, but perhaps GBK or Latin-1. Save it as UTF-8.", line, name),
    );
  }
  if (!text) throw new Error(t("{0} has no text.", name));
  return text;
}
