// One run, live: its totals, the graph of its steps, a timeline and its tool calls.

import { get, path, post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { dollars, duration, now, number, tokensOf } from "../core/format.js";
import { paced } from "../core/pacing.js";
import { followRun, isLive } from "../core/streams.js";
import { button } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { badge, callout, facts, page, section, tiles, when } from "../parts/layout.js";
import { Activity } from "../run/activity.js";
import { Graph } from "../run/graph.js";
import { timeline } from "../run/timeline.js";

const totals = (run) =>
  tiles({
    Time: duration((isLive(run) ? now() : run.updated_at) - run.created_at),
    "Model calls": number(run.usage.model_calls),
    Tokens: number(tokensOf(run.usage)),
    Cost: dollars(run.usage.dollars),
  });

export async function runPage({ id, signal }) {
  const url = path`runs/${id}`;
  const [status, summary, spans] = [h("span", { role: "status" }), h("div.stack"), h("div")];
  const stop = button([icon("stop"), "Stop"], () => post(`${url}/cancel`));
  const [graph, activity] = [new Graph(), new Activity()];
  let run;
  let steps;

  function draw() {
    stop.hidden = !isLive(run);
    if (status.dataset.shown !== run.status) fill(status, badge(run.status)).dataset.shown = run.status;
    fill(summary, totals(run), run.error && callout("bad", run.error.detail));
    graph.show(steps);
    fill(spans, timeline(steps, activity.spans));
  }
  const refresh = paced(async () => {
    [run, { items: steps }] = await Promise.all([get(url, {}, signal), get(`${url}/steps`, {}, signal)]);
    draw();
  }, () => 400);
  async function follow() {
    for await (const event of followRun(id, signal)) {
      if (event.type.endsWith("_delta")) continue;
      activity.apply(event);
      refresh();
    }
  }

  await refresh();
  follow();
  const clock = setInterval(() => isLive(run) && !document.hidden && draw(), 1000);
  signal.addEventListener("abort", () => clearInterval(clock));
  const chat = h("a", { href: path`#/chats/${run.chat_id}` }, "Open chat");
  return page(
    { title: `Run of ${run.agent}`, about: [status, facts(when(run.created_at), chat)], actions: stop },
    summary,
    activity.notices,
    section("Steps", graph.element),
    section("Timeline", spans),
    activity.calls,
  );
}
