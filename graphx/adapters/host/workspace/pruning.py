"""Dropping snapshots from a store. Wherever this is cut short, doing it again finishes it.

The file `pruning` stands from before the first snapshot is dropped until its objects are gone. Whatever can
be freed without writing is freed first, because the disk may be full.
"""

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress

from graphx.adapters.host.durable import sync
from graphx.adapters.host.workspace.disk import ABSENT, faults, shown
from graphx.adapters.host.workspace.git import Git
from graphx.adapters.host.workspace.store import SnapshotStore, names_in

_FINISHED_PACK = re.compile(rb"pack-[0-9a-f]+\.\w+")


def prune(store: SnapshotStore, keep: Collection[str], older_than: float) -> int:
    """Returns the bytes freed."""
    if not store.exists():
        return 0
    folder = store.folder
    with faults(f"prune the snapshots in {shown(folder)}"), store.open(shared=False) as objects:
        size = _size(folder)
        _remove_leftovers(folder)
        markers = _entries(folder + b"/kept")
        kept = {e.name for e in markers if e.name.decode() in keep or e.stat().st_mtime >= older_than}
        stale = {entry.name for entry in markers} - kept - _follow_notes(folder, kept)
        _remove_unnoted_copies(folder)
        unfinished = folder + b"/pruning"
        if stale or os.path.exists(unfinished):
            store.publish(unfinished, [])
            sync(folder, device=True)
            for name in stale:
                os.unlink(folder + b"/kept/" + name)
            sync(folder + b"/kept", device=True)
            try:
                _repack(folder, objects.git, [entry.name for entry in markers if entry.name not in stale])
            finally:
                _remove_leftovers(folder)
            os.unlink(unfinished)
        return max(0, size - _size(folder))


def _follow_notes(folder: bytes, kept: Collection[bytes]) -> set[bytes]:
    """Drop each note whose first snapshot is not kept, and return the snapshots of the others."""
    noted: set[bytes] = set()
    for note in _entries(folder + b"/notes"):
        trees = names_in(note.path)
        if trees and trees[0] in kept:
            noted.update(trees)
        else:
            os.unlink(note.path)
    return noted


def _remove_unnoted_copies(folder: bytes) -> None:
    for copies in _entries(folder + b"/copies"):
        if not os.path.exists(folder + b"/notes/" + copies.name):
            _remove(copies)


def _remove_leftovers(folder: bytes) -> None:
    """Of writers that were killed or ran out of space. Nobody else is in the store."""
    os.makedirs(folder + b"/tmp", exist_ok=True)
    packs = _entries(folder + b"/objects/pack")
    for entry in (*_entries(folder + b"/tmp"), *(e for e in packs if not _FINISHED_PACK.fullmatch(e.name))):
        _remove(entry)


def _repack(folder: bytes, git: Git, trees: list[bytes]) -> None:
    packs = folder + b"/objects/pack"
    obsolete = [entry for entry in _entries(folder + b"/objects") if entry.name != b"pack"]
    names: list[bytes] = []
    if trees:
        lists = {oid for tree in trees for oid in names_in(folder + b"/kept/" + tree)}
        wanted = b"".join(name + b"\n" for name in (*trees, *lists))
        needed = set(git("rev-list", "--objects", "--no-object-names", "--stdin", stdin=wanted).split())
        for group in obsolete:
            for loose in _entries(group.path):
                if group.name + loose.name not in needed:
                    _remove(loose)
        names = git("pack-objects", "--revs", "--quiet", packs + b"/pack", stdin=wanted).split()
        sync(packs, device=True)
    else:
        obsolete += _entries(folder + b"/scans")
    obsolete += _entries(folder + b"/deltas")
    for entry in (*obsolete, *(e for e in _entries(packs) if not any(name in e.name for name in names))):
        _remove(entry)


def _entries(folder: bytes) -> list[os.DirEntry[bytes]]:
    with suppress(*ABSENT):
        return list(os.scandir(folder))
    return []


def _remove(entry: os.DirEntry[bytes]) -> None:
    if entry.is_dir(follow_symlinks=False):
        shutil.rmtree(entry.path)
    else:
        os.unlink(entry.path)


def _size(folder: bytes) -> int:
    return sum(os.lstat(inner + b"/" + name).st_size for inner, _, names in os.walk(folder) for name in names)
