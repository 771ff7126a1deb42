// A chat with a model that runs in the page.

import {
  fill,
  find,
  following,
  make,
  oncePerFrame,
  report,
  saveFile,
  showProgress,
  submitOnEnter,
} from "../common/dom.js";
import { bytes, counted, facts, reuse, speed } from "../common/format.js";
import { MarkdownView } from "../common/markdown.js";
import { loadModel, whyUnsupported } from "../engine/godwit.js";

/** @typedef {import("../engine/godwit.js").Model} Model */

const problem = find("problem", HTMLElement);
const transcript = find("messages", HTMLElement);
const question = find("question", HTMLTextAreaElement);
const send = find("send", HTMLButtonElement);
const newChat = find("new-chat", HTMLButtonElement);
const url = find("url", HTMLInputElement);
const progress = find("progress", HTMLProgressElement);
const modelFacts = find("facts", HTMLElement);

/** @type {Model | null} */
let model = null;
/** @type {import("../engine/godwit.js").Message[]} */
let history = [];
/** @type {AbortController | null} */
let answering = null;
let loading = new AbortController();

function showControls() {
  send.disabled = !model;
  send.textContent = answering ? "Stop" : "Send";
  newChat.disabled = find("states", HTMLFieldSetElement).disabled = !model || answering !== null;
}

/** @param {string} [note] */
function clearChat(note) {
  history = [];
  fill(transcript, note && make("p", { className: "small" }, note));
}

/** @param {string | File} source */
async function load(source) {
  loading.abort();
  answering?.abort();
  // First, since two models may not fit on the GPU together.
  model?.close();
  model = null;
  const { signal } = (loading = new AbortController());
  const heading = find("name", HTMLElement);
  heading.textContent = source instanceof File ? source.name : source.replace(/.*\/|\?.*/g, "");
  modelFacts.textContent = "Starting…";
  progress.hidden = false;
  showProgress(progress);
  report(problem);
  clearChat();
  showControls();
  try {
    model = await loadModel(source, {
      quantisation: /** @type {"none"} */ (find("quantisation", HTMLSelectElement).value),
      signal,
      onProgress({ stage, done, total }) {
        modelFacts.textContent = stage === "load" ? "Moving it to the GPU…" : "Downloading…";
        showProgress(progress, done, total);
      },
    });
    const { version, layers, weightBytes, device } = model.info;
    const size = `${bytes(weightBytes)} on ${device}`;
    modelFacts.textContent = facts(`RWKV-${version}`, counted(layers, "layer"), size);
  } catch (error) {
    if (signal.aborted) return;
    heading.textContent = "No model";
    modelFacts.textContent = "";
    report(problem, error);
  }
  progress.hidden = true;
  showControls();
}

/**
 * @param {Model} speaker
 * @param {AbortSignal} signal
 */
async function answer(speaker, signal) {
  const markdown = new MarkdownView();
  const footer = make("p", { className: "small coming" });
  transcript.append(make("article", { className: "message assistant" }, markdown.element, footer));
  scrollTo(0, document.documentElement.scrollHeight);

  const messages = [...history];
  const reply = { role: /** @type {const} */ ("assistant"), content: "" };
  history.push(reply);
  let coming = true;
  const show = oncePerFrame(() =>
    following(document.documentElement, () => markdown.show(reply.content, coming)),
  );
  let start = 0;
  try {
    for await (const { text, end } of speaker.chat(messages, {
      ...speaker.info.sampling.chat,
      maxTokens: 2048,
      signal,
    })) {
      start ||= performance.now();
      reply.content += text;
      show();
      if (!end) continue;
      footer.textContent = facts(
        end.reason === "cancelled" && "Stopped",
        speed(end.tokens, (performance.now() - start) / 1000),
        counted(end.tokens, "token"),
        reuse(end.cachedTokens, end.promptTokens),
      );
    }
  } finally {
    coming = false;
    show();
    footer.classList.remove("coming");
  }
}

/** @param {(current: Model) => Promise<void>} work Its failure is shown, if its model is. */
async function withModel(work) {
  const current = model;
  if (!current) return;
  report(problem);
  await work(current).catch((error) => current === model && report(problem, error));
}

async function ask() {
  if (answering || !model || !question.value.trim()) return;
  history.push({ role: "user", content: question.value });
  const bubble = make("div", { className: "bubble", dir: "auto" }, question.value);
  transcript.append(make("article", { className: "message user" }, bubble));
  question.value = "";
  const { signal } = (answering = new AbortController());
  showControls();
  await withModel((current) => answer(current, signal));
  answering = null;
  showControls();
}

/** @param {Model} current */
async function saveState(current) {
  saveFile(`${current.info.name.replace(/\.\w+$/, "")}.state`, await current.saveState());
}

/**
 * @param {string} name
 * @param {(file: File) => void} take
 */
function setUpPicker(name, take) {
  const input = find(`${name}-file`, HTMLInputElement);
  find(`pick-${name}`, HTMLButtonElement).onclick = () => input.click();
  input.onchange = () => {
    if (input.files?.length) take(input.files[0]);
    input.value = "";
  };
}

function setUp() {
  find("ask", HTMLFormElement).onsubmit = (event) => {
    event.preventDefault();
    if (answering && event.submitter) answering.abort();
    else ask();
  };
  submitOnEnter(question);
  addEventListener("keydown", ({ key }) => key === "Escape" && answering?.abort());
  find("choose", HTMLFormElement).onsubmit = (event) => {
    event.preventDefault();
    load(url.value);
  };
  setUpPicker("model", load);
  setUpPicker("state", (file) =>
    withModel(async (current) => {
      await current.loadState(file);
      clearChat(`This chat goes on from ${file.name}.`);
    }),
  );
  find("save-state", HTMLButtonElement).onclick = () => withModel(saveState);
  newChat.onclick = () => withModel((current) => current.reset().then(() => clearChat()));
  find("workbench", HTMLElement).hidden = false;
  load(url.value);
}

whyUnsupported().then((obstacle) => (obstacle ? report(problem, obstacle) : setUp()));
