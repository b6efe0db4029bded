// The form for each kind of need. Each gets the need and its `Card`.

import { h } from "./dom.js";
import { linkAway } from "./place.js";
import { refuse } from "./widgets.js";

const FAIL = "Fail the node.";
const RESOLUTIONS = {
  ambiguous: {
    restore: "Go back to the files from before this attempt, and run the node again.",
    retry: "Run the node again on the files as they are.",
    accept: "Take the files as they are, and count the node as done.",
    fail: FAIL,
  },
  no_verdict: { retry: "Run the check again.", accept: "Count the check as passed, on your word.", fail: FAIL },
  branch: { retry: "Go on, now that you have switched back.", accept: "Commit on the branch that is checked out now.", fail: FAIL },
  stale_build: {
    retry: "Look again, if you have run the build that the message names.",
    fail: "Fail the node. A rerun then builds again.",
    accept: "Go ahead with the old build.",
  },
};
const WHEN_CANCELLED = {
  restore: "Go back to the files from before this attempt. The node does not run again.",
  accept: "Keep the files as they are, and count the node as done.",
  fail: "Keep the files as they are, and count the node as failed.",
};
const OWN_FORMS = { approval: approvalForm, question: questionForm, budget: budgetForm, lease: leaseForm };

export function formFor(need, card) {
  return (OWN_FORMS[need.kind] ?? (need.kind in RESOLUTIONS ? resolutionForm : resumeForm))(need, card);
}

function approvalForm({ fields, note: lastNote }, card) {
  const [inputs, typed] = inputsFor(fields, card);
  const note = card.field("Note", h("input", { autocomplete: "off" }), { initial: lastNote, hint: "optional", name: "" });
  const answer = (approve, said) => () => card.send("answer", { approve, note: note.control.value, fields: typed() }, said);
  return [
    h("div.fields", {}, inputs, note.element),
    h("div.choices", {},
      card.button("Approve", answer(true, "You approved."), "primary", () => true),
      card.button("Reject", answer(false, "You rejected it.")),
    ),
  ];
}

function resolutionForm({ kind, fields }, card) {
  const choices = kind === "ambiguous" && card.run.cancelling ? WHEN_CANCELLED : RESOLUTIONS[kind];
  const [inputs, typed] = inputsFor(fields, card);
  const output = h("div.fields", { hidden: true }, inputs);
  const options = radios("Resolution", Object.entries(choices).map(([value, meaning]) => [value, [h("strong", {}, value), " ", meaning]]));
  options.element.addEventListener("change", () => (output.hidden = options.chosen() !== "accept" || !fields.length));
  const resolve = () => {
    const action = options.chosen();
    if (!action) return options.refuse("Choose one of these.");
    // To fail it changes no file, so it does not matter how they are.
    const tree = action === "fail" || !card.changes?.hasWorkspace ? null : card.changes.tree;
    card.send("resolve", { action, tree, fields: output.hidden ? null : typed() }, `You chose ${action}.`);
  };
  return [options.element, output, h("div.choices", {}, card.button("Resolve", resolve, "primary", () => options.chosen() !== "fail"))];
}

function questionForm({ question, questionNumber }, card) {
  const choices = question.choices ?? [];
  const words = card.field(choices.length ? "Your own words" : "Your answer", h("textarea", { rows: 2 }), { name: `answer ${questionNumber}` });
  const options = radios("Choices", [...choices, "Something else"].map((choice, at) => [at, h("span", {}, choice)]));
  const answer = () => {
    const text = [choices[options.chosen()], words.control.value].filter((part) => part?.trim()).join("\n\n");
    if (!text) return refuse([[words.control, choices.length ? "Choose an answer, or write your own." : "Write an answer."]]);
    card.send("reply", { text }, `You answered: ${text}`);
  };
  return [choices.length > 0 && options.element, h("div.fields", {}, words.element), h("div.choices", {}, card.button("Answer", answer, "primary"))];
}

function resumeForm({ resumable }, card) {
  return resumable && h("div.choices", {}, card.button("Resume", () => card.send("resume", {}, "You resumed the run."), "primary"));
}

function leaseForm(need, card) {
  return [h("p", {}, h("a", { href: linkAway({ run: need.holder }) }, `Open run ${need.holder}`)), resumeForm(need, card)];
}

function budgetForm(_, card) {
  const { suggested, ...budget } = card.run.budget;
  const seconds = suggested.seconds ?? budget.time;
  const totals = [
    ["tokens", "Tokens in all", suggested.tokens ?? budget.tokens],
    ["usd", "Dollars in all", suggested.usd ?? budget.usd],
    ["time", "Time in all", seconds === null ? null : `${Math.ceil(seconds / 60)}m`],
  ].filter(([, , initial]) => initial !== null);
  const inputs = totals.map(([name, label, initial]) => [name, card.field(label, h("input", { autocomplete: "off" }), { name, initial })]);
  const fields = () => Object.fromEntries(inputs.map(([name, { control }]) => [name, control.value]));
  return [
    h("div.fields", {}, inputs.map(([, { element }]) => element)),
    h("div.choices", {}, card.button("Raise and resume", () => card.send("resume", { fields: fields() }, "You raised the budget."), "primary")),
  ];
}

/** A node's fields, and a function that gives what they hold. One that still shows its default is left to the server. */
function inputsFor(fields, card) {
  const inputs = fields.map(({ name, choices, description, type, default: initial }) => {
    const options = [initial === null && new Option("", ""), choices.map((choice) => new Option(choice, choice))];
    const control = choices.length ? h("select", {}, options) : h("textarea", { rows: 1, spellcheck: "false" });
    return card.field(name, control, { name, initial: initial ?? "", hint: description || (choices.length ? "" : type) });
  });
  const given = () => fields.flatMap(({ name }, at) => (inputs[at].isChanged() ? [[name, inputs[at].control.value]] : []));
  return [inputs.map(({ element }) => element), () => Object.fromEntries(given())];
}

/** Nothing is chosen at first, and a choice is never carried over to another card. */
function radios(label, choices) {
  const option = ([value, words]) => h("label", {}, h("input", { type: "radio", name: "choice", value: String(value) }), words);
  const group = h("div.options", { role: "radiogroup", "aria-label": label, tabindex: -1 }, choices.map(option));
  const problem = h("span.problem", { role: "alert" });
  const element = h("div.field", { onchange: () => problem.replaceChildren() }, group, problem);
  return { element, chosen: () => group.querySelector(":checked")?.value, refuse: (message) => refuse([[group, message]]) };
}
