"""Plain copies of ignored files, which cost far less time than hashing and compressing them would.

A snapshot names a copy as git names a submodule, by an id that is no object. The id's first half is the copy's
folder under `copies/` in the store, and its second half is the file there. A folder has the copies of one
attempt, and lasts as long as the store's note of the same name.
"""

import filecmp
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import sha1

from graphx.adapters.host.durable import sync, sync_all
from graphx.adapters.host.workspace.disk import ABSENT, key_of, may
from graphx.adapters.host.workspace.stamps import stamp, stamped
from graphx.adapters.host.workspace.store import Objects, SnapshotStore
from graphx.adapters.host.workspace.trees import UNREADABLE, Entry

# The mode of a copy is this and the file's permissions.
_COPY = UNREADABLE | 0o1000
_HALF = 10
# The mode of an entry that only names what was too much to save.
UNSAVED = UNREADABLE | 0o2000


def is_copy(entry: Entry | None) -> bool:
    return entry is not None and entry.mode & ~0o777 == _COPY


def is_unsaved(entry: Entry | None) -> bool:
    return entry is not None and entry.mode == UNSAVED


def path_of(store: SnapshotStore, copy: Entry) -> bytes:
    return store.folder + f"/copies/{copy.oid[:_HALF].hex()}/{copy.oid[_HALF:].hex()}".encode()


def has_same_content(store: SnapshotStore, copy: Entry, file: bytes) -> bool:
    try:
        saved = path_of(store, copy)
        return not os.path.islink(file) and (
            os.path.samefile(saved, file) or filecmp.cmp(saved, file, shallow=False)
        )
    except (*ABSENT, PermissionError):
        return False


def copy_file(source: bytes, target: bytes) -> None:
    """A file that cannot be read gets a second name instead."""
    if may(os.R_OK, source):
        shutil.copyfile(source, target)
    else:
        os.link(source, target)


def is_untouched(copy: Entry, path: bytes, status: os.stat_result) -> bool:
    return copy.oid[_HALF:] == _name(path, hash(stamped(status)))


def _name(path: bytes, its_stamp: int) -> bytes:
    return sha1(b"%d %s" % (its_stamp, path)).digest()[:_HALF]


class Copies:
    """The copies of one attempt."""

    def __init__(self, store: SnapshotStore, attempt: str) -> None:
        self._store = store
        self._note = key_of(f"copies {attempt}")
        self._folder = store.folder + b"/copies/" + self._note

    def make(self, root: bytes, files: Mapping[bytes, os.stat_result], since: int) -> dict[bytes, Entry]:
        """`since` is a time before the files were listed."""
        os.makedirs(self._folder, 0o700, exist_ok=True)
        made: dict[bytes, Entry] = {}
        for path, status in files.items():
            oid = bytes.fromhex(self._note.decode()) + _name(path, stamp(status, since))
            copy = Entry(_COPY | status.st_mode & 0o777, oid)
            try:
                copy_file(root + b"/" + path, path_of(self._store, copy))
            except ABSENT:
                if os.path.lexists(root + b"/" + path):
                    raise
            else:
                made[path] = copy
        paths = (path_of(self._store, copy) for copy in made.values())
        sync_all([*(path for path in paths if may(os.R_OK, path)), self._folder])
        sync(os.path.dirname(self._folder), device=True)
        return made

    def keep_beside(self, objects: Objects, snapshot: bytes) -> None:
        objects.note(self._note, (snapshot,))

    def exist(self) -> bool:
        return bool(self._store.noted(self._note))

    def drop(self, sparing: Iterable[Entry] = ()) -> None:
        spared = {path_of(self._store, each) for each in sparing if is_copy(each)}
        with suppress(FileNotFoundError):
            for file in list(os.scandir(self._folder)):
                if file.path not in spared:
                    os.unlink(file.path)
            if not spared:
                os.rmdir(self._folder)
        if not spared:
            self._store.drop_note(self._note)
