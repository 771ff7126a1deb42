// Calls to the server. Paths are relative, so that the page works behind a proxy's prefix.

import { t } from "../common/words.js";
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
 * @typedef {object} Options
 * @property {object} [body] It makes the call a POST.
 * @property {string} [method]
 * @property {string} [key] In place of the API key.
 * @property {AbortSignal} [signal]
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
   * @param {?string} code As OpenAI's errors have one.
   */
  constructor(message, status = 0, code = null) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/**
 * @param {string} path
 * @param {Options} options
 * @returns {Promise<Response>} A successful one.
 */
export async function call(path, options = {}) {
  const { body, method = body ? "POST" : "GET", key = settings.apiKey.trim(), signal } = options;
  if (/[^ -~]/.test(key))
    throw new ServerError(t("The API key may have only ASCII characters."), 401);
  const headers = new Headers(key ? { Authorization: `Bearer ${key}` } : {});
  if (body) headers.set("Content-Type", "application/json");
  const request = { method, body: JSON.stringify(body), headers, signal };
  const response = await fetch(path, request).catch(() => {
    throw new ServerError(t("The server cannot be reached."));
  });
  if (response.ok) return response;
  // OpenAI's shape, or ai00's. A proxy's has neither.
  const error = (await response.json().catch(() => null))?.error;
  const status = `${response.status} ${response.statusText}`.trim();
  const fallback = t("The server answered {0}.", status);
  throw new ServerError(error?.message ?? error?.cause ?? fallback, response.status, error?.code);
}

/**
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export async function get(path, options) {
  return (await call(path, options)).json();
}

/**
 * @param {Response} response
 * @returns {AsyncGenerator<any>} Each server-sent event, until the stream ends. Throws an error.
 */
async function* eventsOf({ body }) {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const part = await reader?.read().catch(() => null);
    if (!part || part.done) return;
    const lines = (rest + part.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) {
      if (!line.startsWith("data:") || line.slice(5).trim() === "[DONE]") continue;
      const event = JSON.parse(line.slice(5));
      if (event.error) throw new ServerError(event.error.message, 0, event.error.code);
      yield event;
    }
  }
}

/**
 * Runs a long task, whose events tell of its progress and then give its result.
 * @param {string} path
 * @param {Options} options
 * @param {(event: any) => void} onProgress
 * @returns {Promise<any>}
 */
export async function task(path, options, onProgress) {
  let result;
  for await (const event of eventsOf(await call(path, options))) {
    if (event.object.endsWith(".progress")) onProgress(event);
    else result = event;
  }
  if (!result) throw new ServerError(t("The connection was lost before the work had ended."));
  return result;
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
    for await (const event of eventsOf(response)) {
      if (signal.aborted) break;
      const { choices, usage, timings } = /** @type {Chunk} */ (event);
      choices.forEach(take);
      if (!usage) continue;
      tally = {
        tokens: usage.completion_tokens,
        seconds: timings.generation,
        promptTokens: usage.prompt_tokens,
        cachedTokens: usage.prompt_tokens_details.cached_tokens,
      };
    }
    if (!tally) throw new ServerError(t("The connection was lost before the answer had ended."));
    return tally;
  } catch (error) {
    if (signal.aborted) return null;
    throw error;
  }
}
