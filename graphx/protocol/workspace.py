"""The workspace port: revisions, snapshots, diffs and restores."""

from collections.abc import Collection, Sequence
from typing import Protocol

from graphx.protocol.values import Record


class Revision(Record, frozen=True):
    """A measured state of a workspace.

    `tree` hashes paths, modes and contents only, so equal trees in two checkouts have equal hashes. It also
    names the snapshot. `head` is "<commit> <branch ref>" as far as they exist, and empty outside git.
    """

    tree: str
    head: str = ""


class Place(Record, frozen=True):
    """A workspace: the run's own (`root == origin`), or a worktree that shares the snapshots of `origin`."""

    root: str
    origin: str
    ignore: tuple[str, ...] = ()


class Workspaces(Protocol):
    """Safe to call from many threads and processes. Every fault is a GraphXError."""

    def locate(self, directory: str) -> str:
        """The identity of the workspace that holds `directory`: a real path."""
        ...

    def measure(self, place: Place) -> Revision:
        """Hash the tree and keep it as a snapshot. Raises `workspace_missing` if it has vanished."""
        ...

    def changed(self, place: Place, old: str, new: str) -> list[str]:
        """The paths that differ between two trees. Needs only the snapshots."""
        ...

    def diff(self, place: Place, old: str, new: str) -> str:
        """A unified diff between two trees. Needs only the snapshots."""
        ...

    def contains(self, place: Place, before: str, after: str, present: str) -> bool:
        """Whether tree `present` still has the edit from `before` to `after`."""
        ...

    def restore(self, place: Place, to: Revision) -> Revision:
        """Save the present tree, return it, and bring back `to`. Raises `head_moved`. Safe to repeat."""
        ...

    def remove_worktree(self, place: Place) -> None:
        """Delete a worktree and whatever records it. Safe to repeat."""
        ...

    def prune(self, origin: str, keep: Collection[str], older_than: float) -> int:
        """Drop snapshots last measured before that time, except the trees in `keep`. Returns bytes freed."""
        ...


def describe_paths(paths: Sequence[str], most: int = 10) -> str:
    more = f" and {len(paths) - most} more" if len(paths) > most else ""
    return ", ".join(paths[:most]) + more
