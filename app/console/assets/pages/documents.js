import { get, path, post, remove } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { bytes, count, number } from "../core/format.js";
import { notify, Problem } from "../core/notices.js";
import { button, searchBox } from "../parts/controls.js";
import { deleteButton, dialog } from "../parts/dialogs.js";
import { acceptFiles, filePicker } from "../parts/files.js";
import { icon } from "../parts/icons.js";
import { badge, callout, empty, facts, noMatch, page, row, when } from "../parts/layout.js";
import { Listing } from "../parts/listing.js";
import { visible } from "../parts/values.js";

const SHOWN = 100_000;

async function read(id) {
  const { name, text } = await get(path`api/documents/${id}`);
  const cut = text.length > SHOWN && h("p.muted", `These are its first ${number(SHOWN)} characters.`);
  dialog(name, cut, h("p.verbatim", text.slice(0, SHOWN)));
}

const opener = (label, id) => button(visible(label), () => read(id), ".link");

function place(collection) {
  const chat = collection.match(/^chat:(.*)/s)?.[1];
  return chat ? h("a", { href: path`#/chats/${chat}` }, "Attached in a chat") : collection !== "default" && collection;
}

const passageRow = ({ source, text, collection, document_id }) =>
  row({ title: opener(source, document_id), about: text, details: facts(place(collection)) });

function documentRow({ id, name, collection, size, passages, status, error, created_at }, refresh) {
  const erase = () => remove(path`api/documents/${id}`).then(refresh);
  return row({
    title: status === "ready" ? opener(name, id) : visible(name),
    about: error,
    details: facts(bytes(size), count(passages, "passage"), when(created_at), place(collection)),
    actions: [status !== "ready" && badge(status), deleteButton("document", `Agents will not find ${name}.`, erase)],
  });
}

function noDocuments(search) {
  const how = h("p", "Drop PDFs, Office files, Markdown or text here. Agents then answer from them, and cite them.");
  return search ? noMatch("passages") : empty("document", "No documents yet", how);
}

export async function documentsPage({ signal }) {
  const listing = new Listing({
    url: (search) => (search ? "api/search" : "api/documents"),
    row: (item, search) => (search ? passageRow(item) : documentRow(item, listing.refresh)),
    empty: noDocuments,
    signal,
  });
  const progress = h("div.stack", { role: "status" });

  /** One request for each file, so that the limit on a request's size is a limit for each. */
  async function upload(files) {
    const refusals = [];
    for (const file of files) {
      fill(progress, h("p.activity", h("span.spinner"), `Reading ${file.name}`), refusals);
      const body = new FormData();
      body.append("file", file);
      await post("api/documents", body).then(listing.refresh, (error) => {
        if (!(error instanceof Problem)) throw error;
        refusals.push(callout("bad", h("b", visible(file.name)), h("p", error.message)));
      });
    }
    fill(progress, refusals);
    if (files.length > refusals.length) notify(`Added ${count(files.length - refusals.length, "document")}.`);
  }

  await listing.refresh();
  const picker = filePicker(upload);
  const actions = [button([icon("upload"), "Upload"], () => picker.click(), ".primary"), picker];
  const head = { title: "Documents", about: "Files that agents can search and cite.", actions };
  return acceptFiles(page(head, searchBox("Search in documents", listing.search), progress, listing.element), upload);
}
