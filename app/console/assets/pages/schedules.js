import { patch, path, post, remove } from "../core/api.js";
import { h } from "../core/dom.js";
import { moment } from "../core/format.js";
import { agentMenu } from "../parts/agents.js";
import { button, field, iconButton } from "../parts/controls.js";
import { ask, deleteButton, dialog } from "../parts/dialogs.js";
import { icon } from "../parts/icons.js";
import { badge, empty, facts, page, row, when } from "../parts/layout.js";
import { Listing } from "../parts/listing.js";

const SOURCES = { config: "from narthex.yaml", agent: "made by an agent" };

function create(refresh) {
  const input = (name, more) => h("input", { name, required: true, autocomplete: "off", ...more });
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  ask(
    { title: "New schedule", action: "Create", submit: (values) => post("api/schedules", values).then(refresh) },
    field("Name", input("name")),
    field("Message", h("textarea", { name: "query", required: true })),
    field("Agent", agentMenu()),
    field("When", input("cron", { class: "mono", value: "0 9 * * 1-5" }), "Cron: minute, hour, day, month, weekday."),
    field("Time zone", input("timezone", { value: zone })),
  );
}

async function showHistory({ id, name }) {
  const firing = ({ due_at, status, run_id, detail }) =>
    row({
      title: run_id ? h("a.cover", { href: path`#/runs/${run_id}` }, moment(due_at)) : moment(due_at),
      about: detail,
      state: badge(status),
    });
  const never = () => h("p.muted", "It has not been due yet.");
  const listing = new Listing({ url: path`api/schedules/${id}/history`, row: firing, empty: never });
  await listing.refresh();
  dialog(`History of ${name}`, listing.element);
}

function scheduleRow(schedule, refresh) {
  const { id, name, cron, timezone, agent, query, paused, source, next_at } = schedule;
  const url = path`api/schedules/${id}`;
  const next = !paused && next_at && h("span", "next ", when(next_at));
  return row({
    title: [name, paused && badge("paused")],
    about: query,
    details: facts(h("code", cron), timezone, agent, next, SOURCES[source]),
    actions: [
      source !== "config" && deleteButton("schedule", `${name} will not run again.`, () => remove(url).then(refresh)),
      iconButton("clock", "History", () => showHistory(schedule)),
      button(paused ? "Resume" : "Pause", () => patch(url, { paused: !paused }).then(refresh)),
    ],
  });
}

const noSchedules = () =>
  empty("clock", "No schedules yet", h("p", "Make one to have an agent write a briefing each morning, for example."));

export async function schedulesPage({ signal }) {
  const row = (schedule) => scheduleRow(schedule, listing.refresh);
  const listing = new Listing({ url: "api/schedules", row, empty: noSchedules, signal });
  await listing.refresh();
  const actions = button([icon("plus"), "New schedule"], () => create(listing.refresh), ".primary");
  const about = "Messages that are sent to an agent at set times.";
  return page({ title: "Schedules", about, actions }, listing.element);
}
