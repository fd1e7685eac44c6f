// The farm: every card and who is on it, engines, rented machines and queues.

import { get } from "../api.js";
import { h, render } from "../dom.js";
import { ago, bytes, count, dotted, number, percent, short, usd } from "../format.js";
import { Live } from "../live.js";
import { cardView, gauge } from "../parts/card.js";
import { figures, heading, meter, notice, panel, pending, table } from "../parts/panel.js";
import { entitle, jobLink } from "../route.js";

/** @import {Fleet, Queue, Rented, Status, Worker} from "../types.js" */

/** @param {import("../route.js").Page} page */
export function farmPage({ root, signal }) {
  entitle("Farm");
  /** @type {Live<Status>} */
  const status = new Live(signal, 2000, (asking) => get("status", {}, asking), () => {
    const s = status.value;
    const fleets = s?.fleets ?? [];
    render(root, heading("Farm", s && dotted(count(fleets.length, "fleet"), `served from ${s.server.host}`)), !s ? pending(status) : h("div.stack", null,
      h("div.stack", null, s.warnings.map((warning) => notice("warn", warning)), summary(s)),
      fleets.filter((f) => f.workers.length > 0).map(fleetView),
      h("div.columns", { key: "lists" }, queuesView(s.queues ?? []), enginesView(fleets.filter((f) => f.workers.length === 0))),
      s.rented.length > 0 && rentedView(s.rented)));
  });
}

/**
 * @template T
 * @param {T[]} list
 * @param {(item: T) => number} amount
 */
const sum = (list, amount) => list.reduce((total, item) => total + amount(item), 0);

/** @param {Status} s */
function summary(s) {
  const queues = s.queues ?? [];
  const workers = (s.fleets ?? []).flatMap((f) => f.workers);
  const cards = workers.flatMap((w) => w.gpus);
  const held = sum(cards, (c) => c.reserved_memory_bytes) / sum(cards, (c) => c.usable_memory_bytes);
  const jobs = (/** @type {string} */ state, /** @type {number} */ n) => h("a", { href: `#/jobs?state=${state}` }, count(n, "job"));
  return figures(
    cards.length > 0
      ? ["Free cards", `${cards.filter((c) => c.state === "free").length} of ${cards.length}`, `${percent(held)} of GPU memory held`]
      : ["CPUs held", `${short(sum(workers, (w) => w.held_cpus))} of ${short(sum(workers, (w) => w.cpus))}`, "no cards"],
    ["Running", jobs("running", sum(queues, (q) => q.running_jobs)), count(sum(queues, (q) => q.running_tasks), "task")],
    ["Waiting", jobs("queued", sum(queues, (q) => q.queued_jobs)), `${count(sum(queues, (q) => q.queued_tasks), "task")} queued`],
    ["Renting", h("a", { href: "#/spend" }, `${usd(sum(s.rented, (m) => m.usd_per_hour))}/h`), count(s.rented.length, "machine")]);
}

/** @param {Fleet} fleet */
function fleetView(fleet) {
  return panel(`Fleet ${fleet.name}`, [fleet.drained && h("span.tag.outside", null, "Drained"), dotted(fleet.backend, fleet.pretend && "pretend cards")], fleet.workers.map(workerView));
}

/** @param {Worker} w */
function workerView(w) {
  return h("div.worker", { key: w.name },
    h("header", null,
      h("h3.clip", null, w.name, " ", w.drained && h("span.tag.outside", null, "Drained")),
      h("div.gauges", null,
        gauge("CPUs", `${short(w.held_cpus)} of ${short(w.cpus)}`, w.held_cpus, w.cpus),
        w.memory_bytes > 0 && gauge("Memory", `${short(w.held_memory_bytes / 2 ** 30)} of ${bytes(w.memory_bytes)}`, w.held_memory_bytes, w.memory_bytes))),
    w.unreachable && notice("warn", `It does not answer, and is shown as last seen: ${w.unreachable}`),
    w.gpus.length > 0 && h("div.cards", null, w.gpus.map(cardView)));
}

/** @param {Queue[]} queues */
function queuesView(queues) {
  return panel("Queues", null, table([
    { title: "Queue", kind: "main", cell: (q) => [h("b.clip", null, q.name), h("small.clip", null, q.fleets.join(" → "))] },
    { title: "Running", kind: "number", cell: (q) => [count(q.running_tasks, "task"), h("small", null, count(q.running_jobs, "job"))] },
    { title: "Waiting", kind: "number", cell: (q) => [count(q.queued_tasks, "task"), h("small", null, count(q.queued_jobs, "job"))] },
  ], queues, (q) => ({ key: q.name })));
}

/**
 * Fleets with no machine of croft's own to draw.
 * @param {Fleet[]} fleets
 */
function enginesView(fleets) {
  const running = (/** @type {Fleet} */ f) => f.allocations - f.pending_allocations;
  return fleets.length > 0 && panel("Other fleets", null, table([
    { title: "Fleet", kind: "main", cell: (f) => [h("b.clip", null, f.name), h("small.clip", null, dotted(f.backend, f.drained && "drained"))] },
    { title: "Slots", kind: "wide", cell: (f) => (f.slots ? meter(`${f.allocations} of ${f.slots} slots`, f.slots, [running(f), "running"], [f.pending_allocations, "queued"]) : "") },
    { title: "Running", kind: "number", cell: (f) => (f.slots ? `${number(running(f))} of ${number(f.slots)}` : number(running(f))) },
    { title: "Pending", kind: "number", cell: (f) => number(f.pending_allocations) },
  ], fleets, (f) => ({ key: f.name })));
}

/** @param {Rented[]} machines */
function rentedView(machines) {
  return panel("Rented machines", null, table([
    { title: "Machine", kind: "main", cell: (m) => [h("b.clip", null, m.kind), h("small.clip", { title: m.note }, dotted(m.fleet, m.name, m.note))] },
    { title: "State", cell: (m) => m.state },
    { title: "Jobs", kind: "wide", cell: (m) => (m.jobs ?? []).flatMap((id) => [h("a", { href: jobLink(id) }, id), " "]) },
    { title: "Deadline", kind: "wide", cell: (m) => [ago(m.deadline), h("small", null, m.unattended ? "may not end itself" : "then ends itself")] },
    { title: "Cost", kind: "number", cell: (m) => [usd(m.cost_usd), h("small", null, `${usd(m.usd_per_hour)}/h`)] },
  ], machines, (m) => ({ key: m.name })));
}
