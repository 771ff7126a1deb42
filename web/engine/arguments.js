// What callers give the engine: checks of types, and files from URLs.

import { GodwitError } from "./channel.js";

/** @type {(value: unknown) => boolean} */
const isInteger = (value) => typeof value === "number" && value === (value | 0);

/** Each is named as an error message words it. */
const KINDS = {
  "a string": (/** @type {unknown} */ value) => typeof value === "string",
  "a number": (/** @type {unknown} */ value) => Number.isFinite(value),
  "an integer of 32 bits": isInteger,
  "a whole number or -1": (/** @type {any} */ value) => Number.isSafeInteger(value) && value >= -1,
  "true or false": (/** @type {unknown} */ value) => typeof value === "boolean",
  "a function": (/** @type {unknown} */ value) => typeof value === "function",
  "an AbortSignal": (/** @type {unknown} */ value) => value instanceof AbortSignal,
  "a URL or a Blob": (/** @type {unknown} */ value) =>
    typeof value === "string" || value instanceof URL || value instanceof Blob,
  "a list of strings": (/** @type {unknown} */ value) =>
    Array.isArray(value) && value.every((item) => typeof item === "string"),
  "a list of token ids": (/** @type {any} */ value) =>
    (Array.isArray(value) || ArrayBuffer.isView(value)) &&
    Array.from(/** @type {unknown[]} */ (value)).every(isInteger),
  "a list of {role, content}": (/** @type {unknown} */ value) =>
    Array.isArray(value) &&
    value.every((item) => typeof item?.role === "string" && typeof item.content === "string"),
};

/** @typedef {keyof typeof KINDS} Kind */

/**
 * @param {string} name
 * @param {unknown} value
 * @param {Kind} kind
 */
export function check(name, value, kind) {
  if (!KINDS[kind](value)) throw new GodwitError("InvalidArgument", `${name} must be ${kind}.`);
}

/**
 * @param {object} options
 * @param {Record<string, Kind>} kinds
 */
export function checkOptions(options, kinds) {
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(kinds, name)) {
      const known = Object.keys(kinds).join(", ");
      throw new GodwitError("InvalidArgument", `There is no option ${name}. These are: ${known}.`);
    }
    if (value !== undefined) check(name, value, kinds[name]);
  }
}

/**
 * A download goes into a Blob, which the browser moves to disk if it is large.
 * @param {string | URL | Blob} source
 * @param {AbortSignal} [signal]
 * @param {(done: number, total: number) => void} [onProgress] The total is 0 if it is not known.
 * @returns {Promise<File>}
 */
export async function fileOf(source, signal, onProgress) {
  if (source instanceof Blob)
    return source instanceof File ? source : new File([source], "the Blob");
  try {
    const response = await fetch(source, { signal });
    if (!response.ok) {
      const code = response.status === 404 ? "NotFound" : "Network";
      throw new GodwitError(
        code,
        `Cannot download ${source}: the server answered ${response.status}.`,
      );
    }
    const total = Number(response.headers.get("Content-Length"));
    let done = 0;
    const counter = new TransformStream({
      transform(piece, next) {
        done += piece.length;
        // The header of a compressed response counts other bytes.
        onProgress?.(done, done <= total ? total : 0);
        next.enqueue(piece);
      },
    });
    const blob = await new Response(response.body?.pipeThrough(counter)).blob();
    return new File([blob], new URL(source, location.href).pathname.replace(/.*\//, ""));
  } catch (error) {
    if (signal?.aborted) throw signal.reason;
    if (error instanceof GodwitError) throw error;
    const remedy = "Check the address, and that its server allows other origins.";
    throw new GodwitError("Network", `Cannot download ${source} (${error}). ${remedy}`);
  }
}
