"""The files of removed checkouts, from which a new checkout takes those that it would write anyway.

Only files are reused, by moving them into new directories, and only while they have the stamp with which
GraphX left them and nobody has them open for writing. Any write, link or change of attributes moves that stamp.
So the pool has nothing that a node wrote, and a checkout is the same whether or not it drew on it.
"""

import fcntl
import os
import secrets
import signal
import stat
import sys
import time
from array import array
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec import DecodeError, msgpack

from graphx.adapters.host.processes.stopping import system
from graphx.adapters.host.workspace.checkouts import delete_folder
from graphx.adapters.host.workspace.disk import ABSENT, key_of, read_if_present, write_file
from graphx.adapters.host.workspace.extras import copy_as_it_is
from graphx.adapters.host.workspace.repointing import is_plain_package_file
from graphx.adapters.host.workspace.scan import Folder
from graphx.adapters.host.workspace.stamps import UNSURE, split_names, stamp, stamped
from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.trees import Entry, decode
from graphx.protocol.limits import POOLED_BYTES, POOLED_CHECKOUTS
from graphx.protocol.workspace import Place

# By path, a file's stamp and what it is: its mode and id, or for a copy 0 and the stamp of the user's original.
type Inventory = dict[bytes, tuple[int, int, bytes]]

_FILES, _INVENTORY = b"/files", b"/inventory"


class Pool(NamedTuple):
    """A folder for each checkout, named by when it came, its workspace and its size."""

    folder: bytes

    def draw(self, objects: Objects, worktree: Place) -> Spares:
        """The newest checkout of the same workspace, if there is one. What is not used goes with the store."""
        for name in self._names():
            if _key(worktree) in name:
                # Another host may be quicker.
                with suppress(OSError):
                    os.rename(self.folder + b"/" + name, drawn := objects.scratch() + b"/drawn")
                    return Spares(objects, worktree, drawn + _FILES, _read(drawn + _INVENTORY))
        return Spares(objects, worktree)

    def take_in(self, objects: Objects, worktree: Place, root: bytes) -> None:
        """Move a checkout that is done with away from `root`, if it can. The pool is only a cache."""
        inventory = _read(inventory_record(objects, worktree)) if sys.platform == "linux" else None
        if not inventory or os.path.islink(root):
            return
        with suppress(OSError):
            os.mkdir(entry := objects.scratch() + b"/entry")
            os.rename(root, entry + _FILES)
            kept = dict(_weed(entry + _FILES, b"", inventory))
            if kept and (size := sum(kept.values())) <= POOLED_BYTES:
                write_file(entry + _INVENTORY, msgpack.encode({path: inventory[path] for path in kept}))
                os.makedirs(self.folder, 0o700, exist_ok=True)
                name = b"%020d-%s-%s-%d" % (time.time_ns(), _key(worktree), secrets.token_hex(4).encode(), size)
                os.rename(entry, self.folder + b"/" + name)
                self.trim(POOLED_CHECKOUTS)

    def trim(self, most: int) -> int:
        """Keep the newest that are within the limits. Returns the bytes freed."""
        total = freed = 0
        for number, name in enumerate(self._names()):
            size = int(digits) if (digits := name.rpartition(b"-")[2]).isdigit() else 0
            total += size
            if number >= most or total > POOLED_BYTES:
                with suppress(OSError):
                    delete_folder(self.folder + b"/" + name)
                    freed += size
        return freed

    def _names(self) -> list[bytes]:
        with suppress(*ABSENT):
            return sorted(os.listdir(self.folder), reverse=True)
        return []


class Spares:
    """Fills a new checkout from an old one, and notes what of the new one may be used again."""

    def __init__(
        self, objects: Objects, worktree: Place, folder: bytes = b"", inventory: Inventory | None = None
    ) -> None:
        self._objects, self._worktree = objects, worktree
        self._root, self._folder = os.fsencode(worktree.root) + b"/", folder + b"/"
        self._spare = inventory or {}
        self._copies: dict[bytes, bytes] = {}
        self._sources: dict[bytes, Inventory] = {}

    def place(self, path: bytes, entry: Entry) -> bool:
        """Put a file of a revision in place, if there is a spare one."""
        if not self._move(path, entry):
            return False
        # Build tools must take it for newer than any output.
        os.utime(self._root + path)
        return True

    def copy(self, original: bytes, copy: bytes) -> None:
        """For `Extras`."""
        path = copy[len(self._root) :]
        source = self._source_of(original, path) if is_plain_package_file(os.fsdecode(b"/" + path)) else None
        if not (source and self._move(path, (0, source))):
            copy_as_it_is(original, copy)
        if source:
            self._copies[path] = source

    def record(self, scanned: Folder | None) -> None:
        """For the end of the making, when nothing else has worked in the checkout."""
        inventory, since = dict(_scanned_files(scanned, b"") if scanned else ()), time.time_ns()
        for path, source in self._copies.items():
            with suppress(*ABSENT):
                inventory[path] = (stamp(os.lstat(self._root + path), since), 0, source)
        record = inventory_record(self._objects, self._worktree)
        self._objects.store.publish(record, [msgpack.encode(inventory)], durable=False)

    def _move(self, path: bytes, wanted: tuple[int, bytes]) -> bool:
        if not (found := self._spare.get(path)) or found[1:] != wanted:
            return False
        try:
            return _move_untouched(self._folder + path, self._root + path, found[0])
        except OSError:
            return False

    def _source_of(self, original: bytes, path: bytes) -> bytes | None:
        """The stamp of the user's file that `original` is, or is an untouched copy of."""
        root, now = original[: -len(path) - 1], stamp(os.lstat(original), time.time_ns())
        if root == os.fsencode(self._worktree.origin):
            return None if now == UNSURE else b"%d" % now
        if root not in self._sources:
            source = Place(os.fsdecode(root), self._worktree.origin)
            self._sources[root] = _read(inventory_record(self._objects, source))
        then, mode, source = self._sources[root].get(path, (UNSURE, 0, b""))
        return source if then == now != UNSURE and not mode else None


def _move_untouched(spare: bytes, place: bytes, known: int) -> bool:
    descriptor = os.open(spare, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if sys.platform == "linux":
            # The kernel gives no lease while a process that outlived its node has the file open for writing.
            # If one opens it now we get a signal, and this one is ignored.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        if is_untouched := hash(stamped(os.fstat(descriptor))) == known:
            os.rename(spare, place)
        return is_untouched
    finally:
        os.close(descriptor)


def inventory_record(objects: Objects, worktree: Place) -> bytes:
    return objects.store.folder + b"/scans/" + key_of(worktree.root) + b".inventory"


def _key(worktree: Place) -> bytes:
    """A stamp may outlast a power cut that the file's content did not."""
    return key_of(f"{system.now().boot} {worktree.origin}")


def _read(file: bytes) -> Inventory:
    with suppress(DecodeError):
        return msgpack.decode(read_if_present(file), type=Inventory)
    return {}


def _scanned_files(folder: Folder, prefix: bytes) -> Iterator[tuple[bytes, tuple[int, int, bytes]]]:
    entries = decode(folder.body)
    for name, its_stamp in zip(split_names(folder.listing.files), array("q", folder.stamps), strict=True):
        if entry := entries.get(name):
            yield prefix + name, (its_stamp, entry.mode, entry.oid)
    for name, inner in folder.folders.items():
        yield from _scanned_files(inner, prefix + name + b"/")


def _weed(root: bytes, prefix: bytes, inventory: Inventory) -> Iterator[tuple[bytes, int]]:
    """Delete all but the untouched files, and give each one's size. No link is left to be followed."""
    folder = root + b"/" + prefix
    os.chmod(folder, stat.S_IRWXU)
    for entry in list(os.scandir(folder)):
        path = prefix + entry.name
        if entry.is_dir(follow_symlinks=False):
            yield from _weed(root, path + b"/", inventory)
        elif (
            (known := inventory.get(path))
            and entry.is_file(follow_symlinks=False)
            and hash(stamped(status := entry.stat(follow_symlinks=False))) == known[0]
        ):
            yield path, status.st_size
        else:
            os.unlink(entry.path)
    with suppress(OSError):
        os.rmdir(folder)
