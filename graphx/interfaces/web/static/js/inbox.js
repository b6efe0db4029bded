// All that needs a person, across runs, and a desktop notification of each new thing.

import { getNeeds } from "./api.js";
import { h, redraw } from "./dom.js";
import { linkAway, place } from "./place.js";
import { button, empty, icon } from "./widgets.js";
import { ago, exactly, needState, needTitle, sum } from "./words.js";

export class Inbox {
  element = h("section.inbox", { "aria-label": "Needs you" });
  #found = { runs: [], more: false };
  #repositories = {};
  #known = null;
  #withoutHost = new Set();

  constructor(badge) {
    this.badge = badge;
  }

  async load() {
    this.#found = await getNeeds();
    this.#announce();
  }

  draw(repositories = this.#repositories) {
    this.#repositories = repositories;
    const { runs, more } = this.#found;
    const count = `${exactly(sum(runs.map((run) => run.count)))}${more ? "+" : ""}`;
    const link = { href: linkAway({ view: "needs" }), "data-key": "needs", "aria-current": !place().run && place().view === "needs" && "page" };
    redraw(this.badge, [count, link], () => h("a", link, "Needs you", h("span.chip", { "data-state": runs.length ? "waiting" : "pending" }, count)));
    if (!this.element.isConnected) return;
    document.title = `${runs.length ? "● " : ""}Needs you · GraphX`;
    const rows = runs.map((run) => ({ ...run, age: ago(run.createdAt), repository: repositories[run.workspace] ?? run.workspace }));
    redraw(this.element, [rows, more, link, window.Notification?.permission], () => [
      h("header", {}, h("h1", {}, "Needs you"), this.#permission()),
      rows.length ? rows.map(section) : empty("No run needs you."),
      more && empty("Older runs will appear as you answer these. To see them now, filter the list by status."),
    ]);
  }

  #permission() {
    const ask = () => Notification.requestPermission().then(() => this.draw());
    const words = { granted: "Desktop notifications are on while a tab is open.", denied: "Your browser blocks notifications from this page." };
    return window.Notification && (words[Notification.permission] ? h("small", {}, words[Notification.permission]) : button("Notify me", ask));
  }

  #announce() {
    const all = this.#found.runs.flatMap((run) => run.attention.map((need) => ({ run, need, tag: `${run.run} ${need.key}` })));
    // A run has no host for a moment after each start and each decision.
    const lasting = all.filter(({ need, tag }) => need.kind !== "host" || this.#known === null || this.#withoutHost.has(tag));
    const news = this.#known ? lasting.filter(({ need, tag }) => !this.#known.has(tag) && need.kind !== "paused") : [];
    this.#withoutHost = new Set(all.filter(({ need }) => need.kind === "host").map(({ tag }) => tag));
    this.#known = new Set(lasting.map(({ tag }) => tag));
    if (window.Notification?.permission !== "granted") return;
    for (const [id, [{ run, need, tag }]] of Map.groupBy(news, ({ run }) => run.run)) {
      if (document.hasFocus() && place().run === id) continue;
      // It has nothing that an agent wrote, as a locked screen may show it. The tag makes it one for all tabs.
      const notice = new Notification(`${run.workflow} needs you`, { body: needTitle(need), tag, icon: "/static/icon.svg" });
      notice.onclick = () => {
        location.hash = linkAway({ run: id, node: need.path });
        focus();
      };
    }
  }
}

function section({ run, workflow, repository, age, inputs, attention, count }) {
  const row = (need) =>
    h("a.row", { href: linkAway({ run, node: need.path }), "data-key": `${run} ${need.key}` },
      h("span.name", {}, icon(needState(need)), h("span", {}, needTitle(need))),
      h("span.remark", {}, need.message),
    );
  return h("section.card", { "aria-label": `${workflow} ${run}` },
    h("h2", {}, h("a", { href: linkAway({ run }) }, workflow), h("small", {}, `${run.slice(0, 6)} · ${repository} · started ${age}`)),
    inputs && h("p.inputs", {}, inputs.replaceAll("\n", " · ")),
    attention.map(row),
    count > attention.length && empty(`And ${exactly(count - attention.length)} more.`),
  );
}
