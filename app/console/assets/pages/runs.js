import { path } from "../core/api.js";
import { onChange } from "../core/changes.js";
import { h } from "../core/dom.js";
import { duration, spent } from "../core/format.js";
import { isLive } from "../core/streams.js";
import { badge, empty, facts, page, row, when } from "../parts/layout.js";
import { Listing } from "../parts/listing.js";

const runRow = (run) =>
  row({
    title: h("a.cover", { href: path`#/runs/${run.id}` }, run.agent),
    about: run.error?.detail ?? (typeof run.output === "string" && run.output.slice(0, 300)),
    details: facts(when(run.created_at), !isLive(run) && duration(run.usage.seconds), spent(run.usage)),
    actions: badge(run.status),
  });

const noRuns = () =>
  empty("steps", "No runs yet", h("p", "Each message starts one. ", h("a", { href: "#/" }, "Start a chat")));

export async function runsPage({ signal }) {
  const listing = new Listing({ url: "runs", row: runRow, empty: noRuns, signal });
  for (const topic of ["chats", "approvals"]) onChange(topic, listing.refresh, signal);
  await listing.refresh();
  return page({ title: "Runs", about: "Every turn that an agent or a flow has taken, newest first." }, listing.element);
}
