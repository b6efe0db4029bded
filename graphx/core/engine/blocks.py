"""Loop, map, worktree and workflow. A block looks at its scopes, and opens the next one or ends.

Each function can be called at any time, so a state that was just loaded needs no path of its own.
"""

from contextlib import suppress
from typing import assert_never

from graphx.core.engine import budgets, patience
from graphx.core.engine.engine import Engine
from graphx.core.engine.forgetting import make_room
from graphx.core.engine.jobs import task_of
from graphx.core.engine.lifecycle import (
    children_of,
    end,
    fail,
    go_again,
    look_at_all,
    open_scope,
    skip,
    succeed,
)
from graphx.core.engine.params import condition, is_list, params_of, whole_number
from graphx.core.engine.records import Attempt, Instance
from graphx.core.engine.scope import Scope, values_of
from graphx.core.engine.site import Site
from graphx.core.engine.skipping import pass_over, reason_to_skip, unguarded_scope
from graphx.core.expressions.evaluate import MISSING, evaluate
from graphx.core.expressions.tree import references
from graphx.core.fields import check_fields
from graphx.core.ir import Node
from graphx.core.keys import check_params
from graphx.core.kinds import BLOCKS, KINDS
from graphx.core.kinds.worktree import WorktreeState
from graphx.core.project import project_inputs
from graphx.core.schemas.validation import shape_fault
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import CheckoutTask
from graphx.protocol.values import Failure, Json, JsonObject


def end_block(
    engine: Engine, block: Instance, value: JsonObject, failure: Failure | None, passed: bool
) -> None:
    """A block has its value even when it failed."""
    if engine.run.state.cancelling:
        end(engine, block, "cancelled")
    elif failure:
        fail(engine, block, failure, value)
    else:
        succeed(engine, block, value, passed)
        if not passed and block.kind != "workflow":
            scopes = BLOCKS[block.kind].final_scopes(children_of(block))
            block.reason = next((why for each in scopes if (why := _why_not(engine, each))), None)


def _why_not(engine: Engine, scope: Scope) -> str | None:
    """Why a finished scope does not pass, whatever its nodes said."""
    if scope.block.kind == "loop" and all(each.passed is None for each in scope.instances.values()):
        return "nothing ran in its last round"
    return unguarded_scope(engine, scope)


def _passes(engine: Engine, scope: Scope) -> bool:
    return scope.passed and not _why_not(engine, scope)


def variables_of(engine: Engine, scope: Scope) -> JsonObject:
    """What a round, an item or a workflow gives its body. All outer scopes must have theirs."""
    block, index = scope.block, scope.index
    scopes = children_of(block).scopes
    match name := BLOCKS[block.kind].name:
        case "loop":
            previous = values_of(scopes[index - 1].instances.values()) if index else MISSING
            return {"round": index + 1, "previous": previous}
        case "map":
            params = params_of(block)
            items = params["over"]
            variables = {params.get("as", "item"): items[index], "index": index}
            if params.get("sequential"):
                variables["previous"] = _item(engine, scopes[index - 1], items[index - 1]) if index else MISSING
            return variables
        case "workflow":
            return workflow_variables(engine, scope, _inputs(engine, block))
        case "worktree" | "machine":
            # A worktree gives none, and a machine's come from its steps.
            return {}
        case _:
            assert_never(name)


def workflow_variables(engine: Engine, scope: Scope, inputs: JsonObject) -> JsonObject:
    """A node named `run` hides the built-in name."""
    if "run" in scope.links.nodes:
        return {"inputs": inputs}
    return {"inputs": inputs, "run": engine.run.lookup("run")}


def advance_loop(engine: Engine, block: Instance) -> None:
    children = children_of(block)
    most = whole_number(params_of(block)["max"], "max", 1)
    if not children.scopes and (failure := _too_many_rounds(engine, block, most)):
        return end_block(engine, block, KINDS[block.kind].value_so_far(block), failure, False)
    while True:
        if children.scopes:
            scope, rounds = children.scopes[-1], len(children.scopes)
            scope.variables = scope.variables or variables_of(engine, scope)
            if scope.unfinished:
                return None
            if not make_room(engine, block):
                return engine.schedule.postponed.append(block)
            failure, passed, stalled = scope.failure, False, False
            if not failure and not engine.run.state.cancelling:
                until = block.node.until
                passed = scope.passed if until is None else condition(until, scope, "until")
                passed = passed and not _why_not(engine, scope)
                stalled = not passed and patience.runs_out(engine, block, scope)
            is_last = passed or stalled or rounds >= most
            if not (failure or is_last):
                failure = overflow(engine, block, len(scope.instances))
            if failure or is_last or engine.run.state.cancelling:
                end_block(engine, block, KINDS[block.kind].value_so_far(block), failure, passed)
                if stalled:
                    block.reason = "; ".join(filter(None, [patience.reason(block), _why_not(engine, scope)]))
                return None
        patience.begin_round(block)
        look_at_all(engine, open_scope(engine, block))


def _too_many_rounds(engine: Engine, block: Instance, most: int) -> Failure | None:
    """Otherwise a loop that never passes would be refused only after it had filled the run."""
    assert block.node.body
    room = (limits.INSTANCES - engine.records.instance_count) // len(block.node.body.nodes)
    if most <= room:
        return None
    cause = f"{most:,} rounds of {block.path} would pass the run's limit of {limits.INSTANCES:,} node instances"
    return Failure("limit", f"{cause}; set `max` to {room:,} or less" if room else f"{cause}; split the work")


def advance_map(engine: Engine, block: Instance) -> None:
    children, params = children_of(block), params_of(block)
    scopes, items, sequential = children.scopes, _items(params["over"]), params.get("sequential", False)
    width = 1 if sequential else _width(engine, params.get("maxParallel"))
    if not scopes and items:
        _require_room(engine, block, items)
    while True:
        for scope in scopes[children.folded :]:
            if not scope.read:
                scope.variables = variables_of(engine, scope)
        children.folded = len(scopes)
        halted = engine.run.state.cancelling or (sequential and scopes and not _passes(engine, scopes[-1]))
        full = None if halted or len(scopes) == len(items) else overflow(engine, block, 1)
        if halted or full or len(scopes) == len(items) or children.unfinished >= width:
            break
        look_at_all(engine, open_scope(engine, block))
    if children.unfinished:
        return
    results = [_item(engine, scope, item) for scope, item in zip(scopes, items, strict=False)]
    failures = [failure for scope in scopes if (failure := scope.failure)]
    failure = failures[0] if failures else None
    if failure and len(failures) > 1:
        failure = Failure(failure.code, f"{failure.message} ({len(failures)} of {len(items)} items failed)")
    end_block(engine, block, {"items": results}, full or failure, all(result["passed"] for result in results))


def _require_room(engine: Engine, block: Instance, items: list[Json]) -> None:
    # Items become part of the map's value, which a later round may nest in its own items.
    if fault := shape_fault(items):
        cause, fix = fault
        raise GraphXError("limit", f"`over` {cause}", fix)
    if failure := overflow(engine, block, len(items) * body_size(block.node, block.scope)):
        raise GraphXError(failure.code, failure.message)


def _items(over: Json) -> list[Json]:
    if not is_list(over):
        raise GraphXError("expression", "`over` must be a list")
    if len(over) > limits.MAP_ITEMS:
        raise GraphXError(
            "limit",
            f"`over` has {len(over)} items, past the limit of {limits.MAP_ITEMS}",
            "group them with `| batch(n)`",
        )
    return over


def _width(engine: Engine, asked: Json) -> int:
    state = engine.run.state
    if engine.schedule.unbounded:
        return limits.MAP_ITEMS
    if asked is None:
        return state.parallel
    width = whole_number(asked, "maxParallel", 1, limits.PARALLEL)
    if width > state.parallel and "maxParallel" not in engine.workflow.params:
        state.parallel = width
    return width


def _item(engine: Engine, scope: Scope, item: Json) -> JsonObject:
    failure = scope.failure or next((each.error for each in scope.instances.values() if each.error), None)
    error = failure and {"code": failure.code, "message": failure.message}
    return {
        "item": item,
        "passed": _passes(engine, scope),
        "error": error,
        **values_of(scope.instances.values()),
    }


def take_checkout(engine: Engine, block: Instance, attempt: Attempt, value: JsonObject) -> None:
    """A worktree's attempt has succeeded, so its body can begin."""
    task = task_of(engine, attempt)
    assert attempt.before and isinstance(task, CheckoutTask)
    tree = value.get("tree", attempt.before.tree)
    WorktreeState.of(block).site = Site(task.worktree, tree, tree)
    engine.worktrees[task.worktree.root] = block
    engine.release(block)
    go_again(engine, block)


def advance_worktree(engine: Engine, block: Instance) -> None:
    """Once it has its checkout."""
    scope = _only_scope(engine, block)
    if not scope.unfinished:
        value = {"path": scope.site.place.root, **values_of(scope.instances.values())}
        end_block(engine, block, value, scope.failure, _passes(engine, scope))


def _only_scope(engine: Engine, block: Instance) -> Scope:
    scopes = children_of(block).scopes
    if not scopes:
        look_at_all(engine, open_scope(engine, block))
    return scopes[0]


def advance_workflow(engine: Engine, block: Instance) -> None:
    """A sub-workflow, or the run's own. When nothing else can run, it picks a terminal.

    After a success, the run's closing nodes take their turns, and the outcome waits for them.
    """
    inputs = _inputs(engine, block)
    scope = _only_scope(engine, block)
    scope.variables = workflow_variables(engine, scope, inputs)
    if block.node.body and (budget := block.node.body.budget) is not None:
        keys = {"budget": evaluate(budget, scope.lookup)}
        check_params("workflow", keys, engine.workflow)
        budgets.open_allowance(engine.run, block.path, budgets.budget_from(keys["budget"]))
    if scope.unfinished:
        return
    terminals = [each for each in scope.instances.values() if each.kind == "terminal"]
    terminals.sort(key=lambda each: each.node.outcome != "failure")
    failure = scope.failure
    if not block.path and (cleanup := engine.run.state.cleanup):
        failure = Failure(failure.code, f"{failure.message}; also, {cleanup.message}") if failure else cleanup
    chosen = _choose_terminal(engine, terminals, failure)
    if chosen and not chosen.ended:
        if chosen.status == "pending":
            engine.schedule.agenda.append(chosen)
        return
    for other in terminals:
        if not other.ended:
            skip(engine, other, f"{chosen.node.id if chosen else 'another terminal'} came first")
    last, has_landed = chosen, (branch := scope.site.destination) and branch.commit
    for closing in (each for each in scope.instances.values() if each.node.closing):
        goes_on = last and last.passed and last.node.outcome != "failure"
        if goes_on and (has_landed or closing.node.side_effect != "external"):
            last = closing
            if not closing.ended:
                if closing.status == "pending":
                    engine.schedule.agenda.append(closing)
                return
        elif not closing.ended:
            skip(engine, closing, "the run changed nothing" if goes_on else "there is no success to go on from")
    if chosen is None or last is None:
        reasons = "; ".join(f"{each.node.id} was {each.reason}" for each in terminals)
        end_block(
            engine, block, {}, failure or Failure("no_terminal", f"no terminal applies: {reasons}"), False
        )
    elif last.error:
        end_block(engine, block, {}, Failure(last.error.code, f"{last.path}: {last.error.message}"), False)
    else:
        end_block(engine, block, chosen.value or {}, None, chosen.node.outcome == "success")


def _inputs(engine: Engine, block: Instance) -> JsonObject:
    assert block.node.body
    if not block.path:
        return engine.run.inputs
    if (inputs := children_of(block).variables) == {}:
        given = project_inputs(engine.workflow.project, block.node.body.fields) | params_of(block).get(
            "with", {}
        )
        inputs.update(check_fields(block.node.body.fields, given, "`with`", code="invalid_input"))
    return inputs


def _choose_terminal(engine: Engine, terminals: list[Instance], failure: Failure | None) -> Instance | None:
    for terminal in terminals:
        if terminal.status == "skipped":
            continue
        if terminal.status != "pending":
            return terminal
        if engine.run.state.cancelling:
            skip(engine, terminal, "the run was cancelled")
        elif failure:
            skip(engine, terminal, "something failed before it")
        else:
            try:
                verdict = reason_to_skip(terminal)
            except GraphXError as error:
                fail(engine, terminal, error.failure)
                return terminal
            if verdict is None:
                return terminal
            pass_over(engine, terminal, verdict)
    return None


def overflow(engine: Engine, block: Instance, coming: int) -> Failure | None:
    """Keeps maps, loops and machines from multiplying into more instances than a host can hold."""
    if engine.records.instance_count + coming <= limits.INSTANCES:
        return None
    message = f"{block.path} would take the run past its limit of {limits.INSTANCES:,} node instances"
    return Failure("limit", f"{message}; group items with `| batch(n)`, or split the work into several runs")


def body_size(block: Node, scope: Scope) -> int:
    """The instances that one scope of a block is set to have, as far as `scope` can tell before it opens."""
    assert block.body
    match name := BLOCKS[block.kind].name:
        case "machine":
            return 1
        case "workflow":
            return len(block.body.nodes)
        case "loop" | "map" | "worktree":
            blocks = (node for node in block.body.nodes if node.body and node.when is None)
            return len(block.body.nodes) + sum(
                _known_width(node, scope) * body_size(node, scope) for node in blocks
            )
        case _:
            assert_never(name)


def _known_width(block: Node, scope: Scope) -> int:
    if block.kind != "map":
        return 1
    over = block.params["over"]
    if all(path[0] == "inputs" or scope.find(str(path[0])) for path in references(over)):
        # The inner map reports its own faults, if it gets to run.
        with suppress(GraphXError):
            items = evaluate(over, scope.lookup)
            return len(items) if is_list(items) else 0
    return 0
