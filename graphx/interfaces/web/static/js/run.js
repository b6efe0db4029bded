// One run: asks whether it has changed, and if so brings each panel up to date.

import { get, Poller } from "./api.js";
import { ChangesView } from "./changes.js";
import { fill, h, redraw } from "./dom.js";
import { GraphView } from "./graph.js";
import { Inspector } from "./inspector.js";
import { Needs } from "./needs.js";
import { NodesView } from "./nodes.js";
import { go, OF_THE_LIST, place } from "./place.js";
import { ArtifactsView, EvidenceView, InputsView } from "./records.js";
import { Summary } from "./summary.js";
import { TimelineView } from "./timeline.js";
import { empty, fault, tabs } from "./widgets.js";
import { sentence } from "./words.js";

const VIEWS = { graph: GraphView, timeline: TimelineView, nodes: NodesView, changes: ChangesView, evidence: EvidenceView, artifacts: ArtifactsView, inputs: InputsView };
const VIEW_NAMES = Object.fromEntries(Object.keys(VIEWS).map((key) => [key, sentence(key)]));
const [ACTIVE_SECONDS, IDLE_SECONDS] = [0.5, 2];

export class RunPage {
  #poller = new Poller(() => this.#update());
  #tabs = h("div");
  #panel = h("div.view", { role: "tabpanel" });
  #fault = h("div", { role: "alert" });
  #view = null;
  #overview = null;
  #seen = null;
  #decisions = 0;
  #closed = false;

  constructor(run, onChange) {
    this.run = run;
    this.onChange = onChange;
    const decided = () => {
      this.#decisions += 1;
      this.refresh();
    };
    this.summary = new Summary(run, decided);
    this.needs = new Needs(run, decided);
    this.inspector = new Inspector(run, decided);
    this.columns = h("div.columns", { hidden: true },
      h("div.side", {}, this.needs.element, this.inspector.element, empty("Pick a node to see its prompt, result, log and diff.")),
      h("section.card.views", { "aria-label": "The run" }, this.#tabs, this.#panel),
    );
    this.element = h("div.run", {}, this.#fault, this.summary.element, this.columns);
  }

  refresh() {
    this.#poller.now();
  }

  close() {
    this.#closed = true;
    this.#poller.stop();
    for (const each of [this.inspector, this.needs, this.#view]) each?.close?.();
  }

  async #update() {
    try {
      const { version, actions } = await get([this.run, "pulse"]);
      const seen = JSON.stringify([version, this.#decisions, Object.entries(place()).filter(([name]) => !OF_THE_LIST.includes(name))]);
      // Another run can free a lease without any change to this one.
      if (seen !== this.#seen || this.#overview.needs.some((need) => need.kind === "lease")) await this.#draw(version);
      this.#seen = seen;
      for (const each of this.element.querySelectorAll("[data-action-of]")) {
        const action = actions[each.dataset.actionOf];
        if (action) redraw(each, action, () => action);
      }
      this.#view?.tick?.();
      redraw(this.#fault, null, () => null);
    } catch (error) {
      // The list of runs reports these for the whole page.
      if (["offline", "unauthorized"].includes(error.code)) this.onChange();
      else redraw(this.#fault, error.message, () => fault(error));
      return IDLE_SECONDS;
    }
    if (this.#overview?.endedAt) return null;
    return this.#overview?.hostAlive ? ACTIVE_SECONDS : IDLE_SECONDS;
  }

  async #draw(version) {
    const { node, view } = place();
    const [before, decisions] = [this.#overview, this.#decisions];
    const overview = (this.#overview = await get([this.run], { path: node }));
    // One that was read before a decision would bring its card back.
    if (this.#closed || decisions !== this.#decisions) return;
    if (before && ["status", "hostAlive", "needCount"].some((name) => before[name] !== overview[name])) this.onChange();
    const name = Object.hasOwn(VIEWS, view) ? view : "graph";
    if (!(this.#view instanceof VIEWS[name])) {
      this.#view?.close?.();
      this.#view = new VIEWS[name](this.run);
      fill(this.#panel, this.#view.element);
    }
    // Until the reader picks a node, the page follows the one of most interest.
    const followed = overview.needs.some((need) => need.path === overview.focus) ? null : overview.focus;
    const selected = node ?? followed;
    this.columns.hidden = false;
    this.summary.update(overview);
    this.needs.update(overview);
    redraw(this.#tabs, name, () => tabs("Views", VIEW_NAMES, name, (key) => go({ view: key, offset: null, file: null })));
    await Promise.all([this.#view.update({ overview, selected, version }), this.inspector.update(selected, overview)]);
  }
}
