"""The executor for commands and verifiers. A fresh turn and a recovered one are read from the same files."""

import signal
import subprocess
import threading
import time
from contextlib import suppress

from graphx.adapters.host.commands.journal import Journal, Status
from graphx.adapters.host.commands.output import Output
from graphx.adapters.host.commands.supervisor import spawn
from graphx.adapters.host.processes import stop_attempt
from graphx.adapters.host.processes.table import Session
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import (
    Ending,
    Execution,
    Executor,
    Exited,
    Failed,
    Lost,
    NeverStarted,
    OnActivity,
    Presence,
    Stopped,
)
from graphx.protocol.limits import LOG_BYTES, MB
from graphx.protocol.tasks import CommandTask, Job
from graphx.protocol.values import Failure

# As a shell reports them. Any other signal, such as SIGSEGV, is the command's own doing.
_KILLED_FROM_OUTSIDE = {128 + each: each.name for each in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)}
# Long enough for a `tee` to pass on the last of an ended command's output.
_LINGER_SECONDS = 0.1
_SIZE_CHECK_SECONDS = 0.25


class CommandExecutor(Executor):
    def __init__(self, log_bytes: int = LOG_BYTES) -> None:
        self._watch = _OutputWatch(log_bytes)

    def open(self, job: Job, on_activity: OnActivity) -> Execution:
        assert isinstance(job.task, CommandTask)
        return _Command(job, job.task, self._watch)


class _Command(Execution):
    def __init__(self, job: Job, task: CommandTask, watch: "_OutputWatch") -> None:
        self._job = job
        self._task = task
        self._watch = watch
        self._journal = Journal(job)
        self.output = Output(job, task, self._journal)
        # Held to start and to stop, so that neither overtakes the other.
        self._lock = threading.Lock()
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._early_ending: Ending | None = None
        self._quiescent = False

    def start(self) -> None:
        with self._lock:
            if self._quiescent:
                self._early_ending = Stopped()
                return
            try:
                self._supervisor = spawn(self._job, self._task, self._journal, self.output)
            except GraphXError as error:
                self._early_ending = Failed(error.failure)

    def probe(self) -> Presence:
        if self._journal.predates_boot(self._journal.read()):
            return "ended"
        if self._journal.revoke():
            return "never_started"
        return "running" if self._journal.is_supervised() else "ended"

    def collect(self) -> Ending:
        if self._early_ending:
            return self._early_ending
        status = self._await_end()
        if self._journal.predates_boot(status):
            return Lost("the machine restarted after the command was dispatched")
        if status.supervisor is None and self._journal.revoke():
            return Stopped() if self._supervisor and status.interruption else NeverStarted()
        try:
            return self._ending(status)
        except OSError as error:
            return Lost(f"the command's output could not be kept: {error}")

    def stop(self) -> bool:
        return self.interrupt("stopped")

    def interrupt(self, why: str) -> bool:
        with self._lock:
            if not self._quiescent:
                # A full disk must not keep a command from being stopped.
                with suppress(OSError):
                    self._journal.revoke()
                supervised = self._journal.is_supervised()
                if supervised:
                    with suppress(OSError):
                        self._journal.note(why)
                self._quiesce(self._journal.read(), certain=supervised)
            return self._quiescent

    def _await_end(self) -> Status:
        """Wait for the supervisor, then stop what is left, so that nothing writes while the output is read."""
        supervised = self._supervisor is not None or self._journal.is_supervised()
        self._watch.add(self)
        try:
            self._journal.await_supervisor()
        finally:
            self._watch.remove(self)
        with self._lock:
            status = self._journal.read()
            if not self._quiescent:
                self._quiesce(status, certain=supervised, linger=_LINGER_SECONDS)
        return status

    def _quiesce(self, status: Status, certain: bool, linger: float = 0.0) -> None:
        child = self._supervisor
        # Until we reap our child, no other process can have its pid.
        certain = child.returncode is None if child else certain
        if child and not self._journal.is_supervised():
            child.wait()
        leader = child.pid if child else status.supervisor
        session = Session(leader, status.since, certain) if leader and status.since else None
        # Beside a supervisor that we cannot see, as from another pid namespace, nothing is proven.
        self._quiescent = (
            stop_attempt(self._job.attempt, session, linger=linger) and not self._journal.is_supervised()
        )
        if child and self._quiescent:
            child.wait()

    def _ending(self, status: Status) -> Ending:
        whole = self.output.drain()
        log = self.output.finish(status)
        if status.interruption == "overflowed":
            limit = f"{self._watch.limit / MB:,.0f} MB"
            message = f"the command was stopped for printing more than {limit}; send its output to a file"
            return Failed(Failure("output_limit", message))
        if status.interruption:
            return Stopped(log)
        if status.code is None:
            return Lost("the process that supervised the command was killed before the command ended")
        if status.unexecuted:
            fix = "check its `#!` line, and that it is built for this machine"
            return Failed(Failure("cannot_start", f"{self._task.run[0]!r} could not be executed; {fix}"))
        if status.signalled and status.code in _KILLED_FROM_OUTSIDE:
            return Lost(f"the command was killed by {_KILLED_FROM_OUTSIDE[status.code]}")
        if not whole:
            return Lost("the command's output was cut short on its way to the log")
        return Exited(status.code, self.output.value() if self._task.wants_stdout else "", log)


class _OutputWatch:
    """Stops commands that would fill the disk. One thread looks after all, for as long as any runs."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._commands: set[_Command] = set()
        self._lock = threading.Lock()
        self._watching = False

    def add(self, command: _Command) -> None:
        with self._lock:
            self._commands.add(command)
            if not self._watching:
                threading.Thread(target=self._watch, name="graphx-output-watch", daemon=True).start()
                self._watching = True

    def remove(self, command: _Command) -> None:
        with self._lock:
            self._commands.discard(command)

    def _watch(self) -> None:
        while True:
            time.sleep(_SIZE_CHECK_SECONDS)
            with self._lock:
                commands = list(self._commands)
                self._watching = bool(commands)
            if not commands:
                return
            for command in commands:
                with suppress(OSError):
                    if command.output.size() > self.limit:
                        command.interrupt("overflowed")
