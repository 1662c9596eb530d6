// A call's arguments, shown so that nothing in them can hide or pass for something else.

import { h } from "../core/dom.js";
import { INVISIBLE, parsed, pretty } from "../core/json.js";

const codeOf = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

/** The text, with a mark in place of each invisible character. */
export const visible = (text) =>
  text.split(INVISIBLE).map((part, n) => (n % 2 ? h("mark", { title: "An invisible character" }, codeOf(part)) : part));

/** A text needs no quotes unless it is blank, has spaces at an end, or could be taken for another type. */
const readsAsText = (value) =>
  typeof value === "string" && /^\S(.*[^ \t])?$/s.test(value) && parsed(value) === undefined;

function json(value) {
  const text = pretty(value);
  return text.length < 60 ? text.replace(/(,?)\n */g, (_, comma) => comma && ", ") : text;
}

const entry = ([name, value]) =>
  h("div", h("dt", visible(name)), readsAsText(value) ? h("dd", visible(value)) : h("dd.json", json(value)));

export function argumentList(values) {
  const entries = Object.entries(values);
  return entries.length ? h("dl.arguments", entries.map(entry)) : h("p.muted", "No arguments");
}
