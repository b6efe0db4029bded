"""Taking back what a run changed."""

from graphx.protocol.put_aside import PutAside
from graphx.protocol.values import Record


class Delta(Record, frozen=True):
    """A change from one snapshot to another, which may have been made in another checkout."""

    before: str
    after: str
    # If given, it stays but for the files in which it is in the way of the others. This names it.
    optional: str = ""


class Split(Record, frozen=True):
    """The files of an optional delta that go back with the rest, and those that stay."""

    taken: tuple[str, ...]
    left: tuple[str, ...]
    # Its `after`, without what is taken.
    rest: str


class UndoPlan(Record, frozen=True):
    """How a workspace would go from snapshot `before` to `after`, if it has no conflicts."""

    before: str
    after: str
    files: tuple[str, ...]
    conflicts: tuple[str, ...]
    # Files that stay because they only entered or left the snapshots, as the ignore rules changed.
    ignored: tuple[str, ...]
    splits: dict[str, Split]


class BranchMove(Record, frozen=True):
    name: str
    before: str
    after: str


class BranchStanding(Record, frozen=True):
    # Empty if the branch is gone.
    tip: str
    is_checked_out: bool
    # Whether HEAD in the user's checkout has the commit that was asked about, or its change, as after a squash.
    is_in_head: bool
    # HEAD has other changes to the same lines, so it may have had that change.
    overlaps_head: bool = False


class StandingUndo(Record, frozen=True):
    """An undo that has not been taken back. With no `path` it is of the whole run."""

    path: str | None
    changed_files: bool
    branch: BranchMove | None
    notes: tuple[str, ...]


class Undone(Record, frozen=True):
    """What an undo did, or in a dry run would do. With `conflicts`, nothing was changed."""

    run: str
    path: str | None
    dry_run: bool
    workspace: str
    # Relative to `workspace`. A file in a worktree has its full path.
    files: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    branch: BranchMove | None = None
    # What stays: the paths of `external` nodes, commits, and the first ignored files of each node.
    external: tuple[str, ...] = ()
    commits: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    put_aside: tuple[PutAside, ...] = ()
    notes: tuple[str, ...] = ()
    # The command that takes this one back.
    reverse: str | None = None
