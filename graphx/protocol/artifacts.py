"""The port to a run's artifacts: the files that its nodes hand to each other outside the workspace."""

from collections.abc import Collection
from typing import Protocol

from graphx.protocol.tasks import Job
from graphx.protocol.values import Record


class ArtifactFile(Record, frozen=True):
    name: str
    size: int


class Artifacts(Protocol):
    """One run's folder, and who wrote each version of its files. Safe to call from many threads.

    Every fault is a GraphXError.
    """

    def open_turn(self, job: Job) -> None:
        """From now on, the turn may be what changes a file."""
        ...

    def begin_afresh(self, job: Job) -> None:
        """Before an attempt's work: take back what its node wrote earlier. Safe to repeat."""
        ...

    def close_turn(self, job: Job, *, take_back: bool, knew_folder: bool) -> None:
        """Note what has changed. Safe to repeat, and without `open_turn`.

        It costs nothing until a turn `knew_folder`, which may then have passed the path on to any other.
        """
        ...

    def writers(self) -> set[tuple[str, ...]]:
        """For each change of a file, the paths of the nodes that may have made it.

        A change that cannot be taken back alone also counts together with the one before it.
        """
        ...

    def hand_on(self, folder: str, kept: Collection[str]) -> None:
        """Fill a rerun's folder with the files as the `kept` nodes, and people, left them."""
        ...
