// The thread on which one model lives. It answers calls one by one, in their order.

import { memoryBytes, startModule } from "./host.js";

const started = startModule();
/** @type {Promise<unknown>} */
let queue = started.catch(() => {});

/** @param {{fields: {call: string}, blobs: Blob[]}} request */
async function respond({ fields, blobs }) {
  /** @type {(done: number, total: number) => void} */
  const onProgress = (done, total) => postMessage({ progress: { done, total } });
  try {
    const answer = await (await started)({ fields, blobs, onProgress });
    if (fields.call === "load" && answer.value) answer.value.moduleBytes = memoryBytes();
    postMessage(answer, { transfer: answer.bytes ? [answer.bytes] : [] });
  } catch (error) {
    // The module has not started, or has trapped.
    postMessage({ fatal: String(error) });
  }
}

addEventListener("message", ({ data }) => {
  queue = queue.then(() => respond(data));
});
