"""Changing a workspace's files to match a tree. Each file is replaced whole, and no link is followed."""

import os
import shutil
import stat
import unicodedata
from collections.abc import Callable, Collection, Generator, Mapping
from contextlib import contextmanager, suppress

from graphx.adapters.host.durable import PARTIAL, SYNC_EACH, sync
from graphx.adapters.host.workspace.copies import copy_file, has_same_content, is_copy, path_of
from graphx.adapters.host.workspace.disk import ABSENT, folders_above, may, parents
from graphx.adapters.host.workspace.scan import read_entry
from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.trees import Difference, Entry, Trees, as_folder


def _discard(path: bytes) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


class Files:
    """The files under `root` at one moment: make another after anyone else may have written."""

    def __init__(self, objects: Objects, root: bytes) -> None:
        self._objects = objects
        self._root = root + b"/"
        self._real_folders = {b""}

    def status(self, path: bytes) -> os.stat_result | None:
        """None if nothing is there, or if the way there leads through a link."""
        folder = path.rpartition(b"/")[0]
        if folder not in self._real_folders:
            if not self.is_folder(folder):
                return None
            self._real_folders.add(folder)
        try:
            return os.lstat(self._root + path)
        except ABSENT:
            return None

    def is_folder(self, path: bytes) -> bool:
        status = self.status(path)
        return status is not None and stat.S_ISDIR(status.st_mode)

    def entry(self, path: bytes) -> Entry | None:
        status = self.status(path)
        return status and read_entry(self._objects, self._root + path, status)

    def equals_copy(self, path: bytes, copy: Entry) -> bool:
        return bool(self.status(path)) and has_same_content(self._objects.store, copy, self._root + path)

    def folder_mode(self, path: bytes) -> int | None:
        status = self.status(path)
        return stat.S_IFDIR | status.st_mode & 0o777 if status and stat.S_ISDIR(status.st_mode) else None

    def folder_modes(self, paths: Collection[bytes]) -> dict[bytes, int]:
        """The modes of the directories above these paths."""
        return {path: mode for path in folders_above(paths) if (mode := self.folder_mode(path))}

    def saved_over(self, snapshot: bytes, paths: Collection[bytes]) -> bytes:
        """A new snapshot, which has these files as they are here and the rest as `snapshot` has them."""
        trees, entries = Trees(self._objects), {path: self.entry(path) for path in paths}
        modes = self.folder_modes(paths)
        new = {path: mode for path, mode in modes.items() if not as_folder(trees.at(snapshot, path))}
        return trees.keep(trees.edit(snapshot, entries, new))

    def aliases(self, paths: Collection[bytes]) -> set[bytes]:
        """Those of `paths` that name the same file as another, where case or Unicode's forms are ignored."""
        first: dict[str, bytes] = {}
        found: set[bytes] = set()
        for path in paths:
            folded = unicodedata.normalize("NFD", path.decode(errors="surrogateescape").casefold())
            if (other := first.setdefault(folded, path)) != path:
                ours, theirs = self.status(path), self.status(other)
                if ours and theirs and os.path.samestat(ours, theirs):
                    found |= {path, other}
        return found

    def obstacle(self, path: bytes, leaving: Collection[bytes]) -> bytes | None:
        """What would have to go, besides `leaving` and a file at `path` itself, to put a file there."""
        for parent in parents(path):
            if parent not in leaving and self.status(parent) and not self.is_folder(parent):
                return parent
        if self.is_folder(path):
            for entry in os.scandir(self._root + path):
                inner = path + b"/" + entry.name
                if entry.is_dir(follow_symlinks=False):
                    if found := self.obstacle(inner, leaving):
                        return found
                elif inner not in leaving and entry.name != PARTIAL:
                    return inner
        return None

    def apply(
        self,
        difference: Difference,
        *,
        durable: bool = True,
        fresh: bool = False,
        reuse: Callable[[bytes, Entry], bool] | None = None,
    ) -> None:
        """Make the new side of `difference` true.

        Safe to repeat after a crash, unless `fresh`: that is for a new folder which nobody reads yet.
        There `reuse` may put a file in place, so that it need not be written.
        """
        files, folders = difference
        written = {path: new for path, (_, new) in sorted(files.items()) if new}
        touched = sorted({b"", *folders}.union(*map(parents, [*files, *folders])))
        modes = {path: new.mode for path, (_, new) in folders.items() if new}
        sync_each = durable and len(written) <= SYNC_EACH
        with self._writable(touched, modes):
            for path in files.keys() - written.keys():
                if self.status(path) and not self.is_folder(path):
                    os.unlink(self._root + path)
            for path in sorted(folders.keys() - modes.keys(), reverse=True):
                if self.is_folder(path):
                    # It stays if it holds ignored files.
                    with suppress(OSError):
                        os.rmdir(self._root + path)
            self._real_folders = {b""}
            for path, entry in list(written.items()) if reuse else ():
                self._make_folder(path.rpartition(b"/")[0], modes)
                if reuse and reuse(path, entry):
                    del written[path]
                    if sync_each:
                        sync(self._root + path)
            self._objects.read_ahead(entry.oid for entry in written.values() if not is_copy(entry))
            for path, entry in written.items():
                self._make_folder(path.rpartition(b"/")[0], modes)
                if fresh:
                    self._create(self._root + path, entry, sync_each)
                else:
                    self._replace(self._root + path, entry, sync_each)
        if sync_each:
            for path in touched:
                if not path or self.is_folder(path):
                    sync(self._root + path)
        elif durable:
            os.sync()

    @contextmanager
    def _writable(self, folders: list[bytes], modes: Mapping[bytes, int]) -> Generator[None]:
        """Open read-only directories for the while, and leave each with its new mode or the one it had."""
        final = dict(modes)
        for path in filter(None, folders):
            if (
                (status := self.status(path))
                and stat.S_ISDIR(status.st_mode)
                and ~status.st_mode & stat.S_IRWXU
            ):
                final.setdefault(path, status.st_mode)
                os.chmod(self._root + path, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
        try:
            yield
        finally:
            for path, mode in sorted(final.items(), reverse=True):
                status = self.status(path)
                if status and stat.S_ISDIR(status.st_mode) and (status.st_mode ^ mode) & 0o777:
                    os.chmod(self._root + path, status.st_mode & 0o7000 | mode & 0o777)

    def _make_folder(self, path: bytes, modes: Mapping[bytes, int]) -> None:
        if path not in self._real_folders:
            self._make_folder(path.rpartition(b"/")[0], modes)
            if not self.is_folder(path):
                os.mkdir(self._root + path, modes.get(path, 0o777) & 0o777 | stat.S_IRWXU)
            self._real_folders.add(path)

    def _replace(self, target: bytes, entry: Entry, durable: bool) -> None:
        partial = os.path.join(os.path.dirname(target), PARTIAL)
        _discard(partial)
        try:
            self._create(partial, entry, durable)
            if os.path.isdir(target) and not os.path.islink(target):
                for folder, _, _ in os.walk(target, topdown=False):
                    _discard(folder + b"/" + PARTIAL)
                    os.rmdir(folder)
            os.replace(partial, target)
        except Exception:
            _discard(partial)
            raise

    def _create(self, path: bytes, entry: Entry, durable: bool) -> None:
        if stat.S_ISLNK(entry.mode):
            os.symlink(self._objects.read(entry.oid), path)
            return
        if is_copy(entry) and not may(os.R_OK, saved := path_of(self._objects.store, entry)):
            copy_file(saved, path)
            return
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "wb", buffering=8192) as file:
            if is_copy(entry):
                shutil.copyfile(path_of(self._objects.store, entry), path)
            else:
                file.writelines(self._objects.stream(entry.oid))
                file.flush()
            os.fchmod(descriptor, entry.mode & 0o777 if is_copy(entry) else stat.S_IMODE(entry.mode))
            if durable:
                os.fsync(descriptor)
