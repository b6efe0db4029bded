"""An attempt's way from reservation to the end of its last turn, and the orders that take it there."""

import msgspec
from msgspec.structs import replace

from graphx.core.engine import checks, doubts, present, set_ups, shipping
from graphx.core.engine.changes import Records
from graphx.core.engine.engine import Engine
from graphx.core.engine.gates import gates_ahead
from graphx.core.engine.jobs import files_of, job_for, task_of
from graphx.core.engine.keeping import digest_of_keys
from graphx.core.engine.messages import Action, AttemptOrder, Recall, Waited
from graphx.core.engine.notes import Choice
from graphx.core.engine.params import idle_timeout_of, params_of, texts
from graphx.core.engine.records import Attempt, AttemptState, Instance, StopReason
from graphx.core.expressions.tree import Const
from graphx.core.kinds import EXECUTING, KINDS
from graphx.core.kinds.agent import AgentState, begin_attempt, unheard
from graphx.protocol import limits
from graphx.protocol.execution import Ending, Lost, Stopped
from graphx.protocol.tasks import ARTIFACTS_VARIABLE, AgentTask, Task
from graphx.protocol.values import JsonObject, SideEffect
from graphx.protocol.workspace import Revision


def reserve(
    engine: Engine,
    instance: Instance,
    owner: Instance,
    root: str,
    side_effect: SideEffect | None = None,
    state: AttemptState | None = None,
) -> None:
    """Begin an attempt of `instance` in a workspace, under the lease that `owner` holds or runs under."""
    if instance.kind == "verifier" and (set_up := set_ups.due(engine, root)):
        if not set_ups.is_running(engine, set_up):
            present.prepare_to_look_again(engine, set_up)
            reserve(engine, set_up, owner, root, "none")
        return
    kind = EXECUTING[instance.kind]
    side_effect, state = side_effect or instance.node.side_effect, state or AttemptState()
    attempt = next_attempt(engine, instance, owner, root, side_effect, state)
    if kind.is_agent:
        begin_attempt(instance, attempt)
        AgentState.of(instance).keys = AgentState.of(instance).keys or digest_of_keys(instance)
    # These may refuse the node's keys, so they come before any change.
    task, state.time_left = task_of(engine, attempt), kind.timeout(instance, attempt)
    attempt.input, state.idle_timeout = kind.describe(task), idle_timeout_of(instance)
    if kind.asks_model:
        state.provider, state.model = kind.model_of(task)
    if kind.is_agent and not isinstance(instance.node.params.get("provider"), Const | None):
        AgentState.of(instance).provider = state.provider
    attempt.state.ticket = _suits_controller(engine, attempt, task)
    if kind.is_agent:
        AgentState.of(instance).is_ticket = state.ticket
    instance.attempts += 1
    engine.records.add_attempt(attempt)

    before = (owner.seen or engine.schedule.fresh).get(root)
    measured = kind.uses_workspace(side_effect)
    if kind.is_agent or (measured and (before is None or _must_prepare(engine, attempt))):
        engine.records.emit("attempt.reserved", attempt.path, attempt.id)
        drive(engine, attempt)
    else:
        # Nothing outside is needed before it starts, so reservation and activation share a commit.
        activate(engine, attempt, before if measured else None, None)


def next_attempt(
    engine: Engine, instance: Instance, owner: Instance, root: str, side_effect: SideEffect, state: AttemptState
) -> Attempt:
    serial = engine.records.last_attempt + 1
    return Attempt(
        f"{engine.run.id}-{serial}",
        serial,
        instance.path,
        owner.path,
        instance.attempts + 1,
        instance.kind,
        side_effect,
        root,
        state,
        engine.records.stamp,
    )


def _must_prepare(engine: Engine, attempt: Attempt) -> bool:
    """A backup may take a while, so it too is made before the node's time begins to run."""
    instance = engine.records.instances[attempt.path]
    return bool(
        _restore(engine, attempt)
        or _ignored_at_risk(engine, attempt)
        or shipping.due_builds(engine, instance)
        or shipping.output_check(engine, attempt, "prepare")
    )


def check_again(engine: Engine, check: Instance, step: Instance, root: str) -> None:
    """Run a finished check once more, for a step that relies on it."""
    present.prepare_to_look_again(engine, check)
    reserve(engine, check, step, root)


def _suits_controller(engine: Engine, attempt: Attempt, task: Task) -> bool:
    """A controller's task gets a prompt and nothing else, and works where the controller does."""
    if (
        engine.run.dispatch != "controller"
        or not isinstance(task, AgentTask)
        or engine.site(attempt.workspace).place.is_worktree
    ):
        return False
    if len(msgspec.json.encode((task.prompt, task.output_schema))) > limits.MCP_CONTRACT_BYTES:
        return False
    # Its sandbox is the controller's, which does not reach the artifacts.
    if any(name in task.prompt for name in (ARTIFACTS_VARIABLE, engine.run.state.artifacts) if name):
        return False
    return task == AgentTask(
        task.prompt, task.title, output_schema=task.output_schema, read_only=task.read_only
    )


def activate(engine: Engine, attempt: Attempt, before: Revision | None, handle: str | None) -> None:
    owner = engine.records.instances[attempt.owner]
    if before:
        engine.observe(attempt.workspace, before, explained=False)
        attempt.before = before
    attempt.state.outside = engine.site(attempt.workspace).outside
    if owner.state.restore and attempt.path == owner.path:
        owner.state.restore = owner.state.restore_from = None
    if attempt.state.ticket:
        engine.move_attempt(attempt, "offered")
        return
    bind(engine.records, attempt, handle or attempt.handle or attempt.id)
    order(engine, attempt, "start")


def bind(records: Records, attempt: Attempt, handle: str) -> None:
    """Give an attempt its one task or process. Its time runs from now."""
    state, instance = attempt.state, records.instances[attempt.path]
    attempt.handle, state.issued_at = handle, records.now
    state.deadline = state.time_left and records.now + state.time_left
    instance.thread_id = handle if KINDS[attempt.kind].is_agent else None
    instance.state.acted = attempt.side_effect == "external"
    records.move_attempt(attempt, "active", instance.thread_id)


def postpone_deadlines(engine: Engine, seconds: float) -> None:
    for attempt in engine.records.attempts.values():
        if attempt.state.deadline is not None:
            attempt.state.deadline += seconds


def next_turn(engine: Engine, attempt: Attempt, why: str) -> None:
    attempt.state.turn += 1
    attempt.state.issued_at = engine.records.now
    engine.records.emit("attempt.turn", attempt.path, attempt.id, why)
    order(engine, attempt, "start")


def after_interruption(attempt: Attempt, cause: str, *, was_sent: bool) -> str:
    """What the next turn says. Words that never reached the thread may hold a person's, so they are kept."""
    state = attempt.state
    if state.follow_up is not None and (state.repairs or not was_sent):
        return state.follow_up
    return f"{cause} interrupted you. See what is done, and finish the task:\n\n{attempt.input}"


def stop(engine: Engine, attempt: Attempt, reason: StopReason) -> None:
    # Only a budget's stop lets the attempt go on, so any other outranks it.
    if attempt.state.stop in (None, "budget") and attempt.status != "ambiguous":
        attempt.state.stop = reason


def advance(engine: Engine, attempt: Attempt) -> None:
    """As `drive`, for an attempt that an earlier host may have begun.

    Another release may evaluate its keys otherwise or not at all, so those of a stored job are read first.
    """
    host, state = engine.host, attempt.state
    if attempt.task is None:
        if attempt.id in host.busy or (attempt.status == "ambiguous" and not _choice(engine, attempt)):
            return
        may_have_job = KINDS[attempt.kind].outlives_host and attempt.status != "reserved" and not state.ticket
        if may_have_job and attempt.id not in host.recalled:
            host.busy[attempt.id] = None
            engine.records.order(Recall(attempt.id, files_of(engine, attempt), state.turn))
            return
        _restore_keys(engine, attempt, host.recalled.get(attempt.id))
    drive(engine, attempt)


def _restore_keys(engine: Engine, attempt: Attempt, keys: JsonObject | None) -> None:
    """With no stored `keys`, the node is evaluated as it is now."""
    instance = engine.records.instances[attempt.path]
    if attempt.path != attempt.owner:
        present.prepare_to_look_again(engine, instance, keys)
    elif keys is not None:
        instance.params = keys


def _choice(engine: Engine, attempt: Attempt) -> Choice | None:
    """The resolution that is to be carried out on an ambiguous attempt."""
    owner = engine.records.instances[attempt.owner]
    return None if owner.attention else owner.state.choice


def drive(engine: Engine, attempt: Attempt) -> None:
    """Give whatever order an open attempt needs now, if any."""
    state, host = attempt.state, engine.host
    doing = host.busy.get(attempt.id)
    underway = doing in ("start", "collect") or (
        state.ticket and attempt.status == "active" and not state.task_ended
    )
    if underway and state.deadline is not None and not state.stop:
        if state.deadline <= engine.records.now:
            stop(engine, attempt, "timeout")
        else:
            engine.schedule.wake_at(attempt.owner, state.deadline)
    if doing:
        is_to_stop = underway and state.stop and attempt.id not in host.stopping
        if is_to_stop and EXECUTING[attempt.kind].is_interruptible(attempt):
            host.stopping.add(attempt.id)
            engine.records.order(_order_for(engine, attempt, "stop"))
        elif underway and KINDS[attempt.kind].is_agent and not (state.stop or state.repairs):
            _steer(engine, attempt)
    elif attempt.status == "ambiguous":
        if choice := _choice(engine, attempt):
            restore = attempt.baseline if choice.action == "restore" else None
            order(engine, attempt, "finish", Lost("resolved"), restore)
    elif attempt.status == "active" and not state.ticket:
        order(engine, attempt, "recover")
    elif state.task_ended:
        order(engine, attempt, "finish", state.submission or Lost("its task ended without submitting"))
    elif state.stop:
        order(engine, attempt, "finish", Stopped())
    elif attempt.status == "reserved":
        order(engine, attempt, "prepare", restore=_restore(engine, attempt))
    elif attempt.status == "limited":
        _continue_after_limit(engine, attempt)


def _steer(engine: Engine, attempt: Attempt) -> None:
    guidance = unheard(engine.records.instances[attempt.path], attempt)
    if guidance and engine.host.steered.get(attempt.id) != (
        so_far := (attempt.state.turn, guidance[-1].number)
    ):
        engine.host.steered[attempt.id] = so_far
        job = job_for(engine, attempt)
        engine.records.order(
            AttemptOrder("steer", replace(job, task=replace(job.task, guidance=guidance)), False)
        )


def _restore(engine: Engine, attempt: Attempt) -> Revision | None:
    """The restore that a node owes comes before its own next attempt, not before a check that it waits for."""
    return engine.records.instances[attempt.owner].state.restore if attempt.path == attempt.owner else None


def _continue_after_limit(engine: Engine, attempt: Attempt) -> None:
    state, owner = attempt.state, engine.records.instances[attempt.owner]
    assert state.wake_at is not None and state.time_left is not None
    if state.wake_at > engine.records.now:
        engine.schedule.wake_at(attempt.owner, state.wake_at)
        return
    state.deadline, state.wake_at, owner.reason = engine.records.now + state.time_left, None, None
    engine.move_attempt(attempt, "active")
    next_turn(engine, attempt, "the limit has reset")


def order(
    engine: Engine,
    attempt: Attempt,
    action: Action,
    ending: Ending | None = None,
    restore: Revision | None = None,
) -> None:
    engine.host.busy[attempt.id] = action
    engine.host.has_resources = True
    engine.records.order(_order_for(engine, attempt, action, ending, restore))
    if action in ("start", "collect"):
        drive(engine, attempt)


def _order_for(
    engine: Engine,
    attempt: Attempt,
    action: Action,
    ending: Ending | None = None,
    restore: Revision | None = None,
) -> AttemptOrder:
    instance, state = engine.records.instances[attempt.path], attempt.state
    if not KINDS[attempt.kind].uses_workspace(attempt.side_effect):
        return AttemptOrder(
            action, job_for(engine, attempt), measured=False, ending=ending, idle_timeout=state.idle_timeout
        )
    reads = attempt.side_effect == "none"
    watches_ignored = _may_build_again(engine, attempt) if reads else KINDS[attempt.kind].runs_work
    begins = action == ("prepare" if state.ticket else "start") and not state.follow_up
    has_begun, at_risk = attempt.status not in ("reserved", "offered"), _ignored_at_risk(engine, attempt)
    if action in ("start", "recover", "collect") and _puts_edits_back(engine, attempt):
        restore = attempt.before
    sets_up_again = instance.is_set_up and reads
    choice = _choice(engine, attempt) if attempt.status == "ambiguous" else None
    return AttemptOrder(
        action,
        job_for(engine, attempt),
        True,
        reads
        or KINDS[attempt.kind].is_agent
        or "protect" in params_of(instance)
        or engine.site(attempt.workspace).place.is_worktree,
        not state.ticket,
        restore,
        ending,
        instance.state.restore_from if action == "prepare" else None,
        watches_ignored and begins,
        watches_ignored and has_begun,
        checks.clues_for(engine, attempt, unwatched=action == "recover"),
        at_risk if action == "prepare" else (),
        bool(at_risk) and has_begun,
        at_risk if not reads and (has_begun or action == "prepare") else (),
        shipping.due_builds(engine, instance) if action == "prepare" else (),
        params_of(instance),
        output_check=shipping.output_check(engine, attempt, action),
        gates=gates_ahead(engine, instance) if action == "prepare" and KINDS[attempt.kind].is_agent else (),
        is_set_up=instance.is_set_up,
        clears_packages=set_ups.clearing(instance, checks.staged_for(engine, attempt))
        if sets_up_again
        else "none",
        watches_checkout=attempt.kind == "verifier" and engine.site(attempt.workspace).place.is_worktree,
        hiding=doubts.hiding_for(engine, attempt),
        waited=Waited(attempt.baseline, attempt.after) if attempt.status == "waiting" else None,
        idle_timeout=state.idle_timeout,
        expects=choice and choice.tree,
    )


def _puts_edits_back(engine: Engine, attempt: Attempt) -> bool:
    """The merged files already have the edits of a build that runs again on them."""
    return engine.records.instances[attempt.path].has_edited and checks.is_in_staging(engine, attempt)


def _may_build_again(engine: Engine, attempt: Attempt) -> bool:
    """A verifier or the set-up may bring up to date what was built before an edit."""
    instance = engine.records.instances[attempt.path]
    site = instance.scope.site
    if attempt.kind != "verifier":
        return instance.is_set_up and site.place.root == attempt.workspace
    return site.has_builds and site.place.root == attempt.workspace and site.edited_at > 0


def _ignored_at_risk(engine: Engine, attempt: Attempt) -> tuple[str, ...]:
    """Globs of the ignored files that an attempt could destroy though its author did not mean it to."""
    instance = engine.records.instances[attempt.path]
    if attempt.side_effect != "none":
        return texts(params_of(instance).get("protect") or [])
    home = instance.scope.site.place
    # It was written for a worktree, and now runs among the user's own files.
    is_visiting = attempt.kind == "verifier" and attempt.workspace == home.origin != home.root
    return ("*",) if is_visiting else ()
