"""A run at one moment, as a tree of nodes, rounds and items."""

import contextlib
import re
from collections import ChainMap
from dataclasses import dataclass, field
from itertools import count

from graphx.application.client import Client
from graphx.core.expressions.evaluate import MISSING, as_text, evaluate
from graphx.core.ir import Graph, Node
from graphx.core.kinds import KINDS
from graphx.interfaces.showing.text import one_line, readable
from graphx.protocol.errors import GraphXError
from graphx.protocol.report import NodeReport, Report
from graphx.protocol.values import Json

type _Names = ChainMap[str, Json]

# A round or an item is in the first of these states that any of its nodes is in.
_PRECEDENCE = (
    *("ambiguous", "blocked", "waiting", "running", "sleeping", "queued", "pending"),
    *("failed", "cancelled", "unpassed", "succeeded", "skipped"),
)
_TAIL_BYTES = 8192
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
    tokens: int
    children: "list[Branch]" = field(default_factory=list["Branch"])
    node: Node | None = None
    report: NodeReport | None = None
    # The most rounds or steps, or how many items, where that is known.
    total: int | None = None


@dataclass(frozen=True)
class Snapshot:
    report: Report
    branches: list[Branch]


def take_snapshot(client: Client, reference: str) -> Snapshot:
    history = client.history(reference)
    graph, names = client.workflow(history.report.run).graph, ChainMap[str, Json]({"inputs": history.inputs})
    return Snapshot(history.report, _TreeBuilder(history.report.nodes, history.tokens).graph(graph, "", names))


def latest_action(client: Client, run: str, path: str) -> str:
    """What a running node last wrote to its log."""
    with contextlib.suppress(GraphXError, OSError):
        text = readable(client.log(run, path, -_TAIL_BYTES, _TAIL_BYTES).text)
        if client.node(run, path).type != "agent":
            return one_line(text.rstrip().rpartition("\n")[2])
        for label, words in _ACTION.findall(text)[-1:]:
            return one_line(words if label == "agent" else f"{label}: {words}")
    return ""


class _TreeBuilder:
    def __init__(self, nodes: dict[str, NodeReport], tokens: dict[str, int]) -> None:
        self._nodes, self._tokens = nodes, tokens

    def graph(self, graph: Graph, prefix: str, outer: _Names) -> list[Branch]:
        present = [
            (node, self._nodes[prefix + node.id]) for node in graph.nodes if prefix + node.id in self._nodes
        ]
        names = outer.new_child({node.id: found.value for node, found in present if found.value is not None})
        return [self._node(node, found, prefix + node.id, names) for node, found in present]

    def _node(self, node: Node, found: NodeReport, path: str, names: _Names) -> Branch:
        state = "unpassed" if found.status == "succeeded" and not found.passed else found.status
        branch = Branch(node.id, path, state, found.started_at, found.ended_at, 0, [], node, found)
        if node.body and node.kind == "workflow":
            inner: _Names = ChainMap({"inputs": _given(node, "with", names) or MISSING})
            branch.children = self.graph(node.body, f"{path}/", inner)
        elif node.body and node.kind == "worktree":
            branch.children = self.graph(node.body, f"{path}/", names)
        elif node.body and found.status != "pending":
            self._add_scopes(branch, node, node.body, names)
        branch.tokens = self._tokens.get(path, 0) + sum(each.tokens for each in branch.children)
        return branch

    def _add_scopes(self, block: Branch, node: Node, body: Graph, names: _Names) -> None:
        bound = _given(node, {"map": "over", "loop": "max"}.get(node.kind, "maxSteps"), names)
        items: list[Json] = bound if bound.__class__ is list else []
        block.total = len(items) or (bound if isinstance(bound, int) else None)
        item_name = _given(node, "as", names) or "item"
        for index in count(KINDS[node.kind].first_number or 0):
            path, label, inner = f"{block.path}[{index}]", f"[{index}]", names
            if node.kind == "loop":
                label = f"round {index}"
            elif index < len(items):
                label, inner = f"{label} {_name_of(items[index])}", names.new_child({item_name: items[index]})
            children = self.graph(body, f"{path}/", inner)
            if not children:
                return
            block.children.append(_scope(label, path, children))


def _given(node: Node, key: str, names: _Names) -> Json:
    """The store does not keep a block's settings, so they are worked out again, as far as values allow."""
    with contextlib.suppress(GraphXError):
        return evaluate(node.params[key], lambda name: names.get(name, MISSING)) if key in node.params else None
    return None


def _name_of(item: Json) -> str:
    """An object is usually known by its first field."""
    first = next(iter(item.values()), "") if item.__class__ is dict else item
    return "" if first.__class__ in (dict, list) else one_line(as_text(first), 40)


def _scope(label: str, path: str, children: list[Branch]) -> Branch:
    if len(children) == 1:
        only = children[0]
        only.label = label if " " in label.strip() else f"{label.strip()} {only.label}"
        return only
    state = min((each.state for each in children), key=_PRECEDENCE.index)
    started = min((each.started_at for each in children if each.started_at), default=None)
    ends = [each.ended_at or "" for each in children]
    tokens = sum(each.tokens for each in children)
    return Branch(label.strip(), path, state, started, max(ends) if all(ends) else None, tokens, children)
