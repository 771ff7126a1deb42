// What the page knows of the server, asked anew every second while the page can be seen.

import { call, get } from "./api.js";

/**
 * @typedef {object} ServedModel
 * @property {string} id
 * @property {number} version
 * @property {number} layers
 * @property {number} width
 * @property {number} vocabulary
 * @property {boolean} reasons
 * @property {Record<"chat" | "reasoning", Record<string, any>>} sampling Its default settings.
 * @property {{id: string, name: string}[]} states
 * @property {{id: string, name: string, features: string, memory: number}} device
 *
 * @typedef {{time: number, values: Record<string, number>}} Sample Of /metrics; in seconds.
 */

export const HISTORY_SECONDS = 120;

export const server = {
  version: "",
  /** @type {ServedModel | null} The default one, while it is loaded. */
  model: null,
  /** @type {"open" | "token" | "closed" | null} */
  admin: null,
  /** @type {unknown} Why there is no model to talk to. */
  trouble: null,
  /** @type {Sample[]} */
  history: [],
};

/** @type {(() => void)[]} */
const listeners = [];
/** @type {(() => void)[]} */
const sampleListeners = [];
let lastDescription = "";
let lastQuestion = 0;

/** @param {() => void} listener Called when anything but the history has changed. */
export function watchServer(listener) {
  listeners.push(listener);
}

/** @param {() => void} listener */
export function watchHistory(listener) {
  sampleListeners.push(listener);
}

/**
 * @param {any} info What /server_info answered.
 * @param {string} [query] That it was asked with.
 * @returns {Promise<any>} The same, with its model's default sampling.
 */
export async function withSampling(info, query = "") {
  if (info.model) info.model.sampling = await get(`default_sampling${query}`);
  return info;
}

/** Asks now. */
export async function refresh() {
  const question = ++lastQuestion;
  /** @type {any} */
  let info = { version: server.version, model: null, admin: null };
  let trouble = null;
  try {
    info = await withSampling(await get("server_info"));
    if (!info.model) await call("health"); // Its refusal says why.
  } catch (error) {
    trouble = error;
  }
  const description = JSON.stringify([info, String(trouble)]);
  if (question !== lastQuestion || description === lastDescription) return;
  lastDescription = description;
  Object.assign(server, info, { trouble });
  for (const listener of listeners) listener();
}

async function sample() {
  const text = await (await call("metrics", { key: "" })).text();
  const lines = [...text.matchAll(/^godwit_(\w+) (\S+)$/gm)];
  const time = performance.now() / 1000;
  const values = Object.fromEntries(lines.map(([, name, value]) => [name, Number(value)]));
  server.history = [
    ...server.history.filter((old) => old.time > time - HISTORY_SECONDS),
    { time, values },
  ];
  for (const listener of sampleListeners) listener();
}

export async function poll() {
  // refresh() reports a server that cannot be reached, and the plots show a gap.
  if (!document.hidden) await Promise.allSettled([refresh(), sample()]);
  setTimeout(poll, 1000);
}
