// The plot of dollars against hours.

import { h } from "../dom.js";
import { number, short, usd } from "../format.js";
import { chart, logarithmic, pc, stretched } from "./chart.js";
import { cardsOf } from "./prices.js";

/** @import {Estimate} from "../types.js" */

/**
 * Those that no other beats on both cost and time.
 * @param {Estimate[]} estimates cheapest first
 */
export function frontier(estimates) {
  let quickest = Infinity;
  return estimates.filter((e) => e.duration_hrs < quickest && (quickest = e.duration_hrs));
}

/**
 * @param {Estimate[]} estimates
 * @param {{best: Estimate[], mark: (e: Estimate) => string, pointed?: Estimate, point: (e?: Estimate) => void}} how `mark` labels a few
 */
export function scatter(estimates, { best, mark, pointed, point }) {
  // A machine of your own may cost nothing, which has no logarithm: it is drawn at the foot.
  const paid = estimates.map((e) => e.total_cost).filter(Boolean);
  const x = logarithmic(estimates.map((e) => e.duration_hrs), (n) => `${short(n)} h`);
  const y = logarithmic(paid.length > 0 ? paid : [1], (n) => (n < 1 ? usd(n) : `$${number(n)}`));
  const within = (/** @type {number} */ n) => Math.min(100, Math.max(0, n));
  const across = (/** @type {number} */ hours) => within(x.at(hours));
  const down = (/** @type {number} */ cost) => within(100 - y.at(cost));
  const at = (/** @type {Estimate} */ e) => ({ cx: pc(across(e.duration_hrs)), cy: pc(down(e.total_cost)) });

  /** @param {Estimate} e */
  function label(e) {
    const left = across(e.duration_hrs);
    const text = { x: pc(left), y: pc(down(e.total_cost)), "text-anchor": left > 70 ? "end" : left < 30 ? "start" : "middle" };
    return h("g", null, h("circle.ring", { ...at(e), r: 9 }), h("text.label", { ...text, dx: e.fastest ? 14 : 0, dy: e.fastest ? -10 : 25 }, `${mark(e)}: ${cardsOf(e)}`));
  }

  return h("div.scatter", null,
    chart(`Cost against time for ${estimates.length} machines; the table below has the figures`, x, y,
      stretched(h("path.frontier", { d: `M${best.map((e) => `${across(e.duration_hrs)},${down(e.total_cost)}`).join("L")}` })),
      h("g", null, [...estimates.filter((e) => !best.includes(e)), ...best].map((e) => h("circle.dot", {
        ...at(e), r: best.includes(e) ? 5.5 : 4, class: best.includes(e) && "best", onpointerenter: () => point(e),
      }, h("title", null, `${cardsOf(e)} at ${e.provider}`)))),
      h("g.pointed", null, pointed && [
        h("line", { x1: pc(across(pointed.duration_hrs_low)), x2: pc(across(pointed.duration_hrs_high)), y1: pc(down(pointed.total_cost_low)), y2: pc(down(pointed.total_cost_high)) }),
        h("circle", { ...at(pointed), r: 6 }),
      ]),
      h("g.marks", null, estimates.filter(mark).map(label))),
    h("p.legend", null, h("span", null, h("i.best"), "nothing is both cheaper and faster"), h("span", null, h("i"), "other machines"), h("span", null, "both axes are logarithmic")));
}
