// A run's cards. One that is settled leaves its outcome in its place, until the reader dismisses that.

import { get } from "./api.js";
import { Card } from "./card.js";
import { fill, h } from "./dom.js";
import { store } from "./drafts.js";
import { button, empty, entries, icon } from "./widgets.js";
import { needTitle } from "./words.js";

// These come and go by themselves, so their going is no news.
const PASSING = ["host", "lease", "paused", "secrets", "workspace"];
const OUTCOMES_KEPT = 50;

export class Needs {
  element = h("div.attention");
  #cards = new Map();
  #outcomes = new Map();
  #rest = h("div");
  #storage;

  constructor(run, decided) {
    Object.assign(this, { run, decided });
    this.#storage = `outcomes ${run}`;
    this.element.append(...JSON.parse(sessionStorage.getItem(this.#storage) ?? "[]").map((each) => this.#outcome(each)), this.#rest);
  }

  close() {
    for (const card of this.#cards.values()) card.close();
  }

  update(overview) {
    // A cancelled run offers other choices.
    const wanted = new Map(overview.needs.map((need) => [`${need.key} ${need.resumable} ${overview.cancelling}`, need]));
    for (const [key, card] of this.#cards) {
      // A decision on its way may yet be taken, so its card stays until that is known.
      if (!wanted.has(key) && !card.isSending) this.#withdraw(card, overview.needs);
    }
    for (const [key, need] of wanted) {
      if (this.#cards.has(key)) continue;
      const card = new Card(need, overview, (sent) => this.#sent(sent));
      this.#cards.set(key, card);
      this.#rest.before(card.element);
      this.#noteAskedAgain(need);
    }
    const more = overview.needCount - overview.needs.length;
    fill(this.#rest, more > 0 && empty(`${more} more will appear as you answer these.`));
  }

  #sent(card) {
    if (card.outcome) this.#settle(card, card.outcome);
    this.decided();
  }

  async #withdraw(card, needs) {
    const [typed, isStillAsked] = [card.typed(), needs.some(({ key }) => key === card.need.key)];
    if (isStillAsked || (PASSING.includes(card.need.kind) && !typed.length)) return this.#settle(card, null);
    const [element, outcome] = this.#settle(card, { said: "This no longer waits as it was shown.", typed, isElsewhere: true });
    const said = await get([this.run, "became"], card.shown).catch(() => outcome.said);
    // It still waits, past the cards that are shown.
    if (said === null) this.#dismiss(element);
    else if (element.isConnected) this.#reword(element, { ...outcome, said });
  }

  #settle(card, came) {
    const { kind, path, key } = card.need;
    const outcome = came && { ...came, kind, path, key };
    const element = outcome && this.#outcome(outcome);
    // So that a key that is held down presses nothing else.
    if (card.element.contains(document.activeElement)) card.element.closest("main").focus({ preventScroll: true });
    card.element.replaceWith(...(element ? [element] : []));
    card.close();
    for (const [name, each] of this.#cards) if (each === card) this.#cards.delete(name);
    this.#changed();
    return [element, outcome];
  }

  #noteAskedAgain({ kind, path, key }) {
    for (const [element, outcome] of this.#outcomes) {
      const isSame = kind === "approval" && outcome.kind === kind && outcome.path === path && outcome.key !== key;
      if (isSame && outcome.isTaken) this.#reword(element, { ...outcome, isTaken: false, said: `${outcome.said} The files have changed since, so it asks again.` });
    }
  }

  #outcome(outcome) {
    return this.#reword(h("section.card.outcome", {}), outcome);
  }

  #reword(element, outcome) {
    const { said, typed, isTaken, isElsewhere } = outcome;
    const state = isTaken ? "resolved" : isElsewhere && !typed.length ? "cancelled" : "blocked";
    const isUnsent = !isTaken && typed.length > 0;
    element.dataset.state = state;
    element.setAttribute("role", state === "blocked" ? "alert" : "status");
    element.setAttribute("aria-label", isUnsent ? "Not sent" : "Outcome");
    fill(element,
      h("div.line", {}, icon(state), h("strong", {}, needTitle(outcome)), button("Dismiss", () => this.#dismiss(element), "quiet")),
      h("p", {}, said),
      typed.length > 0 && [h("p", {}, "Not sent:"), entries(typed)],
    );
    this.#outcomes.set(element, outcome);
    this.#save();
    return element;
  }

  #dismiss(element) {
    element.remove();
    this.#outcomes.delete(element);
    this.#save();
    this.#changed();
  }

  #save() {
    store(this.#storage, JSON.stringify([...this.#outcomes.values()].slice(-OUTCOMES_KEPT)));
  }

  /** A shorter list may scroll, which moves the cards on the screen and not on the page. */
  #changed() {
    for (const card of this.#cards.values()) card.steadiness.upset();
  }
}
