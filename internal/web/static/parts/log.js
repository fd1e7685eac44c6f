// A job's output, as it is printed.

import { messageOf } from "../api.js";
import { h, render } from "../dom.js";
import { number } from "../format.js";
import { passes, rest } from "../live.js";
import { readOutput } from "../stream.js";
import { Terminal } from "../terminal.js";
import { panel } from "./panel.js";

/** How much of the end of a log is asked for, and of each when there may be many. */
const LAST_BYTES = 256 << 10;
const LAST_BYTES_OF_MANY = 32 << 10;
const PAINT_MS = 100;

export class Log {
  #terminal = new Terminal();
  #reading = new AbortController();
  #shown = { job: "", task: /** @type {number | undefined} */ (undefined), over: false, several: false, spent: 0 };
  #loaded = false;
  #ended = false;
  /** Set if there may be earlier output that was not sent. */
  #partial = false;
  #error = "";
  #following = true;
  /** Where it last scrolled itself to. */
  #top = 0;
  #painting = 0;

  /**
   * @param {AbortSignal} page
   * @param {() => void} draw draws the page, with this one's view in it
   */
  constructor(page, draw) {
    this.page = page;
    this.draw = draw;
  }

  /**
   * Starts on a job's or a task's output, unless that is what it has. A retry starts it again.
   * @param {string} job
   * @param {number | undefined} task
   * @param {boolean} over
   * @param {boolean} several whether the job has more tasks than one
   * @param {number} spent the time that its ended attempts took, which tells of a retry that came and went
   */
  show(job, task, over, several, spent) {
    const same = job === this.#shown.job && task === this.#shown.task;
    const retried = this.#ended && !this.#error && (!over || (this.#shown.over && task === undefined && spent !== this.#shown.spent));
    this.#shown = { job, task, over, several, spent };
    if (same && !retried) return;
    this.#reading.abort();
    this.#reading = new AbortController();
    [this.#loaded, this.#ended, this.#partial, this.#following, this.#error] = [false, false, false, true, ""];
    void this.#read(AbortSignal.any([this.page, this.#reading.signal]));
  }

  /** @param {AbortSignal} signal */
  async #read(signal) {
    const { job, task, over, several } = this.#shown;
    const last = several && task === undefined ? LAST_BYTES_OF_MANY : LAST_BYTES;
    // Only the output of a task that has ended can be had without reading its neighbours' too. That cannot be resumed.
    const follow = task === undefined || !over;
    /** @type {Record<number, number>} */
    const from = {};
    let size = 0;
    for (this.#terminal = new Terminal(); !signal.aborted && !this.#ended; await rest(1000, signal)) {
      if (!follow) this.#terminal = new Terminal();
      const hidden = new AbortController();
      document.addEventListener("visibilitychange", () => document.hidden && hidden.abort(), { signal: hidden.signal });
      const failure = await readOutput(job, { follow, task, last_bytes: last, from }, AbortSignal.any([signal, hidden.signal]), (output, data) => {
        from[output.log] = output.next;
        this.#partial ||= !this.#loaded && (follow ? output.next > last : (size += data.length) > last / 2);
        this.#terminal.write(output, data);
        this.#paintSoon();
      }, () => {
        this.#loaded = true;
        this.#paintSoon();
      }).then(() => undefined, (/** @type {unknown} */ error) => error);
      hidden.abort();
      if (signal.aborted) return;
      this.#ended = !failure || !passes(failure);
      this.#error = failure && this.#ended ? messageOf(failure) : "";
      this.draw();
    }
  }

  #paintSoon() {
    this.#painting ||= setTimeout(() => {
      this.#painting = 0;
      if (!this.page.aborted) this.settle();
    }, PAINT_MS);
  }

  /** Brings the lines up to date, once the view is on the page. While someone reads further up, they stay as they are. */
  settle() {
    const box = document.getElementById("log");
    if (!box || this.page.aborted || !this.#following) return;
    const { lines, trimmed } = this.#terminal;
    const { several, task, job } = this.#shown;
    const waiting = this.#ended ? "Nothing was printed." : this.#loaded ? "Nothing has been printed yet." : "Loading…";
    render(box,
      (trimmed || this.#partial) && h("div.remark", null, `Earlier output is left out; croft logs ${job} has it all.`),
      lines.map((line) => h("div", { key: line.id, "data-task": several && task === undefined && line.task }, line.text)),
      h("div.remark", { key: "last" }, this.#error || (lines.length === 0 && waiting)));
    box.scrollTop = this.#top = box.scrollHeight - box.clientHeight;
  }

  /** @param {boolean} following */
  #follow(following) {
    if (following === this.#following) return;
    this.#following = following;
    this.draw();
  }

  /** @param {import("../dom.js").Leaf} action */
  view(action) {
    const { task, several } = this.#shown;
    const scrolled = (/** @type {Event} */ event) => {
      const box = /** @type {HTMLElement} */ (event.currentTarget);
      if (box.scrollTop + box.clientHeight >= box.scrollHeight - 4) this.#follow(true);
      else if (box.scrollTop < this.#top - 4) this.#follow(false);
    };
    return panel("Output", [
      several && task !== undefined && `task ${number(task)}`,
      action,
      !this.#following ? h("button.small", { onclick: () => this.#follow(true) }, "↓ Latest") : !this.#ended && !this.#shown.over && h("span.pulse", null, "Live"),
    ], h("div", { id: "log", foreign: true, tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Output", onscroll: scrolled }));
  }
}
