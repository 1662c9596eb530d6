// Trades a token for a cookie that no script can read. The token itself is kept nowhere.

import { get, post, remove } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { Problem } from "../core/notices.js";
import { session } from "../core/session.js";
import { field, form } from "../parts/controls.js";
import { logo } from "../parts/icons.js";
import { callout } from "../parts/layout.js";

const tokenInLink = () => new URLSearchParams(location.hash.slice(1)).get("token");
const whoami = () => get("api/session", { quiet: 1 });

async function trade(token) {
  if ((await post("api/session", { token })).role !== "monitor") return;
  await remove("api/session");
  throw new Problem("A monitor's key is only for /metrics. Sign in with another.");
}

/** Gives what went wrong, if anything. */
async function useLink() {
  const token = tokenInLink();
  if (!token) return null;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    await trade(token);
    return null;
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    return error.status === 401 ? "That link has been used or has expired. Sign in with a token." : error.message;
  }
}

function prompt(root, problem) {
  const { promise, resolve } = Promise.withResolvers();
  async function submit({ token }) {
    await trade(token.trim()).catch((error) => {
      throw error.status === 401 ? new Problem("That token was not accepted.") : error;
    });
    const person = await whoami();
    if (!person) throw new Problem("The browser did not keep the cookie. Allow cookies for this site.");
    resolve(person);
  }
  const input = h("input", { name: "token", type: "password", autocomplete: "current-password", required: true });
  const where = [
    ["Or open the link that ", h("code", "narthex serve"), " prints. The admin's token is "],
    [h("code", "NARTHEX_TOKEN"), ", or in ", h("code", ".narthex/token"), "."],
  ];
  const fields = form(submit, field("Token", input), h("button.primary", "Sign in"));
  const title = h("header", logo(), h("h1", "Sign in to Narthex"));
  fill(root, h("main.signin", title, problem && callout("wary", problem), fields, h("p.muted", where)));
  input.focus();
  return promise;
}

/** Ends when someone is signed in. */
export async function signIn(root) {
  // A link that is pasted into an open tab changes only the fragment.
  addEventListener("hashchange", (event) => {
    if (!tokenInLink()) return;
    event.stopImmediatePropagation();
    location.reload();
  });
  const problem = await useLink();
  Object.assign(session, (await whoami()) ?? (await prompt(root, problem)));
  // Starting afresh leaves nothing of an ended session on the screen, and the address keeps the place.
  addEventListener("unauthorized", () => location.reload(), { once: true });
}
