// Tells the parts of the page when "approvals" or "chats" may have changed, so that they fetch them again.

import { follow } from "./streams.js";

const topics = new EventTarget();

export const onChange = (topic, listener, signal) => topics.addEventListener(topic, () => listener(), { signal });

export async function watchChanges() {
  // A hidden tab has no stream, but its title still counts the open requests.
  setInterval(() => document.hidden && topics.dispatchEvent(new Event("approvals")), 30_000);
  for await (const { changed } of follow("api/changes")) {
    for (const topic of changed) topics.dispatchEvent(new Event(topic));
  }
}
