// Every attempt as a bar on one time axis, a page at a time. It follows the latest unless the reader turns back.

import { get } from "./api.js";
import { h, redraw } from "./dom.js";
import { go, linkTo, place } from "./place.js";
import { clock, empty, icon, pager } from "./widgets.js";
import { amount, duration, stateName } from "./words.js";

export class TimelineView {
  element = h("div.timeline");

  constructor(run) {
    this.run = run;
  }

  async update(shown) {
    const page = await get([this.run, "attempts"], { offset: place().offset });
    if (!page.total) return redraw(this.element, null, () => empty("Nothing has been executed yet."));
    this.page = [page, shown];
    this.tick();
  }

  /** The bars of attempts that are under way grow without any news from the run. */
  tick() {
    if (!this.page) return;
    const [page, { selected, overview }] = this.page;
    // Nobody knows when an ambiguous attempt ended, and the wait for a person must not squeeze the other bars.
    const isTimed = (attempt) => attempt.status !== "ambiguous";
    const now = Math.ceil(Date.now() / 2000) * 2000;
    const endOf = (attempt) => (attempt.endedAt || !isTimed(attempt) ? Date.parse(attempt.endedAt ?? attempt.startedAt) : now);
    const first = Math.min(...page.rows.map((attempt) => Date.parse(attempt.startedAt)));
    const span = Math.max(1, ...page.rows.map((attempt) => endOf(attempt) - first));
    const share = (time) => `${(100 * time) / span}%`;
    const since = (part) => duration((first + part * span - Date.parse(overview.createdAt)) / 1000);
    const row = (attempt) => {
      const { path, number, state, startedAt, endedAt, usage, cost, error } = attempt;
      const isChosen = path === selected && [undefined, String(number)].includes(place().attempt);
      const style = { left: share(Date.parse(startedAt) - first), width: share(endOf(attempt) - Date.parse(startedAt)) };
      const link = { href: linkTo({ node: path, attempt: number }), "data-key": attempt.attempt, "aria-current": isChosen && "true" };
      return h("a.row", { ...link, title: `${path}, attempt ${number}: ${error?.message ?? stateName(state)}` },
        h("span.name", {}, icon(state), h("span", {}, path), number > 1 && h("small", {}, `#${number}`)),
        h("span.track", {}, h("i", { "data-state": state, style })),
        h("span.number", {}, isTimed(attempt) && clock(startedAt, endedAt)),
        h("span.number", { title: cost }, usage.totalTokens > 0 && amount(usage.totalTokens)),
      );
    };
    redraw(this.element, [page, selected, span, location.hash], () => [
      pager(page, (offset) => go({ offset: offset?.toString() })),
      h("div.row.heading", {},
        h("span", {}, "Attempt"),
        h("span.axis", {}, [0, 0.5, 1].map((part) => h("span", {}, since(part)))),
        h("span.number", {}, "Time"),
        h("span.number", {}, "Tokens"),
      ),
      page.rows.map(row),
    ]);
  }
}
