"""What follows when a turn has ended: a result, another turn, another attempt, or a call for a person."""

from graphx.core.engine import attempts, evidence
from graphx.core.engine.jobs import source_of, task_of
from graphx.core.engine.lifecycle import end, fail, settled_by, succeed
from graphx.core.engine.messages import Ended
from graphx.core.engine.records import Attempt, Edit, Instance, Need, Site
from graphx.core.engine.results import Result, result_of, trespass, with_cleanup
from graphx.core.engine.retries import retry_after
from graphx.core.engine.state import RunState, timestamp
from graphx.protocol import limits
from graphx.protocol.execution import Answered, Ending, Limited, Lost, NeverStarted, Stopped
from graphx.protocol.limits import LOSSES, REPAIRS
from graphx.protocol.statuses import AttemptStatus, AttentionKind
from graphx.protocol.tasks import CheckoutTask
from graphx.protocol.values import NO_USAGE, Failure, JsonObject
from graphx.protocol.workspace import Revision

# The first and the longest wait for a limit that names no reset.
_LIMIT_WAITS = (15.0, 900.0)


def conclude(state: RunState, attempt: Attempt, ended: Ended) -> None:
    instance, owner = state.instances[attempt.path], state.instances[attempt.owner]
    _account(state, attempt, ended)
    if attempt.status == "ambiguous":
        return _apply_choice(state, attempt, ended)

    ending, stop = ended.ending, attempt.memo.stop
    worked = attempt.status in ("active", "limited") and not (
        isinstance(ending, NeverStarted) and _is_unused(attempt)
    )
    if stop and isinstance(ending, Lost | NeverStarted | Limited):
        ending = Stopped()
    if worked and (doubt := _doubt(attempt, ended, ending)):
        return _hold(state, attempt, doubt)
    if stop == "cancel" and (not worked or isinstance(ending, Stopped) or state.hosting.missing_secrets):
        return _cancel(state, attempt, ending)
    if stop == "lease_lost" or isinstance(ending, Lost):
        return _lose(
            state, attempt, ending.reason if isinstance(ending, Lost) else "another run took the workspace"
        )
    if isinstance(ending, NeverStarted):
        return _start_again(state, attempt)

    failure = ended.fault or trespass(instance, attempt, ended)
    if isinstance(ending, Limited) and not failure:
        return _wait_for_limit(state, attempt, ending)
    log_path = f"{state.hosting.files}/{attempt.serial}.log"
    result = Result(failure=failure) if failure else result_of(instance, attempt, ending, log_path)
    if result.failure is None:
        state.move_attempt(attempt, "succeeded")
        _accept(state, instance, owner, attempt, result)
    elif isinstance(ending, Answered) and not failure and not stop and attempt.memo.repairs < REPAIRS:
        _ask_for_repair(state, attempt, result.failure)
    else:
        reject(state, attempt, result)


def _account(state: RunState, attempt: Attempt, ended: Ended) -> None:
    if ended.after:
        attempt.after = ended.after
        state.observe(attempt.workspace, ended.after, explained=attempt.side_effect != "none")
        instance, before = state.instances[attempt.path], attempt.before
        if (
            attempt.side_effect == "workspaceMutation"
            and before
            and (instance.memo.edit or before != ended.after)
        ):
            first = instance.memo.edit.before if instance.memo.edit else before.tree
            instance.memo.edit = Edit(attempt.workspace, first, ended.after.tree, state.now)
            state.touch(instance)
    if ended.usage != NO_USAGE:
        attempt.usage += ended.usage
        state.run.usage += ended.usage
        state.touch_run()
    state.touch_attempt(attempt)


def _is_unused(attempt: Attempt) -> bool:
    return not attempt.memo.repairs and not attempt.memo.limits


def _doubt(attempt: Attempt, ended: Ended, ending: Ending) -> str | None:
    """Why nobody can tell what the attempt did, or will yet do, to the world."""
    if not ended.quiescent and attempts.uses_workspace(attempt.kind, attempt.side_effect):
        return "it could not be stopped and may still be running"
    if attempt.side_effect == "none":
        return None
    if ended.fault and ended.fault.code != "workspace_missing":
        return f"its result could not be recorded: {ended.fault.message}"
    if isinstance(ending, Lost):
        return f"it was lost partway: {ending.reason}"
    if isinstance(ending, Stopped) and (attempt.memo.ticket or attempt.side_effect == "external"):
        cause = "timed out" if attempt.memo.stop == "timeout" else "was cancelled"
        return f"it {cause}, and " + (
            f"only you can stop its task {attempt.handle}" if attempt.memo.ticket else "may have had its effect"
        )
    return None


def _hold(state: RunState, attempt: Attempt, doubt: str) -> None:
    owner = state.instances[attempt.owner]
    attempt.error = Failure("ambiguous", doubt)
    state.move_attempt(attempt, "ambiguous", doubt)
    state.move(owner, "ambiguous", doubt)
    state.release(owner, "agent")
    owner.memo.choice = None
    message = (
        f"{attempt.path} is ambiguous: {doubt}. It keeps its lease and will not run again unless you say so."
    )
    state.set_need(owner, Need("ambiguous", message))


def _apply_choice(state: RunState, attempt: Attempt, ended: Ended) -> None:
    """Carry out `resolve`, now that the old execution has been stopped and the tree restored or measured."""
    owner = state.instances[attempt.owner]
    choice = owner.memo.choice
    assert choice
    refusal = None if ended.quiescent else "a process of it is still running"
    if ended.fault and choice.action == "restore":
        refusal = ended.fault.message
    if refusal:
        owner.memo.choice = None
        return state.set_need(owner, Need("ambiguous", f"{attempt.path} is still ambiguous: {refusal}"))
    state.move_attempt(attempt, "resolved", choice.action)
    if choice.action == "fail":
        fail(state, owner, Failure("resolved", "a person resolved it as failed"))
    elif choice.action == "accept" and attempt.path == attempt.owner:
        _accept(state, owner, owner, attempt, Result(choice.output or {}))
    else:
        # It keeps its lease, so that nothing comes between the half-done work and the next attempt.
        state.move(owner, "running")
        state.agenda.append(owner)


def _close(state: RunState, attempt: Attempt, status: AttemptStatus, failure: Failure) -> Instance:
    attempt.error = failure
    state.move_attempt(attempt, status, failure.message)
    owner = state.instances[attempt.owner]
    state.release(owner, "agent")
    return owner


def _cancel(state: RunState, attempt: Attempt, ending: Ending) -> None:
    failure = with_cleanup(attempt.kind, Failure("cancelled", "the run was cancelled"), ending)
    end(state, _close(state, attempt, "cancelled", failure), "cancelled")


def _lose(state: RunState, attempt: Attempt, reason: str) -> None:
    """A lost reader runs again and spends no attempt."""
    owner = state.instances[attempt.owner]
    owner.memo.losses += 1
    if owner.memo.losses > LOSSES:
        return reject(state, attempt, Result(failure=Failure("lost", f"it was lost again and again: {reason}")))
    _close(state, attempt, "lost", Failure("lost", reason))
    _go_again(state, owner)


def _go_again(state: RunState, owner: Instance) -> None:
    owner.seen = None
    state.executing.discard(owner)
    state.touch(owner)
    state.agenda.append(owner)


def _start_again(state: RunState, attempt: Attempt) -> None:
    if not _is_unused(attempt):
        return attempts.next_turn(state, attempt, "the last turn never started")
    if evidence.relies_on_evidence(state.instances[attempt.owner]):
        return look_again(state, attempt, "it never started")
    attempt.memo.turn += 1
    state.move_attempt(attempt, "reserved", "it never started")
    attempts.drive(state, attempt)


def outdated(state: RunState, attempt: Attempt, before: Revision | None) -> bool:
    """Whether an attempt that relies on evidence is about to start on a tree that was not checked for it."""
    owner = state.instances[attempt.owner]
    if before is None or not evidence.relies_on_evidence(owner):
        return False
    if not evidence.verifiers_for(state, owner) and not evidence.approvals_for(owner):
        return False
    return owner.seen is None or owner.seen[attempt.workspace].tree != before.tree


def look_again(state: RunState, attempt: Attempt, why: str) -> None:
    """Drop an attempt that did nothing, so that its node looks at its evidence afresh."""
    owner = _close(state, attempt, "lost", Failure("lost", why))
    owner.memo.restore = None
    _go_again(state, owner)


def _wait_for_limit(state: RunState, attempt: Attempt, limited: Limited) -> None:
    memo, owner = attempt.memo, state.instances[attempt.owner]
    assert memo.deadline is not None
    first, longest = _LIMIT_WAITS
    wake_at = state.now + min(first * 2.0 ** min(memo.limits, 9), longest)
    if limited.reset_at is not None and limited.reset_at > memo.issued_at:
        wake_at = min(max(limited.reset_at, state.now + 1), state.now + limits.DURATION_SECONDS)
    memo.wake_at, memo.time_left = wake_at, max(memo.deadline - state.now, 1.0)
    memo.limits += 1
    if not memo.repairs:
        memo.follow_up = (
            f"A usage limit interrupted you. See what is done, and finish the task:\n\n{attempt.input}"
        )
    owner.reason = f"waiting until {timestamp(wake_at)} for a limit to reset: {limited.message}"
    state.touch(owner)
    state.move_attempt(attempt, "limited", owner.reason)
    attempts.drive(state, attempt)


def _ask_for_repair(state: RunState, attempt: Attempt, failure: Failure) -> None:
    attempt.memo.repairs += 1
    attempt.memo.follow_up = (
        f"Your answer was not accepted: {failure.message}\n\n"
        "Do no more work and change no files. Answer again, with only the corrected JSON object."
    )
    attempts.next_turn(state, attempt, f"repair: {failure.message}")


def _accept(state: RunState, instance: Instance, owner: Instance, attempt: Attempt, result: Result) -> None:
    assert result.value is not None
    before, after = attempt.before, attempt.after
    if owner is not instance:
        assert before
        if not result.passed:
            return evidence.fail_stale(state, owner, instance.path, _no_longer_passes(result.value))
        evidence.record_pass(state, owner, instance, attempt.workspace, before.tree)
        owner.seen = None
        state.agenda.append(owner)
        return None
    if instance.kind == "worktree":
        task = task_of(state, attempt)
        assert before and isinstance(task, CheckoutTask)
        instance.memo.site = Site(task.worktree, before.tree, before.tree)
        state.worktrees[task.worktree.root] = instance
        state.release(instance)
        return _go_again(state, instance)
    if instance.kind == "verifier" and result.passed and before:
        instance.memo.holds = (before.tree,)
    elif instance.kind == "merge" and before and after:
        source = source_of(instance)
        source.merged = attempt.memo.tip
        state.touch(state.worktrees[source.place.root])
        evidence.carry_approvals(state, instance, before.tree, after.tree)
    elif instance.kind == "agent":
        state.release(instance, "agent")
    instance.memo.spent += 1
    return succeed(state, instance, result.value, result.passed)


def _no_longer_passes(verdict: JsonObject) -> str:
    how = "timed out" if verdict["timedOut"] else f"exit code {verdict['exitCode']}"
    log = verdict["log"][-500:].strip()
    return f"it no longer does ({how})" + (f":\n{log}" if log else "")


def reject(state: RunState, attempt: Attempt, result: Result) -> None:
    """A failed attempt: try again, or fail the node. Where a verdict is owed, block instead of failing."""
    failure = result.failure
    assert failure
    instance, owner = state.instances[attempt.path], _close(state, attempt, "failed", failure)
    if state.run.memo.cancelling:
        return end(state, owner, "cancelled")
    disturbed = instance.kind == "verifier" and failure.code == "undeclared_mutation"
    if owner is not instance:
        if disturbed:
            return block(state, owner, "stale_evidence", f"the files changed while {instance.path} ran again")
        owner.memo.unproven = (instance.path, attempt.workspace, attempt.before.tree if attempt.before else "")
        return block(state, owner, "no_verdict", f"{instance.path} gave no verdict: {failure.message}")
    if disturbed and not instance.memo.disturbed:
        instance.memo.disturbed = True
        return _go_again(state, instance)

    instance.memo.spent += 1
    if retry := retry_after(instance, attempt, failure):
        instance.error, instance.memo.wake_at = failure, state.now + retry.delay
        # Between a failure and its restore, nobody else may change the tree.
        instance.memo.restore = retry.restore
        if not retry.restore:
            state.release(instance)
        state.move(
            instance, "sleeping", f"attempt {attempt.number + 1} in {retry.delay:.3g}s: {failure.message}"
        )
        state.agenda.append(instance)
    elif (target := settled_by(state, instance)) and failure.code != "workspace_missing":
        block(
            state,
            instance,
            "no_verdict",
            f"it gave no verdict, so {target.path} keeps its lease: {failure.message}",
        )
    else:
        fail(state, instance, failure, result.value)


def block(state: RunState, instance: Instance, kind: AttentionKind, why: str) -> None:
    state.release(instance)
    state.move(instance, "blocked", why)
    state.set_need(instance, Need(kind, f"{instance.path} is blocked: {why}"))
