"""What HEAD and the index hold for the paths that a node's `protect` covers.

A revision has only the files on disk, so it misses a change that was committed or staged and then taken off the
disk again. What git holds is noted beside the attempt's logs before it begins, and compared afterwards
and at a rerun.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha1, sha256
from typing import NamedTuple

from msgspec import msgpack

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.commits import GITLINK, CommitMaker, index_listing, tree_listing
from graphx.adapters.host.workspace.disk import matching, read_if_present, shown
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.repository import Repository, repository_at
from graphx.adapters.host.workspace.trees import Entry, Trees, is_unreadable

# A path's entries in HEAD and in the index.
type _Versions = tuple[Entry | None, Entry | None]
type _Held = dict[bytes, _Versions]

_SUFFIX = b".protected"
_UNTRACKED: _Versions = (None, None)
_EMPTY_BLOBS = {digest(b"blob 0\0").digest() for digest in (sha1, sha256)}


class _Note(NamedTuple):
    globs: Sequence[str]
    # By the path of each repository, with a closing slash.
    held: dict[bytes, _Held]


def note_protected(files: str, globs: Sequence[str], repositories: Mapping[bytes, Repository]) -> None:
    held = {prefix: _held(prefix, repository, globs) for prefix, repository in repositories.items()}
    os.makedirs(os.path.dirname(files), 0o700, exist_ok=True)
    write_durably(os.fsencode(files) + _SUFFIX, msgpack.encode(_Note(globs, held)))


def protected_changes(
    files: str, trees: Trees, tree: bytes, repositories: Mapping[bytes, Repository], edited: Collection[str]
) -> list[bytes]:
    """The paths for which git has come to hold a version that it did not have, and that is not the user's.

    What is on disk is the user's, unless the attempt `edited` that file. So a node may commit the user's own
    edit, staged or not. `tree` is the workspace's present snapshot.
    """
    if not (saved := read_if_present(os.fsencode(files) + _SUFFIX)):
        return []
    note, changed = msgpack.decode(saved, type=_Note), list[bytes]()
    for prefix, repository in repositories.items():
        before, now = note.held.get(prefix, {}), _held(prefix, repository, note.globs)
        new = {
            path: versions
            for path in before.keys() | now.keys()
            if (versions := _new_versions(before.get(path, _UNTRACKED), now.get(path, _UNTRACKED)))
        }
        if new and repository.is_git:
            inner = trees.at(tree, prefix[:-1]) if prefix else None
            unlike = _unlike_disk(trees, inner.oid if inner else tree, repository, new)
            changed += (prefix + path for path in new if path in unlike or shown(prefix + path) in edited)
    return sorted(changed)


def _held(prefix: bytes, repository: Repository, globs: Sequence[str]) -> _Held:
    if not repository.is_git:
        return {}
    commit = repository.head().commit
    head, index = tree_listing(repository.git, commit) if commit else {}, index_listing(repository.git)
    covered = matching([prefix + path for path in head.keys() | index.keys()], globs)
    return {path: (head.get(path), index.get(path)) for path in (each[len(prefix) :] for each in covered)}


def _new_versions(before: _Versions, now: _Versions) -> set[Entry | None]:
    head, index = now
    # `git add --intent-to-add` stages an empty file, which no commit takes.
    is_placeholder = before == _UNTRACKED and index is not None and index.oid in _EMPTY_BLOBS
    return ({head} if is_placeholder else {head, index}).difference(before)


def _unlike_disk(
    trees: Trees, tree: bytes, repository: Repository, new: Mapping[bytes, set[Entry | None]]
) -> set[bytes]:
    files = Files(trees.objects, repository.root)
    entries = {path: None if is_unreadable(entry := files.entry(path)) else entry for path in new}
    on_disk = CommitMaker(trees, repository, repository.head()).stored(entries, tree)
    for path in filter(files.is_folder, new):
        if commit := repository_at(repository.root + b"/" + path).head().commit:
            on_disk[path] = Entry(GITLINK, bytes.fromhex(commit))
    return {path for path, versions in new.items() if versions != {on_disk[path]}}
