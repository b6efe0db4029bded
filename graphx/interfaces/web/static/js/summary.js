// The top of a run's page: where it stands, what it has cost, and how it ended.

import { post } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { undoButton } from "./undo.js";
import { button, clock, entries, fault, meter, pill } from "./widgets.js";
import { amount, counted, duration, exactly, moment, standing, sum } from "./words.js";

const ENDED = ["succeeded", "unpassed", "failed", "skipped", "cancelled"];

export class Summary {
  #title = h("div.title");
  #figures = h("dl.figures");
  #actions = h("div.actions");
  #ending = h("div");
  #branch = h("div.branch");
  #refusal = h("div", { role: "alert" });
  #headline = h("p.headline", { role: "status" });

  constructor(run, decided) {
    this.decided = decided;
    this.dialog = cancelDialog(run, decided);
    this.pause = () => post([run, "pause"]).then(() => fill(this.#refusal), (error) => fill(this.#refusal, fault(error))).then(decided);
    const words = h("div.words", {}, this.#title, this.#headline, this.#branch);
    this.element = h("header.summary", {}, h("div.top", {}, words, this.#figures, this.#actions), this.#refusal, this.#ending, this.dialog);
  }

  update(run) {
    const [state, name] = run.cancelling ? ["cancelled", "cancelling"] : run.paused && run.status !== "ambiguous" ? ["waiting", "paused"] : standing(run);
    document.title = `${run.needCount ? "● " : ""}${run.workflow} · ${name} · GraphX`;
    redraw(this.#title, [run.run, state, name, run.artifacts], () => [
      h("h1", { title: run.description }, run.workflow),
      pill(state, name),
      h("span.where", {}, h("code", {}, run.run), " in ", h("code", {}, run.workspace)),
      run.artifacts && h("span.where", {}, "Artifacts in ", h("code", {}, run.artifacts)),
    ]);
    redraw(this.#headline, [headline(run), ...run.undos.map(undone)].filter(Boolean).join(" "), (text) => text);
    redraw(this.#figures, [run.endedAt, run.usage, run.progress, run.budget], () => figures(run));
    const canCancel = !run.endedAt && !run.cancelling;
    redraw(this.#actions, [canCancel, run.paused, run.endedAt, run.undos], () => [
      canCancel && [!run.paused && button("Pause", this.pause), button("Cancel run", () => this.dialog.showModal())],
      run.endedAt && undoButton(run.run, null, run.undos.some(({ path }) => path === null), this.decided),
    ]);
    redraw(this.#branch, [run.branch, run.endedAt, run.undos], () => run.branch && branchLine(run));
    redraw(this.#ending, [run.endedAt, run.checks, run.putAside], () => ending(run));
  }
}

function headline(run) {
  const [need] = run.needs;
  if (run.cancelling && need?.kind === "ambiguous") return `It is being cancelled, but first needs you to decide what becomes of ${need.path}.`;
  if (run.needCount > 1) return `It needs you for ${run.needCount} things.`;
  if (need?.kind === "approval") return `It needs your approval at ${need.path}.`;
  if (need?.kind === "question") return `It needs your answer at ${need.path}.`;
  if (need?.kind === "paused") return "It starts nothing new until you resume it.";
  if (need?.kind === "ambiguous") return `It needs you to decide what becomes of ${need.path}.`;
  if (need) return "It cannot go on without you.";
  if (run.status === "cancelled") return "It was cancelled. The files are as it left them.";
  if (run.cause?.sentence) return `It failed: ${run.cause.sentence.replace(/\.$/, "")}.`;
  if (run.outcome) return `It reached its ${run.outcome} outcome.`;
  if (run.endedAt) return "It failed without an outcome.";
  if (run.cancelling) return "It is stopping its work.";
  return `${run.focus ? `It is at ${run.focus}` : "It is starting"}, and needs nothing from you.`;
}

function undone({ path, changedFiles, branch, notes }) {
  const files = changedFiles && `${path ? `The changes of ${path}` : "Its changes"} have been undone.`;
  return [files, branch && "An undo has moved its branch back.", ...notes].filter(Boolean).join(" ");
}

function branchLine({ branch: { name, commit, url, worktree, remarks }, endedAt, outcome, leftOut, undos }) {
  const move = undos.find(({ branch }) => branch)?.branch;
  const unmoved = outcome === "success" ? "has nothing new, as the run changed nothing" : "has not moved";
  const standing = commit ? [move ? "back at " : "at ", h("code", {}, (move?.after ?? commit).slice(0, 12))] : endedAt ? unmoved : ["is in the making, in ", h("code", {}, worktree)];
  // The address is what another program printed.
  const link = /^https?:\/\//.test(url) ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, url) : url;
  return [
    h("p", {}, "Branch ", h("code.name", {}, name), " ", standing, url && [" · Pull request ", link]),
    [leftOut, remarks].flat().map((remark) => remark && h("p", {}, remark)),
  ];
}

function figures({ createdAt, endedAt, usage, cost, progress, budget }) {
  const total = sum(Object.values(progress));
  const ended = sum(ENDED.map((state) => progress[state] ?? 0));
  const figure = (name, value, note, title) => h("div", { title }, h("dt", {}, name), h("dd", {}, value), h("dd.note", {}, note));
  const time = budget?.time ? `${duration(budget.timeSpent)} of ${duration(budget.time)} budget` : moment(createdAt);
  const split = `${amount(usage.inputTokens)} in · ${amount(usage.outputTokens)} out`;
  const exact = `${counted(usage.totalTokens, "token")}; ${exactly(usage.cachedInputTokens)} of the input were cached`;
  return [
    figure(endedAt ? "Took" : "Elapsed", clock(createdAt, endedAt), time),
    figure("Tokens", [amount(usage.totalTokens), budget?.tokens && h("small", {}, ` of ${amount(budget.tokens)}`)], split, exact),
    cost && figure("Cost", [cost.replace("cost ", ""), budget?.usd && h("small", {}, ` of $${budget.usd}`)], budget?.remarks.join(" ") || "at list prices"),
    figure("Nodes", [exactly(ended), h("small", {}, ` of ${exactly(total)}`)], meter(progress, total)),
  ];
}

function ending({ status, endedAt, unheard, error, output, worktrees, checks, putAside }) {
  const kept = Object.entries(worktrees).map(([path, root]) => [`kept worktree of ${path}`, root]);
  const remarks = checks.map(([path, remark]) => [`check ${path}`, remark]);
  const aside = putAside.map(({ path, why, files, command }) => [`put aside at ${path}`, `${why}: ${files.join(", ")}\n${command}`]);
  const missed = Object.entries(endedAt ? unheard : {}).map(([path, texts]) => [`may not have reached ${path}`, texts.join("\n\n")]);
  const values = [...output, ...remarks, ...missed, ...kept, ...aside];
  if (!error && !values.length) return null;
  return h("section.ending", { "data-state": status, "aria-label": "Result", tabindex: 0 }, error && fault(error), values.length > 0 && entries(values));
}

function cancelDialog(run, decided) {
  const problem = h("div", { role: "alert" });
  const confirm = async () => {
    try {
      await post([run, "cancel"]);
      dialog.close();
      decided();
    } catch (error) {
      fill(problem, fault(error));
    }
  };
  const dialog = h("dialog", { "aria-label": "Cancel this run?" },
    h("h2", {}, "Cancel this run?"),
    h("p", {}, "All its work is stopped, and it cannot be resumed. Files stay as they are."),
    problem,
    h("div.choices", {}, button("Keep it", () => dialog.close()), button("Stop all work", confirm, "danger")),
  );
  return dialog;
}
