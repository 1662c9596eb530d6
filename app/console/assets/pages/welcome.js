// A new chat, and what the gateway still needs before it can be of use.

import { Composer } from "../chat/composer.js";
import { get, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { isOperator } from "../core/session.js";
import { acceptFiles } from "../parts/files.js";
import { logo } from "../parts/icons.js";
import { callout, heading } from "../parts/layout.js";

const code = (text) => h("code", text);

function noModel() {
  const how = [
    ["Put a provider's key, such as ", code("OPENAI_API_KEY"), " or ", code("ANTHROPIC_API_KEY"), ", in "],
    [code(".env"), " and restart. ", code("NARTHEX_MODEL"), " chooses the model. To look around with no key, run "],
    [code("narthex serve --demo"), "."],
  ];
  const next = isOperator() ? how : "Ask the gateway's admin to set one.";
  return callout("wary", h("b", "There is no model yet"), h("p", next));
}

function serverAdvice({ ready, connecting, waiting, down }) {
  const link = (text) => h("a", { href: "#/servers" }, text);
  if (down) return callout("wary", h("b", `${count(down, "server")} can't be used`), h("p", link("See why")));
  if (waiting) {
    return callout("plain", h("b", `${count(waiting, "server")} can't be used yet`), h("p", link("Add a credential")));
  }
  if (ready + connecting) return null;
  const how = h("p", "Agents get their tools from the servers in ", code("mcp.json"), ". ", link("Add a server"));
  return callout("plain", h("b", "No MCP servers yet"), how);
}

export async function welcomePage({ id: agent, signal }) {
  const health = await get("health", {}, signal);
  const composer = new Composer({ agent, signal, sent: (id) => location.assign(path`#/chats/${id}`) });
  const advice = [!health.model && noModel(), isOperator() && serverAdvice(health.mcp)];
  const element = h("div.welcome", h("header", logo(), heading("New chat")), composer.element, advice);
  return acceptFiles(element, (files) => composer.attachments.add(files));
}
