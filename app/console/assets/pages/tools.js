import { h } from "../core/dom.js";
import { isOperator } from "../core/session.js";
import { searchBox } from "../parts/controls.js";
import { badge, empty, facts, noMatch, page, row } from "../parts/layout.js";
import { Listing } from "../parts/listing.js";

const RULES = { ask: "Asks first", allow: "Allowed", read_only: "Read-only", deny: "Forbidden" };

const toolRow = ({ name, server, description, rule }) =>
  row({ title: [h("code", name), facts(server)], about: description, state: badge(rule, RULES[rule]) });

function noTools(search) {
  const next = isOperator() ? h("a", { href: "#/servers" }, "Add a server") : "Ask the gateway's admin to add one.";
  return search ? noMatch("tools") : empty("tool", "No tools yet", h("p", "They come from MCP servers. ", next));
}

export async function toolsPage({ signal }) {
  const listing = new Listing({ url: "mcp/tools", row: toolRow, empty: noTools, signal });
  await listing.refresh();
  const about = "What agents can call, and whether each asks first. This is the search that agents use.";
  return page({ title: "Tools", about }, searchBox("Search tools", listing.search), listing.element);
}
