"""A run's report: as JSON, or as a page that ends with what the run needs."""

import time
from shlex import quote

from graphx.application.client import Client
from graphx.core.expressions.evaluate import as_text
from graphx.interfaces.cli import output, tree
from graphx.interfaces.cli.output import Line
from graphx.interfaces.showing import words
from graphx.interfaces.showing.checks import folded_checks
from graphx.interfaces.showing.snapshot import latest_action, take_snapshot
from graphx.interfaces.showing.text import one_line, readable
from graphx.protocol.report import Attention, NodeReport, Report
from graphx.protocol.spending import cost_in_words, dollars
from graphx.protocol.statuses import NODE_ENDED, RUN_ENDED

_TREE_LINES = 24
_ENTRIES = 4
_CHECKS = 8
_QUOTED_LINES = 8
_QUOTED_CHARACTERS = 2000
_BLOCKS = ("loop", "map", "worktree", "machine", "workflow")


def print_report(
    client: Client, run: str, as_json: bool, *, everything: bool = False, brief: bool = False
) -> Report:
    if as_json:
        found = client.outline(run).report if brief else client.report(run)
        output.print_json(found)
        return found
    snapshot, now = take_snapshot(client, run, everything=everything), time.time()
    found = snapshot.report
    if everything:
        rows = tree.fit(snapshot.branches, tree.EVERYTHING.nodes, (tree.EVERYTHING,))
    else:
        rows = tree.fit(snapshot.branches, _TREE_LINES, (tree.WITH_HISTORY, *tree.FOLDINGS))
    actions = {each.path: latest_action(client, found.run, each.path) for each in tree.running_leaves(rows)}
    output.show([headline(found, now), []])
    output.show(tree.draw(rows, now, actions), crop=not everything)
    page = _Page(found, everything)
    sections = (
        page.output(),
        page.branch(),
        page.artifacts(),
        page.checks(),
        page.budget(),
        page.failures(sum(each.omitted.get("failed", 0) for each in snapshot.outline.nodes.values())),
        page.worktrees(),
        page.put_aside(),
        page.unheard(),
        page.needs(),
        page.next_step(client),
    )
    output.show(_spaced([section for section in sections if section]))
    return found


def is_paused(run: Report) -> bool:
    return any(each.kind == "paused" for each in run.attention)


def headline(run: Report, now: float) -> Line:
    done = sum(number for status, number in run.progress.items() if status in NODE_ENDED)
    facts = [words.elapsed(run.created_at, run.ended_at, now)]
    if is_paused(run):
        facts.insert(0, "paused")
    most_tokens, most_usd = (run.budget.tokens, run.budget.usd) if run.budget else (None, None)
    if run.usage.total_tokens:
        of = f" of {words.amount(most_tokens)}" if most_tokens else ""
        facts.append(f"{words.amount(run.usage.total_tokens)}{of} tokens")
    if cost := cost_in_words(run.usage):
        facts.append(cost + (f" of {dollars(most_usd)}" if most_usd else ""))
    if run.status not in RUN_ENDED and done:
        # There is no total, as blocks make their nodes as they go.
        facts.append(f"{words.counted(done, 'node')} done")
    name = one_line(run.workflow, 40)
    return [(name, "bold"), (f" {run.run}  ", "dim"), words.standing(run), *(f" · {fact}" for fact in facts)]


def quoted(text: str, *, whole: bool, style: str = "") -> list[Line]:
    """Behind a bar, so that an agent's words cannot pass for GraphX's own."""
    lines = readable(text).strip("\n").split("\n")
    if not whole and (len(lines) > _QUOTED_LINES or len(text) > _QUOTED_CHARACTERS):
        lines = [*"\n".join(lines[:_QUOTED_LINES])[:_QUOTED_CHARACTERS].split("\n"), "…"]
    return [[("  │ ", "dim"), (part, style)] for line in lines for part in output.wrapped(line, margin=4)]


def need_title(need: Attention) -> Line:
    about: Line = [": ", (need.path, "bold")] if need.path else []
    if need.kind == "paused":
        return [("Paused", "bold yellow")]
    what = {
        "question": "an answer",
        "approval": "approval",
        "host": "a host",
        "budget": "more budget",
        "secrets": "secrets",
    }
    return [(f"Needs {what.get(need.kind, 'a decision')}", "bold yellow"), *about]


def choice_lines(need: Attention, *, numbered: bool = False) -> list[Line]:
    choices = enumerate(need.question.choices if need.question else (), 1)
    marked = (f"{f'{number}.' if numbered else '-'} {choice}" for number, choice in choices)
    return [line for each in marked for line in quoted(each, whole=True)]


def _spaced(paragraphs: list[list[Line]]) -> list[Line]:
    return [line for paragraph in paragraphs for line in ((), *paragraph)]


def _command(text: str) -> Line:
    return ["  ", (text, "cyan")]


class _Page:
    def __init__(self, run: Report, everything: bool) -> None:
        self._run, self._everything = run, everything

    def _some(self, entries: list[list[Line]], unread: int = 0) -> list[Line]:
        shown = entries if self._everything else entries[:_ENTRIES]
        if more := len(entries) - len(shown) + unread:
            shown.append([self._more(more)])
        return _spaced(shown)[1:]

    def _more(self, count: int) -> Line:
        return [(f"… and {count} more: graphx status {self._run.run} --all", "dim")]

    def checks(self) -> list[Line]:
        checks = self._run.checks if self._everything else folded_checks(self._run)
        lines: list[Line] = [[(f"  {path}: ", "dim"), one_line(remark)] for path, remark in checks.items()]
        if len(lines) > _CHECKS and not self._everything:
            lines = [*lines[:_CHECKS], ["  ", *self._more(len(lines) - _CHECKS)]]
        return [[("Checks:", "bold")], *lines] if lines else []

    def budget(self) -> list[Line]:
        run = self._run
        # What it needs says the same.
        if run.budget is None or any(each.kind == "budget" for each in run.attention):
            return []
        return [[(one_line(each), "yellow")] for each in run.budget.remarks]

    def needs(self) -> list[Line]:
        return self._some([self._need(each) for each in self._run.attention])

    def _need(self, need: Attention) -> list[Line]:
        message = quoted(need.message, whole=self._everything or need.question is not None)
        return [need_title(need), *message, *choice_lines(need), *map(_command, need.commands)]

    def unheard(self) -> list[Line]:
        entries: list[list[Line]] = []
        for path, texts in self._run.unheard.items():
            node = self._run.nodes.get(path)
            is_over = self._run.status in RUN_ENDED or (node is not None and node.status in NODE_ENDED)
            title = "Guidance that never reached " if is_over else "Guidance on its way to "
            lines = (line for text in texts for line in quoted(text, whole=self._everything))
            entries.append([[(title, "bold yellow" if is_over else "bold"), (path, "bold")], *lines])
        return self._some(entries)

    def failures(self, unread: int) -> list[Line]:
        run = self._run
        failed = {path: node for path, node in run.nodes.items() if node.error}
        # A block only repeats the error of a node inside it.
        outer = {path[:at] for path in failed for at, mark in enumerate(path) if mark in "[/"}
        entries = [self._failure(path, node) for path, node in failed.items() if path not in outer]
        if run.error and not any(node.error and node.error.code == run.error.code for node in failed.values()):
            title: Line = [("Failed", "bold red"), (f" ({run.error.code})", "dim")]
            entries.append([title, *quoted(run.error.message, whole=self._everything)])
        if run.status == "failed" and (run.outcome or not failed):
            entries = self._last_verdict() + entries
        return self._some(entries + self._unpassed_blocks(), unread)

    def _unpassed_blocks(self) -> list[list[Line]]:
        """Blocks that have no error, and a reason why they did not pass all the same."""
        return [
            [[("Did not pass: ", "bold yellow"), (path, "bold")], *quoted(node.reason, whole=self._everything)]
            for path, node in self._run.nodes.items()
            if node.type in _BLOCKS and node.status == "succeeded" and not node.passed and node.reason
        ]

    def _failure(self, path: str, node: NodeReport) -> list[Line]:
        assert node.error
        title: Line = [("Failed: ", "bold red"), (path, "bold"), (f" ({node.error.code})", "dim")]
        logs = [self._logs(path)] if node.attempts and node.type not in _BLOCKS else []
        return [title, *quoted(node.error.message, whole=self._everything), *logs]

    def _last_verdict(self) -> list[list[Line]]:
        """The end of the log of the last verifier, if it said no."""
        verdicts = [
            (path, node) for path, node in self._run.nodes.items() if node.type == "verifier" and node.value
        ]
        path, node = max(verdicts, key=lambda pair: pair[1].ended_at or "", default=("", None))
        if node is None or node.value is None or node.passed:
            return []
        why = f" ({words.why_unpassed(node.type, node.value)})"
        tail = "\n".join(readable(node.value.get("log", "")).rstrip().split("\n")[-_QUOTED_LINES:])
        log = quoted(tail, whole=self._everything) if tail else []
        return [[[("Did not pass: ", "bold yellow"), (path, "bold"), (why, "dim")], *log, self._logs(path)]]

    def _logs(self, path: str) -> Line:
        return _command(f"graphx logs {self._run.run} {quote(path)}")

    def output(self) -> list[Line]:
        run = self._run
        if run.outcome is None:
            return []
        lines: list[Line] = [[("Outcome: ", "bold"), (run.outcome, words.standing(run)[1])]]
        for name, value in dict(run.output or {}).items():
            text = readable(as_text(value)).strip("\n")
            label = (f"  {one_line(name)}: ", "dim")
            lines += [[label], *quoted(text, whole=True)] if "\n" in text else [[label, text]]
        return lines

    def artifacts(self) -> list[Line]:
        folder = self._run.artifacts
        return [[("Artifacts: ", "bold"), one_line(folder)]] if folder else []

    def branch(self) -> list[Line]:
        run, branch = self._run, self._run.branch
        if branch is None:
            return []
        if branch.commit:
            state = f"at {branch.commit[:12]}"
        elif run.status not in RUN_ENDED:
            state = f"in the making, in {branch.worktree}"
        else:
            state = (
                "has nothing new, as the run changed nothing" if run.outcome == "success" else "has not moved"
            )
        lines: list[Line] = [[("Branch: ", "bold"), (one_line(branch.name), "bold"), f" {state}"]]
        if branch.left_out:
            lines.append([(f"  {one_line(words.left_out(branch))}", "dim")])
        lines += [[(f"  {each}", "yellow")] for each in branch.remarks]
        if branch.url:
            lines.append([("Pull request: ", "bold"), one_line(branch.url)])
        elif branch.commit and branch.worktree and run.outcome != "success":
            lines.append([f"  Make any fix in {one_line(branch.worktree)}, not on the branch."])
        elif branch.commit:
            lines.append(_command(f"git switch {quote(branch.name)}"))
        return lines

    def worktrees(self) -> list[Line]:
        return self._some(
            [
                [
                    [("Kept, as it may hold work that is nowhere else: ", "bold"), path],
                    _command(f"cd {quote(root)}"),
                ]
                for path, root in self._run.worktrees.items()
            ]
        )

    def put_aside(self) -> list[Line]:
        return self._some(
            [
                [
                    [("Put aside: ", "bold"), each.path],
                    *quoted(f"{each.why}: {', '.join(each.files)}", whole=self._everything),
                    _command(each.command),
                ]
                for each in self._run.put_aside
            ]
        )

    def next_step(self, client: Client) -> list[Line]:
        run = self._run
        # To watch with `resume` would end a pause.
        if run.status == "running" and run.host_alive and not is_paused(run):
            return [
                [(f"Hosted by process {run.host_pid}. To watch: ", "dim"), (f"graphx resume {run.run}", "cyan")]
            ]
        can_go_on = run.outcome is None or (run.outcome == "failure" and run.branch and run.branch.worktree)
        if run.status in RUN_ENDED and can_go_on and not client.find(run.run).embedded:
            return [[("To go again and keep what holds: ", "dim"), (f"graphx rerun {run.run}", "cyan")]]
        return []
