"""Puts the nodes of a graph in order, and finds its cycles."""

from graphx.core.compiler.drafts import Draft, Scope
from graphx.core.compiler.problems import Problems
from graphx.core.walking import depth_first

_SHOWN = 8


def awaited(node: Draft) -> list[Draft]:
    """The nodes of its own graph that it waits for."""
    siblings = node.scope.nodes
    return [siblings[name] for name in dict.fromkeys(wait.path[0] for wait in node.waits) if name in siblings]


def put_in_order(scope: Scope, problems: Problems) -> None:
    def report(trail: list[Draft], start: int) -> None:
        first, last = trail[start], trail[-1]
        names = [node.id for node in trail[start : start + _SHOWN]]
        chain = " -> ".join([last.id, *names, *(["…"] if len(trail) - start > _SHOWN else [])])
        place = next(place for wait, place in last.waits.items() if wait.path[0] == first.id)
        fix = "remove one of these waits; to repeat work, use a loop and read previous"
        problems.add(place, "cycle", f"these nodes wait for each other in a cycle: {chain}", fix)

    scope.order = depth_first(scope.nodes.values(), awaited, report)
