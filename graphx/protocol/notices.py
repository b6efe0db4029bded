"""What a person is told about a run that they are not watching. docs/notifications.md explains each key."""

from collections.abc import Collection
from typing import Literal, Protocol

from graphx.protocol.statuses import AttentionKind, RunStatus
from graphx.protocol.values import Failure, Json, Record


class Notice(Record, frozen=True):
    # The same if a crash has it sent twice.
    id: str
    event: Literal["needs_person", "ended"]
    run: str
    workflow: str
    workspace: str
    status: RunStatus
    title: str
    message: str
    commands: tuple[str, ...]
    kind: AttentionKind | None = None
    path: str | None = None
    deadline: str | None = None
    # A question's list, or an approval's lists by field.
    choices: Json = None
    error: Failure | None = None
    branch: str | None = None
    pull_request: str | None = None


class Notifier(Protocol):
    """The user's `[notify]`, and what has been sent."""

    def channels(self) -> list[str]:
        """Their names, which hold no secret."""
        ...

    def send(self, channel: str, notice: Notice, secrets: Collection[str]) -> None:
        """It takes a bounded time, and logs a failure. No program gets the variables that `secrets` names."""
        ...

    def sent(self, run: str) -> set[tuple[str, str]]:
        """Channels, each with the id of a notice."""
        ...

    def note_sent(self, run: str, channel: str, notice: str) -> None:
        """Durably."""
        ...

    def owed(self) -> list[str]:
        """The runs that may have something to send."""
        ...

    def set_owed(self, run: str, owed: bool) -> None: ...
