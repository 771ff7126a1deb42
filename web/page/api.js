// Calls to the server. Paths are relative, so that the page works behind a proxy's prefix.

import { settings } from "./settings.js";

/**
 * @typedef {object} Chunk
 * @property {Choice[]} choices
 * @property {?{prompt_tokens: number, completion_tokens: number,
 *              prompt_tokens_details: {cached_tokens: number}}} usage
 * @property {{generation: number}} timings Comes with `usage`.
 *
 * @typedef {object} Choice
 * @property {number} index
 * @property {string} [text]
 * @property {{content?: string, reasoning_content?: string}} [delta]
 * @property {?string} finish_reason
 *
 * @typedef {object} Tally
 * @property {number} tokens
 * @property {number} seconds From the first token to the last, by the server's clock.
 * @property {number} promptTokens
 * @property {number} cachedTokens
 */

export class ServerError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if no status tells of it.
   */
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {{body?: object, key?: string, signal?: AbortSignal}} options A body makes it a POST.
 * @returns {Promise<Response>} A successful one.
 */
export async function call(path, { body, key = settings.apiKey.trim(), signal } = {}) {
  if (/[^ -~]/.test(key)) throw new ServerError("The API key may have only ASCII characters.", 401);
  const headers = new Headers(key ? { Authorization: `Bearer ${key}` } : {});
  if (body) headers.set("Content-Type", "application/json");
  const request = { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal };
  const response = await fetch(path, request).catch(() => {
    throw new ServerError("The server cannot be reached.");
  });
  if (response.ok) return response;
  // OpenAI's shape, or ai00's. A proxy's has neither.
  const error = (await response.json().catch(() => null))?.error;
  const fallback = `The server answered ${response.status} ${response.statusText}`.trim() + ".";
  throw new ServerError(error?.message ?? error?.cause ?? fallback, response.status);
}

/**
 * @param {string} path
 * @param {string} [key] In place of the API key.
 * @returns {Promise<any>}
 */
export async function get(path, key) {
  return (await call(path, { key })).json();
}

/**
 * @param {ReadableStream<Uint8Array>} body
 * @returns {AsyncGenerator<string>} The data of each server-sent event, until it ends or breaks.
 */
async function* eventsOf(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const part = await reader.read().catch(() => null);
    if (!part || part.done) return;
    const lines = (rest + part.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data:")) yield line.slice(5).trim();
  }
}

/**
 * Streams a chat or a completion.
 * @param {string} path
 * @param {object} fields
 * @param {AbortSignal} signal
 * @param {(choice: Choice) => void} take
 * @returns {Promise<Tally | null>} Null if the signal stopped it.
 */
export async function stream(path, fields, signal, take) {
  const body = { ...fields, stream: true, stream_options: { include_usage: true } };
  try {
    const response = await call(path, { body, signal });
    let tally = null;
    for await (const data of response.body ? eventsOf(response.body) : []) {
      if (signal.aborted) break;
      if (data === "[DONE]") continue;
      /** @type {Chunk & {error?: {message: string}}} */
      const { error, choices, usage, timings } = JSON.parse(data);
      if (error) throw new ServerError(error.message);
      choices.forEach(take);
      if (!usage) continue;
      tally = {
        tokens: usage.completion_tokens,
        seconds: timings.generation,
        promptTokens: usage.prompt_tokens,
        cachedTokens: usage.prompt_tokens_details.cached_tokens,
      };
    }
    if (!tally) throw new ServerError("The connection was lost before the answer had ended.");
    return tally;
  } catch (error) {
    if (signal.aborted) return null;
    throw error;
  }
}
