// The open requests, and the approvals that are remembered.

import { get, path, remove, upTo } from "../core/api.js";
import { onChange } from "../core/changes.js";
import { h } from "../core/dom.js";
import { paced } from "../core/pacing.js";
import { button } from "../parts/controls.js";
import { empty, facts, page, row, section, when } from "../parts/layout.js";
import { Listing, PAGE } from "../parts/listing.js";
import { RequestCard } from "../parts/request.js";

async function openRequests(signal) {
  const cards = new Map();
  const list = h("div.stack");
  const advice = h("p", "When an agent needs a yes, a no or an answer, it appears here at once, from any protocol.");
  const nothing = empty("check", "Nothing is waiting for you", advice);
  let wanted = PAGE;
  const more = button("Show more", () => {
    wanted += PAGE;
    return refresh();
  });
  // A card that closes keeps its place, or the next one's Approve would slide under a finger on its way down.
  const refresh = paced(async () => {
    const { items, next } = await upTo(wanted, "api/approvals", {}, signal);
    for (const request of items.filter(({ request_id }) => !cards.has(request_id))) {
      const card = new RequestCard(request);
      cards.set(request.request_id, card);
      list.append(card.element);
    }
    [nothing.hidden, more.hidden] = [cards.size > 0, !next];
    const open = new Set(items.map((request) => request.request_id));
    await Promise.all([...cards].map(([id, card]) => card.isOpen && !open.has(id) && card.refresh()));
  });
  onChange("approvals", refresh, signal);
  await refresh();
  return h("div.listing", list, h("div.foot", nothing, more));
}

async function grants(signal) {
  const grantRow = ({ id, tool, chat_id, expires_at }) =>
    row({
      title: h("code", tool),
      details: facts(
        chat_id ? h("a", { href: path`#/chats/${chat_id}` }, "In one chat") : "In every chat",
        expires_at && h("span", "ends ", when(expires_at)),
      ),
      actions: button("Revoke", () => remove(path`api/grants/${id}`).then(listing.refresh)),
    });
  const none = () => h("p.muted", "None. A tool whose approval you remember stops asking, and is listed here.");
  const listing = new Listing({ url: "api/grants", row: grantRow, empty: none, signal });
  onChange("approvals", listing.refresh, signal);
  await listing.refresh();
  return section("Remembered approvals", listing.element);
}

export async function inboxPage({ signal }) {
  const parts = await Promise.all([openRequests(signal), grants(signal)]);
  return page({ title: "Inbox", about: "What agents are waiting for a person to decide." }, parts);
}

export async function requestPage({ id, signal }) {
  const card = new RequestCard(await get(path`api/approvals/${id}`, {}, signal));
  onChange("approvals", () => card.isOpen && card.refresh(), signal);
  return page({ title: "Request", actions: h("a.button", { href: "#/inbox" }, "All requests") }, card.element);
}
