// Starts the dashboard, and shows the page that the address names.

import { get, logOut, messageOf } from "./api.js";
import { byId, h, render } from "./dom.js";
import { listenForKeys, showShortcuts } from "./keys.js";
import { Live } from "./live.js";
import { estimatesPage } from "./pages/estimates.js";
import { farmPage } from "./pages/farm.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { offersPage } from "./pages/offers.js";
import { spendPage } from "./pages/spend.js";
import { announce } from "./parts/dialog.js";
import { empty, pending } from "./parts/panel.js";
import { entitle, here } from "./route.js";

/** @import {Page} from "./route.js" */
/** @import {Caller} from "./types.js" */

/** @type {Map<string, (page: Page) => void>} */
const PAGES = new Map([
  ["farm", farmPage],
  ["jobs", (page) => (page.rest ? jobPage(page) : jobsPage(page))],
  ["spend", spendPage],
  ["prices", (page) => (page.rest === "offers" ? offersPage(page) : estimatesPage(page))],
]);

/** @param {Page} page */
function missingPage({ root }) {
  entitle("No such page");
  render(root, empty("There is no such page", h("a", { href: "#/farm" }, "Go to the farm")));
}

let leaving = new AbortController();

/** @param {Caller} me */
function show(me) {
  leaving.abort();
  leaving = new AbortController();
  const { name, rest, query } = here();
  for (const link of document.querySelectorAll("#pages a")) link.ariaCurrent = link.getAttribute("href") === `#/${name || "farm"}` ? "page" : null;
  // Each page has a root of its own, so that one which has been left can draw on nothing.
  const root = document.createElement("div");
  byId("page").replaceChildren(root);
  (PAGES.get(name || "farm") ?? missingPage)({ root, signal: leaving.signal, rest, query, me });
}

/** @type {Live<Caller>} */
const caller = new Live(new AbortController().signal, Infinity, (signal) => get("whoami", {}, signal), () => {
  const me = caller.value;
  if (!me) return render(byId("page"), pending(caller));
  render(byId("me"), h("strong", null, me.user), " ", h("span.muted", null, me.role));
  addEventListener("hashchange", () => {
    /** @type {HTMLDialogElement} */ (byId("dialog")).close();
    scrollTo(0, 0);
    byId("page").focus({ preventScroll: true });
    show(me);
  });
  show(me);
});

byId("skip").addEventListener("click", () => byId("page").focus());
byId("help").addEventListener("click", showShortcuts);
byId("logout").addEventListener("click", () => logOut().catch((error) => announce(messageOf(error))));
listenForKeys();
