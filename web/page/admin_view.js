// Loading and unloading a model, through ai00's admin routes.

import { fill, find, iconButton, make, report } from "../common/dom.js";
import { bytes, facts } from "../common/format.js";
import { t } from "../common/words.js";
import { call, get, ServerError } from "./api.js";
import { setUpDownload } from "./download_view.js";
import { refresh, server } from "./server.js";

/**
 * @typedef {{path: string, name: string, size: number,
 *            info: ?{version: string, num_layer: number}}} File
 * @typedef {{path: string, alpha?: number}} Lora
 * @typedef {{path: string, default: boolean, id?: string, name?: ?string}} State
 */

const signIn = find("sign-in", HTMLFormElement);
const form = find("load", HTMLFormElement);
const modelFile = find("model-file", HTMLSelectElement);
const adapter = find("adapter", HTMLSelectElement);
const precision = find("precision", HTMLSelectElement);
const maxBatch = find("max-batch", HTMLInputElement);
const quantType = find("quant-type", HTMLSelectElement);
const quant = find("quant", HTMLInputElement);
const news = find("admin-news", HTMLElement);
const problem = find("admin-problem", HTMLElement);

/** It is never stored, and ends with the page. */
let token = "";
/** @type {File[]} */
let files = [];
/** @type {Record<string, any>} The request that would load the served model again. */
let served = {};
/** @type {string[]} */
let adapterNames = [];
/** Whether the form holds the user's changes, which are not to be overwritten. */
let touched = false;

/**
 * Rows that each name a file, with one more field.
 * @template {{path: string}} Entry
 */
class FileRows {
  /**
   * @param {string} id
   * @param {string} label
   * @param {(entry: Entry) => HTMLElement} extra Makes that field, which changes the entry.
   */
  constructor(id, label, extra) {
    this.element = find(id, HTMLElement);
    this.label = label;
    this.extra = extra;
    /** @type {Set<Entry>} */
    this.entries = new Set();
  }

  /** @param {Entry[]} entries */
  set(entries) {
    this.entries.clear();
    fill(this.element);
    for (const entry of entries) this.add({ ...entry });
  }

  /**
   * @param {Entry} entry
   * @returns {HTMLSelectElement}
   */
  add(entry) {
    const choice = make("select", { required: true });
    offer(
      choice,
      files.filter((file) => !file.info),
      entry.path,
    );
    choice.onchange = () =>
      Object.assign(entry, { path: choice.value, id: undefined, name: undefined });
    const row = make(
      "div",
      {},
      make("label", { className: "field" }, make("span", {}, this.label), choice),
      this.extra(entry),
      iconButton("close", t("Remove"), () => {
        touched = true;
        this.entries.delete(entry);
        row.remove();
      }),
    );
    this.entries.add(entry);
    this.element.append(row);
    return choice;
  }
}

/** @type {FileRows<Lora>} */
const loras = new FileRows("loras", t("LoRA file"), (lora) => {
  const alpha = make("input", {
    type: "number",
    step: "any",
    placeholder: t("The adapter's own"),
    value: String(lora.alpha ?? ""),
  });
  alpha.oninput = () => (lora.alpha = alpha.value === "" ? undefined : alpha.valueAsNumber);
  return make("label", { className: "field" }, make("span", {}, "Alpha"), alpha);
});

/** @type {FileRows<State>} */
const states = new FileRows("states", t("State file"), (state) => {
  const box = make("input", { type: "checkbox", checked: state.default });
  box.oninput = () => (state.default = box.checked);
  return make("label", { className: "row small" }, box, t("Default"));
});

/**
 * @param {HTMLSelectElement} select
 * @param {File[]} offered
 * @param {string} path Chosen, and offered even if it lies in a folder that is not listed.
 */
function offer(select, offered, path) {
  const options = offered.map(({ path: value, name, size, info }) =>
    make("option", { value }, facts(name, info?.version.replace("V", "RWKV-"), bytes(size))),
  );
  const prompt = offered.length > 0 ? t("Choose a file") : t("The model folder has none");
  const listed = offered.some((file) => file.path === path);
  fill(select, !listed && make("option", { value: path }, path || prompt), ...options);
  select.value = path;
}

async function fillForm() {
  // Only an administrator is shown whole paths, which a load may need. The token may have expired.
  const ask = (/** @type {string} */ path) =>
    get(path, { key: token || undefined }).catch(() => get(path));
  const [listing, info] = await Promise.all([
    ask("api/models/list"),
    server.model && ask("api/models/info"),
  ]);
  files = listing;
  if (touched) return;
  served = info?.reload ?? served;
  const choices = [
    ["Auto", t("The fastest")],
    ["Economical", t("The most economical")],
    ...adapterNames.map((name, index) => [{ Manual: index }, name]),
  ];
  fill(
    adapter,
    ...choices.map(([value, name]) =>
      make("option", { value: JSON.stringify(value) }, String(name)),
    ),
  );
  adapter.value = JSON.stringify(served.adapter ?? "Auto");
  offer(
    modelFile,
    files.filter((file) => file.info),
    served.model_path ?? "",
  );
  precision.value = served.precision ?? "Fp16";
  maxBatch.value = served.max_batch ?? "";
  quantType.value = served.quant_type ?? "None";
  quant.value = served.quant > 0 && served.quant < layerCount() ? served.quant : "";
  quant.disabled = quantType.value === "None";
  loras.set(served.lora ?? []);
  states.set(served.state ?? []);
}

/** @returns {number} Of the chosen model, or more than any has. */
function layerCount() {
  return files.find((file) => file.path === modelFile.value)?.info?.num_layer ?? 1024;
}

/** @returns {object} */
function loadRequest() {
  // The form has no fields for these, and another model may need others.
  const own = { tokenizer_path: undefined, chat_template: undefined, initial_state: undefined };
  return {
    ...served,
    ...(modelFile.value === served.model_path ? {} : own),
    model_path: modelFile.value,
    adapter: JSON.parse(adapter.value),
    precision: precision.value,
    max_batch: maxBatch.valueAsNumber || undefined,
    quant_type: quantType.value,
    quant: quantType.value === "None" ? 0 : quant.valueAsNumber || layerCount(),
    lora: [...loras.entries].map(({ path, alpha }) => ({ path, alpha })),
    state: [...states.entries],
  };
}

function showAccess() {
  const { admin } = server;
  find("admin-closed", HTMLElement).hidden = admin !== "closed";
  find("sign-out", HTMLElement).hidden = !token;
  find("unload", HTMLButtonElement).disabled = !server.model;
  form.hidden = !(admin === "open" || (admin === "token" && token));
  find("download", HTMLElement).hidden = form.hidden;
  signIn.hidden = admin !== "token" || !form.hidden;
}

/**
 * @param {unknown} error Of an admin route.
 * @returns {boolean} Whether it refused the token, which ends the sign-in.
 */
function noticeExpiry(error) {
  if (!(token && error instanceof ServerError && error.status === 403)) return false;
  token = "";
  report(problem, t("The sign-in has expired."));
  showAccess();
  return true;
}

/**
 * @param {string} path
 * @param {object} body
 * @param {{doing: string, done: string}} words
 */
async function administer(path, body, { doing, done }) {
  const fields = find("load-fields", HTMLFieldSetElement);
  const focused = document.activeElement;
  report(problem);
  news.textContent = doing;
  fields.disabled = true;
  try {
    await call(path, { body, key: token || undefined });
    news.textContent = done;
    touched = false;
  } catch (error) {
    news.textContent = "";
    if (!noticeExpiry(error)) report(problem, error);
  }
  fields.disabled = false;
  if (focused instanceof HTMLElement && document.activeElement === document.body) focused.focus();
  await refresh();
  showAccess();
}

/** @param {Event} event */
async function load(event) {
  event.preventDefault();
  const words = { doing: t("Loading…"), done: t("Loaded.") };
  await administer("admin/models/load", loadRequest(), words);
}

/** @param {Event} event */
async function exchange(event) {
  event.preventDefault();
  const body = {
    app_id: find("app-id", HTMLInputElement).value,
    app_secret: find("app-secret", HTMLInputElement).value,
  };
  try {
    ({ token } = await (await call("api/auth/exchange", { body, key: "" })).json());
    signIn.reset();
    report(problem);
    await fillForm();
    showAccess();
    modelFile.focus();
  } catch (error) {
    const refused = error instanceof ServerError && error.status === 403;
    report(problem, refused ? t("The server knows no app with that id and secret.") : error);
  }
}

/** @param {string[]} adapters */
export async function showAdmin(adapters) {
  adapterNames = adapters;
  showAccess();
  if (server.admin === "open" || server.admin === "token")
    await fillForm().catch((error) => report(problem, error));
}

export function setUpAdmin() {
  setUpDownload({ token: () => token || undefined, failed: noticeExpiry });
  signIn.onsubmit = exchange;
  form.oninput = () => {
    touched = true;
    quant.disabled = quantType.value === "None";
  };
  form.onsubmit = load;
  /** @type {Record<string, () => void>} */
  const clicks = {
    unload: () =>
      administer("admin/models/unload", {}, { doing: t("Unloading…"), done: t("Unloaded.") }),
    "add-lora": () => loras.add({ path: "" }).focus(),
    "add-state": () => states.add({ path: "", default: false }).focus(),
    "sign-out": () => {
      token = "";
      showAccess();
    },
  };
  for (const [id, onclick] of Object.entries(clicks)) find(id, HTMLButtonElement).onclick = onclick;
}
