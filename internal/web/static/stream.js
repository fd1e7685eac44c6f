// Reads a job's output: lines of JSON, after each of which an output's bytes follow as they are.

import { Refusal, call } from "./api.js";

/**
 * @typedef {{task: number, attempt: number, stream: number, log: number, next: number, size: number}} Output
 * @typedef {{follow: boolean, task?: number, last_bytes: number, from?: Record<number, number>}} Ask
 */

/**
 * Resolves at the stream's end, and rejects if it is cut off.
 * @param {string} job
 * @param {Ask} body
 * @param {AbortSignal} signal
 * @param {(output: Output, data: Uint8Array) => void} use
 * @param {() => void} caughtUp is called when all that there was has been sent
 */
export async function readOutput(job, body, signal, use, caughtUp) {
  const reader = (await call("POST", `/v1/jobs/${job}/stream`, { body, signal })).body?.getReader();
  const decoder = new TextDecoder();
  let buffer = new Uint8Array(0);
  let ended = false;
  for (let read = await reader?.read(); read?.value; read = await reader?.read()) {
    const joined = new Uint8Array(buffer.length + read.value.length);
    joined.set(buffer);
    joined.set(read.value, buffer.length);
    buffer = joined;
    for (let end = buffer.indexOf(10); end >= 0; end = buffer.indexOf(10)) {
      /** @type {{output?: Output, error?: string, end?: boolean}} */
      const frame = JSON.parse(decoder.decode(buffer.subarray(0, end)));
      const next = end + 1 + (frame.output?.size ?? 0);
      if (next > buffer.length) break;
      if (frame.error) throw new Refusal(frame.error, 500);
      if (frame.output) use(frame.output, buffer.subarray(end + 1, next));
      else caughtUp();
      ended ||= frame.end === true;
      buffer = buffer.subarray(next);
    }
  }
  if (!ended) throw new Error("the stream was cut off");
}
