"""The rules of a machine's routes, and which of its nodes are certain to run before which."""

from graphx.core import ir
from graphx.core.compiler.drafts import Draft, DraftGraph
from graphx.core.compiler.problems import Problems, suggest
from graphx.core.walking import depth_first


def check_machine(machine: Draft, body: DraftGraph, problems: Problems) -> None:
    routed = [_check_routes(node, problems) for node in body.nodes.values()]
    start = machine.keys.get("start")
    if start is None:
        return
    if start not in body.nodes:
        message = f'the machine "{machine.id}" has no node "{start:.60}"'
        problems.add(machine.at("start"), "unknown_node", message, suggest(start, body.nodes, "add it"))
        return
    following = {name: [route.to for route, _ in node.routes] for name, node in body.nodes.items()}
    for node in body.nodes.values():
        for route, _ in node.routes:
            if route.to in body.nodes:
                body.nodes[route.to].ways_in.append((node, route))
    reached = depth_first([start], lambda name: following.get(name, ()))
    body.dominance = _dominance(reached, following)
    for name, node in body.nodes.items():
        if all(routed) and name not in body.dominance:
            message = f'no route leads from "{start}" to "{name}"'
            problems.add(node.place, "unreachable", message, "name it in a next, or remove it", key=True)


def _check_routes(node: Draft, problems: Problems) -> bool:
    if "next" not in node.keys and node.sound and node.kind != "terminal":
        fix = "add next: a node id, end, or a list of {when, to}"
        problems.add(node.place, "missing_key", f'"{node.id}" is in a machine but has no "next"', fix, key=True)
    lost = [
        (route, place)
        for route, place in node.routes
        if route.to not in node.scope.nodes and route.to != ir.END
    ]
    for route, place in lost:
        fix = suggest(route.to, [*node.scope.nodes, ir.END])
        problems.add(place, "unknown_node", f'this machine has no node "{route.to:.60}"', fix)
    return node.sound and bool(node.routes) and not lost


def _dominance(reached: list[str], following: dict[str, list[str]]) -> dict[str, tuple[int, int]]:
    """Cooper, Harvey and Kennedy's algorithm. `reached` is in post-order, so the start comes last."""
    number = {name: index for index, name in enumerate(reached)}
    sources: list[list[int]] = [[] for _ in reached]
    for name in reached:
        for destination in following.get(name, ()):
            sources[number[destination]].append(number[name])
    start = len(reached) - 1
    parent = {start: start}

    def common(first: int, second: int) -> int:
        while first != second:
            first, second = (parent[first], second) if first < second else (first, parent[second])
        return first

    changed = True
    while changed:
        changed = False
        for index in reversed(range(start)):
            found, *others = [source for source in sources[index] if source in parent]
            for other in others:
                found = common(found, other)
            changed |= parent.get(index) != found
            parent[index] = found

    size = [1] * len(reached)
    for index in range(start):
        size[parent[index]] += size[index]
    first, free = {start: 0}, {start: 1}
    for index in reversed(range(start)):
        first[index] = free[parent[index]]
        free[parent[index]] += size[index]
        free[index] = first[index] + 1
    return {reached[index]: (low, low + size[index] - 1) for index, low in first.items()}
