"""An attempt's way from reservation to the end of its last turn, and the orders that take it there."""

import msgspec

from graphx.core.engine import checks, present, shipping
from graphx.core.engine.changes import Records
from graphx.core.engine.jobs import job_for, task_of
from graphx.core.engine.messages import Action, Attend
from graphx.core.engine.params import params_of, texts
from graphx.core.engine.records import Attempt, AttemptMemo, Instance, StopReason
from graphx.core.engine.state import RunState
from graphx.core.kinds import EXECUTING, KINDS
from graphx.protocol import limits
from graphx.protocol.execution import Ending, Lost, Stopped
from graphx.protocol.tasks import AgentTask, Task
from graphx.protocol.values import SideEffect
from graphx.protocol.workspace import Revision


def reserve(
    state: RunState,
    instance: Instance,
    owner: Instance,
    root: str,
    side_effect: SideEffect | None = None,
    memo: AttemptMemo | None = None,
) -> None:
    """Begin an attempt of `instance` in a workspace, under the lease that `owner` holds or runs under."""
    kind, serial = EXECUTING[instance.kind], state.records.last_attempt + 1
    side_effect, memo = side_effect or instance.node.side_effect, memo or AttemptMemo()
    attempt = Attempt(
        f"{state.run.id}-{serial}",
        serial,
        instance.path,
        owner.path,
        instance.attempts + 1,
        instance.kind,
        side_effect,
        root,
        memo,
        state.records.stamp,
    )
    # These may refuse the node's keys, so they come before any change.
    task, memo.time_left = task_of(state, attempt), kind.timeout(instance, attempt)
    attempt.input = kind.describe(task)
    attempt.memo.ticket = _suits_controller(state, attempt, task)
    instance.attempts += 1
    state.records.add_attempt(attempt)

    before = (owner.seen or state.schedule.fresh).get(root)
    measured = kind.uses_workspace(side_effect)
    # A backup may take a while, so it is made before the node's time begins to run.
    must_prepare = before is None or _restore(state, attempt) or _ignored_at_risk(state, attempt)
    must_prepare = must_prepare or shipping.due_builds(state, instance)
    if kind.is_agent or (measured and must_prepare):
        state.records.emit("attempt.reserved", attempt.path, attempt.id)
        drive(state, attempt)
    else:
        # Nothing outside is needed before it starts, so reservation and activation share a commit.
        activate(state, attempt, before if measured else None, None)


def check_again(state: RunState, check: Instance, step: Instance, root: str) -> None:
    """Run a finished check once more, for a step that relies on it."""
    present.prepare_to_look_again(state, check)
    reserve(state, check, step, root)


def _suits_controller(state: RunState, attempt: Attempt, task: Task) -> bool:
    """A controller's task gets a prompt and nothing else, and works where the controller does."""
    if (
        state.run.dispatch != "controller"
        or not isinstance(task, AgentTask)
        or attempt.workspace in state.worktrees
    ):
        return False
    if len(msgspec.json.encode((task.prompt, task.output_schema))) > limits.MCP_CONTRACT_BYTES:
        return False
    return task == AgentTask(
        task.prompt, task.title, output_schema=task.output_schema, read_only=task.read_only
    )


def activate(state: RunState, attempt: Attempt, before: Revision | None, handle: str | None) -> None:
    owner = state.records.instances[attempt.owner]
    if before:
        state.observe(attempt.workspace, before, explained=False)
        attempt.before = before
    attempt.memo.outside = state.site(attempt.workspace).outside
    if owner.memo.restore and attempt.path == owner.path:
        owner.memo.restore = owner.memo.restore_from = None
    if attempt.memo.ticket:
        state.move_attempt(attempt, "offered")
        return
    bind(state.records, attempt, handle or attempt.handle or attempt.id)
    order(state, attempt, "start")


def bind(records: Records, attempt: Attempt, handle: str) -> None:
    """Give an attempt its one task or process. Its time runs from now."""
    memo, instance = attempt.memo, records.instances[attempt.path]
    attempt.handle, memo.issued_at = handle, records.now
    memo.deadline = memo.time_left and records.now + memo.time_left
    instance.thread_id = handle if KINDS[attempt.kind].is_agent else None
    instance.memo.acted = attempt.side_effect == "external"
    records.move_attempt(attempt, "active", instance.thread_id)


def postpone_deadlines(state: RunState, seconds: float) -> None:
    for attempt in state.records.attempts.values():
        if attempt.memo.deadline is not None:
            attempt.memo.deadline += seconds


def next_turn(state: RunState, attempt: Attempt, why: str) -> None:
    attempt.memo.turn += 1
    attempt.memo.issued_at = state.records.now
    state.records.emit("attempt.turn", attempt.path, attempt.id, why)
    order(state, attempt, "start")


def stop(state: RunState, attempt: Attempt, reason: StopReason) -> None:
    if attempt.memo.stop is None and attempt.status != "ambiguous":
        attempt.memo.stop = reason


def drive(state: RunState, attempt: Attempt) -> None:
    """Give whatever order an open attempt needs now, if any."""
    memo, hosting = attempt.memo, state.hosting
    doing = hosting.busy.get(attempt.id)
    underway = doing in ("start", "collect") or (
        memo.ticket and attempt.status == "active" and not memo.task_ended
    )
    if underway and memo.deadline is not None and not memo.stop:
        if memo.deadline <= state.records.now:
            stop(state, attempt, "timeout")
        else:
            state.schedule.wake_at(attempt.owner, memo.deadline)
    if doing:
        is_to_stop = underway and memo.stop and attempt.id not in hosting.stopping
        if is_to_stop and EXECUTING[attempt.kind].is_interruptible(attempt):
            hosting.stopping.add(attempt.id)
            state.records.order(_attend(state, attempt, "stop"))
    elif attempt.status == "ambiguous":
        owner = state.records.instances[attempt.owner]
        if (choice := owner.memo.choice) and not owner.need:
            restore = attempt.before if choice.action == "restore" else None
            order(state, attempt, "finish", Lost("resolved"), restore)
    elif attempt.status == "active" and not memo.ticket:
        order(state, attempt, "recover")
    elif memo.task_ended:
        order(state, attempt, "finish", memo.submission or Lost("its task ended without submitting"))
    elif memo.stop:
        order(state, attempt, "finish", Stopped())
    elif attempt.status == "reserved":
        order(state, attempt, "prepare", restore=_restore(state, attempt))
    elif attempt.status == "limited":
        _continue_after_limit(state, attempt)


def _restore(state: RunState, attempt: Attempt) -> Revision | None:
    """The restore that a node owes comes before its own next attempt, not before a check that it waits for."""
    return state.records.instances[attempt.owner].memo.restore if attempt.path == attempt.owner else None


def _continue_after_limit(state: RunState, attempt: Attempt) -> None:
    memo, owner = attempt.memo, state.records.instances[attempt.owner]
    assert memo.wake_at is not None and memo.time_left is not None
    if memo.wake_at > state.records.now:
        state.schedule.wake_at(attempt.owner, memo.wake_at)
        return
    memo.deadline, memo.wake_at, owner.reason = state.records.now + memo.time_left, None, None
    state.move_attempt(attempt, "active")
    next_turn(state, attempt, "the limit has reset")


def order(
    state: RunState,
    attempt: Attempt,
    action: Action,
    ending: Ending | None = None,
    restore: Revision | None = None,
) -> None:
    state.hosting.busy[attempt.id] = action
    state.hosting.has_resources = True
    state.records.order(_attend(state, attempt, action, ending, restore))
    if action in ("start", "collect"):
        drive(state, attempt)


def _attend(
    state: RunState,
    attempt: Attempt,
    action: Action,
    ending: Ending | None = None,
    restore: Revision | None = None,
) -> Attend:
    instance, memo = state.records.instances[attempt.path], attempt.memo
    reads = attempt.side_effect == "none"
    watches_ignored = _may_build_again(state, attempt) if reads else KINDS[attempt.kind].runs_work
    begins = action == ("prepare" if memo.ticket else "start") and not memo.follow_up
    has_begun, at_risk = attempt.status not in ("reserved", "offered"), _ignored_at_risk(state, attempt)
    if action in ("start", "recover", "collect") and _puts_edits_back(state, attempt):
        restore = attempt.before
    return Attend(
        action,
        job_for(state, attempt),
        KINDS[attempt.kind].uses_workspace(attempt.side_effect),
        reads or "protect" in params_of(instance),
        not memo.ticket,
        restore,
        ending,
        instance.memo.restore_from if action == "prepare" else None,
        watches_ignored and begins,
        watches_ignored and has_begun,
        checks.clues_for(state, attempt, unwatched=action == "recover") if attempt.kind == "verifier" else None,
        at_risk if action == "prepare" else (),
        bool(at_risk) and has_begun,
        at_risk if not reads and (has_begun or action == "prepare") else (),
        shipping.due_builds(state, instance) if action == "prepare" else (),
    )


def _puts_edits_back(state: RunState, attempt: Attempt) -> bool:
    """The merged files already have the edits of a build that runs again on them."""
    return state.records.instances[attempt.path].has_edited and checks.is_in_staging(state, attempt)


def _may_build_again(state: RunState, attempt: Attempt) -> bool:
    """A verifier may bring up to date what was built before an edit."""
    if attempt.kind != "verifier":
        return False
    site = state.records.instances[attempt.path].scope.site
    return site.has_builds and site.place.root == attempt.workspace and site.edited_at > 0


def _ignored_at_risk(state: RunState, attempt: Attempt) -> tuple[str, ...]:
    """Globs of the ignored files that an attempt could destroy though its author did not mean it to."""
    instance = state.records.instances[attempt.path]
    if attempt.side_effect != "none":
        return texts(params_of(instance).get("protect") or [])
    home = instance.scope.site.place
    # It was written for a worktree, and now runs among the user's own files.
    is_visiting = attempt.kind == "verifier" and attempt.workspace == home.origin != home.root
    return ("*",) if is_visiting else ()
