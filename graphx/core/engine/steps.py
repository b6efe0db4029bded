"""The engine's entry points: a run's state and an input in, changes and orders out.

The engine is level-triggered. Facts and decisions change records; then every instance on the agenda takes the
step that its records call for. A state that was just loaded has all unfinished instances on its agenda, so
recovery, and acting on another process's decision, are the ordinary path.
"""

from collections.abc import Callable, Sequence

from graphx.core.engine import attempts, decisions, nodes, present, verdicts
from graphx.core.engine.admission import admit, claims_of
from graphx.core.engine.leases import LeaseTable
from graphx.core.engine.lifecycle import fail, hold_up, open_scope, schedule, settled_by
from graphx.core.engine.messages import Close, Closed, Decision, Ended, Fact, Found, Measured, Prepared, Slept
from graphx.core.engine.params import whole_number
from graphx.core.engine.records import Attempt, Need, Run
from graphx.core.engine.results import Result
from graphx.core.engine.scope import inside
from graphx.core.engine.state import CLOSING, Changes, Hosting, RunState, Stored
from graphx.core.expressions.evaluate import MISSING, evaluate
from graphx.core.ir import Workflow
from graphx.core.keys import check_params
from graphx.core.wording import changed_secrets
from graphx.protocol import limits
from graphx.protocol.durations import parse_duration
from graphx.protocol.errors import GraphXError
from graphx.protocol.statuses import RUN_ENDED, RunStatus
from graphx.protocol.values import Json
from graphx.protocol.workspace import Place

type Leases = Callable[[], LeaseTable]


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


def load(stored: Stored, hosting: Hosting, leases: Leases) -> RunState:
    """The state of a stored run. For a new run, its changes then hold the first instances."""
    state = RunState(stored, hosting)
    state.leases = leases
    state.leased = {lease.path for lease in leases().rows if lease.run == stored.run.id}
    state.agenda.append(state.root)
    scope = open_scope(state, state.root)
    # The root itself takes no step while resources are closing, but its nodes may.
    scope.variables["inputs"] = stored.run.inputs
    schedule(state, scope)
    hosting.has_resources |= any(state.site(root).staging for root in state.worktrees)
    for attempt in stored.attempts:
        owner = state.instances[attempt.owner]
        if attempt.path != owner.path:
            present.prepare_to_look_again(state, state.instances[attempt.path])
        if owner.status == "running" and not settled_by(state, owner):
            state.executing.add(owner)
            held = {lease.workspace for lease in leases().of(owner.path) if lease.held}
            if any(root not in held for root, mode in claims_of(state, owner) if mode == "read"):
                state.forfeited.append(attempt)
    return state


def decide(
    state: RunState, decision: Decision, now: float, leases: Leases
) -> tuple[Changes, GraphXError | None]:
    """Record a decision. The error, if any, is for whoever sent it, once the changes are committed."""
    state.begin_step(now, leases)
    result = decisions.apply(state, decision)
    if result:
        state.move_run(_status(state, working=True), idle=False)
    return state.take_changes(), result if isinstance(result, GraphXError) else None


def step(state: RunState, facts: Sequence[Fact], now: float, leases: Leases) -> Changes:
    """A host's step: take in the facts, and go as far as can be gone without anything outside."""
    run, hosting = state.run, state.hosting
    slept = sum(fact.seconds for fact in facts if isinstance(fact, Slept))
    if slept:
        attempts.postpone_deadlines(state, slept)
    if run.memo.time_budget is not None and hosting.busy and hosting.last_step:
        run.memo.time_spent += max(0.0, now - hosting.last_step - slept)
        state.touch_run()
    hosting.last_step = now
    state.begin_step(now, leases)
    if run.status in RUN_ENDED:
        return state.take_changes()
    if hosting.missing_secrets and not run.memo.cancelling:
        names = ", ".join(hosting.missing_secrets)
        unset = f"Set the environment variable {names}, and resume from that shell."
        message = changed_secrets(hosting.missing_secrets) if hosting.secrets_changed else unset
        state.set_run_need(Need("secrets", message))
        state.move_run("blocked", idle=True)
        return state.take_changes()

    while state.forfeited:
        attempt = state.forfeited.pop()
        if attempt.side_effect == "none":
            attempts.stop(state, attempt, "lease_lost")
    # After a load, blocks must give their scopes variables before any fact is looked at.
    _work(state)
    for fact in facts:
        _take(state, fact)
    if len(facts) > 1:
        # One of them may have changed the tree after another was measured.
        state.fresh = {}
    while (alarm := state.next_alarm()) is not None and alarm <= now:
        path = state.timers[0][1]
        del state.alarms[path]
        state.agenda.append(state.instances[path])
    while True:
        _work(state)
        admit(state)
        if not state.agenda:
            break
    _report(state)
    return state.take_changes()


def _work(state: RunState) -> None:
    agenda, hosting = state.agenda, state.hosting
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
    state.changes.orders.append(Close(worktrees))


def _take(state: RunState, fact: Fact) -> None:
    hosting = state.hosting
    match fact:
        case Ended() | Prepared() | Found():
            del hosting.busy[fact.attempt]
            hosting.stopping.discard(fact.attempt)
            attempt = state.attempts[fact.attempt]
            try:
                _take_for_attempt(state, attempt, fact)
            except GraphXError as error:
                nodes.blame(state, state.instances[attempt.owner], error)
        case Measured(path, revisions, fault):
            del hosting.busy[path]
            instance = state.instances[path]
            for root, revision in revisions.items():
                state.observe(root, revision, explained=False)
            if fault and fault.code == "workspace_unreachable":
                hold_up(state, instance, "workspace", fault.message)
            elif fault:
                fail(state, instance, fault)
            elif instance.status == "running":
                instance.seen = revisions
                state.executing.add(instance)
            state.agenda.append(instance)
        case Closed(fault):
            del hosting.busy[CLOSING]
            hosting.has_resources = False
            if fault:
                state.run.memo.cleanup = fault
                state.touch_run()
            state.agenda.append(state.root)
        case Slept():
            pass


def _take_for_attempt(state: RunState, attempt: Attempt, fact: Ended | Prepared | Found) -> None:
    if not isinstance(fact, Found) and fact.saved:
        verdicts.put_aside(state, attempt, fact.saved, fact.after if isinstance(fact, Ended) else fact.before)
        if isinstance(fact, Prepared):
            state.observe(attempt.workspace, fact.saved, explained=False)
            if fact.before:
                state.observe(attempt.workspace, fact.before, explained=True)
        state.emit(
            "workspace.restored", attempt.path, attempt.id, f"the tree before was saved as {fact.saved.tree}"
        )
    if isinstance(fact, Ended):
        if fact.displaced:
            state.run.memo.put_aside = True
            state.touch_run()
        if fact.after and fact.quiescent and attempt.memo.stop != "lease_lost":
            state.fresh[attempt.workspace] = fact.after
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
        for instance in list(state.needy):
            state.set_need(instance, None)
        state.set_run_need(None)
        # A cancelled run has no error, unless a resource failed to close.
        run.error = root.error or run.memo.cleanup
        if root.status == "succeeded":
            run.outcome, run.output = "success" if root.passed else "failure", root.value
        status = "cancelled" if root.status == "cancelled" else "succeeded" if root.passed else "failed"
        return state.move_run(status, idle=True)
    closing = CLOSING in hosting.busy
    working = (
        len(hosting.busy) > closing
        or bool(state.alarms)
        or any(attempt.status == "offered" for attempt in state.attempts.values())
        or len(state.obstacles) > sum(each.status == "queued" for each in state.needy)
    )
    if not working and hosting.has_resources and not closing:
        _close(state)
        closing = True
    # A run that only closes its resources before it parks already says what it waits for.
    parks = bool(state.needy or run.need)
    return state.move_run(_status(state, working or (closing and not parks)), idle=not working and not closing)


def _status(state: RunState, working: bool) -> RunStatus:
    if not state.needy and not state.run.need:
        assert working, f"run {state.run.id} has nothing to do and needs nobody"
        return "running"
    kinds = {each.need.kind for each in (*state.needy, state.run) if each.need}
    if "ambiguous" in kinds:
        return "ambiguous"
    if working:
        return "running"
    return "waiting" if kinds <= {"approval", "lease"} else "blocked"
