// Where each box and arrow goes. dagre lays out one graph at a time, from the innermost block outwards.

import { Graph, layout } from "../vendor/dagre.esm.js";

const [LINE, HEAD, SCOPES, PADDING, DOT, LOOP] = [17, 48, 30, 16, 14, 16];
const [NARROWEST, WIDEST, LONGEST_LABEL] = [156, 250, 36];
const pen = document.createElement("canvas").getContext("2d");

function measure(text, font, family = "--sans") {
  pen.font = `${font} ${getComputedStyle(document.documentElement).getPropertyValue(family)}`;
  return pen.measureText(text).width;
}

export const isMarker = (box) => box.kind === "start" || box.kind === "end";
export const shortened = (label) => (label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL - 1)}…` : label);

/** The size of a picture, with each box's place and each link's points. No size depends on a node's state. */
export function arrange(picture) {
  const graph = new Graph().setGraph({ nodesep: 18, ranksep: 30, edgesep: 14 });
  // dagre keeps its nodes in plain objects, where an id such as `constructor` is taken.
  const key = (id) => `node ${id}`;
  const boxes = picture.boxes.map((box) => ({ box, ...sizeOf(box) }));
  for (const { box, width, height } of boxes) graph.setNode(key(box.id), { width, height });
  for (const { source, target, label, kind } of picture.links) {
    const size = isLabelled(kind, label) ? { width: measure(shortened(label), "11px") + 12, height: 16, labelpos: "c" } : {};
    graph.setEdge(key(source), key(target), { ...size, weight: kind === "read" ? 1 : 2 });
  }
  layout(graph);
  for (const each of boxes) {
    const { x, y } = graph.node(key(each.box.id));
    Object.assign(each, { left: x - each.width / 2, top: y - each.height / 2 });
  }
  const links = picture.links.map((link) => ({ link, ...graph.edge(key(link.source), key(link.target)) }));
  for (const each of links) {
    if (each.link.source === each.link.target) Object.assign(each, loop(graph.node(key(each.link.source)), each.width ?? 0));
  }
  const right = Math.max(graph.graph().width, ...links.map(({ x, width }) => (width ? x + width / 2 : 0)));
  return { width: right, height: graph.graph().height, boxes, links };
}

/** dagre leaves room beside a node for a route to itself, but its points for that route are of no use. */
function loop({ x, y, width }, labelWidth) {
  const edge = x + width / 2;
  const points = [[0, -10], [LOOP, -10], [LOOP, 10], [0, 10]].map(([right, down]) => ({ x: edge + right, y: y + down }));
  return { points, x: edge + LOOP + labelWidth / 2, y };
}

// A dotted line says "reads" well enough, and there are many.
export const isLabelled = (kind, label) => Boolean(label) && kind !== "read";

function sizeOf(box) {
  if (isMarker(box)) return { width: DOT, height: DOT };
  const captions = box.captions ?? [];
  const widths = [measure(box.id, "600 13px") + 84, ...captions.map((text) => measure(text, "11px", "--mono") + 26)];
  const width = Math.ceil(Math.min(WIDEST, Math.max(NARROWEST, ...widths)));
  const head = HEAD + LINE * captions.length;
  if (!box.body) return { width, height: head };
  const inner = arrange(box.body);
  // Room for the chips of rounds, steps or items, and for a map's bar.
  const top = head + ({ loop: SCOPES, machine: SCOPES, map: SCOPES + 8 }[box.kind] ?? 2);
  const outer = Math.max(width, inner.width + 2 * PADDING, { loop: 300, machine: 320, map: 380 }[box.kind] ?? 0);
  return { width: outer, height: top + inner.height + PADDING, inner: { ...inner, left: (outer - inner.width) / 2, top } };
}
