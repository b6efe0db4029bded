"""Optional values that an expression reads only where the graph's shape says that they are there."""

from collections.abc import Iterator
from itertools import islice

from graphx.core import ir
from graphx.core.compiler.certainty import NONE, Certainty, EndedAs
from graphx.core.compiler.drafts import Draft, DraftGraph, Stage
from graphx.core.expressions.tree import And, Expr, Filter, If, Is, Name, Not, children, path_of, references

# Only this many nodes or routes before a node tell it anything, so that checking stays linear.
_NEAREST = 8


def run_by_earlier_passes(until: Expr, loop: Draft, certainty: Certainty) -> frozenset[Draft]:
    """In `tests.passed and review.approved`, the review ran if it needs only the tests."""
    if not loop.body or not isinstance(until, And):
        return NONE
    nodes, passed, ran = loop.body.nodes, NONE, dict[Draft, bool]()
    for operand in until.operands:
        for path in references(operand):
            if (node := nodes.get(str(path[0]))) and node not in ran:
                ran[node] = certainty.ran(node, EndedAs.JUDGED, passed)
        path = path_of(operand)
        if path and path[1:] == ("passed",) and (node := nodes.get(str(path[0]))):
            passed |= {node}
    return frozenset(node for node in ran if ran[node])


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
    if isinstance(expr, Filter) and expr.name == "default":
        replaces_falsy = getattr(expr.args[1], "value", True)
        first = set[str]() if replaces_falsy else _absent_without(expr.of, branches)
        return first | _absent_without(expr.args[0], branches)
    path = path_of(expr)
    branch = branches.get(str(path[0])) if path else None
    if path and branch and len(path) <= (1 if branch.traits.is_block else 2):
        return {branch.id}
    return set()


def counter_of(scope: DraftGraph) -> tuple[str, int] | None:
    """The name that counts the rounds or items of which `previous` is the last, and its first value."""
    variables = scope.variables()
    block = variables.get("previous")
    if block is None or variables[block.traits.counter] is not block:
        return None
    return block.traits.counter, block.traits.first_number or 0


def conditions(node: Draft, stage: Stage) -> Iterator[Expr]:
    """What held for the node to get this far, unless an inner block gives the names in it anew."""
    ours = node.scope_of(stage).variables()
    for holder in reversed(list(node.outwards())):
        found = [(each.when, each.scope) for each in _ran_before(holder) if each.when is not None]
        if holder.when is not None and (holder is not node or stage != "when"):
            found.append((holder.when, holder.scope))
        has_ended = holder is node and stage in ("patch", "route")
        found += [(test, holder.scope) for test in _routes_taken(holder, has_ended)]
        for test, scope in found:
            theirs = scope.variables()
            if all(ours.get(str(path[0])) is theirs.get(str(path[0])) for path in references(test)):
                yield test


def _ran_before(node: Draft) -> list[Draft]:
    """The nearest of the nodes without which it would have been skipped."""
    found = [node]
    for each in found:
        required = (each.scope.find(wait.path[0]) for wait in each.waits if wait.mode in ("needs", "read"))
        found += [other for other in islice(required, _NEAREST - len(found)) if other and other not in found]
    return found[:0:-1]


def _routes_taken(step: Draft, has_ended: bool) -> Iterator[Expr]:
    """In a machine, the tests on the only way to a step, if nothing that they read has changed since."""
    changed = {"state", step.id} if has_ended else set[str]()
    for _ in range(_NEAREST):
        is_start = step.scope.owner and step.scope.owner.keys.get("start") == step.id
        if is_start or len(step.ways_in) != 1:
            return
        step, route = step.ways_in[0]
        for test in (*routes_not_taken(step, route), *([route.when] if route.when else [])):
            if changed.isdisjoint(path[0] for path in references(test)):
                yield test
        changed |= {"state", step.id}


def routes_not_taken(step: Draft, reached: ir.Route) -> Iterator[Expr]:
    for route, _ in step.routes[:_NEAREST]:
        if route is reached:
            return
        if route.when is not None:
            yield Not(route.when)
