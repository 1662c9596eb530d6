// What surrounds every page: the sidebar, which on a phone is a drawer that opens from a bar at the top.

import { forgetDrafts } from "../chat/draft.js";
import { get, path, remove } from "../core/api.js";
import { onChange } from "../core/changes.js";
import { fill, h } from "../core/dom.js";
import { paced } from "../core/pacing.js";
import { session } from "../core/session.js";
import { button, iconButton, searchBox } from "../parts/controls.js";
import { icon, logo } from "../parts/icons.js";
import { Listing } from "../parts/listing.js";
import { isCurrent } from "./router.js";
import { ROUTES } from "./routes.js";
import { toggleTheme } from "./theme.js";
import { setTitle } from "./title.js";

const MOST_COUNTED = 99;

const brand = () => h("a.brand", { href: "#/" }, logo(), "Narthex");
const link = (href, ...content) => h("a", { href, "aria-current": isCurrent(href) && "page" }, content);

async function countRequests() {
  const { items, next } = await get("api/approvals", { limit: MOST_COUNTED });
  const waiting = items.length ? `${items.length}${next ? "+" : ""}` : "";
  for (const counter of document.querySelectorAll(".counter")) fill(counter, waiting);
  setTitle({ waiting });
}

function chats(sidebar) {
  const listing = new Listing({
    url: "chats",
    kind: "links",
    row: ({ id, title }) => h("li", { title }, link(path`#/chats/${id}`, h("span", title))),
    empty: (search) => h("p.muted", search ? "No chats match." : "Chats from every protocol appear here."),
  });
  const search = searchBox("Search chats", listing.search);
  onChange("chats", listing.refresh);
  addEventListener("keydown", (event) => {
    if (event.key !== "k" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (!sidebar.checkVisibility()) sidebar.showPopover();
    search.querySelector("input").focus();
  });
  return h("nav.chats", { "aria-label": "Chats" }, search, listing.element);
}

function account() {
  const signOut = () => remove("api/session").then(forgetDrafts).then(() => location.replace("./"));
  return h(
    "footer",
    h("span.who", h("b", session.owner), session.role !== session.owner && h("span.muted", session.role)),
    iconButton("theme", "Switch between light and dark", toggleTheme),
    iconButton("leave", "Sign out", signOut),
  );
}

export function frame() {
  const main = h("main");
  const sidebar = h("aside", { id: "sidebar", popover: true });
  const entry = ({ name, label, icon: shape }) =>
    label && h("li", link(`#/${name}`, icon(shape), h("span", label), name === "inbox" && h("span.counter")));
  const pages = h("nav", { "aria-label": "Pages" }, h("ul.links", ROUTES.map(entry)));
  fill(sidebar, brand(), pages, chats(sidebar), account());

  sidebar.addEventListener("click", ({ target }) => target.closest("a") && sidebar.togglePopover(false));
  addEventListener("hashchange", () => {
    for (const each of sidebar.querySelectorAll("nav a")) each.ariaCurrent = isCurrent(each.hash) ? "page" : null;
  });
  onChange("approvals", paced(countRequests));

  const bar = h(
    "header.topbar",
    h("button.quiet.square", { popovertarget: "sidebar", "aria-label": "Menu" }, icon("menu")),
    brand(),
    h("a.button.quiet", { href: "#/inbox", title: "Inbox" }, icon("inbox"), h("span.counter")),
  );
  return [button("Skip to the page", () => main.querySelector("h1")?.focus(), ".skip"), bar, sidebar, main];
}
