// The button that names the chosen model and state, and the dialog that lists them all.

import { fill, find, icon, iconButton, make, report } from "../common/dom.js";
import { counted } from "../common/format.js";
import { t } from "../common/words.js";
import { call } from "./api.js";
import { choice, choose, chosenModel, idOf, listOffers, load, watchChoice } from "./choice.js";
import { statePath } from "./states.js";

/**
 * @typedef {import("./choice.js").Choice} Choice
 * @typedef {import("./choice.js").Offer} Offer
 */

/** A server may keep thousands of states. The search finds the others. */
const MOST_STATES_SHOWN = 100;

const opener = find("model", HTMLButtonElement);
const dialog = find("picker", HTMLDialogElement);
const search = find("picker-search", HTMLInputElement);
const list = find("offers", HTMLElement);
const problem = find("picker-problem", HTMLElement);

/** @type {Offer[] | null} Null until the server has answered. */
let offers = null;
/** @type {Choice | null} */
let loading = null;

/**
 * @param {Offer} offer
 * @returns {Choice} The default model is chosen as such, so that it follows a change on the server.
 */
function choiceOf({ id, parent }) {
  if (parent) return { model: parent, state: id.slice(parent.length + 1) };
  return id === offers?.[0].id ? {} : { model: id };
}

function showChoice() {
  const model = chosenModel();
  const name = idOf(choice) ?? model?.id;
  const label =
    loading && loading.model === choice.model && !model
      ? t("Loading {0}…", name ?? "")
      : model
        ? t("{0} on {1}", name ?? "", model.device.id)
        : (name ?? t("Default model"));
  fill(opener, make("span", {}, label), icon("down"));
  opener.title = label;
  opener.classList.toggle("ready", model !== null);
}

/** @param {Choice} chosen */
export async function pick(chosen) {
  const before = { ...choice };
  dialog.close();
  report(problem);
  loading = chosen;
  choose(chosen);
  try {
    await load(chosen);
  } catch (error) {
    if (loading === chosen && idOf(choice) === idOf(chosen)) {
      choose(before);
      open();
      report(problem, error);
    }
  }
  if (loading === chosen) loading = null;
  showChoice();
}

/**
 * Asks in the state's row, since a deletion cannot be undone.
 * @param {Offer} offer
 * @param {HTMLElement} row
 */
function confirmRemoval(offer, row) {
  const { model = "", state = "" } = choiceOf(offer);
  const remove = async () => {
    try {
      await call(statePath(model, state), { method: "DELETE" });
      offers = offers?.filter((other) => other !== offer) ?? null;
      if (idOf(choice) === offer.id) choose(choiceOf({ id: model }));
      report(problem);
    } catch (error) {
      report(problem, error);
    }
    showOffers();
    search.focus();
  };
  const keep = make("button", { type: "button", className: "quiet" }, t("Cancel"));
  keep.onclick = () => {
    showOffers();
    search.focus();
  };
  fill(
    row,
    make("span", { className: "grow" }, t("Delete “{0}” from the server?", state)),
    keep,
    make("button", { type: "button", onclick: remove }, t("Delete")),
  );
  keep.focus();
}

/**
 * @param {Offer} offer
 * @returns {HTMLElement}
 */
function rowOf(offer) {
  const chosen = choiceOf(offer);
  const name = chosen.state ?? offer.id;
  const button = make(
    "button",
    { type: "button", className: "offer", title: offer.id, onclick: () => pick(chosen) },
    !!offer.parent && icon("file"),
    make("span", { className: "grow" }, name),
    !offer.parent && offer.loaded && make("span", { className: "badge" }, t("loaded")),
  );
  if (offer.id === (idOf(choice) ?? offers?.[0].id)) button.setAttribute("aria-current", "true");
  const row = make("li", { className: offer.parent ? "state" : "" }, button);
  if (offer.parent)
    row.append(iconButton("remove", t("Delete “{0}”", name), () => confirmRemoval(offer, row)));
  return row;
}

/** @returns {Offer[]} Those whose id has every word of the search. */
function found() {
  const words = search.value.toLowerCase().split(/\s+/);
  return (offers ?? []).filter(({ id }) => words.every((word) => id.toLowerCase().includes(word)));
}

function showOffers() {
  const matching = found();
  const states = matching.filter((offer) => offer.parent);
  const shown = states.slice(0, MOST_STATES_SHOWN);
  const rows = (offers ?? [])
    .filter((offer) => !offer.parent)
    .flatMap((model) => {
      const own = shown.filter((state) => state.parent === model.id);
      return own.length > 0 || matching.includes(model) ? [model, ...own] : [];
    });
  fill(list, ...rows.map(rowOf));
  const hidden = states.length - shown.length;
  fill(
    find("picker-news", HTMLElement),
    hidden > 0 && t("Not shown: {0}. Search to find one.", counted(hidden, "state")),
    offers && rows.length === 0 && t("Nothing matches."),
  );
}

async function open() {
  search.value = "";
  report(problem);
  showOffers();
  if (!dialog.open) dialog.showModal();
  try {
    offers = await listOffers();
    showOffers();
  } catch (error) {
    report(problem, error);
  }
}

export function setUpPicker() {
  opener.onclick = open;
  search.after(iconButton("close", t("Close"), () => dialog.close()));
  search.oninput = showOffers;
  search.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing || !search.value.trim()) return;
    // Otherwise the key would also press the button that gets the focus back.
    event.preventDefault();
    const [first] = found();
    if (first) pick(choiceOf(first));
  };
  dialog.onclick = ({ target }) => {
    if (target === dialog) dialog.close();
  };
  // Escape closes the dialog, and must not stop an answer too.
  dialog.onkeydown = (event) => event.stopPropagation();
  watchChoice(showChoice);
}
