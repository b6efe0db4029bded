"""The files through which one turn of a command speaks to any host, present or future.

`<files>.<turn>.claim` is created exclusively: as a file by the supervisor, before it runs the command, or as a
directory by a host that revokes the turn. Whoever comes second stands down.

`<files>.<turn>.status` is locked for exactly as long as the supervisor lives, and is only appended to:

    since BOOT PID_SPACE FORKS   the host is about to start the supervisor
    pid N                        the supervisor has won the claim, and leads session N
    unexecuted                   the system refused to execute the program
    (anything else)              the supervisor's shell reports that a signal killed the command
    exit N                       the command has ended
    stopped | overflowed         a host is about to signal the command; no later `exit` is its own doing
    logged N                     stdout is being copied to byte N of the log

Nothing here is synced, so after a restart of the machine none of it proves anything.
"""

import fcntl
import os
from contextlib import suppress
from dataclasses import dataclass

from graphx.adapters.host.processes.stopping import system
from graphx.adapters.host.processes.table import Moment
from graphx.protocol.tasks import Job


@dataclass(slots=True)
class Status:
    since: Moment | None = None
    supervisor: int | None = None
    unexecuted: bool = False
    signalled: bool = False
    code: int | None = None
    interruption: str | None = None
    logged_at: int | None = None


def open_to_append(path: str) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)


class Journal:
    def __init__(self, job: Job) -> None:
        self._issued_at = job.issued_at
        self.prefix = os.path.abspath(f"{job.files}.{job.turn}")
        self.claim_path = f"{self.prefix}.claim"
        self.status_path = f"{self.prefix}.status"

    def begin(self, descriptor: int) -> None:
        """Lock the open status file, for the supervisor to inherit."""
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.write(descriptor, "since {} {} {}\n".format(*system.now()).encode())

    def note(self, line: str) -> None:
        descriptor = open_to_append(self.status_path)
        try:
            os.write(descriptor, f"{line}\n".encode())
        finally:
            os.close(descriptor)

    def read(self) -> Status:
        status = Status()
        try:
            with open(self.status_path, "rb", buffering=0) as file:
                # A last line without its end was cut short.
                lines = file.readall().decode(errors="replace").split("\n")[:-1]
        except FileNotFoundError:
            return status
        for line in lines:
            undecided = status.code is None and status.interruption is None
            match line.split(" "):
                case ["since", boot, pid_space, forks] if forks.isdecimal():
                    status.since = status.since or Moment(boot, pid_space, int(forks))
                case ["pid", pid] if pid.isdecimal():
                    status.supervisor = int(pid)
                case ["logged", offset] if offset.isdecimal():
                    status.logged_at = int(offset)
                case ["exit", code] if undecided and code.isdecimal():
                    status.code = int(code)
                case ["stopped" | "overflowed"] if undecided:
                    status.interruption = line
                case ["unexecuted"]:
                    status.unexecuted = True
                case _ if undecided and status.supervisor:
                    status.signalled = True
                case _:
                    pass
        return status

    def predates_boot(self, status: Status) -> bool:
        if status.since:
            return status.since.boot != system.now().boot
        return self._issued_at < system.booted_at()

    def revoke(self) -> bool:
        """Compete for the claim. True if the command never started in this boot, and now never will."""
        with suppress(FileExistsError):
            os.mkdir(self.claim_path, 0o700)
        return os.path.isdir(self.claim_path)

    def is_supervised(self) -> bool:
        try:
            self._share_lock(fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False

    def await_supervisor(self) -> None:
        self._share_lock(0)

    def _share_lock(self, flags: int) -> None:
        with suppress(FileNotFoundError):
            descriptor = os.open(self.status_path, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH | flags)
            finally:
                os.close(descriptor)
