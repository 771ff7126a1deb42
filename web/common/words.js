// The words that people read. They are written in English, which is their key in a translation.

/** @type {Map<string, string>} */
let translations = new Map();

/** @param {Map<string, string>} table From English. */
export function useTranslations(table) {
  translations = table;
}

/**
 * @param {string} english With {0}, {1} and so on where the values go.
 * @param {...(string | number)} values
 * @returns {string} In the page's language.
 */
export function t(english, ...values) {
  const text = translations.get(english) ?? english;
  return text.replace(/\{(\d)\}/g, (_, index) => String(values[index]));
}
