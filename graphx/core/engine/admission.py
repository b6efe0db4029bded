"""Who may start next: within `maxParallel`, the budget and the leases, in the order of becoming ready.

Only the head of each workspace's line asks for a lease, so the cost of a step does not grow with the line.
"""

from graphx.core.engine.engine import CLOSING, Engine
from graphx.core.engine.leases import AGENT_SLOT, Claim, Lease
from graphx.core.engine.notes import AttentionRequest
from graphx.core.engine.params import params_of
from graphx.core.engine.records import Instance
from graphx.core.engine.reliance import reliance_of
from graphx.core.engine.schedule import Queue
from graphx.core.engine.spending import why_held
from graphx.core.kinds import KINDS
from graphx.core.kinds.merge import source_of
from graphx.protocol.statuses import LeaseMode

PAUSED = AttentionRequest("paused", "The run is paused. Work in flight finishes, and nothing new starts.")


def claims_of(engine: Engine, instance: Instance) -> list[Claim]:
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
    for root in reliance_of(engine, instance).roots:
        modes.setdefault(root, "read")
    return [*modes.items(), AGENT_SLOT] if kind.is_agent or instance.needs_agent else [*modes.items()]


def enqueue(engine: Engine, instance: Instance) -> None:
    if instance in engine.schedule.queued:
        return
    # After a load too, its keys are evaluated before any lease is asked for.
    params_of(instance)
    claims = claims_of(engine, instance)
    key = claims[0][0] if claims else ""
    # One that has a lease, or a place in line for one, must not wait behind those that wait for it.
    if engine.leases.of(instance.path):
        key = instance.path
    if instance.status != "queued":
        engine.move(instance, "queued")
    engine.schedule.join_line(instance, key, claims)


def admit(engine: Engine) -> bool:
    """Move all that may start to the agenda. Says whether it asked for a lease."""
    engine.schedule.obstacles = []
    if engine.run.state.paused and not engine.run.state.cancelling:
        engine.records.set_run_attention(PAUSED)
        return False
    if not (engine.schedule.lines or engine.run.attention):
        return False
    held_back, has_asked = None, False
    lines: list[Queue] = list(engine.schedule.lines.values())
    closing = CLOSING in engine.host.busy
    while lines and not closing and len(engine.schedule.executing) < engine.run.state.parallel:
        line = min(lines, key=_turn_of_head) if lines[1:] else lines[0]
        instance, (_, claims) = next(iter(line.items()))
        has_asked |= bool(claims)
        if (KINDS[instance.kind].runs_work or instance.needs_agent) and (why := why_held(engine, instance)):
            held_back = AttentionRequest("budget", why)
        elif not claims or _acquire(engine, instance, claims):
            engine.schedule.leave_line(instance)
            engine.move(instance, "running")
            engine.schedule.executing.add(instance)
            engine.schedule.agenda.append(instance)
            if line:
                continue
        lines = [each for each in lines if each is not line]
    engine.records.set_run_attention(held_back)
    return has_asked


def _turn_of_head(line: Queue) -> int:
    return next(iter(line.values()))[0]


def _acquire(engine: Engine, instance: Instance, claims: list[Claim]) -> bool:
    obstacle = engine.leases.acquire(instance.path, claims)
    if obstacle is None:
        for root, mode in claims:
            if mode == "write":
                engine.records.emit("lease.granted", instance.path, None, root)
        return True
    reason, attention = _explain(engine, obstacle)
    engine.records.set_attention(instance, attention)
    # Turns within the run are routine. Waiting for another run is news.
    if obstacle.run != engine.run.id:
        engine.schedule.obstacles.append(obstacle)
        if reason != instance.reason:
            engine.records.emit("node.queued", instance.path, None, reason)
    if reason != instance.reason:
        instance.reason = reason
    return False


def _explain(engine: Engine, obstacle: Lease) -> tuple[str, AttentionRequest | None]:
    if obstacle.mode == "agent":
        return f"waiting for one of the {engine.leases.agents} agents that may run at once", None
    if obstacle.run == engine.run.id:
        return f"waiting for {obstacle.path}, which is using the workspace", None
    verb = "holds" if obstacle.held else "is ahead in line for"
    reason = (
        f"waiting for run {obstacle.run}, whose node {obstacle.path} {verb} the lease on {obstacle.workspace}"
    )
    standing = engine.leases.standing(obstacle.run)
    if standing == "working":
        return reason, None
    trouble = "has no host" if standing == "hostless" else "needs a person"
    return reason, AttentionRequest(
        "lease", f"This run is {reason}. That run {trouble}.", obstacle.run, obstacle.path
    )
