// Chat: the list of conversations, the open one, and the field to write in.

import {
  fill,
  find,
  following,
  icon,
  iconButton,
  make,
  oncePerFrame,
  report,
  submitOnEnter,
} from "../common/dom.js";
import { t } from "../common/words.js";
import { choice, choose, chosenModel, load, watchChoice } from "./choice.js";
import * as conversations from "./conversations.js";
import { isReading, setUpDocuments } from "./document_view.js";
import { exportAll, exportJson, exportMarkdown } from "./export.js";
import { MessageView } from "./message_view.js";
import { keepNotes } from "./notes.js";
import { change, settings, watchSettings } from "./settings.js";

/** @typedef {import("./conversations.js").Conversation} Conversation */

const drawer = find("drawer", HTMLElement);
const scroller = find("scroller", HTMLElement);
const transcript = find("messages", HTMLElement);
const question = find("question", HTMLTextAreaElement);
const send = find("send", HTMLButtonElement);
const effort = find("effort", HTMLSelectElement);
const title = make("span", { className: "small grow" });
const opener = iconButton("list", t("Conversations"), () => setDrawer(true));

let current = conversations.open("");
/** @type {MessageView[]} */
const views = [];

/** @param {boolean} open On a narrow screen; on a wide one it is always there. */
function setDrawer(open) {
  drawer.classList.toggle("open", open);
  opener.setAttribute("aria-expanded", String(open));
  find("talk", HTMLElement).inert = open;
  if (open) drawer.querySelector("button")?.focus();
}

function focusQuestion() {
  // On a touch screen, that would raise the keyboard over the text.
  if (!matchMedia("(pointer: coarse)").matches) question.focus();
}

/** @param {Conversation} conversation */
function remove(conversation) {
  const notice = find("deleted", HTMLElement);
  const undo = make("button", { type: "button", className: "quiet" }, t("Undo"));
  undo.onclick = () => {
    notice.hidden = true;
    save(conversation);
    location.hash = `chat/${conversation.id}`;
  };
  conversations.remove(conversation);
  if (conversation === current) {
    current = conversations.open("");
    history.replaceState(null, "", "#chat");
  }
  show();
  fill(notice, t("Conversation deleted."), undo);
  notice.hidden = false;
  undo.focus();
}

function showList() {
  const items = conversations.all().map((conversation) => {
    const name = conversations.titleOf(conversation);
    const link = make("a", { href: `#chat/${conversation.id}`, title: name }, name);
    link.onclick = () => setDrawer(false);
    if (conversation === current) link.setAttribute("aria-current", "true");
    return make(
      "li",
      {},
      link,
      iconButton("remove", t("Delete “{0}”", name), () => remove(conversation)),
    );
  });
  fill(find("conversations", HTMLElement), ...items);
  find("export", HTMLElement).hidden = items.length === 0;
  for (const id of ["export-markdown", "export-json"])
    find(id, HTMLButtonElement).disabled = current.messages.length === 0;
}

function showChoice() {
  const { state } = choice;
  effort.hidden = !chosenModel()?.reasons;
  find("welcome-title", HTMLElement).textContent = state
    ? t("Ask about {0}", state)
    : t("Start a conversation");
  find("welcome-text", HTMLElement).textContent = state
    ? t("The model goes on from this state, which the server keeps. Nothing is read again.")
    : t("It is kept in this browser. Drop a text file here to ask questions of it.");
}

/**
 * @param {number} index
 * @returns {import("./message_view.js").Actions}
 */
function actionsFor(index) {
  const { messages } = current;
  const message = messages[index];
  /** @param {number} kept */
  const askAgain = (kept) => {
    messages.length = kept;
    ask(current);
  };
  /** @param {string} content */
  const edit = (content) => {
    if (conversations.isRunning(current)) return;
    message.content = content;
    if (message.role === "user") return askAgain(index + 1);
    save(current);
    show();
  };
  const isLastAnswer = message.role === "assistant" && index === messages.length - 1;
  return { edit, retry: isLastAnswer ? () => askAgain(index) : undefined };
}

function show() {
  const running = conversations.isRunning(current);
  // A view that stays keeps its open fold, and the reader's selection.
  const kept = views.findIndex((view, i) => view.message !== current.messages[i]);
  for (const view of kept < 0 ? [] : views.splice(kept)) view.element.remove();
  for (const message of current.messages.slice(views.length)) {
    views.push(new MessageView(message));
    transcript.append(views[views.length - 1].element);
  }
  views.forEach((view, i) => {
    const coming = running && i === views.length - 1;
    view.showText(coming);
    view.showFooter(coming ? null : running ? {} : actionsFor(i));
  });
  find("welcome", HTMLElement).hidden = views.length > 0;
  title.textContent = conversations.titleOf(current);
  send.title = running ? t("Stop") : t("Send");
  send.setAttribute("aria-label", send.title);
  send.disabled = isReading();
  send.type = running ? "button" : "submit";
  fill(send, icon(running ? "stop" : "send"));
  showList();
}

const showGrowth = oncePerFrame(() => {
  if (conversations.isRunning(current)) following(scroller, () => views.at(-1)?.showText(true));
});

/** @param {Conversation} conversation */
function save(conversation) {
  const full = t(
    "The browser's storage is full or off, so this conversation will end with the page.",
  );
  report(find("chat-problem", HTMLElement), !conversations.save(conversation) && full);
}

/** @param {Conversation} conversation The open one, though another may be by the time this ends. */
async function ask(conversation) {
  const answered = conversations.answer(conversation, showGrowth);
  save(conversation);
  history.replaceState(null, "", `#chat/${conversation.id}`);
  show();
  scroller.scrollTop = scroller.scrollHeight;
  focusQuestion();

  const message = await answered;
  if (conversations.isKept(conversation)) save(conversation);
  if (conversation !== current) return;
  following(scroller, show);
  find("announcer", HTMLElement).textContent =
    message.error ?? t("Answer: {0}", message.content);
}

/** @param {Event} event */
function submit(event) {
  event.preventDefault();
  if (conversations.isRunning(current) || isReading() || !question.value.trim()) return;
  current.messages.push({ role: "user", content: question.value });
  question.value = "";
  ask(current);
}

function startAnew() {
  history.pushState(null, "", "#chat");
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** @param {string} id Of a conversation; any other starts a new one. */
export function enterChat(id) {
  const before = current;
  current = conversations.open(id);
  if (current !== before && conversations.isKept(current)) choose(current);
  setDrawer(false);
  show();
  scroller.scrollTop = scroller.scrollHeight;
  focusQuestion();
}

/** @returns {string} The address that leads back to the open conversation. */
export function chatAddress() {
  return conversations.isKept(current) ? `#chat/${current.id}` : "#chat";
}

export function escapeChat() {
  if (!drawer.classList.contains("open")) return conversations.stop(current);
  setDrawer(false);
  opener.focus();
}

export function setUpChat() {
  const create = find("new-chat", HTMLButtonElement);
  fill(create, icon("add"), t("New chat"));
  create.onclick = startAnew;
  fill(find("chat-bar", HTMLElement), opener, title, iconButton("add", t("New chat"), startAnew));
  find("chat-view", HTMLElement).onclick = ({ target, currentTarget }) => {
    if (target === currentTarget) setDrawer(false);
  };
  addEventListener("resize", () => opener.offsetParent ?? setDrawer(false));

  find("ask", HTMLFormElement).onsubmit = submit;
  submitOnEnter(question);
  send.onclick = (event) => {
    if (!conversations.isRunning(current)) return;
    // The button is about to be a submit button again.
    event.preventDefault();
    conversations.stop(current);
  };

  effort.onchange = () => change({ effort: effort.value });
  watchSettings(() => (effort.value = settings.effort));
  watchChoice(showChoice);
  // The model loads while the user writes. If that fails, the answer will say why.
  const loadEarly = () => {
    question.oninput = null;
    if (!chosenModel()) load(choice).catch(() => {});
  };
  watchChoice(() => (question.oninput = loadEarly));
  setUpDocuments({
    startAnew,
    isEmpty: () => current.messages.length === 0,
    goOnFrom(chosen) {
      choose(chosen);
      if (current.messages.length > 0) startAnew();
      focusQuestion();
    },
    readingChanged: show,
  });
  find("export-markdown", HTMLElement).onclick = () => exportMarkdown(current);
  find("export-json", HTMLElement).onclick = () => exportJson(current);
  find("export-all", HTMLElement).onclick = () => exportAll(conversations.all());
  keepNotes(find("chat-notes", HTMLElement), { system: true });
  conversations.watchOtherTabs((id) =>
    id === current.id ? following(scroller, show) : showList(),
  );
}
