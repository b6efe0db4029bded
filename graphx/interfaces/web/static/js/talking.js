// Guidance for an agent, and all that it has been told.

import { post } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { kept } from "./drafts.js";
import { go, place } from "./place.js";
import { button, entries, fault } from "./widgets.js";

const LISTENING = ["pending", "queued", "running"];

export const conversation = (said) =>
  entries(said.map(({ question, text, givenBy }) => [question ? `Asked: ${question}` : `Guidance${givenBy ? ` from ${givenBy}` : ""}`, text]));

export class Guidance {
  element = h("div.guidance");
  #draft = null;

  constructor(run) {
    this.run = run;
  }

  update(node) {
    const path = node?.type === "agent" ? node.path : null;
    redraw(this.element, path, () => path && this.#form(path));
    this.element.hidden = !path || !(LISTENING.includes(node.status) || this.#draft.isChanged());
  }

  #form(path) {
    // Typing picks the node, so that the page does not move on to another.
    const onfocus = () => place().node === path || go({ node: path });
    const field = h("textarea", { rows: 1, "aria-label": "Guidance", placeholder: "Tell this agent something", onfocus });
    const draft = (this.#draft = kept(field, [this.run, path]));
    const outcome = h("div", { role: "status" });
    field.addEventListener("input", () => fill(outcome));
    let isSending = false;
    const send = async () => {
      const text = field.value;
      if (isSending || !text.trim()) return;
      isSending = true;
      try {
        await post([this.run, "guide"], { path, text });
        draft.forget(text);
        fill(outcome, h("p.facts", {}, "Recorded. It reaches the agent in this turn or its next."));
      } catch (error) {
        fill(outcome, fault(error));
      }
      isSending = false;
    };
    return [h("div.choices", {}, field, button("Send", send)), outcome];
  }
}
