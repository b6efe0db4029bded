"""The host's side of an ACP turn: it starts the turn's process, listens to it and stops it."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import msgspec

from graphx.adapters.host.acp import opencode
from graphx.adapters.host.acp.dialect import dialect_of
from graphx.adapters.host.acp.exchange import Activity, Exchange, NotOpened, Opened, Used, agent_environment
from graphx.adapters.host.asking import question_of
from graphx.adapters.host.processes.stopping import ATTEMPT_VARIABLE, stop_attempt, system
from graphx.adapters.host.processes.strays import left_no_strays
from graphx.adapters.host.processes.table import Session
from graphx.protocol import limits
from graphx.protocol.clock import awake
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import (
    Ending,
    Execution,
    Executor,
    Lost,
    NeverStarted,
    OnActivity,
    Presence,
    Stopped,
)
from graphx.protocol.providers import Provider, provider_named
from graphx.protocol.talk import Guidance
from graphx.protocol.tasks import AgentTask, Job

type WorkerEvent = Opened | NotOpened | Activity | Used


def create_executor(provider: Provider, run_folder: str) -> Executor:
    return AcpExecutor(provider.name)


class AcpExecutor(Executor):
    def __init__(self, provider: str) -> None:
        self._provider = provider_named(provider)

    def check(self) -> None:
        provider = self._provider
        if provider.argv and shutil.which(provider.argv[0]) is None:
            raise GraphXError(
                "missing_program",
                f"`provider: {provider.name}` needs the `{provider.argv[0]}` program, which is not on PATH",
                provider.how_to_install,
            )

    def open(self, job: Job, on_activity: OnActivity) -> Execution:
        return AcpExecution(job, on_activity)


class AcpExecution(Execution):
    def __init__(self, job: Job, on_activity: OnActivity) -> None:
        self._job = job
        self._on_activity = on_activity
        self._exchange = Exchange(job)
        self._stopped = threading.Event()
        # Held to launch and to end the processes, so that neither overtakes the other.
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._events: BinaryIO | None = None
        # Guidance waits here until the turn has its folder and its process.
        self._guidance: tuple[Guidance, ...] = ()
        self._is_under_way = False

    def bind(self) -> str | None:
        return self._open_session()

    def start(self) -> None:
        if self._process is None:
            self._open_session()
        if not self._stopped.is_set():
            self._send(b"go\n")
            self._begin_steering()

    def steer(self, guidance: tuple[Guidance, ...]) -> None:
        assert isinstance(self._job.task, AgentTask)
        if provider_named(self._job.task.provider).steers:
            self._guidance = guidance
            if self._is_under_way:
                self._exchange.post_guidance(guidance)

    def _begin_steering(self) -> None:
        self._is_under_way = True
        self._exchange.post_guidance(self._guidance)

    def probe(self) -> Presence:
        if self._exchange.revoke():
            return "never_started"
        self._begin_steering()
        return "running" if self._exchange.reach() else "ended"

    def collect(self) -> Ending:
        self._events = self._events or self._exchange.listen()
        with self._events:
            for event in self._read_events():
                if isinstance(event, Activity):
                    self._on_activity(event.line)
                elif isinstance(event, Used) and self.on_usage:
                    self.usage, self.model, self.shares = event.usage, event.model, event.shares
                    self.on_usage()
        self.question, self.heard = question_of(self._job), self._exchange.heard()
        result = self._exchange.read_result()
        if result is not None:
            self.usage, self.model, self.shares = result.usage, result.model, result.shares
            if not isinstance(result.ending, Lost):
                return result.ending
        if self._stopped.is_set():
            self.was_sent = self._exchange.folder.is_claimed()
            return Stopped()
        # The agent's server and shells live on when it is killed.
        while not self._end_processes() and not self._stopped.wait(1):
            pass
        if self._exchange.revoke():
            return NeverStarted()
        return result.ending if result else Lost("the process that drove the agent was killed during the turn")

    def stop(self) -> bool:
        self._stopped.set()
        return self._end_processes() and left_no_strays(self._job)

    def _end_processes(self) -> bool:
        with self._lock:
            # An agent that is asked to cancel leaves its session in good order, which a signal may not.
            if self._exchange.ask_to_stop():
                deadline = awake.now() + limits.ACP_CANCEL_SECONDS
                while self._exchange.reach() and awake.now() < deadline:
                    time.sleep(0.01)
            # A process that holds the pipe but cannot be seen, as from another container, is still working.
            if not stop_attempt(self._job.attempt, self._process_session()) or self._exchange.reach():
                return False
            self._exchange.remove_pipes()
            assert isinstance(self._job.task, AgentTask)
            dialect_of(self._job, self._job.task).tidy()
            if self._process and self._process.stdin:
                self._process.stdin.close()
                self._process.wait()
            return not self._exchange.unfinished.exists() or self._end_session()

    def _process_session(self) -> Session | None:
        """That of the turn's process, which holds its pid, even if dead, until we have waited for it."""
        if self._process is None or self._process.returncode is not None:
            return None
        return Session(self._process.pid, system.now(), certain=True)

    def _end_session(self) -> bool:
        job, mark = self._job, self._exchange.unfinished
        assert isinstance(job.task, AgentTask)
        try:
            opencode.end_interrupted_session(mark.read_text(), agent_environment(job, job.task))
            mark.unlink(missing_ok=True)
        except (OSError, subprocess.TimeoutExpired) as error:
            with suppress(OSError), open(job.log, "a") as log:
                log.write(
                    f"[warning] OpenCode may resume this session by itself, as it could not be ended: {error}\n"
                )
        return stop_attempt(job.attempt)

    def _open_session(self) -> str | None:
        """Launch the turn's process, and wait until the agent is ready for the prompt. None if stopped."""
        try:
            self._exchange.begin()
        except OSError as error:
            raise self._cannot_start(error) from None
        # One that a dead host launched ends every process of the attempt as it leaves, so it must go first.
        if self._exchange.reach():
            self._end_processes()
        else:
            # One of the first layout is not reached through the folder.
            stop_attempt(self._job.attempt)
        with self._lock:
            if self._stopped.is_set():
                return None
            self._launch()
        answered, late = threading.Event(), threading.Event()
        threading.Thread(target=self._end_if_late, args=(answered, late), daemon=True).start()
        self._send(msgspec.json.encode(self._job) + b"\n")
        event = next((event for event in self._read_events() if not isinstance(event, Activity)), None)
        answered.set()
        if isinstance(event, Opened) and not late.is_set():
            return event.session
        self._end_processes()
        if self._stopped.is_set():
            return None
        if isinstance(event, NotOpened) and not late.is_set():
            raise GraphXError(event.failure.code, event.failure.message)
        cause = (
            f"the agent opened no session within {limits.ACP_START_SECONDS:g} seconds; "
            "check that its command speaks ACP on stdin and stdout"
            if late.is_set()
            else "the process that drives the agent died before it opened a session"
        )
        raise GraphXError("cannot_start", f"{self._job.path}: {cause} (see {self._job.log})")

    def _end_if_late(self, answered: threading.Event, late: threading.Event) -> None:
        deadline = awake.now() + limits.ACP_START_SECONDS
        while (left := deadline - awake.now()) > 0:
            if answered.wait(left):
                return
        late.set()
        self._end_processes()

    def _launch(self) -> None:
        pipes: tuple[int, ...] = ()
        try:
            pipes = self._exchange.make_pipes()
            # Now, since a pipe that nobody holds forgets what was written to it.
            self._events = self._exchange.listen()
            with open(self._job.log, "ab") as log:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "graphx.adapters.host.acp.turn", *map(str, pipes)],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=os.environ | {ATTEMPT_VARIABLE: self._job.attempt},
                    pass_fds=pipes,
                    start_new_session=True,
                )
        except OSError as error:
            raise self._cannot_start(error) from None
        finally:
            for pipe in pipes:
                os.close(pipe)

    def _cannot_start(self, error: OSError) -> GraphXError:
        return GraphXError("cannot_start", f"{self._job.path}: cannot start the agent: {error}")

    def _send(self, line: bytes) -> None:
        # If the process has gone, the end of its events says so.
        with suppress(BrokenPipeError, ValueError):
            while line and self._process and self._process.stdin:
                line = line[self._process.stdin.write(line) :]

    def _read_events(self) -> Iterator[WorkerEvent]:
        """Ends when the turn's process does."""
        for line in self._events or ():
            # A host that was killed may have read half a line.
            with suppress(msgspec.DecodeError):
                yield msgspec.json.decode(line, type=Opened | NotOpened | Activity | Used)
