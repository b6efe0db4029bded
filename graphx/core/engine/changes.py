"""A run's records in memory, and the few primitive changes that every rule is made of.

Each primitive checks the transition tables and appends the event. A host has the records of all that is open. A
decision has only those that it is about.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Protocol

import msgspec
from msgspec import Struct

from graphx.core.engine import transitions
from graphx.core.engine.messages import Order
from graphx.core.engine.notes import AttentionRequest
from graphx.core.engine.records import Attempt, Earlier, Instance, Run
from graphx.core.ir import Workflow
from graphx.protocol.events import Event
from graphx.protocol.evidence import Evidence
from graphx.protocol.statuses import ATTEMPT_ENDED, NODE_ENDED, RUN_ENDED, AttemptStatus, NodeStatus, RunStatus
from graphx.protocol.values import Record


class Tally(Record, frozen=True, array_like=True):
    """Running totals, so that nobody has to read a whole run to find what is open."""

    # How many instances have each status.
    nodes: dict[NodeStatus, int] = {}
    # Every attempt up to this serial has ended.
    attempts_ended: int = 0


class Stored(Record, frozen=True):
    """A run as the store holds it, or a part of it. Of its attempts, only those that have not ended."""

    workflow: Workflow
    run: Run
    instances: list[Instance] = []
    attempts: list[Attempt] = []
    last_attempt: int = 0
    last_event: int = 0
    evidence: list[Evidence] = []
    earlier: dict[str, Earlier] = {}
    tally: Tally = msgspec.field(default_factory=Tally)


class Archive(Protocol):
    """What has ended, for a run of which only the open part was loaded. It is read when a rule looks at it."""

    def instances(self, prefix: str) -> list[Instance]:
        """Those of the scope with this prefix."""
        ...

    def evidence(self) -> list[Evidence]: ...


class Changes(Struct):
    """What one step did: to be written in one transaction, and then carried out."""

    run: Run | None = None
    instances: dict[str, Instance] = {}
    attempts: dict[str, Attempt] = {}
    events: list[Event] = []
    evidence: list[Evidence] = []
    orders: list[Order] = []
    # The paths and ids of those that are new.
    added: set[str] = set()
    tally: Tally | None = None


class IllegalTransition(AssertionError):
    pass


def timestamp(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1e6) // 1000, 1000)
    return f"{_second(whole)}.{milliseconds:03}Z"


@lru_cache(maxsize=1)
def _second(seconds: int) -> str:
    """Many steps fall within one."""
    return datetime.fromtimestamp(seconds, UTC).isoformat().removesuffix("+00:00")


class Records:
    def __init__(self, stored: Stored, archive: Archive | None = None) -> None:
        self.run = stored.run
        self.last_attempt, self.last_event = stored.last_attempt, stored.last_event
        self.earlier = stored.earlier
        self.instances: dict[str, Instance] = {}
        self._counts, self._attempts_ended = dict(stored.tally.nodes), stored.tally.attempts_ended
        self.needing_attention: set[Instance] = set()
        # Open attempts, by id and by owner.
        self.attempts: dict[str, Attempt] = {}
        self.attempt_of: dict[str, Attempt] = {}
        # The time of the step or decision at hand.
        self.now, self.stamp = 0.0, stored.run.created_at

        self.archive, self._evidence = archive, list(stored.evidence)
        self._changes = Changes()
        # The keys of what has changed, in order.
        self._changed_runs: dict[str, None] = {}
        self._changed_paths: dict[str, None] = {}
        self._changed_attempts: dict[str, None] = {}
        self.run.watch(self._changed_runs, self.run.id)
        self._hold_instances(stored.instances)
        for attempt in stored.attempts:
            self._hold_attempt(attempt)

    @property
    def tally(self) -> Tally:
        return Tally({status: count for status, count in self._counts.items() if count}, self._attempts_ended)

    @property
    def instance_count(self) -> int:
        return sum(self._counts.values())

    def set_time(self, now: float) -> None:
        self.now, self.stamp = now, timestamp(now)

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        changes.run = self.run if self._changed_runs else None
        changes.instances = {path: self.instances[path] for path in self._changed_paths}
        ended = changes.attempts
        changes.attempts = {key: ended.get(key) or self.attempts[key] for key in self._changed_attempts}
        changes.tally = self.tally
        self._changed_runs.clear()
        self._changed_paths.clear()
        self._changed_attempts.clear()
        return changes

    def add_instance(self, instance: Instance) -> None:
        self._hold_instances([instance])
        self._changed_paths[instance.path] = None
        self._changes.added.add(instance.path)
        self._counts[instance.status] = self._counts.get(instance.status, 0) + 1

    def is_saved(self, instance: Instance) -> bool:
        return instance.path not in self._changed_paths

    def add_attempt(self, attempt: Attempt) -> None:
        self._hold_attempt(attempt)
        self._changed_attempts[attempt.id] = None
        self._changes.added.add(attempt.id)
        self.last_attempt = attempt.serial

    def recall(self, prefix: str) -> None:
        """Bring in the ended instances of a scope."""
        if self.archive:
            found = self.archive.instances(prefix)
            self._hold_instances(each for each in found if each.path not in self.instances)

    def refresh(self, decided: Stored) -> None:
        """Take on the rows that a decision has changed."""
        decided.run.inputs = self.run.inputs
        self.run.refresh(decided.run)
        self.last_event = decided.last_event
        for stored in decided.instances:
            instance = self.instances[stored.path]
            self._recount(instance.status, stored.status)
            instance.refresh(stored)
            (self.needing_attention.add if instance.attention else self.needing_attention.discard)(instance)
        for stored in decided.attempts:
            self.attempts[stored.id].refresh(stored)

    def _recount(self, old: NodeStatus, new: NodeStatus) -> None:
        counts = self._counts
        counts[old] = counts.get(old, 0) - 1
        counts[new] = counts.get(new, 0) + 1

    def _hold_instances(self, instances: Iterable[Instance]) -> None:
        for instance in instances:
            self.instances[instance.path] = instance
            instance.watch(self._changed_paths, instance.path)
            if instance.attention:
                self.needing_attention.add(instance)

    def _hold_attempt(self, attempt: Attempt) -> None:
        self.attempts[attempt.id] = self.attempt_of[attempt.owner] = attempt
        attempt.watch(self._changed_attempts, attempt.id)

    def emit(
        self, kind: str, path: str | None = None, attempt: str | None = None, detail: str | None = None
    ) -> None:
        self.last_event += 1
        self._changes.events.append(
            Event(self.run.id, self.last_event, self.stamp, kind, path, attempt, detail)
        )

    def order(self, order: Order) -> None:
        """An order leaves with the changes, so nothing is carried out before its cause is committed."""
        self._changes.orders.append(order)

    def add_evidence(self, row: Evidence) -> None:
        self._changes.evidence.append(row)
        self._evidence.append(row)

    def places_passed(self, check: str, tree: str) -> set[str]:
        """The workspaces in which the check at that path has passed on this tree."""
        passes = self._passes
        while self._evidence:
            row = self._evidence.pop()
            if row.verdict == "passed":
                passes.setdefault((row.path, row.tree), set()).add(row.place)
        return passes.get((check, tree), set())

    def has_passed(self, check: Instance, root: str, tree: str) -> bool:
        return root in self.places_passed(check.path, tree)

    @cached_property
    def _passes(self) -> dict[tuple[str, str | None], set[str]]:
        self._evidence += self.archive.evidence() if self.archive else ()
        return {}

    def move(self, instance: Instance, status: NodeStatus, reason: str | None = None) -> None:
        if status not in transitions.NODE.get(instance.status, ()):
            raise IllegalTransition(f"node {instance.path}: {instance.status} -> {status}")
        if instance.path:
            self._recount(instance.status, status)
        instance.status = status
        if instance.attention:
            self.set_attention(instance, None)
        if status in NODE_ENDED:
            # Its `error` says the rest.
            instance.ended_at, instance.reason = self.stamp, reason if status == "skipped" else None
        else:
            instance.reason = reason
        if status == "running":
            instance.started_at = instance.started_at or self.stamp
        elif status != "queued":
            instance.state.forget_leased()
        # Most instances leave the queue within the step. Admission announces those that stay.
        if instance.path and status != "queued":
            self.emit(f"node.{status}", instance.path, None, reason)

    def move_attempt(self, attempt: Attempt, status: AttemptStatus, detail: str | None = None) -> None:
        if status not in transitions.ATTEMPT.get(attempt.status, ()):
            raise IllegalTransition(f"attempt {attempt.id}: {attempt.status} -> {status}")
        attempt.status = status
        if status in ATTEMPT_ENDED:
            state = attempt.state
            attempt.ended_at, state.issued_at = self.stamp, 0.0
            state.deadline = state.time_left = state.submission = state.follow_up = None
            self._changes.attempts[attempt.id] = self.attempts.pop(attempt.id)
            del self.attempt_of[attempt.owner]
            # Only a host ends attempts, and it holds all that are open, oldest first.
            oldest = next(iter(self.attempts.values()), None)
            self._attempts_ended = oldest.serial - 1 if oldest else self.last_attempt
        self.emit(f"attempt.{status}", attempt.path, attempt.id, detail)

    def move_run(self, status: RunStatus, idle: bool) -> None:
        run = self.run
        run.idle = idle
        if status == run.status:
            return
        if status not in transitions.RUN.get(run.status, ()):
            raise IllegalTransition(f"run {run.id}: {run.status} -> {status}")
        run.status = status
        if status in RUN_ENDED:
            run.ended_at = self.stamp
        self.emit(f"run.{status}", detail=run.error.message if run.error else run.outcome)

    def set_attention(self, instance: Instance, attention: AttentionRequest | None) -> None:
        if attention != instance.attention:
            instance.attention = attention
            (self.needing_attention.add if attention else self.needing_attention.discard)(instance)

    def set_run_attention(self, attention: AttentionRequest | None) -> None:
        if attention != self.run.attention:
            self.run.attention = attention

    def run_status(self, working: bool) -> RunStatus:
        """Of a run that has not ended."""
        if not self.needing_attention and not self.run.attention:
            assert working, f"run {self.run.id} has nothing to do and needs nobody"
            return "running"
        kinds = {each.attention.kind for each in (*self.needing_attention, self.run) if each.attention}
        if "ambiguous" in kinds:
            return "ambiguous"
        if working:
            return "running"
        return "waiting" if kinds <= {"approval", "question", "paused", "lease"} else "blocked"
