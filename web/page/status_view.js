// Status: the model, the plots and the devices.

import { describe, fill, find, make } from "../common/dom.js";
import { bytes, counted, facts, rounded } from "../common/format.js";
import { t } from "../common/words.js";
import { showAdmin } from "./admin_view.js";
import { get } from "./api.js";
import { Plot } from "./plot.js";
import { server, watchHistory, watchServer } from "./server.js";

/** @typedef {import("./plot.js").Series} Series */

/** @type {(label: string, metric: string) => Series} */
const gauge = (label, metric) => ({ label, value: (now) => now.values[metric] });

/** @type {(label: string, metric: string) => Series} A total restarts with each model. */
const rate = (label, metric) => ({
  label,
  value: (now, before) =>
    Math.max(0, now.values[metric] - before.values[metric]) / (now.time - before.time),
});

const view = find("status-view", HTMLElement);
const plots = [
  new Plot(t("Generation"), [rate(t("tokens/s"), "generated_tokens_total")], rounded),
  new Plot(
    t("Prompts"),
    [rate(t("read/s"), "read_tokens_total"), rate(t("cached/s"), "cached_tokens_total")],
    rounded,
  ),
  new Plot(
    t("Batch"),
    [gauge(t("running"), "running_answers"), gauge(t("queued"), "queued_requests")],
    rounded,
  ),
  new Plot(
    t("State cache"),
    [gauge(t("host"), "cache_host_bytes"), gauge(t("device"), "cache_device_bytes")],
    bytes,
  ),
];

function showHistory() {
  if (view.hidden) return;
  for (const plot of plots) plot.show(server.history);
  const { model, version } = server;
  const latest = server.history.at(-1)?.values;
  const budget = latest && latest.cache_host_budget_bytes + latest.cache_device_budget_bytes;
  const summary = facts(
    version && `Godwit ${version}`,
    model
      ? t("{0}, an RWKV-{1}", model.id, model.version)
      : t("the default model is not loaded"),
    !!model && t("{0} of width {1}", counted(model.layers, "layer"), model.width),
    !!model && latest && t("batches of up to {0}", latest.max_batch),
    !!model && !!budget && t("{0} for the cache", bytes(budget)),
  );
  const line = find("summary", HTMLElement);
  if (line.textContent !== summary) line.textContent = summary;
}

/**
 * @param {string} adapter As in "NVIDIA H100 (Cuda)".
 * @param {number} index
 * @param {string[]} adapters
 * @returns {HTMLElement}
 */
function describeDevice(adapter, index, adapters) {
  const device = server.model?.device;
  // Any other is the system that WebGPU runs on, such as Vulkan.
  const backendOf = (/** @type {string} */ name) =>
    name.match(/\((Cpu|Cuda)\)$/)?.[1].toLowerCase() ?? "webgpu";
  const backend = backendOf(adapter);
  const ordinal = adapters.slice(0, index).filter((other) => backendOf(other) === backend).length;
  const used = device && [backend, `${backend}:${ordinal}`].includes(device.id);
  return make(
    "li",
    { className: "row" },
    make("span", {}, adapter),
    used && make("span", { className: "badge" }, t("in use")),
    used &&
      make(
        "span",
        { className: "small" },
        facts(device.features, device.memory > 0 && bytes(device.memory)),
      ),
  );
}

export async function enterStatus() {
  if (view.hidden) return;
  showHistory();
  const list = find("devices", HTMLElement);
  /** @type {string[]} */
  let adapters = [];
  try {
    // Only now, since listing them starts the GPUs' drivers.
    adapters = await get("api/adapters");
    fill(list, ...adapters.map(describeDevice));
  } catch (error) {
    fill(list, make("li", { className: "soft" }, describe(error)));
  }
  await showAdmin(adapters);
}

export function setUpStatus() {
  fill(find("plots", HTMLElement), ...plots.map(({ element }) => element));
  watchHistory(showHistory);
  watchServer(enterStatus);
}
