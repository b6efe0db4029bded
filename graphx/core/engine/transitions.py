"""Every change of status that the engine may make, as three tables.

Each maps a status to those that may follow it; a status with no entry is final. `Records` refuses any other
move, and the diagrams in plan.md are drawn from these tables.
"""

from graphx.protocol.statuses import AttemptStatus, NodeStatus, RunStatus

RUN: dict[RunStatus, tuple[RunStatus, ...]] = {
    "running": ("waiting", "blocked", "ambiguous", "succeeded", "failed", "cancelled"),
    "waiting": ("running", "blocked", "ambiguous", "succeeded", "failed", "cancelled"),
    "blocked": ("running", "waiting", "ambiguous", "succeeded", "failed", "cancelled"),
    "ambiguous": ("running", "waiting", "blocked", "succeeded", "failed", "cancelled"),
}

NODE: dict[NodeStatus, tuple[NodeStatus, ...]] = {
    # Gates and failure terminals end at once. Blocks and settlements do not queue.
    "pending": ("queued", "running", "succeeded", "failed", "skipped"),
    # For a place among `maxParallel`, a lease and the budget.
    "queued": ("running", "failed", "skipped", "cancelled"),
    "running": ("queued", "sleeping", "waiting", "blocked", "ambiguous", "succeeded", "failed", "cancelled"),
    # Before a retry.
    "sleeping": ("queued", "running", "failed", "cancelled"),
    # For the answer to its question, or for an approval: its own, or a stale one that it names.
    "waiting": ("queued", "succeeded", "failed", "skipped", "cancelled"),
    # No verdict can be had.
    "blocked": ("queued", "running", "succeeded", "failed", "cancelled"),
    "ambiguous": ("running", "succeeded", "failed", "cancelled"),
}

ATTEMPT: dict[AttemptStatus, tuple[AttemptStatus, ...]] = {
    "reserved": ("offered", "active", "failed", "lost", "cancelled"),
    # A ticket that no task has bound yet.
    "offered": ("active", "failed", "lost", "cancelled"),
    # Back to reserved when recovery proves that it never started.
    "active": ("reserved", "limited", "waiting", "ambiguous", "succeeded", "failed", "lost", "cancelled"),
    # Waiting for a rate or usage limit to reset.
    "limited": ("active", "waiting", "ambiguous", "failed", "lost", "cancelled"),
    # Between two turns, for an answer or for more budget.
    "waiting": ("active", "ambiguous", "failed", "lost", "cancelled"),
    "ambiguous": ("resolved",),
}
