// One card, drawn to scale: by position if it is cut into MIG slices, and otherwise by memory.

import { h } from "../dom.js";
import { bytes, dotted } from "../format.js";
import { jobLink } from "../route.js";
import { pc } from "./chart.js";
import { meter } from "./panel.js";

/** @import {Card, Holder, Outsider, Slice} from "../types.js" */

/**
 * @typedef {object} Piece
 * @property {number} start as a share of the card, as size is
 * @property {number} size
 * @property {string} tone
 * @property {string} name
 * @property {string} detail
 * @property {string} [job]
 */

const HUES = 6;
const WORDS = { free: "Free", shared: "Shared", held: "Held", outside: "Used outside", failed: "Failed", mig: "In MIG mode" };

/** @param {Holder} holder */
const toneOf = (holder) => `hue${Number(holder.job) % HUES}`;

/**
 * @param {Holder} holder
 * @param {Card} card
 */
const amountOf = (holder, card) => holder.slice?.profile ?? (holder.share_bytes ? bytes(holder.share_bytes) : `all ${bytes(card.memory_bytes)}`);

/** @param {Outsider} outsider */
const nameOf = (outsider) => (outsider.job ? `job ${outsider.job}` : outsider.name || "a process");

/**
 * @param {Card} card
 * @param {number} slots
 * @returns {Piece[]}
 */
function slices(card, slots) {
  const place = (/** @type {Slice} */ s) => ({ start: s.start / slots, size: (s.size ?? 0) / slots });
  const overlap = (/** @type {Slice} */ a, /** @type {Slice} */ b) => a.start < b.start + (b.size ?? 0) && b.start < a.start + (a.size ?? 0);
  const others = (card.slices ?? []).filter((s) => s.size && !card.holders.some((holder) => holder.slice && overlap(holder.slice, s)));
  return [
    ...card.holders.map((holder) => ({
      ...(holder.slice ? place(holder.slice) : { start: 0, size: 1 }), tone: toneOf(holder), name: holder.name, detail: amountOf(holder, card), job: holder.job,
    })),
    ...others.map((s) => {
      const outsider = card.outsiders.find((o) => o.slice && o.slice === s.uuid);
      return { ...place(s), tone: outsider ? "outside" : "idle", name: outsider ? nameOf(outsider) : "idle", detail: s.profile ?? "" };
    }),
  ];
}

/**
 * @param {Card} card
 * @returns {Piece[]}
 */
function shares(card) {
  let start = 0;
  const place = (/** @type {number} */ memory) => {
    const size = Math.min(1 - start, memory / card.usable_memory_bytes);
    start += size;
    return { start: start - size, size };
  };
  return [
    ...card.holders.map((holder) => ({
      ...place(holder.share_bytes ?? card.usable_memory_bytes), tone: toneOf(holder), name: holder.name, detail: amountOf(holder, card), job: holder.job,
    })),
    ...card.outsiders.map((o) => ({ ...place(o.memory_bytes ?? 0), tone: "outside", name: nameOf(o), detail: bytes(o.memory_bytes ?? 0) })),
  ].filter((piece) => piece.size > 0);
}

/** @param {Card} card */
function drawing(card) {
  const slots = card.holders.every((holder) => !holder.slice || holder.slice.size) ? (card.slots ?? 0) : 0;
  const pieces = slots > 0 ? slices(card, slots) : shares(card);
  // The list below it says the same, for keyboards and screen readers.
  return h("div.die", { "aria-hidden": "true", class: card.state },
    h("div.slots", null, Array.from({ length: slots }, () => h("i"))),
    pieces.length === 0 && h("span.vacant", null, card.state === "free" ? `${bytes(card.usable_memory_bytes)} free` : WORDS[card.state]),
    pieces.map((p) => h(p.job ? "a.piece" : "span.piece", {
      class: p.tone, href: p.job && jobLink(p.job), tabindex: p.job && -1, title: dotted(p.name, p.detail), style: { left: pc(100 * p.start), width: pc(100 * p.size) },
    }, h("b.long", null, p.name), h("b.brief", null, p.job && `#${p.job}`), h("small", null, p.detail))));
}

/** @param {Card} card */
function occupants(card) {
  /** @type {Map<string, Holder[]>} */
  const alike = new Map();
  for (const holder of card.holders) {
    const key = `${holder.job} ${amountOf(holder, card)}`;
    alike.set(key, [...(alike.get(key) ?? []), holder]);
  }
  return h("ul.occupants", null,
    [...alike].map(([key, all]) => {
      const [holder] = all;
      const used = all.reduce((sum, one) => sum + (one.used_memory_bytes ?? 0), 0);
      return h("li", { key },
        h("i.swatch", { class: toneOf(holder) }),
        h("a.clip", { href: jobLink(holder.job), "data-row": true }, holder.name),
        h("span.muted.clip", null, dotted(`#${holder.job}`, holder.owner)),
        h("span.amount", null, dotted((all.length > 1 ? `${all.length} × ` : "") + amountOf(holder, card), used && `${bytes(used)} used`)));
    }),
    card.outsiders.map((o) => h("li", { key: `pid ${o.pid} ${o.slice}` },
      h("i.swatch.outside"), h("span.clip", null, nameOf(o)), h("span.muted.clip", null, dotted(o.user, "outside the queue", `pid ${o.pid}`)),
      h("span.amount", null, o.memory_bytes !== null && bytes(o.memory_bytes)))));
}

/**
 * @param {string} label
 * @param {string} text
 * @param {number} amount
 * @param {number} total
 */
export function gauge(label, text, amount, total) {
  return h("div.gauge", null, h("span.muted", null, label), h("span", null, text), meter(`${label}: ${text}`, total, [amount, "accent"]));
}

/** @param {Card} card */
export function cardView(card) {
  const { used_memory_bytes: used, utilization_percent: busy } = card;
  const word = card.state === "shared" && card.holders.some((holder) => holder.slice) ? "Sliced" : WORDS[card.state];
  return h("article.card", { key: card.uuid, "aria-label": `GPU ${card.index}` },
    h("header", null, h("h4.clip", null, h("span.muted", null, `GPU ${card.index}`), " ", card.model.replace(/^(NVIDIA|AMD) /, "")), h("span.tag", { class: card.state }, word)),
    drawing(card),
    occupants(card),
    card.note && (card.state === "failed" || card.outsiders.length === 0) && h("p.muted", null, `It ${card.note}.`),
    (used !== null || busy !== null) && h("div.gauges", null,
      busy !== null && gauge("Busy", `${busy}%`, busy, 100),
      used !== null && gauge("Memory", bytes(used), used, card.memory_bytes)));
}
