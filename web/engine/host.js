// The WebAssembly module and its imports, which src/browser/host.hpp describes.

import { describeAdapter, findAdapter, openAdapter } from "./gpu.js";
import start from "./module.js";

/**
 * @typedef {object} Call
 * @property {object} fields
 * @property {Blob[]} blobs
 * @property {(done: number, total: number) => void} onProgress
 *
 * @typedef {object} Answer
 * @property {any} [value]
 * @property {ArrayBuffer} [bytes]
 * @property {{code: string, message: string}} [error]
 *
 * @typedef {(...numbers: number[]) => number | void} Import
 * @typedef {(...numbers: number[]) => Promise<number | void>} WaitingImport
 */

/** In the order of NormalForm in src/text/pipeline/unicode_library.hpp. */
const NORMAL_FORMS = ["NFC", "NFD", "NFKC", "NFKD"];

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** @type {WebAssembly.Memory} It may grow during any call, so no view of it is kept. */
let memory;
/** @type {Call} */
let call;
/** @type {Answer} */
let answer;
/** @type {GPUAdapter} */
let adapter;
/** @type {import("./gpu.js").Gpu} */
let gpu;
let leftText = new Uint8Array();
/** @type {Map<string, RegExp>} */
const regexes = new Map();

/** @type {(at: number, size: number) => Uint8Array} */
const bytesAt = (at, size) => new Uint8Array(memory.buffer, at, size);
/** @type {(at: number, size: number) => string} */
const textAt = (at, size) => decoder.decode(bytesAt(at, size));
/** @type {(at: number, count: number) => Float64Array} */
const listAt = (at, count) => new Float64Array(memory.buffer, at, count);
/** @type {(text: string) => void} */
const leave = (text) => void (leftText = encoder.encode(text));

/**
 * @param {string} pattern
 * @param {string} text
 * @returns {number[]} Where each match begins and ends, in bytes of UTF-8.
 */
function findAll(pattern, text) {
  const regex = regexes.get(pattern) ?? new RegExp(pattern, "gu");
  regexes.set(pattern, regex);
  const offsets = [];
  let done = 0;
  let bytes = 0;
  for (const { 0: match, index = 0 } of text.matchAll(regex)) {
    if (match === "" && index === done && offsets.length > 0) continue;
    for (const end of [index, index + match.length]) {
      bytes += encoder.encode(text.slice(done, end)).length;
      offsets.push(bytes);
      done = end;
    }
  }
  return offsets;
}

/** @type {Record<string, Import>} */
const IMMEDIATE = {
  text_size: () => leftText.length,
  text_copy: (to) => bytesAt(to, leftText.length).set(leftText),
  text_normalize: (at, size, form) => leave(textAt(at, size).normalize(NORMAL_FORMS[form])),
  text_lowercase: (at, size) =>
    leave(Array.from(textAt(at, size), (character) => character.toLowerCase()).join("")),
  text_find(pattern, patternSize, at, size) {
    const offsets = findAll(textAt(pattern, patternSize), textAt(at, size));
    leftText = new Uint8Array(Uint32Array.from(offsets).buffer);
  },
  answer_text: (at, size) => void Object.assign(answer, JSON.parse(textAt(at, size))),
  answer_bytes: (at, size) => void (answer.bytes = bytesAt(at, size).slice().buffer),
  answer_progress: (done, total) => call.onProgress(done, total),
  gpu_bind: (pipeline, at, count) => gpu.bind(pipeline, listAt(at, count)),
  gpu_release: (handle) => gpu.release(handle),
  gpu_write: (buffer, offset, at, size) => gpu.write(buffer, offset, bytesAt(at, size)),
  gpu_copy: (at, count) => gpu.copy(listAt(at, count)),
  gpu_run: (at, count) => gpu.run(listAt(at, count)),
};

/** @type {Record<string, WaitingImport>} */
const WAITING = {
  async blob_read(index, offset, to, size) {
    const piece = 16 << 20;
    for (let done = 0; done < size; done += piece) {
      const part = call.blobs[index].slice(offset + done, offset + Math.min(done + piece, size));
      bytesAt(to + done, part.size).set(new Uint8Array(await part.arrayBuffer()));
    }
  },
  async gpu_find() {
    adapter = await findAdapter();
    leave(JSON.stringify(describeAdapter(adapter)));
  },
  gpu_open: async () => void (gpu = await openAdapter(adapter)),
  gpu_allocate: (size) => gpu.allocate(size),
  gpu_compile: (name, nameSize, wgsl, wgslSize, at, count) =>
    gpu.compile(textAt(name, nameSize), textAt(wgsl, wgslSize), listAt(at, count)),
  gpu_read: (at, count, to) =>
    gpu.read(listAt(at, count), (bytes) => bytesAt(to, bytes.length).set(bytes)),
  gpu_drain: () => gpu.drain(),
};

/**
 * @param {unknown} error
 * @returns {number}
 */
function failed(error) {
  leave(error instanceof Error ? error.message : String(error));
  return 0;
}

/** @returns {WebAssembly.ModuleImports} */
function imports() {
  /** @type {WebAssembly.ModuleImports} */
  const all = {};
  for (const [name, act] of Object.entries(IMMEDIATE)) {
    all[name] = (/** @type {number[]} */ ...numbers) => {
      try {
        return act(...numbers) ?? 1;
      } catch (error) {
        return failed(error);
      }
    };
  }
  for (const [name, act] of Object.entries(WAITING)) {
    all[name] = new WebAssembly.Suspending((/** @type {number[]} */ ...numbers) =>
      act(...numbers).then((result) => result ?? 1, failed),
    );
  }
  return all;
}

/** @returns {Promise<(next: Call) => Promise<Answer>>} For one call at a time. */
export async function startModule() {
  const response = await fetch(new URL("module.wasm", import.meta.url));
  if (!response.ok) throw new Error(`${response.url} answered ${response.status}.`);
  // Not compileStreaming, which depends on the media type that a static server gives.
  const module = await WebAssembly.compile(await response.arrayBuffer());
  /** @type {WebAssembly.Exports} */
  const exports = await new Promise((resolve, reject) => {
    /** @type {WebAssembly.Instance} */
    let instance;
    start({
      instantiateWasm(own, receive) {
        WebAssembly.instantiate(module, { ...own, godwit: imports() })
          .then((made) => receive((instance = made), module))
          .catch(reject);
      },
    }).then(() => resolve(instance.exports), reject);
  });
  memory = /** @type {WebAssembly.Memory} */ (exports.memory);
  const run = WebAssembly.promising(/** @type {Function} */ (exports.godwit_answer));

  return async (next) => {
    call = next;
    answer = {};
    // JSON would spell out half a surrogate pair, which is no character.
    const whole = (/** @type {string} */ _, /** @type {unknown} */ value) =>
      typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\ufffd") : value;
    leave(JSON.stringify(call.fields, whole));
    await run();
    return answer;
  };
}

/** @returns {number} */
export function memoryBytes() {
  return memory.buffer.byteLength;
}
