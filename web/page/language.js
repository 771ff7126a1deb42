// Chooses the page's language, and translates what index.html says. The other modules ask for their
// words as they load, so main.js imports this one first.

import { t, useTranslations } from "../common/words.js";
import { CHINESE } from "./chinese.js";
import * as storage from "./storage.js";

/** @returns {"en" | "zh"} The one in the settings, or else the browser's first of these. */
function chosenLanguage() {
  const wishes = [storage.read("settings")?.language, ...navigator.languages];
  return wishes.find((tag) => /^(en|zh)\b/.test(tag))?.slice(0, 2) ?? "en";
}

function translateDocument() {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = texts.nextNode()); ) {
    const english = node.textContent?.trim().replace(/\s+/g, " ") ?? "";
    if (CHINESE.has(english)) node.textContent = t(english);
  }
  for (const name of ["aria-label", "placeholder", "title"]) {
    for (const element of document.querySelectorAll(`[${name}]`)) {
      const english = element.getAttribute(name) ?? "";
      if (CHINESE.has(english)) element.setAttribute(name, t(english));
    }
  }
}

const language = chosenLanguage();
if (language === "zh") {
  document.documentElement.lang = "zh-Hans";
  useTranslations(CHINESE);
  translateDocument();
}

export function reloadIfLanguageChanged() {
  if (chosenLanguage() !== language) location.reload();
}
