// The pieces that pages are laid out with.

import { h } from "../core/dom.js";
import { capital, moment, relative } from "../core/format.js";
import { icon } from "./icons.js";

const TONES = {
  good: ["completed", "success", "ready", "approve", "read_only", "stored"],
  bad: ["failed", "down", "invalid", "deny", "denied", "refused", "unusable"],
  busy: ["running", "connecting"],
  wary: ["waiting", "unknown", "ask", "missing"],
};
const LABELS = { success: "Done", unknown: "Outcome unknown" };

export const toneOf = (status) => Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "plain";

export const badge = (status, label = LABELS[status] ?? capital(status)) =>
  h("span.badge", { "data-tone": toneOf(status) }, label);

export const heading = (title) => h("h1", { tabindex: -1 }, title);

export const page = ({ title, about, actions }, ...content) =>
  h("div.page", h("header", heading(title), h("div.actions", actions), about && h("p", about)), content);

export const section = (title, ...content) => h("section", h("h2", title), content);

/** What stands in for a list with nothing in it. It says what to do next. */
export const empty = (name, title, ...advice) => h("div.empty", icon(name), h("h2", title), advice);

export const noMatch = (things) => empty("search", `No ${things} match`, h("p", "Try other words, or fewer."));

export const callout = (tone, ...content) => h("div.callout", { "data-tone": tone }, icon("alert"), h("div", content));

/** Small facts on one line. */
export const facts = (...items) => h("span.facts", items.flat().map((item) => item && h("span", item)));

export function row({ title, state, about, details, actions }) {
  const top = h("div.top", h("div.title", title), state);
  return h("li.row", h("div", top, about && h("p", about), details), h("div.actions", actions));
}

/** `figures` has each value by its label. */
export const tiles = (figures) =>
  h("dl.tiles", Object.entries(figures).map(([label, value]) => h("div", h("dt", label), h("dd", value ?? "–"))));

/** Its content is made when it is first opened. */
export function disclosure(summary, content) {
  const element = h("details", h("summary", summary));
  element.addEventListener("toggle", () => element.append(content()), { once: true });
  return element;
}

export const when = (time) =>
  h("time", { datetime: new Date(time * 1000).toISOString(), title: moment(time) }, relative(time));

setInterval(() => {
  for (const time of document.querySelectorAll("time")) time.textContent = relative(Date.parse(time.dateTime) / 1000);
}, 30_000);
