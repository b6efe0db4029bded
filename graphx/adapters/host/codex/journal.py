"""The file through which one Codex turn speaks to later hosts.

`<files>.<turn>.codex` is created exclusively: with a Claim as its first line, by the host that is about to
send the prompt, or empty, by one that revokes the turn. Whoever comes second stands down. Further lines are
notes. It is not synced, so its absence proves nothing once the machine has restarted.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from graphx.adapters.host.codex.connection import Server
from graphx.protocol.tasks import Job
from graphx.protocol.values import Record, Usage


class Claim(Record, frozen=True):
    server: Server
    # What the thread had before this turn, by earlier turns or by the thread that it was forked from.
    turns: int
    spent: Usage


def append(path: str, text: str, flags: int = 0) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | flags, 0o600), "wb") as file:
        file.write(text.encode(errors="replace"))


class Journal:
    def __init__(self, job: Job) -> None:
        self.path = os.path.abspath(f"{job.files}.{job.turn}.codex")

    def claim(self, claim: Claim) -> bool:
        """Whether the prompt may be sent."""
        return self._create(msgspec.json.encode(claim).decode() + "\n")

    def claim_or_revoke(self) -> Claim | None:
        """The claim, if the prompt may have been sent. Otherwise it now never will be."""
        # Where no file can be made, no claim can be made either.
        with suppress(OSError):
            self._create("")
        line, whole, _ = self._read().partition("\n")
        try:
            return msgspec.json.decode(line, type=Claim) if whole else None
        except msgspec.DecodeError:
            return None

    def withdraw(self) -> None:
        """Record that the prompt, though claimed, began nothing."""
        os.truncate(self.path, 0)

    def note(self, line: str) -> None:
        append(self.path, f"{line}\n")

    def notes(self) -> set[str]:
        return set(self._read().split("\n"))

    def _create(self, text: str) -> bool:
        try:
            append(self.path, text, os.O_EXCL)
        except FileExistsError:
            return False
        return True

    def _read(self) -> str:
        try:
            return Path(self.path).read_text("utf-8", errors="replace")
        except FileNotFoundError:
            return ""
