// The states that the server keeps by name.

import { call, ServerError, task } from "./api.js";

/**
 * @typedef {{id: string, model: string, tokens: number, bytes: number}} StateRecord
 * @typedef {{read_tokens: number, total_tokens: number}} Progress
 */

const MOST_ID_BYTES = 128;

/**
 * @param {string} model
 * @param {string} id
 * @returns {string}
 */
export function statePath(model, id) {
  return `v1/states/${encodeURIComponent(id)}?${new URLSearchParams({ model })}`;
}

/**
 * @param {string} name A file's.
 * @param {string} [suffix] In ASCII.
 * @returns {string} The nearest that an id may be.
 */
export function idFor(name, suffix = "") {
  const plain = name.normalize().replace(/[\p{Cc}\p{Cs}/@]/gu, "_");
  const room = new Uint8Array(MOST_ID_BYTES - suffix.length);
  return plain.slice(0, new TextEncoder().encodeInto(plain, room).read) + suffix;
}

/**
 * @param {string} model
 * @param {string} name A file's, whose own id is taken.
 * @returns {Promise<string>} As in "notes.txt (2)".
 */
export async function unusedId(model, name) {
  for (let number = 2; ; ++number) {
    const id = idFor(name, ` (${number})`);
    try {
      await call(statePath(model, id));
    } catch (error) {
      if (error instanceof ServerError && error.status === 404) return id;
      throw error;
    }
  }
}

/**
 * Makes a state whose one message is the file's name and text, as /read does in `godwit chat`.
 * @param {{id: string, model: string, replace?: boolean}} fields
 * @param {{name: string, text: string}} file
 * @param {AbortSignal} signal
 * @param {(progress: Progress) => void} onProgress
 * @returns {Promise<StateRecord>}
 */
export function keepDocument(fields, { name, text }, signal, onProgress) {
  const messages = [{ role: "system", content: `${name}:\n${text}` }];
  return task("v1/states", { body: { ...fields, messages, stream: true }, signal }, onProgress);
}
