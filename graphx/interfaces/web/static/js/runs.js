// The list of runs, newest first, a page at a time, with its search and its filters.

import { showTrouble } from "./access.js";
import { get, Poller } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { follow, go, linkAway, place, type } from "./place.js";
import { button, empty, fault, icon } from "./widgets.js";
import { ago, amount, sentence, standing } from "./words.js";

const POLL_SECONDS = 3;
const STATUSES = ["open", "running", "waiting", "blocked", "ambiguous", "succeeded", "failed", "cancelled"];

export class RunList {
  #poller = new Poller(() => this.#load());
  #search = h("input", { type: "search", placeholder: "Search runs and inputs", "aria-label": "Search runs", oninput: () => type("q", this.#search.value, { before: null }) });
  #filters = { workflow: filter("workflow", "Workflow"), repo: filter("repo", "Repository"), status: filter("status", "Status") };
  #rows = h("div.rows");
  #asked = null;
  #found = null;

  constructor(element, inbox, onLoad) {
    Object.assign(this, { inbox, onLoad });
    fill(element, h("search", {}, this.#search, h("div", {}, Object.values(this.#filters))), this.#rows);
  }

  refresh() {
    this.#poller.now();
  }

  /** After the address has changed. */
  follow() {
    follow(this.#search, place().q);
    if (this.#asked !== JSON.stringify(query()) || !place().run) this.refresh();
    else this.#draw();
    this.inbox.draw();
  }

  async #load() {
    const asked = query();
    const [found, needs] = await Promise.allSettled([get([], asked), this.inbox.load()]);
    showTrouble(needs.reason);
    if (found.reason && !needs.reason) redraw(this.#rows, found.reason.message, () => fault(found.reason));
    if (found.reason) return POLL_SECONDS;
    if (this.#asked !== JSON.stringify(asked)) this.#rows.scrollTop = 0;
    [this.#asked, this.#found] = [JSON.stringify(asked), found.value];
    this.inbox.draw(found.value.repositories);
    this.#draw();
    if (this.#asked === JSON.stringify(query())) this.onLoad(found.value);
    return POLL_SECONDS;
  }

  #draw() {
    const { runs, more, workflows, repositories } = this.#found;
    offer(this.#filters.workflow, place().workflow, workflows.map((name) => [name, name]));
    offer(this.#filters.repo, place().repo, Object.entries(repositories));
    offer(this.#filters.status, place().status, STATUSES.map((name) => [name, name === "open" ? "Not ended" : sentence(name)]));
    const rows = runs.map((run) => ({ ...run, age: ago(run.createdAt), repository: repositories[run.workspace] }));
    redraw(this.#rows, [rows, more, location.hash], () => [
      h("ul", {}, rows.map(row)),
      !runs.length && workflows.length > 0 && empty("No run matches."),
      pager(runs, more),
    ]);
  }
}

// The address has the last run of each newer page.
const pages = () => place().before?.split(",") ?? [];

function query() {
  const { q, workflow, repo, status } = place();
  return { text: q, workflow, workspace: repo, status, before: pages().at(-1) };
}

function filter(name, label) {
  return h("select", { "aria-label": label, onchange: ({ target }) => go({ [name]: target.value, before: null }) });
}

function offer(select, chosen = "", options) {
  const all = [["", select.getAttribute("aria-label")], ...options];
  if (!all.some(([value]) => value === chosen)) all.push([chosen, chosen]);
  redraw(select, all, () => all.map(([value, label]) => h("option", { value, title: value }, label)));
  select.options[0].value = "";
  follow(select, chosen);
}

function pager(runs, more) {
  const turn = (label, to, disabled) => button(label, () => go({ before: to.join() }), "quiet", { disabled });
  return (more || pages().length > 0) && h("div.pager", {},
    turn("Newer", pages().slice(0, -1), !pages().length),
    turn("Older", [...pages(), runs.at(-1)?.run], !more),
  );
}

function row(run) {
  const [state, name] = standing(run);
  const needsPerson = ["waiting", "blocked", "ambiguous"].includes(state);
  const facts = [run.repository, run.usage.totalTokens > 0 && `${amount(run.usage.totalTokens)} tokens`];
  const link = { href: linkAway({ run: run.run }), "data-key": run.run, "aria-current": run.run === place().run && "page" };
  return h("li", {},
    h("a", { ...link, title: `${run.run} in ${run.workspace}\n${run.inputs}` },
      icon(state),
      h("strong", {}, run.workflow),
      needsPerson ? h("span.flag", { "data-state": state }, name) : h("span.age", {}, run.age),
      run.inputs && h("span.inputs", {}, run.inputs.replaceAll("\n", " · ")),
      h("span.facts", {}, h("code", {}, run.run.slice(0, 6)), facts.filter(Boolean).map((fact) => ` · ${fact}`)),
    ),
  );
}
