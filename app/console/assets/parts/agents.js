// A menu of all that can be asked by name.

import { all } from "../core/api.js";
import { fill, h } from "../core/dom.js";

const FRONT_AGENT = "assistant";
export const KINDS = { agent: "Agents", flow: "Flows", specialist: "Specialists" };

/** It can be used at once, and fills in later: the list waits for servers that are still connecting. */
export function agentMenu(chosen = FRONT_AGENT, signal) {
  const menu = h("select", { name: "agent", "aria-label": "Agent" }, h("option", chosen));
  all("api/agents", {}, signal).then((agents) => {
    const option = ({ name, description }) => h("option", { selected: name === chosen, title: description }, name);
    const groups = Object.groupBy(agents, (agent) => agent.kind);
    const group = ([kind, label]) => groups[kind] && h("optgroup", { label }, groups[kind].map(option));
    fill(menu, Object.entries(KINDS).map(group));
  });
  return menu;
}
