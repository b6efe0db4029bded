"""Trees in git's format, but with every permission bit, which git reads past."""

import re
import stat
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from graphx.adapters.host.workspace.disk import folders_above, shown
from graphx.adapters.host.workspace.git import as_fields, fields
from graphx.adapters.host.workspace.store import TREE, Objects

# The mode of what could not be read. To git it is a submodule, so its id need not name an object.
UNREADABLE = 0o160000
_RECORD = re.compile(rb"([0-7]+) ([^\0]+)\0(.{20})", re.DOTALL)


class Entry(NamedTuple):
    mode: int
    oid: bytes


class Change(NamedTuple):
    old: Entry | None
    new: Entry | None


class Difference(NamedTuple):
    """What differs between two trees. For a directory, only whether it exists and its mode count."""

    files: dict[bytes, Change]
    folders: dict[bytes, Change]

    def paths(self) -> list[str]:
        changed_mode = (path + b"/" for path, change in self.folders.items() if all(change))
        return [shown(path) for path in sorted([*self.files, *changed_mode])]


def encode(entries: Mapping[bytes, Entry]) -> bytes:
    ordered = sorted(entries, key=lambda name: name + b"/" if stat.S_ISDIR(entries[name].mode) else name)
    return b"".join([b"%o %s\0%s" % (entries[name].mode, name, entries[name].oid) for name in ordered])


def decode(body: bytes) -> dict[bytes, Entry]:
    return {name: Entry(int(mode, 8), oid) for mode, name, oid in _RECORD.findall(body)}


def as_folder(entry: Entry | None) -> Entry | None:
    return entry if entry and stat.S_ISDIR(entry.mode) else None


def as_file(entry: Entry | None) -> Entry | None:
    return None if as_folder(entry) else entry


def is_unreadable(entry: Entry | None) -> bool:
    return entry is not None and entry.mode == UNREADABLE


class Trees:
    """Reads, compares and edits the trees of an open store. None is the empty tree."""

    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        self._read: dict[bytes | None, dict[bytes, Entry]] = {None: {}}

    def entries(self, tree: bytes | None) -> dict[bytes, Entry]:
        if tree and tree not in self._read:
            self._read[tree] = decode(self.objects.read(tree))
        return self._read[tree]

    def at(self, tree: bytes | None, path: bytes) -> Entry | None:
        *folders, name = path.split(b"/")
        for folder in folders:
            inner = as_folder(self.entries(tree).get(folder))
            tree = inner and inner.oid
        return self.entries(tree).get(name)

    def files(self, tree: bytes) -> dict[bytes, Entry]:
        return {path: new for path, (_, new) in self.compare(None, tree).files.items() if new}

    def folder_modes(self, tree: bytes, paths: Iterable[bytes]) -> dict[bytes, int]:
        """The modes of the directories that `tree` has above these paths."""
        return {
            path: folder.mode for path in folders_above(paths) if (folder := as_folder(self.at(tree, path)))
        }

    def renames(self, old: bytes, new: bytes) -> dict[bytes, bytes]:
        """Each renamed file's new path, by its old one. Both trees must be snapshots."""
        options = ("-r", "-z", "-M", "--name-status", "--diff-filter=R")
        listing = fields(self.objects.git("diff-tree", *options, old.hex(), new.hex()))
        return dict(zip(listing[1::3], listing[2::3], strict=True))

    def keep(self, tree: bytes, like: bytes | None = None) -> bytes:
        """Make an edited tree a snapshot. What was ignored beside the snapshot `like` is so beside it too."""
        if tree != like:
            ignored: Iterable[bytes] = sorted(self.objects.ignored_beside(like)) if like else ()
            self.objects.keep(tree, as_fields(ignored))
        return tree

    def without(self, tree: bytes, paths: Collection[bytes]) -> bytes:
        return self.edit(tree, dict.fromkeys(paths), {}) if paths else tree

    def compare(self, old: bytes | None, new: bytes | None) -> Difference:
        difference = Difference({}, {})
        pending = [(b"", old, new)] if old != new else []
        while pending:
            prefix, old, new = pending.pop()
            before, after = self.entries(old), self.entries(new)
            for name in before.keys() | after.keys():
                was, now = before.get(name), after.get(name)
                if was == now:
                    continue
                if any(files := Change(as_file(was), as_file(now))):
                    difference.files[prefix + name] = files
                was, now = as_folder(was), as_folder(now)
                if (was and was.mode) != (now and now.mode):
                    difference.folders[prefix + name] = Change(was, now)
                if was or now:
                    pending.append((prefix + name + b"/", was and was.oid, now and now.oid))
        return difference

    def edit(
        self, tree: bytes | None, files: Mapping[bytes, Entry | None], modes: Mapping[bytes, int]
    ) -> bytes:
        """`tree` with these files set or removed. `modes` has each directory that is new or changes mode."""
        return self._edit(tree, b"", {**dict.fromkeys(path + b"/" for path in modes), **files}, modes)

    def _edit(
        self, tree: bytes | None, prefix: bytes, files: Mapping[bytes, Entry | None], modes: Mapping[bytes, int]
    ) -> bytes:
        entries = dict(self.entries(tree))
        below: dict[bytes, dict[bytes, Entry | None]] = {}
        for path, entry in files.items():
            name, slash, rest = path.partition(b"/")
            if slash:
                below.setdefault(name, {})[rest] = entry
            elif entry:
                entries[name] = entry
            elif as_file(entries.get(name)):
                del entries[name]
        for name, inner in below.items():
            old = as_folder(self.entries(tree).get(name))
            oid = self._edit(old and old.oid, prefix + name + b"/", inner, modes)
            if self.entries(oid):
                entries[name] = Entry(modes.get(prefix + name, old.mode) if old else modes[prefix + name], oid)
            elif as_folder(entries.get(name)):
                del entries[name]
        oid = self.objects.add(encode(entries), TREE)
        self._read[oid] = entries
        return oid
