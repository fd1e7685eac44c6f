// The address of a page is the URL's fragment, as in #/jobs?state=failed.

import { queryString } from "./api.js";

/**
 * @typedef {object} Page what a page is given
 * @property {HTMLElement} root
 * @property {AbortSignal} signal ends when the page is left
 * @property {string} rest the path after the page's name
 * @property {URLSearchParams} query
 * @property {import("./types.js").Caller} me
 */

export function here() {
  const [path, query = ""] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const [name, rest = ""] = path.split("/");
  return { name, rest, query: new URLSearchParams(query) };
}

/**
 * Notes a page's settings in its address, without loading it again.
 * @param {import("./api.js").Query} query
 */
export function remember(query) {
  history.replaceState(null, "", location.hash.split("?")[0] + queryString(query));
}

/** @param {string} id */
export const jobLink = (id) => `#/jobs/${encodeURIComponent(id)}`;

/** @param {string} name */
export function entitle(name) {
  document.title = `${name} · croft`;
}
