// The list of jobs, which the server filters and pages.

import { get } from "../api.js";
import { h, render } from "../dom.js";
import { ago, between, capital, dotted, duration, moment, number, request } from "../format.js";
import { Live } from "../live.js";
import { choice, field, reporting, segments, valuesOf } from "../parts/form.js";
import { empty, heading, meter, pending, table } from "../parts/panel.js";
import { countsMeter, stateBadge } from "../parts/state.js";
import { entitle, jobLink, remember } from "../route.js";

/** @import {Found, Job} from "../types.js" */

const PAGE = 50;
const STATES = [["", "All"], ...["running", "queued", "succeeded", "failed", "cancelled"].map((state) => [state, capital(state)])];

/** @param {import("../route.js").Page} page */
export function jobsPage({ root, signal, query, me }) {
  entitle("Jobs");
  const first = valuesOf(query, { name: "", state: "", owner: "" });
  let filter = first;
  /** The id that each page so far lies below, this one's last. */
  let trail = query.getAll("before").slice(0, 1);
  let seeking = query.get("name") === "";

  /**
   * @param {Record<string, string>} values
   * @param {string[]} pages
   */
  function go(values, pages) {
    [filter, trail] = [values, pages];
    remember({ ...filter, before: trail.at(-1) });
    found.refresh();
    scrollTo(0, 0);
  }

  const listeners = reporting(signal, 120, (values) => go(values, []));

  /** @type {Live<Found>} */
  const found = new Live(signal, 2000, (asking) => get("search", { ...filter, before: trail.at(-1), limit: PAGE }, asking), () => {
    const owners = new Set([me.user, ...(found.value?.owners ?? []), first.owner].filter(Boolean));
    render(root,
      heading("Jobs", "Newest first"),
      h("form.filters", { role: "search", ...listeners },
        field("Name or id", { name: "name", type: "search", value: first.name, placeholder: "Search", maxlength: 256, "data-key": "/" }),
        choice("Owner", "owner", first.owner, [["", "Everyone"], ...[...owners].map((name) => [name, name === me.user ? `${name} (you)` : name])]),
        segments("State", "state", first.state, STATES)),
      found.value ? list(found.value) : pending(found));
    if (seeking) root.querySelector("input")?.focus();
    seeking = false;
  });

  /** @param {Found} page */
  function list({ jobs, more }) {
    const filtered = Object.values(filter).some(Boolean) || trail.length > 0;
    // Not `disabled`, which would take the focus from a button that has just been used.
    const turn = (/** @type {string} */ id, /** @type {string} */ label, /** @type {boolean} */ possible, /** @type {string[]} */ pages) =>
      h("button", { id, "aria-disabled": String(!possible), onclick: () => possible && !found.busy && go(filter, pages) }, label);
    return h("section.panel.jobs", { "aria-label": "Jobs", "aria-busy": String(found.busy) },
      jobs.length > 0 ? table(COLUMNS, jobs, (job) => ({ key: job.id }))
        : filtered ? empty("No job matches", "Try a shorter name, another state or another owner.")
        : empty("No jobs yet", "Start one with ", h("code", null, "croft submit --gpu 1 -- python train.py")),
      (more || trail.length > 0) && h("nav.pager", { "aria-label": "Pages of jobs" },
        turn("newer", "← Newer", trail.length > 0, trail.slice(0, -1)),
        turn("older", "Older →", more, [...trail, jobs.at(-1)?.id ?? ""])));
  }
}

/**
 * The one thing most worth knowing of a job.
 * @param {Job} job
 */
function remark(job) {
  if (job.state === "queued") return job.waiting?.[0]?.message;
  if (job.state === "failed") return job.message || job.cause?.replaceAll("_", " ");
  return (job.state === "running" && job.status) || job.command;
}

/** @param {Job} job */
function progress({ tasks, progress: done, state }) {
  if (tasks.total > 1) return [countsMeter(tasks), h("small", null, `${number(tasks.succeeded + tasks.failed + tasks.cancelled)} of ${number(tasks.total)}`)];
  return state === "running" && done !== null && [meter(`${Math.round(done)}% done`, 100, [done, "running"]), h("small", null, `${Math.round(done)}%`)];
}

/** @type {import("../parts/panel.js").Column<Job>[]} */
const COLUMNS = [
  { title: "State", kind: "state", cell: stateBadge },
  { title: "Job", kind: "main", cell: (job) => h("a.row", { href: jobLink(job.id), "data-row": true },
    h("span.named", null, h("b.clip", null, job.name), h("span.muted", null, `#${job.id}`)),
    h("small.clip", null, h("span.narrow", null, `${job.owner} · `), remark(job) || request(job.request))) },
  { title: "Owner", kind: "wide", cell: (job) => job.owner },
  { title: "Asks for", kind: "wide wider", cell: (job) => [h("span.clip", null, request(job.request)), h("small.clip", null, dotted(job.queue, job.fleet))] },
  { title: "Progress", kind: "wide", cell: progress },
  { title: "Time", kind: "number", cell: (job) => [
    job.started_at ? duration(between(job.started_at, job.ended_at)) : "–",
    h("small", { title: moment(job.submitted_at) }, ago(job.submitted_at)),
  ] },
];
