// A request for a person's decision: who asked, what exactly will run, and the ways to answer.

import { get, path, post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { Problem } from "../core/notices.js";
import { session } from "../core/session.js";
import { button, field, form, select } from "./controls.js";
import { jsonInput, schemaFields } from "./form.js";
import { icon } from "./icons.js";
import { badge, facts, when } from "./layout.js";
import { argumentList, visible } from "./values.js";

const OUTCOMES = {
  approve: "Approved",
  deny: "Denied",
  expired: "Denied, as nobody decided in time",
  withdrawn: "Withdrawn by its run",
};
const REMEMBER = {
  "Just this once": undefined,
  "Remember for this chat": { scope: "chat" },
  "Remember for an hour": { scope: "owner", seconds: 3600 },
  "Remember in every chat": { scope: "owner" },
};

function reachOf(remember) {
  const where = remember?.scope === "chat" ? "this chat" : "every chat";
  return remember && `The tool will then run without asking in ${where}, whatever its arguments.`;
}

function origin(request, linked) {
  const mine = linked && request.owner === session.owner;
  return facts(
    request.tool && !request.message.includes(request.tool) && h("code", visible(request.tool)),
    h("span", h("b", request.step.split("/")[0]), " for ", h("b", request.owner)),
    when(request.created_at),
    request.expires_at && !request.decision && h("span", "expires ", when(request.expires_at)),
    mine && h("a", { href: path`#/chats/${request.chat_id}` }, "Open chat"),
  );
}

export class RequestCard {
  #request;
  #body = h("div.body");

  /** `linked` is false where the request is shown in its own chat. */
  constructor(request, { linked = true } = {}) {
    const title = h("h2", visible(request.message || "May this go ahead?"));
    const mark = icon(request.kind === "input" ? "chat" : "shield");
    const head = h("header", mark, h("div", title, origin(request, linked)));
    // The second half of a double click on Edit would land on whatever has taken its place.
    const onclick = (event) => event.detail > 1 && event.target.closest("button") && event.preventDefault();
    this.element = h("article.request", { tabindex: -1, onclick }, head, this.#body);
    this.#show(request);
  }

  get isOpen() {
    return !this.#request.decision;
  }

  /** Shows the outcome, if it has been decided elsewhere. */
  async refresh() {
    const request = await get(path`api/approvals/${this.#request.request_id}`).catch((error) => {
      if (error.status !== 404) throw error;
      return { ...this.#request, decision: "withdrawn" }; // its chat was deleted
    });
    if (request.decision && this.isOpen) this.#show(request);
  }

  #show(request) {
    this.#request = request;
    this.element.classList.toggle("closed", !this.isOpen);
    const { decision, kind, can_decide } = request;
    if (decision) this.#rest(badge(decision, kind === "input" && decision === "approve" ? "Sent" : OUTCOMES[decision]));
    else if (!can_decide) this.#rest(badge("waiting", "Someone else must approve this"), this.#denier("Deny"));
    else if (kind === "input") this.#question();
    else this.#choice();
  }

  #subject() {
    return this.#request.kind !== "input" && argumentList(this.#request.edited ?? this.#request.arguments);
  }

  #rest(...outcome) {
    this.#switchTo(h("div.stack", this.#subject(), h("div.actions", { role: "status" }, outcome)));
  }

  #choice() {
    const options = Object.keys(REMEMBER).map((label) => [label, label]);
    const remember = this.#request.can_remember && select({ name: "remember", "aria-label": "Remember" }, options);
    const actions = [
      h("button.primary", icon("check"), "Approve"),
      this.#request.can_edit && button("Edit", () => this.#editing()),
      this.#denier("Deny"),
    ];
    const submit = (values) => this.#decide("approve", { remember: REMEMBER[values.remember] });
    const reach = h("small.reach");
    if (remember) remember.addEventListener("change", () => fill(reach, reachOf(REMEMBER[remember.value])));
    this.#switchTo(form(submit, this.#subject(), h("div.actions", actions, remember), reach));
  }

  #question() {
    const [fields, read] = schemaFields(this.#request.schema);
    const actions = h("div.actions", h("button.primary", "Send"), this.#denier("Decline"));
    this.#switchTo(form(() => this.#decide("approve", { content: read() }), fields, actions));
  }

  #editing() {
    const [area, read] = jsonInput(this.#request.arguments);
    const submit = () => {
      const edited = read();
      // To the API, no arguments would mean the model's own.
      if (!area.value.trimStart().startsWith("{")) throw new Problem("Give the arguments as a JSON object.");
      return this.#decide("approve", { arguments: edited });
    };
    this.#aside(submit, field("Arguments", area), h("button.primary", "Approve as edited"));
    area.focus();
  }

  #denier(label) {
    return button(label, () => this.#denial(label));
  }

  #denial(label) {
    const reason = h("input", { name: "feedback", maxlength: 10_000, placeholder: "Optional", autocomplete: "off" });
    const submit = ({ feedback }) => this.#decide("deny", { feedback: feedback || undefined });
    this.#aside(submit, [this.#subject(), field("Tell the agent why", reason)], h("button.danger", label));
    reason.focus();
  }

  /** A step that can be backed out of, to the form as it was left. */
  #aside(submit, content, confirm) {
    const before = this.#body.firstChild;
    this.#switchTo(form(submit, content, h("div.actions", confirm, button("Back", () => this.#switchTo(before)))));
  }

  #switchTo(content) {
    if (this.#body.contains(document.activeElement)) this.element.focus({ preventScroll: true });
    fill(this.#body, content);
  }

  async #decide(decision, details) {
    const request = this.#request;
    try {
      await post("api/approve", { request_id: request.request_id, decision, ...details });
      this.#show({ ...request, decision, arguments: details.arguments ?? request.arguments });
    } catch (error) {
      if (error.code !== "conflict") throw error;
      await this.refresh();
      if (this.isOpen) throw error;
      this.#body.querySelector(".actions").append(h("span.muted", "Your decision came too late."));
    }
  }
}
