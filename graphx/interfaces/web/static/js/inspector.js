// One node up close: its prompt, result, log and diff, and the way to its thread.

import { get } from "./api.js";
import { diffOf, replaceIfChanged } from "./diff.js";
import { h, redraw } from "./dom.js";
import { Log } from "./log.js";
import { linkTo } from "./place.js";
import { Guidance } from "./talking.js";
import { button, clock, command, empty, entries, fault, passage, pill, tabs } from "./widgets.js";
import { counted, quoted, stateName } from "./words.js";

const INPUT_NAMES = { command: "Command", verifier: "Command", function: "Call" };
const OPENERS = { codex: "codex resume", claude: "claude --resume", gemini: "gemini --resume", opencode: "opencode --session" };
const CHANGE_NOTHING = ["gate", "terminal", "llm"];

export class Inspector {
  #head = h("div.head");
  #tabs = h("div");
  #body = h("div.body", { role: "tabpanel" });
  element = h("section.card.inspector", { "aria-label": "Node", hidden: true }, this.#head, this.#tabs, this.#body);
  #path = null;
  // The reader's choices. Without them, the latest attempt and the tab that says most are shown.
  #attempt = null;
  #tab = null;
  #log = null;
  #requests = 0;

  constructor(run) {
    this.run = run;
    this.guidance = new Guidance(run);
    this.#head.after(this.guidance.element);
  }

  close() {
    this.#requests += 1;
    this.#log?.close();
  }

  async update(path, isPicked = this.isPicked) {
    const isNew = path !== this.#path;
    if (isNew) [this.#path, this.#attempt] = [path, null];
    this.isPicked = isPicked;
    const request = ++this.#requests;
    const node = path && (await get([this.run, "node"], { path, attempt: this.#attempt }).catch((error) => error));
    if (request !== this.#requests) return;
    this.element.hidden = !node;
    this.guidance.update(node);
    if (node && !(node instanceof Error)) this.#draw(node);
    else {
      redraw(this.#head, node?.message, () => node && fault(node));
      redraw(this.#tabs, null, () => null);
      this.#show(null, () => null);
    }
    if (isNew && isPicked) this.element.scrollIntoView({ block: "nearest" });
  }

  #draw(node) {
    const { path, attempt, type } = node;
    const names = {
      ...(node.input && { input: INPUT_NAMES[type] ?? "Prompt" }),
      result: "Result",
      ...(attempt && { log: "Log" }),
      ...(!CHANGE_NOTHING.includes(type) && node.startedAt && { diff: "Diff" }),
    };
    const usual = attempt && (!node.endedAt || node.error || type === "verifier") ? "log" : "result";
    const tab = this.#tab in names ? this.#tab : usual;
    redraw(this.#head, [{ ...node, value: null, input: null }, this.isPicked], () => this.#heading(node));
    redraw(this.#tabs, [names, tab], () => tabs("About the node", names, tab, (key) => this.#choose(key, this.#attempt)));
    if (tab === "input") this.#show([path, tab, node.input], () => passage(node.input));
    if (tab === "result") this.#show([path, tab, node.value, node.endedAt], () => result(node));
    // A log is read anew when its attempt ends, since that is when secrets in it are masked.
    if (tab === "log") this.#show([tab, attempt.attempt, attempt.status], () => (this.#log = new Log(this.run, path, attempt.number)).element);
    if (tab === "diff") {
      this.#show([path, tab], () => h("div"));
      const holder = this.#body.firstChild;
      if (!node.endedAt || holder.endedAt !== node.endedAt) diffOf(this.run, path).then((diff) => replaceIfChanged(holder, diff));
      holder.endedAt = node.endedAt;
    }
  }

  #show(data, draw) {
    redraw(this.#body, data, () => {
      this.#log?.close();
      return draw();
    });
  }

  #choose(tab, attempt) {
    [this.#tab, this.#attempt] = [tab, attempt];
    this.update(this.#path);
  }

  #heading({ path, type, status, passed, description, reason, startedAt, endedAt, tokens, cost, tries, attempt, thread, keptFrom, ...node }) {
    const facts = [type, clock(startedAt, endedAt), tokens > 0 && counted(tokens, "token"), cost, keptFrom && `kept from run ${keptFrom}`];
    const isLatest = !attempt || attempt.number === tries.at(-1).number;
    const error = (isLatest && node.error) || attempt?.error;
    const choice = ({ number, status: state }) => {
      const attributes = { "data-state": state, "aria-pressed": String(number === attempt.number), "aria-label": `Attempt ${number}: ${stateName(state)}` };
      return button(String(number), () => this.#choose(this.#tab, number === tries.at(-1).number ? null : number), "chip", attributes);
    };
    return [
      h("div.line", {},
        h("h2", {}, path),
        pill(status === "succeeded" && !passed ? "unpassed" : status),
        this.isPicked && h("a.button.quiet.close", { href: linkTo({ node: null }), title: "Follow the run again" }, "Close"),
      ),
      h("p.facts", {}, facts.filter(Boolean).map((fact, at) => [at > 0 && " · ", fact])),
      description && h("p", {}, description),
      reason && reason !== error?.message && h("p.reason", {}, reason),
      tries.length > 1 && h("div.tries", {}, "Attempt", tries.map(choice)),
      error && fault(error),
      thread && threadOpener(thread),
    ];
  }
}

function result({ value, endedAt }) {
  return value.length ? entries(value) : empty(endedAt ? "It has no value." : "It has no value yet.");
}

function threadOpener({ id, provider }) {
  if (!Object.hasOwn(OPENERS, provider)) return h("p.facts", {}, "Session ", h("code", {}, id));
  const link = provider === "codex" && h("a.button.plain", { href: `codex://threads/${encodeURIComponent(id)}` }, "Open in Codex");
  return h("div.thread", {}, command(`${OPENERS[provider]} ${quoted(id)}`), link);
}
