// What is said outside any page: a passing message, and why requests are being tried again.

import { fill, h } from "./dom.js";

const notices = document.getElementById("notices");
const why = h("span");
const offline = h("p.notice.offline", h("span.spinner"), why);
const stranded = new Map();

/** A failure whose message is meant for the person. */
export class Problem extends Error {}

export function notify(message) {
  const notice = h("p.notice", message);
  notices.append(notice);
  setTimeout(() => notice.remove(), 4000 + message.length * 40);
}

/** The notice shows for as long as any request is trying again. `reason` is null when one is no longer. */
export function setStranded(request, reason) {
  if (reason) stranded.set(request, reason);
  else stranded.delete(request);
  if (!stranded.size) return offline.remove();
  if (reason && reason !== why.textContent) fill(why, reason);
  if (!offline.isConnected) notices.prepend(offline);
}

/** A problem that nothing shows in place is shown here. Work that ends because its page was left is no failure. */
export function reportFailures() {
  addEventListener("unhandledrejection", (event) => {
    if (event.reason instanceof Problem) notify(event.reason.message);
    if (event.reason instanceof Problem || event.reason?.name === "AbortError") event.preventDefault();
  });
}
