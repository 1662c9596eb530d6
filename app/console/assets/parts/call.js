// A tool call: one line, which opens to its arguments and its result.

import { fill, h } from "../core/dom.js";
import { indented } from "../core/json.js";
import { icon } from "./icons.js";
import { badge } from "./layout.js";
import { argumentList, visible } from "./values.js";

export class Call {
  #gist = h("span.gist");
  #state = h("span.state");
  #body = h("div.body");
  #arguments = {};
  #edited = false;
  #result;

  constructor(tool) {
    const summary = h("summary", icon("tool"), h("code", visible(tool)), this.#gist, this.#state);
    this.element = h("details.call", { ontoggle: () => this.#draw() }, summary, this.#body);
    this.mark("running");
  }

  start(values) {
    this.#arguments = values;
    const words = Object.values(values).map((value) => (typeof value === "string" ? value : JSON.stringify(value)));
    fill(this.#gist, visible(words.join(", ").slice(0, 200)));
    this.#draw();
  }

  /** A person has given other arguments, and those are what it runs with. */
  edit(values) {
    this.#edited = true;
    this.start(values);
  }

  /** The state of a call that has no result yet. */
  mark(status) {
    if (this.#result === undefined) fill(this.#state, badge(status));
  }

  end({ status, content }) {
    this.mark(status);
    this.#result = content;
    this.#draw();
  }

  // Only when open, since a long chat has thousands of calls and few are looked at.
  #draw() {
    if (!this.element.open) return;
    const result = this.#result;
    const shown = result !== undefined && [h("h3", "Result"), h("pre", { tabindex: 0 }, indented(result) ?? result)];
    fill(this.#body, h("h3", "Arguments", this.#edited && ", as edited"), argumentList(this.#arguments), shown);
  }
}
