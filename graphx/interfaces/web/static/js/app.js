// Starts the page: the list of runs, and what the address names.

import { gainAccess } from "./access.js";
import { fill, h } from "./dom.js";
import { Inbox } from "./inbox.js";
import { linkTo, place } from "./place.js";
import { RunPage } from "./run.js";
import { RunList } from "./runs.js";
import { command, tickClocks } from "./widgets.js";

const main = document.getElementById("run");
let page = null;

const inbox = new Inbox(document.getElementById("inbox"));
const list = new RunList(document.getElementById("runs"), inbox, ({ runs, workflows }) => {
  if (place().run || place().view === "needs") return;
  if (runs.length) return location.replace(linkTo({ run: runs[0].run }));
  if (workflows.length || main.querySelector(".welcome")) return;
  const hint = h("p", {}, "A run appears here as soon as it starts.");
  fill(main, h("div.welcome", {}, h("h1", {}, "No runs yet"), hint, command("graphx init"), command("graphx run WORKFLOW")));
});

function show() {
  const { run, view } = place();
  if (run !== page?.run) {
    page?.close();
    page = run ? new RunPage(run, () => list.refresh()) : null;
  }
  const shown = page?.element ?? (view === "needs" ? inbox.element : null);
  if (main.firstChild !== shown) fill(main, shown);
  list.follow();
  page?.refresh();
}

document.getElementById("skip").addEventListener("click", () => main.focus());
setInterval(() => document.hidden || tickClocks(), 1000);
gainAccess(() => {
  addEventListener("hashchange", show);
  show();
  list.refresh();
});
