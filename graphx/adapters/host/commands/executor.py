"""The executor for commands and verifiers. A fresh turn and a recovered one are read from the same files."""

import os
import signal
import threading
import time
from contextlib import suppress

from graphx.adapters.host.commands.journal import CommandStatus, Journal
from graphx.adapters.host.commands.pool import Pool, Supervisor
from graphx.adapters.host.commands.request import cannot_start, refusal, request_for
from graphx.adapters.host.processes.stopping import KILL_SECONDS, stop_attempt, system
from graphx.adapters.host.processes.strays import left_no_strays
from graphx.protocol.clock import awake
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
from graphx.protocol.limits import LOG_BYTES, MB, STOP_GRACE_SECONDS
from graphx.protocol.tasks import CommandTask, Job
from graphx.protocol.values import Failure

# Any other signal, such as SIGSEGV, is the command's own doing.
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)


class CommandExecutor(Executor):
    def __init__(self, log_bytes: int = LOG_BYTES) -> None:
        self._log_bytes = log_bytes
        self._pool = Pool()

    def open(self, job: Job, on_activity: OnActivity) -> Execution:
        assert isinstance(job.task, CommandTask)
        return _Command(job, job.task, self._pool, self._log_bytes)

    def close(self) -> None:
        self._pool.close()


class _Command(Execution):
    def __init__(self, job: Job, task: CommandTask, pool: Pool, log_bytes: int) -> None:
        self._job, self._task, self._pool, self._log_bytes = job, task, pool, log_bytes
        self._journal = Journal(job)
        # Held to start and to stop, so that neither overtakes the other.
        self._lock = threading.Lock()
        self._supervisor: Supervisor | None = None
        # Set if the journal does not tell how it ended.
        self._known_ending: Ending | None = None
        self._quiescent = False

    def start(self) -> None:
        with self._lock:
            if self._quiescent:
                self._known_ending = Stopped()
                return
            try:
                self._journal.begin()
                request = request_for(self._job, self._task, self._log_bytes)
                self._supervisor = self._pool.take()
                self._supervisor.send(request)
            except GraphXError as error:
                self._known_ending = Failed(error.failure)
            except OSError as error:
                self._known_ending = Failed(refusal(self._task, error).failure)

    def probe(self) -> Presence:
        if self._journal.predates_boot(self._journal.read()):
            return "ended"
        if self._journal.folder.revoke():
            return "never_started"
        return "running" if self._journal.is_supervised() else "ended"

    def collect(self) -> Ending:
        ours = self._supervisor
        if ours:
            supervised, reusable = True, ours.await_turn()
        else:
            supervised, reusable = self._journal.is_supervised(), False
            self._journal.await_supervisor()
        with self._lock:
            status = self._journal.read()
            self._quiesce(status, certain=supervised)
            self._supervisor = None
            if ours and reusable:
                self._pool.give_back(ours)
            elif ours:
                self._bury(ours, status)
        if self._known_ending:
            return self._known_ending
        if not ours and not (status.synced and status.ending) and self._journal.predates_boot(status):
            return Lost("the machine restarted after the command was dispatched")
        if not status.ending and self._journal.folder.revoke():
            return NeverStarted()
        try:
            return self._ending(status)
        except OSError as error:
            return Lost(f"the command's output could not be read: {error}")

    def stop(self) -> bool:
        return self._end_processes() and left_no_strays(self._job)

    def _end_processes(self) -> bool:
        with self._lock:
            if self._quiescent:
                return True
            if self._is_revoked():
                self._known_ending = self._known_ending or (self._supervisor and Stopped())
                self._quiescent = True
                return True
            supervised = self._journal.is_supervised()
            if supervised and not self._have_it_stopped():
                self._known_ending = Stopped()
            self._quiesce(self._journal.read(), certain=supervised or self._supervisor is not None)
            return self._quiescent

    def _is_revoked(self) -> bool:
        # A full disk must not keep a command from being stopped.
        with suppress(OSError):
            return self._journal.folder.revoke()
        return False

    def _have_it_stopped(self) -> bool:
        """Ask the supervisor, which knows the command's processes best, and say whether it has done."""
        try:
            self._journal.folder.ask_to_stop()
        except OSError:
            return False
        session = self._journal.read().session
        if session and session.since[:2] == system.now()[:2]:
            # It held the lock an instant ago, so the pid is its own. This only wakes it.
            with suppress(ProcessLookupError, PermissionError):
                os.kill(session.leader, signal.SIGCONT)
        deadline, pause = awake.now() + STOP_GRACE_SECONDS + KILL_SECONDS, 0.001
        while self._journal.is_supervised():
            if awake.now() >= deadline:
                return False
            time.sleep(pause := min(pause * 2, 0.02))
        return True

    def _quiesce(self, status: CommandStatus, certain: bool) -> None:
        """Stop what the supervisor has not. `certain` says that it holds its pid, or did an instant ago."""
        if self._quiescent or status.clear or self._is_revoked():
            self._quiescent = True
        else:
            session = status.session
            if session and certain and session.since[:2] == system.now()[:2]:
                session = session._replace(certain=True)
            # Beside a supervisor that we cannot see, as from another pid namespace, nothing is proven.
            self._quiescent = stop_attempt(self._job.attempt, session) and not self._journal.is_supervised()

    def _bury(self, supervisor: Supervisor, status: CommandStatus) -> None:
        # Only now, since no other process can have the pid of a child that we have not reaped.
        crashed = supervisor.process.wait() > 0
        supervisor.dismiss()
        if crashed and not status.ending:
            why = supervisor.last_words.decode(errors="replace").strip().rpartition("\n")[2]
            if self._journal.folder.is_claimed():
                self._known_ending = Lost(f"the process that supervised the command failed: {why}")
            else:
                self._known_ending = Failed(cannot_start(f"the command's supervisor failed: {why}").failure)

    def _ending(self, status: CommandStatus) -> Ending:
        journal = self._journal
        match status.ending:
            case ("signal", number) if number in _FROM_OUTSIDE:
                return Lost(f"the command was killed by {signal.Signals(number).name}")
            case ("exit" | "signal" as how, number):
                code = number if how == "exit" else 128 + number
                return Exited(code, journal.value(), journal.log_tail(status))
            case ("unstarted", number):
                return Failed(refusal(self._task, OSError(number, os.strerror(number))).failure)
            case ("unkept", number):
                return Lost(f"the command was stopped, as its output could not be kept: {os.strerror(number)}")
            case ("overflowed", _):
                limit = f"{self._log_bytes / MB:,.0f} MB"
                message = f"the command was stopped for printing more than {limit}; send its output to a file"
                return Failed(Failure("output_limit", message))
            case None if not journal.folder.is_asked_to_stop():
                return Lost("the process that supervised the command was killed before the command ended")
            case _:
                return Stopped(journal.log_tail(status))
