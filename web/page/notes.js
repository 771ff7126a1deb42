// Reminders, beside a text field, of the settings that will change the answer.

import { fill, make } from "../common/dom.js";
import { t } from "../common/words.js";
import { choice, chosenModel, watchChoice } from "./choice.js";
import { chosenState, settings, watchSettings } from "./settings.js";

/** @type {Record<string, string>} */
const CONSTRAINTS = {
  json: "JSON",
  schema: "JSON Schema",
  grammar: t("Grammar"),
  regex: t("Regex"),
};

/**
 * @param {HTMLElement} element
 * @param {{system: boolean}} uses
 */
export function keepNotes(element, uses) {
  const show = () => {
    const kind = settings.constraint;
    const state = !choice.state && chosenState(chosenModel());
    const notes = [
      uses.system && settings.system.trim() && t("System prompt"),
      state && t("State: {0}", state.name),
      (kind === "json" || settings[kind]?.trim()) && CONSTRAINTS[kind],
      settings.seed && Number(settings.seed) !== -1 && t("Seed {0}", settings.seed),
    ];
    fill(element, ...notes.map((note) => note && make("a", { href: "#settings" }, note)));
  };
  watchSettings(show);
  watchChoice(show);
}
