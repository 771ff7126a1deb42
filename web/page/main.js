// The server's page: the frame around the views, and the way between them.

import "./language.js";

import { describe, fill, find, make } from "../common/dom.js";
import { t } from "../common/words.js";
import { setUpAdmin } from "./admin_view.js";
import { ServerError } from "./api.js";
import { chatAddress, enterChat, escapeChat, setUpChat } from "./chat_view.js";
import { setUpPicker } from "./picker_view.js";
import { poll, server, watchServer } from "./server.js";
import { settings, watchSettings } from "./settings.js";
import { setUpSettings } from "./settings_view.js";
import { enterStatus, setUpStatus } from "./status_view.js";
import { setUpWrite, stopWriting } from "./write_view.js";

/** @type {Map<string, {enter?: (id: string) => void, escape?: () => void}>} */
const VIEWS = new Map([
  ["chat", { enter: enterChat, escape: escapeChat }],
  ["write", { escape: stopWriting }],
  ["status", { enter: enterStatus }],
  ["settings", {}],
]);

const links = [...find("views", HTMLElement).querySelectorAll("a")];
let shown = "";

function route() {
  const [name, id = ""] = location.hash.slice(1).split("/");
  shown = VIEWS.has(name) ? name : "chat";
  [...VIEWS.keys()].forEach((each, i) => {
    find(`${each}-view`, HTMLElement).hidden = each !== shown;
    if (each === shown) links[i].setAttribute("aria-current", "page");
    else links[i].removeAttribute("aria-current");
  });
  document.querySelector("main")?.scrollTo(0, 0);
  VIEWS.get(shown)?.enter?.(id);
}

function showTrouble() {
  const { trouble } = server;
  const banner = find("trouble", HTMLElement);
  banner.hidden = !trouble;
  if (trouble instanceof ServerError && trouble.status === 401) {
    const lack = settings.apiKey
      ? t("The server does not accept this API key.")
      : t("The server needs an API key.");
    fill(banner, lack, " ", make("a", { href: "#settings" }, t("Enter one in the settings.")));
  } else {
    fill(banner, !!trouble && describe(trouble));
  }
}

watchSettings(() => (document.documentElement.dataset.theme = settings.theme));
watchServer(showTrouble);
for (const setUp of [setUpPicker, setUpChat, setUpWrite, setUpStatus, setUpAdmin, setUpSettings])
  setUp();

links[0].onclick = () => void (links[0].hash = chatAddress());
addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing) VIEWS.get(shown)?.escape?.();
});
route();
poll();
