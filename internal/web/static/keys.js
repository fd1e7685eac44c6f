// Keyboard shortcuts. Each only does what a control on the page does.

import { byId, h, render } from "./dom.js";

const PAGES = /** @type {Record<string, string>} */ ({ f: "farm", j: "jobs", s: "spend", p: "prices" });
const OFF = "croft.shortcuts-off";

const LIST = [
  ["g f", "Go to the farm"], ["g j", "Go to jobs"], ["g s", "Go to spend"], ["g p", "Go to prices"],
  ["/", "Search jobs"], ["j", "Next row"], ["k", "Previous row"], ["Enter", "Open the row"],
  ["c", "Cancel this job"], ["r", "Retry this job"], ["Esc", "Close, or leave a field"], ["?", "Show this list"],
];

export function showShortcuts() {
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
  const toggle = () => (localStorage.getItem(OFF) ? localStorage.removeItem(OFF) : localStorage.setItem(OFF, "1"));
  render(dialog, h("form", { method: "dialog", key: "shortcuts" },
    h("h2", { id: "dialog-title" }, "Keyboard shortcuts"),
    h("dl.shortcuts", null, LIST.map(([keys, what]) => h("div", null, h("dt", null, what), h("dd", null, keys.split(" ").map((key) => h("kbd", null, key)))))),
    h("div.actions", null,
      h("label.check", null, h("input", { type: "checkbox", checked: !localStorage.getItem(OFF), onchange: toggle }), "Use shortcuts"),
      h("button", { autofocus: true }, "Close"))));
  dialog.showModal();
}

/** @param {number} by */
function step(by) {
  const rows = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-row]")]);
  const at = rows.findIndex((row) => row === document.activeElement);
  rows[at < 0 ? 0 : at + by]?.focus();
}

export function listenForKeys() {
  let previous = "";
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.key === "Shift" || document.querySelector("dialog[open]")) return;
    if (event.target instanceof HTMLElement && event.target.matches("input:not([type=checkbox], [type=radio]), select")) {
      if (event.key === "Escape") {
        event.preventDefault();
        byId("page").focus({ preventScroll: true });
      }
      return;
    }
    const chord = previous === "g" ? PAGES[event.key] : undefined;
    previous = event.key;
    const control = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
    if (event.key === "?") showShortcuts();
    else if (localStorage.getItem(OFF)) return;
    else if (chord) location.hash = `#/${chord}`;
    else if (control instanceof HTMLInputElement) control.select();
    else if (control instanceof HTMLElement) control.click();
    else if (event.key === "/") location.hash = "#/jobs?name=";
    else if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
    else return;
    if (control instanceof HTMLInputElement) control.focus();
    event.preventDefault();
  });
}
