// A call's arguments, shown so that nothing in them can hide or pass for something else.

import { h } from "../core/dom.js";
import { INVISIBLE, parsed, pretty } from "../core/json.js";

const codeOf = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

/** Words in a script that runs from right to left, with the spaces between them. */
const RIGHT_TO_LEFT = /((?:(?=[\p{L}\p{M}])[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc](?: (?=\p{L})(?![\0-\u058f]))?)+)/u;

/** Such words are set apart, or the numbers and signs among them would change places. */
const inOrder = (text) => text.split(RIGHT_TO_LEFT).map((part, n) => (n % 2 ? h("bdi", part) : part));

const mark = (character) => h("mark", { title: "An invisible character" }, codeOf(character));

/** The text, with a mark in place of each invisible character. */
export const visible = (text) => text.split(INVISIBLE).map((part, n) => (n % 2 ? mark(part) : inOrder(part)));

/**
 * A text needs no quotes unless it is blank, has white space at an end, or could be taken for another type.
 * But one of several lines, such as a file's content, may end as each of them does.
 */
const readsAsText = (value) =>
  typeof value === "string" && /^\S(.*\S)?$|^\S[^\n]*\n.*\S\n$/s.test(value) && parsed(value) === undefined;

function json(value) {
  const text = pretty(value);
  return text.length < 60 ? text.replace(/(,?)\n */g, (_, comma) => comma && ", ") : text;
}

const entry = ([name, value]) =>
  h("div", h("dt", visible(name)), readsAsText(value) ? h("dd", visible(value)) : h("dd.json", inOrder(json(value))));

export function argumentList(values) {
  const entries = Object.entries(values);
  return entries.length ? h("dl.arguments", entries.map(entry)) : h("p.muted", "No arguments");
}
