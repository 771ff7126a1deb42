// An administrator's download of a model to the server.

import { fill, find, make, report, showProgress } from "../common/dom.js";
import { bytes } from "../common/format.js";
import { t } from "../common/words.js";
import { task } from "./api.js";
import { pick } from "./picker_view.js";

const form = find("download", HTMLFormElement);
const field = find("download-name", HTMLInputElement);
const button = find("download-start", HTMLButtonElement);
const progress = find("download-progress", HTMLProgressElement);
const news = find("download-news", HTMLElement);
const problem = find("download-problem", HTMLElement);

/**
 * @typedef {object} Admin
 * @property {() => string | undefined} token
 * @property {(error: unknown) => void} failed Told of a refusal, which may end the sign-in.
 */

/** @type {AbortController | null} */
let running = null;

/** @param {{bytes: number, total_bytes: number}} event */
function showEvent({ bytes: done, total_bytes: total }) {
  news.textContent = total > 0 ? t("{0} of {1}", bytes(done), bytes(total)) : bytes(done);
  showProgress(progress, done, total);
}

/** @param {Admin} admin */
async function download(admin) {
  const { signal } = (running = new AbortController());
  button.textContent = t("Cancel");
  field.readOnly = true;
  progress.hidden = false;
  showProgress(progress);
  news.textContent = t("Starting…");
  report(problem);
  try {
    const options = { body: { model: field.value.trim() }, key: admin.token(), signal };
    const { id } = await task("admin/models/pull", options, showEvent);
    const use = make("a", { href: "#chat", onclick: () => pick({ model: id }) }, t("Chat with it"));
    fill(news, t("Downloaded {0}.", id), " ", use);
  } catch (error) {
    news.textContent = "";
    report(problem, !signal.aborted && error);
    admin.failed(error);
  }
  running = null;
  button.textContent = t("Download");
  field.readOnly = false;
  progress.hidden = true;
}

/** @param {Admin} admin */
export function setUpDownload(admin) {
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!running) download(admin);
  };
  button.onclick = (event) => {
    // Enter in the field clicks the button too, and must not cancel.
    if (!running || document.activeElement === field) return;
    event.preventDefault();
    running.abort();
  };
}
