"""The statuses that reports, events and the store's views show."""

from typing import Literal

type RunStatus = Literal["running", "waiting", "blocked", "ambiguous", "succeeded", "failed", "cancelled"]
type NodeStatus = Literal[
    "pending", "queued", "running", "sleeping", "waiting", "blocked", "ambiguous",
    "succeeded", "failed", "skipped", "cancelled",
]  # fmt: skip
type AttemptStatus = Literal[
    "reserved", "offered", "active", "limited", "waiting", "ambiguous",
    "succeeded", "failed", "lost", "cancelled", "resolved",
]  # fmt: skip
type AttentionKind = Literal[
    "approval", "question", "ambiguous", "no_verdict", "stale_evidence", "stale_build", "branch", "workspace",
    "lease", "budget", "paused", "secrets", "host",
]  # fmt: skip
type LeaseMode = Literal["read", "write", "agent"]

RUN_ENDED = frozenset({"succeeded", "failed", "cancelled"})
NODE_ENDED = RUN_ENDED | {"skipped"}
ATTEMPT_ENDED = RUN_ENDED | {"lost", "resolved"}
