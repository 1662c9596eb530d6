// Stays at the end of its content as that grows, unless the person has scrolled up to read.

import { h } from "../core/dom.js";
import { iconButton } from "../parts/controls.js";

const NEAR = 40;

export class Scroller {
  #content;
  #jump = iconButton("down", "Go to the latest", () => this.toEnd());
  #top = 0;

  constructor(content) {
    this.#content = content;
    this.#jump.hidden = true;
    const about = { tabindex: 0, role: "region", "aria-label": "Conversation" };
    this.element = h("div.scroller", about, content, h("div.jump", this.#jump));
    this.element.addEventListener("scroll", () => this.#scrolled());
    // What a person unfolds should stay where they clicked.
    content.addEventListener("click", ({ target }) => target.closest("summary") && (this.#jump.hidden = false));
    const observer = new ResizeObserver(() => (this.#isPinned ? this.toEnd() : this.#scrolled()));
    for (const watched of [content, this.element]) observer.observe(watched);
  }

  get #isPinned() {
    return this.#jump.hidden;
  }

  toEnd() {
    this.#jump.hidden = true;
    this.element.scrollTop = this.element.scrollHeight;
    this.#top = this.element.scrollTop;
  }

  /** Makes a change above what is being read without moving it. Not every browser does that by itself. */
  steady(change) {
    const anchor = !this.#isPinned && this.#content.firstElementChild;
    const before = anchor && anchor.getBoundingClientRect().top;
    change();
    if (anchor?.isConnected) this.element.scrollTop += anchor.getBoundingClientRect().top - before;
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    if (scrollHeight - scrollTop - clientHeight < NEAR) this.#jump.hidden = true;
    else if (scrollTop < this.#top) this.#jump.hidden = false;
    this.#top = scrollTop;
  }
}
