// What the page keeps in the browser, as JSON.

const PREFIX = "godwit.";

/**
 * @param {string} key
 * @returns {any} Undefined if there is none, or it is damaged, or the browser allows no storage.
 */
export function read(key) {
  try {
    return JSON.parse(localStorage.getItem(PREFIX + key) ?? "");
  } catch {
    return undefined;
  }
}

/**
 * @param {string} key
 * @param {unknown} value Undefined removes it.
 * @returns {boolean} False if the storage is full or not allowed.
 */
export function write(key, value) {
  try {
    if (value === undefined) localStorage.removeItem(PREFIX + key);
    else localStorage.setItem(PREFIX + key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

/** @returns {string[]} */
export function keys() {
  try {
    const own = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
    return own.map((key) => key.slice(PREFIX.length));
  } catch {
    return [];
  }
}

/** @param {(key: string) => void} listener Told of each key that another tab changes. */
export function watch(listener) {
  addEventListener("storage", ({ key }) => {
    if (key?.startsWith(PREFIX)) listener(key.slice(PREFIX.length));
  });
}
