// Every node of every round and item, to search by path, item or state.

import { get, Poller } from "./api.js";
import { h, redraw } from "./dom.js";
import { follow, go, linkTo, place, type } from "./place.js";
import { clock, empty, fault, icon, pager } from "./widgets.js";
import { amount, exactly, stateName } from "./words.js";

// The server takes an offset past the end to mean the last page.
const LAST_PAGE = Number.MAX_SAFE_INTEGER;

export class NodesView {
  #selected = null;
  #loader = new Poller(() => this.#load());
  #text = h("input", { type: "search", placeholder: "Find a node or an item", "aria-label": "Find a node", oninput: () => type("find", this.#text.value, { offset: null }) });
  #state = h("select", { "aria-label": "State", onchange: () => go({ state: this.#state.value, offset: null }) });
  #rows = h("div");
  element = h("div.nodes", {}, h("div.filters", {}, this.#text, this.#state), this.#rows);

  constructor(run) {
    this.run = run;
  }

  update({ overview: { progress }, selected }) {
    const chosen = place().state ?? "";
    follow(this.#text, place().find);
    const counts = Object.entries(chosen ? { [chosen]: 0, ...progress } : progress).sort();
    const options = () => counts.map(([state, count]) => new Option(`${stateName(state)} (${exactly(count)})`, state));
    // Replacing the options would close the list under the reader's hand.
    if (document.activeElement !== this.#state || !this.#state.length) redraw(this.#state, counts, () => [new Option("All states", ""), options()]);
    this.#state.value = chosen;
    this.#selected = selected;
    return this.#loader.now();
  }

  close() {
    this.#loader.stop();
  }

  async #load() {
    try {
      const { offset, find: text, state } = place();
      const page = await get([this.run, "nodes"], { offset, text, state });
      redraw(this.#rows, [page, this.#selected, location.hash], () => [
        pager(page, (to) => go({ offset: to ?? LAST_PAGE })),
        page.total ? page.rows.map((node) => row(node, this.#selected)) : empty("No node matches."),
      ]);
    } catch (error) {
      redraw(this.#rows, error.message, () => fault(error));
    }
    return null;
  }
}

function row({ path, item, kind, state, remark, startedAt, endedAt, tokens }, selected) {
  return h("a.row", { href: linkTo({ node: path }), "data-key": path, "aria-current": path === selected && "true", title: remark },
    h("span.name", {}, icon(state), h("span", {}, path)),
    h("span.remark", {}, item && h("span.item", {}, item), [kind, remark].filter(Boolean).join(" · ")),
    h("span.number", {}, clock(startedAt, endedAt)),
    h("span.number", {}, tokens > 0 && amount(tokens)),
  );
}
