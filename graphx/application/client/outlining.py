"""Reads as much of a run as its tree can show, however many rounds, items and steps have ended.

It walks down from the workflow's own nodes. Of a block with many scopes it enters those that are open, the
worst few and the latest few, and has the store count the others.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec import UNSET

from graphx.application.store import Reader
from graphx.core.engine.records import Instance, Run
from graphx.core.ir import Graph, Node
from graphx.core.kinds import KINDS
from graphx.core.kinds.agent import AgentState
from graphx.core.kinds.blocks import BlockState
from graphx.protocol.limits import OUTLINE_SCOPES
from graphx.protocol.report import NodeOutline, NodeReport
from graphx.protocol.statuses import NODE_ENDED
from graphx.protocol.values import NO_USAGE


def node_report(instance: Instance) -> NodeReport:
    asked_again = instance.attention is not None and instance.status in NODE_ENDED
    said = instance.state.latest or instance
    return NodeReport(
        instance.kind,
        "waiting" if asked_again else instance.status,
        said.passed,
        instance.attempts,
        said.value,
        instance.error,
        instance.thread_id,
        instance.reason,
        instance.started_at,
        instance.ended_at,
        provider=(isinstance(instance.state, AgentState) and instance.state.provider) or UNSET,
    )


def still_true(known: Mapping[str, NodeOutline], changed: Iterable[str]) -> dict[str, NodeOutline]:
    """What need not be read again: the nodes that are at rest, unless they or one within them has changed."""
    stale = {each for path in changed for each in (path, *_blocks_around(path))}
    return {path: each for path, each in known.items() if each.at_rest and path not in stale}


def _blocks_around(path: str) -> Iterator[str]:
    return (path[: mark.start()] for mark in re.finditer(r"(\[\d+\])?/", path))


class Outliner:
    def __init__(
        self, reader: Reader, run: Run, wanted: Iterable[str] | None, known: Mapping[str, NodeOutline]
    ) -> None:
        """It enters the scopes around the `wanted` paths too. None stands for every node."""
        self._reader, self._run, self._known = reader, run, known
        self._all = {each.path: each for each in reader.instances(run.id)} if wanted is None else None
        self._wanted: dict[str, set[int]] = defaultdict(set)
        for path in wanted or ():
            for number in re.finditer(r"\[(\d+)\]", path):
                self._wanted[path[: number.start()]].add(int(number[1]))

    def outline(self, graph: Graph, prefixes: Iterable[str] = ("",)) -> Iterator[tuple[str, NodeOutline]]:
        """The nodes of these scopes by path, each ahead of those within it."""
        nodes = {prefix + node.id: node for prefix in prefixes for node in graph.nodes}
        stored = self._all or self._read([path for path in nodes if path not in self._known])
        for path, node in nodes.items():
            found = self._node(node, stored[path]) if path in stored else self._known.get(path)
            if found:
                yield path, found
                if node.body and KINDS[node.kind].first_number is None:
                    yield from self.outline(node.body, [f"{path}/"])
                elif node.body:
                    yield from self.outline(node.body, (f"{path}[{number}]/" for number in found.scopes))

    def _read(self, paths: list[str]) -> dict[str, Instance]:
        return {each.path: each for each in self._reader.instances_at(self._run.id, paths)} if paths else {}

    def _node(self, node: Node, instance: Instance) -> NodeOutline:
        run, path, first = self._run, instance.path, KINDS[node.kind].first_number
        inside = node.body and ("/" if first is None else "[")
        usage = self._reader.usage(run.id, path, inside or None) if run.usage != NO_USAGE else NO_USAGE
        scopes, omitted = (), {}
        if first is not None and instance.status != "pending":
            scopes, omitted = self._scopes(path, range(first, first + BlockState.of(instance).scopes))
        # A check that has looked again can take another's verdict, with no event of its own.
        at_rest = instance.ended and not instance.attention and not instance.state.latest
        return NodeOutline(node_report(instance), usage, at_rest, scopes, omitted)

    def _scopes(self, block: str, numbers: range) -> tuple[tuple[int, ...], dict[str, int]]:
        if self._all is not None or len(numbers) <= 2 * OUTLINE_SCOPES:
            return tuple(numbers), {}
        worst = self._reader.worst_scopes(self._run.id, block, OUTLINE_SCOPES)
        chosen = sorted({*worst, *numbers[-OUTLINE_SCOPES:], *self._wanted[block]})
        has_more = len(worst) == OUTLINE_SCOPES
        omitted = self._reader.count_troubled_scopes(self._run.id, block, chosen) if has_more else {}
        omitted["succeeded"] = omitted.get("succeeded", 0) + len(numbers) - len(chosen) - sum(omitted.values())
        return tuple(chosen), {state: count for state, count in omitted.items() if count}
