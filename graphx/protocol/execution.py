"""The executor port. Executors report what happened; every verdict is the core's.

The host gives each job a thread and makes these calls, all of which may block:

    a fresh turn      [bind, a commit,] start, collect, stop
    a recovered turn  probe, collect (unless it never started), stop

To cancel or time out a turn, another thread calls `stop` at any moment, even before `start`. A GraphXError
from `bind` or `start` means that no work began, and becomes the attempt's error.
"""

from collections.abc import Callable
from typing import Literal, Protocol

from graphx.protocol.spending import Share
from graphx.protocol.talk import Guidance, Question
from graphx.protocol.tasks import Job
from graphx.protocol.values import NO_USAGE, Failure, Json, Record, Usage


class Exited(Record, frozen=True, tag=True):
    """A command ended by itself. `stdout` is a Failure if it was wanted but is too large or is not text."""

    code: int
    stdout: str | Failure = ""
    log: str = ""


class Answered(Record, frozen=True, tag=True):
    """An agent ended its turn with this last message."""

    text: str
    # True if a sandbox kept the turn from writing, which proves it innocent of changes to the tree.
    sandboxed: bool = False


class Returned(Record, frozen=True, tag=True):
    """Work inside the host gave this plain JSON value."""

    value: Json


class Failed(Record, frozen=True, tag=True):
    """The work is known to have ended with an error. The code is `cannot_start` if it never could begin."""

    failure: Failure


class Limited(Record, frozen=True, tag=True):
    """A rate or usage limit ended the turn. `reset_at` is in seconds since the epoch, if it is known."""

    message: str
    reset_at: float | None = None


class Stopped(Record, frozen=True, tag=True):
    """`stop` cut the work short."""

    log: str = ""


class Lost(Record, frozen=True, tag=True):
    """The work may have begun and left no result: it was killed, or the machine restarted."""

    reason: str


class NeverStarted(Record, frozen=True, tag=True):
    """Proven: this turn did no work and never will."""


type Ending = Exited | Answered | Returned | Failed | Limited | Stopped | Lost | NeverStarted
type Presence = Literal["never_started", "running", "ended"]
type OnActivity = Callable[[str], None]


class Execution(Protocol):
    """One turn. Subclass it to inherit the defaults."""

    # The tokens that this turn has spent, and the parts of them that are not its `model`'s. They are read after
    # `collect`, and whenever `collect` calls `on_usage`, which the host sets.
    usage: Usage = NO_USAGE
    shares: tuple[Share, ...] = ()
    on_usage: Callable[[], None] | None = None
    # False if `stop` is known to have come before the prompt was sent.
    was_sent: bool = True
    # The model that answered, if the provider says so. It too is read after `collect`.
    model: str | None = None
    # Whether its executor may have told it where the run's artifacts are. Also read after `collect`.
    knows_artifacts: bool = True
    # Also read after `collect`, by any host: what the agent asked with `ask_user`, and the numbers of the
    # guidance that its model got within this turn.
    question: Question | None = None
    heard: tuple[int, ...] = ()
    # Some of `heard` came too late for this turn. It is in the conversation, so it must not be said again.
    owes_reply: bool = False

    def bind(self) -> str | None:
        """Create and name an agent's task, doing no work, and return its id. Only if the job has no handle."""
        return None

    def make_ready(self) -> None:
        """Read now what `start` would, so that a watch on the work does not see that. Raises as it would."""
        return

    def start(self) -> None:
        """Begin the work, unless `stop` has been called."""
        ...

    def steer(self, guidance: tuple[Guidance, ...]) -> None:
        """Add to an agent's running turn, if its provider allows. What is not `heard` begins the next turn.

        Called on another thread at any moment, and by each later host. No number may reach the model twice.
        """
        return

    def probe(self) -> Presence:
        """Find a turn that an earlier host was told to start. One that is lost has `ended`."""
        ...

    def collect(self) -> Ending:
        """Wait, without polling where the system allows, for the turn to end."""
        ...

    def stop(self) -> bool:
        """End the work and all processes of the attempt, and say whether none is left.

        Safe to repeat, from any thread, and without an earlier `start` or `probe`. Cheap if nothing is left.
        """
        ...


class Executor(Protocol):
    """Runs one kind of task for one host. Subclass it to inherit the defaults."""

    def check(self) -> None:
        """Raise a GraphXError, quickly, if a program or package that it needs is missing."""
        return

    def open(self, job: Job, on_activity: OnActivity) -> Execution:
        """Do no I/O. `on_activity` takes one short line on what an agent is doing now."""
        ...

    def close(self) -> Failure | None:
        """Give up run-scoped resources and servers, as the run has nothing in flight. It may be used again."""
        return None
