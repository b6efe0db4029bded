"""A review is a read-only agent whose answer a condition reads. It is about the files that it saw.

So is any other read-only step that the condition rests on, such as a scan or an agent that sums up reviews.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import assert_never

from graphx.core.engine import present
from graphx.core.engine.engine import Engine
from graphx.core.engine.notes import Look
from graphx.core.engine.params import params_of, truth
from graphx.core.engine.records import Instance
from graphx.core.engine.scope import Scope, follow, inside, within
from graphx.core.expressions.evaluate import evaluate
from graphx.core.expressions.spell import spell
from graphx.core.expressions.tree import Expr, references
from graphx.core.kinds import BLOCKS, KINDS
from graphx.core.kinds.function import returns_patch
from graphx.core.walking import depth_first
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Record


class Condition(Record, frozen=True):
    """A test that reads reviews, and how it came out. A machine's routes are one condition, with no `test`."""

    owner: Instance
    key: str
    # The read-only nodes and verifiers that it reads.
    reads: list[Instance]
    test: Expr | None = None
    scope: Scope | None = None
    was: bool = True


def conditions_among(instances: Iterable[Instance]) -> Iterator[Condition]:
    """The gates, `until`s and routes of these instances that read a review."""
    for each in instances:
        decided = each.status == "succeeded"
        if each.kind == "gate" and decided and each.scope.block.kind != "machine":
            yield from _condition(
                each, "condition", each.node.params["condition"], each.scope, bool(each.passed)
            )
        elif each.node.until is not None and decided and each.children:
            yield from _condition(each, "until", each.node.until, each.children.scopes[-1], bool(each.passed))
        elif each.kind == "machine" and (reads := list(dict.fromkeys(_routed_by(each)))):
            yield Condition(each, "next", reads)


def whens_of(instances: Iterable[Instance], *, was: bool) -> Iterator[Condition]:
    for each in instances:
        if each.node.when is not None:
            yield from _condition(each, "when", each.node.when, each.scope, was)


def _condition(owner: Instance, key: str, test: Expr, scope: Scope, was: bool) -> Iterator[Condition]:
    if reads := list(dict.fromkeys(_read_by(test, scope))):
        yield Condition(owner, key, reads, test, scope, was)


def readers_behind(conditions: list[Condition]) -> list[Instance]:
    """The read-only nodes that the conditions rest on, each after those that it reads."""
    readers = (each for condition in conditions for each in condition.reads if each.kind != "verifier")
    return depth_first(readers, _readers_read_by)


def _readers_read_by(reader: Instance) -> Iterator[Instance]:
    for expr in reader.node.params.values():
        yield from (each for each in _read_by(expr, reader.scope) if each.kind != "verifier")


def _is_reader(instance: Instance) -> bool:
    node = instance.node
    return KINDS[node.kind].runs_work and node.side_effect == "none" and bool(instance.passed)


def _read_by(expr: Expr, scope: Scope) -> Iterator[Instance]:
    for path in references(expr):
        target, rest = follow(scope, tuple(map(str, path)))
        if path[0] == "state" and scope.block.kind == "machine":
            target, rest = scope.block, tuple(map(str, path))
        if target is None or rest[:1] in (("passed",), ("error",)):
            continue
        if _is_reader(target):
            yield target
        elif target.kind in BLOCKS:
            yield from _read_in(target, rest, expr)


def _read_in(block: Instance, rest: tuple[str, ...], expr: Expr) -> Iterator[Instance]:
    """The readers behind a part of a block's value. `rest` is the path to that part."""
    match name := BLOCKS[block.kind].name:
        case "workflow":
            terminal = present.chosen_terminal(block)
            if terminal and "output" in terminal.node.params:
                yield from _read_by(terminal.node.params["output"], terminal.scope)
        case "machine" if rest[:1] == ("state",):
            yield from _patching(block, rest[1:2])
        case "loop" | "map" | "machine" | "worktree":
            # A filter names what it reads of a map's items in text, as in `selectattr("review.vote")`.
            words = set(re.findall(r"\w+", spell(expr)))
            yield from (each for each in within(inside(block)) if each.node.id in words and _is_reader(each))
        case _:
            assert_never(name)


def _patching(machine: Instance, fields: tuple[str, ...]) -> Iterator[Instance]:
    """The reviews that are read into these fields of a machine's state, or into any."""
    for step in inside(machine):
        if returns_patch(step) and _is_reader(step):
            yield step
        for name, expr in step.node.patch.items():
            if (name in fields or not fields) and all(path[0] != "state" for path in references(expr)):
                yield from _read_by(expr, step.scope)
            elif (name in fields or not fields) and _is_reader(step):
                yield step


def _routed_by(machine: Instance) -> Iterator[Instance]:
    for step in inside(machine):
        tests = [route.when for route in step.node.routes if route.when is not None]
        if step.kind == "gate":
            tests.append(step.node.params["condition"])
        for test in tests:
            yield from _read_by(test, step.scope)
        if step.node.router:
            yield from _patching(machine, ())


def look_of(reader: Instance) -> Look:
    return reader.state.look or Look(at=datetime.fromisoformat(reader.ended_at or "").timestamp())


def is_stale(engine: Engine, reader: Instance, tree: str) -> bool:
    """Once an agent has edited, a review was a step on the way, and no longer a verdict on the files.

    For another reader, any edit of the run's own does that.
    """
    look, site = look_of(reader), reader.scope.site
    if look.outside == site.outside or site.agent_edited_at > look.at:
        return False
    kind = KINDS[reader.kind]
    sees_files = kind.is_agent or (kind.sees_files and site.edited_at <= look.at)
    return (sees_files and look.tree != tree) or present.keys_now(engine, reader) != params_of(reader)


def overturned(engine: Engine, condition: Condition) -> str | None:
    """How a condition comes out otherwise, now that its reviews have looked again."""
    again = [each.path for each in condition.reads if each.state.latest]
    if not again:
        return None
    owner, cause = condition.owner, f"the files changed, {', '.join(again[:3])} looked again, and"
    try:
        if condition.test is None or condition.scope is None:
            step = present.replay(engine, owner)[1]
            return step and f"{cause} {step.path} would now lead elsewhere"
        present.revive(engine, condition.scope)
        now = truth(evaluate(condition.test, present.lookup_now(engine, condition.scope)), condition.key)
    except GraphXError as error:
        return f"{cause} the `{condition.key}` of {owner.path} can no longer be decided: {error.message}"
    if now == condition.was:
        return None
    return f"{cause} the `{condition.key}` of {owner.path} is now {str(now).lower()}"
