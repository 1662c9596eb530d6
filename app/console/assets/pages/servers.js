import { post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { capital, count } from "../core/format.js";
import { pretty } from "../core/json.js";
import { notify, Problem } from "../core/notices.js";
import { isOperator } from "../core/session.js";
import { button } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { badge, callout, disclosure, empty, facts, page, row, section } from "../parts/layout.js";
import { Listing } from "../parts/listing.js";
import { credentialRow } from "./credentials.js";

const EXAMPLE = `{
  "mcpServers": {
    "example": {
      "command": "narthex",
      "args": ["example-server"]
    }
  }
}`;

const waiting = (why) => [
  h("p", "It has no tools until it is given a credential, below."),
  disclosure("Details", () => h("pre", why)),
];

function serverRow({ name, state, breaker, error, tools, left_out, config }) {
  const omitted = Object.entries(left_out).map(([tool, reason]) => `${tool}: ${reason}`);
  return row({
    title: [name, facts(count(tools, "tool"))],
    details: [
      breaker !== "closed" && callout("wary", "Calls are held back after repeated failures."),
      error && (state === "waiting" ? waiting(error) : callout("bad", error)),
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

function noCredentials() {
  const tools = h("a", { href: "#/tools" }, "See the tools");
  return empty("server", "No server needs a credential of yours", h("p", "The gateway's admin sets them up. ", tools));
}

function credentials(empty, signal) {
  const row = (credential) => credentialRow(credential, listing.refresh);
  const listing = new Listing({ url: "api/credentials", row, empty, signal });
  return listing;
}

/** No event tells of a server's health, or of a sign-in that ends in another tab. */
async function keepFresh(refresh, signal) {
  await refresh();
  const poll = setInterval(() => document.hidden || refresh(), 3000);
  signal.addEventListener("abort", () => clearInterval(poll));
}

async function forOwner(signal) {
  const own = credentials(noCredentials, signal);
  await keepFresh(own.refresh, signal);
  return page({ title: "Servers", about: "The MCP servers that need a secret or a sign-in." }, own.element);
}

async function forOperator(signal) {
  const listing = new Listing({ url: "mcp/config", row: serverRow, empty: noServers, signal });
  const own = credentials(() => null, signal);
  const refresh = () => Promise.all([listing.refresh(), own.refresh()]);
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
    await refresh();
  }
  await keepFresh(refresh, signal);
  const about = "The MCP servers that give agents their tools.";
  const actions = button([icon("reload"), "Reload"], reload);
  return page({ title: "Servers", about, actions }, faults, listing.element, section("Credentials", own.element));
}

export const serversPage = ({ signal }) => (isOperator() ? forOperator(signal) : forOwner(signal));
