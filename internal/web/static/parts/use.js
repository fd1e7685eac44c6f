// What one task used over time.

import { h } from "../dom.js";
import { bytes, dotted, duration, number, short } from "../format.js";
import { chart, clock, linear, stretched } from "./chart.js";
import { empty, panel } from "./panel.js";

/** @import {Task} from "../types.js" */

/**
 * @param {string} title
 * @param {number[] | undefined} values one for each step
 * @param {number} step in seconds
 * @param {(value: number) => string} label
 * @param {number} least the axis reaches at least this far
 */
function line(title, values, step, label, least) {
  if (!values?.length) return "";
  const peak = Math.max(...values);
  const top = Math.max(peak, least);
  const x = clock(values.length * step, duration);
  const y = linear(top, label, label === bytes ? 1024 ** Math.floor(Math.log2(top) / 10) : 1, 2);
  const points = [[0, values[0]], ...values.map((value, i) => [(i + 0.5) * step, value]), [values.length * step, values[values.length - 1]]];
  const path = points.map(([at, value]) => `${x.at(at).toFixed(2)},${(100 - y.at(value)).toFixed(2)}`).join("L");
  return h("figure", null,
    h("figcaption", null, h("b", null, title), h("span.muted", null, `peak ${label(peak)}`)),
    chart(`${title} over time, with a peak of ${label(peak)}`, x, y, stretched(h("path.area", { d: `M0,100L${path}V100Z` }), h("path.line", { d: `M${path}` }))));
}

/**
 * @param {Task | undefined} task
 * @param {boolean} several
 */
export function useView(task, several) {
  const attempt = task?.attempts.at(-1);
  const s = attempt?.usage.series;
  const cards = attempt?.gpus.map((card) => `GPU ${card.index}${card.slice?.profile ? ` (${card.slice.profile})` : ""}`).join(", ");
  const pairs = [...Object.entries(task?.params ?? {}), ...Object.entries(attempt?.usage.metrics ?? {})];
  return panel("Use over time", dotted(several && task && `task ${number(task.task)}`, attempt && attempt.attempt > 1 && `attempt ${attempt.attempt}`, attempt?.worker, cards),
    pairs.length > 0 && h("p.pairs", null, pairs.map(([name, value]) => h("code", null, `${name}=${typeof value === "string" ? value : JSON.stringify(value)}`))),
    s ? h("div.use", null,
      line("GPU busy", s.gpu_utilization_percent, s.step_seconds, (n) => `${n}%`, 100),
      line("GPU memory", s.gpu_memory_bytes, s.step_seconds, bytes, 2 ** 20),
      line("CPUs", s.cpus, s.step_seconds, short, 1),
      line("Memory", s.memory_bytes, s.step_seconds, bytes, 2 ** 20))
      : empty("No readings", attempt ? "A task has them once it has run for a few seconds." : "It has not started."));
}
