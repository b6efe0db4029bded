// What a run needs from a person, each with its form. A card stays as it is while someone types in it.

import { post } from "./api.js";
import { diffOf } from "./diff.js";
import { fill, h } from "./dom.js";
import { linkTo } from "./place.js";
import { questionForm } from "./talking.js";
import { button, command, empty, fault, icon, passage } from "./widgets.js";

const TITLES = {
  approval: "Approval",
  question: "Question",
  paused: "Paused",
  ambiguous: "Ambiguous",
  no_verdict: "No verdict",
  stale_evidence: "Its checks do not hold",
  stale_build: "The build is out of date",
  branch: "On another branch",
  workspace: "The workspace is away",
  lease: "Waiting for another run",
  budget: "The budget is spent",
  secrets: "A secret is missing",
  host: "No host",
};
const RESOLUTIONS = {
  restore: "Go back to the files from before the node, and run it again.",
  retry: "Run the node again on the files as they are.",
  accept: "Take the files as they are, and count the node as done.",
  fail: "Fail the node.",
};

export class Needs {
  element = h("div.attention");
  #cards = new Map();
  #refusal = h("div", { role: "alert" });
  #rest = h("div");

  constructor(run, decided) {
    this.run = run;
    this.decided = decided;
    this.element.append(this.#refusal, this.#rest);
  }

  update({ needs, needCount, budget }) {
    const wanted = new Map(needs.map((need) => [JSON.stringify(need), need]));
    for (const [key, card] of this.#cards) {
      if (wanted.has(key)) continue;
      if (card.contains(document.activeElement)) card.closest("main").focus();
      const unsent = card.querySelector("[data-draft]")?.value;
      // An answer on its way may yet be taken, so its card decides when that is known.
      if (unsent && card.isSending) continue;
      if (unsent) card.before(notSent(card.getAttribute("aria-label"), unsent));
      card.remove();
      this.#cards.delete(key);
    }
    for (const [key, need] of wanted) {
      if (this.#cards.has(key)) continue;
      this.#cards.set(key, this.#card(need, { budget, run: this.run }, !this.#cards.size));
      this.#rest.before(this.#cards.get(key));
    }
    const more = needCount - needs.length;
    fill(this.#rest, more > 0 && empty(`${more} more will appear as you answer these.`));
  }

  #card(need, about, isFirst) {
    const problem = h("div", { role: "alert" });
    const form = h("form", { onsubmit: (event) => event.preventDefault() });
    const send = async (action, body, taken) => {
      if (card.isSending) return;
      card.isSending = true;
      fill(problem);
      fill(this.#refusal);
      // An outdated card is about to be replaced, so its refusal is shown above the cards.
      await post([this.run, action], body).then(taken, (error) => fill(error.code === "outdated" ? this.#refusal : problem, fault(error)));
      card.isSending = false;
      this.decided();
    };
    const state = { approval: "waiting", question: "waiting", paused: "waiting", ambiguous: "ambiguous" }[need.kind] ?? "blocked";
    const title = [TITLES[need.kind], need.path].filter(Boolean).join(": ");
    const card = h("section.card.need", { "data-state": state, "aria-label": title },
      h("h2", {}, icon(state), TITLES[need.kind], need.path && h("a", { href: linkTo({ node: need.path }, { run: this.run }) }, need.path)),
      h("p.message", {}, need.message),
      ["approval", "ambiguous"].includes(need.kind) && this.#changes(need, isFirst),
      fill(form, FORMS[need.kind](need, form, send, about)),
      problem,
      h("details.commands", { open: !need.resumable }, h("summary", {}, "In a terminal"), need.commands.map(command)),
    );
    return card;
  }

  #changes({ kind, path }, open) {
    const body = h("div");
    const load = async () => details.open && !body.firstChild && fill(body, await diffOf(this.run, path));
    const label = kind === "approval" ? "The change that this is about" : "What it left in the files";
    const details = h("details.changes", { open, ontoggle: load }, h("summary", {}, label), body);
    return details;
  }
}

function notSent(title, text) {
  const card = h("section.card.need", { "data-state": "blocked", "aria-label": "Not sent", role: "alert" },
    h("h2", {}, icon("blocked"), "Not sent"),
    h("p", {}, `“${title}” no longer waits. You had typed:`),
    passage(text),
    h("div.choices", {}, button("Dismiss", () => card.remove())),
  );
  return card;
}

const FORMS = {
  approval: approvalForm,
  question: questionForm,
  paused: resumeForm,
  ambiguous: (need, form, send) => resolutionForm(need, form, send, RESOLUTIONS),
  no_verdict: (need, form, send) =>
    resolutionForm(need, form, send, {
      retry: "Run the check again.",
      accept: "Count the check as passed, on your word.",
      fail: RESOLUTIONS.fail,
    }),
  branch: (need, form, send) =>
    resolutionForm(need, form, send, {
      retry: "Go on, now that you have switched back.",
      accept: "Commit on the branch that is checked out now.",
      fail: RESOLUTIONS.fail,
    }),
  stale_build: (need, form, send) =>
    resolutionForm(need, form, send, {
      retry: "Look again, if you have run the build that the message names.",
      fail: "Fail the node. A rerun then builds again.",
      accept: "Go ahead with the old build.",
    }),
  stale_evidence: resumeForm,
  workspace: resumeForm,
  host: resumeForm,
  secrets: resumeForm,
  lease: (need, form, send) => [
    h("p", {}, h("a", { href: linkTo({ run: need.holder }, {}) }, `Open run ${need.holder}`)),
    resumeForm(need, form, send),
  ],
  budget: budgetForm,
};

function approvalForm({ path, fields, tree }, form, send) {
  const note = h("input", { autocomplete: "off" });
  const inputs = fields.map(input);
  const answer = (approve) => () => {
    if (approve && !form.reportValidity()) return;
    send("answer", { path, tree, approve, note: note.value, fields: typed(fields, inputs, approve) });
  };
  return [
    h("div.fields", {}, labelled(fields, inputs), h("label", {}, h("span", {}, "Note", h("small", {}, "optional")), note)),
    h("div.choices", {}, button("Approve", answer(true), "primary"), button("Reject", answer(false))),
  ];
}

function resolutionForm({ path, fields, attempt }, form, send, choices) {
  const inputs = fields.map(input);
  const output = h("fieldset.fields", { disabled: true, hidden: true }, labelled(fields, inputs));
  const action = () => new FormData(form).get("action");
  const onchange = () => (output.hidden = output.disabled = action() !== "accept" || !fields.length);
  const choice = ([value, meaning]) =>
    h("label", {}, h("input", { type: "radio", name: "action", value, required: true, onchange }), h("strong", {}, value), " ", meaning);
  const resolve = () =>
    form.reportValidity() && send("resolve", { path, attempt, action: action(), fields: output.disabled ? null : typed(fields, inputs, true) });
  return [
    h("div.options", { role: "radiogroup", "aria-label": "Resolution" }, Object.entries(choices).map(choice)),
    output,
    h("div.choices", {}, button("Resolve", resolve, "primary")),
  ];
}

function resumeForm({ resumable }, _, send) {
  return resumable && h("div.choices", {}, button("Resume", () => send("resume"), "primary"));
}

function budgetForm(_, form, send, { budget }) {
  const { suggested } = budget;
  const number = (value, more) => value !== null && h("input", { type: "number", required: true, value, ...more });
  const tokens = number(suggested.tokens ?? budget.tokens, { min: 1 });
  const usd = number(suggested.usd ?? budget.usd, { min: 0, step: "any" });
  const seconds = suggested.seconds ?? budget.time;
  const time = seconds !== null && h("input", { required: true, value: `${Math.ceil(seconds / 60)}m` });
  const totals = () => ({ tokens: tokens ? tokens.valueAsNumber : null, usd: usd ? usd.valueAsNumber : null, time: time ? time.value : null });
  const resume = () => form.reportValidity() && send("resume", totals());
  const field = (name, control) => control && h("label", {}, h("span", {}, name), control);
  return [
    h("div.fields", {}, field("Tokens in all", tokens), field("Dollars in all", usd), field("Time in all", time)),
    h("div.choices", {}, button("Raise and resume", resume, "primary")),
  ];
}

function input(field) {
  const required = field.default === null;
  const options = [required && h("option"), field.choices.map((choice) => new Option(choice, choice))];
  const control = field.choices.length ? h("select", { required }, options) : h("textarea", { required, rows: 1, spellcheck: "false" });
  control.value = field.default ?? "";
  return control;
}

function labelled(fields, inputs) {
  const hint = (field) => field.description || (field.choices.length ? "" : field.type);
  return fields.map((field, at) => h("label", {}, h("span", {}, field.name, h("small", {}, hint(field))), inputs[at]));
}

/** What was filled in. A field that still shows its default is left to the server, and so is a blank that is no text. */
function typed(fields, inputs, keepBlankText) {
  const pairs = fields.map((field, at) => [field, inputs[at].value]);
  const isGiven = ([field, value]) => value !== field.default && (value !== "" || (keepBlankText && field.type === "string"));
  return Object.fromEntries(pairs.filter(isGiven).map(([field, value]) => [field.name, value]));
}
