"""Puts the nodes of a graph in order, and finds its cycles. Nothing here recurses, as chains are long."""

from collections.abc import Callable, Iterable, Iterator

from graphx.core.compiler.drafts import Draft, Scope
from graphx.core.compiler.problems import Problems

_SHOWN = 8


def depth_first[T](
    starts: Iterable[T],
    following: Callable[[T], Iterable[T]],
    on_cycle: Callable[[list[T], int], None] | None = None,
) -> list[T]:
    """All that is reached, each after what it leads to. `on_cycle` gets the trail and the cycle's start."""
    done: dict[T, None] = {}
    trail: list[T] = []
    depths: dict[T, int] = {}
    pending: list[Iterator[T]] = [iter(starts)]
    while pending:
        for item in pending[-1]:
            if item in depths:
                if on_cycle:
                    on_cycle(trail, depths[item])
            elif item not in done:
                depths[item] = len(trail)
                trail.append(item)
                pending.append(iter(following(item)))
                break
        else:
            pending.pop()
            if trail:
                del depths[trail[-1]]
                done[trail.pop()] = None
    return list(done)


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
