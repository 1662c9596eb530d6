// A chat's turns, kept in step with the gateway whichever protocol adds to them.

import { all, get, path, post } from "../core/api.js";
import { arrange, h } from "../core/dom.js";
import { paced, sleep } from "../core/pacing.js";
import { followRun, isLive } from "../core/streams.js";
import { Scroller } from "./scroller.js";
import { Turn } from "./turn.js";

// The end of a chat is shown first. The rest follows in pieces, between which the page can respond.
const FIRST_TURNS = 10;
const MORE_TURNS = 50;
const PIECES_AT_ONCE = 10; // each addition to the page costs a layout

const ready = (made) => Promise.all(made.map(([, turn]) => turn.ready));

export class Transcript {
  #list = h("div.turns");
  #turns = new Map();
  #newest;
  #isBehind = false;
  #followed = null;
  #id;
  #signal;
  #changed;
  scroller = new Scroller(this.#list);
  title = "";
  agent;

  /** `changed` is called when turns are shown, and when a run ends. */
  constructor(id, signal, changed) {
    [this.#id, this.#signal, this.#changed] = [id, signal, changed];
  }

  get isLive() {
    return this.#followed !== null;
  }

  refresh = paced(
    async () => {
      if (this.#newest) {
        const [latest] = (await get("runs", { chat_id: this.#id, limit: 1 }, this.#signal)).items;
        if (!latest) return location.replace("#/"); // the chat was deleted
        if (latest.id === this.#newest && !this.#isBehind) return;
      }
      this.#isBehind = false;
      await this.#load();
    },
    () => 50,
  );

  async stop() {
    await post(path`runs/${this.#followed.run.id}/cancel`).catch((error) => {
      if (error.code !== "conflict") throw error; // it had just ended
    });
  }

  async #load() {
    // In this order, so that a run which is listed as ended has all of its messages.
    const listed = await all("runs", { chat_id: this.#id }, this.#signal);
    const chat = await get(path`chats/${this.#id}`, {}, this.#signal);
    const runs = new Map(listed.map((run) => [run.id, run]));
    const groups = Map.groupBy(chat.messages, (message) => message.run_id);
    for (const run of listed.toReversed()) {
      if (isLive(run) && !groups.has(run.id)) groups.set(run.id, []);
    }
    [this.title, this.agent, this.#newest] = [chat.title, listed[0]?.agent, listed[0]?.id];
    const order = [...groups.keys()];
    const isWhole = (turn, messages) => turn?.run && !turn.isStale && !turn.lacks(messages);
    const missing = order.filter((id) => !isWhole(this.#turns.get(id), groups.get(id)));
    const make = (size) => missing.splice(-size).map((id) => [id, new Turn(runs.get(id), groups.get(id))]);
    await this.#show(make(FIRST_TURNS), order);
    while (missing.length) {
      const pieces = [];
      while (missing.length && pieces.length < PIECES_AT_ONCE) {
        pieces.push(make(MORE_TURNS));
        // The gateway renders the Markdown of one piece while the page builds the one before.
        await Promise.all([sleep(0), ready(pieces.at(-2) ?? [])]);
        this.#signal.throwIfAborted();
      }
      await this.#show(pieces.flat(), order);
    }
  }

  async #show(made, order) {
    await ready(made);
    this.#signal.throwIfAborted();
    const known = new Map([...this.#turns, ...made]);
    this.#turns = new Map(order.filter((id) => known.has(id)).map((id) => [id, known.get(id)]));
    this.scroller.steady(() => arrange(this.#list, [...this.#turns.values()].map((turn) => turn.element)));
    this.#follow();
  }

  /** A chat's runs take turns, so one stream at a time is enough. */
  async #follow() {
    const turn = !this.#followed && [...this.#turns.values()].find((each) => each.isLive);
    this.#followed = turn || this.#followed;
    this.#changed();
    if (!turn) return;
    for await (const event of followRun(turn.run.id, this.#signal)) turn.apply(event);
    this.#followed = null;
    this.#follow();
    this.#isBehind = true; // the chat may hold more of the run than its events told
    await this.refresh();
  }
}
