// An attempt's log: its end, and then whatever it adds.

import { get, Poller } from "./api.js";
import { fill, h, visible } from "./dom.js";
import { command, empty, fault } from "./widgets.js";
import { quoted } from "./words.js";

const KEPT_CHARACTERS = 1_000_000;
const POLL_SECONDS = 0.5;

export class Log {
  #text = h("pre.log", { tabindex: 0, "aria-label": "Log" });
  #note = h("div");
  #poller = new Poller(() => this.#read());
  #offset = null;
  #kept = 0;
  element = h("div", {}, this.#note, this.#text);

  constructor(run, path, attempt) {
    Object.assign(this, { run, path, attempt });
    this.#poller.now();
  }

  close() {
    this.#poller.stop();
  }

  async #read() {
    let page;
    try {
      page = await get([this.run, "log"], { path: this.path, attempt: this.attempt, offset: this.#offset });
    } catch (error) {
      fill(this.#note, fault(error));
      this.#offset = null;
      return 4 * POLL_SECONDS;
    }
    const isFresh = this.#offset === null;
    if (!isFresh && (page.full || this.#kept > KEPT_CHARACTERS)) {
      // It writes faster than anyone reads, so go to its end again.
      this.#offset = null;
      return this.#read();
    }
    const text = this.#text;
    const isAtEnd = isFresh || text.scrollTop + text.clientHeight >= text.scrollHeight - 8;
    if (isFresh) {
      fill(text);
      const whole = command(`graphx logs ${this.run} ${quoted(this.path)} --attempt ${this.attempt}`);
      fill(this.#note, page.full && [empty("This is the end of a longer log. For all of it:"), whole]);
    }
    if (page.text) text.append(visible(page.text));
    if (isAtEnd) text.scrollTop = text.scrollHeight;
    text.dataset.whenEmpty = page.live ? "Nothing yet." : "It wrote nothing.";
    this.#kept = (isFresh ? 0 : this.#kept) + page.text.length;
    this.#offset = page.offset;
    return page.live ? POLL_SECONDS : null;
  }
}
