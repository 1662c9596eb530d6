// What a run's events tell beyond its steps: tool calls, waits for a person, and warnings.

import { path } from "../core/api.js";
import { h } from "../core/dom.js";
import { Call } from "../parts/call.js";
import { callout, section } from "../parts/layout.js";

export class Activity {
  notices = h("div.stack");
  #list = h("div.calls");
  calls = Object.assign(section("Tool calls", this.#list), { hidden: true });
  #spans = new Map();

  /** For the timeline. Each has the `step` that it is part of, and a step's own fields for its title and times. */
  get spans() {
    return [...this.#spans.values()];
  }

  apply(event) {
    const call = `${event.step}/${event.tool_call_id}`;
    switch (event.type) {
      case "tool_call":
        return this.#called(call, event);
      case "tool_result":
        this.#spans.get(call)?.call.end(event);
        return this.#end(call, event.status, event);
      case "approval_required":
        return this.#asked(event);
      case "approval_resolved":
        if (event.arguments) this.#spans.get(event.request_id)?.about?.edit(event.arguments);
        return this.#end(event.request_id, "waiting", event);
      case "warning":
        return this.notices.append(callout("wary", event.detail));
      case "run_finished":
        for (const key of this.#spans.keys()) this.#end(key, "cancelled", event);
    }
  }

  #called(key, { step, at, tool, tool_call_id: id, arguments: values }) {
    if (this.#spans.has(key)) return;
    const call = new Call(tool);
    call.start(values);
    this.#list.append(call.element);
    this.calls.hidden = false;
    this.#spans.set(key, { step, title: tool, icon: "tool", status: "running", started_at: at, call, id });
  }

  #asked({ step, at, request_id, tool_call_id, kind, message }) {
    const link = kind !== "frontend" && h("a", { href: path`#/inbox/${request_id}` }, "Decide");
    const notice = this.notices.appendChild(callout("wary", message, " ", link));
    const title = "Waiting for a decision";
    // A request's step is below that of its call.
    const about = this.spans.findLast((span) => span.call && span.id === tool_call_id)?.call;
    this.#spans.set(request_id, { step, title, icon: "shield", status: "waiting", started_at: at, notice, about });
  }

  #end(key, status, { at }) {
    const span = this.#spans.get(key);
    if (!span || span.ended_at) return;
    Object.assign(span, { status, ended_at: at });
    span.call?.mark(status);
    span.notice?.remove();
  }
}
