// Trades the link's code, a token, or the key of a session that is still open, for the dashboard.

const KEY = "croft.session";
const RESUMED = "croft.resumed";
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const problem = /** @type {HTMLElement} */ (document.getElementById("problem"));
const token = /** @type {HTMLInputElement} */ (document.getElementById("token"));

/** @param {{code: string} | {token: string} | {key: string}} credentials */
async function logIn(credentials) {
  try {
    const reply = await fetch("/session", { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(credentials) });
    /** @type {{key?: string, error?: string}} */
    const { key, error = "the login failed" } = await reply.json();
    if (key) {
      localStorage.setItem(KEY, key);
      history.replaceState(null, "", `/${location.hash}`);
      return location.reload();
    }
    if ("key" in credentials && reply.status === 401) localStorage.removeItem(KEY);
    problem.textContent = `${error.charAt(0).toUpperCase()}${error.slice(1).replaceAll("`", "")}.`;
  } catch {
    problem.textContent = "The server does not answer.";
  }
  main.ariaBusy = "false";
}

function start() {
  const code = /^#code=(\w+)$/.exec(location.hash)?.[1];
  const key = localStorage.getItem(KEY);
  // Without cookies, a session would be resumed over and over.
  const looping = Date.now() - Number(sessionStorage.getItem(RESUMED)) < 2000;
  if (code) history.replaceState(null, "", "/login");
  else if (!key) return;
  else if (looping) return void (problem.textContent = "The dashboard needs cookies.");
  else sessionStorage.setItem(RESUMED, String(Date.now()));
  main.ariaBusy = "true";
  void logIn(code ? { code } : { key: String(key) });
}

token.form?.addEventListener("submit", (event) => {
  event.preventDefault();
  void logIn({ token: token.value.trim() });
});
addEventListener("hashchange", start);
start();

export {};
