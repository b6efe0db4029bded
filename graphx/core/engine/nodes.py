"""The next step for one instance, by its status. Calling this when there is none is harmless."""

from typing import assert_never

from graphx.core.engine import attempts, batches, checks, guards, keeping, talking
from graphx.core.engine.admission import claims_of, enqueue
from graphx.core.engine.blocks import advance_loop, advance_map, advance_workflow, advance_worktree
from graphx.core.engine.calls import Unanswered
from graphx.core.engine.engine import Engine
from graphx.core.engine.lifecycle import end, fail, settled_by, skip, succeed
from graphx.core.engine.machines import advance_machine
from graphx.core.engine.params import params_of, protected, truth
from graphx.core.engine.records import Instance
from graphx.core.engine.reliance import is_guarded
from graphx.core.engine.skipping import pass_over, reason_to_skip, runs_always, unguarded_step
from graphx.core.kinds import BLOCKS, DECIDING, KINDS
from graphx.core.kinds.worktree import checkout_of
from graphx.protocol.errors import GraphXError, StoreError
from graphx.protocol.evidence import Evidence
from graphx.protocol.values import Failure


def advance(engine: Engine, instance: Instance) -> None:
    if instance.ended:
        return
    engine.advancing = instance
    try:
        _advance(engine, instance)
    except Unanswered:
        pass
    except GraphXError as error:
        blame(engine, instance, error)


def blame(engine: Engine, instance: Instance, error: GraphXError) -> None:
    """Fail a node whose keys turned out wrong. A fault of the store is no fault of the node."""
    if isinstance(error, StoreError) or instance.path in engine.records.attempt_of:
        raise error
    fail(engine, instance, error.failure, KINDS[instance.kind].value_so_far(instance) or None)


def _advance(engine: Engine, instance: Instance) -> None:
    status, cancelling = instance.status, engine.run.state.cancelling
    if attempt := engine.records.attempt_of.get(instance.path):
        if cancelling:
            attempts.stop(engine, attempt, "cancel")
        elif engine.run.state.paused:
            talking.hold_limited(engine, attempt)
        attempts.advance(engine, attempt)
        if attempt.status == "waiting" and attempt.id not in engine.host.busy:
            talking.advance(engine, attempt)
    elif instance.state.is_resolved:
        checks.apply_resolution(engine, instance)
    elif (
        status == "running"
        and instance.node.body
        and (checkout_of(instance) or not KINDS[instance.kind].executes)
    ):
        _advance_block(engine, instance)
    elif instance.path in engine.host.busy or (
        instance.kind == "merge" and batches.is_landing(engine, instance)
    ):
        pass
    elif cancelling and status == "pending":
        skip(engine, instance, "the run was cancelled")
    elif cancelling:
        end(engine, instance, "cancelled")
    elif instance.scope.failed and _is_new_work(engine, instance):
        skip(engine, instance, "another node failed")
    elif status == "pending":
        _begin(engine, instance)
    elif status == "running" and instance in engine.schedule.executing:
        guards.execute(engine, instance)
    elif status == "sleeping" and (instance.state.wake_at or 0) > engine.records.now:
        engine.schedule.wake_at(instance.path, instance.state.wake_at or 0)
    elif not instance.attention or status == "queued":
        _ask_to_run(engine, instance)


def _advance_block(engine: Engine, block: Instance) -> None:
    match name := BLOCKS[block.kind].name:
        case "machine":
            advance_machine(engine, block)
        case "loop":
            advance_loop(engine, block)
        case "map":
            advance_map(engine, block)
        case "workflow":
            advance_workflow(engine, block)
        case "worktree":
            advance_worktree(engine, block)
        case _:
            assert_never(name)


def _is_new_work(engine: Engine, instance: Instance) -> bool:
    unstarted = instance.status in ("pending", "queued", "waiting") and not instance.attempts
    return unstarted and not runs_always(instance) and not settled_by(engine, instance)


def _begin(engine: Engine, instance: Instance) -> None:
    if engine.records.earlier:
        keeping.inherit(engine, instance)
    if verdict := reason_to_skip(instance):
        return pass_over(engine, instance, verdict)
    if "protect" in params_of(instance):
        # A malformed glob fails the node now, not once its work is done.
        protected(instance, ())
    if KINDS[instance.kind].executes:
        if not _ends_unrun(engine, instance):
            _ask_to_run(engine, instance)
    elif instance.kind in BLOCKS:
        engine.move(instance, "running")
        _advance_block(engine, instance)
    else:
        _begin_deciding(engine, instance)


def _begin_deciding(engine: Engine, instance: Instance) -> None:
    params = params_of(instance)
    match name := DECIDING[instance.kind].name:
        case "gate":
            _decide_gate(engine, instance, truth(params["condition"], "condition"))
        case "approval" | "terminal" if _ends_unrun(engine, instance):
            pass
        case "terminal" if not (claims_of(engine, instance) or engine.run.state.shipped_old):
            succeed(engine, instance, params.get("output", {}))
        case "approval" | "terminal":
            _ask_to_run(engine, instance)
        case _:
            assert_never(name)


def _ends_unrun(engine: Engine, instance: Instance) -> bool:
    """End a node that a rerun settles, or whose checks were switched off. False if it is to run."""
    if instance.node.closing:
        # Its terminal has seen to lost guards. It does only what is still to do, so a rerun need not keep it.
        return False
    if engine.run.state.rerun_of and keeping.settle(engine, instance):
        return True
    if is_guarded(instance) and (why := unguarded_step(engine, instance)):
        fail(engine, instance, Failure("unguarded", why))
        return True
    return False


def _decide_gate(engine: Engine, gate: Instance, passed: bool) -> None:
    if not passed:
        engine.records.add_evidence(
            Evidence(gate.path, "gate", "failed", gate.scope.site.place.root, None, engine.records.stamp)
        )
    succeed(engine, gate, {}, passed)


def _ask_to_run(engine: Engine, instance: Instance) -> None:
    if instance.status == "waiting" and guards.awaits_approval(engine, instance):
        return
    if not settled_by(engine, instance):
        enqueue(engine, instance)
        return
    # A settlement runs under the lease that it settles: outside the queue, the budget and `maxParallel`.
    if instance.status != "running":
        engine.move(instance, "running")
    attempts.reserve(engine, instance, instance, instance.scope.site.place.root)
