import { all, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { count } from "../core/format.js";
import { KINDS } from "../parts/agents.js";
import { searchBox } from "../parts/controls.js";
import { facts, noMatch, page, section } from "../parts/layout.js";

const card = ({ name, description, server, tools }) =>
  h(
    "li.card",
    h("a.cover", { href: path`#/new/${name}` }, name),
    description && h("p", description),
    facts(tools.length > 0 && count(tools.length, "tool"), server && `from ${server}`),
  );

export async function agentsPage({ signal }) {
  const agents = await all("api/agents", {}, signal);
  const found = h("div.sections");
  function show(search) {
    const words = search.toLowerCase().split(/\s+/);
    const matches = (agent) => words.every((word) => `${agent.name} ${agent.description}`.toLowerCase().includes(word));
    const groups = Object.groupBy(agents.filter(matches), (agent) => agent.kind);
    const kinds = Object.keys(KINDS).filter((kind) => groups[kind]);
    const sections = kinds.map((kind) => section(KINDS[kind], h("ul.cards", groups[kind].map(card))));
    fill(found, sections.length ? sections : noMatch("agents or flows"));
  }
  show("");
  const about = ["Choose one to chat with it. Your own are defined in ", h("code", "narthex.yaml"), "."];
  return page({ title: "Agents and flows", about }, searchBox("Search agents and flows", show), found);
}
