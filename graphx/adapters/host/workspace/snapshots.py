"""The workspace port, on a private store of git objects."""

import os
import threading
import zlib
from collections import OrderedDict
from collections.abc import Collection, Generator
from contextlib import contextmanager, suppress
from hashlib import sha1
from typing import NamedTuple

from msgspec import DecodeError, msgpack

from graphx.adapters.host.workspace.disk import faults, read_if_present
from graphx.adapters.host.workspace.lookahead import lookahead
from graphx.adapters.host.workspace.repository import Repository, git_directory, repository_at
from graphx.adapters.host.workspace.rules import Rules
from graphx.adapters.host.workspace.scan import Folder, Scan, in_scan_order
from graphx.adapters.host.workspace.store import Objects, Store
from graphx.adapters.host.workspace.trees import Trees
from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import Place, Revision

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


class _LastScan:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.folder: Folder | None = None
        self.unsaved_cost = 0


def key_of(path: str) -> bytes:
    return sha1(os.fsencode(path)).hexdigest()[:20].encode()


class GitWorkspaces:
    """Keeps the snapshots of each workspace, and of its worktrees, in a store of its own under `folder`."""

    def __init__(self, folder: str) -> None:
        self._folder = os.fsencode(os.path.realpath(folder))
        self._scans: OrderedDict[Place, _LastScan] = OrderedDict()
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
            return Trees(objects).compare(objects.snapshot(old), objects.snapshot(new)).paths()

    def diff(self, place: Place, old: str, new: str) -> str:
        with self.open(place, "compare snapshots of") as objects:
            trees = [objects.snapshot(tree).hex() for tree in (old, new)]
            settings = ("-c", "core.quotePath=false", "-c", f"core.attributesFile={os.devnull}")
            return objects.git(*settings, "diff-tree", "--patch", "-M", *trees).decode(errors="replace")

    def contains(self, place: Place, before: str, after: str, present: str) -> bool:
        from graphx.adapters.host.workspace.threeway import has_edit

        if after in (before, present):
            return True
        with self.open(place, "compare snapshots of") as objects:
            return has_edit(Trees(objects), *map(objects.snapshot, (before, after, present)))

    def restore(self, place: Place, to: Revision) -> Revision:
        from graphx.adapters.host.workspace.restore import restore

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
            return Revision(restore(Trees(objects), present.rules, present.tree, target).hex(), to.head)

    def remove_worktree(self, place: Place) -> None:
        with self.open(place, "remove the worktree") as objects:
            self.remove_worktree_in(objects, place)

    def prune(self, origin: str, keep: Collection[str], older_than: float) -> int:
        store = self._store(origin)
        with faults(f"prune the snapshots of {origin}"):
            return store.prune(set(keep), older_than) if os.path.isdir(store.folder) else 0

    @contextmanager
    def open(self, place: Place, doing: str) -> Generator[Objects]:
        """The store of a place. Inside, a fault of the system becomes a GraphXError."""
        with faults(f"{doing} {place.root}"), self._store(place.origin).open() as objects:
            yield objects

    def rules(self, place: Place) -> Rules:
        root = os.fsencode(place.root)
        repository = repository_at(root)
        if not (repository.is_git or (place.root == place.origin and os.path.isdir(root))):
            raise _missing(place)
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
                raise _missing(place)
            ignored = b"".join(scan.ignored)
            objects.keep(folder.oid, ignored)
            last.folder = folder
            last.unsaved_cost += scan.cost
            if last.unsaved_cost > _WORTH_SAVING:
                data = msgpack.encode(folder)
                objects.store.publish(self._scan_file(objects, place), [_checksum(data), data], durable=False)
                last.unsaved_cost = 0
        revision = Revision(folder.oid.hex(), str(rules.checkout.repository.head()))
        return Measured(revision, folder.oid, ignored, rules, scan.repositories)

    def remove_worktree_in(self, objects: Objects, place: Place) -> None:
        from graphx.adapters.host.workspace.checkouts import Checkouts

        checkouts = Checkouts(objects, place, key_of(place.root))
        # Someone may have worked in it since it was last measured. If it is broken, there is nothing to save.
        with suppress(GraphXError):
            self.survey(objects, place)
        checkouts.remove()
        with suppress(FileNotFoundError):
            os.unlink(self._scan_file(objects, place))
        with self._lock:
            self._scans.pop(place, None)

    def _store(self, origin: str) -> Store:
        return Store(self._folder + b"/" + key_of(origin))

    def _last_scan(self, place: Place) -> _LastScan:
        with self._lock:
            last = self._scans[place] = self._scans.pop(place, None) or _LastScan()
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


def _missing(place: Place) -> GraphXError:
    what = "workspace" if place.root == place.origin else "worktree"
    return GraphXError(
        "workspace_missing",
        f"the {what} {place.root} has vanished; put it back or start afresh with `graphx rerun`",
    )
