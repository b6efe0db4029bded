// Requests to the server, and asking again while the page is in view.

const HIDDEN_SECONDS = 15;

export class Refusal extends Error {
  constructor({ code, message, fields }) {
    super(message);
    Object.assign(this, { code, fields });
  }
}

// Browsers keep this storage apart for each port, and share it between the page's tabs.
export const TOKEN = "token";

async function request(path, options, token = localStorage.getItem(TOKEN)) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(token)}`, "Content-Type": "application/json" };
  const offline = () => {
    throw new Refusal({ code: "offline", message: "`graphx ui` is not answering, so this page may be out of date" });
  };
  const response = await fetch(`/api${path}`, { ...options, headers }).catch(offline);
  if (response.ok) return response.json().catch(offline);
  const unexplained = { code: "internal", message: `the server answered ${response.status}; see its terminal` };
  throw new Refusal((await response.json().catch(() => ({}))).error ?? unexplained);
}

const queryOf = (query) => new URLSearchParams(Object.entries(query).filter(([, value]) => value !== null && value !== undefined));
const pathOf = (parts) => ["runs", ...parts].map((part) => `/${encodeURIComponent(part)}`).join("");

/** `get([run, "log"], {path})` */
export function get(parts, query = {}) {
  return request(`${pathOf(parts)}?${queryOf(query)}`);
}

export function post(parts, body = {}) {
  return request(pathOf(parts), { method: "POST", body: JSON.stringify(body) });
}

export const getNeeds = (token) => request("/needs", {}, token);

/** Calls `task` again and again, never twice at once. It returns the seconds to wait, or null for no repeat. */
export class Poller {
  #task;
  #timer;
  #busy = false;
  #again = false;
  #life = new AbortController();

  constructor(task) {
    this.#task = task;
    document.addEventListener("visibilitychange", () => document.hidden || this.now(), this.#life);
  }

  async now() {
    clearTimeout(this.#timer);
    this.#again = this.#busy;
    if (this.#busy || this.#life.signal.aborted) return;
    this.#busy = true;
    const began = performance.now();
    let seconds = null;
    try {
      seconds = await this.#task();
    } finally {
      this.#busy = false;
    }
    if (this.#again) return this.now();
    if (seconds === null) return;
    // A large run is asked less often, so that watching it leaves the machine to its work.
    const rest = Math.min(10000, 4 * (performance.now() - began));
    this.#timer = setTimeout(() => this.now(), Math.max(rest, 1000 * (document.hidden ? HIDDEN_SECONDS : seconds)));
  }

  stop() {
    this.#life.abort();
    clearTimeout(this.#timer);
  }
}
