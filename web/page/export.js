// Conversations as files to keep: Markdown to read, and JSON in the shape of OpenAI's messages.

import { saveFile } from "../common/dom.js";
import { t } from "../common/words.js";
import { idOf } from "./choice.js";
import { markdownOf, titleOf } from "./conversations.js";

/** @typedef {import("./conversations.js").Conversation} Conversation */

/**
 * @param {Conversation} conversation
 * @returns {string} Without what a file system refuses.
 */
function fileNameOf(conversation) {
  const title = titleOf(conversation).replace(/[\p{Cc}\p{Cs}\\/:*?"<>|.\s]+/gu, " ");
  return [...title].slice(0, 50).join("").trim() || "chat";
}

/**
 * @param {Conversation} conversation
 * @returns {object}
 */
function recordOf(conversation) {
  const { system, updated, messages } = conversation;
  const turns = messages.map(({ role, content, reasoning, error }) => ({
    role,
    content,
    reasoning_content: reasoning || undefined,
    error,
  }));
  return {
    title: titleOf(conversation),
    updated: new Date(updated),
    model: idOf(conversation),
    messages: [...(system ? [{ role: "system", content: system }] : []), ...turns],
  };
}

/**
 * @param {string} name
 * @param {object} value
 */
function saveJson(name, value) {
  const text = `${JSON.stringify(value, null, 2)}\n`;
  saveFile(`${name}.json`, new Blob([text], { type: "application/json" }));
}

/** @param {Conversation} conversation */
export function exportMarkdown(conversation) {
  const { system, messages } = conversation;
  const blocks = [
    `# ${titleOf(conversation)}`,
    idOf(conversation),
    system && `## ${t("System prompt")}\n\n${system}`,
    ...messages.flatMap((message) => [
      `## ${message.role === "user" ? t("You") : t("Assistant")}`,
      message.reasoning && message.reasoning.replace(/^/gm, "> "),
      markdownOf(message),
      message.error && `*${message.error}*`,
    ]),
  ];
  const text = `${blocks.filter(Boolean).join("\n\n")}\n`;
  saveFile(`${fileNameOf(conversation)}.md`, new Blob([text], { type: "text/markdown" }));
}

/** @param {Conversation} conversation */
export function exportJson(conversation) {
  saveJson(fileNameOf(conversation), recordOf(conversation));
}

/** @param {Conversation[]} conversations */
export function exportAll(conversations) {
  saveJson("conversations", conversations.map(recordOf));
}
