"""Hashing a workspace, reading only what changed since the last scan.

Every file and directory is stat'ed each time. A directory is listed again only if its stamp or its rules
changed, and a file is read again only if its stamp did.
"""

import errno
import os
import stat
import time
from array import array
from collections.abc import Mapping
from hashlib import sha1
from typing import Protocol

from msgspec import Struct

from graphx.adapters.host.workspace.disk import ABSENT
from graphx.adapters.host.workspace.repository import Repository
from graphx.adapters.host.workspace.rules import CACHES, IGNORE_FILE, Rules
from graphx.adapters.host.workspace.stamps import UNSURE, are_unchanged, split_names, stamp, stamped
from graphx.adapters.host.workspace.store import TREE
from graphx.adapters.host.workspace.trees import UNREADABLE, Change, Entry, decode, encode

_AS_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_AS_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# What opening a path gives once it has vanished or become something else.
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO, errno.EINVAL)
# Opening a file costs about as much as reading this many bytes.
_FILE_COST = 4096


class Sink(Protocol):
    """Names what a scan reads, and may keep it."""

    def add(self, data: bytes, kind: bytes = ...) -> bytes: ...

    def add_file(self, descriptor: int, size: int) -> bytes: ...

    def replaces(self, new: bytes, old: bytes) -> None:
        """Hear that one content has taken the place of another in a file."""


class Listing(Struct, frozen=True, array_like=True, gc=False):
    """The entries of a directory that count, and what that choice rested on."""

    stamp: int
    rules: bytes
    # The index's stamp, if an entry is ignored unless it is tracked.
    index: int | None
    has_git: bool
    has_ignore_file: bool
    # Joined with slashes, and like the stamps below kept as one string, so that a saved scan loads at once.
    files: bytes
    # Each with whether it is ignored apart from its tracked files.
    folders: tuple[tuple[bytes, bool], ...]
    # The paths that gitignore rules left out, each closed by a NUL.
    ignored: bytes
    # Likewise those that were left out whether or not git tracks them.
    barred: bytes


class Folder(Struct, frozen=True, array_like=True, gc=False):
    """A scanned directory."""

    listing: Listing
    stamps: bytes
    folders: dict[bytes, Folder]
    mode: int
    body: bytes
    oid: bytes


_UNKNOWN = Folder(Listing(UNSURE, b"", None, False, False, b"", (), b"", b""), b"", {}, 0, b"", b"")


def _stand_in(status: os.stat_result) -> bytes:
    return sha1(b"%d %d %d" % (status.st_mode, status.st_size, status.st_mtime_ns)).digest()


def read_entry(objects: Sink, path: bytes, status: os.stat_result, folder: int | None = None) -> Entry | None:
    """A file or symbolic link as it is now. None for anything else, such as a socket."""
    try:
        if stat.S_ISLNK(status.st_mode):
            return Entry(stat.S_IFLNK, objects.add(os.readlink(path, dir_fd=folder)))
        if not stat.S_ISREG(status.st_mode):
            return None
        descriptor = os.open(path, _AS_FILE, dir_fd=folder)
    except PermissionError:
        return Entry(UNREADABLE, _stand_in(status))
    except OSError as error:
        if error.errno in _GONE:
            return None
        raise
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return None
        return Entry(status.st_mode, objects.add_file(descriptor, status.st_size))
    finally:
        os.close(descriptor)


def prefixes(folder: Folder | None, prefix: bytes = b"") -> list[bytes]:
    """The path of each scanned directory, with its closing slash."""
    if folder is None:
        return []
    below = (each for name, inner in folder.folders.items() for each in prefixes(inner, prefix + name + b"/"))
    return [prefix, *below]


class Scan:
    """One pass over a workspace. What it reads goes to `objects`.

    `written` has files that need no reading, as GraphX has just made them where nobody else works yet.
    """

    def __init__(self, objects: Sink, written: Mapping[bytes, Change] = frozendict()) -> None:
        self._objects, self._written = objects, written
        self._since = time.time_ns()
        # By prefix, outermost first.
        self.repositories: dict[bytes, Repository] = {}
        self.ignored: list[bytes] = []
        self.barred: list[bytes] = []
        # Roughly the bytes that had to be read.
        self.cost = 0

    def folder(self, rules: Rules, prefix: bytes, known: Folder | None) -> Folder | None:
        """None if the directory has vanished."""
        known = known or _UNKNOWN
        path = rules.root + b"/" + prefix[:-1]
        try:
            descriptor = os.open(path, _AS_FOLDER)
        except OSError as error:
            if error.errno in _GONE:
                return None
            if prefix and isinstance(error, PermissionError):
                return self._unreadable(path)
            raise
        try:
            status = os.fstat(descriptor)
            listing, rules = self._list(descriptor, status, rules, prefix, known.listing)
            try:
                stamps, entries = self._files(descriptor, prefix, listing, known)
            except PermissionError:
                # Perhaps it can be listed but not entered.
                if not prefix or os.access(path, os.X_OK, effective_ids=True):
                    raise
                return self._unreadable(path)
        finally:
            os.close(descriptor)
        self.repositories[rules.checkout.prefix] = rules.checkout.repository
        self.ignored.append(listing.ignored)
        self.barred.append(listing.barred)

        folders: dict[bytes, Folder] = {}
        for name, ignored in listing.folders:
            inner = self.folder(
                rules.shut() if ignored else rules, prefix + name + b"/", known.folders.get(name)
            )
            if inner:
                folders[name] = inner
        mode = stat.S_IFDIR | status.st_mode & 0o777
        if entries is None:
            if folders == known.folders and stat.S_ISDIR(known.mode):
                if listing is known.listing:
                    return known
                return Folder(listing, stamps, folders, mode, known.body, known.oid)
            entries = {name: entry for name, entry in decode(known.body).items() if name not in known.folders}
        for name, inner in folders.items():
            if inner.body or inner.mode == UNREADABLE:
                entries[name] = Entry(inner.mode, inner.oid)
        body = encode(entries)
        oid = known.oid if body and body == known.body else self._objects.add(body, TREE)
        return Folder(listing, stamps, folders, mode, body, oid)

    def _unreadable(self, path: bytes) -> Folder | None:
        try:
            return Folder(_UNKNOWN.listing, b"", {}, UNREADABLE, b"", _stand_in(os.lstat(path)))
        except (*ABSENT, PermissionError):
            return None

    def _list(
        self, descriptor: int, status: os.stat_result, rules: Rules, prefix: bytes, known: Listing
    ) -> tuple[Listing, Rules]:
        if hash(stamped(status)) == known.stamp:
            inner = rules
            if known.has_git or known.has_ignore_file:
                inner = rules.enter(prefix, has_git=known.has_git, has_ignore_file=known.has_ignore_file)
            same_index = known.index is None or known.index == inner.checkout.index_stamp != UNSURE
            if same_index and inner.key == known.rules:
                return known, inner

        with os.scandir(descriptor) as found:
            kinds = {os.fsencode(entry.name): entry.is_dir(follow_symlinks=False) for entry in found}
        has_git, has_ignore_file = b".git" in kinds, IGNORE_FILE in kinds
        rules = rules.enter(prefix, has_git=has_git, has_ignore_file=has_ignore_file)
        files: list[bytes] = []
        folders: list[tuple[bytes, bool]] = []
        left_out, barred = bytearray(), bytearray()
        index = None
        for name, is_directory in sorted(kinds.items()):
            path = prefix + name
            if rules.bars(path, name, is_directory):
                barred += path + b"\0"
                continue
            if ignored := rules.ignores(path, name, is_directory):
                index = rules.checkout.index_stamp
                if not rules.checkout.tracks(path):
                    left_out += b"" if name in CACHES else path + b"\0"
                    continue
            if is_directory:
                folders.append((name, ignored))
            else:
                files.append(name)
        self.cost += _FILE_COST
        listed = stamp(status, self._since)
        return Listing(
            listed,
            rules.key,
            index,
            has_git,
            has_ignore_file,
            b"/".join(files),
            tuple(folders),
            bytes(left_out),
            bytes(barred),
        ), rules

    def _files(
        self, folder: int, prefix: bytes, listing: Listing, known: Folder
    ) -> tuple[bytes, dict[bytes, Entry] | None]:
        """The files' stamps, and their entries unless all are as they were."""
        same_names = listing.files == known.listing.files
        if same_names and are_unchanged(folder, listing.files, known.stamps):
            return known.stamps, None

        old_names = split_names(known.listing.files)
        old_stamps = dict(zip(old_names, array("q", known.stamps), strict=True))
        old_entries = decode(known.body)
        stamps = array("q")
        entries: dict[bytes, Entry] = {}
        for name in split_names(listing.files):
            try:
                status = os.lstat(name, dir_fd=folder)
            except FileNotFoundError:
                stamps.append(UNSURE)
                continue
            if hash(stamped(status)) == old_stamps.get(name):
                entry = old_entries.get(name)
                stamps.append(old_stamps[name])
            else:
                entry = (change := self._written.get(prefix + name)) and change.new
                if not entry or entry.mode != status.st_mode:
                    entry = read_entry(self._objects, name, status, folder)
                if entry and (old := old_entries.get(name)):
                    self._objects.replaces(entry.oid, old.oid)
                self.cost += _FILE_COST + status.st_size
                # A file that was moved away for an instant may come back with its stamp.
                is_special = not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode))
                stamps.append(stamp(status, self._since) if entry or is_special else UNSURE)
            if entry:
                entries[name] = entry
        return stamps.tobytes(), entries
