"""What a command's supervisor has recorded in the turn's folder.

`result` is the command's stdout, up to one byte past the limit. It is absent if that is empty.

`events` is locked by the supervisor from before its claim until it has done, and has these lines:

    since BOOT PID_SPACE FORKS PID   the supervisor, which leads the command's session
    tail OFFSET SIZE ...             the parts of the log that hold the end of stdout, then the end of stderr
    ended HOW NUMBER                 exit CODE, signal N, unstarted ERRNO, unkept ERRNO, stopped, overflowed
    clear                            no process of the command is left
    synced                           all of this is on the disk; if not, it proves nothing after a restart
"""

import fcntl
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from graphx.adapters.host.processes.stopping import system
from graphx.adapters.host.processes.table import Moment, Session
from graphx.adapters.host.turns import FirstLayout, TurnFolder, find_turn
from graphx.protocol.limits import LOG_TAIL_BYTES, MB, VALUE_BYTES
from graphx.protocol.tasks import Job
from graphx.protocol.values import Failure


@dataclass(slots=True)
class CommandStatus:
    session: Session | None = None
    tail: tuple[int, ...] = ()
    ending: tuple[str, int] | None = None
    clear: bool = False
    synced: bool = False


class Journal:
    def __init__(self, job: Job) -> None:
        self._job = job

    @cached_property
    def folder(self) -> TurnFolder:
        return find_turn(self._job.files, self._job.turn, FirstLayout.COMMAND)

    def begin(self) -> None:
        self.folder = TurnFolder(self._job.files, self._job.turn)
        self.folder.make()

    def read(self) -> CommandStatus:
        status = CommandStatus()
        for line in self.folder.lines("events"):
            match line.split(" "):
                case ["since", boot, pid_space, forks, pid] if forks.isdecimal() and pid.isdecimal():
                    status.session = status.session or Session(int(pid), Moment(boot, pid_space, int(forks)))
                case ["tail", *numbers] if all(map(str.isdecimal, numbers)):
                    status.tail = tuple(map(int, numbers))
                case ["ended", how, number] if number.isdecimal():
                    status.ending = how, int(number)
                case ["clear"]:
                    status.clear = True
                case ["synced"]:
                    status.synced = True
                case _:
                    pass
        return status

    def predates_boot(self, status: CommandStatus) -> bool:
        if status.session:
            return status.session.since.boot != system.now().boot
        return self._job.issued_at < system.booted_at()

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
            descriptor = os.open(self.folder.file("events"), os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH | flags)
            finally:
                os.close(descriptor)

    def log_tail(self, status: CommandStatus) -> str:
        """A command's stderr comes last, so that much stdout cannot crowd out the reason for a failure."""
        tail = b""
        with suppress(FileNotFoundError), open(self._job.log, "rb", buffering=0) as log:
            size = log.seek(0, os.SEEK_END)
            numbers = status.tail or (max(0, size - LOG_TAIL_BYTES - 1), LOG_TAIL_BYTES + 1)
            spans = zip(numbers[::2], numbers[1::2], strict=False)
            tail = b"".join(os.pread(log.fileno(), length, offset) for offset, length in spans)
        if len(tail) > LOG_TAIL_BYTES:
            # Begin at a whole character.
            tail = tail[-LOG_TAIL_BYTES:].lstrip(bytes(range(0x80, 0xC0)))
        return tail.decode(errors="replace")

    def value(self) -> str | Failure:
        if not os.path.exists(path := self.folder.file("result")):
            return ""
        with open(path, "rb") as file:
            try:
                if os.fstat(file.fileno()).st_size <= VALUE_BYTES:
                    return file.read().decode()
                problem = f"is larger than the limit of {VALUE_BYTES // MB} MB for a value"
            except UnicodeDecodeError as error:
                problem = f"is not UTF-8 text (see byte {error.start:,})"
        fix = "send it to a file or to stderr, and print only what later nodes need"
        return Failure("invalid_output", f"the command's stdout {problem}; {fix}")
