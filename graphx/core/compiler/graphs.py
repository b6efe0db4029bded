"""Rules about a whole graph: no cycle, a terminal at the top, and no verdict that nothing depends on."""

from graphx.core.compiler.branches import check_branches
from graphx.core.compiler.drafts import Draft, DraftGraph, awaited
from graphx.core.compiler.problems import Location, Problems
from graphx.core.compiler.settlements import check_settlements
from graphx.core.walking import depth_first

# How many nodes of a cycle are named.
_SHOWN = 8


def check_graphs(top: DraftGraph, place: Location, whole: bool, problems: Problems) -> None:
    """`whole` is false if an earlier fault may have hidden a node or a wait."""
    for scope in (top, *(node.body for node in top.walk() if node.body)):
        _put_in_order(scope, problems)
        check_branches(scope, problems)
        check_settlements(scope, problems)
        if scope is not top:
            _terminals_are_at_the_top(scope, problems)
    if _has_a_terminal(top, place, problems) and whole:
        _every_verdict_counts(top, problems)


def _terminals_are_at_the_top(body: DraftGraph, problems: Problems) -> None:
    for node in body.nodes.values():
        if node.kind == "terminal":
            fix = "route to end, and put the terminal after the machine" if body.is_machine else None
            message = f'the terminal "{node.id}" is inside a block'
            problems.add(node.place, "misplaced_terminal", message, fix or "move it to the top level", key=True)


def _has_a_terminal(top: DraftGraph, place: Location, problems: Problems) -> bool:
    if any(node.kind in ("terminal", None) for node in top.nodes.values()):
        return True
    needs = f", needs: [{next(reversed(top.nodes))}]" if top.nodes else ""
    fix = f"add one, such as done: {{type: terminal, outcome: success{needs}}}"
    problems.add(place, "no_terminal", "the workflow has no terminal at its top level", fix, key=True)
    return False


def _every_verdict_counts(top: DraftGraph, problems: Problems) -> None:
    counted = set(depth_first((node for node in top.nodes.values() if node.kind == "terminal"), awaited))
    for node in top.nodes.values():
        if node not in counted and node.can_say_no:
            message = f'no terminal depends on the {node.kind} "{node.id}", so its verdict would be ignored'
            fix = f"add {node.id} to a terminal's needs, or to its always if the verdict does not matter"
            problems.add(node.place, "unused_check", message, fix, key=True)


def _put_in_order(scope: DraftGraph, problems: Problems) -> None:
    def report(trail: list[Draft], start: int) -> None:
        first, last = trail[start], trail[-1]
        names = [node.id for node in trail[start : start + _SHOWN]]
        chain = " -> ".join([last.id, *names, *(["…"] if len(trail) - start > _SHOWN else [])])
        place = next(place for wait, place in last.waits.items() if wait.path[0] == first.id)
        fix = "remove one of these waits; to repeat work, use a loop and read previous"
        problems.add(place, "cycle", f"these nodes wait for each other in a cycle: {chain}", fix)

    scope.order = depth_first(scope.nodes.values(), awaited, report)
