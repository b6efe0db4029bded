// A unified diff, file by file.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { button, command, empty, fault } from "./widgets.js";
import { counted, quoted } from "./words.js";

// Files past this many lines in all start closed, and a long file comes in parts of this size.
const LINES = 1500;
const KINDS = { "+": "added", "-": "removed", " ": "same", "\\": "aside" };

/** What a node changed or, without a path, the whole run. */
export async function diffOf(run, path) {
  try {
    const { text, cut } = await get([run, "diff"], { path });
    const whole = command(["graphx diff", run, path && quoted(path)].filter(Boolean).join(" "));
    const warning = cut && [fault({ message: "This is only the start of a larger change. For all of it:" }), whole];
    return text ? h("div.diff", {}, warning, draw(filesOf(text))) : empty("No files changed.");
  } catch (error) {
    return fault(error);
  }
}

export class ChangesView {
  element = h("div.padded");
  #version = null;

  constructor(run) {
    this.run = run;
  }

  async update({ version }) {
    if (version !== this.#version) replaceIfChanged(this.element, await diffOf(this.run));
    this.#version = version;
  }
}

/** An unchanged diff stays, with its files open or closed as the reader left them. */
export function replaceIfChanged(element, content) {
  const signature = content.textContent;
  if (element.signature !== signature) fill(element, content);
  element.signature = signature;
}

function filesOf(text) {
  const files = [];
  let file = null;
  let numbers = null;
  for (const line of text.replace(/\n$/, "").split("\n")) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (!file || line.startsWith("diff --git ") || line.startsWith("# in ")) {
      const name = line.replace(/^diff --git (?:a\/(.*) b\/\1$)?|^# /, "$1");
      files.push((file = { name, lines: [], added: 0, removed: 0 }));
      numbers = null;
    } else if (hunk) {
      numbers = [Number(hunk[1]), Number(hunk[2])];
      file.lines.push(["aside", "", "", line]);
    } else if (numbers) {
      const kind = KINDS[line[0]] ?? "aside";
      const old = kind === "removed" || kind === "same" ? numbers[0]++ : "";
      const now = kind === "added" || kind === "same" ? numbers[1]++ : "";
      if (kind === "added" || kind === "removed") file[kind] += 1;
      file.lines.push([kind, old, now, line.replace(/\r$/, "")]);
    } else if (!/^(index|---|\+\+\+) /.test(line)) {
      file.lines.push(["aside", "", "", line]);
    }
  }
  return files;
}

function draw(files) {
  let room = LINES;
  return files.map((file) => {
    const open = (room -= file.lines.length) >= 0 || file === files[0];
    const body = h("div.lines", {}, open && part(file.lines));
    const counts = [file.added > 0 && h("span.plus", {}, `+${file.added}`), file.removed > 0 && h("span.minus", {}, `−${file.removed}`)];
    const ontoggle = () => body.firstChild || fill(body, part(file.lines));
    return h("details.file", { open, ontoggle }, h("summary", {}, h("code", {}, file.name), counts), body);
  });
}

function part(lines) {
  const rest = lines.slice(LINES);
  const more = rest.length > 0 && button(`${counted(rest.length, "line")} more`, () => more.replaceWith(part(rest)), "quiet");
  const row = ([kind, old, now, text]) => h(`div.line.${kind}`, { "data-old": old, "data-new": now }, h("span", {}, text));
  return h("div", {}, lines.slice(0, LINES).map(row), more);
}
