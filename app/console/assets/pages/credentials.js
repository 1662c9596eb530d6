// The secrets and sign-ins with which servers are called in a person's own name.

import { path, post, put, remove } from "../core/api.js";
import { h } from "../core/dom.js";
import { Problem } from "../core/notices.js";
import { isOperator, session } from "../core/session.js";
import { button, field } from "../parts/controls.js";
import { ask, deleteButton, dialog } from "../parts/dialogs.js";
import { badge, facts, row, when } from "../parts/layout.js";

const STATES = {
  secret: { missing: "Needs a secret", stored: "Stored", unusable: "Store it again" },
  oauth: { missing: "Needs a sign-in", stored: "Signed in", unusable: "Sign in again" },
};

function store(server, url, refresh) {
  async function submit(values) {
    const { detail } = await put(url, values);
    await refresh();
    if (detail) throw new Problem(`It is stored, but it did not work. ${detail}`);
  }
  const input = h("input", { name: "secret", type: "password", autocomplete: "off", required: true, minlength: 8 });
  const hint = "It is kept encrypted, used only for your own calls, and never shown again.";
  ask({ title: `Your secret for ${server}`, action: "Save", submit }, field("Secret", input, hint));
}

/** By a link, which says where it leads, and which no browser blocks as it would a window that opens late. */
async function signIn(server, url) {
  const { href, host, protocol } = new URL((await post(`${url}/sign-in`)).url);
  if (!["http:", "https:"].includes(protocol)) throw new Problem(`${server} gave no web address to sign in at.`);
  const link = { href, target: "_blank", rel: "noopener noreferrer", onclick: () => element.close() };
  const element = dialog(
    `Sign in to ${server}`,
    h("p", "This opens a new tab. Give your consent there, and then press Finish."),
    h("div.actions", h("a.button.primary", link, `Go to ${host}`)),
  );
}

export function credentialRow({ server, kind, shared, state, updated_at }, refresh) {
  const url = path`api/credentials/${server}`;
  const mayChange = shared ? isOperator() : session.role !== "agent";
  const look = state === "stored" ? "" : ".primary";
  const consequence = `${shared ? "Nobody can" : "You can't"} use the tools of ${server} without it.`;
  const noun = kind === "oauth" ? "sign-in" : "secret";
  return row({
    title: [server, badge(state, STATES[kind][state])],
    details: facts(
      shared ? "One sign-in for everybody" : `Your own ${noun}`,
      shared && !mayChange && "Only the gateway's admin can change it",
      updated_at && h("span", "changed ", when(updated_at)),
    ),
    actions: mayChange && [
      state !== "missing" && deleteButton(noun, consequence, () => remove(url).then(refresh)),
      kind === "oauth"
        ? button("Sign in", () => signIn(server, url), look)
        : button(state === "missing" ? "Add secret" : "Replace", () => store(server, url, refresh), look),
    ],
  });
}
