"""What a function can learn about its node, and ask of it."""

import os
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import wait
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from typing import Literal

lazy from anyio import CapacityLimiter, to_thread

from graphx.adapters.host.functions.concurrency import EventLoop, Lane, in_thread
from graphx.adapters.host.functions.resources import AsyncResource, Resources, Runner, SyncResource
from graphx.adapters.host.processes import ATTEMPT_VARIABLE
from graphx.protocol.clock import awake
from graphx.protocol.tasks import Job
lazy from graphx.adapters.host.functions.changes import Changes, changed_by_others, changes_of, diff_of
lazy from graphx.adapters.host.workspace.snapshots import GitWorkspaces

type ResourceScope = Literal["node", "run"]


class Backing:
    """The executor's side of a context."""

    def __init__(self, loop: EventLoop, node: Resources, run: Resources) -> None:
        self.loop = loop
        self.lane = Lane()
        self.scopes = {"node": node, "run": run}
        self.stop_signal = threading.Event()
        self.may_have_processes = False

    def resources(self, scope: ResourceScope) -> Resources:
        if scope not in self.scopes:
            raise ValueError(f"a resource's scope is 'node' or 'run', not {scope!r}")
        return self.scopes[scope]

    def way_back_here(self) -> Runner:
        """A way to run something later on the calling thread, as an SQLite connection demands."""
        if threading.get_ident() == self.lane.thread:
            return self.lane.submit
        if threading.get_ident() == self.loop.thread:
            return lambda work: in_thread(lambda: self.loop.portal.call(work))
        return in_thread


class Context:
    """A function gets one in any parameter annotated `Context`."""

    def __init__(self, job: Job, backing: Backing, workspaces: GitWorkspaces | None) -> None:
        self._job, self._backing, self._workspaces = job, backing, workspaces
        self.run: str = job.run
        """The run's id."""
        self.path: str = job.path
        """The node's path, such as `fix[2]/tests`."""
        self.attempt: int = job.number
        """Which attempt of the node this is, from 1."""
        self.attempt_id: str = job.attempt
        """Unique everywhere."""
        self.workspace: Path = Path(job.place.root)
        """The top of the workspace or worktree."""
        self.directory: Path = Path(job.directory)
        """Where a command in this node's place would run."""

    @property
    def artifacts(self) -> Path:
        """The run's folder for files that are no part of the workspace."""
        assert self._job.artifacts, "a run that an earlier release began has no folder of artifacts"
        return Path(self._job.artifacts)

    @property
    def deadline(self) -> float | None:
        """When the node times out, in seconds since the epoch. Time asleep moves it on."""
        return self._job.deadline and self._job.deadline + awake.slept_since(self._job.issued_at)

    @property
    def remaining(self) -> float | None:
        """Seconds until the deadline."""
        return self._job.deadline and awake.until(self._job.deadline, self._job.issued_at)

    @property
    def stopped(self) -> bool:
        """True once the node has timed out or the run is cancelled. The function should return."""
        return self._backing.stop_signal.is_set()

    def wait(self, seconds: float | None = None) -> bool:
        """Sleep, in sync code, but wake as soon as the node is stopped. Returns `stopped`."""
        return self._backing.stop_signal.wait(seconds)

    @property
    def env(self) -> dict[str, str]:
        """The environment for a subprocess that GraphX is to stop when the node ends."""
        self._backing.may_have_processes = True
        place = self._job.place
        in_worktree = self._workspaces.environment(place) if self._workspaces else {}
        here = {"PWD": self._job.directory} if place.is_worktree else {}
        return {**os.environ, **here, **in_worktree, **self._job.variables, ATTEMPT_VARIABLE: self.attempt_id}

    def changes(self) -> Changes:
        """The files that differ from when the nearest enclosing worktree or workflow began its work."""
        assert self._workspaces, "only a node of a run has a workspace"
        return changes_of(self._workspaces, self._job)

    def changed_by_others(self) -> list[str]:
        """In a worktree, those of them that only others changed, while an agent waited."""
        assert self._workspaces, "only a node of a run has a workspace"
        return changed_by_others(self._workspaces, self._job)

    def diff(self) -> str:
        """Those changes as a patch, new files included."""
        assert self._workspaces, "only a node of a run has a workspace"
        return diff_of(self._workspaces, self._job)

    def resource[T](
        self,
        factory: Callable[[], AbstractContextManager[T]],
        *,
        scope: ResourceScope = "node",
        key: Hashable = None,
    ) -> T:
        """Enter `factory()` until the scope ends. One `key`, or else one factory, is opened once."""
        home = self._backing.way_back_here() if scope == "node" else in_thread
        key, name = _identify(factory, key)
        return self._backing.resources(scope).share(("sync", key), SyncResource(name, factory, home)).result()

    async def aresource[T](
        self,
        factory: Callable[[], AbstractAsyncContextManager[T]],
        *,
        scope: ResourceScope = "node",
        key: Hashable = None,
    ) -> T:
        """Like `resource`, for an async context manager."""
        key, name = _identify(factory, key)
        candidate = AsyncResource(name, factory, self._backing.loop)
        value = self._backing.resources(scope).share(("async", key), candidate)
        if not value.done():
            # Its own limiter, or waiters could take all the threads that the factory needs.
            await to_thread.run_sync(wait, [value], abandon_on_cancel=True, limiter=CapacityLimiter(1))
        return value.result()


def _identify(factory: object, key: Hashable) -> tuple[Hashable, str]:
    if not callable(factory):
        fix = "pass a function that opens it, such as `lambda: open(path)`"
        raise TypeError(f"a resource's factory is of type {type(factory).__name__}; {fix}")
    if key is None:
        return factory, getattr(factory, "__name__", type(factory).__name__)
    return key, str(key)
