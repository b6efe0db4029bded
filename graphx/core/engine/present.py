"""Finished nodes as they stand now: with the variables that they ran with, and what they said last."""

from collections.abc import Callable
from functools import cache
from typing import assert_never

from graphx.core.engine import machines
from graphx.core.engine.blocks import variables_of
from graphx.core.engine.engine import Engine
from graphx.core.engine.records import Instance
from graphx.core.engine.scope import Scope, inside, value_of, within
from graphx.core.expressions.evaluate import evaluate
from graphx.protocol.values import Json, JsonObject


def revive(engine: Engine, scope: Scope) -> None:
    """Give a scope and those around it their variables, which a finished block has not had since loading."""
    block = scope.block
    if block.path:
        revive(engine, block.scope)
    if block.kind != "machine":
        scope.variables = scope.variables or variables_of(engine, scope)
    elif not scope.variables or all(step.state.route for step in scope.instances.values()):
        scope.variables = machines.variables_before(scope)


def keys_now(engine: Engine, instance: Instance) -> JsonObject:
    """A finished node's keys, with what the nodes that it reads said last."""
    revive(engine, instance.scope)
    lookup = lookup_now(engine, instance.scope)
    return {key: evaluate(expr, lookup) for key, expr in instance.node.params.items()}


def prepare_to_look_again(engine: Engine, check: Instance, keys: JsonObject | None = None) -> None:
    """A verifier or a build runs as it first did. A reader is given what is known now.

    `keys` are those with which an earlier host had it look again.
    """
    revive(engine, check.scope)
    if keys is not None:
        check.params = keys
    elif check.kind != "verifier" and check.node.side_effect == "none":
        check.params = keys_now(engine, check)


def has_looked_again(instance: Instance) -> bool:
    return any(each.state.latest for each in within([instance]))


def lookup_now(engine: Engine, scope: Scope) -> Callable[[str], Json]:
    """As `Scope.lookup`, but a check that has looked again has its latest value."""

    @cache
    def lookup(name: str) -> Json:
        instance = scope.find(name)
        return value_now(engine, instance) if instance and has_looked_again(instance) else scope.lookup(name)

    return lookup


def value_now(engine: Engine, instance: Instance) -> Json:
    value = value_of(instance)
    if instance.passed is None or not has_looked_again(instance):
        return value
    if latest := instance.state.latest:
        return value | latest.value | {"passed": latest.passed}
    assert instance.children
    scopes = instance.children.scopes
    match name := instance.children.kind.name:
        case "map":
            items = zip(value["items"], scopes, strict=False)
            return value | {
                "items": [item | _values(engine, [*each.instances.values()]) for item, each in items]
            }
        case "workflow":
            terminal = chosen_terminal(instance)
            return value | (output_now(engine, terminal) if terminal else {})
        case "machine" if "state" in value:
            return value | _values(engine, inside(instance)) | {"state": replay(engine, instance)[0]}
        case "loop" | "machine" | "worktree":
            return value | _values(engine, inside(instance))
        case _:
            assert_never(name)


def _values(engine: Engine, instances: list[Instance]) -> JsonObject:
    return {each.node.id: value_now(engine, each) for each in instances if each.passed is not None}


def chosen_terminal(workflow: Instance) -> Instance | None:
    return next((each for each in inside(workflow) if each.kind == "terminal" and each.passed), None)


def output_now(engine: Engine, terminal: Instance) -> JsonObject:
    output = terminal.node.params.get("output")
    if output is None:
        return {}
    revive(engine, terminal.scope)
    return evaluate(output, lookup_now(engine, terminal.scope))


def replay(engine: Engine, machine: Instance) -> tuple[JsonObject, Instance | None]:
    """A machine's state now, and the first of its steps that would now decide otherwise."""
    revive(engine, machine.scope)
    steps = inside(machine)
    first = min([each for each in steps if has_looked_again(each)] or steps, key=lambda each: each.scope.index)
    return machines.replay(engine, first.scope, lambda step: value_now(engine, step))
