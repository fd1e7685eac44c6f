// Calls the server. The session's key goes in a header: a cookie would also be sent to, and from, other ports of this host.

const KEY = "croft.session";

/** The server answered, and said no. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @typedef {Record<string, string | number | undefined>} Query */

/**
 * Leaves out what is empty.
 * @param {Query} query
 */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  return given.length > 0 ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/**
 * @param {string} method
 * @param {string} path
 * @param {{body?: object, signal?: AbortSignal}} [options]
 */
export async function call(method, path, { body, signal } = {}) {
  const key = localStorage.getItem(KEY);
  if (!key) return leave();
  const reply = await fetch(path, { method, signal, headers: { "Croft-Session": key, "Content-Type": "application/json" }, body: body && JSON.stringify(body) });
  if (reply.status === 401) return localStorage.getItem(KEY) === key ? leave() : Promise.reject(new Error("another tab has logged in"));
  if (reply.ok) return reply;
  /** @type {{error?: string}} */
  const problem = await reply.json().catch(() => ({}));
  throw new Refusal(problem.error ?? `the server answered ${reply.status}`, reply.status);
}

/**
 * @template T
 * @param {string} path
 * @param {Query} [query]
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export async function get(path, query = {}, signal) {
  return (await call("GET", `/v1/${path}${queryString(query)}`, { signal })).json();
}

export async function logOut() {
  await call("DELETE", "/session");
  await leave();
}

/**
 * Goes to the login page, which comes back to the same place.
 * @returns {Promise<never>}
 */
function leave() {
  localStorage.removeItem(KEY);
  location.replace(`/login${location.hash}`);
  return new Promise(() => {});
}

/** @param {unknown} error */
export function messageOf(error) {
  const text = error instanceof Refusal ? error.message : "the server does not answer";
  return text.charAt(0).toUpperCase() + text.slice(1);
}
