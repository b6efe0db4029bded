// One thing that a run needs from a person, with its form. What it shows never changes, but for a live diff.

import { post } from "./api.js";
import { ChangesPanel } from "./changes.js";
import { fill, h } from "./dom.js";
import { kept } from "./drafts.js";
import { formFor } from "./forms.js";
import { linkTo } from "./place.js";
import { DECISIVE, Steadiness } from "./steady.js";
import { button, command, fault, field, icon, refuse } from "./widgets.js";
import { needName, needState, needTitle, sentence } from "./words.js";

const ABOUT_FILES = { approval: "The change that this is about", ambiguous: "What this attempt left in the files" };
// After these the card is no longer true, and the others leave it to be tried again.
const OVERTAKEN = ["outdated", "already_decided", "too_late", "not_waiting"];

export class Card {
  #problem = h("div", { role: "alert" });
  #waiting = h("p.waiting");
  #fields = new Map();
  #needingDiff = [];
  isSending = false;
  // What came of this tab's decision: `{ said, isTaken }`.
  outcome = null;

  /** `run` is the overview, and `decided` is called after each request. */
  constructor(need, run, decided) {
    Object.assign(this, { need, run, decided });
    this.element = h("section.card.need", { "data-state": needState(need), "aria-label": needTitle(need) });
    this.steadiness = new Steadiness(this.element);
    this.changes = need.kind in ABOUT_FILES ? new ChangesPanel(run.run, need.about, () => this.#diffChanged()) : null;
    const form = h("form", { novalidate: true, onsubmit: (event) => event.preventDefault(), onchange: () => this.#hold() }, formFor(need, this));
    fill(this.element,
      h("h2", {}, icon(needState(need)), needName(need), need.path && h("a", { href: linkTo({ node: need.path }, { run: run.run }) }, need.path)),
      need.item && h("p.item", {}, "For ", h("code", {}, need.item)),
      h("p.message", {}, need.message),
      run.cancelling && need.kind === "ambiguous" && h("p.notice", {}, "The run is being cancelled, and ends once you have said what becomes of these files."),
      this.changes && h("details.changes", { open: true }, h("summary", {}, ABOUT_FILES[need.kind]), this.changes.element),
      form,
      this.#waiting,
      this.#problem,
      h("details.commands", { open: !need.resumable }, h("summary", {}, "In a terminal"), need.commands.map(command)),
    );
    this.#hold();
  }

  get shown() {
    const { key, kind, path, since } = this.need;
    return { key, kind, path, since };
  }

  /** What was typed into it, as `[label, text]`. */
  typed(names = [...this.#fields.keys()]) {
    return names.map((name) => this.#fields.get(name)).filter((each) => each?.isChanged()).map(({ label, control }) => [label, control.value]);
  }

  close() {
    this.changes?.close();
  }

  field(label, control, { name, initial, hint }) {
    const draft = kept(control, [this.run.run, this.need.path, this.need.kind, name], initial);
    const made = { ...draft, label, element: field(label, control, hint) };
    this.#fields.set(name, made);
    return made;
  }

  /** While `needsDiff()` holds, it works only if the files that it is about are on the screen. */
  button(label, act, look, needsDiff) {
    const made = button(label, act, look, DECISIVE);
    if (needsDiff && this.changes) this.#needingDiff.push([made, needsDiff]);
    return made;
  }

  #diffChanged() {
    this.#hold();
    this.steadiness.upset();
  }

  #hold() {
    const tree = this.changes?.tree;
    const isShown = Boolean(tree) && (this.need.kind !== "approval" || tree === this.need.tree);
    const held = this.#needingDiff.filter(([made, needsDiff]) => made.toggleAttribute("data-held", !isShown && needsDiff()));
    fill(this.#waiting, held.length > 0 && this.changes.hasTried && `“${held[0][0].textContent}” works once the change is shown.`);
    this.steadiness.look();
  }

  async send(action, body, said) {
    if (this.isSending || this.outcome) return;
    this.isSending = true;
    fill(this.#problem);
    try {
      const { unused = [] } = await post([this.run.run, action], { ...body, shown: this.shown });
      this.outcome = { said, isTaken: true, typed: this.typed(unused) };
      for (const each of this.#fields.values()) each.forget();
    } catch (error) {
      this.#refused(error);
    }
    this.isSending = false;
    this.decided(this);
  }

  #refused(error) {
    const problems = Object.entries(error.fields ?? {}).flatMap(([name, text]) => (this.#fields.has(name) ? [[this.#fields.get(name).control, text]] : []));
    if (problems.length) return refuse(problems);
    if (OVERTAKEN.includes(error.code)) {
      this.outcome = { said: `Your decision was not used. ${sentence(error.message)}`, isTaken: false, typed: this.typed() };
      return;
    }
    // The request may have arrived, and only its answer be lost.
    const unknown = { message: "The server did not answer. If your decision reached it, this card will say so." };
    if (error.code === "files_changed") this.changes.refresh();
    fill(this.#problem, fault(error.code === "offline" ? unknown : { message: sentence(error.message) }));
    this.#problem.scrollIntoView({ block: "nearest" });
  }
}
