// The user's settings, and the fields of a request that they come to.

import { t } from "../common/words.js";
import * as storage from "./storage.js";

/** @typedef {import("./server.js").ServedModel} ServedModel */

/**
 * A number of the sampler's. Its name is its field's in a request.
 * @typedef {object} Dial
 * @property {string} name
 * @property {string} label
 * @property {string} hint
 * @property {number} min
 * @property {number} [max] With one, it gets a slider.
 * @property {number} step
 * @property {number} [usual] Stands for an empty field, where the server has no default.
 * @property {string[]} [samplers] Those that have it, if not all.
 */

const TRUNCATING = ["nucleus", "typical"];

/** @type {Dial[]} */
export const DIALS = [
  {
    name: "temperature",
    label: t("Temperature"),
    hint: t("0 takes the likeliest"),
    min: 0,
    max: 2,
    step: 0.05,
  },
  {
    name: "top_p",
    label: "Top-p",
    hint: t("share kept"),
    min: 0,
    max: 1,
    step: 0.01,
    samplers: ["nucleus"],
  },
  {
    name: "typical_p",
    label: "Typical-p",
    hint: t("share kept"),
    min: 0,
    max: 1,
    step: 0.01,
    usual: 0.5,
    samplers: ["typical"],
  },
  {
    name: "min_p",
    label: "Min-p",
    hint: t("against the likeliest"),
    min: 0,
    max: 1,
    step: 0.01,
    samplers: TRUNCATING,
  },
  {
    name: "tau",
    label: t("Surprise"),
    hint: t("in bits"),
    min: 0,
    max: 10,
    step: 0.1,
    usual: 3,
    samplers: ["mirostat"],
  },
  {
    name: "rate",
    label: t("Learning rate"),
    hint: t("of Mirostat"),
    min: 0,
    max: 1,
    step: 0.01,
    usual: 0.1,
    samplers: ["mirostat"],
  },
  {
    name: "presence_penalty",
    label: t("Presence penalty"),
    hint: t("once"),
    min: -2,
    max: 2,
    step: 0.05,
  },
  {
    name: "frequency_penalty",
    label: t("Frequency penalty"),
    hint: t("each time"),
    min: -2,
    max: 2,
    step: 0.05,
  },
  {
    name: "penalty_decay",
    label: t("Penalty decay"),
    hint: t("per token"),
    min: 0.9,
    max: 1,
    step: 0.001,
  },
  { name: "top_k", label: "Top-k", hint: t("tokens kept"), min: 0, step: 1, samplers: TRUNCATING },
  { name: "max_tokens", label: t("Longest reply"), hint: t("in tokens"), min: 1, step: 1 },
  { name: "seed", label: t("Seed"), hint: t("to repeat an answer"), min: -1, step: 1 },
];

/** @type {Record<string, string>} What the user has entered, by the name of its field. */
export const settings = {};

const DEFAULTS = {
  ...Object.fromEntries(DIALS.map((dial) => [dial.name, ""])),
  ...{ system: "", state: "", schema: "", grammar: "", regex: "", apiKey: "" },
  ...{ sampler: "nucleus", constraint: "none", effort: "none" },
  ...{ theme: "system", language: "browser" },
};

/** @type {(() => void)[]} */
const listeners = [];

function reload() {
  const saved = storage.read("settings") ?? {};
  for (const [name, usual] of Object.entries(DEFAULTS))
    settings[name] = typeof saved[name] === "string" ? saved[name] : usual;
  for (const listener of listeners) listener();
}

reload();
storage.watch((key) => key === "settings" && reload());

/** @param {() => void} listener Called now, and after each change. */
export function watchSettings(listener) {
  listeners.push(listener);
  listener();
}

/** @param {Record<string, string>} changes */
export function change(changes) {
  storage.write("settings", Object.assign(settings, changes));
  for (const listener of listeners) listener();
}

/**
 * @param {Dial} dial
 * @returns {boolean} Whether the chosen sampler has it.
 */
export function applies(dial) {
  return dial.samplers?.includes(settings.sampler) ?? true;
}

/**
 * @param {ServedModel | null} model
 * @returns {Record<string, any>} How the server samples a chat that sets no sampler.
 */
function serverDefaults(model) {
  return model?.sampling[model.reasons && settings.effort !== "none" ? "reasoning" : "chat"] ?? {};
}

/**
 * @param {Dial} dial
 * @param {ServedModel | null} model
 * @returns {number | undefined}
 */
export function usualValue(dial, model) {
  // A grammar must repeat its punctuation.
  if (dial.name.endsWith("_penalty") && settings.constraint !== "none") return 0;
  return dial.usual ?? serverDefaults(model)[dial.name] ?? undefined;
}

/** @returns {object} Throws if the schema is not JSON. */
export function constraintFields() {
  const kind = settings.constraint;
  if (kind === "json") return { response_format: { type: "json_object" } };
  if (!settings[kind]?.trim()) return {};
  if (kind !== "schema") return { [kind]: settings[kind] };
  try {
    const schema = JSON.parse(settings.schema);
    return { response_format: { type: "json_schema", json_schema: { name: "answer", schema } } };
  } catch (error) {
    throw new Error(t("The schema in the settings is not JSON. {0}", String(error)));
  }
}

/**
 * @param {ServedModel | null} model
 * @param {import("./choice.js").Choice} chosen Its state takes the place of the initial state.
 * @returns {object} What a chat and a completion have in common.
 */
export function requestFields(model, chosen) {
  /** @type {Record<string, number | undefined>} */
  const numbers = {};
  for (const dial of DIALS.filter(applies)) {
    const entered = settings[dial.name];
    numbers[dial.name] = entered === "" ? usualValue(dial, model) : Number(entered);
  }
  const { tau, rate, ...others } = numbers;
  // These have no dials.
  const { repetition_penalty, repetition_window, temperature_last } = serverDefaults(model);
  return {
    ...(settings.sampler === "nucleus" && { temperature_last }),
    ...{ repetition_penalty, repetition_window },
    ...others,
    ...constraintFields(),
    mirostat: settings.sampler === "mirostat" ? { tau, rate } : undefined,
    state: chosen.state ? undefined : chosenState(model)?.id,
  };
}

/**
 * @param {ServedModel | null} model
 * @returns {{id: string, name: string} | undefined} Nothing if the choice was for another model.
 */
export function chosenState(model) {
  return model?.states.find((state) => state.id === settings.state);
}
