"""What a run consists of. The fields under `UNSTORED` are worked out again on loading.

Columns hold what people query. A record's `state` holds what only the engine needs in order to go on.
"""

from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec import Struct

from graphx.core.engine.notes import (
    Allowance,
    AttentionRequest,
    Checkpoint,
    Choice,
    Doubt,
    Edit,
    Latest,
    Look,
)
from graphx.core.engine.site import Site
from graphx.core.engine.sparse import SparseList
from graphx.core.engine.tracking import Entity, StoredState
from graphx.core.expressions.evaluate import MISSING
from graphx.core.ir import Node
from graphx.protocol.evidence import Evidence
from graphx.protocol.execution import Failed, Returned
from graphx.protocol.keys import Kind
from graphx.protocol.project import SET_UP
from graphx.protocol.spending import Budget
from graphx.protocol.statuses import NODE_ENDED, AttemptStatus, NodeStatus, RunStatus
from graphx.protocol.tasks import Staged, Task
from graphx.protocol.values import (
    NO_USAGE,
    Dispatch,
    Failure,
    Json,
    JsonObject,
    Outcome,
    Record,
    SideEffect,
    Usage,
)
from graphx.protocol.workspace import Revision

if TYPE_CHECKING:
    from graphx.core.engine.scope import Scope
    from graphx.core.kinds.blocks import BlockKind


# Stands for an instance's place in the graph until its scope is opened.
_UNPLACED: Any = None


class RunState(StoredState):
    PARTS = ("site",)

    site: Site
    # Where the run was started, relative to the workspace, and where `call` is relative to.
    subdirectory: str
    base: str
    parallel: int = 4
    token_budget: int | None = None
    time_budget: float | None = None
    usd_budget: float | None = None
    time_spent: float = 0.0
    # The budgets of open sub-workflows, and what is to be said of those that ended past theirs.
    allowances: tuple[Allowance, ...] = ()
    overspent: tuple[str, ...] = ()
    # Models with no price that a budget in dollars has met, and those that a person lets it leave out.
    unpriced: tuple[str, ...] = ()
    uncounted: tuple[str, ...] = ()
    cancelling: bool = False
    paused: bool = False
    # The paths of the agents that were given guidance.
    guided: tuple[str, ...] = ()
    # A run-scoped resource that failed to close.
    cleanup: Failure | None = None
    # Built from Python callables, so only that program can host it.
    embedded: bool = False
    # The names of the models that its program supplies. Empty if a function supplies them, for any name.
    own_models: tuple[str, ...] | None = None
    rerun_of: str | None = None
    # A rerun: the nodes that look again, which does not by itself redo what depends on them.
    refreshed: tuple[str, ...] = ()
    # The run that all its relatives go back to, the external nodes that any of them began, and those
    # of them that this run may begin again.
    first_run: str | None = None
    acted: tuple[str, ...] = ()
    may_repeat: tuple[str, ...] = ()
    # The external nodes that have had `old_output`.
    shipped_old: tuple[str, ...] = ()
    # Files that verifiers have left in this workspace or its worktrees, in earlier runs too.
    report_names: tuple[str, ...] = ()
    # The first of the files that were slow to snapshot when it began, each with its size.
    large_files: tuple[str, ...] = ()
    # The attempts that put files aside.
    put_aside: tuple[str, ...] = ()
    # Whether any node was switched off by another's `when`.
    has_lost_checks: bool = False
    # The folder that its nodes share outside the workspace. A run of an earlier release has none.
    artifacts: str = ""

    @property
    def budget(self) -> Budget:
        return Budget(self.token_budget, self.usd_budget, self.time_budget)

    def set_budget(self, budget: Budget) -> None:
        self.token_budget, self.usd_budget, self.time_budget = budget.tokens, budget.usd, budget.seconds

    def directory(self, root: str | None = None) -> str:
        """Where the run was started, or the same place in the worktree at `root`."""
        root = root or self.site.place.origin
        return f"{root}/{self.subdirectory}" if self.subdirectory else root


class Run(Entity, eq=False):
    PARTS = ("state",)

    id: str
    workflow: str
    digest: str
    source: str | None
    inputs: JsonObject
    dispatch: Dispatch
    state: RunState
    created_at: str
    status: RunStatus = "running"
    # Nothing is in flight and nothing will be, until a person acts.
    idle: bool = False
    outcome: Outcome | None = None
    output: Json = None
    error: Failure | None = None
    attention: AttentionRequest | None = None
    usage: Usage = NO_USAGE
    ended_at: str | None = None

    def lookup(self, name: str) -> Json:
        """What a name means in an expression that no node is around."""
        if name == "run":
            return {"id": self.id, "artifacts": self.state.artifacts, "dispatch": self.dispatch}
        return self.inputs if name == "inputs" else MISSING


class NodeState(StoredState):
    """What any node stores. A kind with state of its own adds it in a subclass, which is stored flat."""

    switched_off: bool = False
    # Switched off by another node's `when`, not by its own.
    off_by_other: bool = False
    # Attempts that count against `retry.maxAttempts`, and those that were lost and do not.
    spent: int = 0
    losses: int = 0
    wake_at: float | None = None
    # Before the next attempt: the revision to go back to, from the tree that the failed attempt left.
    restore: Revision | None = None
    restore_from: str | None = None
    # A person's last resolution, and whether the host has yet to apply it to this blocked node.
    choice: Choice | None = None
    is_resolved: bool = False
    # What it changed, the first ignored files that it wrote and how many, and whether it began an
    # external effect.
    edit: Edit | None = None
    wrote: tuple[str, ...] = ()
    wrote_count: int = 0
    acted: bool = False
    # The old output that a verifier last ran on. For an external node, what it opened or, if no host watched
    # it, may have, until a person accepts that.
    old_output: tuple[str, ...] = ()
    was_unwatched: bool = False
    # The `protect` paths that its last failed attempt changed.
    forbidden: tuple[str, ...] = ()
    # If it committed or staged such a change: its workspace, and the prefix of that attempt's own files.
    forbidden_in_git: tuple[str, str] | None = None
    # In a rerun: the run that it was kept from; whether it, or anything in or before it, was done afresh; and
    # for a block, whether anything before it was.
    kept_from: str | None = None
    redone: bool = False
    follows_redone: bool = False
    # Its round counts as a change for a loop's `patience`, though no edit shows it.
    made_progress: bool = False
    # As a machine's step, which any kind can be: what it gave the reducers, and where it led.
    patch: JsonObject | None = None
    route: str | None = None
    # Only a few steps have one.
    checkpoint: Checkpoint | None = None
    # A verifier, or another node that only reads.
    look: Look | None = None
    latest: Latest | None = None
    # A node that waits for a check: what changed under the last try, and which may be reports; how often
    # it said no; how often the files changed; and the check without a verdict, with its workspace and tree.
    changed: tuple[str, ...] = ()
    doubtful: tuple[str, ...] = ()
    noes: int = 0
    upsets: int = 0
    unproven: tuple[str, str, str] | None = None
    doubt: Doubt | None = None

    @classmethod
    def of(cls, instance: Instance) -> Self:
        """The state of an instance that is known to be of this kind."""
        state = instance.state
        assert isinstance(state, cls), f"{instance} has no {cls.__name__}"
        return state

    def extras(self) -> JsonObject:
        """What expressions read beside its value, such as its kind's `extras`."""
        return {}

    def forget_leased(self) -> None:
        """Drop whatever holds only while the node has its leases."""


class Earlier(Record, frozen=True):
    """A result of the run before, which a rerun keeps if the node comes up with the same `keys`."""

    keys: str
    status: NodeStatus
    passed: bool | None
    value: JsonObject | None
    error: Failure | None
    thread_id: str | None
    state: NodeState
    evidence: tuple[Evidence, ...] = ()

    @property
    def is_result(self) -> bool:
        """Otherwise it has only what an agent that runs again is to be told."""
        return bool(self.keys)


class Instance(Entity, eq=False):
    """One node in one scope."""

    PARTS = ("state",)
    UNSTORED = frozenset(("node", "scope", "unmet", "params", "seen", "needs_agent", "children"))

    path: str
    kind: Kind
    state: NodeState
    status: NodeStatus = "pending"
    passed: bool | None = None
    attempts: int = 0
    value: JsonObject | None = None
    error: Failure | None = None
    # Why it was skipped, or what it is waiting for.
    reason: str | None = None
    attention: AttentionRequest | None = None
    thread_id: str | None = None
    started_at: str | None = None
    ended_at: str | None = None

    node: Node = _UNPLACED
    scope: Scope = _UNPLACED
    unmet: int = 0
    params: JsonObject | None = None
    # The revisions measured under the lease that it now holds.
    seen: dict[str, Revision] | None = None
    # It waits for a place among the agents, so that a review can look again.
    needs_agent: bool = False
    children: Children | None = None

    def __repr__(self) -> str:
        return f"<{self.kind} {self.path}: {self.status}>"

    @property
    def ended(self) -> bool:
        return self.status in NODE_ENDED

    @property
    def is_asked(self) -> bool:
        """Whether it is an approval that waits for an answer, perhaps a second one."""
        return self.attention is not None and self.attention.kind == "approval"

    @property
    def is_set_up(self) -> bool:
        """Whether it makes its worktree usable, which is no part of the work."""
        return self.node.id == SET_UP

    @property
    def has_edited(self) -> bool:
        return self.state.edit is not None and self.state.edit.before != self.state.edit.after


class Children(Struct):
    """The scopes of a block."""

    kind: BlockKind
    scopes: SparseList[Scope]
    unfinished: int = 0
    # A machine: each node's latest instance, what its steps see, and how many steps that covers.
    latest: dict[str, Instance] = {}
    variables: JsonObject = {}
    folded: int = 0
    steps: int = 0
    # A loop: the rounds before this one have had their turn to leave memory.
    forgotten: int = 0
    # The index of the step that gets the next checkpoint.
    checkpoint_at: int = 0


type StopReason = Literal["timeout", "idle", "cancel", "lease_lost", "unanswered", "budget"]


class AttemptState(StoredState):
    turn: int = 1
    issued_at: float = 0.0
    deadline: float | None = None
    stop: StopReason | None = None
    idle_timeout: float | None = None
    # How much of one turn's usage is in the attempt's, and which turn that is.
    counted: Usage = NO_USAGE
    counted_turn: int = 0
    # What a later turn says in place of the node's prompt.
    follow_up: str | None = None
    repairs: int = 0
    # Of all that was said to its node: how much its first prompt repeats, and the numbers that it heard later.
    recapped: int = 0
    heard: tuple[int, ...] = ()
    # Where others changed the files while it waited: each time, what it left and what it found.
    gaps: tuple[tuple[Revision, Revision], ...] = ()
    # For a mutation with gaps: `before`, as if those changes had come first.
    rebased: Revision | None = None
    # Its result, unless that is a pass which became its node's own.
    value: JsonObject | None = None
    # Waits for a rate or usage limit: how many, until when, and how much of the timeout is left.
    limits: int = 0
    wake_at: float | None = None
    time_left: float | None = None
    # A merge: the worktree's tree that was checked, and what was made of it.
    tip: str | None = None
    staged: Staged | None = None
    # The workspace's count of outside changes when it began.
    outside: int = 0
    # A merge that is being staged: whether it needs a checkout. A verifier: the reports that it left.
    checkout: bool = False
    left: str | None = None
    # `StageTask.unbuilt`.
    unbuilt: tuple[str, ...] = ()
    # The paths of the merges that are to be staged with it.
    riders: tuple[str, ...] = ()
    # The tree that it had left when it became ambiguous. `after` is as its resolution found or made the files.
    torn: str | None = None
    # The tree that a restore or a verifier did away with, and the tree that came in its place.
    saved: str | None = None
    restored: str | None = None
    # Who was asked, and whether the provider named that model itself.
    provider: str | None = None
    model: str | None = None
    model_reported: bool = False
    # Controller mode.
    ticket: bool = False
    offered_at: float | None = None
    offered_to: str | None = None
    submission: Returned | Failed | None = None
    submitted: str | None = None
    task_ended: bool = False


class Attempt(Entity, eq=False):
    PARTS = ("state",)
    UNSTORED = frozenset(("task",))

    # "<run>-<serial>"
    id: str
    serial: int
    path: str
    # The instance that waits for it: `path`, or the node whose evidence it refreshes.
    owner: str
    number: int
    kind: Kind
    side_effect: SideEffect
    workspace: str
    state: AttemptState
    reserved_at: str
    status: AttemptStatus = "reserved"
    # The prompt or the command line, for people.
    input: str | None = None
    handle: str | None = None
    before: Revision | None = None
    after: Revision | None = None
    error: Failure | None = None
    usage: Usage = NO_USAGE
    ended_at: str | None = None

    task: Task | None = None

    @property
    def baseline(self) -> Revision | None:
        """The files without its own changes, to which a restore goes back."""
        return self.state.rebased or self.before

    @property
    def found(self) -> Revision | None:
        """A turn answers only for what has changed since the last time that others could."""
        return self.state.gaps[-1][1] if self.state.gaps else self.before

    @property
    def is_staging(self) -> bool:
        """A merge's first attempt makes it off to the side, and a later one lands it."""
        return self.kind == "merge" and self.side_effect == "none"
