"""Which nodes of a graph are certain to have run, given how the graph ended."""

from collections.abc import Collection, Iterator
from enum import IntEnum
from functools import cache

from graphx.core import ir
from graphx.core.compiler.drafts import Draft, DraftGraph
from graphx.core.walking import depth_first

NONE = frozenset[Draft]()


class EndedAs(IntEnum):
    """The worst that may have happened to a node or a graph that ran."""

    FAILED = 0
    # It gave its verdict, either one. In a graph, only nodes with `onFailure: continue` may have failed.
    JUDGED = 1
    PASSED = 2


def ending_in(graph: EndedAs, node: Draft) -> EndedAs:
    """A node that ran, in a graph that ended so."""
    if graph is EndedAs.JUDGED:
        return EndedAs.PASSED if node.passes_or_halts else EndedAs.FAILED if node.continues else graph
    return graph


def body_ending(block: Draft, ending: EndedAs) -> EndedAs:
    # A loop with an `until` can pass on a round that did not.
    return min(ending, EndedAs.JUDGED) if "until" in block.keys else ending


def passed_with(node: Draft) -> frozenset[Draft]:
    """The nodes of its graph that must have passed if this one did."""

    def required(each: Draft) -> Iterator[Draft]:
        for wait in each.waits:
            other = each.scope.nodes.get(wait.path[0]) if len(wait.path) == 1 else None
            if other and (
                wait.mode == "needs" or (wait.mode == "read" and _read_proves_pass(each, other, wait))
            ):
                yield other

    return frozenset(depth_first([node], required))


def _read_proves_pass(reader: Draft, other: Draft, wait: ir.Wait) -> bool:
    has_no_value_otherwise = bool(wait.field) and other.traits.runs_work and not other.traits.is_check
    return has_no_value_otherwise or other.id == reader.keys.get("settles")


def joined(node: Draft) -> dict[str, Draft]:
    """The branches of a node that waits only with `after`. It may count on one of them having run."""
    waits = [wait for wait in node.waits if wait.mode != "order"]
    if len(waits) < 2 or any(wait.mode != "after" or len(wait.path) > 1 for wait in waits):
        return {}
    return {wait.path[0]: branch for wait in waits if (branch := node.scope.find(wait.path[0]))}


def may_run_nothing(block: Draft) -> bool:
    """Whether it is a loop that can have a round in which nothing runs, which then does not pass."""
    if block.kind != "loop" or block.body is None:
        return False
    nodes = block.body.nodes

    def starts(node: Draft) -> bool:
        is_first = not any(wait.path[0] in nodes for wait in node.waits)
        runs_anyway = all(wait.mode in ("always", "order") for wait in node.waits)
        return "when" not in node.keys and (runs_anyway or (is_first and not _needs_a_branch(node)))

    return not any(map(starts, nodes.values()))


def _needs_a_branch(node: Draft) -> bool:
    """Whether it may stay off when all that it waits for is."""
    is_guarded = node.side_effect == "external" or node.keys.get("outcome") == "success"
    return is_guarded or bool(node.uses and joined(node))


def says_why(node: Draft) -> bool:
    """Whether it has an `error` whenever it does not pass, as nothing in it can merely say no."""
    if node.body is None:
        return not node.can_say_no
    if "until" in node.keys or may_run_nothing(node):
        return False
    return not any(each.continues for each in node.body.nodes.values()) and items_say_why(node)


def items_say_why(block: Draft) -> bool:
    """An item's `error` also tells of a failure that was let through, but not of an outer node's."""
    nodes = (block.body or DraftGraph()).nodes
    return all(
        says_why(node) and all(wait.path[0] in nodes or wait.mode == "always" for wait in node.waits)
        for node in nodes.values()
    )


class Certainty:
    """Each answer is worked out once for a whole graph, in one pass."""

    def __init__(self) -> None:
        self._never_off = cache(self._find_never_off)
        self._never_stopped = cache(self._find_never_stopped)
        self._first = cache(_runs_before_any_failure)

    def ran(self, node: Draft, graph: EndedAs, passed: frozenset[Draft] = NONE) -> bool:
        """`passed` are nodes of the same graph that are known to have passed."""
        scope = node.scope
        if node not in self._never_off(scope, passed):
            return False
        if graph is EndedAs.PASSED:
            return True
        if node not in self._never_stopped(scope, passed):
            return False
        return graph is EndedAs.JUDGED or node in self._first(scope)

    def _find_never_off(self, scope: DraftGraph, passed: frozenset[Draft]) -> set[Draft]:
        if scope.is_machine:
            return {node for node in scope.nodes.values() if scope.dominates(node.id, ir.END)}
        found = set(passed)

        def is_on(wait: ir.Wait) -> bool:
            first, *inner = scope.follow(wait.path)
            return first in found and all(each in self._never_off(each.scope, NONE) for each in inner)

        for node in scope.order:
            waits = [wait for wait in node.waits if wait.mode != "order"]
            required = all(is_on(wait) for wait in waits if wait.mode in ("needs", "read"))
            has_a_branch = not waits or any(wait.mode == "always" or is_on(wait) for wait in waits)
            if "when" not in node.keys and required and (has_a_branch or not _needs_a_branch(node)):
                found.add(node)
        return found

    def _find_never_stopped(self, scope: DraftGraph, passed: frozenset[Draft]) -> Collection[Draft]:
        if scope.is_machine:
            return set(scope.nodes.values())
        found = set(passed)

        def lets_run(node: Draft, wait: ir.Wait) -> bool:
            first, *inner = chain = scope.follow(wait.path)
            if first not in found or any(block.continues for block in chain[:-1]):
                return False
            if not all(each in self._never_stopped(each.scope, NONE) for each in inner):
                return False
            last = chain[-1]
            if last.passes_or_halts or last in passed:
                return True
            if wait.mode != "read" or last.id == node.keys.get("settles"):
                return False
            return wait.field is None or not (last.continues or last.traits.no_may_lack_fields)

        for node in scope.order:
            if all(wait.mode in ("always", "order") or lets_run(node, wait) for wait in node.waits):
                found.add(node)
        return found


def _runs_before_any_failure(scope: DraftGraph) -> set[Draft]:
    """A failure stops all new work in its graph, except nodes with `always`."""
    nodes = [node for node in scope.nodes.values() if node.kind != "terminal"]
    if scope.is_machine:
        return set()
    fallible = [node for node in nodes if not node.continues]
    if not fallible:
        return set(nodes)
    first = [node for node in nodes if not any(wait.path[0] in scope.nodes for wait in node.waits)]
    found = {node for node in nodes if node.waits and all(wait.mode == "always" for wait in node.waits)}
    return found.union(*(group for group in (first, fallible) if len(group) == 1))
