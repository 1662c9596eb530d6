// Where a message is written and sent.

import { newId, request, Unreachable } from "../core/api.js";
import { h } from "../core/dom.js";
import { eventsOf } from "../core/streams.js";
import { agentMenu } from "../parts/agents.js";
import { button, form } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { Attachments } from "./attachments.js";

const hasKeyboard = matchMedia("(pointer: fine)");
/** Unsent text by chat, so that a look at another page loses none. */
const drafts = new Map();

export class Composer {
  attachments = new Attachments();
  #chat;
  #text;
  #stop;
  #attempt;

  /** `chat` is undefined for a new one. `sent` gets the chat's id once the gateway has stored the message. */
  constructor({ chat, agent, signal, sent, stop }) {
    this.#chat = chat;
    const about = { placeholder: "Send a message", "aria-label": "Message", rows: 1, autofocus: hasKeyboard.matches };
    const listeners = { onkeydown: (event) => this.#pressed(event), oninput: () => drafts.set(chat, this.#text.value) };
    this.#text = h("textarea", { ...about, ...listeners }, drafts.get(chat));
    this.#stop = button([icon("stop"), "Stop"], () => stop().then(() => this.#text.focus()));
    this.#stop.hidden = true;
    const send = h("button.primary.square", { "aria-label": "Send", title: "Send" }, icon("up"));
    const actions = h("div.actions", this.attachments.picker, agentMenu(agent, signal), this.#stop, send);
    this.element = form((values) => this.#send(values.agent, sent), this.attachments.element, this.#text, actions);
    this.element.classList.add("composer");
  }

  set canStop(can) {
    this.#stop.hidden = !can;
  }

  #pressed(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard.matches) return;
    event.preventDefault();
    this.element.requestSubmit();
  }

  async #send(agent, sent) {
    const [query, files] = [this.#text.value, this.attachments.files];
    if (!query.trim() && !files.length) return;
    const body = { query, agent, chat_id: this.#chat, files: await this.attachments.encoded() };
    // If the answer to a send is lost, sending the same again joins the run that it started.
    const content = JSON.stringify(body);
    if (this.#attempt?.content !== content) this.#attempt = { content, key: newId() };
    const response = await request("POST", "stream", { body, headers: { "idempotency-key": this.#attempt.key } });
    // The first event says that it is stored. The transcript follows the rest, as it does for any other run.
    for await (const { chat_id } of eventsOf(response)) {
      this.#attempt = undefined;
      this.#text.value = this.#text.value.replace(query, "");
      drafts.set(this.#chat, this.#text.value);
      this.attachments.drop(files);
      return void sent(chat_id);
    }
    throw new Unreachable();
  }
}
