"""Three-way merges of files and of snapshots. Nothing here touches a workspace."""

import stat
from collections import Counter
from collections.abc import Mapping
from functools import cache, cached_property
from typing import NamedTuple, Protocol

from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.trees import Change, Entry, Trees, as_file, is_unreadable

_LABELS = ("workspace", "base", "worktree")
# Git takes a file for binary if it has a NUL this early.
_SNIFFED = 8000


class Blobs(Protocol):
    def read(self, oid: bytes) -> bytes: ...

    def add(self, data: bytes) -> bytes: ...


class Merged(NamedTuple):
    """After a conflict `entry` has markers, or is the side that has a file, or else ours."""

    entry: Entry | None
    clean: bool


class FileMerger:
    def __init__(self, objects: Objects, blobs: Blobs, *options: str) -> None:
        self._objects = objects
        self._blobs = blobs
        self._options = options

    @cached_property
    def _scratch(self) -> bytes:
        return self._objects.scratch()

    def __call__(self, base: Entry | None, ours: Entry | None, theirs: Entry | None) -> Merged:
        if theirs in (base, ours):
            return Merged(ours, True)
        if is_unreadable(ours) or is_unreadable(theirs):
            return Merged(ours, False)
        if ours == base:
            return Merged(theirs, True)
        if not ours or not theirs:
            return Merged(ours or theirs, False)
        if not (stat.S_ISREG(ours.mode) and stat.S_ISREG(theirs.mode)):
            return Merged(ours, False)
        if not base or not stat.S_ISREG(base.mode):
            oid, clean = self._contents(None, ours.oid, theirs.oid)
            return Merged(Entry(ours.mode, oid), clean and ours.mode == theirs.mode)
        oid, clean = self._contents(base.oid, ours.oid, theirs.oid)
        # Each permission bit follows the side that changed it.
        return Merged(Entry(base.mode ^ ((base.mode ^ ours.mode) | (base.mode ^ theirs.mode)), oid), clean)

    def _contents(self, base: bytes | None, ours: bytes, theirs: bytes) -> tuple[bytes, bool]:
        if theirs in (base, ours):
            return ours, True
        if ours == base:
            return theirs, True
        arguments: list[str | bytes] = []
        for label, oid in zip(_LABELS, (ours, base, theirs), strict=True):
            data = self._blobs.read(oid) if oid else b""
            if b"\0" in data[:_SNIFFED]:
                return ours, False
            with open(path := self._scratch + b"/" + label.encode(), "wb") as file:
                file.write(data)
            arguments += ["-L", label, path]
        conflicts, text = self._objects.git.run(
            "merge-file", "-p", *self._options, *arguments, allow=range(128)
        )
        return self._blobs.add(text), not conflicts


class TreeMerge(NamedTuple):
    """What to change in our tree, and the paths that conflict."""

    changes: dict[bytes, Change]
    conflicts: set[bytes]


def merge_trees(
    trees: Trees, base: bytes, ours: bytes, theirs: bytes, wanted: Mapping[bytes, Change]
) -> TreeMerge:
    """Apply to `ours` the `wanted` changes from `base` to `theirs`. Edits follow renamed files."""
    merge = FileMerger(trees.objects, trees.objects)

    @cache
    def renamed(side: bytes) -> dict[bytes, bytes]:
        return trees.renames(base, side)

    def mine(path: bytes) -> Entry | None:
        return as_file(trees.at(ours, path))

    results: dict[bytes, Merged] = {}
    for path, (old, new) in wanted.items():
        own = mine(path)
        if old and own != old and not (own and new):
            by_us = None if own else renamed(ours).get(path)
            by_them = None if new else renamed(theirs).get(path)
            if own and by_them and by_them in wanted and not mine(by_them):
                results[by_them] = merge(old, own, wanted[by_them].new)
                results[path] = Merged(None, True)
            elif new and by_us and by_us not in wanted:
                results[by_us] = merge(old, mine(by_us), new)
                continue
            elif not own and not new and by_us != by_them:
                results[path] = Merged(None, False)
        if path not in results:
            results[path] = merge(old, own, new)
    changes = {path: Change(mine(path), entry) for path, (entry, _) in results.items() if entry != mine(path)}
    return TreeMerge(changes, {path for path, merged in results.items() if not merged.clean})


def has_edit(trees: Trees, before: bytes, after: bytes, present: bytes) -> bool:
    """Whether making the edit from `before` to `after` again would change nothing in `present`."""
    objects = trees.objects
    edit = trees.compare(before, after).files
    changes, conflicts = merge_trees(trees, before, present, after, edit)
    union = FileMerger(objects, objects, "--union")

    def was_built_on(path: bytes) -> bool:
        """Later lines right beside an edit conflict with it, though it is all still there."""
        old, new = edit.get(path, (None, None))
        now = as_file(trees.at(present, path))
        if not new or not now or union(old, now, new) != (now, True):
            return False
        was, became, is_now = (Counter(objects.read(e.oid).splitlines() if e else []) for e in (old, new, now))
        return all(is_now[line] < was[line] for line in was - became)

    return changes.keys() <= conflicts and all(map(was_built_on, conflicts))
