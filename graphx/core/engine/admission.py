"""Who may start next: within `maxParallel`, the budget and the leases, in the order of becoming ready.

Only the head of each workspace's line asks for a lease, so the cost of a step does not grow with the line.
"""

from graphx.core.engine.leases import AGENT_SLOT, Claim, Lease
from graphx.core.engine.records import Instance, Need
from graphx.core.engine.reliance import reliance_of
from graphx.core.engine.schedule import Line
from graphx.core.engine.state import CLOSING, RunState
from graphx.core.kinds import KINDS
from graphx.core.kinds.merge import source_of
from graphx.protocol.statuses import LeaseMode


def claims_of(state: RunState, instance: Instance) -> list[Claim]:
    """All the leases that a node needs, which it takes at once."""
    node, own = instance.node, instance.scope.site.place.root
    kind = KINDS[node.kind]
    if not kind.uses_workspace(node.side_effect):
        return []
    modes: dict[str, LeaseMode] = {}
    if kind.executes:
        modes[own] = "read" if node.side_effect == "none" else "write"
    if node.kind == "merge":
        modes[source_of(instance).place.root] = "write"
    for root in reliance_of(state, instance).roots:
        modes.setdefault(root, "read")
    return [*modes.items(), AGENT_SLOT] if kind.is_agent or instance.needs_agent else [*modes.items()]


def enqueue(state: RunState, instance: Instance) -> None:
    if instance in state.schedule.queued:
        return
    claims = claims_of(state, instance)
    key = claims[0][0] if claims else ""
    # One that has a lease, or a place in line for one, must not wait behind those that wait for it.
    if state.leases.of(instance.path):
        key = instance.path
    if instance.status != "queued":
        state.move(instance, "queued")
    state.schedule.join_line(instance, key, claims)


def admit(state: RunState) -> None:
    """Move all that may start to the agenda."""
    state.schedule.obstacles = []
    spent, held_back = _spent_budget(state), None
    lines: list[Line] = list(state.schedule.lines.values())
    closing = CLOSING in state.hosting.busy
    while lines and not closing and len(state.schedule.executing) < state.run.memo.parallel:
        line = min(lines, key=_turn_of_head)
        instance, (_, claims) = next(iter(line.items()))
        if spent and (KINDS[instance.kind].runs_work or instance.needs_agent):
            held_back = spent
        elif not claims or _acquire(state, instance, claims):
            state.schedule.leave_line(instance)
            state.move(instance, "running")
            state.schedule.executing.add(instance)
            state.schedule.agenda.append(instance)
            if line:
                continue
        lines = [each for each in lines if each is not line]
    state.records.set_run_need(held_back)


def _turn_of_head(line: Line) -> int:
    return next(iter(line.values()))[0]


def _acquire(state: RunState, instance: Instance, claims: list[Claim]) -> bool:
    obstacle = state.leases.acquire(instance.path, claims)
    if obstacle is None:
        for root, mode in claims:
            if mode == "write":
                state.records.emit("lease.granted", instance.path, None, root)
        return True
    reason, need = _explain(state, obstacle)
    state.records.set_need(instance, need)
    # Turns within the run are routine. Waiting for another run is news.
    if obstacle.run != state.run.id:
        state.schedule.obstacles.append(obstacle)
        if reason != instance.reason:
            state.records.emit("node.queued", instance.path, None, reason)
    if reason != instance.reason:
        instance.reason = reason
    return False


def _explain(state: RunState, obstacle: Lease) -> tuple[str, Need | None]:
    if obstacle.mode == "agent":
        return f"waiting for one of the {state.leases.agents} agents that may run at once", None
    if obstacle.run == state.run.id:
        return f"waiting for {obstacle.path}, which is using the workspace", None
    verb = "holds" if obstacle.held else "is ahead in line for"
    reason = (
        f"waiting for run {obstacle.run}, whose node {obstacle.path} {verb} the lease on {obstacle.workspace}"
    )
    standing = state.leases.standing(obstacle.run)
    if standing == "working":
        return reason, None
    trouble = "has no host" if standing == "hostless" else "needs a person"
    return reason, Need("lease", f"This run is {reason}. That run {trouble}.", obstacle.run, obstacle.path)


def _spent_budget(state: RunState) -> Need | None:
    memo, tokens = state.run.memo, state.run.usage.total_tokens
    if memo.token_budget is not None and tokens >= memo.token_budget:
        return Need("budget", f"The budget of {memo.token_budget} tokens is spent: the run has used {tokens}.")
    if memo.time_budget is not None and memo.time_spent >= memo.time_budget:
        return Need(
            "budget", f"The budget of {memo.time_budget:g}s is spent: the run took {memo.time_spent:.1f}s."
        )
    return None
