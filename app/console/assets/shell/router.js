// Shows the page that the address names. A page is `async ({id, signal}) => element`, and is left by its signal.

import { fill, h } from "../core/dom.js";
import { Problem } from "../core/notices.js";
import { empty, page } from "../parts/layout.js";
import { ROUTES } from "./routes.js";
import { setTitle } from "./title.js";

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function address() {
  const [, name, id] = location.hash.split("/");
  return { name: name || ROUTES[0].name, id: id ? decoded(id) : undefined };
}

/** Whether a link of the sidebar leads to the page that is shown, or to its list. */
export function isCurrent(href) {
  const [, name, id] = href.split("/");
  return name === address().name && (!id || decoded(id) === address().id);
}

function failure(title, detail) {
  return page({ title }, empty("alert", detail, h("p", h("a", { href: "#/" }, "Go to the start"))));
}

async function build(signal) {
  const { name, id } = address();
  const make = ROUTES.find((route) => route.name === name)?.[id ? "item" : "page"];
  if (!make) return failure("Not found", "There is no such page.");
  try {
    return await make({ id, signal });
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    return failure(error.status === 404 ? "Not found" : "This page could not be shown", error.message);
  }
}

export function route(main) {
  let leaving;
  async function show() {
    leaving?.abort();
    const { signal } = (leaving = new AbortController());
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    // The old page stays until the new one is ready, but what is typed in it would be lost.
    main.inert = true;
    const element = await build(signal);
    signal.throwIfAborted();
    fill(main, element).scrollTo(0, 0);
    main.inert = false;
    setTitle({ page: element.querySelector("h1").textContent });
    (element.querySelector("[autofocus]") ?? element.querySelector("h1")).focus({ preventScroll: true });
  }
  // Other protocols give out `decide?request=ID`, often in a sentence, whose punctuation may come with it.
  const request = new URLSearchParams(location.search).get("request")?.match(/^\w+/)?.[0];
  history.replaceState(null, "", request ? `./#/inbox/${request}` : `./${location.hash}`);
  addEventListener("hashchange", show);
  show();
}
