"""The small, frozen values that a run's records hold."""

from graphx.protocol.reads import Hiding
from graphx.protocol.spending import Budget
from graphx.protocol.statuses import AttentionKind
from graphx.protocol.values import NO_USAGE, JsonObject, Record, Resolution, Usage


class Deadline(Record, frozen=True):
    """When the time for an answer runs out on the wall clock, how long that was, and the node's `onTimeout`."""

    at: float
    written: str
    then: str


class AttentionRequest(Record, frozen=True, omit_defaults=True):
    """Something that a person must do. For a lease, `run` and `path` name who has it."""

    kind: AttentionKind
    message: str
    run: str | None = None
    path: str | None = None
    # The attempt that a decision would be about.
    attempt: str | None = None
    deadline: Deadline | None = None


class Edit(Record, frozen=True):
    """What a node did to a workspace, from before its first attempt to after its last."""

    root: str
    before: str
    after: str
    at: float
    # Only in a worktree that has a set-up.
    has_manifest: bool = False


class Look(Record, frozen=True):
    """What a read-only node saw: the tree, if it was measured, and the workspace's count of outside changes."""

    tree: str = ""
    outside: int = 0
    at: float = 0.0


class Latest(Record, frozen=True):
    """What a check said when it was last asked again. Its first result stays as it was."""

    value: JsonObject
    passed: bool


class Doubt(Record, frozen=True):
    """A verifier passed in a worktree while the user's checkout was read. `hiding` is for its next try."""

    check: str
    hiding: Hiding
    # What is known so far, for a person.
    finding: str


class Checkpoint(Record, frozen=True):
    """Where a machine stood when a step began, so that a host need not read the steps before that."""

    state: JsonObject
    # How many steps had counted against `maxSteps`, and the index of each node's latest step.
    steps: int
    latest: dict[str, int]
    # The index of the step that gets the next checkpoint.
    next_at: int


class Choice(Record, frozen=True):
    """A person's decision on an ambiguous or blocked node."""

    action: Resolution
    output: JsonObject | None = None
    attempt: str | None = None
    given_by: str | None = None
    # What the node needed a person for.
    about: AttentionKind | None = None
    # The files that the person saw. With any others, the choice is not carried out.
    tree: str | None = None


class Allowance(Record, frozen=True):
    """The budget of the sub-workflow at `path`, and what it has spent."""

    path: str
    budget: Budget
    usage: Usage = NO_USAGE
    seconds: float = 0.0
