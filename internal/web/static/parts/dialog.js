// Asks before an action, and says how it went.

import { byId, h, render } from "../dom.js";

/**
 * @param {string} question
 * @param {string} detail
 * @param {string} yes
 * @returns {Promise<boolean>}
 */
export function confirm(question, detail, yes) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
  render(dialog, h("form", { method: "dialog", key: "confirm" },
    h("h2", { id: "dialog-title" }, question),
    h("p.muted", null, detail),
    h("div.actions", null, h("button", { value: "", autofocus: true }, "Go back"), h("button.primary", { value: "yes" }, yes))));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

let fading = 0;

/** @param {string} text */
export function announce(text) {
  byId("toast").textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => (byId("toast").textContent = ""), 8000);
}
