import { post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { capital, count } from "../core/format.js";
import { pretty } from "../core/json.js";
import { notify, Problem } from "../core/notices.js";
import { button } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { badge, callout, disclosure, empty, facts, page, row } from "../parts/layout.js";
import { Listing } from "../parts/listing.js";

const EXAMPLE = `{
  "mcpServers": {
    "example": {
      "command": "narthex",
      "args": ["example-server"]
    }
  }
}`;

function serverRow({ name, state, breaker, error, tools, left_out, config }) {
  const omitted = Object.entries(left_out).map(([tool, reason]) => `${tool}: ${reason}`);
  return row({
    title: [name, facts(count(tools, "tool"))],
    details: [
      breaker !== "closed" && callout("wary", "Calls are held back after repeated failures."),
      error && callout("bad", error),
      omitted.length > 0 && disclosure(`${count(omitted.length, "tool")} left out`, () => h("pre", omitted.join("\n"))),
      disclosure("Configuration", () => h("pre", pretty(config))),
    ],
    state: badge(state),
  });
}

function noServers() {
  const how = h("p", "List them in ", h("code", "mcp.json"), ", in the folder where the gateway runs, and reload.");
  return empty("server", "No MCP servers yet", how, h("pre", EXAMPLE));
}

export async function serversPage({ signal }) {
  const listing = new Listing({ url: "mcp/config", row: serverRow, empty: noServers, signal });
  const faults = h("div.stack", { role: "alert" });
  async function reload() {
    try {
      const result = await post("mcp/reload");
      const changes = ["started", "restarted", "stopped"].filter((change) => result[change].length);
      notify(["Reloaded.", ...changes.map((change) => `${capital(change)} ${result[change].join(", ")}.`)].join(" "));
      fill(faults, result.apis.map(({ name, error }) => error && callout("bad", h("b", name), h("p", error))));
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      fill(faults, callout("bad", h("b", "Nothing was changed"), h("p", error.message)));
    }
    await listing.refresh();
  }
  await listing.refresh();
  const poll = setInterval(() => document.hidden || listing.refresh(), 3000);
  signal.addEventListener("abort", () => clearInterval(poll));
  const about = "The MCP servers that give agents their tools.";
  const actions = button([icon("reload"), "Reload"], reload);
  return page({ title: "Servers", about, actions }, faults, listing.element);
}
