"""Runs a worktree's commands with their paths to the user's checkout rewritten by `workspace.pointing`."""

import threading

from msgspec.structs import replace

from graphx.protocol.execution import Ending, Execution, Executor, Exited, OnActivity, Presence
from graphx.protocol.tasks import CommandTask, Job
from graphx.protocol.values import Failure
lazy from graphx.adapters.host.workspace.pointing import pointed
lazy from graphx.adapters.host.workspace.twins import Twins

_NAMED_CUTS = 5


class PointedExecutor(Executor):
    def __init__(self, commands: Executor) -> None:
        self._commands = commands

    def open(self, job: Job, on_activity: OnActivity) -> Execution:
        if not job.place.is_worktree:
            return self._commands.open(job, on_activity)
        return _Pointed(self._commands, job, on_activity)

    def close(self) -> Failure | None:
        return self._commands.close()


class _Pointed(Execution):
    """Only `start` needs the pointed command, so a later host can always find and stop it."""

    def __init__(self, commands: Executor, job: Job, on_activity: OnActivity) -> None:
        self._commands, self._job, self._on_activity = commands, job, on_activity
        self._execution = commands.open(job, on_activity)
        self._lock = threading.Lock()
        self._is_stopped = self._is_pointed = False

    def make_ready(self) -> None:
        job = self._job
        assert isinstance(job.task, CommandTask)
        if self._is_pointed:
            return
        task = pointed(job.place, job.task, job.directory, job.path)
        with self._lock:
            if not self._is_stopped:
                self._execution = self._commands.open(replace(job, task=task), self._on_activity)
        self._is_pointed = True

    def start(self) -> None:
        self.make_ready()
        self._execution.start()

    def probe(self) -> Presence:
        return self._execution.probe()

    def collect(self) -> Ending:
        ending = self._execution.collect()
        if isinstance(ending, Exited) and ending.code:
            return replace(ending, log=ending.log + self._cuts())
        return ending

    def stop(self) -> bool:
        with self._lock:
            self._is_stopped = True
        return self._execution.stop()

    def _cuts(self) -> str:
        """Names the user's builds that the worktree lacks, which may be why the command failed."""
        twins = Twins(self._job.place)
        return "".join(
            f"\ngraphx: {path} is your checkout's own, so what led there leads to nothing here; "
            f"if this needs it, build it in the worktree or {twins.copy_fix(path)}"
            for path in twins.still_cut()[:_NAMED_CUTS]
        )
