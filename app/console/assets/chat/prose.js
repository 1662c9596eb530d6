// Markdown, which the gateway renders. This is the only place where a string becomes markup.

import { persistently, post } from "../core/api.js";
import { arrange, fill, h } from "../core/dom.js";
import { indented } from "../core/json.js";
import { Problem } from "../core/notices.js";
import { paced } from "../core/pacing.js";
import { copyButton } from "../parts/controls.js";
import { citation } from "./citation.js";

const MOST_TEXTS = 500;
const MOST_CHARACTERS = 200_000;
const UNSETTLED = 2; // a half-written line can look like a new block, and then turn out to continue the one before

const rules = { createHTML: (html) => html };
const policy = globalThis.trustedTypes?.createPolicy("markdown", rules) ?? rules;
let batch = null;

/** A text's blocks. Texts that are asked for together share a request. */
async function render(text) {
  if (text.length > MOST_CHARACTERS) throw new Problem("Too long to render.");
  if (!batch || batch.texts.length === MOST_TEXTS || batch.size + text.length > MOST_CHARACTERS) {
    const texts = [];
    const answer = Promise.resolve().then(() => {
      batch = null;
      return persistently(() => post("api/markdown", { texts }));
    });
    batch = { texts, answer, size: 0 };
  }
  batch.size += text.length;
  const position = batch.texts.push(text) - 1;
  return (await batch.answer).items[position].blocks;
}

function elementOf(html) {
  const holder = h("div");
  holder.innerHTML = policy.createHTML(html);
  for (const cite of holder.querySelectorAll("cite")) cite.replaceWith(citation(cite.textContent));
  for (const pre of holder.querySelectorAll("pre")) {
    const figure = h("figure", h("figcaption", pre.dataset.language, copyButton("Copy code", () => pre.textContent)));
    pre.replaceWith(figure);
    figure.append(pre);
  }
  return holder.firstElementChild;
}

function offsetOfLine(text, line) {
  const ends = /\r\n?|\n/g;
  for (let n = 0; n < line; n++) ends.exec(text);
  return ends.lastIndex;
}

/** A text that may still be growing. Only its last blocks are rendered again, so the cost is linear in its length. */
export class Prose {
  element = h("div.prose");
  text = "";
  #blocks = [];
  #settled = { blocks: 0, characters: 0 };
  #whole = false;

  append(text) {
    this.text += text;
    this.#update();
  }

  /** No more is coming. */
  finish() {
    this.#whole = true;
    return this.#update();
  }

  // One endless block never settles, so the longer it is, the more rarely it is sent.
  #update = paced(
    () => this.#draw(),
    () => 80 + (this.text.length - this.#settled.characters) / 50,
  );

  async #draw() {
    const json = this.#whole && indented(this.text);
    const from = json ? { blocks: 0, characters: 0 } : this.#settled;
    const source = json ? `\`\`\`json\n${json}\n\`\`\`` : this.text.slice(from.characters);
    try {
      const blocks = await render(source);
      this.#show(from.blocks, blocks);
      if (blocks.length <= UNSETTLED) return;
      const characters = from.characters + offsetOfLine(source, blocks.at(-UNSETTLED).line);
      this.#settled = { blocks: this.#blocks.length - UNSETTLED, characters };
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      fill(this.element, h("p.verbatim", this.text));
    }
  }

  #show(kept, blocks) {
    const before = this.#blocks.splice(kept);
    for (const [n, { html }] of blocks.entries()) {
      this.#blocks.push(before[n]?.html === html ? before[n] : { html, element: elementOf(html) });
    }
    arrange(this.element, this.#blocks.map((block) => block.element));
  }
}
