"""The executor of agent nodes whose provider is Codex."""

from graphx.adapters.host.codex.execution import CodexExecution
from graphx.adapters.host.codex.installation import find_codex
from graphx.adapters.host.codex.servers import Servers
from graphx.protocol.execution import Execution, Executor, OnActivity
from graphx.protocol.providers import Provider
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.values import Failure


def create_executor(provider: Provider, run_folder: str) -> Executor:
    return CodexExecutor(run_folder)


class CodexExecutor(Executor):
    """`folder` is the run's private folder. Call `close` after any use, even a lone `probe` or `stop`."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._servers = Servers(folder)

    def check(self) -> None:
        find_codex()

    def open(self, job: Job, on_activity: OnActivity) -> Execution:
        assert isinstance(job.task, AgentTask)
        return CodexExecution(self._servers, job, job.task, on_activity)

    def close(self) -> Failure | None:
        if self._servers.stop():
            return None
        return Failure("provider", f"Codex's app-server for {self._folder} survived SIGKILL; end it yourself")
