"""Measuring workspaces into their stores, and remembering each one's last scan so that the next is quick."""

import os
import threading
import zlib
from collections import OrderedDict
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from msgspec import DecodeError, msgpack

from graphx.adapters.host.workspace.dependencies import dependency_folders
from graphx.adapters.host.workspace.disk import faults, key_of, matching, read_if_present, shown
from graphx.adapters.host.workspace.displaced import Backups
from graphx.adapters.host.workspace.git import fields
from graphx.adapters.host.workspace.ignored import (
    IgnoredFiles,
    ignored_files,
    names_in_globs,
)
from graphx.adapters.host.workspace.reach import absence, reach
from graphx.adapters.host.workspace.reports import Indexes, standing_reports
from graphx.adapters.host.workspace.repository import Repository
from graphx.adapters.host.workspace.rules import CACHES, Rules
from graphx.adapters.host.workspace.scan import Folder, Scan, Sink, prefixes
from graphx.adapters.host.workspace.sizing import Sizing
from graphx.adapters.host.workspace.store import Objects, SnapshotStore
from graphx.adapters.host.workspace.trees import Change, Trees
from graphx.protocol.workspace import Place, Revision

# A scan is saved for later processes once repeating its reading would cost this many bytes.
_WORTH_SAVING = 256 * 1024
_SCANS_IN_MEMORY = 64
_GLANCE = b".glance"


class Survey(NamedTuple):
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
        self.measured: Survey | None = None
        # All that decided which reports that measurement left out.
        self.reports_basis: object = None
        self.backups = Backups()
        self.deliveries = Backups()


class Surveyor:
    """Keeps the snapshots of each workspace, and of its worktrees, in a store of its own under `folder`."""

    def __init__(self, folder: str) -> None:
        self._folder = os.fsencode(os.path.realpath(folder))
        self._home = os.path.dirname(self._folder)
        self._scans: OrderedDict[tuple[str, str], _LastScan] = OrderedDict()
        self._lock = threading.Lock()

    def measure(self, place: Place) -> Revision:
        with self.open(place, "measure") as objects:
            return self.survey(objects, place).revision

    def latest(self, place: Place) -> Survey:
        """The measurement that the caller has just made."""
        if measured := self._last_scan(place).measured:
            return measured
        with self.open(place, "measure") as objects:
            return self.survey(objects, place)

    @contextmanager
    def open(self, place: Place, doing: str) -> Generator[Objects]:
        """The store of a place. Inside, a fault of the system becomes a GraphXError."""
        with faults(f"{doing} {place.root}"), self._store(place.origin).open() as objects:
            yield objects

    def rules(self, place: Place) -> Rules:
        root, repository = os.fsencode(place.root), reach(place)
        # GraphX's home changes all the time, so it cannot be part of a workspace that happens to hold it.
        homes = (self._folder, self._home)
        private = tuple(home[len(root) + 1 :] for home in homes if home.startswith(root + b"/"))
        return Rules.of(repository, os.fsencode("\n".join(place.ignore)), private)

    def survey(self, objects: Objects, place: Place, written: Mapping[bytes, Change] = frozendict()) -> Survey:
        """Measure within an open store. `written` is as for `Scan`."""
        last = self._last_scan(place)
        with last.lock:
            rules = self.rules(place)
            known = last.folder or _load(self._scan_file(objects, place))
            # A scan vouches for its objects only while its snapshot is kept.
            if known and not objects.has(known.oid):
                known = None
            scan = Scan(objects, written)
            folder = scan.folder(rules, b"", known)
            if folder is None:
                raise absence(place)
            ignored = b"".join(scan.ignored)
            # A restore cannot bring back a nested `.git`, so it must know that there was one.
            unsaved = ignored + b"".join(prefix + b".git\0" for prefix in scan.repositories if prefix)
            objects.keep(folder.oid, unsaved)
            last.folder = folder
            last.unsaved_cost += scan.cost
            if last.unsaved_cost > _WORTH_SAVING:
                _save(objects, self._scan_file(objects, place), folder)
                last.unsaved_cost = 0
            tree, reports = _leave_out_reports(objects, place, last, folder.oid, scan.repositories)
            if reports:
                objects.keep(tree, unsaved)
            revision = Revision(tree.hex(), str(rules.checkout.repository.head()))
            barred = b"".join(scan.barred)
            last.measured = Survey(revision, tree, ignored, rules, scan.repositories, barred, reports)
            return last.measured

    def large_files(self, place: Place) -> dict[str, int]:
        with self.open(place, "measure") as objects:
            sizing, last = Sizing(), self._last_scan(place)
            sizing.folder(self.rules(place), b"", last.folder or _load(self._scan_file(objects, place)))
        return {shown(path): size for path, size in sizing.large.items()}

    def scanned(self, place: Place) -> Folder | None:
        """As of the last measurement."""
        return self._last_scan(place).folder

    def glance(self, objects: Objects, place: Place, hashes: Sink) -> tuple[Folder, Rules, list[bytes]]:
        """A scan that stores no file, with its ignored paths. So no measurement may start from it.

        It is saved whenever it had to read, since another run that watches would take a repeat for a doubt.
        """
        measured, scan, rules = self._scan_file(objects, place), Scan(hashes), self.rules(place)
        known = _load(measured + _GLANCE) or self._last_scan(place).folder or _load(measured)
        if (folder := scan.folder(rules, b"", known)) is None:
            raise absence(place)
        if scan.cost:
            _save(objects, measured + _GLANCE, folder)
        return folder, rules, fields(b"".join(scan.ignored))

    def watched_files(self, place: Place, measured: Survey, globs: Sequence[str]) -> IgnoredFiles:
        """The ignored files, with those that `globs` cover in a cache that they name."""
        found, names = measured.ignored_files(), names_in_globs(globs)
        left_out = list(fields(measured.ignored + measured.barred)) if names else []
        if caches := names & CACHES:
            folders = prefixes(self._last_scan(place).folder)
            left_out += (prefix + name for prefix in folders for name in caches)
        else:
            # Only a Python environment can have been passed over.
            left_out = [path for path in left_out if path.rpartition(b"/")[2] in names]
        more = ignored_files(measured.rules, left_out, names)
        return found | {path: more[path] for path in matching(more.keys() - found.keys(), globs)}

    def dependency_folders(self, place: Place) -> list[bytes]:
        """As of the last measurement."""
        measured, scanned = self.latest(place), prefixes(self._last_scan(place).folder)
        return dependency_folders(measured.rules, scanned, fields(measured.ignored + measured.barred))

    def _forget_scan(self, objects: Objects, place: Place) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._scan_file(objects, place))
        with self._lock:
            self._scans.pop((place.root, place.origin), None)

    def _store(self, origin: str) -> SnapshotStore:
        return SnapshotStore(self._folder + b"/" + key_of(origin))

    def _last_scan(self, place: Place) -> _LastScan:
        key = (place.root, place.origin)
        with self._lock:
            last = self._scans[key] = self._scans.pop(key, None) or _LastScan()
            if len(self._scans) > _SCANS_IN_MEMORY:
                self._scans.popitem(last=False)
            return last

    def _scan_file(self, objects: Objects, place: Place) -> bytes:
        return objects.store.folder + b"/scans/" + key_of(place.root)


def _load(file: bytes) -> Folder | None:
    saved = read_if_present(file)
    if saved[:4] == _checksum(saved[4:]):
        with suppress(DecodeError):
            return msgpack.decode(saved[4:], type=Folder)
    return None


def _save(objects: Objects, file: bytes, folder: Folder) -> None:
    data = msgpack.encode(folder)
    objects.store.publish(file, [_checksum(data), data], durable=False)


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
