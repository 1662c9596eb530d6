// One run in a chat: what was said to it, and all that it did. It is built from stored messages, then from events.

import { get, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { isLive } from "../core/streams.js";
import { Call } from "../parts/call.js";
import { callout } from "../parts/layout.js";
import { RequestCard } from "../parts/request.js";
import { fileChip } from "./attachments.js";
import { ending } from "./ending.js";
import { Prose } from "./prose.js";

const isOwn = (event) => !event.step.includes("/");

export class Turn {
  #flow = h("div.flow");
  #foot = h("div.ending");
  #activity = h("p.activity", { role: "status" });
  #stored = new Set();
  #calls = new Map();
  #requests = new Map();
  #rendering = [];
  /** The model's response that is being streamed: `{id, elements, prose, thinking}`. */
  #response = null;
  /** The last text that the run gave. */
  answer = "";
  /** Whether the chat holds more of this run than its events told. */
  isStale = false;

  /** `run` is undefined if it began after the runs were listed. */
  constructor(run, messages) {
    this.run = run;
    this.element = h("article.turn", { tabindex: -1 }, this.#flow, this.#foot);
    // What a live run has done since it was last spoken to comes from its events.
    const told = this.isLive ? messages.slice(0, messages.findLastIndex(({ role }) => role === "user") + 1) : messages;
    for (const message of told) this.#add(message);
    this.ready = Promise.all(this.#rendering);
    if (this.isLive) this.#start();
    else if (run) this.#end();
  }

  get isLive() {
    return Boolean(this.run) && isLive(this.run);
  }

  /** No event tells of a message that another client sent to steer the run. */
  lacks(messages) {
    return !this.isLive && messages.some(({ id, role }) => role === "user" && !this.#stored.has(id));
  }

  #add({ id, role, content, files = [], thinking, tool_calls = [], tool_call_id, status }) {
    this.#stored.add(id);
    if (role === "tool") return this.#calls.get(tool_call_id)?.end({ status, content });
    if (role === "user") return this.#flow.append(h("div.said", files.map(fileChip), content && h("p", content)));
    this.#begin(id);
    if (thinking) this.#thinking().append(thinking);
    if (content) this.#prose().text = content;
    for (const call of tool_calls) this.#call(call.id, call.tool).start(call.arguments);
    this.#close();
  }

  apply(event) {
    if (this.#stored.has(event.message_id)) return;
    if (event.type.endsWith("_delta") || event.type.startsWith("tool_") || event.type === "message_dropped") {
      return isOwn(event) ? this.#applyOwn(event) : undefined;
    }
    switch (event.type) {
      case "run_resumed":
        return this.#drop();
      case "step_started":
      case "agent_started":
        return this.#doing(`Working: ${event.agent ?? event.step.split("/").at(-1)}`);
      case "run_waiting":
        return this.#doing("Waiting for a decision", false);
      case "approval_required":
        return this.#ask(event);
      case "approval_resolved":
        return this.#resolve(event);
      case "warning":
        return this.#flow.append(callout("wary", event.detail));
      case "run_finished":
        Object.assign(this.run, { status: event.status, error: event.error, usage: event.usage });
        this.#end();
        // A flow's output need not have been streamed.
        this.isStale = event.status === "completed" && event.output !== this.answer;
    }
  }

  #applyOwn(event) {
    this.#doing(event.type === "thinking_delta" ? "Thinking" : "Working");
    if (event.type.endsWith("_delta")) this.#begin(event.message_id);
    switch (event.type) {
      case "text_delta":
        return this.#prose().append(event.text);
      case "thinking_delta":
        return this.#thinking().append(event.text);
      case "tool_call_delta":
        return this.#call(event.tool_call_id, event.tool);
      case "tool_call":
        this.#close(); // a response is stored before its calls are announced
        return this.#call(event.tool_call_id, event.tool).start(event.arguments);
      case "tool_result":
        return this.#calls.get(event.tool_call_id)?.end(event);
      case "message_dropped":
        return this.#drop();
    }
  }

  #begin(id) {
    if (this.#response?.id === id) return;
    this.#close();
    this.#response = { id, elements: [] };
  }

  #close() {
    const prose = this.#response?.prose;
    this.#response = null;
    if (!prose) return;
    this.answer = prose.text;
    this.#rendering.push(prose.finish());
  }

  #drop() {
    for (const element of this.#response?.elements ?? []) element.remove();
    this.#response = null;
  }

  #place(part, element = part.element) {
    this.#flow.append(element);
    this.#response?.elements.push(element);
    return part;
  }

  #prose() {
    return (this.#response.prose ??= this.#place(new Prose()));
  }

  #thinking() {
    if (this.#response.thinking) return this.#response.thinking;
    const text = (this.#response.thinking = h("p.verbatim"));
    return this.#place(text, h("details.thinking", h("summary", "Reasoning"), text));
  }

  #call(id, tool) {
    if (!this.#calls.get(id)?.element.parentNode) this.#calls.set(id, this.#place(new Call(tool)));
    return this.#calls.get(id);
  }

  async #ask({ request_id, kind, tool_call_id }) {
    if (kind === "frontend") return;
    const slot = h("div.slot");
    const call = this.#calls.get(tool_call_id);
    this.#requests.set(request_id, { slot, call });
    this.#flow.append(slot);
    call?.mark("waiting");
    const request = await get(path`api/approvals/${request_id}`);
    fill(slot, new RequestCard(request, { linked: false }).element);
  }

  #resolve({ request_id, arguments: edited }) {
    const { slot, call } = this.#requests.get(request_id) ?? {};
    // The keyboard goes on from here, and not from the top of the page.
    if (slot?.contains(document.activeElement)) this.element.focus({ preventScroll: true });
    slot?.remove();
    if (edited) call?.edit(edited);
    call?.mark("running");
    this.#doing("Working");
  }

  #doing(text, busy = true) {
    if (this.#activity.textContent === text) return;
    fill(this.#activity, busy && h("span.spinner"), text);
  }

  #start() {
    this.#doing(this.run.status === "queued" ? "Queued" : "Working");
    fill(this.#foot, this.#activity, h("a", { href: path`#/runs/${this.run.id}` }, "Steps"));
  }

  #end() {
    this.#close();
    for (const call of this.#calls.values()) call.mark("cancelled");
    for (const { slot } of this.#requests.values()) slot.remove();
    if (this.run.status === "failed") this.#flow.append(callout("bad", this.run.error?.detail ?? "The run failed."));
    fill(this.#foot, ending(this.run, this.answer));
  }
}
