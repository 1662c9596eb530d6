import { h } from "../core/dom.js";
import { button, form, iconButton } from "./controls.js";

export function dialog(title, ...content) {
  const element = h(
    "dialog",
    { "aria-label": title, closedby: "any", onclose: () => element.remove() },
    h("header", h("h2", title), iconButton("close", "Close", () => element.close())),
    content,
  );
  document.body.append(element);
  element.showModal();
  element.querySelector("input, textarea, select")?.focus();
  return element;
}

/** A dialog with a form, which closes once `submit` has succeeded. */
export function ask({ title, action, kind = ".primary", submit }, ...content) {
  const cancel = button("Cancel", () => element.close());
  const actions = h("div.actions", cancel, h(`button${kind}`, action));
  const element = dialog(title, form((values) => submit(values).then(() => element.close()), content, actions));
}

export const deleteButton = (noun, consequence, submit) =>
  iconButton("trash", `Delete ${noun}`, () =>
    ask({ title: `Delete this ${noun}?`, action: "Delete", kind: ".danger", submit }, h("p", consequence)),
  );
