// Godwit in a browser: RWKV models on WebGPU. docs/web.md has examples.

import { check, checkOptions, fileOf } from "./arguments.js";
import { Channel, GodwitError } from "./channel.js";
import { whyUnsupported } from "./support.js";

export { GodwitError, whyUnsupported };

/**
 * @typedef {string | URL | Blob} Source A file, or where to download it.
 * @typedef {readonly number[] | Int32Array | Uint32Array | Uint16Array | Uint8Array} Tokens
 * @typedef {{role: "system" | "user" | "assistant", content: string}} Message
 *
 * @typedef {object} LoadOptions
 * @property {"fp16" | "fp32"} [precision] By default fp16.
 * @property {"none" | "int8" | "int6" | "nf4" | "sf4"} [quantisation] Of every layer.
 * @property {Source} [tokenizer] By default the file's own, or else bytes or World.
 * @property {number} [chunkSize] The most prompt tokens in a step; by default 128.
 * @property {(progress: Progress) => void} [onProgress]
 * @property {AbortSignal} [signal]
 *
 * @typedef {object} Progress
 * @property {"download" | "load"} stage
 * @property {number} done In bytes.
 * @property {number} total 0 if it is not known.
 *
 * @typedef {object} ModelInfo
 * @property {string} name Its file's.
 * @property {number} version
 * @property {number} layers
 * @property {number} width
 * @property {number} vocabulary
 * @property {boolean} reasons Whether its chat template has reasoning.
 * @property {Record<"chat" | "reasoning", GenerateOptions>} sampling The options that suit it.
 * @property {string} device
 * @property {number} weightBytes On the GPU.
 * @property {number} moduleBytes The most of WebAssembly's memory that loading took.
 *
 * @typedef {object} GenerateOptions
 * @property {number} [maxTokens] By default 256.
 * @property {number} [temperature] By default 1; 0 takes the likeliest token.
 * @property {number} [topK]
 * @property {number} [topP]
 * @property {number} [minP]
 * @property {number} [presencePenalty]
 * @property {number} [frequencyPenalty]
 * @property {number} [penaltyDecay] Multiplies the penalties after each token.
 * @property {boolean} [temperatureLast] Truncates before the temperature applies.
 * @property {number} [seed] By default or with -1, a random one.
 * @property {string[]} [stop]
 * @property {boolean} [ignoreEndOfText]
 * @property {AbortSignal} [signal] Ends the answer within a step, with the reason "cancelled".
 *
 * @typedef {object} ChatFormat
 * @property {"world" | "g1" | "rwkv7" | "raven"} [template] By default, it follows from the model.
 * @property {boolean} [reasoning]
 *
 * @typedef {object} Piece
 * @property {string} text It may be empty while part of a character or a stop string is held back.
 * @property {string} reasoning
 * @property {number} [token]
 * @property {End} [end] Only the last piece has it.
 *
 * @typedef {object} End
 * @property {"stop" | "length" | "cancelled"} reason
 * @property {number} promptTokens
 * @property {number} cachedTokens Those of them that were not read again.
 * @property {number} tokens
 */

/** @type {Record<keyof LoadOptions, import("./arguments.js").Kind>} */
const LOAD_OPTIONS = {
  precision: "a string",
  quantisation: "a string",
  tokenizer: "a URL or a Blob",
  chunkSize: "an integer of 32 bits",
  onProgress: "a function",
  signal: "an AbortSignal",
};

/** @type {Record<keyof GenerateOptions, import("./arguments.js").Kind>} */
const GENERATE_OPTIONS = {
  maxTokens: "an integer of 32 bits",
  temperature: "a number",
  topK: "an integer of 32 bits",
  topP: "a number",
  minP: "a number",
  presencePenalty: "a number",
  frequencyPenalty: "a number",
  penaltyDecay: "a number",
  temperatureLast: "true or false",
  seed: "a whole number or -1",
  stop: "a list of strings",
  ignoreEndOfText: "true or false",
  signal: "an AbortSignal",
};

/**
 * @param {Source} source A .pth, safetensors, GGUF or rwkv.cpp file, or a model that Godwit saved.
 * @param {LoadOptions} [options]
 * @returns {Promise<Model>}
 */
export async function loadModel(source, options = {}) {
  check("The model", source, "a URL or a Blob");
  checkOptions(options, LOAD_OPTIONS);
  const { tokenizer, onProgress, signal, ...fields } = options;
  const obstacle = await whyUnsupported();
  if (obstacle) throw new GodwitError("Unsupported", obstacle);
  if (signal?.aborted) throw signal.reason;

  const channel = new Channel((done, total) => onProgress?.({ stage: "load", done, total }));
  const abort = () => channel.close(signal?.reason);
  signal?.addEventListener("abort", abort);
  try {
    const files = {
      tokenizer: tokenizer ? await fileOf(tokenizer, signal) : undefined,
      model: await fileOf(source, signal, (done, total) =>
        onProgress?.({ stage: "download", done, total }),
      ),
    };
    const { value } = await channel.ask("load", fields, files);
    return new Model(channel, { name: files.model.name, ...value });
  } catch (error) {
    channel.close(error);
    throw error;
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}

/**
 * @param {Tokens} tokens
 * @returns {number[]}
 */
function listOf(tokens) {
  check("The tokens", tokens, "a list of token ids");
  return Array.from(tokens);
}

/** A model on the GPU, and one sequence that it has read. Calls take effect in their order. */
export class Model {
  /**
   * Use loadModel().
   * @param {Channel} channel
   * @param {ModelInfo} info
   */
  constructor(channel, info) {
    /** @private */
    this.channel = channel;
    /** @private Counts the answers begun. */
    this.answers = 0;
    /** @readonly */
    this.info = info;
  }

  /**
   * @param {string} text
   * @returns {Promise<number[]>}
   */
  async tokenize(text) {
    check("The text", text, "a string");
    return (await this.channel.ask("tokenize", { text })).value;
  }

  /**
   * @param {Tokens} tokens
   * @returns {Promise<string>} With U+FFFD for bytes that are no character.
   */
  async detokenize(tokens) {
    return (await this.channel.ask("detokenize", { tokens: listOf(tokens) })).value;
  }

  /**
   * Appends a prompt to the sequence, and continues it. A token is drawn only when it is asked for,
   * so leaving the loop cancels the rest, and the sequence then ends with the last token given.
   * @param {string | Tokens} prompt It may be empty.
   * @param {GenerateOptions} [options]
   * @returns {AsyncGenerator<Piece, void>}
   */
  async *generate(prompt, options = {}) {
    checkOptions(options, GENERATE_OPTIONS);
    yield* this.answer(
      typeof prompt === "string" ? { text: prompt } : { tokens: listOf(prompt) },
      options,
    );
  }

  /**
   * Replies to a whole conversation, which replaces all that was read since reset() or loadState().
   * @param {readonly Message[]} messages
   * @param {GenerateOptions & ChatFormat} [options]
   * @returns {AsyncGenerator<Piece, void>}
   */
  async *chat(messages, options = {}) {
    check("The messages", messages, "a list of {role, content}");
    checkOptions(options, {
      ...GENERATE_OPTIONS,
      template: "a string",
      reasoning: "true or false",
    });
    yield* this.answer(
      { messages: messages.map(({ role, content }) => ({ role, content })) },
      options,
    );
  }

  /**
   * @private
   * @param {object} prompt
   * @param {GenerateOptions} options
   * @returns {AsyncGenerator<Piece, void>}
   */
  async *answer(prompt, { signal, ...fields }) {
    const answer = ++this.answers;
    await this.channel.ask("begin", { ...fields, ...prompt, answer });
    for (;;) {
      /** @type {Piece} */
      const piece = (await this.channel.ask("step", { answer, cancel: signal?.aborted })).value;
      if (piece.token !== undefined || piece.end) yield piece;
      if (piece.end) return;
    }
  }

  /**
   * Appends tokens to the sequence.
   * @param {Tokens} tokens
   * @param {{all?: boolean}} [options]
   * @returns {Promise<Float32Array>} The logits that follow the last; with `all`, each in turn.
   */
  async feed(tokens, options = {}) {
    checkOptions(options, { all: "true or false" });
    const { bytes } = await this.channel.ask("feed", { ...options, tokens: listOf(tokens) });
    return new Float32Array(bytes ?? []);
  }

  /** @returns {Promise<Blob>} The sequence's state, as the file that `godwit --state` takes. */
  async saveState() {
    const { bytes } = await this.channel.ask("saveState");
    return new Blob(bytes ? [bytes] : []);
  }

  /** @param {Source} source A state that was saved with this model, or tuned for it. */
  async loadState(source) {
    check("The state", source, "a URL or a Blob");
    await this.channel.ask("reset", {}, { state: await fileOf(source) });
  }

  /** Returns to the model's initial state. */
  async reset() {
    await this.channel.ask("reset");
  }

  /** Frees the GPU's memory. Calls that are under way, and all later ones, throw. */
  close() {
    this.channel.close(new GodwitError("InvalidArgument", "This model has been closed."));
  }
}
