// Taking back what a run or a node changed, or taking that back. The plan is shown first, and only it is carried out.

import { post } from "./api.js";
import { fill, h } from "./dom.js";
import { DECISIVE, Steadiness } from "./steady.js";
import { button, command, empty, entries, fault } from "./widgets.js";
import { counted, sentence } from "./words.js";

export function undoButton(run, path, redo, decided) {
  const label = path ? `${redo ? "Redo" : "Undo"} this node` : `${redo ? "Redo" : "Undo"} run`;
  return button(label, () => openDialog(label, (plan) => post([run, "undo"], { path, redo, plan }), redo, decided));
}

async function openDialog(label, request, redo, decided) {
  const [body, choices] = [h("div.plan", {}, empty("Working out what would change…")), h("div.choices")];
  const dialog = h("dialog.wide", { "aria-label": label, onclose: () => dialog.remove() }, h("h2", {}, label), body, choices);
  const close = (name) => button(name, () => dialog.close());
  const steadiness = new Steadiness(dialog);
  const show = async (refusal) => {
    const plan = await request(null).catch((error) => error);
    const canGo = !(plan instanceof Error) && !plan.conflicts.length && (plan.files.length > 0 || plan.branch);
    fill(body, refusal && fault({ message: `${sentence(refusal.message)}.` }), plan instanceof Error ? fault(plan) : described(plan, redo));
    fill(choices, close(canGo ? "Leave it" : "Close"), canGo && button(redo ? "Bring it back" : "Take it back", () => carryOut(plan), "danger", DECISIVE));
    steadiness.upset();
  };
  const carryOut = async (plan) => {
    fill(choices);
    const done = await request(plan.key).catch((error) => error);
    decided();
    if (done instanceof Error) return show(done);
    fill(body, described(done, redo));
    fill(choices, close("Close"));
  };
  fill(choices, close("Close"));
  document.body.append(dialog);
  dialog.showModal();
  show(null);
}

function described({ dryRun, workspace, files, conflicts, branch, external, commits, ignored, putAside, notes }, redo) {
  const listed = (name, items) => (items.length ? [[name, items.join("\n")]] : []);
  const verb = dryRun ? "would change" : redo ? "brought back" : "taken back";
  const what = [files.length > 0 && `${counted(files.length, "file")} ${verb} in ${workspace}.`, branch && `The branch ${branch.name} ${dryRun ? "would move" : "has moved"} to ${branch.after.slice(0, 12)}.`];
  const headline = conflicts.length ? "Later changes are in the way, so nothing is changed." : what.filter(Boolean).join(" ") || "There is nothing to change.";
  return [
    h("p", { role: "status" }, headline),
    entries([
      ...listed("Files", files),
      ...listed("In the way", conflicts),
      ...listed("External effects stay", external),
      ...listed("Commits stay", commits),
      ...listed("Ignored files stay", ignored),
    ]),
    notes.map((note) => h("p", {}, note)),
    putAside.map((each) => [h("p", {}, `Put aside at ${each.path}: ${each.files.join(", ")}`), command(each.command)]),
  ];
}
