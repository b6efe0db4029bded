"""Optional values that an expression reads only where the graph's shape says that they are there."""

from collections.abc import Sequence
from itertools import takewhile

from graphx.core.compiler.certainty import NONE, Certainty, Ending
from graphx.core.compiler.drafts import BLOCKS, Draft, Scope
from graphx.core.expressions.tree import (
    And,
    Compare,
    Const,
    Expr,
    Filter,
    For,
    If,
    Is,
    Name,
    children,
    path_of,
    references,
)


def run_by_earlier_passes(until: Expr, loop: Draft, certainty: Certainty) -> frozenset[Draft]:
    """In `tests.passed and review.approved`, the review ran if it needs only the tests."""
    if not loop.body or not isinstance(until, And):
        return NONE
    nodes, passed, ran = loop.body.nodes, NONE, dict[Draft, bool]()
    for operand in until.operands:
        for path in references(operand):
            if (node := nodes.get(str(path[0]))) and node not in ran:
                ran[node] = certainty.ran(node, Ending.JUDGED, passed)
        path = path_of(operand)
        if path and path[1:] == ("passed",) and (node := nodes.get(str(path[0]))):
            passed |= {node}
    return frozenset(node for node in ran if ran[node])


def joined(node: Draft) -> dict[str, Draft]:
    """The branches of a node that waits only with `after`. It is skipped unless one of them ran."""
    waits = [wait for wait in node.waits if wait.mode != "order"]
    if len(waits) < 2 or any(wait.mode != "after" or len(wait.path) > 1 for wait in waits):
        return {}
    return {wait.path[0]: branch for wait in waits if (branch := node.scope.find(wait.path[0]))}


def read_as_last_resort(expr: Expr, branches: dict[str, Draft]) -> frozenset[Draft]:
    """In `a.x | default(b.x)` and `a.x if a is defined else b.x`, b ran if only a and b are joined."""
    if not branches:
        return NONE
    safe: dict[str, bool] = {}

    def visit(part: Expr, absent: frozenset[str]) -> None:
        if isinstance(part, Name) and part.name in branches:
            safe[part.name] = safe.get(part.name, True) and len(absent - {part.name}) == len(branches) - 1
        elif isinstance(part, If):
            for test, result in part.branches:
                visit(test, absent)
                visit(result, absent)
                if isinstance(test, Is) and test.test == "defined":
                    absent |= _absent_without(test.of, branches)
            visit(part.otherwise, absent)
        elif isinstance(part, Filter) and part.name == "default":
            visit(part.of, absent)
            replaces_falsy = getattr(part.args[1], "value", True)
            visit(part.args[0], absent if replaces_falsy else absent | _absent_without(part.of, branches))
            visit(part.args[1], absent)
        else:
            for child in children(part):
                visit(child, absent)

    visit(expr, frozenset())
    return frozenset(branches[name] for name in safe if safe[name])


def _absent_without(expr: Expr, branches: dict[str, Draft]) -> set[str]:
    """The branch that did not run if this has no value. One that passed has all its own fields."""
    path = path_of(expr)
    branch = branches.get(str(path[0])) if path else None
    if path and branch and len(path) <= (1 if branch.kind in BLOCKS else 2):
        return {branch.id}
    return set()


def past_the_first(expr: Expr, conditions: Sequence[Expr], scope: Scope) -> bool:
    """Whether `previous` is read only behind a test such as `round > 1` or `index != 0`."""
    variables = scope.variables()
    block = variables.get("previous")
    counter, first = ("round", 1) if block and block.kind == "loop" else ("index", 0)
    if block is None or variables[counter] is not block:
        return False
    count, start, second = Name(counter), Const(first), Const(first + 1)
    later = [Compare(">", count, start), Compare("!=", count, start), Compare(">=", count, second)]

    def proves(test: Expr) -> bool:
        return any(map(proves, test.operands)) if isinstance(test, And) else test in later

    def is_safe(part: Expr) -> bool:
        if isinstance(part, For) and counter in part.names:
            return False
        if not isinstance(part, If):
            is_and = isinstance(part, And)
            unproven = takewhile(lambda each: not (is_and and each in later), children(part))
            return part != Name("previous") and all(map(is_safe, unproven))
        for test, result in part.branches:
            if not is_safe(test) or not (proves(test) or is_safe(result)):
                return False
            if test == Compare("==", count, start):
                return True
        return is_safe(part.otherwise)

    return any(map(proves, conditions)) or is_safe(expr)
