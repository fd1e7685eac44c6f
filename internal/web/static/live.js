// Keeps a page's data fresh while its tab is in view.

import { Refusal, messageOf } from "./api.js";
import { byId } from "./dom.js";

const RETRY_MS = 2000;

/** @template T */
export class Live {
  /** @type {T | undefined} the latest that was loaded */
  value;
  /** Why the server refused the latest load, if it did. */
  error = "";
  /** Set from a refresh until its answer. */
  busy = true;
  #asking = new AbortController();

  /**
   * @param {AbortSignal} page ends it
   * @param {number} every milliseconds from one answer to the next request, or Infinity to ask once
   * @param {(signal: AbortSignal) => Promise<T>} load
   * @param {() => void} draw
   */
  constructor(page, every, load, draw) {
    this.page = page;
    this.every = every;
    this.load = load;
    this.draw = draw;
    queueMicrotask(() => this.refresh());
  }

  /** Loads now, in place of any request that is under way. */
  refresh() {
    this.#asking.abort();
    this.#asking = new AbortController();
    this.busy = true;
    this.draw();
    void this.#run(AbortSignal.any([this.page, this.#asking.signal]));
  }

  /** @param {AbortSignal} signal */
  async #run(signal) {
    while (!signal.aborted) {
      const outcome = await this.load(signal).then((value) => ({ value }), (/** @type {unknown} */ error) => ({ error }));
      if (signal.aborted) return;
      const away = "error" in outcome && passes(outcome.error);
      byId("offline").hidden = !away;
      if (!away) {
        this.value = "value" in outcome ? outcome.value : undefined;
        this.error = "error" in outcome ? messageOf(outcome.error) : "";
        this.busy = false;
        this.draw();
        if (this.every === Infinity) return;
      }
      await rest(away ? RETRY_MS : this.every, signal);
    }
  }
}

/**
 * Reports whether a failure is one that asking again may mend.
 * @param {unknown} error
 */
export function passes(error) {
  return !(error instanceof Refusal) || [429, 502, 503, 504].includes(error.status);
}

/**
 * Waits for a time, and then until the tab is in view.
 * @param {number} ms
 * @param {AbortSignal} signal
 */
export async function rest(ms, signal) {
  await new Promise((resolve) => setTimeout(resolve, ms));
  while (document.hidden && !signal.aborted) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}
