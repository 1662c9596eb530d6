// Where a message is written and sent.

import { request, Unreachable } from "../core/api.js";
import { h } from "../core/dom.js";
import { eventsOf } from "../core/streams.js";
import { agentMenu } from "../parts/agents.js";
import { button, form } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { draftOf, hasKeyboard } from "./draft.js";

export class Composer {
  #chat;
  #draft;
  #stop;

  /** `chat` is undefined for a new one. `sent` gets its id once the message is stored, unless the page was left. */
  constructor({ chat, agent, signal, sent, stop }) {
    this.#chat = chat;
    const { box, attachments } = (this.#draft = draftOf(chat));
    this.attachments = attachments;
    box.addEventListener("keydown", (event) => this.#pressed(event), { signal });
    this.#stop = button([icon("stop"), "Stop"], () => stop().then(() => box.focus()));
    this.#stop.hidden = true;
    const send = h("button.primary.square", { "aria-label": "Send", title: "Send" }, icon("up"));
    const actions = h("div.actions", attachments.picker, agentMenu(agent, signal), this.#stop, send);
    const submit = (values) => this.#send(values.agent, (id) => signal.aborted || sent(id));
    this.element = form(submit, attachments.element, box, actions);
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
    const [query, files] = [this.#draft.box.value, this.attachments.files];
    if (!query.trim() && !files.length) return;
    const body = { query, agent, chat_id: this.#chat, files: await this.attachments.encoded() };
    const headers = { "idempotency-key": this.#draft.keyFor(query, agent, files) };
    // The first event says that it is stored. The transcript follows the rest, as it does for any other run.
    for await (const { chat_id } of eventsOf(await request("POST", "stream", { body, headers }))) {
      this.#draft.sent(query, files);
      return void sent(chat_id);
    }
    throw new Unreachable();
  }
}
