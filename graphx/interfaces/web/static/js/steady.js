// What has just appeared, moved or changed takes no click: that one was meant for what was there before.

const MOMENT = 700;
const LOOK_EVERY = 100;
const watched = new Set();

export class Steadiness {
  #since = performance.now();
  #top = null;
  #hasAppeared = false;

  /** The buttons in `element` that have the attributes of `DECISIVE` are held back. */
  constructor(element) {
    this.element = element;
    watched.add(this);
    element.addEventListener("click", (event) => this.#intercept(event), { capture: true });
  }

  /** Call it whenever what the element shows has changed. */
  upset() {
    this.#since = performance.now();
    this.look();
  }

  look() {
    if (this.#hasAppeared && !this.element.isConnected) watched.delete(this);
    this.#hasAppeared ||= this.element.isConnected;
    const top = document.hidden ? null : topOf(this.element);
    if (top === null || this.#top === null || Math.abs(top - this.#top) > 2) [this.#top, this.#since] = [top, performance.now()];
    const isSteady = performance.now() - this.#since >= MOMENT;
    for (const each of this.element.querySelectorAll("[data-decides]")) {
      const value = String(!isSteady || "held" in each.dataset);
      if (each.getAttribute("aria-disabled") !== value) each.setAttribute("aria-disabled", value);
    }
  }

  #intercept(event) {
    const button = event.target.closest("[data-decides]");
    if (!button) return;
    this.look();
    // However slow a double click is set to be, its second half decides nothing.
    if (event.detail > 1 || button.getAttribute("aria-disabled") === "true") event.stopPropagation();
  }
}

/** Its place on the page, which the reader's own scrolling does not change. Null if it is not shown. */
function topOf(element) {
  if (!element.checkVisibility()) return null;
  let top = element.getBoundingClientRect().top;
  for (let each = element.parentElement; each; each = each.parentElement) top += each.scrollTop;
  return top;
}

export const DECISIVE = { "data-decides": true, "aria-disabled": "true" };

setInterval(() => watched.forEach((each) => each.look()), LOOK_EVERY);
document.addEventListener("visibilitychange", () => watched.forEach((each) => each.upset()));
