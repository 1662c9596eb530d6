// A person approves exactly what is shown, so JSON must lose no digit and hide no character.

/** Characters that have no shape, that pass for a space, or that reorder the text around them. */
export const INVISIBLE = /((?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/gu;

function exact(_key, value, context) {
  const rounded = typeof value === "number" && !Number.isSafeInteger(Math.trunc(value));
  return rounded && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
}

/** A number too long for a double is kept as it was written. */
export const parse = (text) => JSON.parse(text, exact);

const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Indented, with invisible characters as escapes. It parses back to the same value. */
export const pretty = (value) =>
  JSON.stringify(value, null, 2).replace(INVISIBLE, (character) => character.split("").map(escaped).join(""));

/** The value that a text is the JSON of, or undefined. */
export function parsed(text) {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

/** A text that is a JSON object or list, indented. Otherwise undefined. */
export function indented(text) {
  const value = /^\s*[[{]/.test(text) ? parsed(text) : undefined;
  return value && pretty(value);
}
