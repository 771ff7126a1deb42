// Settings: a form whose fields are named as the settings are.

import { fill, find, make, report } from "../common/dom.js";
import { t } from "../common/words.js";
import { chosenModel, watchChoice } from "./choice.js";
import { reloadIfLanguageChanged } from "./language.js";
import { refresh } from "./server.js";
import {
  applies,
  change,
  chosenState,
  constraintFields,
  DIALS,
  settings,
  usualValue,
  watchSettings,
} from "./settings.js";

const form = find("settings", HTMLFormElement);
const states = find("state", HTMLSelectElement);

/**
 * @param {import("./settings.js").Dial} dial
 * @returns {{element: HTMLElement, update: () => void}}
 */
function makeDial(dial) {
  const { name, label, hint, min, max, step } = dial;
  const limits = { name, min: String(min), max: String(max ?? "") };
  const field = make("input", {
    type: "number",
    id: name,
    ...limits,
    step: step < 1 ? "any" : "1",
  });
  // The number field serves the keyboard.
  const slider = make("input", { type: "range", ...limits, step: String(step), tabIndex: -1 });
  slider.setAttribute("aria-hidden", "true");
  const caption = make("label", { htmlFor: name }, label, " ", make("span", {}, hint));
  const element = make("div", { className: "dial" }, caption, max !== undefined && slider, field);
  const update = () => {
    const usual = usualValue(dial, chosenModel());
    element.hidden = !applies(dial);
    field.placeholder = String(usual ?? t("None"));
    slider.value = settings[name] || String(usual ?? max);
  };
  return { element, update };
}

const dials = DIALS.map(makeDial);

/** @returns {(HTMLInputElement | HTMLTextAreaElement)[]} */
function textFields() {
  return [...form.querySelectorAll("input"), ...form.querySelectorAll("textarea")];
}

function show() {
  for (const field of textFields()) {
    const value = settings[field.name];
    if (field instanceof HTMLInputElement && field.type === "radio")
      field.checked = field.value === value;
    else if (field.type !== "range" && field.value !== value) field.value = value;
    if (field.classList.contains("mono")) field.hidden = field.name !== settings.constraint;
  }
  for (const dial of dials) dial.update();
  states.value = chosenState(chosenModel())?.id ?? "";

  const problem = find("settings-problem", HTMLElement);
  try {
    constraintFields();
    report(problem);
  } catch (error) {
    report(problem, error);
  }
}

function showStates() {
  const offered = [{ id: "", name: t("The model's default") }, ...(chosenModel()?.states ?? [])];
  fill(states, ...offered.map(({ id, name }) => make("option", { value: id }, name)));
  show();
}

export function setUpSettings() {
  fill(find("dials", HTMLElement), ...dials.map(({ element }) => element));
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({ target }) => {
    const { name, value } = /** @type {HTMLInputElement} */ (target);
    change({ [name]: value });
    if (name === "apiKey") refresh();
    if (name === "language") reloadIfLanguageChanged();
  };
  find("reset", HTMLButtonElement).onclick = () =>
    change({ sampler: "nucleus", ...Object.fromEntries(DIALS.map(({ name }) => [name, ""])) });
  watchChoice(showStates);
  watchSettings(show);
}
