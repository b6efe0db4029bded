"""The next step for one instance, by its status. Calling this when there is none is harmless."""

from collections.abc import Callable

from graphx.core.engine import attempts, checks, guards, keeping, present
from graphx.core.engine.admission import claims_of, enqueue
from graphx.core.engine.blocks import advance_loop, advance_map, advance_workflow, advance_worktree
from graphx.core.engine.calls import Unanswered
from graphx.core.engine.lifecycle import end, fail, settled_by, skip, succeed
from graphx.core.engine.machines import advance_machine
from graphx.core.engine.params import params_of, protected, truth
from graphx.core.engine.records import Instance
from graphx.core.engine.reliance import is_guarded
from graphx.core.engine.skipping import pass_over, reason_to_skip, runs_always, unguarded_step
from graphx.core.engine.state import RunState
from graphx.core.kinds import KINDS
from graphx.core.kinds.worktree import checkout_of
from graphx.protocol.errors import GraphXError, StoreError
from graphx.protocol.evidence import Evidence
from graphx.protocol.keys import Kind
from graphx.protocol.values import Failure

BLOCK_RULES: dict[Kind, Callable[[RunState, Instance], None]] = {
    "loop": advance_loop,
    "map": advance_map,
    "machine": advance_machine,
    "workflow": advance_workflow,
    "worktree": advance_worktree,
}


def advance(state: RunState, instance: Instance) -> None:
    if instance.ended:
        return
    state.advancing = instance
    try:
        _advance(state, instance)
    except Unanswered:
        pass
    except GraphXError as error:
        blame(state, instance, error)


def blame(state: RunState, instance: Instance, error: GraphXError) -> None:
    """Fail a node whose keys turned out wrong. A fault of the store is no fault of the node."""
    if isinstance(error, StoreError) or instance.path in state.records.attempt_of:
        raise error
    fail(state, instance, error.failure, KINDS[instance.kind].value_so_far(instance) or None)


def _advance(state: RunState, instance: Instance) -> None:
    status, cancelling = instance.status, state.run.memo.cancelling
    if attempt := state.records.attempt_of.get(instance.path):
        if cancelling:
            attempts.stop(state, attempt, "cancel")
        if attempt.path != instance.path and attempt.task is None:
            # An earlier host had this check look again.
            present.prepare_to_look_again(state, state.records.instances[attempt.path])
        attempts.drive(state, attempt)
    elif instance.memo.is_resolved:
        checks.apply_resolution(state, instance)
    elif (
        status == "running"
        and instance.node.body
        and (checkout_of(instance) or not KINDS[instance.kind].executes)
    ):
        BLOCK_RULES[instance.kind](state, instance)
    elif instance.path in state.hosting.busy:
        pass
    elif cancelling and status == "pending":
        skip(state, instance, "the run was cancelled")
    elif cancelling:
        end(state, instance, "cancelled")
    elif instance.scope.failed and _is_new_work(state, instance):
        skip(state, instance, "another node failed")
    elif status == "pending":
        _begin(state, instance)
    elif status == "running" and instance in state.schedule.executing:
        guards.execute(state, instance)
    elif status == "sleeping" and (instance.memo.wake_at or 0) > state.records.now:
        state.schedule.wake_at(instance.path, instance.memo.wake_at or 0)
    elif not instance.need or status == "queued":
        _ask_to_run(state, instance)


def _is_new_work(state: RunState, instance: Instance) -> bool:
    unstarted = instance.status in ("pending", "queued", "waiting") and not instance.attempts
    return unstarted and not runs_always(instance) and not settled_by(state, instance)


def _begin(state: RunState, instance: Instance) -> None:
    if state.records.earlier:
        keeping.inherit(state, instance)
    if verdict := reason_to_skip(instance):
        return pass_over(state, instance, verdict)
    params, kind = params_of(instance), instance.kind
    if "protect" in params:
        # A malformed glob fails the node now, not once its work is done.
        protected(instance, ())
    if kind == "gate":
        _decide_gate(state, instance, truth(params["condition"], "condition"))
    elif instance.node.body and not KINDS[kind].executes:
        state.move(instance, "running")
        BLOCK_RULES[kind](state, instance)
    elif state.run.memo.rerun_of and keeping.settle(state, instance):
        pass
    elif is_guarded(instance) and (why := unguarded_step(state, instance)):
        fail(state, instance, Failure("unguarded", why))
    elif kind == "terminal" and not claims_of(state, instance):
        succeed(state, instance, params.get("output", {}))
    else:
        _ask_to_run(state, instance)


def _decide_gate(state: RunState, gate: Instance, passed: bool) -> None:
    if not passed:
        state.records.add_evidence(
            Evidence(gate.path, "gate", "failed", gate.scope.site.place.root, None, state.records.stamp)
        )
    succeed(state, gate, {}, passed)


def _ask_to_run(state: RunState, instance: Instance) -> None:
    if instance.status == "waiting" and guards.awaits_approval(state, instance):
        return
    if not settled_by(state, instance):
        enqueue(state, instance)
        return
    # A settlement runs under the lease that it settles: outside the queue, the budget and `maxParallel`.
    if instance.status != "running":
        state.move(instance, "running")
    attempts.reserve(state, instance, instance, instance.scope.site.place.root)
