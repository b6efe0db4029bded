// What a person says to an agent: an answer, or guidance. Until it is sent, the tab keeps what was typed.

import { post } from "./api.js";
import { fill, h } from "./dom.js";
import { go } from "./place.js";
import { button, fault } from "./widgets.js";

const LISTENING = ["pending", "queued", "running"];

/** A field whose text outlasts its card, another node or run, and a reload. */
function draft(key, attributes = {}) {
  const name = JSON.stringify(key);
  const oninput = () => (field.value ? sessionStorage.setItem(name, field.value) : sessionStorage.removeItem(name));
  const field = h("textarea", { rows: 2, "data-draft": true, oninput, ...attributes });
  field.value = sessionStorage.getItem(name) ?? "";
  /** Anything typed since `sent` stays. */
  const forget = (sent) => {
    if (field.value.startsWith(sent)) field.value = field.value.slice(sent.length);
    oninput();
  };
  return [field, forget];
}

export function questionForm({ path, question, questionNumber }, form, send, { run }) {
  const choices = question.choices ?? [];
  const [words, forget] = draft([run, path, questionNumber]);
  const option = (label, value) => h("label", {}, h("input", { type: "radio", name: "choice", value }), h("span", {}, label));
  const answer = () => {
    const [chosen, typed] = [choices[new FormData(form).get("choice")], words.value];
    words.required = chosen === undefined;
    if (!form.reportValidity()) return;
    const text = [chosen, typed].filter((part) => part?.trim()).join("\n\n");
    send("tell", { path, question: questionNumber, text }, () => forget(typed));
  };
  return [
    choices.length > 0 && h("div.options", { role: "radiogroup", "aria-label": "Choices" }, choices.map(option), option("Something else", "other")),
    h("div.fields", {}, h("label", {}, h("span", {}, choices.length ? "Your own words" : "Your answer"), words)),
    h("div.choices", {}, button("Answer", answer, "primary")),
  ];
}

export class Guidance {
  element = h("div.guidance");
  #path = null;
  #field = null;

  constructor(run) {
    this.run = run;
  }

  update(node) {
    const path = node?.type === "agent" ? node.path : null;
    if (path !== this.#path) fill(this.element, (this.#path = path) && this.#form(path));
    this.element.hidden = !path || !(LISTENING.includes(node.status) || this.#field.value);
  }

  #form(path) {
    // Typing picks the node, so that the page does not move on to another.
    const onfocus = () => go({ node: path });
    const [field, forget] = draft([this.run, path], { rows: 1, "aria-label": "Guidance", placeholder: "Tell this agent something", onfocus });
    const outcome = h("div", { role: "status" });
    field.addEventListener("input", () => fill(outcome));
    let isSending = false;
    const send = async () => {
      const text = field.value;
      if (isSending || !text.trim()) return;
      isSending = true;
      try {
        await post([this.run, "tell"], { path, text });
        forget(text);
        fill(outcome, h("p.facts", {}, "Recorded. It reaches the agent in this turn or its next."));
      } catch (error) {
        fill(outcome, fault(error));
      }
      isSending = false;
    };
    this.#field = field;
    return [h("div.choices", {}, field, button("Send", send)), outcome];
  }
}
