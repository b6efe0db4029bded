// The list of runs, newest first, a page at a time.

import { get, Poller } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { linkTo, place } from "./place.js";
import { button, icon } from "./widgets.js";
import { ago, amount, sentence, standing } from "./words.js";

const POLL_SECONDS = 3;

export class RunList {
  // The last run of each newer page.
  #pages = [];
  #poller = new Poller(() => this.#load());

  constructor(element, onLoad) {
    this.element = element;
    this.onLoad = onLoad;
  }

  refresh() {
    this.#poller.now();
  }

  async #load() {
    const trouble = document.getElementById("trouble");
    try {
      const { runs, more } = await get([], { before: this.#pages.at(-1) });
      const rows = runs.map((run) => ({ ...run, age: ago(run.createdAt), current: run.run === place().run }));
      redraw(this.element, { rows, more }, () => [h("ul", {}, rows.map(row)), this.#pager(runs, more)]);
      fill(trouble);
      this.onLoad(runs);
    } catch (error) {
      const message = `${sentence(error.message)}.`;
      if (trouble.textContent !== message) fill(trouble, message);
    }
    return POLL_SECONDS;
  }

  #pager(runs, more) {
    const turn = (pages) => () => {
      this.#pages = pages;
      this.element.scrollTop = 0;
      this.refresh();
    };
    return (more || this.#pages.length > 0) && h("div.pager", {},
      button("Newer", turn(this.#pages.slice(0, -1)), "quiet", { disabled: !this.#pages.length }),
      button("Older", turn([...this.#pages, runs.at(-1)?.run]), "quiet", { disabled: !more }),
    );
  }
}

function row(run) {
  const [state, name] = standing(run);
  const needsPerson = ["waiting", "blocked", "ambiguous"].includes(state);
  const facts = [run.workspace.split("/").at(-1), run.usage.totalTokens > 0 && `${amount(run.usage.totalTokens)} tokens`];
  const link = { href: linkTo({ run: run.run }, {}), "data-key": run.run, "aria-current": run.current && "page" };
  return h("li", {},
    h("a", { ...link, title: `${run.run} in ${run.workspace}` },
      icon(state),
      h("strong", {}, run.workflow),
      needsPerson ? h("span.flag", { "data-state": state }, name) : h("span.age", {}, run.age),
      h("span.facts", {}, h("code", {}, run.run.slice(0, 6)), facts.filter(Boolean).map((fact) => ` · ${fact}`)),
    ),
  );
}
