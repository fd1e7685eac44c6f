// A fine-tune's cost against its time, on each machine for rent.

import { get } from "../api.js";
import { h, render } from "../dom.js";
import { count, dotted, duration, number, short, usd } from "../format.js";
import { Live } from "../live.js";
import { choice, field, reporting, valuesOf } from "../parts/form.js";
import { empty, figures, notice, panel, pending, table } from "../parts/panel.js";
import { MARKETS, cardsOf, pricedOn, pricesHeading } from "../parts/prices.js";
import { frontier, scatter } from "../parts/scatter.js";
import { entitle, remember } from "../route.js";

/** @import {Estimate} from "../types.js" */

const METHODS = [["lora", "LoRA"], ["qlora", "QLoRA"], ["full", "Full"]];
const LENGTHS = [512, 1024, 2048, 4096, 8192, 16384, 32768].map((n) => [String(n), `${number(n)} tokens`]);
const FIRST_ROWS = 8;

/** @param {number} n */
const hours = (n) => duration(n < 0.1 ? n * 3600 : Math.round(n * 60) * 60);

/**
 * @param {number} low
 * @param {number} high
 */
const range = (low, high) => [low, high].map((n) => (low >= 100 ? short(n) : n.toFixed(low >= 10 ? 0 : 2))).join("–");

/** @param {import("../route.js").Page} page */
export function estimatesPage({ root, signal, query }) {
  entitle("Estimates");
  const first = valuesOf(query, { model: "Qwen/Qwen3-8B", method: "lora", millions: "100", seq_len: "2048", gpu: "", spot: "" });
  let asked = first;
  let every = false;
  /** @type {Estimate | undefined} */
  let pointed;
  const listeners = reporting(signal, 400, (values) => {
    remember((asked = values));
    estimates.refresh();
  });

  /** @type {Live<{models: string[]}>} */
  const models = new Live(signal, Infinity, (asking) => get("cost/models", {}, asking), draw);
  /** @type {Live<{estimates: Estimate[]}>} */
  const estimates = new Live(signal, Infinity, (asking) => {
    const { millions, ...rest } = asked;
    return get("cost", { ...rest, tokens: Math.round(Number(millions) * 1e6) || "" }, asking);
  }, draw);

  /** @param {Estimate | undefined} estimate */
  function point(estimate) {
    pointed = estimate;
    draw();
  }

  function draw() {
    const names = [...new Set([first.model, ...(models.value?.models ?? [])])].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    render(root, pricesHeading("estimates"),
      h("form.filters", listeners,
        choice("Model", "model", first.model, names.map((name) => [name])), choice("Method", "method", first.method, METHODS),
        field("Millions of tokens", { name: "millions", type: "number", min: 0, step: "any", value: first.millions }),
        choice("Sequence", "seq_len", first.seq_len, LENGTHS),
        field("GPU", { name: "gpu", value: first.gpu, placeholder: "any, or H100:8", "data-key": "/" }), choice("Market", "spot", first.spot, MARKETS)),
      h("div.stack", { "aria-busy": String(estimates.busy) }, estimates.value ? results(estimates.value.estimates) : pending(estimates)));
  }

  /** @param {Estimate[]} all */
  function results(all) {
    const fitting = all.filter((e) => e.fit === "fits");
    const [cheapest] = fitting;
    if (!cheapest) return [panel("Cost against time", null, empty("It fits none of these machines", "Try QLoRA, a shorter sequence, or more or larger cards."))];
    const fastest = fitting.find((e) => e.fastest) ?? cheapest;
    const best = frontier(fitting);
    const shown = pointed && fitting.includes(pointed) ? pointed : undefined;
    const describe = (/** @type {Estimate} */ e) => `${cardsOf(e)} at ${e.provider}`;
    const outlay = (/** @type {Estimate} */ e) => [usd(e.total_cost), " ", h("span.muted", null, `in ${hours(e.duration_hrs)}`)];
    const toggle = () => {
      every = !every;
      draw();
    };
    const rows = every ? fitting : fitting.filter((e, i) => i < FIRST_ROWS || best.includes(e));
    const doubts = [...new Set(rows.flatMap((e) => e.confidence_reasons))];
    const mark = (/** @type {Estimate} */ e) => dotted(e === cheapest && "Cheapest", e === fastest && "Fastest");
    return [
      figures(
        ["Cheapest", outlay(cheapest), describe(cheapest)],
        ["Fastest", outlay(fastest), describe(fastest)],
        ["Fits on", count(fitting.length, "machine"), `of ${number(all.length)}; ${pricedOn(fitting)}`]),
      panel("Cost against time", shown ? dotted(describe(shown), usd(shown.total_cost), hours(shown.duration_hrs)) : "lower and further left is better",
        scatter(fitting, { best, mark, pointed: shown, point })),
      panel("Estimates", fitting.length > FIRST_ROWS && h("button.small", { onclick: toggle }, every ? "Show the best" : `Show all ${fitting.length}`), table([
        { title: "Machine", kind: "main", cell: (e) => [
          h("span.named", null, h("b.clip", null, cardsOf(e)), mark(e) && h("span.tag.free.wide", null, mark(e))),
          h("small.clip", null, dotted(e.provider, `${usd(e.cost_per_hr)}/h`, e.confidence_reasons.length > 0 && "low confidence")),
        ] },
        { title: "Peak a card", kind: "number wide", cell: (e) => `${short(e.peak_mem_gib)} GiB` },
        { title: "Time", kind: "number", cell: (e) => [hours(e.duration_hrs), h("small", null, `${range(e.duration_hrs_low, e.duration_hrs_high)} h`)] },
        { title: "Cost", kind: "number", cell: (e) => [h("b", null, usd(e.total_cost)), h("small", null, `$${range(e.total_cost_low, e.total_cost_high)}`)] },
      ], rows, (e) => ({ tabindex: -1, "data-row": true, onfocus: () => point(e), onpointerenter: () => point(e) }))),
      doubts.length > 0 && notice("info", h("b", null, "Why some have low confidence"), h("p", null, `${doubts.join("; ")}.`)),
    ];
  }
}
