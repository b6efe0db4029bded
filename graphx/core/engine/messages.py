"""What the engine hears (facts from its host, decisions from anyone) and what it tells its host (orders)."""

from typing import Literal

from graphx.protocol.decisions import PersonsDecision
from graphx.protocol.execution import Ending
from graphx.protocol.output import OldOutput, OutputCheck
from graphx.protocol.reads import CheckoutReads, Hiding
from graphx.protocol.talk import Question
from graphx.protocol.tasks import Gates, Job
from graphx.protocol.values import NO_USAGE, Failure, Json, JsonObject, Record, Usage
from graphx.protocol.workspace import Clearing, Clues, DueBuild, Place, Revision, Traces

type Action = Literal["prepare", "measure", "start", "steer", "recover", "collect", "finish", "stop"]


class Waited(Record, frozen=True):
    """An attempt between two turns: the files without its changes, and as it left them."""

    baseline: Revision | None
    left: Revision | None


class AttemptOrder(Record, frozen=True):
    """Take one attempt a step further.

    prepare   restore if asked, measure, bind      answered by Prepared
    measure   measure, after a wait                Prepared
    start     start, then as collect               Ended
    steer     add guidance to the running turn     the turn's Ended
    recover   probe; as collect if it is over      Found or Ended
    collect   collect, stop, measure               Ended
    finish    stop, restore if asked, measure      Ended, with the given ending
    stop      stop                                 the turn's Ended
    """

    action: Action
    job: Job
    measured: bool
    lists_changes: bool = False
    # False for a controller's task, which no executor can reach.
    hosted: bool = True
    restore: Revision | None = None
    ending: Ending | None = None
    # With `restore`: take back only the change that led to this tree.
    restore_from: str | None = None
    # Whether to list the ignored files before the work, and to compare them after it.
    notes_ignored: bool = False
    watches_ignored: bool = False
    clues: Clues | None = None
    # Globs of the ignored files to save before the work, and whether to put aside those that it destroyed.
    backs_up: tuple[str, ...] = ()
    has_backup: bool = False
    # Globs of the paths to compare in HEAD and the index: as they are at `prepare`, and after the work.
    protects: tuple[str, ...] = ()
    # `prepare` fails with `stale_build` if the workspace has older output of one of these.
    due_builds: tuple[DueBuild, ...] = ()
    # The node's evaluated keys, which `start` stores with a job that outlives its host.
    keys: JsonObject | None = None
    # Look for old output that the command uses: at `prepare`, which then fails as well, or after the work.
    output_check: OutputCheck | None = None
    # `prepare` fails with `cannot_start` if one of these lacks its program.
    gates: tuple[Gates, ...] = ()
    # After the work, set aside all that it did to the files that git does not ignore.
    is_set_up: bool = False
    # A set-up that runs again begins without what it made, and without these installed packages.
    clears_packages: Clearing = "none"
    # A verifier in a worktree: whether to watch for reads of the user's checkout, and what to hide of it.
    watches_checkout: bool = False
    hiding: Hiding = "nothing"
    waited: Waited | None = None
    idle_timeout: float | None = None
    # A resolution fails with `files_changed` unless the workspace has this tree.
    expects: str | None = None

    @property
    def sets_up_again(self) -> bool:
        return self.is_set_up and self.job.side_effect == "none"


class Recall(Record, frozen=True):
    """Read the keys that an earlier host stored with a turn's job."""

    attempt: str
    # As in `Job`.
    files: str
    turn: int


class Measure(Record, frozen=True):
    path: str
    places: tuple[Place, ...]


class Close(Record, frozen=True):
    """Close the run's resources."""

    # The worktrees of a run that is about to end. Their staging checkouts go now, since an ended run gets no
    # host to finish what a killed one left.
    worktrees: tuple[Place, ...] = ()


class Call(Record, frozen=True):
    """Call a router or a reducer for the instance at `path`. `request` names it and its arguments."""

    path: str
    request: bytes


type Order = AttemptOrder | Recall | Measure | Call | Close


class Prepared(Record, frozen=True):
    attempt: str
    before: Revision | None = None
    handle: str | None = None
    fault: Failure | None = None
    # The tree that a restore replaced.
    saved: Revision | None = None
    # After a mutation's wait in which others changed the files: its new baseline.
    rebased: Revision | None = None


class Recalled(Record, frozen=True):
    attempt: str
    # None if the turn has no stored job.
    keys: JsonObject | None = None


class Found(Record, frozen=True):
    """A recovered turn is still running."""

    attempt: str


class Spent(Record, frozen=True):
    """All that a running turn has spent so far, and which of its models have no price."""

    attempt: str
    turn: int
    usage: Usage
    unpriced: tuple[str, ...] = ()


class Silent(Record, frozen=True):
    """A running turn has given no sign of life for its `idleTimeout`."""

    attempt: str
    turn: int


class Ended(Record, frozen=True):
    """A turn is over. `fault` says why the workspace could not be restored or measured."""

    attempt: str
    ending: Ending
    quiescent: bool = True
    usage: Usage = NO_USAGE
    after: Revision | None = None
    changed: tuple[str, ...] = ()
    fault: Failure | None = None
    saved: Revision | None = None
    traces: Traces | None = None
    # The ignored files that it wrote, and those that it deleted.
    wrote: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()
    # An agent installed packages in a worktree, which a merge must install again.
    installed: bool = False
    # The protected paths that it changed in HEAD or the index.
    committed: tuple[str, ...] = ()
    # The turn ended with no host, and files have changed since it was last known to be at work.
    changed_later: bool = False
    # It overwrote or deleted files that git does not have, and they were put aside.
    displaced: bool = False
    old_output: OldOutput | None = None
    model: str | None = None
    # As in `Execution`.
    question: Question | None = None
    heard: tuple[int, ...] = ()
    owes_reply: bool = False
    # For a turn that ended with no host: its last sign of work, in seconds since the epoch.
    last_at_work: float | None = None
    was_sent: bool = True
    unpriced: tuple[str, ...] = ()
    reads: CheckoutReads | None = None
    # As in `Prepared`.
    rebased: Revision | None = None


class Measured(Record, frozen=True):
    path: str
    revisions: dict[str, Revision]
    fault: Failure | None = None


class Called(Record, frozen=True):
    path: str
    request: bytes
    value: Json = None
    fault: Failure | None = None


class Closed(Record, frozen=True):
    fault: Failure | None = None


class Slept(Record, frozen=True):
    """The host was suspended for this long, as when a laptop sleeps."""

    seconds: float


type Fact = Prepared | Recalled | Found | Spent | Silent | Ended | Measured | Called | Closed | Slept


class Offer(Record, frozen=True):
    """These tickets have been shown to a controller."""

    tickets: tuple[str, ...]
    # The controller's thread, if its client names it.
    controller: str | None = None


class Bind(Record, frozen=True):
    ticket: str
    thread_id: str


class Submit(Record, frozen=True):
    ticket: str
    thread_id: str
    output: JsonObject | str | None = None
    error: str | None = None


class TasksEnded(Record, frozen=True):
    thread_ids: tuple[str, ...]


type Decision = PersonsDecision | Offer | Bind | Submit | TasksEnded
