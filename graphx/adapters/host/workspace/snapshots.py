"""The workspace port, on a private store of git objects."""

import os
import threading
import time
import zlib
from collections import OrderedDict
from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from msgspec import DecodeError, msgpack

from graphx.adapters.host.workspace.disk import faults, key_of, read_if_present, shown
from graphx.adapters.host.workspace.displaced import Backups, displaced_note, drop_backup
from graphx.adapters.host.workspace.git import fields
from graphx.adapters.host.workspace.ignored import (
    IgnoredFiles,
    Watch,
    ignored_files,
    record_of,
    record_writes,
    removal_note,
)
from graphx.adapters.host.workspace.lookahead import lookahead
from graphx.adapters.host.workspace.reach import absence, reach
from graphx.adapters.host.workspace.reports import Indexes, comparable, sort_traces, standing_reports
from graphx.adapters.host.workspace.repository import Repository, git_directory
from graphx.adapters.host.workspace.rules import Rules
from graphx.adapters.host.workspace.scan import Folder, Scan, in_scan_order
from graphx.adapters.host.workspace.store import Objects, Store
from graphx.adapters.host.workspace.trees import Trees
from graphx.protocol.errors import GraphXError
from graphx.protocol.put_aside import Recovered
from graphx.protocol.workspace import Clues, Place, Revision, Traces, staging_of

# A scan is saved for later processes once repeating its reading would cost this many bytes.
_WORTH_SAVING = 256 * 1024
_SCANS_IN_MEMORY = 64


class Measured(NamedTuple):
    revision: Revision
    tree: bytes
    ignored: bytes
    rules: Rules
    # By path with a closing slash, outermost first. The first is the workspace, even outside git.
    repositories: dict[bytes, Repository]
    # The paths left out whether or not git tracks them, listed like `ignored`, and the reports left out.
    barred: bytes = b""
    reports: tuple[bytes, ...] = ()

    def ignored_files(self) -> IgnoredFiles:
        return ignored_files(self.rules, fields(self.ignored + self.barred))


class _LastScan:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.folder: Folder | None = None
        self.unsaved_cost = 0
        self.measured: Measured | None = None
        # All that decided which reports that measurement left out.
        self.reports_basis: object = None
        self.backups = Backups()


class GitWorkspaces:
    """Keeps the snapshots of each workspace, and of its worktrees, in a store of its own under `folder`."""

    def __init__(self, folder: str) -> None:
        self._folder = os.fsencode(os.path.realpath(folder))
        self._scans: OrderedDict[tuple[str, str], _LastScan] = OrderedDict()
        self._lock = threading.Lock()

    def locate(self, directory: str) -> str:
        start = folder = os.path.realpath(directory)
        if not os.path.isdir(start):
            raise GraphXError("workspace_missing", f"{directory} is not a directory; name one that exists")
        while not git_directory(os.fsencode(folder)):
            if folder == os.path.dirname(folder):
                return start
            folder = os.path.dirname(folder)
        return folder

    def measure(self, place: Place) -> Revision:
        with self.open(place, "measure") as objects:
            return self.survey(objects, place).revision

    def changed(self, place: Place, old: str, new: str) -> list[str]:
        if old == new:
            return []
        with self.open(place, "compare snapshots of") as objects:
            trees, was, now = Trees(objects), objects.snapshot(old), objects.snapshot(new)
            return trees.compare(comparable(trees, place, was, now), now).paths()

    def diff(self, place: Place, old: str, new: str) -> str:
        with self.open(place, "compare snapshots of") as objects:
            trees, was, now = Trees(objects), objects.snapshot(old), objects.snapshot(new)
            pair = (trees.keep(comparable(trees, place, was, now), like=was).hex(), new)
            settings = ("-c", "core.quotePath=false", "-c", f"core.attributesFile={os.devnull}")
            return objects.git(*settings, "diff-tree", "--patch", "-M", *pair).decode(errors="replace")

    def contains(self, place: Place, before: str, after: str, present: str) -> bool:
        from graphx.adapters.host.workspace.threeway import has_edit

        if after in (before, present):
            return True
        with self.open(place, "compare snapshots of") as objects:
            trees, now = Trees(objects), objects.snapshot(present)
            edit = (objects.snapshot(tree) for tree in (before, after))
            was, became = (trees.keep(comparable(trees, place, tree, now), like=tree) for tree in edit)
            return has_edit(trees, was, became, now)

    def restore(self, place: Place, to: Revision) -> Revision:
        return self._go_back(place, to, None)

    def revert(self, place: Place, before: Revision, after: str) -> Revision:
        return self._go_back(place, before, after)

    def traces(self, place: Place, base: str, before: str, after: str, clues: Clues) -> Traces:
        if before == after and not clues.doubtful:
            return Traces(before, after, place.reports)
        indexes = Indexes(self.latest(place).repositories)
        with self.open(place, "compare snapshots of") as objects:
            states = (objects.snapshot(base), objects.snapshot(before), objects.snapshot(after))
            return sort_traces(Trees(objects), place, indexes, states, clues)

    def note_ignored(self, place: Place, files: str) -> None:
        watch, since = Watch(place, files), time.time_ns()
        with faults(f"list the ignored files of {place.root}"):
            if not watch.has_begun():
                watch.begin(self.latest(place).ignored_files(), since)

    def ignored_changes(self, place: Place, files: str, node: str, *, by_agent: bool) -> list[str]:
        watch = Watch(place, files)
        with faults(f"list the ignored files of {place.root}"):
            present = self.latest(place).ignored_files()
            changed = watch.changes(present)
        if place.root != place.origin and watch.has_begun():
            with self.open(place, "list the ignored files of") as objects:
                record_writes(objects, place, present, changed, node, by_agent)
        return [shown(path) for path in changed]

    def note_protected(self, place: Place, files: str, globs: Sequence[str]) -> None:
        from graphx.adapters.host.workspace.protected import note_protected

        with faults(f"list the protected files of {place.root}"):
            note_protected(files, globs, self.latest(place).repositories)

    def protected_changes(self, place: Place, files: str, edited: Collection[str] = ()) -> list[str]:
        from graphx.adapters.host.workspace.protected import protected_changes

        now = self.latest(place)
        with self.open(place, "list the protected files of") as objects:
            changed = protected_changes(files, Trees(objects), now.tree, now.repositories, set(edited))
        return [shown(path) for path in changed]

    def back_up_ignored(self, place: Place, attempt: str, globs: Sequence[str]) -> None:
        with self.open(place, "save the ignored files of") as objects:
            now, backups = self.survey(objects, place), self._last_scan(place).backups
            backups.save(Trees(objects), now.rules.root, now.ignored_files(), globs, attempt, now.tree)

    def put_ignored_aside(self, place: Place, attempt: str, beside: str) -> None:
        with self.open(place, "save the ignored files of") as objects:
            backups = self._last_scan(place).backups
            backups.put_aside(Trees(objects), os.fsencode(place.root), attempt, bytes.fromhex(beside))

    def displaced_by(self, place: Place, attempt: str) -> tuple[str, str] | None:
        noted = self._store(place.origin).noted(displaced_note(attempt))
        return (noted[1].hex(), noted[2].hex()) if noted else None

    def forget_ignored(self, place: Place, files: str, attempt: str | None) -> None:
        Watch(place, files).end()
        if attempt:
            # `gc` removes what is left.
            with suppress(GraphXError), self.open(place, "drop a backup of") as objects:
                drop_backup(Trees(objects), attempt)

    def ignored_changed_since(self, place: Place, when: float, expected: Collection[str]) -> bool:
        with self.open(place, "list the ignored files of") as objects:
            present = self.survey(objects, place).ignored_files()
        unlisted = set(expected).difference(map(shown, present))
        return any(status.st_ctime > when for status in present.values()) or not all(
            os.path.lexists(f"{place.root}/{path}") for path in unlisted
        )

    def environment(self, place: Place, own: Mapping[str, str] | None = None) -> dict[str, str]:
        if place.root == place.origin:
            return dict(own or {})
        from graphx.adapters.host.workspace.redirects import environment_of_node

        with faults(f"point the environment at {place.root}"):
            return environment_of_node(place, os.environ, own or {})

    def reason_to_keep(self, place: Place, settled: Collection[str | None]) -> str | None:
        from graphx.adapters.host.workspace.removal import Removal

        with self.open(place, "measure") as objects:
            if _is_gone(place):
                return None
            measured = self.survey(objects, place)
            if measured.revision.tree not in settled:
                return "it holds unmerged work"
            return Removal(objects, place, measured.ignored_files()).obstacle()

    def remove_worktree(self, place: Place) -> None:
        from graphx.adapters.host.workspace.checkouts import Checkouts
        from graphx.adapters.host.workspace.removal import Removal

        # It is moved aside in one step, because a half-deleted worktree would look like unmerged work.
        aside = Place(f"{place.root}.removed", place.origin)
        with self.open(place, "remove the worktree") as objects:
            checkouts, remains = (Checkouts(objects, each, key_of(each.root)) for each in (place, aside))
            remains.remove()
            if not _is_gone(place):
                measured = self.survey(objects, place)
                removal = Removal(objects, place, measured.ignored_files())
                if reason := removal.obstacle():
                    raise GraphXError("worktree_kept", f"{place.root} stays, as {reason}; delete it yourself")
                removal.save(measured.tree)
                os.rename(place.root, aside.root)
            checkouts.remove()
            self._forget(objects, place)
            remains.remove()
        self.remove_staging(place)

    def remove_staging(self, place: Place) -> None:
        if os.path.lexists((staging := staging_of(place)).root):
            with self.open(staging, "remove") as objects:
                self.remove_worktree_in(objects, staging)

    def saved_from(self, place: Place) -> str | None:
        noted = self._store(place.origin).noted(removal_note(place))
        return noted[1].hex() if noted else None

    def put_aside(self, place: Place, saved: str, restored: str | None) -> list[str]:
        from graphx.adapters.host.workspace.recovery import put_aside

        with self.open(place, "compare snapshots of") as objects:
            instead = objects.snapshot(restored) if restored else None
            return [shown(path) for path in put_aside(Trees(objects), objects.snapshot(saved), instead)]

    def bring_back(self, place: Place, saved: str, restored: str | None) -> Recovered:
        from graphx.adapters.host.workspace.recovery import bring_back

        with self.open(place, "bring files back to") as objects:
            root = self.survey(objects, place).rules.root
            instead = objects.snapshot(restored) if restored else None
            return bring_back(Trees(objects), root, objects.snapshot(saved), instead)

    def prune(self, origin: str, keep: Collection[str], older_than: float) -> int:
        from graphx.adapters.host.workspace.pruning import prune

        return prune(self._store(origin), set(keep), older_than)

    def prune_others(self, origins: Collection[str], older_than: float) -> int:
        from graphx.adapters.host.workspace.pruning import prune

        with faults(f"list {shown(self._folder)}"):
            names = set(os.listdir(self._folder) if os.path.isdir(self._folder) else ())
        others = sorted(names.difference(map(key_of, origins)))
        return sum(prune(Store(self._folder + b"/" + name), (), older_than) for name in others)

    @contextmanager
    def open(self, place: Place, doing: str) -> Generator[Objects]:
        """The store of a place. Inside, a fault of the system becomes a GraphXError."""
        with faults(f"{doing} {place.root}"), self._store(place.origin).open() as objects:
            yield objects

    def rules(self, place: Place) -> Rules:
        root, repository = os.fsencode(place.root), reach(place)
        # GraphX's home changes all the time, so it cannot be part of a workspace that happens to hold it.
        homes = (self._folder, os.path.dirname(self._folder))
        private = tuple(home[len(root) + 1 :] for home in homes if home.startswith(root + b"/"))
        return Rules.of(repository, os.fsencode("\n".join(place.ignore)), private)

    def survey(self, objects: Objects, place: Place) -> Measured:
        """Measure within an open store."""
        last = self._last_scan(place)
        with last.lock:
            rules = self.rules(place)
            known = last.folder or self._load(objects, place)
            # A scan vouches for its objects only while its snapshot is kept.
            if known and not objects.has(known.oid):
                known = None
            with lookahead(rules.root, in_scan_order(known)) as confirms:
                scan = Scan(objects, confirms)
                folder = scan.folder(rules, b"", known)
            if folder is None:
                raise absence(place)
            ignored = b"".join(scan.ignored)
            objects.keep(folder.oid, ignored)
            last.folder = folder
            last.unsaved_cost += scan.cost
            if last.unsaved_cost > _WORTH_SAVING:
                data = msgpack.encode(folder)
                objects.store.publish(self._scan_file(objects, place), [_checksum(data), data], durable=False)
                last.unsaved_cost = 0
            tree, reports = _leave_out_reports(objects, place, last, folder.oid, scan.repositories)
            if reports:
                objects.keep(tree, ignored)
            revision = Revision(tree.hex(), str(rules.checkout.repository.head()))
            barred = b"".join(scan.barred)
            last.measured = Measured(revision, tree, ignored, rules, scan.repositories, barred, reports)
            return last.measured

    def remove_worktree_in(self, objects: Objects, place: Place) -> None:
        """For a checkout in which nothing has worked. Unlike `remove_worktree`, this never refuses."""
        from graphx.adapters.host.workspace.checkouts import Checkouts

        checkouts = Checkouts(objects, place, key_of(place.root))
        # Someone may have worked in it since it was last measured. If it is broken, there is nothing to save.
        with suppress(GraphXError):
            self.survey(objects, place)
        checkouts.remove()
        self._forget(objects, place)

    def _forget(self, objects: Objects, place: Place) -> None:
        for file in (self._scan_file(objects, place), record_of(objects, place)):
            with suppress(FileNotFoundError):
                os.unlink(file)
        with self._lock:
            self._scans.pop((place.root, place.origin), None)

    def latest(self, place: Place) -> Measured:
        """The measurement that the caller has just made."""
        if measured := self._last_scan(place).measured:
            return measured
        with self.open(place, "measure") as objects:
            return self.survey(objects, place)

    def _go_back(self, place: Place, to: Revision, after: str | None) -> Revision:
        from graphx.adapters.host.workspace.restore import Restore

        with self.open(place, "restore") as objects:
            target = objects.snapshot(to.tree)
            present = self.survey(objects, place)
            if present.revision.head != to.head:
                raise GraphXError(
                    "head_moved",
                    f"cannot restore {place.root}: HEAD was {to.head or 'absent'} and is now "
                    f"{present.revision.head or 'absent'}; move it back, or go on from the tree as it is",
                )
            # What is ignored now may not be afterwards, and a repeated restore must spare it too.
            objects.keep(target, present.ignored)
            name = key_of(f"restore {place.root} {to.tree} {after}")
            restore = Restore(Trees(objects), present.rules, name, target)
            if after:
                saved = restore.one_change(present.tree, objects.snapshot(after), present.reports)
            else:
                saved = restore.whole(present.tree, present.reports)
            return Revision(saved.hex(), to.head)

    def _store(self, origin: str) -> Store:
        return Store(self._folder + b"/" + key_of(origin))

    def _last_scan(self, place: Place) -> _LastScan:
        key = (place.root, place.origin)
        with self._lock:
            last = self._scans[key] = self._scans.pop(key, None) or _LastScan()
            if len(self._scans) > _SCANS_IN_MEMORY:
                self._scans.popitem(last=False)
            return last

    def _scan_file(self, objects: Objects, place: Place) -> bytes:
        return objects.store.folder + b"/scans/" + key_of(place.root)

    def _load(self, objects: Objects, place: Place) -> Folder | None:
        saved = read_if_present(self._scan_file(objects, place))
        if saved[:4] == _checksum(saved[4:]):
            with suppress(DecodeError):
                return msgpack.decode(saved[4:], type=Folder)
        return None


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


def _leave_out_reports(
    objects: Objects, place: Place, last: _LastScan, tree: bytes, repositories: dict[bytes, Repository]
) -> tuple[bytes, tuple[bytes, ...]]:
    """The tree without its reports, and their paths."""
    if not place.reports:
        last.reports_basis = None
        return tree, ()
    basis = (tree, place.reports, [repository.tracked() for repository in repositories.values()])
    if last.measured and basis == last.reports_basis and objects.has(last.measured.tree):
        return last.measured.tree, last.measured.reports
    trees = Trees(objects)
    reports = standing_reports(trees, place, tree, Indexes(repositories))
    last.measured, last.reports_basis = None, basis
    return trees.without(tree, reports), tuple(reports)


def _is_gone(worktree: Place) -> bool:
    return not (os.path.lexists(worktree.root) and os.listdir(worktree.root))
