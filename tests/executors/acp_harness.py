"""Drives ACP turns as a host does. Run as a module, it is a host for one turn that a test can kill."""

import sys
import uuid
from pathlib import Path

import msgspec
import psutil

from graphx.adapters.host.acp.executor import AcpExecutor
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.workspace import Place
from tests.support.repository import make_repository

TITLE = "GraphX · r1 · review · attempt 1"


class Harness:
    def __init__(self, folder):
        self.folder = folder.resolve()
        self.workspace = make_repository(self.folder / "work space")
        self.activity = []
        self._executions = []

    def job(self, prompt, *, directory=None, **keys):
        attempt, root = uuid.uuid4().hex, str(directory or self.workspace)
        task = AgentTask(prompt, TITLE, **{"provider": "acp" if "command" in keys else "opencode"} | keys)
        effect = "none" if task.read_only else "workspaceMutation"
        return Job(
            "r1", "review", attempt, 1, 1, task, effect, Place(root, root), root, str(self.folder / attempt)
        )

    def open(self, job):
        self._executions.append(AcpExecutor(job.task.provider).open(job, self.activity.append))
        return self._executions[-1]

    def start(self, job):
        execution = self.open(job)
        self.handle = job.handle or execution.bind()
        execution.start()
        return execution

    def finish(self, job, execution):
        ending = execution.collect()
        self.usage = execution.usage
        assert execution.stop()
        assert processes_of(job) == []
        return ending

    def run(self, job):
        return self.finish(job, self.start(job))

    def next_turn(self, job, **keys):
        task = msgspec.structs.replace(job.task, **keys)
        return msgspec.structs.replace(job, task=task, turn=job.turn + 1, handle=self.handle)

    def close(self):
        for execution in self._executions:
            execution.stop()


def log_of(job):
    return Path(job.log).read_text()


def processes_of(job):
    everyone = psutil.process_iter(["environ", "cmdline"])
    return [one for one in everyone if (one.info["environ"] or {}).get("GRAPHX_ATTEMPT") == job.attempt]


if __name__ == "__main__":
    given = msgspec.json.decode(sys.argv[1], type=Job)
    turn = AcpExecutor(given.task.provider).open(given, lambda _: None)
    print(turn.bind(), flush=True)
    input()
    turn.start()
    turn.collect()
