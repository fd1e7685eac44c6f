// Figures as people read them.

const whole = new Intl.NumberFormat("en-US");
const dollars = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" });

/** @param {number} n */
export const number = (n) => whole.format(n);

/**
 * Keeps about three digits.
 * @param {number} n
 */
export const short = (n) => number(Math.abs(n) >= 100 ? Math.round(n) : Number(n.toPrecision(Math.abs(n) >= 1 ? 3 : 2)));

/**
 * @param {number} n
 * @param {string} noun
 */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export const usd = (n) => (n > 0 && n < 0.005 ? "<$0.01" : dollars.format(n));

/** @param {number} share from 0 to 1 */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, n)) / 10));
  return `${short(n / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds <= 0) return "0s";
  if (seconds < 1) return `${Math.max(1, Math.round(seconds * 1000))}ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))}s`;
  const s = Math.round(seconds);
  const parts = [[Math.floor(s / 86400), "d"], [Math.floor(s / 3600) % 24, "h"], [Math.floor(s / 60) % 60, "m"], [s % 60, "s"]];
  const first = parts.findIndex(([n]) => n);
  return parts.slice(first, first + 2).filter(([n]) => n).map((part) => part.join("")).join(" ");
}

/**
 * Seconds from one time to another, or to now.
 * @param {string} from
 * @param {string | null} [to]
 */
export const between = (from, to) => ((to ? Date.parse(to) : Date.now()) - Date.parse(from)) / 1000;

/** @param {string} time */
export function ago(time) {
  const seconds = between(time);
  if (Math.abs(seconds) < 5) return "just now";
  const length = duration(Math.round(Math.abs(seconds))).split(" ")[0];
  return seconds > 0 ? `${length} ago` : `in ${length}`;
}

/** @param {string} time */
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/**
 * The hardware of a request.
 * @param {import("./types.js").Request} r
 */
export function request({ gpu, cpus, memory_bytes }) {
  const model = gpu?.models?.join(" or ") ?? "GPU";
  let cards = "";
  if (gpu?.memory_bytes) cards = `${bytes(gpu.memory_bytes)} of ${gpu.models ? model : "a GPU"}`;
  else if (gpu?.share_milli) cards = `${gpu.share_milli / 1000} ${model}`;
  else if (gpu) cards = `${gpu.count ?? 1} × ${model}`;
  return [cards, (cpus || !cards) && count(cpus ?? 1, "CPU"), memory_bytes && bytes(memory_bytes)].filter(Boolean).join(", ");
}

/**
 * Joins the parts that are there.
 * @param {(string | false | 0 | null | undefined)[]} parts
 */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
