// The public API. The session's cookie goes with each request, and paths are relative, to work under any prefix.

import { parse, parsed } from "./json.js";
import { Problem, setStranded } from "./notices.js";
import { sleep } from "./pacing.js";

const LOST = "Connection lost. Reconnecting…";
const THROTTLED = "You have reached a rate limit. Waiting…";

class Refused extends Problem {
  constructor(status, { code, detail }) {
    super(detail);
    Object.assign(this, { status, code });
  }
}

export class Unreachable extends Problem {
  message = "The gateway can't be reached. Try again when the connection is back.";
}

/** A template tag that escapes each value, since a chat's id can hold any character. */
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** A browser reports any failure of the network as a TypeError. */
export const overNetwork = (promise) =>
  promise.catch((error) => Promise.reject(error instanceof TypeError ? new Unreachable() : error));

/** Gives the response if it is a success. */
export async function request(method, url, { body, query = {}, headers = {}, signal } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  if (body && !(body instanceof FormData)) {
    [body, headers] = [JSON.stringify(body), { ...headers, "content-type": "application/json" }];
  }
  const response = await overNetwork(fetch(search.size ? `${url}?${search}` : url, { method, headers, body, signal }));
  if (response.ok) return response;
  const { status } = response;
  const refusal = parsed(await overNetwork(response.text()));
  if (status === 401) dispatchEvent(new Event("unauthorized"));
  if (refusal?.code) throw new Refused(status, refusal);
  // Anything else comes from a proxy.
  throw status >= 500 ? new Unreachable() : new Refused(status, { detail: `The request was refused (${status}).` });
}

async function exchange(method, url, options) {
  const text = await overNetwork((await request(method, url, options)).text());
  return text ? parse(text) : null;
}

/** Outlasts a lost connection and a rate limit, and shows them. Only for what is safe to repeat. */
export async function persistently(attempt, signal) {
  try {
    for (let delay = 250; ; delay = Math.min(delay * 2, 3000)) {
      signal?.throwIfAborted();
      try {
        return await attempt();
      } catch (error) {
        if (!(error instanceof Unreachable || error.status === 429)) throw error;
        setStranded(attempt, error.status === 429 ? THROTTLED : LOST);
      }
      await sleep(delay);
    }
  } finally {
    setStranded(attempt, null);
  }
}

export const get = (url, query, signal) => persistently(() => exchange("GET", url, { query, signal }), signal);
export const post = (url, body) => exchange("POST", url, { body });
export const put = (url, body) => exchange("PUT", url, { body });
export const patch = (url, body) => exchange("PATCH", url, { body });
export const remove = (url) => exchange("DELETE", url);

/** The start of a list as one page, however many of the API's pages that takes. */
export async function upTo(most, url, query, signal) {
  const items = [];
  let next;
  do {
    const page = await get(url, { ...query, cursor: next, limit: Math.min(most - items.length, 1000) }, signal);
    items.push(...page.items);
    next = page.next;
  } while (next && items.length < most);
  return { items, next };
}

export const all = async (url, query, signal) => (await upTo(Infinity, url, query, signal)).items;
