// Buttons, fields and forms.

import { fill, h } from "../core/dom.js";
import { Problem } from "../core/notices.js";
import { sleep } from "../core/pacing.js";
import { icon } from "./icons.js";

/** Ignores a second press until the first is done. Disabling the control would take the keyboard's focus from it. */
async function once(element, work) {
  if (element.ariaDisabled) return;
  element.ariaDisabled = "true";
  try {
    await work();
  } finally {
    element.ariaDisabled = null;
  }
}

/** `kind` is its classes, as in ".primary". */
export function button(label, work, kind = "") {
  const element = h(`button${kind}`, { type: "button", onclick: () => once(element, () => work(element)) }, label);
  return element;
}

export function iconButton(name, label, work) {
  return Object.assign(button(icon(name), work, ".quiet.square"), { title: label, ariaLabel: label });
}

/** Null on plain HTTP away from loopback, where a page has no clipboard. */
export function copyButton(label, read) {
  async function copy(element) {
    await navigator.clipboard.writeText(read());
    fill(element, icon("check"));
    await sleep(1200);
    fill(element, icon("copy"));
  }
  return navigator.clipboard ? iconButton("copy", label, copy) : null;
}

export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));

/** `options` are pairs of a value and its label. */
export const select = (attributes, options, chosen) =>
  h("select", attributes, options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

/** Calls `search` when the typing pauses. */
export function searchBox(label, search) {
  let timer;
  function oninput({ target }) {
    clearTimeout(timer);
    timer = setTimeout(() => search(target.value.trim()), 150);
  }
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, maxlength: 200, oninput });
  return h("label.search", icon("search"), input);
}

/** `submit` gets the named fields' values. A problem is shown in the form, which keeps what was typed. */
export function form(submit, ...children) {
  const complaint = h("p.complaint", { role: "alert" });
  async function attempt() {
    fill(complaint);
    try {
      await submit(Object.fromEntries(new FormData(element)));
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      fill(complaint, error.message);
    }
  }
  function onsubmit(event) {
    event.preventDefault();
    once(element, attempt);
  }
  const element = h("form", { onsubmit }, children, complaint);
  return element;
}
