"""The workspace port: revisions, snapshots, diffs and restores."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Protocol

from graphx.protocol.branches import Branch
from graphx.protocol.changes import FileChange
from graphx.protocol.output import LIKE_A_REPORT, OldOutput, OutputCheck, OutputWatch
from graphx.protocol.put_aside import Recovered
from graphx.protocol.reads import CheckoutWatch
from graphx.protocol.undo import BranchMove, BranchStanding, Delta, UndoPlan
from graphx.protocol.values import Failure, Record

if TYPE_CHECKING:
    from graphx.protocol.tasks import CheckoutTask, Gates, Job


class Revision(Record, frozen=True):
    """A measured state of a workspace.

    `tree` hashes paths, modes and contents only, so equal trees in two checkouts have equal hashes. It also
    names the snapshot. `head` is "<commit> <branch ref>" as far as they exist, and empty outside git.
    """

    tree: str
    head: str = ""

    @property
    def commit(self) -> str:
        """Empty before the first one."""
        return self.head.partition("refs/")[0].strip()

    @property
    def branch(self) -> str:
        """Empty if HEAD is detached."""
        return self.head.partition("refs/heads/")[2]


class Place(Record, frozen=True):
    """A workspace: the user's checkout (`root == origin`), or a worktree that shares its snapshots."""

    root: str
    origin: str
    ignore: tuple[str, ...] = ()
    # A snapshot of only the files that verifiers left here. Each is no part of a revision for as long as it
    # is as they left it and git does not track it.
    reports: str | None = None

    @property
    def checkout(self) -> Place:
        """The user's own."""
        return Place(self.origin, self.origin, self.ignore) if self.is_worktree else self

    @property
    def is_worktree(self) -> bool:
        return self.root != self.origin

    def takes_commits_back(self, now: Revision, to: Revision) -> bool:
        """Whether a restore moves HEAD. In a worktree, commits are an attempt's work like any other."""
        return self.is_worktree and bool(to.commit) and now.commit != to.commit and now.branch == to.branch


STAGING = ".merged"


def staging_of(worktree: Place) -> Place:
    """Where the merge of a worktree is made and checked before it lands."""
    return Place(worktree.root + STAGING, worktree.origin, worktree.ignore)


def delivery_of(attempt: str) -> str:
    """Stands for an attempt in a worktree where it writes to the user's checkout."""
    return f"{attempt} delivery"


def during_set_up(attempt: str) -> str:
    """Stands for a set-up's attempt where what was written meanwhile is taken out of the work."""
    return f"{attempt} set-up"


# Which installed packages go before a set-up runs again. "own" spares those that `copy` brought.
type Clearing = Literal["none", "own"]


class Clues(Record, frozen=True):
    """What tells a verifier's reports from files that someone else wrote while it ran."""

    # Its command, with its variables.
    command: str = ""
    # The names of earlier reports, and what changed under its last try.
    remembered: frozenset[str] = frozenset()
    changed: frozenset[str] = frozenset()
    # New files of its last try, which are reports if they are written again after `since`.
    doubtful: frozenset[str] = frozenset()
    since: float = 0.0
    # It ended with no host, so anyone may have written since.
    unwatched: bool = False
    # It is an agent in a worktree, of whose files only compiled ones are no part of the work.
    is_agent: bool = False

    def suggests(self, path: str) -> bool:
        """Whether a file is named like a report, or follows `>` or an option in the command."""
        as_output = rf"(>\s*|--[\w-]+[= ]|-o ?)\S*(?<![\w.-]){re.escape(path.rpartition('/')[2])}(?![\w.-])"
        return bool(LIKE_A_REPORT.search(path) or re.search(as_output, self.command))


class DueBuild(Record, frozen=True):
    """A merged worktree's build, whose files or folders `outputs` must have been written after `since`."""

    node: str
    command: str
    outputs: tuple[str, ...]
    since: float

    def describe(self) -> str:
        return f"{self.node} built {describe_paths(self.outputs)} in its worktree"


class Traces(Record, frozen=True):
    """What changed while a verifier ran, with its reports told apart from the rest."""

    # The trees before and after it ran, both without its reports.
    before: str
    after: str
    # The new `Place.reports`, and the paths that it left or wrote anew.
    reports: str | None = None
    left: tuple[str, ...] = ()
    # Changed paths whose uncommitted work is gone: deleted, or as the base or git's index has them.
    undone: tuple[str, ...] = ()
    # Whether it deleted other files, as an editor may.
    has_deleted: bool = False
    # New files that look like the project's own. They are no reports unless a second try writes them too.
    doubtful: tuple[str, ...] = ()


class Workspaces(Protocol):
    """Safe to call from many threads and processes. Every fault is a GraphXError."""

    def locate(self, directory: str) -> str:
        """The identity of the workspace that holds `directory`: a real path."""
        ...

    def measure(self, place: Place) -> Revision:
        """Hash the tree and keep it as a snapshot.

        Raises `workspace_missing` if a worktree has vanished, and `workspace_unreachable` if the run's own
        workspace or a worktree's repository is not where it was.
        """
        ...

    def changed(self, place: Place, old: str, new: str) -> list[str]:
        """The paths that differ between two trees. Needs only the snapshots."""
        ...

    def changed_each(self, place: Place, pairs: Iterable[tuple[str, str]]) -> list[list[str]]:
        """As `changed`, for many pairs of trees at a small cost for each."""
        ...

    def large_files(self, place: Place) -> dict[str, int]:
        """The sizes of the files that are slow to snapshot, in the folders that have changed of late."""
        ...

    def diff(self, place: Place, old: str, new: str) -> str:
        """A unified diff of two trees, with surrogates for bytes that are not UTF-8. Needs only snapshots."""
        ...

    def file_changes(self, place: Place, old: str, new: str) -> list[FileChange]:
        """The same, file by file."""
        ...

    def contains(self, place: Place, before: str, after: str, present: str) -> bool:
        """Whether tree `present` still has the edit from `before` to `after`."""
        ...

    def restore(self, place: Place, to: Revision) -> Revision:
        """Save the present tree, return it, and bring back `to`. Raises `head_moved`. Safe to repeat."""
        ...

    def revert(self, place: Place, before: Revision, after: str) -> Revision:
        """As `restore`, but take back only the change from `before` to `after`, and keep later changes."""
        ...

    def rebased(self, place: Place, before: str, left: str, found: str) -> str:
        """A snapshot of `found` less the change from `before` to `left`. What clashes goes back whole."""
        ...

    def plan_undo(self, place: Place, deltas: Sequence[Delta], *, own: bool) -> UndoPlan:
        """How to take back these changes, given oldest first. `own` ones are an undo's, perhaps half made."""
        ...

    def write_undo(self, place: Place, plan: UndoPlan) -> None:
        """Raises `workspace_changed`, and writes nothing, if one of its files has changed since."""
        ...

    def branch_standing(self, origin: str, name: str, commit: str) -> BranchStanding: ...

    def move_branch(self, origin: str, move: BranchMove, files: str) -> None:
        """Only if it is still at `move.before`. `files` is a path prefix for notes."""
        ...

    def traces(self, place: Place, base: str, before: str, after: str, clues: Clues) -> Traces:
        """Sort what changed under a verifier. Only an untracked file can be a report."""
        ...

    def note_ignored(self, place: Place, files: str, protects: Sequence[str] = ()) -> None:
        """List the ignored files before an attempt's first turn, under its path prefix `files`."""
        ...

    def ignored_changes(
        self,
        place: Place,
        files: str,
        node: str,
        *,
        by_agent: bool,
        protects: Sequence[str] = (),
        attempt: str = "",
    ) -> list[str]:
        """The ignored files that `node` has written or deleted since. A cache counts if `protects` names it.

        A protected file does not count if its bytes and mode are as in the backup of `attempt`.
        """
        ...

    def note_dependencies(self, worktree: Place, files: str) -> None:
        """List what is in `node_modules` and Python environments before an agent's first turn."""
        ...

    def record_patches(self, worktree: Place, files: str) -> tuple[list[str], bool]:
        """The files there that it has since changed by hand, and whether it installed npm packages.

        A merge's checks go without those changes, and get a clean install of those packages.
        """
        ...

    def note_shared_packages(self, job: Job) -> None:
        """Before an agent's first turn, list those of the user's own installed packages that it can write."""
        ...

    def record_shared_edits(self, place: Place, files: str) -> Failure | None:
        """Record those that have since been changed by hand, and name them if there are any."""
        ...

    def require_unedited_packages(self, place: Place) -> None:
        """Raises `edited_dependency` while such a change stands, whichever run made it."""
        ...

    def require_built(self, place: Place, builds: Sequence[DueBuild]) -> None:
        """Raises `stale_build` if the workspace has output of one of them, and all of that is too old."""
        ...

    def watch_old_output(self, place: Place, check: OutputCheck) -> OutputWatch | None:
        """None if there is no old output, or if the system cannot watch it."""
        ...

    def old_output(self, job: Job, check: OutputCheck, opened: frozenset[str] | None = None) -> OldOutput:
        """What a command uses of the ignored output, as the workspace was just measured."""
        ...

    def checkout_watch(self, job: Job) -> CheckoutWatch | None:
        """For a verifier in a worktree. None on a system that has no means to watch reads."""
        ...

    def note_protected(self, place: Place, files: str, globs: Sequence[str]) -> None:
        """Before an attempt, note what HEAD and the index hold for the paths that match."""
        ...

    def protected_changes(self, place: Place, files: str, edited: Collection[str] = ()) -> list[str]:
        """Those for which either holds a new version. The one on disk counts only for a file in `edited`."""
        ...

    def back_up_ignored(self, place: Place, attempt: str, globs: Sequence[str]) -> None:
        """Before an attempt, save the ignored files that match. Raises `too_large_to_save`."""
        ...

    def put_ignored_aside(self, place: Place, attempt: str, beside: str) -> None:
        """Keep those that it overwrote or deleted, for as long as the snapshot `beside`. Safe to repeat."""
        ...

    def back_up_destinations(self, job: Job) -> None:
        """Before a node in a worktree, save what it names in the checkout. Raises `too_large_to_save`."""
        ...

    def put_destinations_aside(self, place: Place, attempt: str) -> bool:
        """Whether it overwrote or deleted any of that. `displaced_by` has it under `delivery_of(attempt)`."""
        ...

    def displaced_by(self, place: Place, attempt: str) -> tuple[str, str] | None:
        """Snapshots of those files, or of the uncommitted ones that a merge took, and of what replaced them."""
        ...

    def forget_ignored(self, place: Place, files: str, attempt: str | None) -> None:
        """Drop an ended attempt's list of ignored files and, if `attempt` is given, its backup of them."""
        ...

    def ignored_changed_since(self, place: Place, when: float, expected: Collection[str]) -> bool:
        """Whether an ignored file, caches aside, was written after that time, or one of `expected` is gone."""
        ...

    def environment(self, place: Place, own: Mapping[str, str] | None = None) -> dict[str, str]:
        """A node's `own` variables, and those that make work in a worktree use its own code and ports."""
        ...

    def plan_branch(self, origin: str, name: str, base: str | None) -> Branch:
        """A branch that would begin at `base`, or else at HEAD. Raises if it cannot be had."""
        ...

    def plan_pull_request(self, origin: str, branch: Branch) -> Branch:
        """With its `remote`. Raises if it could not be pushed there, or `gh` could not open a pull request."""
        ...

    def check_out_branch(self, task: CheckoutTask, branch: Branch, directory: str) -> Revision:
        """Make the task's worktree a checkout of the branch's base, with nothing uncommitted."""
        ...

    def copy_into_branch(self, worktree: Place, copy: Sequence[str]) -> None:
        """Bring the user's ignored files that match, and that a run's own worktree lacks."""
        ...

    def set_aside_set_up(self, worktree: Place, before: str, attempt: str) -> None:
        """Put back what was edited since tree `before`, and have git ignore what is new. Safe to repeat.

        `displaced_by` has both under `during_set_up(attempt)`.
        """
        ...

    def clear_set_up(self, worktree: Place, attempt: str, packages: Clearing) -> None:
        """Delete the ignored files that only the set-up wrote, and `packages`. The attempt gets a backup."""
        ...

    def reveal_lock_files(self, worktree: Place) -> None:
        """Make part of the work each lock file that the set-up added and that has changed since."""
        ...

    def require_programs(self, gates: Gates) -> None:
        """Raises `cannot_start` if a verifier's program is missing, and nothing is set to install it."""
        ...

    def lend_git_directory(self, job: Job) -> None:
        """Before an agent's turn in a worktree, save git's settings and add those that a commit needs."""
        ...

    def take_back_git_directory(self, job: Job) -> None:
        """Put them back, and keep the agent's commits. Safe to repeat."""
        ...

    def reason_to_keep(self, place: Place, settled: Collection[str | None]) -> str | None:
        """Why a worktree must stay, if it must. Any tree but those in `settled` is unmerged work."""
        ...

    def remove_worktree(self, place: Place) -> None:
        """Save a worktree, then delete it and whatever records it. Safe to repeat.

        Raises, and deletes nothing, if it cannot be saved.
        """
        ...

    def remove_staging(self, place: Place) -> None:
        """Delete `staging_of(place)`, if there is one."""
        ...

    def saved_from(self, place: Place) -> str | None:
        """The snapshot of the ignored files that a worktree had when it was removed."""
        ...

    def routine_in(self, place: Place) -> str | None:
        """The snapshot of a worktree's files that are known to be a set-up's own, or a check's reports."""
        ...

    def put_aside(
        self, place: Place, saved: str, restored: str | None, known: Collection[str] = ()
    ) -> list[str]:
        """The files of `saved` that neither `restored`, which came in its place, nor any `known` has."""
        ...

    def bring_back(self, place: Place, saved: str, restored: str | None) -> Recovered:
        """Merge those files into the workspace. One that does not merge cleanly is put beside its place."""
        ...

    def prune(self, origin: str, keep: Collection[str], older_than: float) -> int:
        """Drop snapshots last measured before that time, except the trees in `keep`. Returns bytes freed."""
        ...

    def prune_others(self, origins: Collection[str], older_than: float) -> int:
        """As `prune` with nothing to keep, for every workspace but these."""
        ...

    def empty_pool(self) -> int:
        """Drop the files that were kept from removed worktrees for later ones. Returns bytes freed."""
        ...


def describe_paths(paths: Sequence[str], most: int = 10) -> str:
    more = f" and {len(paths) - most} more" if len(paths) > most else ""
    return ", ".join(paths[:most]) + more
