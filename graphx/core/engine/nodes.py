"""The next step for one instance, by its status. Calling this when there is none is harmless."""

from collections.abc import Callable

from graphx.core.engine import attempts, evidence
from graphx.core.engine.admission import claims_of, enqueue
from graphx.core.engine.blocks import (
    advance_loop,
    advance_map,
    advance_workflow,
    advance_worktree,
    value_so_far,
)
from graphx.core.engine.jobs import source_of
from graphx.core.engine.lifecycle import end, fail, settled_by, skip, succeed
from graphx.core.engine.machines import advance_machine
from graphx.core.engine.messages import Measure
from graphx.core.engine.params import params_of, protected, truth
from graphx.core.engine.records import Instance, Need
from graphx.core.engine.state import RunState
from graphx.core.engine.waits import reason_to_skip, runs_always
from graphx.core.expressions.evaluate import as_text
from graphx.protocol.errors import GraphXError

_BLOCKS: dict[str, Callable[[RunState, Instance], None]] = {
    "loop": advance_loop,
    "map": advance_map,
    "machine": advance_machine,
    "workflow": advance_workflow,
    "worktree": advance_worktree,
}


def advance(state: RunState, instance: Instance) -> None:
    if instance.ended:
        return
    try:
        _advance(state, instance)
    except GraphXError as error:
        blame(state, instance, error)


def blame(state: RunState, instance: Instance, error: GraphXError) -> None:
    """Fail a node whose keys turned out wrong. A fault of the store is no fault of the node."""
    if type(error) is not GraphXError or instance.path in state.attempt_of:
        raise error
    fail(state, instance, error.failure, value_so_far(instance) or None)


def _advance(state: RunState, instance: Instance) -> None:
    status, cancelling = instance.status, state.run.memo.cancelling
    if attempt := state.attempt_of.get(instance.path):
        if cancelling:
            attempts.stop(state, attempt, "cancel")
        attempts.drive(state, attempt)
    elif (
        status == "running" and instance.kind in _BLOCKS and (instance.kind != "worktree" or instance.memo.site)
    ):
        _BLOCKS[instance.kind](state, instance)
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
    elif status == "running" and instance in state.executing:
        _execute(state, instance)
    elif status == "sleeping" and (instance.memo.wake_at or 0) > state.now:
        state.wake_at(instance.path, instance.memo.wake_at or 0)
    elif not instance.need or status == "queued":
        _ask_to_run(state, instance)


def _is_new_work(state: RunState, instance: Instance) -> bool:
    unstarted = instance.status in ("pending", "queued", "waiting") and not instance.attempts
    return unstarted and not runs_always(instance) and not settled_by(state, instance)


def _begin(state: RunState, instance: Instance) -> None:
    if verdict := reason_to_skip(instance):
        return skip(state, instance, verdict.reason, switched_off=verdict.switched_off)
    params, kind = params_of(instance), instance.kind
    if "protect" in params:
        # A malformed glob fails the node now, not once its work is done.
        protected(instance, ())
    if kind == "gate":
        succeed(state, instance, {}, truth(params["condition"], "condition"))
    elif kind in _BLOCKS and kind != "worktree":
        state.move(instance, "running")
        _BLOCKS[kind](state, instance)
    elif kind == "terminal" and not claims_of(state, instance):
        succeed(state, instance, params.get("output", {}))
    else:
        _ask_to_run(state, instance)


def _ask_to_run(state: RunState, instance: Instance) -> None:
    if instance.status == "waiting" and any(each.need for each, _ in evidence.approvals_for(instance)):
        return
    if not settled_by(state, instance):
        enqueue(state, instance)
        return
    # A settlement runs under the lease that it settles: outside the queue, the budget and `maxParallel`.
    if instance.status != "running":
        state.move(instance, "running")
    attempts.reserve(state, instance, instance, instance.scope.site.place.root)


def _execute(state: RunState, instance: Instance) -> None:
    """An admitted node goes ahead, once it has seen the revisions that it needs and its evidence holds."""
    own, tip = instance.scope.site.place.root, None
    if instance.kind == "approval" or evidence.relies_on_evidence(instance):
        if not _survey(state, instance):
            return None
        assert instance.seen is not None
        if instance.kind == "approval":
            return _ask(state, instance)
        if not _evidence_holds(state, instance):
            return None
        if instance.kind == "terminal":
            return succeed(state, instance, params_of(instance).get("output", {}))
        if instance.kind == "merge":
            tip = instance.seen[source_of(instance).place.root].tree
    attempts.reserve(state, instance, instance, own, tip)


def _survey(state: RunState, instance: Instance) -> bool:
    """Whether the node has the present revision of each workspace that it holds. If not, order them."""
    if instance.seen is None:
        roots = [lease.workspace for lease in state.leases().of(instance.path) if lease.mode != "agent"]
        if not all(root in state.fresh for root in roots):
            state.hosting.busy[instance.path] = None
            state.changes.orders.append(Measure(instance.path, tuple(state.site(root).place for root in roots)))
            return False
        instance.seen = {root: state.fresh[root] for root in roots}
    return True


def _ask(state: RunState, approval: Instance) -> None:
    approval.memo.about = {root: revision.tree for root, revision in (approval.seen or {}).items()}
    approval.memo.prompt = as_text(params_of(approval).get("prompt", f"Approve {approval.path}?"))
    state.release(approval)
    state.move(approval, "waiting", approval.memo.prompt)
    state.set_need(approval, Need("approval", approval.memo.prompt))


def _evidence_holds(state: RunState, instance: Instance) -> bool:
    """Verifiers come first, so that nobody is asked to approve a tree that fails."""
    seen = instance.seen
    assert seen is not None
    for verifier, root in evidence.verifiers_for(state, instance):
        if seen[root].tree not in verifier.memo.holds:
            attempts.reserve(state, verifier, instance, root)
            return False
    approvals = evidence.approvals_for(instance)
    for approval, root in approvals:
        if approval.memo.withdrawn and not approval.need:
            evidence.fail_stale(state, instance, approval.path, "it was rejected when asked again")
            return False
        if (approval.memo.about or {}).get(root) != seen[root].tree:
            evidence.ask_again(state, approval, root, seen[root].tree)
    if asked := [approval.path for approval, _ in approvals if approval.need]:
        state.release(instance)
        state.move(instance, "waiting", f"waiting for {', '.join(asked)} to be approved again")
    return not asked
