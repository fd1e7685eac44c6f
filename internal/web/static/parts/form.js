// Controls, whose values live in the page's form.

import { h } from "../dom.js";

/** @import {Props} from "../dom.js" */

/**
 * @param {string} label
 * @param {Props} props
 */
export function field(label, props) {
  return h("label.field", null, h("span", null, label), h("input", { autocomplete: "off", spellcheck: "false", autocapitalize: "off", ...props }));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string} chosen
 * @param {string[][]} options each a value and its text
 */
export function choice(label, name, chosen, options) {
  return h("label.field", null, h("span", null, label),
    h("select", { name }, options.map(([value, text]) => h("option", { key: value, value, selected: value === chosen }, text ?? value))));
}

/**
 * Radio buttons in one strip.
 * @param {string} label
 * @param {string} name
 * @param {string} chosen
 * @param {string[][]} options each a value and its text
 */
export function segments(label, name, chosen, options) {
  return h("div.segments", { role: "radiogroup", "aria-label": label },
    options.map(([value, text]) => h("label", null, h("input", { type: "radio", name, value, checked: value === chosen }), h("span", null, text))));
}

/**
 * The properties of a form that reports its values once typing pauses.
 * @param {AbortSignal} page
 * @param {number} pause in milliseconds
 * @param {(values: Record<string, string>) => void} changed
 * @returns {Props}
 */
export function reporting(page, pause, changed) {
  let timer = 0;
  /** @param {Event} event */
  const listen = (event) => {
    const form = /** @type {HTMLFormElement} */ (event.currentTarget);
    if (event.type === "submit") event.preventDefault();
    clearTimeout(timer);
    const report = () => page.aborted || changed(Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()])));
    timer = setTimeout(report, event instanceof InputEvent ? pause : 0);
  };
  return { oninput: listen, onsubmit: listen };
}

/**
 * A form's first values: those of the address, or else the defaults.
 * @param {URLSearchParams} query
 * @param {Record<string, string>} defaults
 */
export function valuesOf(query, defaults) {
  return Object.fromEntries(Object.entries(defaults).map(([name, value]) => [name, query.get(name) ?? value]));
}
