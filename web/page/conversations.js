// The conversations, which the browser keeps, and the asking for their answers.

import { describe } from "../common/dom.js";
import { t } from "../common/words.js";
import { stream } from "./api.js";
import * as models from "./choice.js";
import { requestFields, settings } from "./settings.js";
import * as storage from "./storage.js";

/**
 * @typedef {object} Message
 * @property {"user" | "assistant"} role
 * @property {string} content
 * @property {string} [reasoning]
 * @property {boolean} [json] Whether it was asked to be JSON, which is not Markdown.
 * @property {string} [ending] The server's finish_reason, or "stopped" while it has given none.
 * @property {Partial<import("./api.js").Tally>} [tally] A stopped answer's is only an estimate.
 * @property {string} [error]
 *
 * @typedef {object} Conversation The last three are those of its latest answer.
 * @property {string} id
 * @property {number} updated
 * @property {Message[]} messages
 * @property {string} [model] Absent for the server's default.
 * @property {string} [state]
 * @property {string} [system]
 */

const PREFIX = "chat.";

/** @type {Map<string, Conversation>} */
const conversations = new Map();
/** @type {Map<Conversation, AbortController>} */
const running = new Map();

/** @param {string} key */
function load(key) {
  const id = key.slice(PREFIX.length);
  const known = conversations.get(id);
  if (!key.startsWith(PREFIX) || (known && running.has(known))) return;
  const saved = storage.read(key);
  const whole =
    Array.isArray(saved?.messages) &&
    saved.messages.every((/** @type {any} */ message) => typeof message?.content === "string");
  if (whole) conversations.set(id, Object.assign(known ?? {}, saved, { id }));
  else conversations.delete(id);
}

storage.keys().forEach(load);
// Leaving the page breaks its streams, which would be kept as failures.
addEventListener("beforeunload", () => running.forEach((controller) => controller.abort()));
addEventListener("pagehide", () => running.forEach((_, conversation) => save(conversation)));

/** @param {(id: string) => void} listener Told of each conversation that another tab changes. */
export function watchOtherTabs(listener) {
  storage.watch((key) => {
    load(key);
    if (key.startsWith(PREFIX)) listener(key.slice(PREFIX.length));
  });
}

/** @returns {Conversation[]} The latest first. */
export function all() {
  return [...conversations.values()].sort((a, b) => b.updated - a.updated);
}

/**
 * @param {string} id
 * @returns {Conversation} A new one, not yet kept, if none has that id.
 */
export function open(id) {
  const fresh = Date.now().toString(36) + Math.random().toString(36).slice(2, 6);
  return conversations.get(id) ?? { id: fresh, updated: Date.now(), messages: [] };
}

/**
 * @param {Conversation} conversation
 * @returns {string}
 */
export function titleOf(conversation) {
  return conversation.messages[0]?.content.trim().split("\n")[0].slice(0, 100) || t("New chat");
}

/**
 * @param {Message} message
 * @returns {string}
 */
export function markdownOf({ content, json }) {
  // Longer than any run of backticks that the text is likely to hold.
  const fence = "`".repeat(content.includes("```") ? 16 : 3);
  return json && content ? `${fence}json\n${content}\n${fence}` : content;
}

/**
 * @param {Conversation} conversation
 * @returns {boolean} False if it will last only as long as the page.
 */
export function save(conversation) {
  conversations.set(conversation.id, conversation);
  return storage.write(PREFIX + conversation.id, conversation);
}

/** @param {Conversation} conversation */
export function remove(conversation) {
  stop(conversation);
  conversations.delete(conversation.id);
  storage.write(PREFIX + conversation.id, undefined);
}

/**
 * @param {Conversation} conversation
 * @returns {boolean}
 */
export function isKept(conversation) {
  return conversations.has(conversation.id);
}

/**
 * @param {Conversation} conversation
 * @returns {boolean}
 */
export function isRunning(conversation) {
  return running.has(conversation);
}

/** @param {Conversation} conversation */
export function stop(conversation) {
  running.get(conversation)?.abort();
}

/**
 * @param {Message[]} history
 * @param {import("./choice.js").Choice} chosen
 * @param {import("./server.js").ServedModel | null} model
 * @returns {object}
 */
function requestFor(history, chosen, model) {
  const turns = [{ role: "system", content: settings.system }, ...history];
  return {
    ...requestFields(model, chosen),
    model: models.idOf(chosen),
    messages: turns
      .filter(({ content }) => content.trim())
      .map(({ role, content }) => ({ role, content })),
    reasoning_effort: model?.reasons ? settings.effort : undefined,
  };
}

/**
 * Adds the assistant's message at once, and fills it. A failure becomes part of the message.
 * @param {Conversation} conversation
 * @param {() => void} grown
 * @returns {Promise<Message>}
 */
export async function answer(conversation, grown) {
  const history = [...conversation.messages];
  const json = ["json", "schema"].includes(settings.constraint);
  /** @type {Message} */
  const message = { role: "assistant", content: "", reasoning: "", ending: "stopped", json };
  const controller = new AbortController();
  conversation.messages.push(message);
  const chosen = { ...models.choice };
  Object.assign(conversation, chosen, { updated: Date.now(), system: settings.system.trim() });
  running.set(conversation, controller);

  let pieces = 0;
  let start = 0;
  /** @param {import("./api.js").Choice} choice */
  const take = ({ delta, finish_reason: reason }) => {
    if (reason) message.ending = reason;
    if (!delta?.content && !delta?.reasoning_content) return;
    message.content += delta.content ?? "";
    message.reasoning += delta.reasoning_content ?? "";
    start ||= performance.now();
    message.tally = { tokens: ++pieces, seconds: (performance.now() - start) / 1000 };
    grown();
  };
  try {
    const request = requestFor(history, chosen, await models.load(chosen, controller.signal));
    const tally = await stream("v1/chat/completions", request, controller.signal, take);
    message.tally = tally ?? message.tally;
  } catch (error) {
    if (!controller.signal.aborted) message.error = describe(error);
  }
  running.delete(conversation);
  return message;
}
