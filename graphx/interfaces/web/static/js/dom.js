// Builds the page from elements and text nodes. Nothing is ever parsed as HTML.

// Controls, marks that reorder text, and bytes that were not UTF-8.
const UNSAFE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu;

/** Text with nothing hidden in it: a right-to-left override reads as `\u202e`. */
export function visible(text) {
  const escape = (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return String(text).replaceAll("\r\n", "\n").replace(UNSAFE, escape);
}

const isPresent = (value) => value !== null && value !== undefined && value !== false && value !== "";

export function fill(element, ...children) {
  const content = document.createDocumentFragment();
  for (const child of children.flat(Infinity).filter(isPresent)) {
    content.append(child instanceof Node ? child : visible(child));
  }
  element.replaceChildren(content);
  return element;
}

function build(create, name, attributes, children) {
  const [tag, ...classes] = name.split(".");
  const element = create(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (!isPresent(value)) continue;
    if (key === "style") Object.assign(element.style, value);
    else if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, children);
}

/** `h("a.quiet", {href}, "text")`. Children may be nested lists, and absent ones are left out. */
export function h(name, attributes = {}, ...children) {
  return build((tag) => document.createElement(tag), name, attributes, children);
}

export function svg(name, attributes = {}, ...children) {
  return build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), name, attributes, children);
}

const drawnFrom = new WeakMap();

/** Redraw only if `data` has changed, and give the focus back to the control with the same `data-key`. Says if it did. */
export function redraw(element, data, draw) {
  const signature = JSON.stringify([data]);
  if (drawnFrom.get(element) === signature) return false;
  drawnFrom.set(element, signature);
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  fill(element, draw(data));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  return true;
}
