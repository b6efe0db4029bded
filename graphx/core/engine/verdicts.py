"""What follows when a turn has ended: a result, another turn, another attempt, or a call for a person."""

from graphx.core.engine import (
    accounting,
    attempts,
    batches,
    blocks,
    checks,
    doubts,
    interrupting,
    limited,
    merges,
    set_ups,
    shipping,
    talking,
)
from graphx.core.engine.engine import Engine
from graphx.core.engine.jobs import job_for
from graphx.core.engine.lifecycle import end, fail, go_again, hold_up, settled_by, succeed
from graphx.core.engine.messages import Ended
from graphx.core.engine.notes import AttentionRequest
from graphx.core.engine.params import protected
from graphx.core.engine.records import Attempt, Instance
from graphx.core.engine.reliance import is_guarded, reliance_of
from graphx.core.engine.results import has_undone, result_of, trespass
from graphx.core.engine.retries import is_named_for_retry, retry_after, would_repeat_killed_work
from graphx.core.kinds import EXECUTING, KINDS
from graphx.core.kinds.base import Result
from graphx.core.kinds.closing import after_step
from graphx.core.kinds.merge import source_of
from graphx.protocol.execution import Answered, Ending, Exited, Limited, Lost, NeverStarted, Stopped
from graphx.protocol.limits import LOSSES, REPAIRS
from graphx.protocol.providers import PROVIDERS
from graphx.protocol.statuses import AttemptStatus
from graphx.protocol.values import Failure
from graphx.protocol.workspace import Revision, describe_paths


def conclude(engine: Engine, attempt: Attempt, ended: Ended) -> None:
    instance, owner = engine.records.instances[attempt.path], engine.records.instances[attempt.owner]
    accounting.account(engine, attempt, ended)
    if attempt.status == "ambiguous":
        return _apply_choice(engine, attempt, ended)

    # A turn that ended by itself meanwhile, or was lost, is judged as if no budget had come into it.
    if is_interrupted := attempt.state.stop == "budget":
        attempt.state.stop = None
    ending, stop = ended.ending, attempt.state.stop
    worked = attempt.status in ("active", "limited") and not (
        isinstance(ending, NeverStarted) and _is_unused(attempt)
    )
    is_interim = isinstance(ending, Answered) and talking.has_more_to_come(instance, attempt, ended)
    if stop and (is_interim or isinstance(ending, Lost | NeverStarted | Limited)):
        ending = Stopped()
    if worked and (doubt := _ambiguity(instance, attempt, ended, ending)):
        return _hold(engine, attempt, doubt)
    if stop == "cancel" and (not worked or isinstance(ending, Stopped) or engine.host.missing_secrets):
        return _cancel(engine, attempt, ending)
    if stop == "unanswered":
        failure = Failure("unanswered", "it asked a question, and nobody answered in time")
        return reject(engine, attempt, Result(failure=failure))
    if stop == "lease_lost" or isinstance(ending, Lost):
        return _lose(
            engine, attempt, ending.reason if isinstance(ending, Lost) else "another run took the workspace"
        )
    if KINDS[attempt.kind].is_agent:
        talking.stop_clock(engine, attempt, ended)
    if isinstance(ending, NeverStarted):
        return _start_again(engine, attempt)

    if ended.fault:
        return reject(engine, attempt, Result(failure=ended.fault))
    if failure := trespass(instance, attempt, ended):
        return _trespassed(engine, attempt, ended, failure)
    if ended.question and not stop and isinstance(ending, Answered | Limited | Stopped):
        return talking.ask(engine, attempt, ended.question)
    if is_interrupted and isinstance(ending, Stopped):
        if not interrupting.can_go_on(attempt, was_sent=ended.was_sent):
            return look_again(engine, attempt, interrupting.WHY)
        return interrupting.set_aside(engine, attempt, was_sent=ended.was_sent)
    if isinstance(ending, Limited):
        failure = limited.wait(engine, attempt, ending, was_sent=ended.was_sent)
        return reject(engine, attempt, Result(failure=failure)) if failure else None
    if is_interim and not stop:
        return talking.hear_out(engine, attempt, ended.owes_reply)
    log_path = f"{engine.host.files}/{attempt.serial}.log"
    result = result_of(instance, attempt, ending, log_path)
    if result.failure or not result.passed or owner is not instance:
        attempt.state.value = result.value
    if doubts.puts_off(engine, attempt, result, ended.reads):
        return None
    if result.passed and _missed_old_output(attempt, ended) and not (result.failure or stop):
        return look_again(engine, attempt, "no host saw whether it opened old output")
    if not result.passed and not result.failure and checks.is_for_batch(engine, attempt):
        engine.move_attempt(attempt, "succeeded")
        batches.break_up(engine, owner, said_no=True)
    elif result.failure is None:
        if result.passed or not _tries_again(engine, attempt, result):
            engine.move_attempt(attempt, "succeeded")
            _accept(engine, instance, owner, attempt, result)
    elif instance.is_set_up and owner.kind == "verifier" and isinstance(ending, Exited) and not stop:
        set_ups.say_no(engine, _close(engine, attempt, "failed", result.failure), attempt, ending, log_path)
    elif isinstance(ending, Answered) and not stop and attempt.state.repairs < REPAIRS:
        _ask_for_repair(engine, attempt, result.failure)
    else:
        reject(engine, attempt, result)


def _missed_old_output(attempt: Attempt, ended: Ended) -> bool:
    return attempt.kind == "verifier" and bool(ended.old_output and ended.old_output.is_unseen)


def _is_unused(attempt: Attempt) -> bool:
    return attempt.state.follow_up is None


def _ambiguity(instance: Instance, attempt: Attempt, ended: Ended, ending: Ending) -> str | None:
    """Why nobody can tell what the attempt did, or will yet do, to the world."""
    if not ended.quiescent and KINDS[attempt.kind].uses_workspace(attempt.side_effect):
        return "it could not be stopped and may still be running"
    if attempt.side_effect == "none":
        return None
    if ended.fault and ended.fault.code != "workspace_missing":
        return f"its result could not be recorded: {ended.fault.message}"
    if isinstance(ending, Lost):
        return f"it was lost partway: {ending.reason}"
    if isinstance(ending, Exited) and would_repeat_killed_work(instance, attempt, ending.code):
        return f"exit code {ending.code} says that a program of it was killed partway"
    if isinstance(ending, Stopped) and (attempt.state.ticket or attempt.side_effect == "external"):
        cause = "timed out" if attempt.state.stop in ("timeout", "idle") else "was cancelled"
        return f"it {cause}, and " + (
            f"only you can stop its task {attempt.handle}"
            if attempt.state.ticket
            else "may have had its effect"
        )
    return None


def _hold(engine: Engine, attempt: Attempt, doubt: str) -> None:
    owner = engine.records.instances[attempt.owner]
    attempt.error, attempt.state.torn = Failure("ambiguous", doubt), attempt.after and attempt.after.tree
    engine.move_attempt(attempt, "ambiguous", doubt)
    engine.move(owner, "ambiguous", doubt)
    engine.release(owner, "agent")
    message = (
        f"{attempt.path} is ambiguous: {doubt}. It keeps its lease and will not run again unless you say so."
    )
    if riders := [each.path for each in batches.riders_of(engine, attempt.state.staged)]:
        message += f" It was also landing {describe_paths(riders)}."
    engine.records.set_attention(owner, AttentionRequest("ambiguous", message, attempt=attempt.id))


def _apply_choice(engine: Engine, attempt: Attempt, ended: Ended) -> None:
    """Carry out `resolve`, now that the old execution has been stopped and the tree restored or measured."""
    owner = engine.records.instances[attempt.owner]
    choice = owner.state.choice
    assert choice
    refusal = None if ended.quiescent else "a process of it is still running"
    if ended.fault and (choice.action == "restore" or ended.fault.code == "files_changed"):
        refusal = ended.fault.message
    if choice.action == "accept" and merges.owes_commit(attempt):
        refusal = refusal or "its commit was not made; make that yourself and accept again, or retry"
    if refusal:
        owner.state.choice = None
        message = f"{attempt.path} is still ambiguous: {refusal}"
        return engine.records.set_attention(owner, AttentionRequest("ambiguous", message, attempt=attempt.id))
    engine.move_attempt(attempt, "resolved", choice.action)
    if choice.action == "fail":
        fail(engine, owner, Failure("resolved", "a person resolved it as failed"))
    elif choice.action == "accept" and attempt.path == attempt.owner and not attempt.is_staging:
        _accept(engine, owner, owner, attempt, Result(choice.output or {}))
    else:
        # It keeps its lease, so that nothing comes between the half-done work and the next attempt.
        engine.move(owner, "running")
        engine.schedule.agenda.append(owner)


def _close(engine: Engine, attempt: Attempt, status: AttemptStatus, failure: Failure) -> Instance:
    attempt.error = failure
    engine.move_attempt(attempt, status, failure.message)
    owner = engine.records.instances[attempt.owner]
    engine.release(owner, "agent")
    return owner


def _cancel(engine: Engine, attempt: Attempt, ending: Ending) -> None:
    failure = EXECUTING[attempt.kind].stop_failure(Failure("cancelled", "the run was cancelled"), ending)
    talking.withdraw_question(engine, attempt)
    end(engine, _close(engine, attempt, "cancelled", failure), "cancelled")


def _lose(engine: Engine, attempt: Attempt, reason: str) -> None:
    """A lost reader runs again and spends no attempt."""
    owner = engine.records.instances[attempt.owner]
    owner.state.losses += 1
    if owner.state.losses > LOSSES:
        return reject(
            engine, attempt, Result(failure=Failure("lost", f"it was lost again and again: {reason}"))
        )
    _close(engine, attempt, "lost", Failure("lost", reason))
    go_again(engine, owner)


def _start_again(engine: Engine, attempt: Attempt) -> None:
    if not _is_unused(attempt):
        return attempts.next_turn(engine, attempt, "the last turn never started")
    if is_guarded(engine.records.instances[attempt.owner]):
        return look_again(engine, attempt, "it never started")
    attempt.state.turn += 1
    if (provider := PROVIDERS.get(attempt.state.provider or "")) and not provider.keeps_unused_thread:
        attempt.handle = None
    engine.move_attempt(attempt, "reserved", "it never started")
    attempts.drive(engine, attempt)


def outdated(engine: Engine, attempt: Attempt, before: Revision | None) -> bool:
    """Whether an attempt that relies on evidence is about to start on a tree that was not checked for it."""
    owner = engine.records.instances[attempt.owner]
    if before is None or attempt.path != owner.path or not is_guarded(owner):
        return False
    if not reliance_of(engine, owner).roots:
        return False
    return owner.seen is None or owner.seen[attempt.workspace].tree != before.tree


def after_wait(engine: Engine, attempt: Attempt, files: Revision) -> None:
    owner = engine.records.instances[attempt.owner]
    if files != attempt.after and is_guarded(owner) and reliance_of(engine, owner).roots:
        accounting.note_wait(engine, attempt, files)
        return _hold(engine, attempt, "the files changed while it waited, so its checks no longer hold")
    return talking.go_on(engine, attempt, files)


def cannot_go_on(engine: Engine, attempt: Attempt, fault: Failure) -> None:
    """The files could not be measured after a wait. Work that is half done must not begin again unasked."""
    if attempt.side_effect == "none" or fault.code == "workspace_missing":
        return reject(engine, attempt, Result(failure=fault))
    return _hold(engine, attempt, f"it could not go on after its wait: {fault.message}")


def look_again(engine: Engine, attempt: Attempt, why: str) -> None:
    """Drop an attempt that did nothing, so that its node looks at its evidence afresh."""
    owner = _close(engine, attempt, "lost", Failure("lost", why))
    if attempt.state.saved:
        owner.state.restore = owner.state.restore_from = None
    go_again(engine, owner)


def _ask_for_repair(engine: Engine, attempt: Attempt, failure: Failure) -> None:
    attempt.state.repairs += 1
    attempt.state.follow_up = (
        f"Your answer was not accepted: {failure.message}\n\n"
        "Do no more work and change no files. Answer again, with only the corrected JSON object."
    )
    if not talking.waits_for_budget(engine, attempt, attempt.state.follow_up):
        attempts.next_turn(engine, attempt, f"repair: {failure.message}")


def _accept(engine: Engine, instance: Instance, owner: Instance, attempt: Attempt, result: Result) -> None:
    value = result.value
    assert value is not None
    if instance.is_set_up and attempt.workspace == instance.scope.site.place.root:
        instance.scope.site.set_up_at = engine.records.now
    if owner is not instance:
        return checks.looked_again(engine, attempt, result.passed, value)
    if instance.kind == "worktree":
        return blocks.take_checkout(engine, instance, attempt, value)
    if attempt.is_staging:
        return merges.take_staged(engine, instance, value)
    if instance.kind == "verifier":
        checks.record_verdict(engine, attempt, result.passed, value)
    elif instance.kind == "merge":
        value = merges.take_landed(engine, instance, attempt, value)
    elif attempt.side_effect == "external" and instance.node.closing:
        site = instance.scope.site
        site.destination = site.destination and after_step(site.destination, value)
    elif attempt.side_effect == "none" or instance.state.wrote:
        checks.note_look(engine, attempt)
    if KINDS[instance.kind].is_agent:
        engine.release(instance, "agent")
    instance.state.spent += 1
    return succeed(engine, instance, value, result.passed)


def _tries_again(engine: Engine, attempt: Attempt, result: Result) -> bool:
    """Give a verifier that said no another try, if its `retry` asks for that."""
    verifier, owner = engine.records.instances[attempt.path], engine.records.instances[attempt.owner]
    assert result.value
    failure = Failure(
        "timeout" if result.value["timedOut"] else "exit_code", checks.how_it_failed(result.value)
    )
    tries = 1 + (verifier.state.spent if owner is verifier else owner.state.noes)
    if not is_named_for_retry(verifier, failure, tries):
        return False
    checks.record_verdict(engine, attempt, False, result.value)
    owner.state.noes += 1
    if owner is verifier:
        reject(engine, attempt, Result(failure=failure))
    else:
        go_again(engine, _close(engine, attempt, "failed", failure))
    return True


def _trespassed(engine: Engine, attempt: Attempt, ended: Ended, failure: Failure) -> None:
    instance = engine.records.instances[attempt.path]
    ignored = ended.wrote + ended.deleted
    # No snapshot has an ignored file, HEAD or the index, so a retry would start from the forbidden change.
    is_final = has_undone(attempt, ended) or bool(ended.committed or (ignored and protected(instance, ignored)))
    if attempt.side_effect != "none":
        instance.state.forbidden = tuple(protected(instance, ended.changed))
        if ended.committed:
            instance.state.forbidden_in_git = (attempt.workspace, job_for(engine, attempt).files)
    elif attempt.before and ended.traces and (ended.traces.undone or ended.traces.has_deleted or is_final):
        accounting.put_aside(engine, attempt, attempt.before, attempt.after)
    if is_final and checks.is_for_batch(engine, attempt):
        return reject(engine, attempt, Result(failure=failure))
    if engine.run.state.cancelling or (attempt.side_effect != "none" and not is_final):
        return reject(engine, attempt, Result(failure=failure))
    if is_final:
        owner = _close(engine, attempt, "failed", failure)
        place = "" if owner is instance else f"{instance.path}: "
        return fail(engine, owner, Failure(failure.code, place + failure.message))
    if attempt.owner == attempt.path and is_named_for_retry(instance, failure, instance.state.spent + 1):
        return reject(engine, attempt, Result(failure=failure))
    _close(engine, attempt, "failed", failure)
    return checks.disturbed(engine, attempt, ended, failure)


def reject(engine: Engine, attempt: Attempt, result: Result) -> None:
    """A failed attempt: try again, or fail the node. Where a verdict is owed, block instead of failing."""
    failure = result.failure
    assert failure
    instance, owner = engine.records.instances[attempt.path], _close(engine, attempt, "failed", failure)
    if engine.run.state.cancelling:
        return end(engine, owner, "cancelled")
    if checks.is_for_batch(engine, attempt):
        return batches.break_up(engine, owner)
    if failure.code == "workspace_unreachable":
        return hold_up(engine, owner, "workspace", failure.message)
    if failure.code == "stale_build":
        due = (each.node for each in shipping.due_builds(engine, owner) if each.describe() in failure.message)
        owner.state.unproven = (
            next(due, owner.path),
            attempt.workspace,
            engine.site(attempt.workspace).latest or "",
        )
        return hold_up(engine, owner, "stale_build", failure.message)
    if owner is not instance:
        staged = checks.staged_for(engine, attempt)
        # A check that could not be prepared was to run on the files as they were last measured.
        seen = attempt.before.tree if attempt.before else engine.site(attempt.workspace).latest
        tree = staged.tree if staged else seen or ""
        lacks_files = staged and (staged.lacks_files or source_of(owner).left_out)
        if staged and (instance.kind != "verifier" or (failure.code == "cannot_start" and lacks_files)):
            return checks.refuse_merge(engine, owner, f"{instance.path} fails on them: {failure.message}")
        owner.state.unproven = (instance.path, attempt.workspace, tree)
        why = f"{instance.path} gave no verdict: {failure.message}"
        return hold_up(engine, owner, "no_verdict", why, attempt.id)
    if instance.kind == "merge" and failure.code == "workspace_changed":
        return merges.start_over(engine, instance, failure.message)

    instance.state.spent += 1
    if retry := retry_after(instance, attempt, failure):
        instance.error, instance.state.wake_at = failure, engine.records.now + retry.delay
        if retry.restore is not instance.state.restore:
            instance.state.restore, instance.state.restore_from = (
                retry.restore,
                attempt.after and attempt.after.tree,
            )
        # Between a failure and its restore, no other run may change the tree.
        if not retry.restore:
            engine.release(instance)
        engine.move(
            instance, "sleeping", f"attempt {attempt.number + 1} in {retry.delay:.3g}s: {failure.message}"
        )
        engine.schedule.agenda.append(instance)
    elif (target := settled_by(engine, instance)) and failure.code != "workspace_missing":
        why = f"it gave no verdict, so {target.path} keeps its lease: {failure.message}"
        hold_up(engine, instance, "no_verdict", why, attempt.id)
    else:
        fail(engine, instance, failure, result.value)
    return None
