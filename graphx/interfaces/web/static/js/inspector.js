// One node up close, or one attempt of it: its prompt, result, log and diff, and the way to its thread.

import { get } from "./api.js";
import { ChangesPanel } from "./changes.js";
import { h, redraw } from "./dom.js";
import { Log } from "./log.js";
import { go, linkTo, place } from "./place.js";
import { conversation, Guidance } from "./talking.js";
import { undoButton } from "./undo.js";
import { button, clock, command, empty, entries, fault, passage, pill, tabs } from "./widgets.js";
import { counted, quoted, stateName } from "./words.js";

const INPUT_NAMES = { command: "Command", verifier: "Command", function: "Call" };
const OPENERS = { codex: "codex resume", claude: "claude --resume", gemini: "gemini --resume", opencode: "opencode --session" };
const CHANGE_NOTHING = ["gate", "terminal", "llm"];
const CANNOT_BE_UNDONE = [...CHANGE_NOTHING, "approval", "verifier"];

export class Inspector {
  #head = h("div.head");
  #tabs = h("div");
  #body = h("div.body", { role: "tabpanel" });
  element = h("section.card.inspector", { "aria-label": "Node", hidden: true }, this.#head, this.#tabs, this.#body);
  #path = null;
  // The log or the diff that is shown, which asks the server by itself.
  #live = null;
  #requests = 0;

  constructor(run, decided) {
    Object.assign(this, { run, decided });
    this.guidance = new Guidance(run);
    this.#head.after(this.guidance.element);
  }

  close() {
    this.#requests += 1;
    this.#live?.close();
  }

  async update(path, overview) {
    const [isNew, isPicked] = [path !== this.#path, path === place().node];
    const chosen = (isPicked && place().attempt) || null;
    this.#path = path;
    const request = ++this.#requests;
    const node = path && (await get([this.run, "node"], { path, attempt: chosen }).catch((error) => error));
    if (request !== this.#requests) return;
    if (["offline", "unauthorized"].includes(node?.code)) throw node;
    this.element.hidden = !node;
    this.guidance.update(node);
    if (node && !(node instanceof Error)) this.#draw(node, chosen, isPicked, overview);
    else {
      redraw(this.#head, node?.message, () => node && fault(node));
      redraw(this.#tabs, null, () => null);
      this.#show(null, () => null);
    }
    const card = document.querySelector(`.need h2 a[href="${CSS.escape(linkTo({ node: path }, { run: this.run }))}"]`)?.closest(".need");
    if (isNew && isPicked) (card ?? this.element).scrollIntoView({ block: "nearest" });
  }

  #draw(node, chosen, isPicked, overview) {
    const { path, attempt, type } = node;
    const names = {
      ...(node.input && { input: INPUT_NAMES[type] ?? "Prompt" }),
      result: "Result",
      ...(attempt && { log: "Log" }),
      ...(!CHANGE_NOTHING.includes(type) && node.startedAt && { diff: "Diff" }),
      ...(node.said.length > 0 && { said: "Told" }),
    };
    const usual = attempt && (!node.endedAt || node.error || type === "verifier") ? "log" : "result";
    const tab = Object.hasOwn(names, place().tab) ? place().tab : usual;
    redraw(this.#head, [{ ...node, value: null, input: null }, chosen, location.hash], () => heading(node, chosen, isPicked));
    redraw(this.#tabs, [path, chosen, names, tab], () => tabs("About the node", names, tab, (key) => go({ node: path, attempt: chosen, tab: key })));
    if (tab === "input") this.#show([path, tab, node.input], () => passage(node.input));
    if (tab === "result") this.#show([path, tab, node.value, node.endedAt], () => result(node));
    if (tab === "said") this.#show([path, tab, node.said], () => conversation(node.said));
    // A log is read anew when its attempt ends, since that is when secrets in it are masked.
    if (tab === "log") this.#show([tab, attempt.attempt, attempt.status], () => (this.#live = new Log(this.run, path, attempt.number)).element);
    if (tab !== "diff") return;
    const canUndo = overview.endedAt && !chosen && !CANNOT_BE_UNDONE.includes(type);
    const isUndone = overview.undos.some((undo) => undo.path === path);
    const undo = () => canUndo && h("div.choices.undo", {}, undoButton(this.run, path, isUndone, this.decided));
    const panel = () => (this.#live = new ChangesPanel(this.run, { path, attempt: chosen })).element;
    if (!this.#show([path, tab, chosen, canUndo, isUndone], () => [panel(), undo()])) this.#live.refresh();
  }

  #show(data, draw) {
    return redraw(this.#body, data, () => {
      this.#live?.close();
      return draw();
    });
  }
}

function heading({ path, type, state, description, reason, startedAt, endedAt, tokens, cost, tries, attempt, thread, keptFrom, ...node }, chosen, isPicked) {
  const which = chosen && `attempt ${chosen} of ${tries.length}`;
  const facts = [type, which, state !== "ambiguous" && clock(startedAt, endedAt), tokens > 0 && counted(tokens, "token"), cost, keptFrom && `kept from run ${keptFrom}`];
  const error = node.error ?? attempt?.error;
  const choose = (label, number, attributes) =>
    button(label, () => go({ node: path, attempt: number }), "chip", { "aria-pressed": String(String(number) === String(chosen)), ...attributes });
  const choice = ({ number, state: own }) => choose(String(number), number, { "data-state": own, "aria-label": `Attempt ${number}: ${stateName(own)}` });
  return [
    h("div.line", {},
      h("h2", {}, path),
      pill(state),
      isPicked && h("a.button.quiet.close", { href: linkTo({ node: null, tab: null }), title: "Follow the run again" }, "Close"),
    ),
    h("p.facts", {}, facts.filter(Boolean).map((fact, at) => [at > 0 && " · ", fact])),
    description && h("p", {}, description),
    reason && reason !== error?.message && h("p.reason", {}, reason),
    (tries.length > 1 || chosen) && h("div.tries", {}, choose("Node", null, { "data-state": "cancelled", "aria-label": "The node as a whole" }), "Attempt", tries.map(choice)),
    error && fault(error),
    thread && threadOpener(thread),
  ];
}

function result({ value, endedAt }) {
  return value.length ? entries(value) : empty(endedAt ? "It has no value." : "It has no value yet.");
}

function threadOpener({ id, provider }) {
  if (!Object.hasOwn(OPENERS, provider)) return h("p.facts", {}, "Session ", h("code", {}, id));
  const link = provider === "codex" && h("a.button.plain", { href: `codex://threads/${encodeURIComponent(id)}` }, "Open in Codex");
  return h("div.thread", {}, command(`${OPENERS[provider]} ${quoted(id)}`), link);
}
