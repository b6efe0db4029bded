"""The machine block: one scope for each step, and a state that only reducers change.

A step stores its patch and its route. Now and then one also stores a checkpoint with the whole state, from
which a later host goes on. The larger the state, the rarer those are, so the store still grows linearly.
"""

from collections.abc import Callable

import msgspec

from graphx.core.engine.blocks import end_block, overflow
from graphx.core.engine.calls import Unanswered, answer_to, forget_answers
from graphx.core.engine.engine import Engine
from graphx.core.engine.lifecycle import children_of, look_at_all, open_scope
from graphx.core.engine.notes import Checkpoint
from graphx.core.engine.params import condition, listed, params_of, whole_number
from graphx.core.engine.records import Children, Instance
from graphx.core.engine.scope import Scope, last_checkpoint, step_in, value_of, values_of
from graphx.core.expressions.evaluate import MISSING, evaluate
from graphx.core.fields import check_fields
from graphx.core.ir import END, Field
from graphx.core.kinds.function import returns_patch
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Failure, Json, JsonObject

REDUCERS: dict[str, Callable[[Json, Json], Json]] = {
    "replace": lambda _, new: new,
    "append": lambda old, new: [*old, *listed(new)],
    "add": lambda old, new: old + new,
    "merge": lambda old, new: {**old, **new},
}
_ABOUT_ITEMS = {"type", "items", "$defs", "default", "title", "description"}
# Checkpoints are at least this many steps apart, and add at most about this many bytes to each step.
_CHECKPOINT_STEPS, _CHECKPOINT_BYTES = 10, 500


def advance_machine(engine: Engine, block: Instance) -> None:
    children, body = children_of(block), block.node.body
    assert body and body.start
    most = max_steps(block)
    if not children.variables:
        _take_up(block, children)
    route, failure = body.start, None
    while True:
        for scope in children.scopes[children.folded :]:
            scope.variables = children.variables
            step = step_in(scope)
            if not step.ended:
                return
            failure = _fold(engine, body.fields, children, step)
            route = step.state.route
        if route and route != END:
            failure = (
                step_limit(block).failure if children.steps >= most else failure or overflow(engine, block, 1)
            )
        if failure or not route or route == END or engine.run.state.cancelling:
            break
        scope = open_scope(engine, block, route)
        if scope.index >= children.checkpoint_at:
            step_in(scope).state.checkpoint = _checkpoint(children)
        look_at_all(engine, scope)
    latest = children.latest.values()
    for step in latest:
        engine.release(step)
    value = {"state": children.variables["state"], "steps": children.steps, **values_of(latest)}
    end_block(engine, block, value, failure, all(step.passed for step in latest))


def _take_up(block: Instance, children: Children) -> None:
    """Begin at the last checkpoint, or at the start."""
    children.folded, checkpoint = last_checkpoint(children.scopes, len(children.scopes) - 1)
    children.variables = _variables_at(block, checkpoint)
    children.steps = checkpoint.steps if checkpoint else 0
    children.checkpoint_at = checkpoint.next_at if checkpoint else _CHECKPOINT_STEPS


def _checkpoint(children: Children) -> Checkpoint:
    state = children.variables["state"]
    gap = max(_CHECKPOINT_STEPS, len(msgspec.json.encode(state)) // _CHECKPOINT_BYTES)
    children.checkpoint_at = children.folded + gap
    latest = {name: step.scope.index for name, step in children.latest.items()}
    return Checkpoint(state, children.steps, latest, children.checkpoint_at)


def _variables_at(block: Instance, checkpoint: Checkpoint | None) -> JsonObject:
    body, scopes = block.node.body, children_of(block).scopes
    assert body
    unset = {node.id: MISSING for node in body.nodes}
    if checkpoint is None:
        given = params_of(block).get("with", {})
        return {"state": check_fields(body.fields, given, "`with`", code="invalid_input")} | unset
    latest = {name: value_of(step_in(scopes[index])) for name, index in checkpoint.latest.items()}
    return {"state": checkpoint.state} | unset | latest


def variables_before(scope: Scope) -> JsonObject:
    """What a step saw when it began."""
    block = scope.block
    assert block.node.body
    scopes = children_of(block).scopes
    since, checkpoint = last_checkpoint(scopes, scope.index)
    variables = _variables_at(block, checkpoint)
    for step in map(step_in, scopes[since : scope.index]):
        variables[step.node.id] = value_of(step)
        variables["state"] = _reduce(block.node.body.fields, variables["state"], step.state.patch or {})
    return variables


def replay(
    engine: Engine, first: Scope, value_now: Callable[[Instance], Json]
) -> tuple[JsonObject, Instance | None]:
    """Go through a machine's steps again from `first`, with other values.

    Returns the state that they lead to, and the first step that would now decide otherwise.
    """
    block, variables = first.block, variables_before(first)
    assert block.node.body
    fields = block.node.body.fields
    for scope in children_of(block).scopes[first.index :]:
        step = step_in(scope)
        if not step.state.route:
            break
        own, scope.variables = scope.variables, variables
        try:
            if (
                step.kind == "gate"
                and condition(step.node.params["condition"], scope, "condition") != step.passed
            ):
                return variables["state"], step
            variables[step.node.id] = value_now(step)
            patch = _patch(engine, fields, step, variables["state"]) if step.status == "succeeded" else {}
            variables["state"] = _reduce(fields, variables["state"], patch)
            if _route(engine, step, variables["state"]) != step.state.route:
                return variables["state"], step
        finally:
            scope.variables = own
    return variables["state"], None


def max_steps(block: Instance) -> int:
    return whole_number(params_of(block)["maxSteps"], "maxSteps", 0)


def step_limit(block: Instance) -> GraphXError:
    return GraphXError(
        "step_limit", f"{block.path} would go past its {max_steps(block)} steps", "raise `maxSteps`"
    )


def _fold(engine: Engine, fields: tuple[Field, ...], children: Children, step: Instance) -> Failure | None:
    """Take a finished step into the machine: its value, its patch, and its route if it has none yet."""
    variables, failure = children.variables, None
    variables[step.node.id] = value_of(step)
    if step.state.route:
        variables["state"] = _reduce(fields, variables["state"], step.state.patch or {})
    elif step.scope.failed or engine.run.state.cancelling:
        failure = step.scope.failure
    else:
        failure = _decide(engine, fields, variables, step)
        forget_answers(engine, step.scope.block.path)
    children.folded += 1
    children.steps += max(1, step.state.spent)
    children.latest[step.node.id] = step
    return failure


def _decide(engine: Engine, fields: tuple[Field, ...], variables: JsonObject, step: Instance) -> Failure | None:
    """Work out a step's patch and route."""
    before = variables["state"]
    try:
        patch = _patch(engine, fields, step, before) if step.status == "succeeded" else {}
        if patch:
            reduced = _reduce(fields, before, patch)
            patched = [field for field in fields if field.name in patch]
            new = {field.name: _unchecked(field, reduced, patch) for field in patched}
            check_fields(patched, new, "the state", code="invalid_state")
            variables["state"] = reduced
        step.state.route, step.state.patch = _route(engine, step, variables["state"]), patch or None
    except Unanswered:
        variables["state"] = before
        raise
    except GraphXError as error:
        return Failure(error.code, f"{step.path}: {error.message}")
    return None


def _unchecked(field: Field, reduced: JsonObject, patch: JsonObject) -> Json:
    """Of a list that grows, only the new items, unless its schema says something about the whole."""
    if field.reduce == "append" and field.schema.keys() <= _ABOUT_ITEMS:
        return listed(patch[field.name])
    return reduced[field.name]


def _patch(engine: Engine, fields: tuple[Field, ...], step: Instance, current: JsonObject) -> JsonObject:
    """A custom reducer's result is stored, not its argument, so that loading a run calls no user code."""
    patch = {name: evaluate(expr, step.scope.lookup) for name, expr in step.node.patch.items()}
    if returns_patch(step):
        patch = dict((step.state.latest or step).value or {})
    for field in fields:
        if field.name in patch and field.reduce not in REDUCERS:
            patch[field.name] = answer_to(engine, field.reduce, current[field.name], patch[field.name])
    return patch


def _reduce(fields: tuple[Field, ...], current: JsonObject, patch: JsonObject) -> JsonObject:
    reduced = dict(current)
    for field in fields:
        if field.name in patch:
            reducer = REDUCERS.get(field.reduce, REDUCERS["replace"])
            try:
                reduced[field.name] = reducer(current[field.name], patch[field.name])
            except TypeError as error:
                cause = f"state.{field.name} cannot take this patch with `{field.reduce}`: {error}"
                raise GraphXError("invalid_state", cause) from None
    return reduced


def _route(engine: Engine, step: Instance, current: JsonObject) -> str:
    node = step.node
    if node.router is None:
        return next(
            each.to for each in node.routes if each.when is None or condition(each.when, step.scope, "when")
        )
    chosen, declared = answer_to(engine, node.router, current), [route.to for route in node.routes]
    if chosen not in declared:
        raise GraphXError("invalid_route", f"its router chose {chosen!r}, not one of {', '.join(declared)}")
    return chosen
