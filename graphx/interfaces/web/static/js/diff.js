// Changed files, each with its lines.

import { fill, h } from "./dom.js";
import { button, command, empty, fault } from "./widgets.js";
import { counted } from "./words.js";

// Files past this many lines in all start closed, and a long file comes in parts of this size.
const LINES = 1500;
const FILES = 500;
const KINDS = { "+": "added", "-": "removed", " ": "same" };
const OUTSIDE = { only: "changed outside the run", also: "also changed outside the run" };
const MODES = { 100644: "file", 100755: "executable", 120000: "link", 160000: "submodule" };

/** `opened` remembers the reader's choices, `linesOf(index)` fetches a file, and `whole` is a command for all. */
export function drawFiles(files, { opened, whole, linesOf }) {
  let room = LINES;
  const drawFile = (file, index) => {
    const fits = !file.isCut && ((room -= lineCount(file)) >= 0 || index === 0);
    const body = h("div.lines");
    const load = async () => {
      if (!details.open || body.querySelector(".line")) return;
      const loaded = file.isCut ? await linesOf(index).catch((error) => error) : file;
      fill(body, loaded instanceof Error ? fault(loaded) : contentOf(loaded, whole));
    };
    const title = h("summary", { onclick: () => opened.set(file.path, !details.open) }, titleOf(file));
    const details = h("details.file", { open: opened.get(file.path) ?? fits, ontoggle: load }, title, body);
    if (!file.isCut) load();
    return details;
  };
  const outside = files.filter((file) => file.outside).length;
  const tally = files.length > 1 && h("p.facts", {}, counted(files.length, "file"), outside > 0 && `, ${outside} changed outside the run`);
  return [tally, inParts(files, FILES, "file", drawFile)];
}

const lineCount = ({ hunks = "" }) => hunks.split("\n").length;

function titleOf({ path, how, modes, renamedFrom, isBinary, added, removed, outside }) {
  const [was, now] = modes.map((mode) => MODES[mode]);
  const kind = was && now ? was !== now && `${was} → ${now}` : (was ?? now) !== "file" && (was ?? now);
  return [
    renamedFrom && [h("code.was", {}, renamedFrom), " → "],
    h("code", {}, path),
    [how !== "modified" && how, isBinary && "binary", kind].filter(Boolean).map((mark) => [" ", h("span.mark", { "data-mark": mark }, mark)]),
    outside && [" ", h("span.mark", { "data-mark": "outside" }, OUTSIDE[outside])],
    added > 0 && h("span.plus", {}, `+${added}`),
    removed > 0 && h("span.minus", {}, `−${removed}`),
  ];
}

function contentOf({ hunks, isCut }, whole) {
  if (!hunks) return null;
  let [old, now] = [0, 0];
  const numbered = (text) => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (hunk) [old, now] = [Number(hunk[1]), Number(hunk[2])];
    const kind = KINDS[text[0]] ?? "aside";
    const numbers = { "data-old": ["removed", "same"].includes(kind) && old++, "data-new": ["added", "same"].includes(kind) && now++ };
    return [kind, numbers, text.replace(/\r$/, "")];
  };
  const lines = hunks.replace(/\n$/, "").split("\n").map(numbered);
  return [
    isCut && [empty("This is only the start of the file's change. For all of it:"), command(whole)],
    inParts(lines, LINES, "line", ([kind, numbers, text]) => h(`div.line.${kind}`, numbers, h("span", {}, text))),
  ];
}

function inParts(all, size, noun, draw, start = 0) {
  const rest = all.length - start - size;
  const more = rest > 0 && button(`${counted(rest, noun)} more`, () => more.replaceWith(inParts(all, size, noun, draw, start + size)), "quiet");
  return h(`div.part.of-${noun}s`, {}, all.slice(start, start + size).map((each, at) => draw(each, start + at)), more);
}
