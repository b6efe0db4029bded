"""Who may start next: within `maxParallel`, the budget and the leases, in the order of becoming ready.

Only the head of each workspace's line asks for a lease, so the cost of a step does not grow with the line.
"""

from collections import OrderedDict

from graphx.core.engine.attempts import uses_workspace
from graphx.core.engine.jobs import source_of
from graphx.core.engine.leases import AGENT_SLOT, Claim, Lease
from graphx.core.engine.lifecycle import leave_queue
from graphx.core.engine.records import Instance, Need
from graphx.core.engine.reliance import reliance_of
from graphx.core.engine.state import CLOSING, Line, RunState
from graphx.protocol.statuses import LeaseMode

_FREE = ("terminal", "approval", "worktree", "merge")


def claims_of(state: RunState, instance: Instance) -> list[Claim]:
    """All the leases that a node needs, which it takes at once."""
    node, own = instance.node, instance.scope.site.place.root
    if not uses_workspace(node.kind, node.side_effect):
        return []
    modes: dict[str, LeaseMode] = {}
    if node.kind not in ("terminal", "approval"):
        modes[own] = "read" if node.side_effect == "none" else "write"
    if node.kind == "merge":
        modes[source_of(instance).place.root] = "write"
    for root in reliance_of(state, instance).roots:
        modes.setdefault(root, "read")
    return [*modes.items(), AGENT_SLOT] if node.kind == "agent" or instance.needs_agent else [*modes.items()]


def enqueue(state: RunState, instance: Instance) -> None:
    if instance in state.queued:
        return
    claims = claims_of(state, instance)
    key = claims[0][0] if claims else ""
    # One that has a lease, or a place in line for one, must not wait behind those that wait for it.
    if instance.path in state.leased:
        key = instance.path
    if instance.status != "queued":
        state.move(instance, "queued")
    state.turns += 1
    state.queued[instance] = key
    if key not in state.queues:
        state.queues[key] = OrderedDict()
    state.queues[key][instance] = (state.turns, claims)


def admit(state: RunState) -> None:
    """Move all that may start to the agenda."""
    state.obstacles = []
    spent, held_back = _spent_budget(state), None
    lines: list[Line] = list(state.queues.values())
    closing = CLOSING in state.hosting.busy
    while lines and not closing and len(state.executing) < state.run.memo.parallel:
        line = min(lines, key=_turn_of_head)
        instance, (_, claims) = next(iter(line.items()))
        if spent and (instance.kind not in _FREE or instance.needs_agent):
            held_back = spent
        elif not claims or _acquire(state, instance, claims):
            leave_queue(state, instance)
            state.move(instance, "running")
            state.executing.add(instance)
            state.agenda.append(instance)
            if line:
                continue
        lines = [each for each in lines if each is not line]
    state.set_run_need(held_back)


def _turn_of_head(line: Line) -> int:
    return next(iter(line.values()))[0]


def _acquire(state: RunState, instance: Instance, claims: list[Claim]) -> bool:
    state.leased.add(instance.path)
    obstacle = state.leases().acquire(instance.path, claims)
    if obstacle is None:
        for root, mode in claims:
            if mode == "write":
                state.emit("lease.granted", instance.path, None, root)
        return True
    reason, need = _explain(state, obstacle)
    state.set_need(instance, need)
    # Turns within the run are routine. Waiting for another run is news.
    if obstacle.run != state.run.id:
        state.obstacles.append(obstacle)
        if reason != instance.reason:
            state.emit("node.queued", instance.path, None, reason)
    if reason != instance.reason:
        instance.reason = reason
        state.touch(instance)
    return False


def _explain(state: RunState, obstacle: Lease) -> tuple[str, Need | None]:
    if obstacle.mode == "agent":
        return f"waiting for one of the {state.leases().agents} agents that may run at once", None
    if obstacle.run == state.run.id:
        return f"waiting for {obstacle.path}, which is using the workspace", None
    verb = "holds" if obstacle.held else "is ahead in line for"
    reason = (
        f"waiting for run {obstacle.run}, whose node {obstacle.path} {verb} the lease on {obstacle.workspace}"
    )
    standing = state.leases().standing(obstacle.run)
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
