"""Rules about a whole graph, one function each."""

from graphx.core.compiler.branches import check_branches
from graphx.core.compiler.drafts import Scope
from graphx.core.compiler.ordering import awaited, put_in_order
from graphx.core.compiler.problems import Place, Problems
from graphx.core.compiler.settlements import check_settlements
from graphx.core.walking import depth_first


def check_graphs(top: Scope, place: Place, whole: bool, problems: Problems) -> None:
    """`whole` is false if an earlier fault may have hidden a node or a wait."""
    for scope in (top, *(node.body for node in top.walk() if node.body)):
        put_in_order(scope, problems)
        check_branches(scope, problems)
        check_settlements(scope, problems)
        if scope is not top:
            _terminals_are_at_the_top(scope, problems)
    if _has_a_terminal(top, place, problems) and whole:
        _every_verdict_counts(top, problems)


def _terminals_are_at_the_top(body: Scope, problems: Problems) -> None:
    for node in body.nodes.values():
        if node.kind == "terminal":
            fix = "route to end, and put the terminal after the machine" if body.is_machine else None
            message = f'the terminal "{node.id}" is inside a block'
            problems.add(node.place, "misplaced_terminal", message, fix or "move it to the top level", key=True)


def _has_a_terminal(top: Scope, place: Place, problems: Problems) -> bool:
    if any(node.kind in ("terminal", None) for node in top.nodes.values()):
        return True
    needs = f", needs: [{next(reversed(top.nodes))}]" if top.nodes else ""
    fix = f"add one, such as done: {{type: terminal, outcome: success{needs}}}"
    problems.add(place, "no_terminal", "the workflow has no terminal at its top level", fix, key=True)
    return False


def _every_verdict_counts(top: Scope, problems: Problems) -> None:
    counted = set(depth_first((node for node in top.nodes.values() if node.kind == "terminal"), awaited))
    for node in top.nodes.values():
        if node not in counted and node.can_say_no:
            message = f'no terminal depends on the {node.kind} "{node.id}", so its verdict would be ignored'
            fix = f"add {node.id} to a terminal's needs, or to its always if the verdict does not matter"
            problems.add(node.place, "unused_check", message, fix, key=True)
