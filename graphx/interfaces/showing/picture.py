"""A workflow or a run as boxes and arrows.

A run's picture has the shape of its workflow, however many rounds and items it has had: a loop or a map shows
one of them and counts the rest, and a machine shows each node's latest step.
"""

import heapq
from collections import Counter
from collections.abc import Sequence

from graphx.core.ir import Graph, Node, walk
from graphx.core.kinds import KINDS
from graphx.interfaces.showing.links import START, STOP, Link, captions_of, links_of
from graphx.interfaces.showing.snapshot import Branch
from graphx.interfaces.showing.text import one_line
from graphx.interfaces.showing.words import why_unpassed
from graphx.protocol import limits
from graphx.protocol.values import Record

# What someone looking at a run wants to see first.
_INTEREST = (
    *("ambiguous", "blocked", "waiting", "running", "sleeping", "failed", "unpassed"),
    *("queued", "cancelled", "succeeded", "pending", "skipped"),
)
_SCOPES_NAMED = 8
_BOXES_WHEN_FOLDED = 16
FOLDED = "(more)"


class Iteration(Record, frozen=True):
    """A round, an item or a step. `path` is its node of most interest."""

    number: int
    label: str
    state: str
    path: str
    shown: bool


class Iterations(Record, frozen=True):
    noun: str
    # How many have each state, and the most that there can be.
    tally: dict[str, int]
    total: int | None
    named: tuple[Iteration, ...]


class Box(Record, frozen=True, omit_defaults=True):
    """A node. Only one that a run has reached has a path and a state."""

    id: str
    kind: str
    # The outcome of a terminal, or that a node is `external`.
    trait: str | None = None
    captions: tuple[str, ...] = ()
    body: Picture | None = None
    path: str | None = None
    state: str | None = None
    remark: str = ""
    started_at: str | None = None
    ended_at: str | None = None
    tokens: int = 0
    scopes: Iterations | None = None


class Picture(Record, frozen=True):
    boxes: tuple[Box, ...]
    links: tuple[Link, ...]


def workflow_picture(graph: Graph) -> Picture:
    return _Painter("", folding=False).picture(graph, [])


def run_picture(graph: Graph, branches: list[Branch], chosen: str = "") -> Picture:
    """It shows the rounds and items that lead to the node at `chosen`, and elsewhere those of most interest."""
    size = sum(1 + len(node.waits) + len(node.routes) for node in walk(graph))
    return _Painter(chosen, folding=size > limits.PICTURE_PARTS).picture(graph, branches)


def focus_of(branches: Sequence[Branch]) -> Branch | None:
    """The innermost node of most interest. Of equals, it is the one that started last."""
    found = None
    while branches:
        latest_first = sorted(branches, key=lambda each: each.started_at or "", reverse=True)
        found = min(latest_first, key=_interest)
        branches = found.children[-1:] if _is_sequence(found) else found.children
    return found


def remark_on(branch: Branch) -> str:
    """Why a node is as it is."""
    report = branch.report
    if report is None or branch.state == "waiting":
        return ""
    if branch.state == "unpassed" and report.type in ("verifier", "approval"):
        return why_unpassed(report.type, report.value or {})
    return one_line(report.error.message if report.error else report.reason or "", 160)


def _interest(branch: Branch) -> int:
    return _INTEREST.index(branch.state)


def _is_sequence(block: Branch) -> bool:
    """Whether all but its last round or step are history."""
    return block.node is not None and KINDS[block.node.kind].repeats


class _Painter:
    def __init__(self, chosen: str, *, folding: bool) -> None:
        self._chosen, self._folding = f"{chosen}/", folding

    def picture(self, graph: Graph, branches: list[Branch]) -> Picture:
        # Of a machine's steps, the later replace the earlier.
        found = {each.node.id: each for each in branches if each.node}
        nodes, opened = self._kept(graph, found) if self._folding else (graph.nodes, None)
        siblings = {node.id for node in graph.nodes}
        boxes = [self._box(node, siblings, found.get(node.id), opened in (None, node.id)) for node in nodes]
        if len(nodes) < len(graph.nodes):
            hidden = siblings - {node.id for node in nodes}
            tally = Counter(
                found[node.id].state for node in graph.nodes if node.id in hidden and node.id in found
            )
            captions = tuple(f"{count} {state}" for state, count in tally.most_common())
            boxes.append(Box(FOLDED, "more", captions=captions, remark=f"{len(hidden)} more nodes"))
        if graph.start:
            boxes = [Box(START, "start"), *boxes, Box(STOP, "end")]
        drawn = {box.id for box in boxes}
        return Picture(tuple(boxes), tuple(it for it in links_of(graph) if {it.source, it.target} <= drawn))

    def _kept(self, graph: Graph, found: dict[str, Branch]) -> tuple[Sequence[Node], str]:
        """The nodes nearest to the work, and the one block among them that is opened."""
        branches = [found.get(node.id) for node in graph.nodes]
        places = range(len(branches))

        def urgency(at: int) -> int:
            branch = branches[at]
            if branch and self._holds_chosen(branch):
                return -1
            return min(_interest(branch) if branch else len(_INTEREST), _INTEREST.index("queued"))

        active = (at for at in places if (branch := branches[at]) and not branch.ended_at)
        front = min(places, key=urgency) if min(map(urgency, places)) < 0 else next(active, len(places))
        kept = heapq.nsmallest(_BOXES_WHEN_FOLDED, places, lambda at: (urgency(at), abs(at - front)))
        opened = next((graph.nodes[at].id for at in kept if graph.nodes[at].body), "")
        return [graph.nodes[at] for at in sorted(kept)], opened

    def _holds_chosen(self, branch: Branch) -> bool:
        return self._chosen.startswith((f"{branch.path}/", f"{branch.path}["))

    def _box(self, node: Node, siblings: set[str], branch: Branch | None, is_open: bool) -> Box:
        trait = node.outcome or ("external" if node.side_effect == "external" else None)
        inside, scopes = self._inside(node, branch) if branch else ([], None)
        body = self.picture(node.body, inside) if node.body and is_open else None
        drawn = node.id, node.kind, trait, captions_of(node, siblings), body
        if branch is None:
            return Box(*drawn)
        times = branch.started_at, branch.ended_at
        return Box(*drawn, branch.path, branch.state, remark_on(branch), *times, branch.tokens, scopes)

    def _inside(self, node: Node, block: Branch) -> tuple[list[Branch], Iterations | None]:
        scopes = block.children
        kind = KINDS[node.kind]
        if kind.first_number is None or not scopes:
            return scopes, None
        places, first = range(len(scopes)), kind.first_number
        usual = places[-1] if _is_sequence(block) else min(places, key=lambda at: _interest(scopes[at]))
        shown = next((at for at in places if self._holds_chosen(scopes[at])), usual)

        def worth(at: int) -> tuple[bool, int, int]:
            # Its neighbours are always named, so that one can step through them all.
            return abs(at - shown) > 1, 0 if _is_sequence(block) else _interest(scopes[at]), abs(at - shown)

        named = tuple(
            Iteration(at + first, each.label, each.state, (focus_of([each]) or each).path, at == shown)
            for at in sorted(heapq.nsmallest(_SCOPES_NAMED, places, worth))
            for each in [scopes[at]]
        )
        tally = dict(Counter(each.state for each in scopes).most_common())
        # A scope of one node is that node.
        inside = scopes[shown].children if scopes[shown].node is None else [scopes[shown]]
        summary = Iterations(kind.scope_noun, tally, block.total, named)
        return scopes[: shown + 1] if node.kind == "machine" else inside, summary
