"""The outside world as the use cases see it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from graphx.application.store import Store
from graphx.core.engine.changes import Changes
from graphx.core.engine.records import Run
from graphx.core.ir import Workflow
from graphx.protocol.artifacts import Artifacts
from graphx.protocol.branches import Publisher
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Executor
from graphx.protocol.masks import Mask
from graphx.protocol.project import Project
from graphx.protocol.spending import Prices
from graphx.protocol.tasks import Job
from graphx.protocol.values import Json
from graphx.protocol.workspace import Workspaces

if TYPE_CHECKING:
    from graphx.protocol.notices import Notifier
    from graphx.protocol.receipts import Notary


class HostLock(Protocol):
    """The lock that makes a process the host of a run."""

    def wait(self, timeout: float | None) -> None:
        """Sleep until someone wakes this run, or the time is up."""
        ...

    def release(self) -> None: ...


class Hosts(Protocol):
    """Who hosts each run, and where its files are."""

    def claim(self, run: str) -> HostLock | None: ...

    def pid(self, run: str) -> int | None:
        """The live host, if there is one."""
        ...

    def warn_if_suspended(self, run: str) -> bool:
        """Name a host that is stopped, to whoever waits for it. Says whether it did."""
        ...

    def wake(self, run: str) -> None: ...

    def launch(self, run: str, directory: str) -> None:
        """Start a detached host, and return once it has tried the lock."""
        ...

    def files(self, run: str) -> str: ...

    def worktrees(self, run: str) -> str: ...

    def artifacts(self, run: str) -> str: ...

    def starting(self, run: str) -> AbstractContextManager[None]:
        """Held while a run has a worktree and is yet to be stored."""
        ...

    def forget_killed_starts(self, is_stored: Callable[[str], bool]) -> None:
        """Delete the worktrees of runs that were never stored. Nothing has worked in them."""
        ...

    def forget(self, run: str) -> None:
        """Delete a run's files and artifacts. Its worktrees must be gone already."""
        ...


class Aides(Protocol):
    """A run's detached `timer` and `notifier`, which may outlive its host."""

    def claim(self, run: str, role: str) -> HostLock | None: ...

    def wake(self, run: str, role: str) -> None: ...

    def summon(self, run: str, role: str) -> None:
        """Wake it, or else start it. This does not wait."""
        ...


class Executors(Protocol):
    """The executors of one host, each made when it is first needed."""

    def get(self, name: str) -> Executor:
        """By provider for an agent, else by the tag of the task.

        Any other name is an error.
        """
        ...

    def function(self, call: str, base: str) -> Callable[..., Json]: ...


class Logs(Protocol):
    """Attempts' logs and their turns' folders, by the path prefix of their files."""

    def read(self, files: str, offset: int, limit: int) -> tuple[str, int]:
        """Up to `limit` bytes as text, from the end if `offset` is negative, and the offset after them."""
        ...

    def last_written(self, files: str) -> int:
        """When the attempt last wrote to any of its files, in nanoseconds since the epoch."""
        ...

    def last_heard(self, files: str) -> float:
        """When the attempt last gave a sign of life, which is to write or touch its log. 0 if never."""
        ...

    def warn(self, files: str, text: str) -> None:
        """Add a line to the log, and to this process's stderr."""
        ...

    def holds(self, files: str, mask: Mask) -> bool:
        """Whether a secret is in the log, or in what a turn has left for a later host."""
        ...

    def scrub(self, files: str, mask: Mask) -> None: ...

    def discard(self, files: str, notice: str) -> None:
        """Empty the files that `scrub` would mask, and leave the notice as the log."""
        ...

    def exposure(self, files: str) -> frozenset[tuple[str, str]]:
        """The names and checks of the values that may be unmasked in what the prefix stands for."""
        ...

    def set_exposure(self, files: str, used: frozenset[tuple[str, str]]) -> None:
        """Durably, unless it is empty."""
        ...

    def keep_history(self, folder: str, history: bytes) -> None:
        """Durably. It is what the run with this folder remembers of its secrets' values."""
        ...

    def kept_history(self, folder: str) -> bytes | None: ...

    def keep_undos(self, folder: str, journal: bytes) -> None:
        """Durably. It lists what has been taken back of the run with this folder."""
        ...

    def kept_undos(self, folder: str) -> bytes | None: ...

    def check_version(self, files: str, turn: int) -> None:
        """Raise a StoreError if a later release began the turn."""
        ...

    def keep_job(self, job: Job, sealed: bytes) -> None:
        """Before the turn starts. It may be missing or cut short after a restart of the machine."""
        ...

    def kept_job(self, files: str, turn: int) -> bytes | None: ...

    def keep_ending(self, job: Job, sealed: bytes) -> None:
        """Durably, as a later host can no longer collect it from files that have been scrubbed."""
        ...

    def kept_ending(self, job: Job) -> bytes | None: ...

    def masking_output(self, mask: Mask) -> AbstractContextManager[None]:
        """Meanwhile, mask all that this process and its children write to stdout and stderr."""
        ...


class Tracer(Protocol):
    """Hears of each commit of one host."""

    def record(self, run: Run, changes: Changes) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Services:
    home: str
    store: Store
    hosts: Hosts
    logs: Logs
    workspaces: Workspaces
    executors: Callable[[str, Workflow], Executors]
    # By a run's folder of artifacts.
    artifacts: Callable[[str], Artifacts]
    environment: Mapping[str, str]
    max_agents: int
    notary: Callable[[], Notary]
    publisher: Callable[[], Publisher]
    aides: Aides
    # None if the user wants no notifications.
    notifier: Callable[[], Notifier | None]
    prices: Callable[[], Prices]
    # What is wrong in the user's settings now. A server outlives edits of them.
    settings_slip: Callable[[], GraphXError | None] = lambda: None
    tracer: Callable[[], Tracer | None] = lambda: None
    # The settings of the project that a directory is in.
    project: Callable[[str], Project | None] = lambda _: None
