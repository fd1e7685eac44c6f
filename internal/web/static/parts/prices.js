// What the two pages of prices share.

import { h } from "../dom.js";
import { heading } from "./panel.js";

/** @param {"estimates" | "offers"} current */
export function pricesHeading(current) {
  const tab = (/** @type {string} */ name, /** @type {string} */ href, /** @type {string} */ text) => h("a", { href, "aria-current": name === current && "page" }, text);
  return heading("Prices", current === "offers" ? "Machines for rent that fit a request" : "What a fine-tune would cost, and take, on each machine for rent",
    h("nav.segments", { "aria-label": "Prices" }, tab("estimates", "#/prices", "Estimates"), tab("offers", "#/prices/offers", "Offers")));
}

/** @param {{gpu: string, gpu_count: number}} machine */
export const cardsOf = ({ gpu, gpu_count }) => `${gpu_count} × ${gpu}`;

/**
 * CoreWeave's classic list has no date of its own.
 * @param {{as_of: string, tier?: string}} row
 */
export const dayOf = (row) => (row.tier === "classic" ? "undated" : row.as_of);

/** @param {{as_of: string, tier?: string}[]} rows */
export function pricedOn(rows) {
  const days = [...new Set(rows.map(dayOf))].filter((day) => day !== "undated").sort();
  if (days.length === 0) return "undated prices";
  return days.length > 1 ? `prices from ${days[0]} to ${days.at(-1)}` : `prices of ${days[0]}`;
}

export const MARKETS = [["", "On demand"], ["true", "Spot"]];
