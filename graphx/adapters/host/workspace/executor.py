"""The executor of GraphX's own work on files: a checkout, a staged merge or a merge."""

from typing import cast

from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.protocol.execution import Execution, Executor, OnActivity
from graphx.protocol.tasks import Job, Task


class WorkspaceExecution[T: Task](Execution):
    def __init__(self, workspaces: GitWorkspaces, job: Job) -> None:
        self._workspaces = workspaces
        self._job = job
        self._task = cast("T", job.task)

    def start(self) -> None:
        """The work is done in `collect`, so that a later host takes it up in the same way."""


class WorkspaceExecutor[T: Task](Executor):
    def __init__(self, execution: type[WorkspaceExecution[T]], workspaces: GitWorkspaces) -> None:
        self._execution = execution
        self._workspaces = workspaces

    def open(self, job: Job, on_activity: OnActivity) -> Execution:
        return self._execution(self._workspaces, job)
