// Making a state of a text file that is dropped on the page, or picked.

import { fill, find, iconButton, make, report, showProgress } from "../common/dom.js";
import { counted } from "../common/format.js";
import { t } from "../common/words.js";
import { ServerError } from "./api.js";
import { choice, load } from "./choice.js";
import { idFor, keepDocument, unusedId } from "./states.js";
import { readText } from "./text_file.js";

/**
 * @typedef {import("./choice.js").Choice} Choice
 * @typedef {object} Chat
 * @property {() => void} startAnew
 * @property {() => boolean} isEmpty
 * @property {(chosen: Choice) => void} goOnFrom
 * @property {() => void} readingChanged
 */

const panel = find("reading", HTMLElement);
const news = find("reading-news", HTMLElement);
const buttons = find("reading-buttons", HTMLElement);
const progress = find("reading-progress", HTMLProgressElement);
const problem = find("chat-problem", HTMLElement);
const input = find("document-file", HTMLInputElement);
const overlay = find("drop", HTMLElement);

/** @type {Chat} */
let chat;
/** @type {AbortController | null} */
let reading = null;

/** @returns {boolean} Whether a question asked now would miss the file that it is meant for. */
export function isReading() {
  return reading !== null && chat.isEmpty();
}

/**
 * @param {string} text
 * @param {Record<string, () => void>} [actions] By their labels.
 */
function tell(text, actions = {}) {
  const dismiss = () => {
    panel.hidden = true;
    reading?.abort();
  };
  news.textContent = text;
  fill(
    buttons,
    ...Object.entries(actions).map(([label, onclick]) =>
      make("button", { type: "button", onclick }, label),
    ),
    iconButton("close", reading ? t("Cancel") : t("Close"), dismiss),
  );
  progress.hidden = !reading;
  showProgress(progress);
  panel.hidden = false;
}

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<boolean>} Whether to replace the state with that id, rather than keep both.
 */
function askToReplace(id, signal) {
  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", reject);
    tell(t("There is a state named “{0}” already.", id), {
      [t("Keep both")]: () => resolve(false),
      [t("Replace")]: () => resolve(true),
    });
    progress.hidden = true;
  });
}

/**
 * @param {File} file
 * @param {AbortSignal} signal
 * @returns {Promise<import("./states.js").StateRecord>}
 */
async function keep(file, signal) {
  const { name } = file;
  const chosen = { ...choice };
  tell(t("Reading {0}…", name));
  const text = await readText(file);
  const model = (await load(chosen, signal))?.id ?? "";
  /** @param {{id: string, replace?: boolean}} fields */
  const send = (fields) => {
    tell(t("Reading {0}…", name));
    return keepDocument({ ...fields, model }, { name, text }, signal, (event) => {
      const { read_tokens: done, total_tokens: total } = event;
      const count = done.toLocaleString("en");
      news.textContent = t("Reading {0}: {1} of {2}", name, count, counted(total, "token"));
      showProgress(progress, done, total);
    });
  };
  const id = idFor(name);
  try {
    return await send({ id });
  } catch (error) {
    if (!(error instanceof ServerError && error.code === "state_exists")) throw error;
  }
  const replace = await askToReplace(id, signal);
  return send(replace ? { id, replace } : { id: await unusedId(model, name) });
}

/** @param {FileList} files */
async function take([file, another]) {
  if (!reading) chat.startAnew();
  report(problem, (reading || another) && t("Give one file at a time."));
  if (reading || another) return;
  const { signal } = (reading = new AbortController());
  chat.readingChanged();
  const record = await keep(file, signal).catch((error) => {
    report(problem, !signal.aborted && error);
  });
  reading = null;
  panel.hidden = true;
  chat.readingChanged();
  if (!record) return;

  const use = () => {
    panel.hidden = true;
    chat.goOnFrom({ model: record.model, state: record.id });
  };
  // The user may have turned to another conversation meanwhile.
  if (chat.isEmpty()) use();
  else tell(t("{0} has been read.", record.id), { [t("Ask about it")]: use });
}

/** @param {Chat} view */
export function setUpDocuments(view) {
  chat = view;
  input.before(iconButton("attach", t("Read a text file"), () => input.click()));
  input.onchange = () => {
    if (input.files?.length) take(input.files);
    input.value = "";
  };

  /** @type {(type: "dragover" | "drop", handle: (files: FileList) => void) => void} */
  const onFiles = (type, handle) =>
    addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      handle(event.dataTransfer.files);
    });
  onFiles("dragover", () => (overlay.hidden = false));
  onFiles("drop", (files) => {
    overlay.hidden = true;
    if (files.length > 0) take(files);
  });
  // The overlay fills the window, so to leave it is to leave the page.
  overlay.ondragleave = () => (overlay.hidden = true);
}
