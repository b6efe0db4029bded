"""How an ACP turn's process and any host, present or later, use the turn's folder.

The process holds two named pipes there for as long as it lives. It writes to `events`, which is a pipe so that
the agent's words do not rest unmasked, and a byte in `wake` has it read its inbox. So the end of `events` means
that it has gone, and opening `wake` fails unless it is there.
"""

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import msgspec

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.processes import ATTEMPT_VARIABLE
from graphx.adapters.host.turns import FirstLayout, TurnFolder, append, find_turn
from graphx.protocol.execution import Answered, Failed, Limited, Lost, Stopped
from graphx.protocol.spending import Share
from graphx.protocol.talk import Guidance
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.values import NO_USAGE, Failure, Record, Usage

type TurnEnding = Answered | Failed | Limited | Stopped | Lost

# The key under a node's `options` that is for GraphX, not for the agent.
PERMISSIONS_OPTION = "permissions"
_GUIDANCE = "guidance "
_PIPES = ("events", "wake")


class Opened(Record, frozen=True, tag=True):
    session: str


class NotOpened(Record, frozen=True, tag=True):
    failure: Failure


class Activity(Record, frozen=True, tag=True):
    line: str


class Used(Record, frozen=True, tag=True):
    """What the turn has spent so far."""

    usage: Usage
    model: str | None = None
    shares: tuple[Share, ...] = ()


class TurnResult(Record, frozen=True):
    ending: TurnEnding
    usage: Usage = NO_USAGE
    model: str | None = None
    shares: tuple[Share, ...] = ()


class Exchange:
    def __init__(self, job: Job) -> None:
        self._job = job
        # The conversation to continue, for an agent that cannot fork it. It waits for the first prompt.
        self.history = Path(f"{job.files}.history")
        # Holds the id of an OpenCode v2 session for as long as OpenCode's database says that it is running.
        self.unfinished = Path(f"{job.files}.unfinished")

    @cached_property
    def folder(self) -> TurnFolder:
        return find_turn(self._job.files, self._job.turn, FirstLayout.ACP)

    def begin(self) -> None:
        self.folder = TurnFolder(self._job.files, self._job.turn)
        self.folder.make()

    def make_pipes(self) -> tuple[int, ...]:
        """The process's ends of `events` and `wake`."""
        self.remove_pipes()
        for name in _PIPES:
            os.mkfifo(self.folder.file(name), 0o600)
        return tuple(os.open(self.folder.file(name), os.O_RDWR | os.O_NONBLOCK) for name in _PIPES)

    def remove_pipes(self) -> None:
        """And the inbox, which was for the process that held them."""
        for name in (*_PIPES, "inbox"):
            Path(self.folder.file(name)).unlink(missing_ok=True)

    def listen(self) -> BinaryIO:
        try:
            pipe = os.open(self.folder.file("events"), os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            return io.BytesIO()
        os.set_blocking(pipe, True)
        return open(pipe, "rb")

    def reach(self, *, wake: bool = False) -> bool:
        """Whether the process is there."""
        try:
            pipe = os.open(self.folder.file("wake"), os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return False
        with suppress(OSError):
            os.write(pipe, b"\n" if wake else b"")
        os.close(pipe)
        return True

    def ask_to_stop(self) -> bool:
        """Whether the process is there and has been asked. On a full disk it cannot be."""
        with suppress(OSError):
            if self.reach():
                self.folder.ask_to_stop()
                return self.reach(wake=True)
        return False

    def post_guidance(self, guidance: tuple[Guidance, ...]) -> None:
        """If it cannot be posted, it begins the next turn."""
        with suppress(OSError):
            if guidance and self.reach():
                for each in guidance:
                    self.folder.post(_GUIDANCE + msgspec.json.encode(each).decode())
                self.reach(wake=True)

    def guidance(self) -> Iterator[Guidance]:
        """All that has been posted, some of it more than once."""
        for line in self.folder.lines("inbox"):
            if line.startswith(_GUIDANCE):
                # A host that was killed may have written half a line.
                with suppress(msgspec.DecodeError):
                    yield msgspec.json.decode(line.removeprefix(_GUIDANCE), type=Guidance)

    def note_heard(self, number: int) -> None:
        append(self.folder.file("heard"), b"%d\n" % number)
        self.folder.sync()

    def heard(self) -> tuple[int, ...]:
        return tuple(map(int, self.folder.lines("heard")))

    def note_unheard(self, prompt: str) -> None:
        write_durably(os.fsencode(self.folder.file("unheard")), prompt.encode(errors="replace"))

    def unheard(self) -> str:
        """The prompt of the turn before, if the agent has dropped that."""
        last = next(self._earlier_turns(), None)
        return ((last and last.read("unheard")) or b"").decode(errors="replace")

    def was_ever_heard(self) -> bool:
        return any(each.read("unheard") is None for each in self._earlier_turns())

    def _earlier_turns(self) -> Iterator[TurnFolder]:
        """Those that began, the latest first."""
        turns = (TurnFolder(self._job.files, turn) for turn in range(self._job.turn - 1, 0, -1))
        return filter(TurnFolder.is_claimed, turns)

    def claim(self) -> bool:
        """Synced, so that a missing claim proves something even after a restart of the machine."""
        claimed = self.folder.claim()
        self.folder.sync()
        return claimed

    def revoke(self) -> bool:
        if revoked := self.folder.revoke():
            self.folder.sync()
        return revoked

    def write_result(self, result: TurnResult) -> None:
        write_durably(os.fsencode(self.folder.file("result")), msgspec.json.encode(result))

    def read_result(self) -> TurnResult | None:
        try:
            return msgspec.json.decode(self.folder.read("result") or b"", type=TurnResult)
        except msgspec.DecodeError:
            return None


def withheld_from_program(task: AgentTask) -> tuple[str, ...]:
    # A program's settings may name any variable as its key, so a known program's shell withholds them instead.
    return task.withheld if task.provider == "acp" else ()


def agent_environment(job: Job, task: AgentTask) -> dict[str, str]:
    withheld = withheld_from_program(task)
    inherited = {name: value for name, value in os.environ.items() if name not in withheld}
    # OpenCode believes an inherited PWD over its real directory.
    return inherited | job.variables | task.env | {"PWD": job.directory, ATTEMPT_VARIABLE: job.attempt}
