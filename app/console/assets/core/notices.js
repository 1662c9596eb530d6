// What is said outside any page: a passing message, and that the connection is lost.

import { h } from "./dom.js";

const notices = document.getElementById("notices");
const offline = h("p.notice.offline", h("span.spinner"), "Connection lost. Reconnecting…");
const stranded = new Set();

/** A failure whose message is meant for the person. */
export class Problem extends Error {}

export function notify(message) {
  const notice = h("p.notice", message);
  notices.append(notice);
  setTimeout(() => notice.remove(), 4000 + message.length * 40);
}

/** The notice shows for as long as any request is trying again. */
export function setStranded(request, isStranded) {
  stranded[isStranded ? "add" : "delete"](request);
  if (!stranded.size) offline.remove();
  else if (!offline.isConnected) notices.prepend(offline);
}

/** A problem that nothing shows in place is shown here. Work that ends because its page was left is no failure. */
export function reportFailures() {
  addEventListener("unhandledrejection", (event) => {
    if (event.reason instanceof Problem) notify(event.reason.message);
    if (event.reason instanceof Problem || event.reason?.name === "AbortError") event.preventDefault();
  });
}
