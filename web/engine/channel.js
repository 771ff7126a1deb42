// The page's end of the line to a worker.

/** @typedef {import("./host.js").Answer} Answer */

export class GodwitError extends Error {
  /**
   * @param {string} code As ErrorCode in C++: "InvalidArgument", "BadFormat", "Unsupported", …
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.name = "GodwitError";
    this.code = code;
  }
}

export class Channel {
  /** @param {(done: number, total: number) => void} onProgress */
  constructor(onProgress) {
    /** @type {{resolve: (answer: Answer) => void, reject: (error: unknown) => void}[]} */
    this.waiting = [];
    /** @type {unknown} Why it is closed, if it is. */
    this.closed = null;
    this.worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    this.worker.onerror = () =>
      this.close(new GodwitError("Internal", "The engine's files could not be loaded."));
    this.worker.onmessage = ({ data }) => {
      const { progress, fatal, error } = data;
      if (progress) onProgress(progress.done, progress.total);
      else if (fatal) this.close(new GodwitError("Internal", `The engine has stopped. ${fatal}`));
      else if (error) this.waiting.shift()?.reject(new GodwitError(error.code, error.message));
      else this.waiting.shift()?.resolve(data);
    };
  }

  /**
   * @param {string} call One of those in src/browser/calls.cpp.
   * @param {object} [fields]
   * @param {Record<string, File | undefined>} [files] They become fields too.
   * @returns {Promise<Answer>}
   */
  async ask(call, fields = {}, files = {}) {
    if (this.closed) throw this.closed;
    /** @type {File[]} */
    const blobs = [];
    const named = Object.entries(files).map(([field, file]) => [
      field,
      file && { index: blobs.push(file) - 1, name: file.name, size: file.size },
    ]);
    this.worker.postMessage({ fields: { ...fields, ...Object.fromEntries(named), call }, blobs });
    return new Promise((resolve, reject) => this.waiting.push({ resolve, reject }));
  }

  /** @param {unknown} reason What every call throws from now on. */
  close(reason) {
    this.closed ??= reason;
    this.worker.terminate();
    for (const { reject } of this.waiting.splice(0)) reject(this.closed);
  }
}
