// The machines for rent that fit a request.

import { get } from "../api.js";
import { h, render } from "../dom.js";
import { count, dotted, short, usd } from "../format.js";
import { Live } from "../live.js";
import { choice, field, reporting, valuesOf } from "../parts/form.js";
import { empty, meter, panel, pending, table } from "../parts/panel.js";
import { MARKETS, cardsOf, dayOf, pricedOn, pricesHeading } from "../parts/prices.js";
import { entitle, remember } from "../route.js";

/** @typedef {{offers: import("../types.js").Offer[], more: boolean, miss?: string[]}} Offers */

/** @param {import("../route.js").Page} page */
export function offersPage({ root, signal, query }) {
  entitle("Offers");
  const first = valuesOf(query, { gpu: "", gpu_mem: "", cpus: "", memory: "", region: "", spot: "" });
  let asked = first;
  const listeners = reporting(signal, 400, (values) => {
    remember((asked = values));
    offers.refresh();
  });
  const text = (/** @type {string} */ label, /** @type {string} */ name, /** @type {string} */ placeholder) =>
    field(label, { name, placeholder, value: first[name], "data-key": name === "gpu" && "/" });

  /** @type {Live<Offers>} */
  const offers = new Live(signal, Infinity, (asking) => get("offers", { ...asked, limit: 50 }, asking), () => render(root,
    pricesHeading("offers"),
    h("form.filters", listeners,
      text("GPU", "gpu", "any, or H100:8"), text("GPU memory", "gpu_mem", "any, or 40GB"), text("CPUs", "cpus", "any"), text("Memory", "memory", "any"),
      text("Region", "region", "any, or eu"), choice("Market", "spot", first.spot, MARKETS)),
    h("div", { "aria-busy": String(offers.busy) }, offers.value ? list(offers.value) : pending(offers))));
}

/** @param {Offers} reply */
function list({ offers, more, miss }) {
  if (offers.length === 0) return panel("Offers", null, empty("No offer fits", (miss ?? []).map((line) => h("span.line", null, line))));
  const dearest = offers[offers.length - 1].usd_per_hour;
  const gb = (/** @type {number | null} */ n) => (n ? `${short(n)} GB` : "–");
  return panel("Offers", dotted(more ? `the cheapest ${offers.length}` : count(offers.length, "machine"), pricedOn(offers)), table([
    { title: "Machine", kind: "main", cell: (o) => [h("b.clip", null, cardsOf(o)), h("small.clip", null, dotted(o.provider, o.tier, o.instance_type))] },
    { title: "Cheapest in", kind: "wide", cell: (o) => h("span.clip", null, o.region || "–") },
    { title: "Each card", kind: "number", cell: (o) => gb(o.gpu_memory_gb) },
    { title: "CPUs", kind: "number wide", cell: (o) => (o.cpus ? short(o.cpus) : "–") },
    { title: "Memory", kind: "number wide", cell: (o) => gb(o.memory_gb) },
    { title: "As of", kind: "number wide wider", cell: (o) => h("span.muted", null, dayOf(o)) },
    { title: "An hour", kind: "number", cell: (o) => [h("b", null, usd(o.usd_per_hour)), meter(`${usd(o.usd_per_hour)} an hour`, dearest, [o.usd_per_hour, "accent"])] },
  ], offers));
}
