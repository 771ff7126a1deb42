// Reminders, beside a text field, of the settings that will change the answer.

import { fill, make } from "../common/dom.js";
import { server, watchServer } from "./server.js";
import { chosenState, settings, watchSettings } from "./settings.js";

/** @type {Record<string, string>} */
const CONSTRAINTS = { json: "JSON", schema: "JSON Schema", grammar: "Grammar", regex: "Regex" };

/**
 * @param {HTMLElement} element
 * @param {{system: boolean}} uses
 */
export function keepNotes(element, uses) {
  const show = () => {
    const kind = settings.constraint;
    const state = chosenState(server.model);
    const notes = [
      uses.system && settings.system.trim() && "System prompt",
      state && `State: ${state.name}`,
      (kind === "json" || settings[kind]?.trim()) && CONSTRAINTS[kind],
      settings.seed && Number(settings.seed) !== -1 && `Seed ${settings.seed}`,
    ];
    fill(element, ...notes.map((note) => note && make("a", { href: "#settings" }, note)));
  };
  watchSettings(show);
  watchServer(show);
}
