"""Finished nodes as they stand now: with the variables that they ran with, and what they said last."""

from collections.abc import Callable
from functools import cache

from graphx.core.engine import machines
from graphx.core.engine.blocks import variables_of
from graphx.core.engine.records import Instance
from graphx.core.engine.scope import Scope, inside, value_of, within
from graphx.core.engine.state import RunState
from graphx.core.expressions.evaluate import evaluate
from graphx.protocol.values import Json, JsonObject


def revive(state: RunState, scope: Scope) -> None:
    """Give a scope and those around it their variables, which a finished block has not had since loading."""
    block = scope.block
    if block.path:
        revive(state, block.scope)
    if block.kind != "machine":
        scope.variables = scope.variables or variables_of(state, scope)
    elif not scope.variables or all(step.memo.route for step in scope.instances.values()):
        scope.variables = machines.variables_before(scope)


def keys_now(state: RunState, instance: Instance) -> JsonObject:
    """A finished node's keys, with what the nodes that it reads said last."""
    revive(state, instance.scope)
    lookup = lookup_now(state, instance.scope)
    return {key: evaluate(expr, lookup) for key, expr in instance.node.params.items()}


def prepare_to_look_again(state: RunState, check: Instance) -> None:
    """A verifier or a build runs as it first did. A reader is given what is known now."""
    revive(state, check.scope)
    if check.kind != "verifier" and check.node.side_effect == "none":
        check.params = keys_now(state, check)


def has_looked_again(instance: Instance) -> bool:
    return any(each.memo.latest for each in within([instance]))


def lookup_now(state: RunState, scope: Scope) -> Callable[[str], Json]:
    """As `Scope.lookup`, but a check that has looked again has its latest value."""

    @cache
    def lookup(name: str) -> Json:
        instance = scope.find(name)
        return value_now(state, instance) if instance and has_looked_again(instance) else scope.lookup(name)

    return lookup


def value_now(state: RunState, instance: Instance) -> Json:
    value = value_of(instance)
    if instance.passed is None or not has_looked_again(instance):
        return value
    if latest := instance.memo.latest:
        return value | latest.value | {"passed": latest.passed}
    assert instance.children
    scopes = instance.children.scopes
    match instance.kind:
        case "map":
            items = zip(value["items"], scopes, strict=False)
            return value | {
                "items": [item | _values(state, [*each.instances.values()]) for item, each in items]
            }
        case "workflow":
            terminal = chosen_terminal(instance)
            return value | (output_now(state, terminal) if terminal else {})
        case "machine" if "state" in value:
            return value | _values(state, inside(instance)) | {"state": replay(state, instance)[0]}
        case _:
            return value | _values(state, inside(instance))


def _values(state: RunState, instances: list[Instance]) -> JsonObject:
    return {each.node.id: value_now(state, each) for each in instances if each.passed is not None}


def chosen_terminal(workflow: Instance) -> Instance | None:
    return next((each for each in inside(workflow) if each.kind == "terminal" and each.passed), None)


def output_now(state: RunState, terminal: Instance) -> JsonObject:
    output = terminal.node.params.get("output")
    if output is None:
        return {}
    revive(state, terminal.scope)
    return evaluate(output, lookup_now(state, terminal.scope))


def replay(state: RunState, machine: Instance) -> tuple[JsonObject, Instance | None]:
    """A machine's state now, and the first of its steps that would now decide otherwise."""
    revive(state, machine.scope)
    steps = inside(machine)
    first = min([each for each in steps if has_looked_again(each)] or steps, key=lambda each: each.scope.index)
    return machines.replay(state, first.scope, lambda step: value_now(state, step))
