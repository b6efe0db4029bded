"""The files through which a turn's process and any host, present or later, find each other.

The process holds two named pipes open for as long as it lives: it writes to `events` and reads `cancel`. So
the end of `events` means that it has gone, and opening `cancel` fails unless it is there.
"""

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec

from graphx.adapters.host.durable import sync, write_durably
from graphx.adapters.host.processes import ATTEMPT_VARIABLE
from graphx.protocol.execution import Answered, Failed, Limited, Lost, Stopped
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.values import NO_USAGE, Failure, Record, Usage

type Claimant = Literal["turn", "recovery"]
type TurnEnding = Answered | Failed | Limited | Stopped | Lost


class Opened(Record, frozen=True, tag=True):
    session: str


class Refused(Record, frozen=True, tag=True):
    failure: Failure


class Activity(Record, frozen=True, tag=True):
    line: str


class Result(Record, frozen=True):
    ending: TurnEnding
    usage: Usage = NO_USAGE


class Exchange:
    def __init__(self, job: Job) -> None:
        prefix = f"{job.files}.{job.turn}"
        self.events = Path(f"{prefix}.events")
        self.cancel = Path(f"{prefix}.cancel")
        self._claim = Path(f"{prefix}.claim")
        self._result = Path(f"{prefix}.result")
        # The conversation to continue, for an agent that cannot fork it. It waits for the first prompt.
        self.history = Path(f"{job.files}.history")
        # Holds the id of an OpenCode v2 session for as long as OpenCode's database says that it is running.
        self.unfinished = Path(f"{job.files}.unfinished")

    def make_pipes(self) -> tuple[int, int]:
        """The process's ends of `events` and `cancel`."""
        self.remove_pipes()
        os.mkfifo(self.events, 0o600)
        os.mkfifo(self.cancel, 0o600)
        flags = os.O_RDWR | os.O_NONBLOCK
        return os.open(self.events, flags), os.open(self.cancel, flags)

    def remove_pipes(self) -> None:
        self.events.unlink(missing_ok=True)
        self.cancel.unlink(missing_ok=True)

    def listen(self) -> BinaryIO:
        try:
            pipe = os.open(self.events, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            return io.BytesIO()
        os.set_blocking(pipe, True)
        return open(pipe, "rb")

    def reach(self, message: bytes = b"") -> bool:
        """Write to `cancel`, and say whether the process is there."""
        try:
            pipe = os.open(self.cancel, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return False
        with suppress(OSError):
            os.write(pipe, message)
        os.close(pipe)
        return True

    def claim(self, claimant: Claimant) -> bool:
        """Compete for the turn. The first claim stands for good, even through a power cut."""
        with suppress(FileExistsError):
            # Its kind tells who made it, so one system call both claims and records.
            if claimant == "recovery":
                self._claim.mkdir(0o700)
            else:
                self._claim.touch(0o600, exist_ok=False)
            sync(bytes(self._claim.parent), device=True)
        return self._claim.is_dir() == (claimant == "recovery")

    def write_result(self, result: Result) -> None:
        write_durably(bytes(self._result), msgspec.json.encode(result))

    def read_result(self) -> Result | None:
        try:
            return msgspec.json.decode(self._result.read_bytes(), type=Result)
        except (FileNotFoundError, msgspec.DecodeError):
            return None


def withheld_from_program(task: AgentTask) -> tuple[str, ...]:
    # OpenCode's configuration may name any variable as a key, so there the shell withholds them instead.
    return () if task.provider == "opencode" else task.withheld


def agent_environment(job: Job, task: AgentTask) -> dict[str, str]:
    withheld = withheld_from_program(task)
    inherited = {name: value for name, value in os.environ.items() if name not in withheld}
    # OpenCode believes an inherited PWD over its real directory.
    return inherited | task.env | {"PWD": job.directory, ATTEMPT_VARIABLE: job.attempt}
