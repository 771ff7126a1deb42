// The model that this tab talks to, and the kept state that it goes on from.

import { get } from "./api.js";
import { server, watchServer, withSampling } from "./server.js";
import * as storage from "./storage.js";

/**
 * @typedef {import("./server.js").ServedModel} ServedModel
 * @typedef {{model?: string, state?: string}} Choice Without a model, it is the server's default.
 * @typedef {{id: string, parent?: string, loaded?: boolean}} Offer A state's parent is its model.
 */

/** @type {Choice} */
export const choice = {};

/** @type {(() => void)[]} */
const listeners = [];
/** @type {Map<string | undefined, ServedModel>} By the name that was chosen. */
const described = new Map();

function announce() {
  for (const listener of listeners) listener();
}

/** @param {() => void} listener Called now, and when the choice or what is known of it changes. */
export function watchChoice(listener) {
  listeners.push(listener);
  listener();
}

/** @param {Choice} chosen Also the first choice of a tab that opens later. It loads no model. */
export function choose({ model, state }) {
  const text = (/** @type {unknown} */ value) => (typeof value === "string" ? value : undefined);
  Object.assign(choice, { model: text(model), state: text(state) });
  storage.write("choice", choice);
  announce();
}

/**
 * @param {Choice} chosen
 * @returns {string | undefined} What a request says in `model`.
 */
export function idOf({ model, state }) {
  return state === undefined ? model : `${model}@${state}`;
}

/**
 * @param {Choice} chosen
 * @returns {ServedModel | null} The default model, if that is the one, and is loaded.
 */
function polled({ model }) {
  return model === undefined || model === server.model?.id ? server.model : null;
}

/** @returns {ServedModel | null} Null until it has been loaded. */
export function chosenModel() {
  return polled(choice) ?? described.get(choice.model) ?? null;
}

/** @returns {Promise<Offer[]>} The models, with the default first, and then the states. */
export async function listOffers() {
  return (await get("v1/models")).data;
}

/**
 * Has the server load the model, if it must. That may unload another, so only the user's own acts
 * lead here, and no timer does.
 * @param {Choice} chosen
 * @param {AbortSignal} [signal]
 * @returns {Promise<ServedModel | null>} Null if the server offers none.
 */
export async function load(chosen, signal) {
  const { model: key } = chosen;
  if (polled(chosen)) return polled(chosen);
  const name = key ?? (await listOffers())[0]?.id;
  if (name === undefined) return null;
  const query = `?${new URLSearchParams({ model: name })}`;
  const { model } = await withSampling(await get(`server_info${query}`, { signal }), query);
  described.set(key, model);
  announce();
  return model;
}

choose(storage.read("choice") ?? {});
watchServer(announce);
