// Spending: against each budget, over time, and by person, queue and fleet.

import { get } from "../api.js";
import { h, render } from "../dom.js";
import { count, dotted, duration, number, percent, short, usd } from "../format.js";
import { Live } from "../live.js";
import { chart, linear, pc } from "../parts/chart.js";
import { reporting, segments, valuesOf } from "../parts/form.js";
import { empty, figures, heading, meter, panel, pending, table } from "../parts/panel.js";
import { entitle, remember } from "../route.js";

/** @import {Point, Report, Row, Spending, Status} from "../types.js" */

const WINDOWS = [["24h", "24 hours"], ["7d", "7 days"], ["30d", "30 days"], ["365d", "Year"]];
const PERIODS = /** @type {Record<string, string>} */ ({ day: "today", month: "this month", total: "in all" });

/** @param {import("../route.js").Page} page */
export function spendPage({ root, signal, query }) {
  entitle("Spend");
  const first = valuesOf(query, { since: "30d" });
  let period = first;
  const listeners = reporting(signal, 0, (values) => {
    remember((period = values));
    report.refresh();
  });

  /** @type {Live<Status>} */
  const status = new Live(signal, 5000, (asking) => get("status", {}, asking), draw);
  /** @type {Live<Report>} */
  const report = new Live(signal, 30000, (asking) => get("report", period, asking), draw);

  function draw() {
    const r = report.value;
    render(root,
      heading("Spend", "What was rented, and the GPU time that was held", h("form", listeners, segments("Period", "since", first.since, WINDOWS))),
      h("div.stack", { "aria-busy": String(report.busy) },
        r ? figures(
          ["Spent", usd(r.total.cost_usd), "on rented machines"],
          ["GPU hours", short(r.total.gpu_hours), `and ${short(r.total.cpu_hours)} CPU hours`],
          ["Idle", r.total.idle_share === null ? "–" : percent(r.total.idle_share), r.total.idle_share === null ? "no card was measured" : "of measured GPU time"],
          ["Jobs", number(r.total.jobs), "ran in this period"]) : pending(report),
        panel("Budgets", null, status.value ? budgets(status.value) : pending(status)),
        r && h("div.columns", null, overTime("Dollars", r, (p) => p.cost_usd, usd, "Nothing was spent"), overTime("GPU hours", r, (p) => p.gpu_hours, short, "No card was held")),
        r && h("div.columns", null, breakdown("person", r.people), breakdown("queue", r.queues), breakdown("fleet", r.fleets))));
  }
}

/** @param {Status} s */
function budgets(s) {
  const jobs = new Map(s.rented.flatMap((m) => m.budgets ?? []).map((b) => [b.job, b]));
  const all = [
    ...(s.queues ?? []).map((q) => budget(`Queue ${q.name}`, q.spending)),
    ...(s.people ?? []).flatMap((p) => (p.queues ?? []).map((q) => budget(`${p.user} in ${q.queue}`, q.spending))),
    ...[...jobs.values()].map((b) => budget(`Job ${b.job}`, { ...b, reserved_usd: 0, budget: { usd: b.budget_usd, per: "total" } })),
  ].filter(Boolean);
  if (all.length > 0) return h("div.budgets", null, all);
  return empty("No budgets", "To rent machines, give a queue in farm.yaml one such as ", h("code", null, "budget: {usd: 200, per: month}"));
}

/**
 * @param {string} name
 * @param {Spending | undefined} spending
 */
function budget(name, spending) {
  if (!spending?.budget) return "";
  const { spent_usd: spent, reserved_usd: reserved, usd_per_hour: hourly, budget: { usd: limit, per } } = spending;
  const left = Math.max(0, limit - spent);
  const warning = left === 0 ? "Used up" : spent >= 0.8 * limit && "Nearly used";
  const text = `${usd(spent)} of ${usd(limit)} ${PERIODS[per] ?? per}`;
  return h("div.budget", { key: name },
    h("header", null, h("h3.clip", null, name, " ", warning && h("span.tag.outside", null, warning)), h("span", null, text)),
    meter(text, limit, [spent, warning ? "queued" : "accent"], [reserved, "reserved"]),
    h("small", null, dotted(`${usd(left)} left`, reserved && `${usd(reserved)} reserved`, hourly && `${usd(hourly)}/h now`, hourly && left && `lasts ${duration((3600 * left) / hourly)} at that rate`)));
}

/**
 * @param {string} title
 * @param {Report} report
 * @param {(point: Point) => number} amount
 * @param {(value: number) => string} label
 * @param {string} nothing
 */
function overTime(title, { series, step_seconds: step }, amount, label, nothing) {
  const points = series ?? [];
  const peak = Math.max(0, ...points.map(amount));
  if (peak === 0) return panel(title, null, empty(nothing, "in this period"));
  /** @type {Intl.DateTimeFormatOptions} */
  const day = { month: "short", day: "numeric" };
  /** @type {Intl.DateTimeFormatOptions} */
  const hour = { hour: "numeric", minute: "2-digit" };
  const when = (/** @type {number} */ i, form = points.length * step > 2 * 86400 ? day : hour) => new Date(points[i].at).toLocaleString(undefined, form);
  const x = { at: (/** @type {number} */ i) => (100 * (i + 0.5)) / points.length, ticks: [1, 3, 5].map((n) => Math.floor((n * points.length) / 6)), label: when };
  const y = linear(Math.max(peak, 0.04), label);
  const width = 76 / points.length;
  return panel(title, `each ${duration(step)}`, chart(`${title} over time, at most ${label(peak)} in ${duration(step)}`, x, y,
    points.map((point, i) => amount(point) > 0 && h("rect.bar", {
      x: pc(x.at(i) - width / 2), width: pc(width), y: pc(100 - y.at(amount(point))), height: pc(y.at(amount(point))), rx: 1.5,
    }, h("title", null, `${when(i, { ...day, ...hour })}: ${label(amount(point))}`)))));
}

/**
 * @param {"person" | "queue" | "fleet"} key
 * @param {Row[] | null} rows
 */
function breakdown(key, rows) {
  const most = Math.max(0, ...(rows ?? []).map((row) => row.gpu_hours));
  return panel(`By ${key}`, null, !rows?.length ? empty("Nothing ran", "in this period") : table([
    { title: "Name", kind: "main", cell: (row) => [
      h("b.clip", null, row[key] ?? "Kept ready"),
      h("small.clip", null, dotted(count(row.jobs, "job"), row.idle_share !== null && `${percent(row.idle_share)} idle`)),
    ] },
    { title: "GPU hours", kind: "number", cell: (row) => [short(row.gpu_hours), meter(`${short(row.gpu_hours)} GPU hours`, most, [row.gpu_hours, "accent"])] },
    { title: "Spent", kind: "number", cell: (row) => usd(row.cost_usd) },
  ], rows));
}
