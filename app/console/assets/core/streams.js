// Server-sent events. EventSource can neither post, nor start from a given event, nor tell a refusal from a loss.

import { overNetwork, path, persistently, request, Unreachable } from "./api.js";
import { parse } from "./json.js";
import { sleep } from "./pacing.js";

const SILENCE = 60_000; // several heartbeats: the connection has died without a word

/** Gives each event with its `id`. `heard` is called for whatever arrives, heartbeats too. */
export async function* eventsOf(response, heard = () => {}) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  let id;
  try {
    for (let chunk; !(chunk = await overNetwork(reader.read())).done; ) {
      heard();
      const lines = chunk.value.split("\n");
      lines[0] = pending + lines[0];
      pending = lines.pop();
      for (const line of lines) {
        if (line.startsWith("id:")) id = line.slice(3).trim();
        else if (line.startsWith("data:")) yield { ...parse(line.slice(5)), id };
      }
    }
  } finally {
    reader.cancel().catch(() => {}); // it rejects if the stream has already failed
  }
}

const visibilityChange = () =>
  new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));

/** One connection's events. It ends quietly if it is lost or goes silent, or the tab is hidden. */
async function* connection(url, after, signal) {
  const closer = new AbortController();
  const close = () => closer.abort();
  let timer;
  function heard() {
    clearTimeout(timer);
    timer = setTimeout(close, SILENCE);
  }
  signal?.addEventListener("abort", close, { signal: closer.signal });
  document.addEventListener("visibilitychange", close, { signal: closer.signal });
  const options = { headers: after ? { "last-event-id": after } : {}, signal: closer.signal };
  const connect = () =>
    request("GET", url, options).catch((error) => Promise.reject(error.status >= 500 ? new Unreachable() : error));
  try {
    heard();
    yield* eventsOf(await persistently(connect, closer.signal), heard);
  } catch (error) {
    if (!(error instanceof Unreachable || closer.signal.aborted)) throw error;
  } finally {
    clearTimeout(timer);
    close();
  }
}

/** A stream's events, without end or gap. A hidden tab holds no connection: a browser has six for all of its tabs. */
export async function* follow(url, signal) {
  let after;
  while (true) {
    while (document.hidden) await visibilityChange();
    signal?.throwIfAborted();
    for await (const event of connection(url, after, signal)) {
      after = event.id;
      yield event;
    }
    await sleep(250);
  }
}

/** A run's events, from its first to its last. */
export async function* followRun(id, signal) {
  for await (const event of follow(path`runs/${id}/events`, signal)) {
    yield event;
    if (event.type === "run_finished") return;
  }
}

export const isLive = (run) => ["queued", "running", "waiting"].includes(run.status);
