// One turn of a chat.

import { copyButton, fill, iconButton, make, submitOnEnter } from "../common/dom.js";
import { counted, facts, reuse, speed } from "../common/format.js";
import { MarkdownView } from "../common/markdown.js";
import { t } from "../common/words.js";
import { markdownOf } from "./conversations.js";

/**
 * @typedef {import("./conversations.js").Message} Message
 * @typedef {{edit?: (text: string) => void, retry?: () => void}} Actions Those that are possible.
 */

/**
 * @param {Message} message
 * @returns {string}
 */
function factsOf({ tally = {}, ending, error }) {
  if (error) return "";
  const { tokens = 0, seconds = 0, promptTokens, cachedTokens = 0 } = tally;
  const rate = speed(tokens, seconds);
  if (promptTokens === undefined)
    return facts(ending === "stopped" && t("Stopped"), rate && t("about {0}", rate));
  return facts(
    ending === "length" && t("Cut off at the limit"),
    rate,
    counted(tokens, "token"),
    reuse(cachedTokens, promptTokens),
  );
}

export class MessageView {
  /** @param {Message} message */
  constructor(message) {
    this.message = message;
    this.element = make("article", { className: `message ${message.role}` });
    this.element.setAttribute("aria-label", message.role === "user" ? t("You") : t("Assistant"));
    this.summary = make("summary");
    this.reasoning = make("p");
    this.fold = make("details", { className: "reasoning" }, this.summary, this.reasoning);
    this.markdown = new MarkdownView();
    this.bubble = make("div", { className: "bubble", dir: "auto" });
    this.problem = make("p", { className: "problem" });
    this.footer = make("footer");
    this.parts =
      message.role === "user"
        ? [this.bubble, this.footer]
        : [this.fold, this.markdown.element, this.problem, this.footer];
    fill(this.element, ...this.parts);
  }

  /** @param {boolean} coming Whether it is still being written. */
  showText(coming) {
    const { role, content, reasoning = "", error = "" } = this.message;
    if (role === "user") {
      this.bubble.textContent = content;
      return;
    }
    this.element.setAttribute("aria-busy", String(coming));
    this.fold.hidden = !reasoning;
    this.summary.textContent = coming && !content ? t("Reasoning…") : t("Reasoning");
    this.reasoning.textContent = reasoning;
    this.markdown.show(markdownOf(this.message), coming);
    this.problem.hidden = !error;
    this.problem.textContent = error;
    this.footer.classList.toggle("coming", coming);
  }

  /** @param {Actions | null} actions Null while it is being written. */
  showFooter(actions) {
    if (!actions) return fill(this.footer);
    const { edit, retry } = actions;
    const { role, content } = this.message;
    fill(
      this.footer,
      content && copyButton(() => content),
      content && edit && iconButton("edit", t("Edit"), () => this.openEditor(edit)),
      retry && iconButton("retry", t("Retry"), retry),
      role === "assistant" && make("span", { className: "small" }, factsOf(this.message)),
    );
  }

  /**
   * @private
   * @param {(text: string) => void} edit
   */
  openEditor(edit) {
    const asks = this.message.role === "user";
    const field = make("textarea", { value: this.message.content, required: true });
    field.setAttribute("aria-label", t("Edited message"));
    const close = () => {
      fill(this.element, ...this.parts);
      this.footer.querySelector("button")?.focus();
    };
    const buttons = make(
      "div",
      { className: "row" },
      make("span", { className: "small grow" }, asks && t("Replaces all that follows.")),
      make("button", { type: "button", className: "quiet", onclick: close }, t("Cancel")),
      make("button", { className: "primary" }, asks ? t("Send again") : t("Save")),
    );
    const form = make("form", { className: "composer" }, field, buttons);
    form.onsubmit = (event) => {
      event.preventDefault();
      if (!field.value.trim()) return;
      close();
      edit(field.value);
    };
    form.onkeydown = (event) => {
      if (event.key === "Escape" && !event.isComposing) close();
    };
    submitOnEnter(field);
    fill(this.element, form);
    field.focus();
  }
}
