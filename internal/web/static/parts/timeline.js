// When a job's tasks ran. A row is a task, or a band of them that opens into smaller ones.

import { h } from "../dom.js";
import { between, duration, number } from "../format.js";
import { clock, pc } from "./chart.js";
import { panel } from "./panel.js";
import { STATES, countsText, stateIcon } from "./state.js";

/** @import {Band, Run, State} from "../types.js" */

/**
 * @typedef {object} Controls
 * @property {number | undefined} chosen
 * @property {(task: number | undefined) => void} choose
 * @property {{from: number, to: number}[]} zooms
 * @property {(zooms: {from: number, to: number}[]) => void} zoom
 */

/** @type {State[]} the state that stands for a band is the first of these that it has */
const URGENCY = ["failed", "running", "queued", "cancelled", "succeeded"];

/**
 * @param {Band[]} bands
 * @param {Controls} controls
 */
export function timelineView(bands, { chosen, choose, zooms, zoom }) {
  const runs = bands.flatMap((band) => band.runs);
  const origin = runs.reduce((first, run) => (Date.parse(run.started_at) < Date.parse(first) ? run.started_at : first), runs[0]?.started_at ?? "");
  const x = clock(Math.max(0, ...runs.map((run) => between(origin, run.ended_at))), duration);

  /**
   * @param {Band} band
   * @param {Run} run
   */
  function bar(band, run) {
    const left = Math.min(99, x.at(between(origin, run.started_at)));
    const length = between(run.started_at, run.ended_at);
    const width = Math.max(1, x.at(length));
    const started = band.tasks.total - band.tasks.queued;
    // A band's bar is striped across by its tasks' states, which says nothing of when each ran.
    const parts = band.tasks.total === 1 ? [{ state: run.state, share: 1 }] : STATES.slice(0, -1).map((state) => ({ state, share: band.tasks[state] / Math.max(1, started) }));
    let y = 0;
    return parts.filter((part) => part.share > 0).map(({ state, share }) => {
      const top = Math.min(y, 0.85);
      y += share;
      return h("rect", { class: state, x: pc(left), width: pc(width), y: 3 + 14 * top, height: 14 * Math.max(0.15, share), rx: 2 }, h("title", null, `${state}, ${duration(length)}`));
    });
  }

  /** @param {Band} band */
  function row(band, /** @type {number} */ place) {
    const single = band.tasks.total === 1;
    const name = single ? number(band.from) : `${number(band.from)}–${number(band.to - 1)}`;
    const label = `${single ? "Task" : "Tasks"} ${name}: ${countsText(band.tasks)}`;
    const open = () => (single ? choose(band.from === chosen ? undefined : band.from) : zoom([...zooms, { from: band.from, to: band.to }]));
    return h("button.band", { key: place, "data-row": true, title: label, "aria-label": label, "aria-pressed": single && String(band.from === chosen), onclick: open },
      stateIcon(URGENCY.find((state) => band.tasks[state] > 0) ?? "queued"),
      h("span", null, name),
      h("svg.track", null, x.ticks.map((tick) => h("line", { x1: pc(x.at(tick)), x2: pc(x.at(tick)), y1: 0, y2: "100%" })), h("g", null, band.runs.flatMap((run) => bar(band, run)))));
  }

  const banded = bands.some((band) => band.tasks.total > 1);
  return panel("Timeline", [
    bands.length > 1 && (banded ? "open a band" : "choose a task"),
    zooms.length > 0 && h("button.small", { onclick: () => zoom(zooms.slice(0, -1)) }, "Zoom out"),
  ], h("div.timeline", null, bands.map(row),
    runs.length > 0 && h("svg.axis.ruler", { key: "ruler", "aria-hidden": "true" }, x.ticks.map((tick) => h("text", { x: pc(x.at(tick)), y: 14, "text-anchor": "middle" }, x.label(tick))))));
}
