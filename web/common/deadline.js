/**
 * Ends a library's work on a text that it would take minutes over. The page's policy allows no
 * worker to stop, so the library is made to call check() as it goes.
 */
export class Deadline {
  /** @param {number} milliseconds From now. */
  constructor(milliseconds) {
    this.end = performance.now() + milliseconds;
  }

  check() {
    if (performance.now() > this.end) throw new Error("The deadline has passed.");
  }
}
