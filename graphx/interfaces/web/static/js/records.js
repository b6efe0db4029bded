// What a run was given and what it leaves: its inputs, its evidence with the receipt, and its artifacts.

import { get, Poller } from "./api.js";
import { h, redraw } from "./dom.js";
import { go, linkTo, place } from "./place.js";
import { command, copyButton, empty, entries, fault, icon, pager, passage } from "./widgets.js";
import { counted, moment, size } from "./words.js";

const VERDICTS = { passed: ["succeeded", "passed"], failed: ["unpassed", "said no"], off: ["skipped", "switched off"] };
const POLL_SECONDS = 2;

export class InputsView {
  element = h("div.padded");

  constructor(run) {
    this.run = run;
  }

  async update({ overview: { description } }) {
    this.inputs ??= (await get([this.run, "inputs"])).inputs;
    redraw(this.element, description, () => [description && h("p.facts", {}, description), this.inputs.length ? entries(this.inputs) : empty("It has no inputs.")]);
  }
}

export class EvidenceView {
  #receipt = h("div.padded");
  #rows = h("div.evidence");
  element = h("div", {}, this.#receipt, this.#rows);
  #receiptOf = null;

  constructor(run) {
    this.run = run;
  }

  async update({ overview }) {
    const page = await get([this.run, "evidence"], { offset: place().offset });
    redraw(this.#rows, [page, location.hash], () => [
      h("h3", {}, "What each check said"),
      pager(page, (offset) => go({ offset: offset?.toString() })),
      page.rows.length ? page.rows.map(evidenceRow) : empty("No check has given a verdict."),
      page.decisions.length > 0 && [h("h3", {}, "Decisions"), page.decisions.map(decisionRow)],
    ]);
    const stage = JSON.stringify([overview.endedAt, overview.branch?.commit]);
    if (stage === this.#receiptOf) return;
    const receipt = (overview.endedAt || overview.branch?.commit) && (await get([this.run, "receipt"]));
    this.#receiptOf = stage;
    redraw(this.#receipt, receipt, () => [h("h3", {}, "Receipt"), receipt ? this.#drawReceipt(receipt) : h("p.facts", {}, "There is one when the run has ended.")]);
  }

  #drawReceipt({ commit, objection, vouching, overrides, skipped, agents, markdown }) {
    const verdict = objection ? `It vouches for no commit: ${objection}.` : `${vouching.join(", ")} passed on exactly the files of commit ${commit.slice(0, 12)}.`;
    const agent = ({ node, provider, model, attempts, usage, cost }) =>
      [node, [provider, model, counted(attempts, "attempt"), counted(usage.totalTokens, "token"), cost].filter(Boolean).join(" · ")];
    return h("div.receipt", {},
      h("p.verdict", {}, icon(objection ? "skipped" : "succeeded"), verdict),
      entries([
        ...overrides.map(({ path, by, note }) => [`overridden: ${path}`, [by, note].filter(Boolean).join(": ")]),
        ...skipped.map(({ path, reason }) => [`skipped: ${path}`, reason ?? ""]),
        ...agents.map(agent),
      ]),
      h("div.thread", {}, command(commit ? `graphx verify ${commit}` : `graphx receipt ${this.run}`), copyButton("Copy as Markdown", markdown, "plain")),
    );
  }
}

function evidenceRow({ path, type, verdict, place: where, tree, at, command: line, givenBy, note, of }) {
  const [state, said] = VERDICTS[verdict];
  const [node, attempt] = of ?? [path];
  return h("a.fact", { href: linkTo({ node, attempt }), title: [line, where].filter(Boolean).join("\nin ") },
    h("span.name", {}, icon(state), h("span", {}, path)),
    h("span", {}, [`${type} ${said}`, tree && `on ${tree.slice(0, 8)}`, givenBy && `by ${givenBy}`].filter(Boolean).join(" "), note && `: ${note}`),
    h("small", {}, moment(at)),
  );
}

function decisionRow({ kind, path, detail, at }) {
  return h("a.fact", { href: path && linkTo({ node: path }) },
    h("span.name", {}, h("span", {}, path ?? "the run")),
    h("span", {}, kind.replace("decision.", ""), detail && `: ${detail}`),
    h("small", {}, moment(at)),
  );
}

export class ArtifactsView {
  #list = h("div");
  #content = h("div.artifact");
  element = h("div", {}, this.#list, this.#content);
  #poller = new Poller(() => this.#load());
  #shown = null;

  constructor(run) {
    this.run = run;
  }

  update({ overview }) {
    this.overview = overview;
    return this.#poller.now();
  }

  close() {
    this.#poller.stop();
  }

  async #load() {
    try {
      const { files, more } = await get([this.run, "artifacts"]);
      const { file } = place();
      redraw(this.#list, [files, location.hash, this.overview.artifacts], () => [
        this.overview.artifacts && h("p.facts.padded", {}, "In ", h("code", {}, this.overview.artifacts)),
        files.length ? files.map((each) => artifactRow(each, file)) : empty("It has no artifacts."),
        more && empty("The folder has more."),
      ]);
      await this.#show(file, JSON.stringify([file, files.find(({ name }) => name === file)]));
    } catch (error) {
      redraw(this.#content, error.message, () => fault(error));
    }
    return this.overview.endedAt ? null : POLL_SECONDS;
  }

  async #show(path, version) {
    if (version === this.#shown) return;
    const [isNew, { text, picture }] = [this.path !== path, path ? await get([this.run, "artifact"], { path }) : {}];
    [this.#shown, this.path] = [version, path];
    const content = () => (picture ? h("img", { src: picture, alt: path }) : text === null ? empty("This is not text.") : passage(text));
    redraw(this.#content, version, () => path && [h("h3", {}, path), content()]);
    if (isNew && path) this.#content.scrollIntoView({ block: "nearest" });
  }
}

function artifactRow({ name, size: bytes }, chosen) {
  return h("a.fact", { href: linkTo({ file: name }), "data-key": name, "aria-current": name === chosen && "true" }, h("code", {}, name), h("span"), h("small", {}, size(bytes)));
}
