"""One run in memory, and the few primitive changes that every rule is made of.

Each primitive checks the transition tables, notes what must be written, and appends the event.
"""

import heapq
from collections import OrderedDict, deque
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from msgspec import Struct

from graphx.core.engine import transitions
from graphx.core.engine.leases import Claim, Lease, LeaseTable
from graphx.core.engine.messages import Action, Order
from graphx.core.engine.records import Attempt, Earlier, Instance, InstanceMemo, Need, Run, Site
from graphx.core.engine.scope import Links
from graphx.core.ir import Node, Workflow, walk
from graphx.protocol.events import Event
from graphx.protocol.evidence import Evidence
from graphx.protocol.statuses import ATTEMPT_ENDED, RUN_ENDED, AttemptStatus, LeaseMode, NodeStatus, RunStatus
from graphx.protocol.values import Json, Record
from graphx.protocol.workspace import STAGING, Revision

if TYPE_CHECKING:
    from graphx.core.engine.reliance import Reliance

type Line = OrderedDict[Instance, tuple[int, list[Claim]]]

# Stands in `Hosting.busy` for the order to close resources.
CLOSING = "/"


class Stored(Record, frozen=True):
    """A run as the store holds it. Of its attempts, only those that have not ended."""

    workflow: Workflow
    run: Run
    instances: list[Instance] = []
    attempts: list[Attempt] = []
    last_attempt: int = 0
    last_event: int = 0
    evidence: list[Evidence] = []
    earlier: dict[str, Earlier] = {}


class Changes(Struct):
    """What one step did: to be written in one transaction, and then carried out."""

    run: Run | None = None
    instances: dict[str, Instance] = {}
    attempts: dict[str, Attempt] = {}
    events: list[Event] = []
    evidence: list[Evidence] = []
    orders: list[Order] = []


class Hosting(Struct):
    """What belongs to a host and not to the run. It outlasts a reload of the state and dies with the host."""

    # The folders for attempts' files and for worktrees.
    files: str = ""
    worktrees: str = ""
    # The secrets that it cannot go on without. They are unset, or else have changed.
    missing_secrets: tuple[str, ...] = ()
    secrets_changed: bool = False
    # Finds the pure Python functions that a machine uses as reducers and routers.
    function: Callable[[str], Callable[..., Json]] | None = None
    # Orders not yet answered: by attempt id, by instance path for a measurement, and CLOSING.
    busy: dict[str, Action | None] = {}
    stopping: set[str] = set()
    # Whether an executor may have something open: run-scoped resources, a server or idle helpers.
    has_resources: bool = False
    last_step: float = 0.0


class IllegalTransition(AssertionError):
    pass


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


class RunState:
    def __init__(self, stored: Stored, hosting: Hosting) -> None:
        self.workflow = stored.workflow
        self.run = stored.run
        self.hosting = hosting
        self.instances = {instance.path: instance for instance in stored.instances}
        # Open attempts, by owner and by id.
        self.attempt_of = {attempt.owner: attempt for attempt in stored.attempts}
        self.attempts = {attempt.id: attempt for attempt in stored.attempts}
        self.last_attempt = stored.last_attempt
        self.last_event = stored.last_event
        self.earlier = stored.earlier
        # Which kinds of check the workflow has at all, so that others cost nothing.
        nodes = walk(self.workflow.graph)
        kinds = {(node.kind, node.side_effect) for node in nodes}
        self.merges = [node for node in nodes if node.kind == "merge"]
        self.has_lost_checks = any(instance.memo.off_by_other for instance in stored.instances)
        self.has_approvals = ("approval", "none") in kinds
        decides = any(node.kind == "gate" or node.when or node.until or node.routes for node in nodes)
        readers = {("agent", "none"), ("command", "none"), ("verifier", "none")}
        self.has_reviews = decides and not readers.isdisjoint(kinds)
        self.has_evidence = self.has_approvals or self.has_reviews or ("verifier", "none") in kinds
        # The places in which a check has passed, by its path and the tree.
        self.passes: dict[tuple[str, str | None], set[str]] = {}
        for row in stored.evidence:
            self._index(row)

        # The workflow itself is a block like any other, with no row.
        self.root = Instance("", "workflow", InstanceMemo(), "running")
        self.root.node = Node("", "workflow", body=self.workflow.graph)
        self.root.params = {}
        # Instances in the scopes opened so far. A rerun's kept ones count only once it reaches them.
        self.opened = 0
        self.links: dict[int, Links] = {}
        self.worktrees: dict[str, Instance] = {}

        # Instances that may be able to take a step. Looking at one that cannot is harmless.
        self.agenda: deque[Instance] = deque()
        # Instances that wait to be admitted, with their turn and claims, in one line for each workspace.
        self.queues: dict[str, Line] = {}
        self.queued: dict[Instance, str] = {}
        self.turns = 0
        # For planning a rerun, in which nothing executes: every item of a map opens at once.
        self.unbounded = False
        self.executing: set[Instance] = set()
        self.leased: set[str] = set()
        # The checks that unfinished nodes rely on.
        self.reliances: dict[Instance, Reliance] = {}
        # Attempts whose read lease another run took while this one had no host.
        self.forfeited: list[Attempt] = []
        self.needy = {instance for instance in stored.instances if instance.need}
        self.timers: list[tuple[float, str]] = []
        self.alarms: dict[str, float] = {}

        self.changes = Changes()
        self.now = 0.0
        self.stamp = ""
        # Revisions measured under a lease that passes on within this step, so that they still hold.
        self.fresh: dict[str, Revision] = {}
        # Leases of other runs that hold this one up.
        self.obstacles: list[Lease] = []
        self.leases: Callable[[], LeaseTable]

    def begin_step(self, now: float, leases: Callable[[], LeaseTable]) -> None:
        self.now, self.stamp, self.leases = now, timestamp(now), leases
        self.fresh = {}

    def take_changes(self) -> Changes:
        changes, self.changes = self.changes, Changes()
        return changes

    def emit(
        self, kind: str, path: str | None = None, attempt: str | None = None, detail: str | None = None
    ) -> None:
        self.last_event += 1
        self.changes.events.append(Event(self.run.id, self.last_event, self.stamp, kind, path, attempt, detail))

    def record(self, row: Evidence) -> None:
        self.changes.evidence.append(row)
        self._index(row)

    def _index(self, row: Evidence) -> None:
        if row.verdict == "passed":
            self.passes.setdefault((row.path, row.tree), set()).add(row.place)

    def has_passed(self, check: Instance, root: str, tree: str) -> bool:
        return root in self.passes.get((check.path, tree), ())

    def touch(self, instance: Instance) -> None:
        if instance.path:
            self.changes.instances[instance.path] = instance

    def touch_attempt(self, attempt: Attempt) -> None:
        self.changes.attempts[attempt.id] = attempt

    def touch_run(self) -> None:
        self.changes.run = self.run

    def move(self, instance: Instance, status: NodeStatus, reason: str | None = None) -> None:
        if status not in transitions.NODE.get(instance.status, ()):
            raise IllegalTransition(f"node {instance.path}: {instance.status} -> {status}")
        instance.status, instance.reason = status, reason
        if instance.need:
            self.set_need(instance, None)
        if status != "running":
            self.executing.discard(instance)
            instance.seen = None
            if status != "queued":
                # What a merge has staged holds only under its lease.
                instance.memo.staged = instance.memo.tip = None
            if self.reliances:
                self.reliances.pop(instance, None)
        elif instance.started_at is None:
            instance.started_at = self.stamp
        self.alarms.pop(instance.path, None)
        if instance.path:
            self.changes.instances[instance.path] = instance
            # Most instances leave the queue within the step. Admission announces those that stay.
            if status != "queued":
                self.emit(f"node.{status}", instance.path, None, reason)

    def move_attempt(self, attempt: Attempt, status: AttemptStatus, detail: str | None = None) -> None:
        if status not in transitions.ATTEMPT.get(attempt.status, ()):
            raise IllegalTransition(f"attempt {attempt.id}: {attempt.status} -> {status}")
        attempt.status = status
        self.alarms.pop(attempt.owner, None)
        if status in ATTEMPT_ENDED:
            memo = attempt.memo
            attempt.ended_at, memo.issued_at = self.stamp, 0.0
            memo.deadline = memo.time_left = memo.submission = memo.follow_up = None
            del self.attempts[attempt.id], self.attempt_of[attempt.owner]
        self.changes.attempts[attempt.id] = attempt
        self.emit(f"attempt.{status}", attempt.path, attempt.id, detail)

    def move_run(self, status: RunStatus, idle: bool) -> None:
        run = self.run
        if idle != run.idle:
            run.idle = idle
            self.touch_run()
        if status == run.status:
            return
        if status not in transitions.RUN.get(run.status, ()):
            raise IllegalTransition(f"run {run.id}: {run.status} -> {status}")
        run.status = status
        if status in RUN_ENDED:
            run.ended_at = self.stamp
        self.touch_run()
        self.emit(f"run.{status}", detail=run.error.message if run.error else run.outcome)

    def set_need(self, instance: Instance, need: Need | None) -> None:
        if need != instance.need:
            instance.need = need
            (self.needy.add if need else self.needy.discard)(instance)
            self.touch(instance)

    def set_run_need(self, need: Need | None) -> None:
        if need != self.run.need:
            self.run.need = need
            self.touch_run()

    def wake_at(self, path: str, when: float) -> None:
        """Put the instance on the agenda at that time, unless it or its attempt has moved by then."""
        if self.alarms.get(path) != when:
            self.alarms[path] = when
            heapq.heappush(self.timers, (when, path))

    def next_alarm(self) -> float | None:
        timers = self.timers
        while timers and self.alarms.get(timers[0][1]) != timers[0][0]:
            heapq.heappop(timers)
        return timers[0][0] if timers else None

    def release(self, instance: Instance, mode: LeaseMode | None = None) -> None:
        if instance.path not in self.leased:
            return
        if mode is None:
            self.leased.discard(instance.path)
        for lease in self.leases().release(instance.path, mode):
            if lease.held and lease.mode == "write":
                self.emit("lease.released", instance.path, None, lease.workspace)

    def site(self, root: str) -> Site:
        site = self.run.memo.site
        if root != site.place.root and (worktree := self._worktree_of(root)) and worktree.memo.site:
            site = worktree.memo.site
        return site.staging if site.staging and site.staging.place.root == root else site

    def touch_site(self, root: str) -> None:
        if worktree := self._worktree_of(root):
            self.touch(worktree)
        else:
            self.touch_run()

    def _worktree_of(self, root: str) -> Instance | None:
        """The worktree that is at `root`, or whose merge is staged there."""
        return self.worktrees.get(root.removesuffix(STAGING))

    def observe(self, root: str, revision: Revision, *, explained: bool) -> None:
        """Note a workspace's tree. A change that no mutating node explains is an outside change."""
        site = self.site(root)
        if site.latest == revision.tree and site.base and site.branch is not None:
            return
        if site.latest not in (None, revision.tree) and not explained:
            site.outside += 1
            self.emit("workspace.drift", detail=f"{root}: {site.latest} -> {revision.tree}")
        site.base, site.latest = site.base or revision.tree, revision.tree
        if site.branch is None:
            site.branch = revision.branch
        self.touch_site(root)
