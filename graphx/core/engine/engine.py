"""A run as its host holds it: the records, the schedule, the leases and the host's own state.

The rules are functions of this state. Its methods are the few changes that concern more than one part.
"""

from collections.abc import Callable

from msgspec import Struct

from graphx.core.engine.changes import Records
from graphx.core.engine.leases import LeaseTable
from graphx.core.engine.messages import Action, Called
from graphx.core.engine.records import Attempt, Instance
from graphx.core.engine.schedule import Schedule
from graphx.core.engine.scope import Links, Revive
from graphx.core.engine.site import Site
from graphx.core.ir import Node, Workflow, walk
from graphx.core.kinds import KINDS
from graphx.core.kinds.blocks import SubWorkflowState
from graphx.core.kinds.worktree import checkout_of
from graphx.protocol.statuses import AttemptStatus, LeaseMode, NodeStatus
from graphx.protocol.values import JsonObject
from graphx.protocol.workspace import STAGING, Revision

# Stands in `HostState.busy` for the order to close resources.
CLOSING = "/"


class HostState(Struct):
    """What belongs to a host and not to the run. It dies with the host."""

    # The folders for attempts' files and for worktrees.
    files: str = ""
    worktrees: str = ""
    # The secrets that it cannot go on without. They are unset, or else have changed.
    missing_secrets: tuple[str, ...] = ()
    secrets_changed: bool = False
    # Orders not yet answered: by attempt id, by instance path for a measurement, and CLOSING.
    busy: dict[str, Action | None] = {}
    stopping: set[str] = set()
    # For each attempt that was steered: in which turn, and up to which number.
    steered: dict[str, tuple[int, int]] = {}
    # For each attempt that an earlier host began, the keys that it stored, if any.
    recalled: dict[str, JsonObject | None] = {}
    # The instances that wait for a router or a reducer, and the answers that each has had, by request.
    calling: set[str] = set()
    answers: dict[str, dict[bytes, Called]] = {}
    # Whether an executor may have something open: run-scoped resources, a server or idle helpers.
    has_resources: bool = False
    last_step: float = 0.0
    # False where nothing is really spent, as in a rehearsal.
    keeps_budgets: bool = True
    has_price: Callable[[str], bool] = lambda _: True


class ChecksInUse:
    """Which kinds of check a workflow has at all, so that the others cost nothing."""

    def __init__(self, workflow: Workflow) -> None:
        nodes = walk(workflow.graph)
        kinds = {node.kind for node in nodes}
        decides = any(node.kind == "gate" or node.when or node.until or node.routes for node in nodes)
        readers = (KINDS[node.kind] for node in nodes if node.side_effect == "none")
        self.merges = [node for node in nodes if node.kind == "merge"]
        self.approvals = "approval" in kinds
        self.reviews = decides and any(kind.runs_work and kind.is_measured for kind in readers)
        self.any = self.approvals or self.reviews or "verifier" in kinds


class Engine:
    def __init__(self, workflow: Workflow, records: Records, leases: LeaseTable, host: HostState) -> None:
        self.workflow, self.run, self.checks = workflow, records.run, ChecksInUse(workflow)
        self.records, self.schedule, self.leases, self.host = records, Schedule(), leases, host
        # The workflow itself is a block like any other, with no row.
        self.root = Instance("", "workflow", SubWorkflowState(), "running")
        self.root.node, self.root.params = Node("", "workflow", body=workflow.graph), {}
        # Set on loading, as it needs the rules for blocks.
        self.revive: Revive
        # The instance that is taking its step.
        self.advancing = self.root
        self.links: dict[int, Links] = {}
        self.worktrees: dict[str, Instance] = {}

    def move(self, instance: Instance, status: NodeStatus, reason: str | None = None) -> None:
        self.records.move(instance, status, reason)
        self.schedule.note_move(instance)

    def move_attempt(self, attempt: Attempt, status: AttemptStatus, detail: str | None = None) -> None:
        self.records.move_attempt(attempt, status, detail)
        self.schedule.alarms.pop(attempt.owner, None)

    def release(self, instance: Instance, mode: LeaseMode | None = None) -> None:
        for lease in self.leases.release(instance.path, mode):
            if lease.held and lease.mode == "write":
                self.records.emit("lease.released", instance.path, None, lease.workspace)

    def site(self, root: str) -> Site:
        site = self.run.state.site
        worktree = root != site.place.root and self.worktrees.get(root.removesuffix(STAGING))
        if worktree:
            site = checkout_of(worktree) or site
        return site.staging if site.staging and site.staging.place.root == root else site

    def observe(self, root: str, revision: Revision, *, explained: bool) -> None:
        """Note a workspace's tree. A change that no mutating node explains is an outside change."""
        site = self.site(root)
        if site.latest == revision.tree and site.base and site.branch is not None:
            return
        if site.latest not in (None, revision.tree) and not explained:
            site.outside += 1
            self.records.emit("workspace.drift", detail=f"{root}: {site.latest} -> {revision.tree}")
        if site.latest != revision.tree:
            site.current = ()
        site.base, site.latest = site.base or revision.tree, revision.tree
        if site.branch is None:
            site.branch = revision.branch
