import { get, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { capital, dollars, now, number, tokensOf } from "../core/format.js";
import { paced } from "../core/pacing.js";
import { isAdmin } from "../core/session.js";
import { chatTitles } from "../core/titles.js";
import { select } from "../parts/controls.js";
import { empty, facts, page, row, section, tiles } from "../parts/layout.js";

const PERIODS = [["1", "Today, in UTC"], ["7", "Last 7 days"], ["30", "Last 30 days"], ["", "All time"]];
const MOST = 1000;

const meter = (share, tone) => h("span.meter", { "data-tone": tone, style: { "--share": Math.min(share, 1) } });

function table(by, items, titleOf) {
  const most = Math.max(1, ...items.map(tokensOf));
  const name = (key) => (titleOf ? h("a", { href: path`#/chats/${key}` }, titleOf(key)) : key || "–");
  const line = (item) =>
    h(
      "tr",
      h("th", { scope: "row" }, name(item.key)),
      h("td.wide", meter(tokensOf(item) / most, "busy")),
      [item.model_calls, item.input_tokens, item.output_tokens].map((value) => h("td", number(value))),
      h("td", dollars(item.dollars) ?? "–"),
    );
  const titles = [h("th", capital(by)), h("th.wide", "Tokens"), ["Calls", "In", "Out", "Cost"].map((t) => h("th", t))];
  return h("div.table", h("table", h("thead", h("tr", titles)), h("tbody", items.map(line))));
}

function budgetRow({ scope, name, period, measure, limit, used }) {
  const amount = measure === "dollars" ? dollars : number;
  const unit = measure === "dollars" ? "" : measure.replaceAll("_", " ");
  const title = [name ?? `Each ${scope}`, facts(name && scope, period && `per ${period}`)];
  if (!name) return row({ title, details: facts(`Up to ${amount(limit)} ${unit}`) });
  const share = limit ? (used ?? 0) / limit : 1;
  const tone = share >= 1 ? "bad" : share >= 0.8 ? "wary" : "good";
  return row({ title, details: [meter(share, tone), facts(`${amount(used ?? 0)} of ${amount(limit)} ${unit}`)] });
}

function report(by, { items, next, total, budgets }, titleOf) {
  const nothing = empty("usage", "Nothing was used", h("p", "Each call to a model in this period is counted here."));
  return [
    tiles({
      Cost: dollars(total.dollars),
      "Model calls": number(total.model_calls),
      "Tokens in": number(total.input_tokens),
      "Tokens out": number(total.output_tokens),
    }),
    items.length ? table(by, items, titleOf) : nothing,
    next && h("p.muted", `These are the first ${number(MOST)}. The totals cover them all.`),
    budgets.length > 0 && section("Budgets", h("ul.rows", budgets.map(budgetRow))),
  ];
}

export async function usagePage({ signal }) {
  const shown = h("div.sections");
  const refresh = paced(async () => {
    const query = { by: by.value, since: days.value && Math.floor(now() - (days.value - 1) * 86_400), limit: MOST };
    const fetched = await Promise.all([get("api/usage", query, signal), query.by === "chat" && chatTitles(signal)]);
    fill(shown, report(query.by, ...fetched));
  });
  const groupings = ["day", "agent", "model", "chat", ...(isAdmin() ? ["owner", "tenant"] : [])];
  const by = select({ "aria-label": "Group", onchange: refresh }, groupings.map((key) => [key, `By ${key}`]));
  const days = select({ "aria-label": "Period", onchange: refresh }, PERIODS, "30");
  await refresh();
  const about = "Tokens, and their cost where the price is known.";
  return page({ title: "Usage", about, actions: [by, days] }, shown);
}
