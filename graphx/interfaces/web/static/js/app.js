// Starts the page: the list of runs, and the run that the address names.

import { fill, h } from "./dom.js";
import { linkTo, place } from "./place.js";
import { RunPage } from "./run.js";
import { RunList } from "./runs.js";
import { command, tickClocks } from "./widgets.js";

const main = document.getElementById("run");
let page = null;

const list = new RunList(document.getElementById("runs"), (runs) => {
  if (place().run) return;
  if (runs.length) return location.replace(linkTo({ run: runs[0].run }));
  if (main.querySelector(".welcome")) return;
  const hint = h("p", {}, "A run appears here as soon as it starts.");
  fill(main, h("div.welcome", {}, h("h1", {}, "No runs yet"), hint, command("graphx init"), command("graphx run WORKFLOW")));
});

function show() {
  const { run } = place();
  if (run !== page?.run) {
    page?.close();
    page = run ? new RunPage(run, () => list.refresh()) : null;
    fill(main, page?.element);
    list.refresh();
  }
  page?.refresh();
}

document.getElementById("skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", show);
setInterval(() => document.hidden || tickClocks(), 1000);
if (place().run) show();
else list.refresh();
