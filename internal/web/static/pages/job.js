// One job: why it waits, what it prints, when its tasks ran and what they used.

import { call, get, messageOf } from "../api.js";
import { h, render } from "../dom.js";
import { ago, between, bytes, capital, count, dotted, duration, moment, number, request, short, usd } from "../format.js";
import { Live } from "../live.js";
import { announce, confirm } from "../parts/dialog.js";
import { Log } from "../parts/log.js";
import { empty, figures, heading, meter, notice, panel, pending, table } from "../parts/panel.js";
import { countsMeter, countsText, stateBadge } from "../parts/state.js";
import { timelineView } from "../parts/timeline.js";
import { useView } from "../parts/use.js";
import { entitle, jobLink, remember } from "../route.js";

/** @import {Band, Job, State, Task, Wait} from "../types.js" */
/** @typedef {{job: Job, bands: Band[], task?: Task}} Loaded `task` is the chosen one, or else the one of most interest */

/** @param {{state: State}} of */
const over = ({ state }) => state !== "queued" && state !== "running";

/** @param {import("../route.js").Page} page */
export function jobPage({ root, signal, rest, query }) {
  entitle("Job");
  /** @type {{from: number, to: number}[]} the ranges that the timeline has been narrowed to */
  let zooms = [];
  let chosen = /^\d+$/.test(query.get("task") ?? "") ? Number(query.get("task")) : undefined;
  const log = new Log(signal, draw);

  /** @type {Live<Loaded>} */
  const live = new Live(signal, 1500, async (asking) => {
    /** @type {Job} */
    const job = await get(`jobs/${live.value?.job.id ?? encodeURIComponent(rest)}`, {}, asking);
    if (job.redacted) return { job, bands: [] };
    /** @type {{bands: Band[]}} */
    const { bands } = await get(`jobs/${job.id}/timeline`, zooms.at(-1), asking);
    const state = chosen === undefined ? /** @type {const} */ (["running", "failed"]).find((s) => job.tasks[s] > 0) : undefined;
    const from = chosen ?? (state && bands.find((band) => band.tasks[state] > 0)?.from);
    /** @type {{tasks: Task[]}} */
    const { tasks } = await get(`jobs/${job.id}/tasks`, { state, from, limit: 1 }, asking);
    if (!asking.aborted) log.show(job.id, tasks[0] && chosen, over((chosen !== undefined && tasks[0]) || job), job.tasks.total > 1, job.usage.wall_seconds);
    return { job, bands, task: tasks[0] };
  }, draw);

  /** @param {number | undefined} task */
  function choose(task) {
    chosen = task;
    remember({ task });
    live.refresh();
  }

  /** @param {typeof zooms} ranges */
  function zoom(ranges) {
    zooms = ranges;
    live.refresh();
  }

  /**
   * @param {Job} job
   * @param {"cancel" | "retry"} verb
   * @param {string} detail
   * @param {string} done
   */
  async function act(job, verb, detail, done) {
    if (!(await confirm(`${capital(verb)} ${job.name}?`, detail, `${capital(verb)} the job`))) return;
    announce(await call("POST", `/v1/jobs/${job.id}/${verb}`, { body: {} }).then(() => `Job ${job.id} ${done}.`, messageOf));
    live.refresh();
  }

  /** @param {Job} job */
  function actions(job) {
    const unsuccessful = job.tasks.failed + job.tasks.cancelled;
    const retry = () => act(job, "retry", `${count(unsuccessful, "task")} that did not succeed will be queued again, with the same request.`, "is queued again");
    const cancel = () => act(job, "cancel", `${count(job.tasks.running, "running task")} will be stopped, and ${number(job.tasks.queued)} queued will not start.`, "is being cancelled");
    return !job.redacted && [
      !job.shell && (job.tasks.failed > 0 || job.state === "cancelled") && h("button.primary", { id: "retry", "data-key": "r", onclick: retry }, "Retry"),
      !over(job) && h("button.danger", { id: "cancel", "data-key": "c", onclick: cancel }, "Cancel"),
    ];
  }

  function draw() {
    const back = h("a.back", { href: "#/jobs" }, "← Jobs");
    if (!live.value) return render(root, back, pending(live));
    const { job, bands, task } = live.value;
    const several = job.tasks.total > 1;
    entitle(job.name);
    render(root, back,
      heading([h("span.name", null, job.name), " ", stateBadge(job)],
        dotted(`#${job.id}`, job.owner, `queue ${job.queue}`, job.fleet && `fleet ${job.fleet}`, `submitted ${ago(job.submitted_at)}`), actions(job)),
      h("div.stack", null,
        job.cause && notice(job.state === "failed" ? "bad" : "info", h("b", null, causeOf(job.cause)), h("p", null, capital(job.message ?? ""))),
        h("div.stack", null, (job.waiting ?? []).slice(0, 5).map((wait) => waitView(wait, several)), summary(job)),
        job.redacted
          ? panel("Details", null, empty(`This job is ${job.owner}’s`, "Its command, output and tasks need the rights of its owner or of an administrator."))
          : h("div.split", null,
            h("div.stack", null, log.view(chosen !== undefined && several && h("button.small", { onclick: () => choose(undefined) }, "All tasks")), useView(task, several)),
            h("div.stack", null, timelineView(bands, { chosen, choose, zooms, zoom }), stepsView(job), facts(job)))));
    log.settle();
  }
}

/** @param {string} cause */
function causeOf(cause) {
  return cause === "exit" ? "A task ended with an error" : `Cause: ${cause.replace("gpu", "GPU").replaceAll("_", " ")}`;
}

/**
 * @param {Wait} wait
 * @param {boolean} several
 */
function waitView(wait, several) {
  return notice("info",
    h("b", null, several ? `Why ${count(wait.tasks, "task")} ${wait.tasks === 1 ? "waits" : "wait"}` : "Why it waits"),
    h("p", null, capital(wait.message)),
    h("p.muted", null,
      dotted(wait.jobs_ahead && `${count(wait.jobs_ahead, "job")} ahead`, wait.start_by && `starts by ${moment(wait.start_by)}`,
        wait.spill_at && `may go to ${wait.spill_to?.join(" or ")} ${ago(wait.spill_at)}`, wait.held_by && "held by"),
      (wait.held_by ?? []).slice(0, 12).map((id) => [" ", h("a", { href: jobLink(id) }, `#${id}`)])));
}

/** @param {Job} job */
function summary(job) {
  const { tasks, usage, progress } = job;
  const left = job.time_left_seconds;
  return figures(
    tasks.total > 1
      ? ["Tasks ended", `${number(tasks.succeeded + tasks.failed + tasks.cancelled)} of ${number(tasks.total)}`, [countsMeter(tasks), countsText(tasks)]]
      : progress !== null && ["Progress", `${Math.round(progress)}%`, [meter(`${Math.round(progress)}% done`, 100, [progress, job.state]), job.status]],
    job.started_at
      ? [over(job) ? "Took" : "Running for", duration(between(job.started_at, job.ended_at)), left ? `about ${duration(left)} left` : `after waiting ${duration(between(job.submitted_at, job.started_at))}`]
      : [over(job) ? "Waited" : "Waiting for", duration(between(job.submitted_at, job.ended_at))],
    ["Asks for", h("span.phrase", null, request(job.request)), job.request.time_seconds ? `for at most ${duration(job.request.time_seconds)}` : ""],
    ["Cost", usd(job.cost_usd), dotted(usage.cpu_seconds && `${duration(usage.cpu_seconds)} of CPU`, usage.peak_memory_bytes && `peak ${bytes(usage.peak_memory_bytes)}`)]);
}

/** @param {Job} job */
function stepsView({ steps }) {
  const most = 50;
  return steps && panel("Steps", steps.length > most && `the first ${most} of ${number(steps.length)}`, table([
    { title: "State", cell: stateBadge },
    { title: "Step", kind: "main", cell: (step) => [h("b.clip", null, step.name), step.depends_on && h("small.clip", null, `after ${step.depends_on.join(", ")}`)] },
    { title: "Succeeded", kind: "number", cell: (step) => `${number(step.tasks.succeeded)} of ${number(step.tasks.total)}` },
  ], steps.slice(0, most)));
}

/** @param {Job} job */
function facts(job) {
  const busy = job.usage.gpu?.utilization_percent;
  const rows = [
    ["Image", job.image], ["Status", job.tasks.total > 1 || job.progress === null ? job.status : ""],
    ["Submitted", moment(job.submitted_at)], ["Started", job.started_at && moment(job.started_at)], ["Ended", job.ended_at && moment(job.ended_at)],
    ["GPU peak", job.usage.gpu && bytes(job.usage.gpu.peak_memory_bytes)], ["GPU busy", typeof busy === "number" && `${short(busy)}%`],
  ];
  return panel("Details", null, h("div.body", null,
    h("pre.command", { tabindex: 0, role: "group", "aria-label": "Command" }, job.command),
    h("dl.facts", null, rows.map(([name, value]) => value && [h("dt", null, name), h("dd", null, value)]))));
}
