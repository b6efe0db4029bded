"""The arrows and the captions of a graph: all that is drawn from the workflow alone."""

from collections.abc import Iterator
from typing import Literal

from graphx.core.expressions.spell import spell
from graphx.core.expressions.tree import Expr
from graphx.core.ir import END, Graph, Node, Wait
from graphx.interfaces.showing.text import one_line
from graphx.protocol.project import SET_UP
from graphx.protocol.values import Record

# Where a machine begins and ends. Neither can be a node's id.
START, STOP = "(start)", "(end)"

type LinkKind = Literal["settles", "from", "needs", "after", "always", "read", "order", "route"]

# Of several waits between two nodes, the first of these kinds is drawn.
_STRENGTH: tuple[LinkKind, ...] = ("settles", "from", "needs", "after", "always", "read", "order")
_WORDS = {"read": "reads", "order": "awaited inside"}
_SETTINGS = {"condition": "if", "over": "over", "max": "max", "patience": "patience", "maxSteps": "max steps"}
_EXPRESSION_CHARACTERS = 120


class Link(Record, frozen=True):
    """An arrow between two nodes of one graph. A plain `needs` has no label."""

    source: str
    target: str
    kind: LinkKind
    label: str


def links_of(graph: Graph) -> list[Link]:
    siblings = {node.id for node in graph.nodes}
    links = [Link(START, graph.start, "route", "")] if graph.start else []
    for node in graph.nodes:
        links += [*_waits(node, siblings), *_routes(node)]
    return links


def captions_of(node: Node, siblings: set[str]) -> tuple[str, ...]:
    """A node's conditions and bounds, and the waits that no arrow shows because they leave its block."""
    captions = [f"when {_spelled(node.when)}"] if node.when else []
    captions += [
        f"{word} {_spelled(node.params[key])}" for key, word in _SETTINGS.items() if key in node.params
    ]
    captions += [f"until {_spelled(node.until)}"] if node.until else []
    captions += [f"{wait.mode} {'.'.join(wait.path)}" for wait in node.waits if _leaves(wait, siblings)]
    return tuple(captions)


def _leaves(wait: Wait, siblings: set[str]) -> bool:
    return wait.path[0] not in siblings and wait.mode != "order"


def _waits(node: Node, siblings: set[str]) -> Iterator[Link]:
    by_source: dict[str, list[Wait]] = {}
    for wait in node.waits:
        if wait.path[0] in siblings:
            by_source.setdefault(wait.path[0], []).append(wait)
    # Every node waits for a set-up, but only the first need an arrow.
    if by_source.pop(SET_UP, None) and not by_source:
        yield Link(SET_UP, node.id, "needs", "")
    for source, waits in by_source.items():
        wait = min(waits, key=lambda each: _STRENGTH.index(_kind(node, each)))
        kind = _kind(node, wait)
        label = _WORDS.get(kind, kind)
        if len(wait.path) > 1 and kind not in _WORDS:
            label = f"{label} {'.'.join(wait.path)}"
        yield Link(source, node.id, kind, "" if label == "needs" else label)


def _kind(node: Node, wait: Wait) -> LinkKind:
    if node.target == ".".join(wait.path):
        return "from" if node.kind == "merge" else "settles"
    return wait.mode


def _routes(node: Node) -> Iterator[Link]:
    labels: dict[str, list[str]] = {}
    for route in node.routes:
        otherwise = "if chosen" if node.router else "otherwise" if len(node.routes) > 1 else ""
        labels.setdefault(route.to, []).append(f"when {_spelled(route.when)}" if route.when else otherwise)
    for target, reasons in labels.items():
        yield Link(node.id, STOP if target == END else target, "route", ", or ".join(reasons))


def _spelled(expr: Expr) -> str:
    return one_line(spell(expr), _EXPRESSION_CHARACTERS)
