// A run's steps as boxes within boxes. CSS places them, and the arrows are then drawn between where they fell.

import { fill, h } from "../core/dom.js";
import { capital, duration, now, spent } from "../core/format.js";
import { icon } from "../parts/icons.js";
import { facts, toneOf } from "../parts/layout.js";

const MARKS = { completed: "check", failed: "close", cancelled: "stop", waiting: "shield" };

export const secondsOf = (step) => (step.ended_at ?? now()) - step.started_at;

/** Siblings in ranks, each step one rank past the last of those that it comes after. */
function ranked(siblings) {
  const byPath = new Map(siblings.map((step) => [step.step, step]));
  const ranks = new Map();
  function rankOf(step) {
    if (!ranks.has(step)) {
      const earlier = step.after.filter((path) => byPath.has(path)).map((path) => rankOf(byPath.get(path)));
      ranks.set(step, Math.max(-1, ...earlier) + 1);
    }
    return ranks.get(step);
  }
  return Object.values(Object.groupBy(siblings, rankOf));
}

function label(step) {
  const { status, title, agent } = step;
  const mark = status === "running" ? h("span.spinner") : icon(MARKS[status] ?? "clock");
  const state = status !== "completed" && capital(status);
  return h(
    "div.label",
    h("span.mark", { role: "img", "aria-label": status }, mark),
    h("b", title, agent && agent !== title && h("span.muted", ` ${agent}`)),
    h("span.taken", step.started_at && duration(secondsOf(step))),
    facts(state, spent(step)),
  );
}

/** Sideways where the ranks are columns, and downwards on a phone, where they are rows. */
function arrow(from, to) {
  if (to.left >= from.right) {
    const [start, end, bend] = [from.top + from.height / 2, to.top + to.height / 2, to.left - 20];
    return `M${from.right} ${start}H${bend - 16}C${bend} ${start} ${bend - 6} ${end} ${bend + 10} ${end}H${to.left - 1}
      m-5 -4l5 4l-5 4`;
  }
  const [start, end, bend] = [from.left + from.width / 2, to.left + to.width / 2, to.top - 18];
  return `M${start} ${from.bottom}V${bend - 12}C${start} ${bend} ${end} ${bend - 4} ${end} ${bend + 8}V${to.top - 1}
    m-4 -5l4 5l4 -5`;
}

export class Graph {
  #arrows = h("svg.arrows", { "aria-hidden": "true" });
  #canvas = h("div.canvas");
  #boxes = new Map();
  #steps = [];
  element = h("div.graph", { tabindex: 0, role: "group", "aria-label": "Steps" }, this.#canvas);

  constructor() {
    new ResizeObserver(() => this.#connect()).observe(this.#canvas);
  }

  /** The first step is the root, which needs no box of its own if there are others. */
  show(steps) {
    const children = Map.groupBy(steps.slice(1), (step) => step.parent);
    const inside = ({ step }) =>
      children.has(step) && h("div.ranks", ranked(children.get(step)).map((rank) => h("div.rank", rank.map(box))));
    const box = (step) => {
      const state = { "data-tone": toneOf(step.status), "data-status": step.status };
      const element = h("div.step", state, label(step), inside(step));
      this.#boxes.set(step.step, element);
      return element;
    };
    this.#steps = steps;
    fill(this.#canvas, inside(steps[0]) || box(steps[0]), this.#arrows);
    this.#connect();
  }

  #connect() {
    const origin = this.#canvas.getBoundingClientRect();
    const place = (path) => {
      const { x, y, width, height } = this.#boxes.get(path).getBoundingClientRect();
      return new DOMRect(x - origin.x, y - origin.y, width, height);
    };
    const into = ({ step, after }) =>
      after.filter((path) => this.#boxes.has(path)).map((path) => h("path", { d: arrow(place(path), place(step)) }));
    fill(this.#arrows, this.#steps.map(into));
  }
}
