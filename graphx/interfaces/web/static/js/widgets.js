// The small parts that every panel uses.

import { fill, h, svg } from "./dom.js";
import { elapsed, exactly, sentence, stateName } from "./words.js";

const [CROSS, BANG, DASH, HANDS] = ["M5.7 5.7l4.6 4.6m0-4.6l-4.6 4.6", "M8 4.6v4M8 11.2v.1", "M5.3 8h5.4", "M8 4.8V8l2 1.4"];
// Each state has a shape as well as a colour.
const MARKS = {
  succeeded: "M5 8.2l2.1 2.1L11 6",
  resolved: "M5 8.2l2.1 2.1L11 6",
  failed: CROSS,
  unpassed: CROSS,
  lost: BANG,
  blocked: BANG,
  ambiguous: BANG,
  waiting: "M6.4 5.4v5.2M9.6 5.4v5.2",
  skipped: DASH,
  cancelled: "M6.3 6.3h3.4v3.4H6.3z",
  sleeping: HANDS,
  limited: HANDS,
  queued: HANDS,
};
const LONG_TEXT = 100_000;

export function icon(state) {
  const shapes = [svg("circle", { cx: 8, cy: 8, r: 7 }), MARKS[state] && svg("path", { d: MARKS[state] })];
  return svg("svg.icon", { viewBox: "0 0 16 16", "data-state": state, role: "img", "aria-label": stateName(state) }, shapes);
}

export function pill(state, name = stateName(state)) {
  const mark = icon(state);
  mark.setAttribute("aria-hidden", "true");
  return h("span.pill", { "data-state": state }, mark, sentence(name));
}

/** A time that goes on counting until it has an end. */
export function clock(start, end) {
  return start && h("span.clock", { "data-since": !end && start }, elapsed(start, end));
}

export function tickClocks() {
  for (const each of document.querySelectorAll("[data-since]")) each.textContent = elapsed(each.dataset.since);
}

/** A bar with a part for each state in `tally`. */
export function meter(tally, total) {
  const parts = Object.entries(tally).sort(([one], [other]) => rank(one) - rank(other));
  const label = parts.map(([state, count]) => `${exactly(count)} ${stateName(state)}`).join(", ");
  const bars = parts.map(([state, count]) => h("i", { "data-state": state, style: { width: `${(100 * count) / total}%` } }));
  return h("span.meter", { role: "img", "aria-label": label, title: label }, bars);
}

function rank(state) {
  const order = ["succeeded", "unpassed", "failed", "cancelled", "skipped", "ambiguous", "blocked", "waiting", "running"];
  return order.includes(state) ? order.indexOf(state) : order.length;
}

export function button(label, onclick, look = "plain", attributes = {}) {
  return h(`button.button.${look}`, { type: "button", "data-key": label, onclick, ...attributes }, label);
}

export function copyButton(label, text, look, attributes) {
  const copy = button(label, async () => {
    await navigator.clipboard.writeText(text);
    copy.textContent = "Copied";
    setTimeout(() => (copy.textContent = label), 1500);
  }, look, attributes);
  return copy;
}

/** A command to paste, with a button that copies it. */
export function command(text) {
  return h("div.command", {}, h("code", {}, text), copyButton("Copy", text, "quiet", { "aria-label": `Copy: ${text}` }));
}

/** Text as it was written. Megabytes of it are laid out only when asked for. */
export function passage(text) {
  const block = h("pre.passage", {}, text.slice(0, LONG_TEXT));
  if (text.length > LONG_TEXT) block.append(button(`Show all ${exactly(text.length)} characters`, () => fill(block, text)));
  return block;
}

export function entries(pairs) {
  return h("dl.entries", {}, pairs.map(([name, text]) => [h("dt", {}, name), h("dd", {}, passage(text))]));
}

export const empty = (...text) => h("p.empty", {}, text);
export const fault = (error) => h("p.fault", {}, error.code && h("code", {}, error.code), " ", error.message);

/** `names` maps each tab's key to its label. The arrow keys move between them. */
export function tabs(label, names, current, choose) {
  const keys = Object.keys(names);
  const onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const at = (keys.indexOf(current) + step + keys.length) % keys.length;
    event.currentTarget.children[at].focus();
    choose(keys[at]);
  };
  const tab = (key) => {
    const state = { "aria-selected": String(key === current), tabindex: key === current ? 0 : -1 };
    return h("button", { type: "button", role: "tab", "data-key": `tab ${key}`, ...state, onclick: () => choose(key) }, names[key]);
  };
  return h("div.tabs", { role: "tablist", "aria-label": label, onkeydown }, keys.map(tab));
}

export function pager({ total, offset, size, rows }, turnTo) {
  if (total <= rows.length) return null;
  const turn = (label, to, disabled) => button(label, () => turnTo(to), "quiet", { disabled });
  const [isFirst, isLast] = [offset === 0, offset + size >= total];
  return h("div.pager", {},
    h("span", {}, `${exactly(offset + 1)}–${exactly(offset + rows.length)} of ${exactly(total)}`),
    turn("First", 0, isFirst),
    turn("Previous", Math.max(0, offset - size), isFirst),
    turn("Next", offset + size, isLast),
    turn("Last", null, isLast),
  );
}

let fields = 0;

/** A control with its name, and room beneath it for what is wrong with it. */
export function field(name, control, hint) {
  const problem = h("span.problem", { id: `problem-${++fields}`, role: "alert" });
  control.setAttribute("aria-describedby", problem.id);
  control.addEventListener("input", () => mark(control, null));
  return h("div.field", {}, h("label", {}, h("span", {}, name, hint && h("small", {}, hint)), control), problem);
}

function mark(control, message) {
  control.setAttribute("aria-invalid", String(Boolean(message)));
  fill(control.closest(".field").querySelector(".problem"), message);
}

/** Shows each `[control, message]`, and takes the reader to the first. */
export function refuse(problems) {
  for (const [control, message] of problems) mark(control, message);
  const [[first]] = problems;
  first.focus({ preventScroll: true });
  first.closest(".field").scrollIntoView({ block: "nearest" });
}
