// The run's graph. Boxes are links in reading order, over a drawing of the arrows.

import { h, redraw, svg } from "./dom.js";
import { arrange, isLabelled, isMarker, shortened } from "./layout.js";
import { linkTo, place } from "./place.js";
import { button, clock, icon, meter } from "./widgets.js";
import { amount, counted, exactly, stateName, sum } from "./words.js";

// A graph is shrunk to fit, but not until it cannot be read.
const SMALLEST_FIT = 0.7;
const MARGIN = 40;
const px = (sizes) => Object.fromEntries(Object.entries(sizes).map(([name, size]) => [name, `${size}px`]));

export class GraphView {
  #canvas = h("div.canvas");
  #scroller = h("div.scroller", {}, this.#canvas);
  #size = null;
  #zoom = null;
  #revealed = null;

  constructor() {
    const zoom = (label, name, factor) => button(label, () => this.#scale(factor && factor * this.#canvas.style.zoom), "quiet", { "aria-label": name });
    const key = (kind, name) => h("span", {}, svg("svg", { width: 22, height: 6 }, svg(`path.link.${kind}`, { d: "M0 3h22" })), name);
    this.element = h("div.graph", {},
      this.#scroller,
      h("div.legend", {},
        key("needs", "needs"), key("read", "reads"), key("after", "after, always"), key("settles", "settles, from"),
        h("div.zoom", {}, zoom("−", "Zoom out", 0.8), zoom("Fit", "Zoom to fit", null), zoom("+", "Zoom in", 1.25)),
      ),
    );
    new ResizeObserver(() => this.#scale(this.#zoom)).observe(this.element);
  }

  update({ overview: { picture, focus }, selected }) {
    redraw(this.#canvas, [picture, selected, location.hash], () => {
      const { width, height } = (this.#size = arrange(picture));
      Object.assign(this.#canvas.style, px({ width, height }));
      return drawPicture(this.#size, selected);
    });
    this.#scale(this.#zoom);
    // The work is brought into view at first, and later only the node that the reader picks.
    const target = this.#revealed === null ? (selected ?? focus) : place().node && selected;
    if (target && target !== this.#revealed) this.#reveal(target);
  }

  #reveal(path) {
    this.#revealed = path;
    const box = this.#canvas.querySelector(`[data-key="${CSS.escape(path)}"]`)?.getBoundingClientRect();
    const frame = this.#scroller.getBoundingClientRect();
    if (!box) return;
    const shift = (near, far) => (box[near] < frame[near] || box[far] > frame[far] ? (box[near] + box[far] - frame[near] - frame[far]) / 2 : 0);
    this.#scroller.scrollBy(shift("left", "right"), shift("top", "bottom"));
  }

  #scale(zoom) {
    this.#zoom = zoom && Math.min(2, Math.max(0.2, zoom));
    if (!this.#size) return;
    const { offsetWidth, offsetHeight } = this.#scroller;
    const [wide, tall] = [(offsetWidth - MARGIN) / this.#size.width, (offsetHeight - MARGIN) / this.#size.height];
    this.#canvas.style.zoom = this.#zoom ?? Math.max(SMALLEST_FIT, Math.min(1, wide, tall >= SMALLEST_FIT ? tall : 1));
  }
}

function drawPicture({ width, height, boxes, links }, selected) {
  const states = new Map(boxes.map(({ box }) => [box.id, box.state]));
  const isReached = (id) => id.startsWith("(") || ![undefined, "pending", "skipped"].includes(states.get(id));
  const arrows = links.map((each) => drawLink(each, isReached(each.link.source) && isReached(each.link.target)));
  const labels = links.filter(({ link }) => isLabelled(link.kind, link.label));
  const inReadingOrder = boxes.toSorted((one, other) => one.top + one.height / 2 - other.top - other.height / 2 || one.left - other.left);
  return [
    svg("svg.links", { width, height, "aria-hidden": "true" }, arrows),
    labels.map(({ link, x, y }) => h("span.label", { title: link.label, style: px({ left: x, top: y }) }, shortened(link.label))),
    inReadingOrder.map((each) => drawBox(each, selected)),
  ];
}

function drawLink({ link, points }, isReached) {
  const [before, tip] = points.slice(-2);
  const angle = (Math.atan2(tip.y - before.y, tip.x - before.x) * 180) / Math.PI;
  // Each bend is rounded, from the middle of one stretch to the middle of the next.
  const middle = (at) => `${(points[at].x + points[at + 1].x) / 2} ${(points[at].y + points[at + 1].y) / 2}`;
  const bends = points.slice(1, -1).map(({ x, y }, at) => `Q${x} ${y} ${middle(at + 1)}`);
  return svg(isReached ? "g.reached" : "g", {},
    svg(`path.link.${link.kind}`, { d: `M${points[0].x} ${points[0].y}L${middle(0)}${bends.join("")}L${tip.x} ${tip.y}` }),
    svg("path.tip", { d: "M1 0l-7 -3.5v7z", transform: `translate(${tip.x} ${tip.y}) rotate(${angle})` }),
  );
}

function drawBox({ box, left, top, width, height, inner }, selected) {
  const style = px({ left, top, width, height });
  if (isMarker(box)) return h(`span.marker.${box.kind}`, { style, title: box.kind });
  const state = box.state ?? "pending";
  const captions = (box.captions ?? []).map((text) => h("code.caption", { title: text }, text));
  if (box.kind === "more") {
    const face = h("a.face", { href: linkTo({ view: "nodes" }) }, h("strong", {}, box.remark), h("span.detail", {}, "See the list"), captions);
    return h("div.box.more", { style }, face);
  }
  const detail = [box.kind, box.trait, box.tokens && `${amount(box.tokens)} tokens`, state !== "skipped" && box.remark];
  const link = box.path ? { href: linkTo({ node: box.path }), "data-key": box.path, "aria-current": box.path === selected && "true" } : {};
  return h(`div.box.${box.kind === "terminal" ? "terminal" : inner ? "block" : "leaf"}`, { style, "data-state": state, "data-path": box.path },
    h("a.face", { ...link, title: [box.path ?? box.id, box.remark].filter(Boolean).join("\n") },
      h("span.name", {}, icon(state), h("strong", {}, box.id), clock(box.startedAt, box.endedAt)),
      h("span.detail", { "data-action-of": state === "running" && !inner && box.path }, detail.filter(Boolean).join(" · ")),
      captions,
    ),
    inner && box.scopes && drawScopes(box.scopes, box.path),
    inner && h("div.inner", { style: px({ left: inner.left, top: inner.top }) }, drawPicture(inner, selected)),
  );
}

function drawScopes({ noun, tally, total, named }, path) {
  const opened = sum(Object.values(tally));
  const chip = ({ number, label, state, path: node, shown }) => {
    const name = `${noun === "item" ? `item ${label}` : `${noun} ${number}`}: ${stateName(state)}`;
    const link = { href: linkTo({ node }), "data-key": `${path} ${number}`, "aria-current": shown && "true" };
    return h("a.chip", { ...link, "data-state": state, title: name, "aria-label": name }, number);
  };
  const count = total && total !== opened ? `${exactly(opened)} of ${counted(total, noun)}` : counted(opened, noun);
  const bad = (tally.failed ?? 0) + (tally.unpassed ?? 0);
  const failures = noun === "item" && bad > 0 && h("a.failures", { href: linkTo({ view: "nodes", state: tally.failed ? "failed" : "unpassed", find: `${path}[` }) }, `${exactly(bad)} failed`);
  const bar = noun === "item" && meter(tally, total ?? opened);
  return h("div.scopes", {}, h("span.chips", {}, named.map(chip)), h("span.count", {}, count, failures && [" · ", failures]), bar);
}
