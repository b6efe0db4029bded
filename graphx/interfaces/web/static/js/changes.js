// The changes of a run, a node or an attempt, kept up to date for as long as they can change.

import { get, Poller } from "./api.js";
import { drawFiles } from "./diff.js";
import { fill, h, redraw } from "./dom.js";
import { linkTo } from "./place.js";
import { button, empty, fault } from "./widgets.js";
import { counted, quoted } from "./words.js";

const POLL_SECONDS = 2;
// More worktrees than this are read only when the reader opens them.
const OPEN_WORKTREES = 5;

export class ChangesPanel {
  #problem = h("div");
  #files = h("div.diff", {}, empty("Reading the change…"));
  element = h("div", {}, this.#problem, this.#files);
  #poller = new Poller(() => this.#load());
  #version = null;
  // Whether the reader has opened or closed a file, by its path.
  #opened = new Map();
  #isClosed = false;
  // Names the files on the screen. Null if they are not all there, or may be out of date.
  tree = null;
  hasTried = false;

  /** `about` has a node's `path` and `attempt`, or nothing for the whole run. */
  constructor(run, about, onChange = () => {}) {
    Object.assign(this, { run, about, onChange });
    this.refresh();
  }

  refresh() {
    return this.#poller.now();
  }

  close() {
    this.#isClosed = true;
    this.#poller.stop();
  }

  async #load() {
    const found = await get([this.run, "changes"], { ...this.about, seen: this.#version }).catch((error) => error);
    if (this.#isClosed) return null;
    const error = found instanceof Error ? found : null;
    const before = JSON.stringify([this.#version, this.tree, this.hasTried, this.worktrees]);
    redraw(this.#problem, error?.message, () => error && h("div.failure", {}, fault(error), button("Try again", () => this.refresh())));
    if (error && !this.#version) fill(this.#files);
    if (found.spans) this.#draw(found);
    if (!error) this.worktrees = found.worktrees;
    this.tree = error || this.isHidden ? null : found.tree;
    this.hasTried = true;
    if (before !== JSON.stringify([this.#version, this.tree, true, this.worktrees])) this.onChange();
    return error || found.isLive ? POLL_SECONDS : null;
  }

  #draw({ version, spans, hidden }) {
    const hasFiles = spans.some(({ files }) => files.length);
    this.hasWorkspace = spans.length > 0;
    [this.#version, this.isHidden, this.isEmpty] = [version, Boolean(hidden && hasFiles), !hasFiles];
    const whole = ["graphx diff", this.run, this.about.path && quoted(this.about.path)].filter(Boolean).join(" ");
    const section = ({ root, atWork, files }, span) => files.length > 0 && [
      spans.length > 1 && h("p.facts", {}, "In ", h("code", {}, root)),
      atWork.length > 0 && h("p.facts", {}, `${atWork.join(", ")} is at work here. What you edit meanwhile cannot be told from its changes.`),
      drawFiles(files, { opened: this.#opened, whole, linesOf: (file) => get([this.run, "file"], { ...this.about, seen: version, span, file }) }),
    ];
    fill(this.#files, this.isHidden && fault({ message: `The lines are not shown. ${hidden}` }), hasFiles ? spans.map(section) : empty("No files changed."));
  }
}

/** The run's own workspace, and then each worktree that has work. */
export class ChangesView {
  #heading = h("h3", { hidden: true }, "In the run's workspace");
  #list = h("div.worktrees");
  #worktrees = new Map();
  #version = null;

  constructor(run) {
    this.run = run;
    this.own = new ChangesPanel(run, {}, () => this.#drawWorktrees());
    this.element = h("div.padded", {}, this.#heading, this.own.element, this.#list);
  }

  update({ version }) {
    if (this.#version !== null && version !== this.#version) for (const each of this.#panels()) each.refresh();
    this.#version = version;
  }

  close() {
    for (const each of this.#panels()) each.close();
  }

  #panels() {
    return [this.own, ...[...this.#worktrees.values()].map(({ panel }) => panel).filter(Boolean)];
  }

  #drawWorktrees() {
    const worktrees = this.own.worktrees ?? [];
    const unmerged = worktrees.filter(({ isMerged }) => !isMerged);
    for (const { path, isMerged } of worktrees) {
      if (!this.#worktrees.has(path)) this.#add(path, !isMerged && unmerged.length <= OPEN_WORKTREES);
      fill(this.#worktrees.get(path).standing, isMerged ? "merged" : "not merged");
    }
    this.#heading.hidden = !worktrees.length;
    // "No files changed" would be untrue of the run.
    this.own.element.hidden = this.own.isEmpty && unmerged.length > 0 && Boolean(this.own.tree);
    fill(this.#heading, this.own.element.hidden ? `The work is in ${counted(unmerged.length, "worktree")}, and none of it in the run's workspace` : "In the run's workspace");
  }

  #add(path, open) {
    const entry = { standing: h("small"), panel: null };
    const body = h("div");
    const ontoggle = () => {
      entry.panel?.close();
      entry.panel = details.open && details.isConnected ? new ChangesPanel(this.run, { path }) : null;
      fill(body, entry.panel?.element);
    };
    const title = h("summary", {}, "Worktree ", h("a", { href: linkTo({ node: path }) }, path), entry.standing);
    const details = h("details.worktree", { open, ontoggle }, title, body);
    this.#worktrees.set(path, entry);
    this.#list.append(details);
  }
}
