// A source that an answer names, such as "lease.pdf, page 2". It opens what the document itself says there.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { button } from "../parts/controls.js";
import { dialog } from "../parts/dialogs.js";
import { icon } from "../parts/icons.js";

async function why(name) {
  const [newest] = (await get("api/documents", { name, limit: 1 })).items;
  if (!newest) return "You have no document of this name. It may have been deleted, or the model made it up.";
  return newest.status === "pending" ? "This file is still being read." : "No passage there matches this answer.";
}

async function open(source, claim) {
  const name = source.match(/^.*\.[\p{L}\p{N}_]+(?=, |$)/u)[0];
  const { items } = await get("api/search", { q: claim.slice(0, 500), name, limit: 50 });
  const passages = items.filter((hit) => [hit.source, hit.document].includes(source)).slice(0, 3);
  const about = passages.length ? "The passages there that are closest to this part of the answer." : await why(name);
  dialog(source, h("p.muted", about), passages.map((hit) => h("blockquote.verbatim", hit.text)));
}

export const citation = (source) =>
  button([icon("document"), source], (element) => open(source, element.parentElement.textContent), ".citation");
