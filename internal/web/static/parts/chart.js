// Axes for charts. Marks are placed in percentages, so a chart fits any width with no measuring, and its text keeps its size.

import { h } from "../dom.js";

/** @import {Child} from "../dom.js" */

/** @typedef {{at: (value: number) => number, ticks: number[], label: (value: number) => string}} Scale `at` gives 0 to 100 */

const CLOCK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

/**
 * The least of 1, 2 or 5 times a power of ten that reaches a figure.
 * @param {number} figure
 */
function round(figure) {
  const power = 10 ** Math.floor(Math.log10(figure));
  return power * ([1, 2, 5].find((n) => n * power >= figure) ?? 10);
}

/**
 * @param {number} step
 * @param {number} top
 * @param {Scale["label"]} label
 * @returns {Scale}
 */
function stepped(step, top, label) {
  return { at: (value) => (100 * value) / top, ticks: Array.from({ length: Math.floor(top / step + 1e-9) + 1 }, (_, i) => i * step), label };
}

/**
 * From zero to a round number of units.
 * @param {number} most
 * @param {Scale["label"]} label
 */
export function linear(most, label, unit = 1, steps = 4) {
  const step = unit * round((most || unit) / unit / steps);
  return stepped(step, step * Math.max(1, Math.ceil(most / step)), label);
}

/**
 * From zero to so many seconds.
 * @param {number} seconds
 * @param {Scale["label"]} label
 */
export function clock(seconds, label) {
  const top = Math.max(seconds, 0.004);
  const step = top < 4 ? round(top / 4) : (CLOCK_STEPS.find((s) => s >= top / 4) ?? 86400 * round(top / 4 / 86400));
  return stepped(step, top, label);
}

/**
 * @param {number[]} values all above zero
 * @param {Scale["label"]} label
 * @returns {Scale}
 */
export function logarithmic(values, label) {
  const low = Math.log10(Math.min(...values) / 1.5);
  const high = Math.log10(Math.max(...values) * 1.5);
  const ticks = [];
  for (let power = Math.floor(low); power <= high; power++) {
    for (const n of high - low > 3.2 ? [1] : high - low > 1.8 ? [1, 3] : [1, 2, 5]) ticks.push(n * 10 ** power);
  }
  const at = (/** @type {number} */ value) => (100 * (Math.log10(value) - low)) / (high - low);
  return { at, ticks: ticks.filter((tick) => at(tick) >= 0 && at(tick) <= 100), label };
}

/** @param {number} n */
export const pc = (n) => `${n.toFixed(2)}%`;

/**
 * @param {string} description what the chart shows, for those who cannot see it
 * @param {Scale} x
 * @param {Scale} y
 * @param {Child[]} marks
 */
export function chart(description, x, y, ...marks) {
  return h("div.chart", null, h("svg", { role: "img", "aria-label": description },
    h("g.axis", null, y.ticks.map((tick) => [
      h("line", { x1: 0, x2: "100%", y1: pc(100 - y.at(tick)), y2: pc(100 - y.at(tick)) }),
      h("text", { x: -8, y: pc(100 - y.at(tick)), dy: 4, "text-anchor": "end" }, y.label(tick)),
    ])),
    h("g.axis", null, x.ticks.map((tick) => h("text", { x: pc(x.at(tick)), y: "100%", dy: 18, "text-anchor": "middle" }, x.label(tick)))),
    ...marks));
}

/**
 * A layer whose own coordinates run from 0 to 100 each way, for paths, which take no percentages.
 * @param {Child[]} paths
 */
export function stretched(...paths) {
  return h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, ...paths);
}
