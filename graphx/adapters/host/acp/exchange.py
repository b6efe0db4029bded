"""The files through which a turn's process and any host, present or later, find each other.

The process holds two named pipes open for as long as it lives: it writes to `events` and reads `cancel`. So
the end of `events` means that it has gone, and opening `cancel` fails unless it is there.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from graphx.protocol.execution import Answered, Failed, Limited, Lost, Stopped
from graphx.protocol.tasks import Job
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
            self._claim.symlink_to(claimant)
            folder = os.open(self._claim.parent, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)
        return os.readlink(self._claim) == claimant

    def write_result(self, result: Result) -> None:
        draft = Path(f"{self._result}.draft")
        with draft.open("wb") as file:
            file.write(msgspec.json.encode(result))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._result)

    def read_result(self) -> Result | None:
        try:
            return msgspec.json.decode(self._result.read_bytes(), type=Result)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
