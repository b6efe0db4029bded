// One run: asks whether it has changed, and if so brings each panel up to date.

import { get, Poller } from "./api.js";
import { ChangesView } from "./diff.js";
import { fill, h, redraw } from "./dom.js";
import { GraphView } from "./graph.js";
import { Inspector } from "./inspector.js";
import { Needs } from "./needs.js";
import { NodesView } from "./nodes.js";
import { go, place } from "./place.js";
import { Summary } from "./summary.js";
import { TimelineView } from "./timeline.js";
import { empty, fault, tabs } from "./widgets.js";

const VIEWS = { graph: GraphView, timeline: TimelineView, nodes: NodesView, changes: ChangesView };
const VIEW_NAMES = { graph: "Graph", timeline: "Timeline", nodes: "Nodes", changes: "Changes" };
const [ACTIVE_SECONDS, IDLE_SECONDS] = [0.5, 2];

export class RunPage {
  #poller = new Poller(() => this.#update());
  #tabs = h("div");
  #panel = h("div.view", { role: "tabpanel" });
  #fault = h("div", { role: "alert" });
  #views = {};
  #overview = null;
  #seen = null;
  #closed = false;

  constructor(run, onChange) {
    this.run = run;
    this.onChange = onChange;
    const decided = () => this.refresh(true);
    this.summary = new Summary(run, decided);
    this.needs = new Needs(run, decided);
    this.inspector = new Inspector(run);
    this.columns = h("div.columns", { hidden: true },
      h("div.side", {}, this.needs.element, this.inspector.element, empty("Pick a node to see its prompt, result, log and diff.")),
      h("section.card.views", { "aria-label": "The run" }, this.#tabs, this.#panel),
    );
    this.element = h("div.run", {}, this.#fault, this.summary.element, this.columns);
  }

  refresh(anew = false) {
    if (anew) this.#seen = null;
    this.#poller.now();
  }

  close() {
    this.#closed = true;
    this.#poller.stop();
    for (const each of [this.inspector, ...Object.values(this.#views)]) each.close?.();
  }

  async #update() {
    try {
      const { version, actions } = await get([this.run, "pulse"]);
      const seen = JSON.stringify([version, place()]);
      // Another run can free a lease without any change to this one.
      if (seen !== this.#seen || this.#overview.needs.some((need) => need.kind === "lease")) await this.#draw(version);
      this.#seen = seen;
      for (const each of this.element.querySelectorAll("[data-action-of]")) {
        const action = actions[each.dataset.actionOf];
        if (action) redraw(each, action, () => action);
      }
      this.#views[place().view]?.tick?.();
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
    const before = this.#overview;
    const overview = (this.#overview = await get([this.run], { path: node }));
    if (this.#closed) return;
    if (before && (before.status !== overview.status || before.hostAlive !== overview.hostAlive)) this.onChange();
    const name = Object.hasOwn(VIEWS, view) ? view : "graph";
    const shown = (this.#views[name] ??= new VIEWS[name](this.run));
    // Until the reader picks a node, the page follows the one of most interest.
    const followed = overview.needs.some((need) => need.path === overview.focus) ? null : overview.focus;
    const selected = node ?? followed;
    this.columns.hidden = false;
    this.summary.update(overview);
    this.needs.update(overview);
    redraw(this.#tabs, name, () => tabs("Views", VIEW_NAMES, name, (key) => go({ view: key })));
    if (this.#panel.firstChild !== shown.element) fill(this.#panel, shown.element);
    await Promise.all([shown.update({ overview, selected, version }), this.inspector.update(selected, Boolean(node))]);
  }
}
