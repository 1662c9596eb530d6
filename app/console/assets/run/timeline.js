// When each step, tool call and wait began and ended, as bars on one scale.

import { h } from "../core/dom.js";
import { duration } from "../core/format.js";
import { icon } from "../parts/icons.js";
import { toneOf } from "../parts/layout.js";
import { secondsOf } from "./graph.js";

/** The nearest step at or above a path, which may also have parts that are tool calls. */
function ownerOf(path, steps) {
  while (path && !steps.has(path)) path = path.slice(0, Math.max(0, path.lastIndexOf("/")));
  return path;
}

export function timeline(steps, spans) {
  const [root, ...others] = steps;
  if (!root.started_at) return h("p.muted", "It has not started.");
  const paths = new Set(steps.map((step) => step.step));
  const begun = [...others, ...spans].filter((span) => span.started_at).sort((a, b) => a.started_at - b.started_at);
  const children = Map.groupBy(begun, (span) => span.parent ?? (ownerOf(span.step, paths) || root.step));
  const whole = Math.max(secondsOf(root), 0.001);

  function rows(span, depth) {
    const style = { "--depth": depth, "--from": (span.started_at - root.started_at) / whole };
    const line = h(
      "li",
      { "data-tone": toneOf(span.status), style: { ...style, "--share": secondsOf(span) / whole } },
      h("span.name", { title: span.title }, span.icon && icon(span.icon), h("span", span.title)),
      h("span.track", h("span.bar", { role: "img", "aria-label": span.status })),
      h("span.taken", duration(secondsOf(span))),
    );
    const below = span.icon ? [] : (children.get(span.step) ?? []);
    return [line, below.map((child) => rows(child, depth + 1))];
  }
  return h("ol.timeline", rows(root, 0));
}
