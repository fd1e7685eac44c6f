// A state as a shape and a word, so that colour is never alone in telling it.

import { h } from "../dom.js";
import { capital, number } from "../format.js";
import { meter } from "./panel.js";

/** @import {Counts, State} from "../types.js" */

/** @type {State[]} */
export const STATES = ["succeeded", "failed", "cancelled", "running", "queued"];

/** @type {Record<State, string>} */
const SHAPES = {
  queued: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M8 5v3l2 1.5",
  running: "M5 3.5v9L12.5 8z",
  succeeded: "M3 8.5l3.5 3.5L13 4.5",
  failed: "M4 4l8 8M12 4l-8 8",
  cancelled: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M4 12l8-8",
};

/** @param {State} state */
export function stateIcon(state) {
  return h("svg.icon", { class: state, viewBox: "0 0 16 16", role: "img", "aria-label": state }, h("path", { d: SHAPES[state] }));
}

/** @param {{state: State, cancelling?: boolean}} of */
export function stateBadge({ state, cancelling }) {
  const word = cancelling && state !== "cancelled" ? "Cancelling" : capital(state);
  return h("span.badge", { class: state }, h("span", { "aria-hidden": "true" }, stateIcon(state)), h("span.word", null, word));
}

/** @param {Counts} tasks */
export function countsText(tasks) {
  return STATES.filter((state) => tasks[state] > 0).map((state) => `${number(tasks[state])} ${state}`).join(", ");
}

/** @param {Counts} tasks */
export function countsMeter(tasks) {
  return meter(countsText(tasks), tasks.total, ...STATES.slice(0, -1).map((state) => /** @type {[number, string]} */ ([tasks[state], `${state} tasks`])));
}
