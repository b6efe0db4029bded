"""The code in the user's checkout on which a check could say something else than on the worktree's."""

import filecmp
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from hashlib import sha1

from graphx.adapters.host.workspace.builds import holds_code
from graphx.adapters.host.workspace.disk import CHUNK
from graphx.adapters.host.workspace.ignored import files_below
from graphx.adapters.host.workspace.rules import CACHES, IGNORE_FILE, NEVER, Rules
from graphx.adapters.host.workspace.scan import Folder, Sink
from graphx.adapters.host.workspace.site_hook import is_in_environment
from graphx.adapters.host.workspace.store import BLOB, oid_of
from graphx.adapters.host.workspace.trees import Entry, as_file, decode

_BYTECODE = b"__pycache__/"
_ENVIRONMENTS = frozenset([b"pyvenv.cfg", b"conda-meta"])
# An ignored folder with more folders than this is watched only if it is a build, as data may have any number.
_FEW_FOLDERS = 100


class Hashes(Sink):
    """For a scan that stores nothing. A large file is not even read, so it may differ from any other."""

    def add(self, data: bytes, kind: bytes = BLOB) -> bytes:
        return oid_of(kind, data)

    def add_file(self, descriptor: int, size: int) -> bytes:
        return self.add(os.read(descriptor, size)) if size <= CHUNK else sha1(b"%d" % size).digest()


class DifferingCode:
    """Paths are relative to both tops, and a folder's ends in a slash.

    A file that only the worktree has cannot be read in the checkout. Its folder there, which is `lacking`,
    stands for it: a check that lists that folder, or reads a file in it, would miss the new file.
    """

    def __init__(
        self,
        rules: Rules,
        theirs: Folder,
        ignored: list[bytes],
        root: bytes,
        ours: Folder,
        reports: Collection[bytes],
    ) -> None:
        self.top, self._root, self._private = rules.root + b"/", root + b"/", rules.private
        # What verifiers left in the worktree is no part of the work.
        self._reports = set(reports)
        self._changed: set[bytes] = set()
        self.lacking: dict[bytes, Folder] = {}
        self._compare(b"", theirs, ours)
        # With the same sources on both sides, the user's builds are as good as the worktree's.
        self._ignored = set(ignored if self else ())

    def __bool__(self) -> bool:
        return bool(self._changed or self.lacking)

    def _compare(self, prefix: bytes, theirs: Folder, ours: Folder | None) -> None:
        if (ours and ours.oid == theirs.oid) or (prefix and _is_environment(theirs)):
            return
        old, new = decode(theirs.body), decode(ours.body) if ours else {}
        unlike = {
            name for name in old.keys() | new.keys() if _essence(old.get(name)) != _essence(new.get(name))
        }
        unlike = {name for name in unlike if name in old or prefix + name not in self._reports}
        self._changed.update(prefix + name for name in unlike if as_file(old.get(name)))
        # What is new cannot be opened there, and a link is followed without being opened.
        if not all(_can_be_seen(old.get(name), is_gone=name not in new) for name in unlike):
            self.lacking[prefix] = theirs
        for name, inner in theirs.folders.items():
            self._compare(prefix + name + b"/", inner, ours and ours.folders.get(name))

    def folders(self) -> set[bytes]:
        """Those in which a read may matter."""
        found = {_folder_of(path) for path in self._changed} | self.lacking.keys()
        found.update(_folder_of(path) + _BYTECODE for path in self._changed if path.endswith(b".py"))
        for path in self._ignored:
            found.update(self._ignored_folders(path) or [_folder_of(path)])
        return found

    def _ignored_folders(self, path: bytes) -> list[bytes]:
        found: list[bytes] = []
        for folder, inner, names in () if os.path.islink(self.top + path) else os.walk(self.top + path):
            if not _ENVIRONMENTS.isdisjoint(inner + names) or folder[len(self.top) :] in self._private:
                inner.clear()
                continue
            inner[:] = [name for name in inner if name not in CACHES and name not in NEVER]
            found.append(folder[len(self.top) :] + b"/")
            if len(found) == _FEW_FOLDERS and not holds_code(os.fsdecode(self.top + path)):
                break
        return found

    def matters(self, path: bytes) -> bool:
        """Whether a check that read this file, or listed this folder, may have been misled."""
        folder = _folder_of(path)
        if path == folder:
            return path in self.lacking
        if folder.endswith(_BYTECODE):
            source = folder.removesuffix(_BYTECODE) + path[len(folder) :].partition(b".")[0] + b".py"
            return source in self._changed
        # GraphX reads these whenever it looks at the checkout.
        if path == folder + IGNORE_FILE:
            return False
        if path in self._neighbours:
            return True
        if path in self._changed:
            return not self._is_like_its_twin(path)
        names = path.split(b"/")
        if not any(b"/".join(names[: count + 1]) in self._ignored for count in range(len(names))):
            return False
        full, top = os.fsdecode(self.top + path), os.fsdecode(self.top[:-1])
        with suppress(OSError):
            return not is_in_environment(full, top) and holds_code(full) and not self._is_like_its_twin(path)
        return True

    def files(self) -> set[bytes]:
        """All that matter, and all below a folder that lacks something, where a listing would lead."""
        found = {*self._changed, *files_below(self.top[:-1], self._private, self._ignored)}
        caches = (folder[:-1] for folder in self.folders() if folder.endswith(_BYTECODE))
        found.update(files_below(self.top[:-1], (), caches, [_BYTECODE[:-1]]))
        below = (path for prefix, folder in self.lacking.items() for path in _files_in(prefix, folder))
        return {*filter(self.matters, found), *below}

    @cached_property
    def _neighbours(self) -> set[bytes]:
        return {prefix + name for prefix, each in self.lacking.items() for name in _names_in(each)}

    def _is_like_its_twin(self, path: bytes) -> bool:
        theirs, ours = self.top + path, self._root + path
        with suppress(OSError):
            runs_alike = not (os.stat(theirs).st_mode ^ os.stat(ours).st_mode) & stat.S_IXUSR
            # A copy of an ignored file keeps its time, so it need not be read.
            return runs_alike and filecmp.cmp(theirs, ours, shallow=path not in self._changed)
        return False


def _essence(entry: Entry | None) -> tuple[int, bytes] | None:
    """Without the permissions that a umask decides. Folders are compared by what is in them."""
    if entry is None:
        return None
    return (stat.S_IFDIR, b"") if stat.S_ISDIR(entry.mode) else (entry.mode & ~0o677, entry.oid)


def _can_be_seen(entry: Entry | None, *, is_gone: bool) -> bool:
    """Whether a check that is misled by this entry of the checkout opens it, or a file in it."""
    return entry is not None and (stat.S_ISREG(entry.mode) or (is_gone and stat.S_ISDIR(entry.mode)))


def _folder_of(path: bytes) -> bytes:
    return path[: path.rfind(b"/") + 1]


def _names_in(folder: Folder) -> Iterator[bytes]:
    return filter(None, folder.listing.files.split(b"/"))


def _is_environment(folder: Folder) -> bool:
    """Installed packages are shared, even if git does not ignore them."""
    return not _ENVIRONMENTS.isdisjoint([*_names_in(folder), *folder.folders])


def _files_in(prefix: bytes, folder: Folder) -> Iterator[bytes]:
    yield from (prefix + name for name in _names_in(folder))
    for name, inner in folder.folders.items():
        yield from () if _is_environment(inner) else _files_in(prefix + name + b"/", inner)
