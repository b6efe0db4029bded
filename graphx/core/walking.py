"""Walks any graph without recursion, as chains are long."""

from collections.abc import Callable, Iterable, Iterator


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
