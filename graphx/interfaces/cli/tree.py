"""Draws a snapshot as a tree, folding away what matters least until it fits."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from graphx.core.expressions.evaluate import as_text
from graphx.core.expressions.tree import Const
from graphx.core.kinds import KINDS
from graphx.interfaces.cli.output import Line
from graphx.interfaces.showing import words
from graphx.interfaces.showing.snapshot import Branch
from graphx.interfaces.showing.text import one_line
from graphx.protocol.providers import DEFAULT_PROVIDER, provider_named
from graphx.protocol.spending import cost_of
from graphx.protocol.statuses import NODE_ENDED

# A branch, or the states of several that are folded into one line.
type _Entry = Branch | Counter[str]

_ENDED = NODE_ENDED | {"unpassed"}
_URGENCY = {"ambiguous": 0, "blocked": 0, "waiting": 0, "running": 1, "sleeping": 2, "failed": 3, "unpassed": 4}
_COUNTED_AS = {"succeeded": "done", "unpassed": "did not pass"}
_NAME_COLUMNS = 32
_BAR_COLUMNS = 12


@dataclass(frozen=True)
class Detail:
    """How many siblings to show, and whether to open what has ended and to name threads."""

    nodes: int
    scopes: int
    history: bool = False
    threads: bool = True


EVERYTHING = Detail(10**9, 10**9, history=True)
WITH_HISTORY = Detail(40, 10, history=True)
FOLDINGS = (
    *(Detail(40, 10), Detail(20, 6), Detail(12, 4), Detail(8, 3)),
    *(Detail(nodes, scopes, threads=False) for nodes, scopes in ((8, 4), (5, 2), (3, 2), (1, 1))),
)


@dataclass(frozen=True, slots=True)
class TreeRow:
    """A branch, or a remark beneath or in place of some."""

    guides: str
    branch: Branch | None
    remark: Line


def fit(branches: list[Branch], height: int, details: tuple[Detail, ...] = FOLDINGS) -> list[TreeRow]:
    """The first level of detail that fits, or as much of the last as does."""
    rows: list[TreeRow] = []
    for detail in details:
        rows = list(_rows(_folded(branches, detail.nodes), detail, None))
        if len(rows) <= height:
            break
    return rows[:height]


def draw(rows: list[TreeRow], now: float, actions: Mapping[str, str], spinner: str | None = None) -> list[Line]:
    branches = [(row.guides, row.branch) for row in rows if row.branch]
    # Deep in a tree, a name still gets some room.
    columns = max(
        (
            len(guides) + min(words.cells(each.label), max(12, _NAME_COLUMNS - len(guides)))
            for guides, each in branches
        ),
        default=0,
    )
    has_tokens = any(each.tokens for _, each in branches)
    # A column of nothing but unknowns says no more than the headline.
    costs = [cost_of(each.usage) for _, each in branches]
    cost_columns = 1 + max(map(len, costs)) if any(each.startswith("~") for each in costs) else 0
    lines: list[Line] = []
    for row in rows:
        branch = row.branch
        if branch is None:
            lines.append([(row.guides, "dim"), *row.remark])
            continue
        glyph, style = words.LOOKS[branch.state]
        if spinner and branch.state == "running":
            glyph = spinner
        figures = words.elapsed(branch.started_at, branch.ended_at, now).rjust(7)
        figures += (words.amount(branch.tokens) if branch.tokens else "").rjust(7) if has_tokens else ""
        figures += cost_of(branch.usage).rjust(cost_columns) if cost_columns else ""
        weight = "dim" if branch.state in ("pending", "skipped") else "" if branch.state in _ENDED else "bold"
        action = actions.get(branch.path) if branch.state == "running" else None
        name = (words.fitted(branch.label, columns - len(row.guides)), weight)
        remark: Line = [*row.remark, words.action(action)] if action else row.remark
        if branch.silent:
            remark = [(f"silent for {words.duration(branch.silent)}  ", "yellow"), *remark]
        lines.append([(row.guides, "dim"), (f"{glyph} ", style), name, (f" {figures}  ", "dim"), *remark])
    return lines


def running_leaves(rows: list[TreeRow]) -> list[Branch]:
    shown = (row.branch for row in rows if row.branch)
    return [each for each in shown if each.state == "running" and each.report and each.report.attempts]


def _rows(entries: list[_Entry], detail: Detail, guides: str | None) -> Iterator[TreeRow]:
    """`guides` is None at the top level, which has none."""
    for number, entry in enumerate(entries, 1):
        is_last = number == len(entries)
        head = "" if guides is None else guides + ("└ " if is_last else "├ ")
        below = "" if guides is None else guides + ("  " if is_last else "│ ")
        if isinstance(entry, Counter):
            yield TreeRow(head, None, [(f"… {_tally(entry)}", "dim")])
            continue
        # A loop's earlier rounds are history, but what made the last one fail is not.
        went_wrong = entry.state in ("failed", "unpassed", "cancelled")
        is_cause = went_wrong and (is_last or not entry.label.startswith("round "))
        is_open = entry.state not in _ENDED or is_cause or detail.history
        yield TreeRow(head, entry, _remark(entry, is_open))
        if is_open and detail.threads and (thread := _thread(entry)):
            yield TreeRow(f"{below}  ", None, [(thread, "dim")])
        if is_open and entry.children:
            yield from _rows(_inside(entry, detail), detail, below)


def _inside(branch: Branch, detail: Detail) -> list[_Entry]:
    kind, (*earlier, last) = branch.node and branch.node.kind, branch.children
    if kind == "loop" and last.node is None and last.state not in _ENDED:
        # The loop's own line says which round this is.
        return [*_folded(earlier, detail.scopes - 1, branch.omitted), *_folded(last.children, detail.nodes)]
    most = detail.scopes if kind and KINDS[kind].scope_noun else detail.nodes
    return _folded(branch.children, most, branch.omitted)


def _folded(siblings: list[Branch], most: int, omitted: Mapping[str, int] | None = None) -> list[_Entry]:
    """Keeps what is urgent, then what is nearest to the work. The rest are gathered before and after it."""
    if len(siblings) <= most + 1 and not omitted:
        return list(siblings)
    places = range(len(siblings))
    front = next((at for at in places if siblings[at].state not in _ENDED), len(siblings))
    kept = set(heapq.nsmallest(most, places, lambda at: (_URGENCY.get(siblings[at].state, 9), abs(at - front))))
    before = Counter(siblings[at].state for at in places[:front] if at not in kept)
    after = Counter(siblings[at].state for at in places[front:] if at not in kept)
    (before if front else after).update(omitted)
    return [entry for entry in (before, *(siblings[at] for at in sorted(kept)), after) if entry]


def _states(block: Branch) -> Counter[str]:
    return Counter(each.state for each in block.children) + Counter(block.omitted)


def _tally(states: Counter[str]) -> str:
    return ", ".join(f"{number} {_COUNTED_AS.get(state, state)}" for state, number in states.most_common())


def _thread(branch: Branch) -> str | None:
    """The command that opens an agent's thread."""
    if not (branch.node and branch.report and branch.report.thread_id):
        return None
    provider = branch.node.params.get("provider")
    name = provider.value if isinstance(provider, Const) else branch.report.provider or DEFAULT_PROVIDER
    opener = provider_named(name).thread_opener
    return f"{opener} {one_line(branch.report.thread_id)}"


def _remark(branch: Branch, is_open: bool) -> Line:
    node, report, style = branch.node, branch.report, words.LOOKS[branch.state][1].removeprefix("bold ")
    if node is None or report is None:
        culprits = [each.label for each in branch.children if each.state in ("failed", "unpassed")]
        return [(f"{', '.join(culprits)} did not pass", "dim")] if culprits and not is_open else []
    if branch.state == "unpassed" and node.body and report.reason:
        return [(one_line(report.reason), style)]
    if branch.children and node.kind == "map":
        return _progress(branch)
    kind = KINDS[node.kind]
    if branch.children and kind.repeats:
        noun, done = kind.scope_noun, _states(branch).total()
        if branch.state in _ENDED:
            return [(words.counted(done, noun), "dim")]
        return [(f"{noun} {done}{f' of {branch.total}' if branch.total else ''}", "dim")]
    # A merge takes one attempt to stage and another to land.
    is_again = report.attempts > 1 and node.kind != "merge"
    attempt: Line = [(f"attempt {report.attempts}  ", "dim")] if is_again else []
    if report.error and not (branch.children and is_open):
        return [*attempt, (one_line(report.error.message), style)]
    if branch.state == "unpassed":
        return [*attempt, (words.why_unpassed(report.type, report.value or {}), style)]
    if report.reason or branch.state == "cancelled":
        return [
            *attempt,
            (one_line(report.reason or "cancelled"), "dim" if branch.state == "skipped" else style),
        ]
    if branch.state == "succeeded" and (kind.asks_model or kind.calls_python):
        return [*attempt, (_gist(report.value or {}), "dim")]
    return attempt


def _gist(value: Mapping[str, object]) -> str:
    if isinstance(text := value.get("text"), str):
        return one_line(text, 80)
    return one_line(", ".join(f"{name}: {one_line(as_text(each), 80)}" for name, each in value.items()), 80)


def _progress(block: Branch) -> Line:
    states = _states(block)
    ended = sum(states[state] for state in _ENDED if state != "cancelled")
    failed = states["failed"] + states["unpassed"]
    faults: Line = [(f"  {failed} failed", "red")] if failed else []
    if block.total is None:
        return [(f"{words.counted(ended, 'item')} done", "dim"), *faults]
    filled = _BAR_COLUMNS * ended // block.total
    bar: Line = [("━" * filled, words.LOOKS[block.state][1]), ("─" * (_BAR_COLUMNS - filled), "dim")]
    return [*bar, f" {ended}/{block.total}", *faults]
