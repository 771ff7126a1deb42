// Whether this browser can run the engine.

export const ADAPTER_OPTIONS = { powerPreference: "high-performance" };

export const NO_ADAPTER =
  "This browser has WebGPU, but offers no GPU to it. Turn on hardware acceleration in its " +
  "settings, or update the GPU's driver.";

/** @returns {Promise<string | null>} Why it cannot, with a remedy; or null if it can. */
export async function whyUnsupported() {
  if (!isSecureContext) return "WebGPU works only on pages that come over HTTPS or from localhost.";
  if (!navigator.gpu) return "This browser has no WebGPU. Use a current Chrome or Edge.";
  if (!WebAssembly.Suspending)
    return "This browser's WebAssembly lacks JSPI. Use a current Chrome or Edge.";
  return (await navigator.gpu.requestAdapter(ADAPTER_OPTIONS)) ? null : NO_ADAPTER;
}
