"""The engine's entry points: a run's state and an input in, changes and orders out.

The engine is level-triggered. Facts and decisions change records; then every instance on the agenda takes the
step that its records call for. A state that was just loaded has all unfinished instances on its agenda, so
recovery is the ordinary path.
"""

from collections.abc import Sequence

from graphx.core.engine import attempts, calls, nodes, verdicts
from graphx.core.engine.admission import admit, claims_of
from graphx.core.engine.changes import Archive, Changes, Records, Stored
from graphx.core.engine.decisions import Rows
from graphx.core.engine.leases import LeaseTable
from graphx.core.engine.lifecycle import (
    children_of,
    fail,
    hold_up,
    look_at_all,
    open_scope,
    pass_on,
    reach,
    settled_by,
)
from graphx.core.engine.messages import Called, Close, Closed, Ended, Fact, Found, Measured, Prepared, Slept
from graphx.core.engine.params import whole_number
from graphx.core.engine.records import Attempt, Need, Run
from graphx.core.engine.scope import inside
from graphx.core.engine.state import CLOSING, Hosting, RunState
from graphx.core.expressions.evaluate import MISSING, evaluate
from graphx.core.ir import Workflow
from graphx.core.keys import check_params
from graphx.core.kinds.base import Result
from graphx.core.wording import changed_secrets
from graphx.protocol import limits
from graphx.protocol.durations import parse_duration
from graphx.protocol.errors import GraphXError
from graphx.protocol.events import Event
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.values import Json
from graphx.protocol.workspace import Place


def configure(workflow: Workflow, run: Run) -> None:
    """Give a new run its limits, which may depend on its inputs."""

    def lookup(name: str) -> Json:
        return run.inputs if name == "inputs" else MISSING

    params = {key: evaluate(expr, lookup) for key, expr in workflow.params.items()}
    check_params("workflow", params, workflow)
    if "maxParallel" in params:
        run.memo.parallel = whole_number(params["maxParallel"], "maxParallel", 1, limits.PARALLEL)
    budget = params.get("budget", {})
    if "tokens" in budget:
        run.memo.token_budget = whole_number(budget["tokens"], "budget.tokens", 0)
    if "time" in budget:
        run.memo.time_budget = parse_duration(budget["time"])


def load(stored: Stored, hosting: Hosting, leases: LeaseTable, archive: Archive | None = None) -> RunState:
    """The state of a stored run. For a new run, its changes then hold the first instances."""
    state = RunState(stored.workflow, Records(stored, archive), leases, hosting)
    # The root itself takes no step while resources are closing, but its nodes may.
    open_scope(state, state.root).variables["inputs"] = stored.run.inputs
    for path in (*(each.path for each in stored.instances), *(each.path for each in stored.attempts)):
        if "/" in path:
            reach(state, path)
    _look_at_everything(state)
    hosting.has_resources |= any(state.site(root).staging for root in state.worktrees)
    for attempt in stored.attempts:
        owner = state.records.instances[attempt.owner]
        if owner.status == "running" and not settled_by(state, owner):
            state.schedule.executing.add(owner)
            held = {lease.workspace for lease in leases.of(owner.path) if lease.held}
            if any(root not in held for root, mode in claims_of(state, owner) if mode == "read"):
                state.schedule.forfeited.append(attempt)
    return state


def _look_at_everything(state: RunState) -> None:
    state.schedule.agenda.append(state.root)
    look_at_all(state, children_of(state.root).scopes[0])


def rows_behind(state: RunState, events: Sequence[Event]) -> Rows:
    """The rows that the decisions with these events have changed."""
    records, paths = state.records, {each.path for each in events if each.path}
    if any(each.kind == "decision.resume" for each in events):
        paths.update(each.path for each in records.needy)
    return Rows(paths, {each.attempt for each in events if each.attempt and each.attempt in records.attempts})


def take_up(state: RunState, decided: Stored) -> None:
    """Go on from the rows that decisions have changed."""
    records, was_cancelling = state.records, state.run.memo.cancelling
    instances = [records.instances[each.path] for each in decided.instances]
    ended = {each for each in instances if each.ended}
    records.refresh(decided)
    for instance in instances:
        if not instance.ended:
            state.schedule.agenda.append(instance)
        elif instance not in ended:
            pass_on(state, instance)
    state.schedule.agenda.extend(records.instances[each.owner] for each in decided.attempts)
    # Any step may be waiting for an approval that was asked again.
    if state.run.memo.cancelling != was_cancelling or any(each.kind == "approval" for each in ended):
        _look_at_everything(state)


def step(state: RunState, facts: Sequence[Fact], now: float) -> Changes:
    """A host's step: take in the facts, and go as far as can be gone without anything outside."""
    run, hosting = state.run, state.hosting
    slept = sum(fact.seconds for fact in facts if isinstance(fact, Slept))
    if slept:
        attempts.postpone_deadlines(state, slept)
    if run.memo.time_budget is not None and hosting.busy and hosting.last_step:
        run.memo.time_spent += max(0.0, now - hosting.last_step - slept)
    hosting.last_step = now
    state.records.set_time(now)
    state.schedule.fresh = {}
    if run.status in RUN_ENDED:
        return state.records.take_changes()
    if hosting.missing_secrets and not run.memo.cancelling:
        names = ", ".join(hosting.missing_secrets)
        unset = f"Set the environment variable {names}, and resume from that shell."
        message = changed_secrets(hosting.missing_secrets) if hosting.secrets_changed else unset
        state.records.set_run_need(Need("secrets", message))
        state.records.move_run("blocked", idle=True)
        return state.records.take_changes()

    while state.schedule.forfeited:
        attempt = state.schedule.forfeited.pop()
        if attempt.side_effect == "none":
            attempts.stop(state, attempt, "lease_lost")
    # After a load, blocks must give their scopes variables before any fact is looked at.
    _work(state)
    for fact in facts:
        _take(state, fact)
    if len(facts) > 1:
        # One of them may have changed the tree after another was measured.
        state.schedule.fresh = {}
    state.schedule.agenda.extend(state.records.instances[path] for path in state.schedule.take_due(now))
    while True:
        _work(state)
        admit(state)
        if not state.schedule.agenda:
            break
    _report(state)
    return state.records.take_changes()


def _work(state: RunState) -> None:
    agenda, hosting = state.schedule.agenda, state.hosting
    while agenda:
        instance = agenda.popleft()
        if instance is state.root and _must_close(state):
            # Resources close before a terminal is chosen, since closing can fail or change files.
            if CLOSING not in hosting.busy:
                _close(state, tuple(state.site(root).place for root in state.worktrees))
        else:
            nodes.advance(state, instance)


def _must_close(state: RunState) -> bool:
    """Not once a terminal has been chosen: it and the outcome share one commit, while the evidence holds."""
    children = state.root.children
    if CLOSING in state.hosting.busy:
        return True
    if not state.hosting.has_resources or children is None or children.unfinished:
        return False
    return all(each.kind != "terminal" or each.status == "pending" for each in inside(state.root))


def _close(state: RunState, worktrees: tuple[Place, ...] = ()) -> None:
    state.hosting.busy[CLOSING] = None
    state.records.order(Close(worktrees))


def _take(state: RunState, fact: Fact) -> None:
    hosting = state.hosting
    match fact:
        case Ended() | Prepared() | Found():
            del hosting.busy[fact.attempt]
            hosting.stopping.discard(fact.attempt)
            attempt = state.records.attempts[fact.attempt]
            try:
                _take_for_attempt(state, attempt, fact)
            except GraphXError as error:
                nodes.blame(state, state.records.instances[attempt.owner], error)
        case Measured(path, revisions, fault):
            del hosting.busy[path]
            instance = state.records.instances[path]
            for root, revision in revisions.items():
                state.observe(root, revision, explained=False)
            if fault and fault.code == "workspace_unreachable":
                hold_up(state, instance, "workspace", fault.message)
            elif fault:
                fail(state, instance, fault)
            elif instance.status == "running":
                instance.seen = revisions
                state.schedule.executing.add(instance)
            state.schedule.agenda.append(instance)
        case Called():
            calls.take_answer(state, fact)
        case Closed(fault):
            del hosting.busy[CLOSING]
            hosting.has_resources = False
            if fault:
                state.run.memo.cleanup = fault
            state.schedule.agenda.append(state.root)
        case Slept():
            pass


def _take_for_attempt(state: RunState, attempt: Attempt, fact: Ended | Prepared | Found) -> None:
    if not isinstance(fact, Found) and fact.saved:
        verdicts.put_aside(state, attempt, fact.saved, fact.after if isinstance(fact, Ended) else fact.before)
        if isinstance(fact, Prepared):
            state.observe(attempt.workspace, fact.saved, explained=False)
            if fact.before:
                state.observe(attempt.workspace, fact.before, explained=True)
        state.records.emit(
            "workspace.restored", attempt.path, attempt.id, f"the tree before was saved as {fact.saved.tree}"
        )
    if isinstance(fact, Ended):
        if fact.displaced:
            state.run.memo.put_aside = True
        if fact.after and fact.quiescent and attempt.memo.stop != "lease_lost":
            state.schedule.fresh[attempt.workspace] = fact.after
        verdicts.conclude(state, attempt, fact)
    elif isinstance(fact, Found):
        attempts.order(state, attempt, "collect")
    elif attempt.memo.stop:
        attempts.drive(state, attempt)
    elif fact.fault:
        verdicts.reject(state, attempt, Result(failure=fact.fault))
    elif verdicts.outdated(state, attempt, fact.before):
        verdicts.look_again(state, attempt, "the files changed before it started")
    else:
        attempts.activate(state, attempt, fact.before, fact.handle)


def _report(state: RunState) -> None:
    """Set the run's status from what is left to do."""
    run, root, hosting = state.run, state.root, state.hosting
    if root.ended:
        for instance in list(state.records.needy):
            state.records.set_need(instance, None)
        state.records.set_run_need(None)
        # A cancelled run has no error, unless a resource failed to close.
        run.error = root.error or run.memo.cleanup
        if root.status == "succeeded":
            run.outcome, run.output = "success" if root.passed else "failure", root.value
        status = "cancelled" if root.status == "cancelled" else "succeeded" if root.passed else "failed"
        return state.records.move_run(status, idle=True)
    closing = CLOSING in hosting.busy
    working = (
        len(hosting.busy) > closing
        or bool(state.schedule.alarms or hosting.calling)
        or any(attempt.status == "offered" for attempt in state.records.attempts.values())
        or len(state.schedule.obstacles) > sum(each.status == "queued" for each in state.records.needy)
    )
    if not working and hosting.has_resources and not closing:
        _close(state)
        closing = True
    # A run that only closes its resources before it parks already says what it waits for.
    parks = bool(state.records.needy or run.need)
    return state.records.move_run(
        state.records.run_status(working or (closing and not parks)), idle=not working and not closing
    )
