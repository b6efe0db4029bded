"""The engine's entry points: a run's state and an input in, changes and orders out.

The engine is level-triggered. Facts and decisions change records; then every instance on the agenda takes the
step that its records call for. A state that was just loaded has all unfinished instances on its agenda, so
recovery is the ordinary path.
"""

from collections.abc import Sequence
from functools import partial

from graphx.core.engine import (
    accounting,
    attempts,
    batches,
    blocks,
    budgets,
    calls,
    guards,
    interrupting,
    nodes,
    present,
    set_ups,
    spending,
    timeouts,
    verdicts,
)
from graphx.core.engine.admission import admit, claims_of
from graphx.core.engine.changes import Archive, Changes, Records, Stored
from graphx.core.engine.decisions import Rows
from graphx.core.engine.engine import CLOSING, Engine, HostState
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
from graphx.core.engine.messages import (
    Called,
    Close,
    Closed,
    Ended,
    Fact,
    Found,
    Measured,
    Prepared,
    Recalled,
    Silent,
    Slept,
    Spent,
)
from graphx.core.engine.notes import AttentionRequest
from graphx.core.engine.params import whole_number
from graphx.core.engine.records import Attempt, Instance, Run
from graphx.core.engine.scope import inside
from graphx.core.expressions.evaluate import evaluate
from graphx.core.ir import Workflow
from graphx.core.keys import check_params
from graphx.core.kinds.base import Result
from graphx.core.wording import changed_secrets
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError
from graphx.protocol.events import Event
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.workspace import Place


def configure(workflow: Workflow, run: Run) -> None:
    """Give a new run its limits, which may depend on its inputs."""
    params = {key: evaluate(expr, run.lookup) for key, expr in workflow.params.items()}
    check_params("workflow", params, workflow)
    if "maxParallel" in params:
        run.state.parallel = whole_number(params["maxParallel"], "maxParallel", 1, limits.PARALLEL)
    run.state.set_budget(budgets.budget_from(params.get("budget", {})))


def load(stored: Stored, host: HostState, leases: LeaseTable, archive: Archive | None = None) -> Engine:
    """The state of a stored run. For a new run, its changes then hold the first instances."""
    engine = Engine(stored.workflow, Records(stored, archive), leases, host)
    engine.revive = partial(present.revive, engine)
    # The root itself takes no step while resources are closing, but its nodes may.
    top = open_scope(engine, engine.root)
    top.variables = blocks.workflow_variables(engine, top, stored.run.inputs)
    for path in (*(each.path for each in stored.instances), *(each.path for each in stored.attempts)):
        if "/" in path:
            reach(engine, path)
    _look_at_everything(engine)
    host.has_resources |= any(engine.site(root).staging for root in engine.worktrees)
    for attempt in stored.attempts:
        owner = engine.records.instances[attempt.owner]
        if owner.status == "running" and attempt.status != "waiting" and not settled_by(engine, owner):
            engine.schedule.executing.add(owner)
            held = {lease.workspace for lease in leases.of(owner.path) if lease.held}
            if any(root not in held for root, mode in claims_of(engine, owner) if mode == "read"):
                engine.schedule.forfeited.append(attempt)
    return engine


def _look_at_everything(engine: Engine) -> None:
    engine.schedule.agenda.append(engine.root)
    look_at_all(engine, children_of(engine.root).scopes[0])


def rows_behind(engine: Engine, events: Sequence[Event]) -> Rows:
    """The rows that the decisions with these events have changed."""
    records, paths = engine.records, {each.path for each in events if each.path}
    if any(each.kind == "decision.resume" for each in events):
        paths.update(each.path for each in records.needing_attention)
    return Rows(paths, {each.attempt for each in events if each.attempt and each.attempt in records.attempts})


def take_up(engine: Engine, decided: Stored) -> None:
    """Go on from the rows that decisions have changed."""
    records, was_cancelling = engine.records, engine.run.state.cancelling
    instances = [records.instances[each.path] for each in decided.instances]
    ended = {each for each in instances if each.ended}
    records.refresh(decided)
    for instance in instances:
        if instance.status == "pending":
            # It has been told something, and must still wait for its turn.
            continue
        if not instance.ended:
            engine.schedule.agenda.append(instance)
        elif instance not in ended:
            pass_on(engine, instance)
    engine.schedule.agenda.extend(records.instances[each.owner] for each in decided.attempts)
    # Any step may be waiting for an approval that was asked again.
    if engine.run.state.cancelling != was_cancelling or any(each.kind == "approval" for each in ended):
        _look_at_everything(engine)


def step(engine: Engine, facts: Sequence[Fact], now: float) -> Changes:
    """A host's step: take in the facts, and go as far as can be gone without anything outside."""
    run, host = engine.run, engine.host
    slept = sum([fact.seconds for fact in facts if isinstance(fact, Slept)])
    if slept:
        attempts.postpone_deadlines(engine, slept)
    if host.last_step:
        spending.count_time(engine, max(0.0, now - host.last_step - slept))
    host.last_step = now
    engine.records.set_time(now)
    engine.schedule.fresh = {}
    if run.status in RUN_ENDED:
        return engine.records.take_changes()
    if host.missing_secrets and not run.state.cancelling:
        names = ", ".join(host.missing_secrets)
        unset = f"Set the environment variable {names}, and resume from that shell."
        message = changed_secrets(host.missing_secrets).message if host.secrets_changed else unset
        engine.records.set_run_attention(AttentionRequest("secrets", message))
        engine.records.move_run("blocked", idle=True)
        return engine.records.take_changes()

    while engine.schedule.forfeited:
        attempt = engine.schedule.forfeited.pop()
        if attempt.side_effect == "none":
            attempts.stop(engine, attempt, "lease_lost")
    if engine.records.needing_attention and not run.state.cancelling:
        timeouts.expire_due(engine)
    engine.schedule.agenda += engine.schedule.postponed
    engine.schedule.postponed.clear()
    # After a load, blocks must give their scopes variables before any fact is looked at.
    _work(engine)
    for fact in facts:
        _take(engine, fact)
    if len(facts) > 1:
        # One of them may have changed the tree after another was measured.
        engine.schedule.fresh = {}
    engine.schedule.agenda.extend(engine.records.instances[path] for path in engine.schedule.take_due(now))
    has_asked = False
    while True:
        _work(engine, has_asked)
        if not engine.schedule.postponed:
            has_asked |= admit(engine)
        if not engine.schedule.agenda:
            break
    interrupting.enforce(engine)
    _report(engine)
    return engine.records.take_changes()


def _work(engine: Engine, has_asked: bool = False) -> None:
    """Other runs wait from when this one asks for a lease until it commits, so it then only starts nodes."""
    agenda, host = engine.schedule.agenda, engine.host
    while agenda:
        instance = agenda.popleft()
        if has_asked and not _only_starts(engine, instance):
            engine.schedule.postponed.append(instance)
        elif instance is engine.root and _must_close(engine):
            # Resources close before a terminal is chosen, since closing can fail or change files.
            if CLOSING not in host.busy:
                _close(engine, tuple(engine.site(root).place for root in engine.worktrees))
        else:
            nodes.advance(engine, instance)


def _only_starts(engine: Engine, instance: Instance) -> bool:
    return instance in engine.schedule.executing and not guards.has_checks(engine, instance)


def _must_close(engine: Engine) -> bool:
    """Not once a terminal has been chosen: it and the outcome share one commit, while the evidence holds."""
    children = engine.root.children
    if CLOSING in engine.host.busy:
        return True
    if not engine.host.has_resources or children is None or children.unfinished:
        return False
    return all(each.kind != "terminal" or each.status == "pending" for each in inside(engine.root))


def _close(engine: Engine, worktrees: tuple[Place, ...] = ()) -> None:
    engine.host.busy[CLOSING] = None
    engine.records.order(Close(worktrees))


def _take(engine: Engine, fact: Fact) -> None:
    host = engine.host
    match fact:
        case Ended() | Prepared() | Found():
            del host.busy[fact.attempt]
            host.stopping.discard(fact.attempt)
            attempt = engine.records.attempts[fact.attempt]
            try:
                _take_for_attempt(engine, attempt, fact)
            except GraphXError as error:
                nodes.blame(engine, engine.records.instances[attempt.owner], error)
            if attempt.path != attempt.owner and engine.records.instances[attempt.path].is_set_up:
                set_ups.wake_waiting(engine)
            if attempt.state.staged:
                engine.schedule.agenda += batches.riders_of(engine, attempt.state.staged)
        case Spent() | Silent():
            _take_news(engine, fact)
        case Recalled(attempt_id, keys):
            del host.busy[attempt_id]
            host.recalled[attempt_id] = keys
            engine.schedule.agenda.append(engine.records.instances[engine.records.attempts[attempt_id].owner])
        case Measured(path, revisions, fault):
            del host.busy[path]
            instance = engine.records.instances[path]
            for root, revision in revisions.items():
                engine.observe(root, revision, explained=False)
            if fault and fault.code == "workspace_unreachable":
                hold_up(engine, instance, "workspace", fault.message)
            elif fault:
                fail(engine, instance, fault)
            elif instance.status == "running":
                instance.seen = revisions
                engine.schedule.executing.add(instance)
            engine.schedule.agenda.append(instance)
        case Called():
            calls.take_answer(engine, fact)
        case Closed(fault):
            del host.busy[CLOSING]
            host.has_resources = False
            if fault:
                engine.run.state.cleanup = fault
            engine.schedule.agenda.append(engine.root)
        case Slept():
            pass


def _take_news(engine: Engine, fact: Spent | Silent) -> None:
    """It answers no order, and its turn may have ended meanwhile."""
    attempt = engine.records.attempts.get(fact.attempt)
    if attempt is None or attempt.state.turn != fact.turn:
        return
    if isinstance(fact, Spent):
        spending.count(engine, attempt, fact)
    elif engine.host.busy.get(attempt.id) in ("start", "collect"):
        attempts.stop(engine, attempt, "idle")
        attempts.drive(engine, attempt)


def _take_for_attempt(engine: Engine, attempt: Attempt, fact: Ended | Prepared | Found) -> None:
    if not isinstance(fact, Found) and fact.saved:
        accounting.put_aside(
            engine, attempt, fact.saved, fact.after if isinstance(fact, Ended) else fact.before
        )
        if isinstance(fact, Prepared):
            engine.observe(attempt.workspace, fact.saved, explained=False)
            if fact.before:
                engine.observe(attempt.workspace, fact.before, explained=True)
        engine.records.emit(
            "workspace.restored", attempt.path, attempt.id, f"the tree before was saved as {fact.saved.tree}"
        )
    if not isinstance(fact, Found) and fact.rebased:
        files = fact.after if isinstance(fact, Ended) else fact.before
        assert files
        accounting.rebase(engine, attempt, fact.rebased, files)
    if isinstance(fact, Ended):
        if fact.displaced:
            accounting.note_put_aside(engine, attempt)
        if fact.after and fact.quiescent and attempt.state.stop != "lease_lost":
            engine.schedule.fresh[attempt.workspace] = fact.after
        verdicts.conclude(engine, attempt, fact)
    elif isinstance(fact, Found):
        attempts.order(engine, attempt, "collect")
    elif attempt.state.stop:
        attempts.drive(engine, attempt)
    elif fact.fault and attempt.status == "waiting":
        verdicts.cannot_go_on(engine, attempt, fact.fault)
    elif fact.fault:
        verdicts.reject(engine, attempt, Result(failure=fact.fault))
    elif attempt.status == "waiting":
        assert fact.before
        verdicts.after_wait(engine, attempt, fact.before)
    elif verdicts.outdated(engine, attempt, fact.before):
        verdicts.look_again(engine, attempt, "the files changed before it started")
    else:
        attempts.activate(engine, attempt, fact.before, fact.handle)


def _report(engine: Engine) -> None:
    """Set the run's status from what is left to do."""
    run, root, host = engine.run, engine.root, engine.host
    if root.ended:
        for instance in list(engine.records.needing_attention):
            engine.records.set_attention(instance, None)
        engine.records.set_run_attention(None)
        # A cancelled run has no error, unless a resource failed to close.
        run.error = root.error or run.state.cleanup
        if root.status == "succeeded":
            run.outcome, run.output = "success" if root.passed else "failure", root.value
        status = "cancelled" if root.status == "cancelled" else "succeeded" if root.passed else "failed"
        return engine.records.move_run(status, idle=True)
    closing = CLOSING in host.busy
    working = (
        len(host.busy) > closing
        or bool(engine.schedule.alarms or engine.schedule.postponed or host.calling)
        or any(attempt.status == "offered" for attempt in engine.records.attempts.values())
        or len(engine.schedule.obstacles)
        > sum(each.status == "queued" for each in engine.records.needing_attention)
    )
    if not working and host.has_resources and not closing:
        _close(engine)
        closing = True
    # A run that only closes its resources before it parks already says what it waits for.
    parks = bool(engine.records.needing_attention or run.attention)
    return engine.records.move_run(
        engine.records.run_status(working or (closing and not parks)), idle=not working and not closing
    )
