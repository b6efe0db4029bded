"""What the Codex executor's tests share: a workspace, a home, and hosts that can be killed."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import msgspec
import psutil

from graphx.adapters.host.codex.executor import CodexExecutor
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.workspace import Place
from tests.support.codex import CodexHome
from tests.support.repository import make_repository
from tests.support.scripted_model import ScriptedModel, Shell
from tests.support.waiting import wait_for

FULL_ACCESS = {"sandbox": "danger-full-access"}
# The sandbox always lets a task write to /tmp, where tests have their files.
TMP_IS_CLOSED = "[sandbox_workspace_write]\nexclude_slash_tmp = true\n"

# A host that kills itself just before or after it sends its prompt or guidance, or once Codex has accepted it.
_HOST = """
import os, signal, sys, threading, msgspec
from graphx.adapters.host.codex.connection import Connection
from graphx.adapters.host.codex.executor import CodexExecutor
from graphx.protocol.talk import Guidance
from graphx.protocol.tasks import Job

folder, job, moment = sys.argv[1:]
def die_if(now):
    if now == moment:
        os.kill(os.getpid(), signal.SIGKILL)
def send(self, message, send=Connection._send):
    prompt = message.get("method") == "turn/start"
    prompt and die_if("claimed")
    steers = message.get("method") == "turn/steer"
    steers and die_if("guidance noted")
    send(self, message)
    steers and die_if("guidance sent")
    prompt and die_if("sent")
Connection._send = send
if moment == "spawned":
    import time
    time.sleep = lambda _: die_if("spawned")
execution = CodexExecutor(folder).open(msgspec.json.decode(job, type=Job), print)
print(execution.bind(), flush=True)
die_if("bound")
execution.start()
die_if("started")
threading.Thread(target=execution.collect, daemon=True).start()
execution.steer((Guidance(1, "first"),))
die_if("guidance accepted")
"""


class Bench:
    def __init__(self, root, model, codex):
        self.model = model
        self.codex = codex
        self.workspace = make_repository(root / "workspace", {"sub/a.txt": "a\n"})
        # Far longer than the path of a socket may be.
        self.folder = root / ("a run's folder " + "x" * 120)
        self.folder.mkdir()
        self.executor = self.new_executor()
        self.activity = []
        self.release = threading.Event()
        self.pool = ThreadPoolExecutor(8)

    def new_executor(self):
        return CodexExecutor(str(self.folder))

    def job(self, prompt="work", *, directory="", **keys):
        attempt = uuid.uuid4().hex
        task = AgentTask(prompt, f"GraphX · run · {attempt[:6]} · attempt 1", **keys)
        return Job(
            run="run",
            path="node",
            attempt=attempt,
            number=1,
            turn=1,
            task=task,
            side_effect="none" if task.read_only else "workspaceMutation",
            place=Place(str(self.workspace), str(self.workspace)),
            directory=str(self.workspace / directory),
            files=str(self.folder / attempt),
            issued_at=time.time(),
        )

    def begin(self, job):
        """The started execution, and its job as a later host would get it."""
        execution = self.executor.open(job, self.activity.append)
        handle = job.handle or execution.bind()
        execution.start()
        return execution, msgspec.structs.replace(job, handle=handle)

    def run(self, job):
        execution, job = self.begin(job)
        ending = execution.collect()
        assert execution.stop()
        return ending, execution.usage, job

    def recover(self, job):
        return self.new_executor().open(job, self.activity.append)

    def killed_host(self, job, moment):
        arguments = [str(self.folder), msgspec.json.encode(job).decode(), moment]
        done = subprocess.run([sys.executable, "-c", _HOST, *arguments], capture_output=True, text=True)
        assert done.returncode == -signal.SIGKILL, done.stderr
        return msgspec.structs.replace(job, handle=done.stdout.partition("\n")[0] or None)

    def held(self, *commands, answer="done"):
        """Script a turn that runs the commands, and answers only after `release`."""

        def script(request):
            if request.step < len(commands):
                return Shell(commands[request.step], wait=0.25)
            self.release.wait()
            return answer

        self.model.script = script

    def await_requests(self, count):
        wait_for(lambda: len(self.model.requests) >= count, f"request {count} to the model")

    def server(self):
        if self.codex.daemon:
            return psutil.Process(self.codex.daemon.pid)
        [server] = self.codex.private_servers()
        return server

    def kill_server(self):
        server = self.server()
        if self.codex.daemon:
            self.codex.kill_daemon()
        else:
            server.kill()
            wait_for(lambda: not is_alive(server), "the server's death")

    def marked(self, job):
        found = []
        for process in self.codex.processes():
            with suppress(psutil.Error):
                if process.environ().get("GRAPHX_ATTEMPT") == job.attempt:
                    found.append(process)
        return found

    def sleepers(self):
        found = []
        for process in self.codex.processes():
            with suppress(psutil.Error):
                if process.name() == "sleep":
                    found.append(process)
        return found


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def next_turn(job, prompt="go on", **keys):
    task = msgspec.structs.replace(job.task, prompt=prompt, **keys)
    return msgspec.structs.replace(job, turn=job.turn + 1, task=task)


def log_of(job):
    return Path(job.log).read_text()


def mcp_server(name, command, *arguments):
    return f"[mcp_servers.{name}]\ncommand = {json.dumps(str(command))}\nargs = {json.dumps(arguments)}\n"


@contextmanager
def open_bench(root, server="private", **home):
    with ExitStack() as stack:
        model = stack.enter_context(ScriptedModel())
        codex = CodexHome(root / "home", model, **home)
        stack.enter_context(mock.patch.dict(os.environ, codex.environment, clear=True))
        bench = Bench(root.resolve(), model, codex)
        stack.callback(bench.pool.shutdown, wait=False)
        stack.enter_context(codex)
        stack.callback(bench.executor.close)
        stack.callback(bench.release.set)
        if server == "daemon":
            codex.start_daemon()
        yield bench
