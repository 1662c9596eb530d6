import { patch, path, post, remove } from "../core/api.js";
import { h } from "../core/dom.js";
import { capital } from "../core/format.js";
import { button, field, iconButton, searchBox } from "../parts/controls.js";
import { ask, deleteButton } from "../parts/dialogs.js";
import { icon } from "../parts/icons.js";
import { empty, facts, noMatch, page, row, when } from "../parts/layout.js";
import { Listing } from "../parts/listing.js";

const SCOPES = { chat: "in one chat", team: "shared with the team" };

function write(title, text, submit) {
  const area = h("textarea", { name: "text", required: true, maxlength: 1000 }, text);
  ask({ title, action: "Save", submit }, field("What to remember", area));
}

function memoryRow({ id, text, kind, scope, subject, pinned, superseded_by, updated_at }, refresh) {
  const url = path`api/memories/${id}`;
  const change = (values) => patch(url, values).then(refresh);
  const pin = iconButton("pin", "Pin memory", () => change({ pinned: !pinned }));
  pin.ariaPressed = pinned;
  return row({
    title: h(superseded_by ? "s.verbatim" : "span.verbatim", text),
    details: facts(capital(kind), subject, SCOPES[scope], superseded_by && "superseded", when(updated_at)),
    actions: [
      pin,
      iconButton("edit", "Edit memory", () => write("Edit this memory", text, change)),
      deleteButton("memory", "Agents forget it, and any that it superseded.", () => remove(url).then(refresh)),
    ],
  });
}

function noMemories(search) {
  const how = h("p", "Ask an agent to remember something, or add it here.");
  return search ? noMatch("memories") : empty("memory", "Nothing is remembered yet", how);
}

export async function memoriesPage({ signal }) {
  const url = "api/memories";
  const listing = new Listing({ url, row: (memory) => memoryRow(memory, listing.refresh), empty: noMemories, signal });
  await listing.refresh();
  const add = () => write("Add a memory", "", (values) => post(url, values).then(listing.refresh));
  const actions = button([icon("plus"), "Add memory"], add, ".primary");
  const head = { title: "Memories", about: "What agents recall from one chat to the next.", actions };
  return page(head, searchBox("Search memories", listing.search), listing.element);
}
