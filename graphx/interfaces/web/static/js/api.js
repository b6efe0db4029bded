// Requests to the server, and asking again while the page is in view.

const token = new URLSearchParams(location.search).get("token");
const HIDDEN_SECONDS = 15;

export class Refusal extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

async function request(path, options) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(`/api/runs${path}`, { ...options, headers }).catch(() => {
    throw new Refusal({ code: "offline", message: "`graphx ui` is not answering, so this page may be out of date" });
  });
  if (response.ok) return response.json();
  const unexplained = { code: "internal", message: `the server answered ${response.status}; see its terminal` };
  throw new Refusal((await response.json().catch(() => ({}))).error ?? unexplained);
}

const pathOf = (parts) => parts.map((part) => `/${encodeURIComponent(part)}`).join("");

/** `get([run, "log"], {path})` */
export function get(parts, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  return request(`${pathOf(parts)}?${new URLSearchParams(given)}`);
}

export function post(parts, body = {}) {
  return request(pathOf(parts), { method: "POST", body: JSON.stringify(body) });
}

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
