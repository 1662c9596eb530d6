// One of the API's lists, a page at a time.

import { upTo } from "../core/api.js";
import { arrange, fill, h } from "../core/dom.js";
import { paced } from "../core/pacing.js";
import { button } from "./controls.js";

export const PAGE = 50;

/** If the row with the keyboard's focus is replaced or removed, the control that takes its place gets the focus. */
function keepingFocus(list, change) {
  const controls = () => [...list.querySelectorAll("a, button, summary")];
  const position = controls().indexOf(document.activeElement);
  change();
  if (position >= 0 && !list.contains(document.activeElement)) controls()[position]?.focus({ preventScroll: true });
}

export class Listing {
  #list;
  #foot = h("div.foot");
  #options;
  #search = "";
  #wanted = PAGE;
  #rows = new Map();

  /** `url` may be a function of the search text, and `empty` is one. `row` makes an item's `li`. */
  constructor(options) {
    this.#options = options;
    this.#list = h(`ul.${options.kind ?? "rows"}`);
    this.element = h("div.listing", this.#list, this.#foot);
  }

  /** Fetches again all that is shown. Rows that have not changed stay as they are. */
  refresh = paced(async () => {
    const { url, row, empty, signal } = this.#options;
    const q = this.#search;
    const { items, next } = await upTo(this.#wanted, typeof url === "function" ? url(q) : url, { q }, signal);
    const keyed = items.map((item) => [JSON.stringify(item), item]);
    this.#rows = new Map(keyed.map(([key, item]) => [key, this.#rows.get(key) ?? row(item, q)]));
    keepingFocus(this.#list, () => arrange(this.#list, [...this.#rows.values()]));
    if (!items.length) fill(this.#foot, empty(q));
    else arrange(this.#foot, next ? [this.#more] : []);
  });

  search = (q) => {
    [this.#search, this.#wanted] = [q, PAGE];
    return this.refresh();
  };

  #more = button("Show more", () => {
    this.#wanted += PAGE;
    return this.refresh();
  });
}
