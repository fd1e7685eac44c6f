// The pieces that pages are laid out with.

import { h } from "../dom.js";

/** @import {Child, Props} from "../dom.js" */

/**
 * @param {Child} title
 * @param {Child} [detail]
 * @param {Child[]} actions
 */
export function heading(title, detail, ...actions) {
  return h("header.heading", null, h("div", null, h("h1", null, title), h("p.muted", null, detail)), h("div.actions", null, ...actions));
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} body
 */
export function panel(title, aside, ...body) {
  return h("section.panel", { key: title, "aria-label": title }, h("header", null, h("h2", null, title), h("div.aside", null, aside)), ...body);
}

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export function empty(title, ...advice) {
  return h("div.empty", null, h("strong", null, title), h("p", null, ...advice));
}

/**
 * @param {"warn" | "bad" | "info"} tone
 * @param {Child[]} body
 */
export function notice(tone, ...body) {
  return h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : null }, h("span.sign", { "aria-hidden": "true" }, tone === "info" ? "i" : "!"), h("div", null, ...body));
}

/**
 * Stands in for what has not loaded.
 * @param {{error: string}} live
 */
export function pending({ error }) {
  return error ? notice("bad", error) : h("div.loading", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));
}

/** @param {([label: string, figure: Child, detail?: Child] | false)[]} items */
export function figures(...items) {
  return h("dl.figures", null, items.map((item) => item && h("div", null, h("dt", null, item[0]), h("dd.figure", null, item[1]), h("dd.muted", null, item[2]))));
}

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => Child} cell
 * @property {string} [kind] classes: `number` aligns right, `wide` is left out on a phone, and `main` takes the spare room
 */

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {T[]} rows
 * @param {(row: T) => Props} [props]
 */
export function table(columns, rows, props) {
  return h("table", null,
    h("thead", null, h("tr", null, columns.map((c) => h("th", { scope: "col", class: c.kind }, c.title)))),
    h("tbody", null, rows.map((row) => h("tr", props?.(row), columns.map((c) => h("td", { class: c.kind }, c.cell(row)))))));
}

/**
 * A bar of parts that are drawn to scale. The label says the same in words.
 * @param {string} label
 * @param {number} total
 * @param {[amount: number, tone: string][]} parts
 */
export function meter(label, total, ...parts) {
  return h("span.meter", { role: "img", "aria-label": label, title: label },
    parts.map(([amount, tone]) => amount > 0 && h("i", { class: tone, style: { width: `${Math.min(100, (100 * amount) / total)}%` } })));
}
