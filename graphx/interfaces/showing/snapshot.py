"""A run at one moment, as a tree of nodes, rounds and items."""

import contextlib
import re
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial

from graphx.application.client import Client
from graphx.core.expressions.evaluate import MISSING, as_text, evaluate
from graphx.core.ir import Graph, Node
from graphx.interfaces.showing.text import one_line, readable
from graphx.interfaces.showing.words import fitted
from graphx.protocol.errors import GraphXError
from graphx.protocol.report import NodeOutline, NodeReport, Outline, Report
from graphx.protocol.values import NO_USAGE, Json, Usage

# A block's value can be large, so each is fetched when an expression names it.
type _Names = ChainMap[str, Callable[[], Json]]

# A round or an item is in the first of these states that any of its nodes is in.
_PRECEDENCE = (
    *("ambiguous", "blocked", "waiting", "running", "sleeping", "queued", "pending"),
    *("failed", "cancelled", "unpassed", "succeeded", "skipped"),
)
_TAIL_BYTES = 8192
_NAME_COLUMNS = 40
_ITEMS_COMPARED = 100
# In an agent's log. The labels left out are those of results and of what it was told.
_ACTION = re.compile(r"^\[(?!exit |completed|failed|prompt|user)([a-z-]+)\] (.+)", re.MULTILINE)


@dataclass(slots=True)
class Branch:
    """A node, or (without `node` and `report`) one round or item of a block."""

    label: str
    path: str
    state: str
    started_at: str | None
    ended_at: str | None
    usage: Usage
    children: list[Branch] = field(default_factory=list["Branch"])
    node: Node | None = None
    report: NodeReport | None = None
    # The most rounds or steps, or how many items, where that is known.
    total: int | None = None
    # How many rounds, items or steps in each state are not among its `children`. All of them have ended.
    omitted: dict[str, int] = field(default_factory=dict[str, int])
    silent: float | None = None
    # The item of a map that it is for.
    item: Json = MISSING

    @property
    def tokens(self) -> int:
        return self.usage.total_tokens


@dataclass(frozen=True)
class Snapshot:
    outline: Outline
    branches: list[Branch]
    # The values of blocks that were fetched to name items, by path.
    values: dict[str, Json]

    @property
    def report(self) -> Report:
        return self.outline.report


def take_snapshot(client: Client, reference: str, *, everything: bool = False) -> Snapshot:
    return _TreeBuilder(client, client.outline(reference, everything=everything), {}).snapshot()


def refresh_snapshot(client: Client, earlier: Snapshot, changed: Collection[str]) -> Snapshot:
    """It reads no node again that had ended, unless its path is among the `changed`."""
    return _TreeBuilder(client, client.outline_again(earlier.outline, changed), earlier.values).snapshot()


def latest_action(client: Client, run: str, path: str) -> str:
    """What a running node last wrote to its log."""
    with contextlib.suppress(GraphXError, OSError):
        text = readable(client.log(run, path, -_TAIL_BYTES, _TAIL_BYTES).text)
        if client.node(run, path).type != "agent":
            return one_line(text.rstrip().rpartition("\n")[2])
        for label, words in _ACTION.findall(text)[-1:]:
            return one_line(words if label == "agent" else f"{label}: {words}")
    return ""


def state_of(node: Node, report: NodeReport) -> str:
    """Its status, but a check's no and a failure terminal do not look like success."""
    if report.status != "succeeded":
        return report.status
    return "failed" if node.outcome == "failure" else "succeeded" if report.passed else "unpassed"


def flattened(
    branches: list[Branch], items: tuple[Json, ...] = ()
) -> Iterator[tuple[Branch, tuple[Json, ...]]]:
    """Every node, with the items of the maps around it."""
    for branch in branches:
        around = items if branch.item is MISSING else (*items, branch.item)
        if branch.node:
            yield branch, around
        if branch.children:
            yield from flattened(branch.children, around)


class _TreeBuilder:
    def __init__(self, client: Client, outline: Outline, values: dict[str, Json]) -> None:
        self._client, self._outline, self._values = client, outline, values

    def snapshot(self) -> Snapshot:
        graph = self._client.workflow(self._outline.report.run).graph
        branches = self._graph(graph, "", self._names(lambda: self._outline.inputs))
        return Snapshot(self._outline, branches, self._values)

    def _names(self, inputs: Callable[[], Json]) -> _Names:
        report = self._outline.report
        return ChainMap(
            {"inputs": inputs, "run": lambda: {"id": report.run, "artifacts": report.artifacts or ""}}
        )

    def _graph(self, graph: Graph, prefix: str, outer: _Names) -> list[Branch]:
        present = {prefix + node.id: node for node in graph.nodes if prefix + node.id in self._outline.nodes}
        names = outer.new_child({node.id: partial(self._value, node, path) for path, node in present.items()})
        return [self._node(node, path, names) for path, node in present.items()]

    def _value(self, node: Node, path: str) -> Json:
        found = self._outline.nodes[path].report
        if node.body and found.value is None and found.ended_at and path not in self._values:
            self._values[path] = self._client.node(self._outline.report.run, path).value
        value = self._values.get(path, found.value)
        return MISSING if value is None else value

    def _node(self, node: Node, path: str, names: _Names) -> Branch:
        outline = self._outline.nodes[path]
        found = outline.report
        state = state_of(node, found)
        branch = Branch(node.id, path, state, found.started_at, found.ended_at, outline.usage, [], node, found)
        branch.silent = self._outline.report.silent.get(path)
        if node.body and node.kind == "workflow":
            inner = self._names(lambda: _given(node, "with", names) or MISSING)
            branch.children = self._graph(node.body, f"{path}/", inner)
        elif node.body and node.kind == "worktree":
            branch.children = self._graph(node.body, f"{path}/", names)
        elif node.body and found.status != "pending":
            self._add_scopes(branch, node, outline, names)
        return branch

    def _add_scopes(self, block: Branch, node: Node, outline: NodeOutline, names: _Names) -> None:
        assert node.body
        bound = _given(node, {"map": "over", "loop": "max"}.get(node.kind, "maxSteps"), names)
        items: list[Json] = bound if bound.__class__ is list else []
        block.total, block.omitted = len(items) or (bound if isinstance(bound, int) else None), outline.omitted
        item_name = _given(node, "as", names) or "item"
        name_of = _namer([items[index] for index in outline.scopes if index < len(items)])
        for index in outline.scopes:
            path, label, inner = f"{block.path}[{index}]", f"[{index}]", names
            if node.kind == "loop":
                label = f"round {index}"
            elif index < len(items):
                label = f"{label} {name_of(items[index])}"
                inner = names.new_child({item_name: partial(items.__getitem__, index)})
            if children := self._graph(node.body, f"{path}/", inner):
                block.children.append(_scope(label, path, children))
                block.children[-1].item = items[index] if index < len(items) else MISSING


def _given(node: Node, key: str, names: _Names) -> Json:
    """The store does not keep a block's settings, so they are worked out again, as far as values allow."""
    if key in node.params:
        with contextlib.suppress(GraphXError):
            return evaluate(node.params[key], lambda name: names[name]() if name in names else MISSING)
    return None


def _namer(items: list[Json]) -> Callable[[Json], str]:
    """An object is known by the first of its plain fields that best tells these apart."""
    objects = [each for each in items[:_ITEMS_COMPARED] if each.__class__ is dict]
    keys = [key for key, value in objects[0].items() if value.__class__ not in (dict, list)] if objects else []
    best = max(keys, key=lambda key: len({as_text(each.get(key)) for each in objects}), default=None)

    def name_of(item: Json) -> str:
        text = as_text(item.get(best, item) if item.__class__ is dict else item)
        # Paths differ at their ends.
        ends = text if len(text) <= 2 * _NAME_COLUMNS else text[:_NAME_COLUMNS] + text[-_NAME_COLUMNS:]
        return fitted(one_line(ends), _NAME_COLUMNS).rstrip()

    return name_of


def _scope(label: str, path: str, children: list[Branch]) -> Branch:
    if len(children) == 1:
        only = children[0]
        only.label = label if " " in label.strip() else f"{label.strip()} {only.label}"
        return only
    state = min((each.state for each in children), key=_PRECEDENCE.index)
    started = min((each.started_at for each in children if each.started_at), default=None)
    ends = [each.ended_at or "" for each in children]
    usage = sum((each.usage for each in children), NO_USAGE)
    return Branch(label.strip(), path, state, started, max(ends) if all(ends) else None, usage, children)
