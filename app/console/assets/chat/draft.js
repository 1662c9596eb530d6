// What has been written or attached and not yet sent. It outlasts its page, and its text outlasts a reload.

import { newId } from "../core/api.js";
import { h } from "../core/dom.js";
import { parsed } from "../core/json.js";
import { session } from "../core/session.js";
import { Attachments } from "./attachments.js";

export const hasKeyboard = matchMedia("(pointer: fine)");
const PREFIX = "narthex-draft ";
const drafts = new Map();

class Draft {
  attachments = new Attachments();
  #place;
  #attempt;

  constructor(chat) {
    this.#place = PREFIX + JSON.stringify([location.pathname, session.owner, chat]);
    const { text, attempt } = parsed(sessionStorage.getItem(this.#place)) ?? {};
    const about = { placeholder: "Send a message", "aria-label": "Message", rows: 1, autofocus: hasKeyboard.matches };
    this.box = h("textarea", { ...about, oninput: () => this.#save() }, text);
    this.#attempt = attempt;
  }

  /** The same message has the same key, so that if the answer to a send is lost, the next joins the run it began. */
  keyFor(query, agent, files) {
    const content = JSON.stringify([query, agent, files.map((file) => [file.name, file.size, file.lastModified])]);
    if (this.#attempt?.content !== content) this.#attempt = { content, key: newId() };
    this.#save();
    return this.#attempt.key;
  }

  /** Keeps what was added while these were on their way. */
  sent(query, files) {
    this.#attempt = undefined;
    this.box.value = this.box.value.replace(query, "");
    this.attachments.drop(files);
    this.#save();
  }

  #save() {
    const text = this.box.value;
    sessionStorage.removeItem(this.#place);
    try {
      if (text) sessionStorage.setItem(this.#place, JSON.stringify({ text, attempt: this.#attempt }));
    } catch {
      // It is too long to store, and lasts only until a reload.
    }
  }
}

/** `chat` is undefined for a new one. */
export const draftOf = (chat) => drafts.get(chat) ?? drafts.set(chat, new Draft(chat)).get(chat);

export function forgetDrafts() {
  for (const place of Object.keys(sessionStorage)) if (place.startsWith(PREFIX)) sessionStorage.removeItem(place);
}
