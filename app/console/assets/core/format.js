// Numbers and times as a person reads them.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const RELATIVE = new Intl.RelativeTimeFormat("en");
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const UNITS = { year: 31_536_000, month: 2_592_000, day: 86_400, hour: 3600, minute: 60 };

export const now = () => Date.now() / 1000;
export const number = (value) => (value < 100_000 ? value.toLocaleString("en") : COMPACT.format(value));
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1).replaceAll("_", " ");
export const moment = (time) => MOMENT.format(time * 1000);

export function relative(time) {
  const ahead = time - now();
  const unit = Object.keys(UNITS).find((name) => Math.abs(ahead) >= UNITS[name]);
  if (unit) return RELATIVE.format(Math.round(ahead / UNITS[unit]), unit);
  return ahead > 5 ? "in under a minute" : "just now";
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}

export function bytes(size) {
  if (size < 1000) return `${size} B`;
  return size < 1e6 ? `${Math.round(size / 1000)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

/** Null where the price is unknown. */
export function dollars(amount) {
  if (amount === null || amount === undefined) return null;
  return `$${amount.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: amount < 0.1 ? 4 : 2 })}`;
}

export const tokensOf = (usage) => usage.input_tokens + usage.output_tokens;

/** The tokens and the cost, if there were any. */
export const spent = (usage) => (tokensOf(usage) ? [count(tokensOf(usage), "token"), dollars(usage.dollars)] : []);
