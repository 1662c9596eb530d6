import { path } from "../core/api.js";
import { onChange } from "../core/changes.js";
import { h } from "../core/dom.js";
import { duration, spent } from "../core/format.js";
import { paced } from "../core/pacing.js";
import { isLive } from "../core/streams.js";
import { chatTitles } from "../core/titles.js";
import { badge, empty, facts, page, row, when } from "../parts/layout.js";
import { Listing } from "../parts/listing.js";

/** The first line, without the marks of Markdown. */
const opening = (text) => text.trim().slice(0, 160).split("\n")[0].replace(/^[#>]+|[*`]/g, "");

const runRow = (run, title) =>
  row({
    title: h("a.cover", { href: path`#/runs/${run.id}` }, title),
    about: run.error?.detail ?? (typeof run.output === "string" && opening(run.output)),
    details: facts(run.agent, when(run.created_at), !isLive(run) && duration(run.usage.seconds), spent(run.usage)),
    state: badge(run.status),
  });

const noRuns = () =>
  empty("steps", "No runs yet", h("p", "Each message starts one. ", h("a", { href: "#/" }, "Start a chat")));

export async function runsPage({ signal }) {
  let titleOf;
  const row = (run) => runRow(run, titleOf(run.chat_id));
  const listing = new Listing({ url: "runs", row, empty: noRuns, signal });
  const refresh = paced(async () => {
    titleOf = await chatTitles(signal);
    await listing.refresh();
  });
  for (const topic of ["chats", "approvals"]) onChange(topic, refresh, signal);
  await refresh();
  return page({ title: "Runs", about: "Every turn of an agent or a flow, newest first." }, listing.element);
}
