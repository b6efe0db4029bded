"""Files of the user's that an attempt overwrote or deleted, and that neither git nor a revision has.

Two notes in the store belong to an attempt. Its backup has the ignored files as they were before it began, and
goes when it has ended. The other has the files that it displaced, and what came in their place.
"""

import os
import re
import stat
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from graphx.adapters.host.workspace.disk import folders_above, key_of
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.ignored import IgnoredFiles, outside_tagged_caches
from graphx.adapters.host.workspace.stamps import stamp, stamped
from graphx.adapters.host.workspace.trees import Change, Entry, Trees, is_unreadable
from graphx.protocol.limits import SAVED_IGNORED_BYTES

_FOLDER = stat.S_IFDIR | 0o755


def backup_note(attempt: str) -> bytes:
    return key_of(f"backup {attempt}")


def displaced_note(attempt: str) -> bytes:
    return key_of(f"displaced {attempt}")


def note_displaced(
    trees: Trees, attempt: str, beside: bytes, source: bytes, changes: Mapping[bytes, Change]
) -> None:
    """Keep both sides of `changes` for as long as the snapshot `beside`. `source` has their directories."""
    if not changes:
        return trees.objects.store.drop_note(displaced_note(attempt))
    modes = trees.folder_modes(source, changes)
    old = trees.keep(trees.edit(None, {path: each.old for path, each in changes.items()}, modes))
    new = trees.keep(trees.edit(None, {path: each.new for path, each in changes.items()}, modes))
    return trees.objects.note(displaced_note(attempt), (beside, old, new))


class Backups:
    """Backs up the ignored files of one workspace. A file that the last backup has is not read again."""

    def __init__(self) -> None:
        self._last: tuple[bytes, dict[bytes, tuple[int, Entry]]] = (b"", {})

    def save(self, trees: Trees, root: bytes, ignored: IgnoredFiles, globs: Sequence[str]) -> bytes | None:
        """A snapshot of those that match, smallest first and as many as fit."""
        files, known, since = Files(trees.objects, root), self._known(trees), time.time_ns()
        saved: dict[bytes, tuple[int, Entry]] = {}
        room = SAVED_IGNORED_BYTES
        for path in sorted(_matching(ignored, globs), key=lambda path: ignored[path].st_size):
            if (status := files.status(path)) and status.st_size <= room:
                entry = _if_unchanged(known.get(path), status) or files.entry(path)
                if entry and not is_unreadable(entry):
                    saved[path], room = (stamp(status, since), entry), room - status.st_size
        if not saved:
            return None
        modes = {folder: files.folder_mode(folder) or _FOLDER for folder in folders_above(saved)}
        tree = trees.keep(trees.edit(None, {path: entry for path, (_, entry) in saved.items()}, modes))
        self._last = (tree, saved)
        return tree

    def losses(self, trees: Trees, root: bytes, backup: bytes) -> dict[bytes, Change]:
        """The files of a backup that are gone, or have other content."""
        files, known = Files(trees.objects, root), self._known(trees)
        lost: dict[bytes, Change] = {}
        for path, old in trees.files(backup).items():
            status, new = files.status(path), None
            if status and status.st_size <= SAVED_IGNORED_BYTES:
                new = _if_unchanged(known.get(path), status) or files.entry(path)
            if not new or new.oid != old.oid:
                lost[path] = Change(old, None if is_unreadable(new) else new)
        return lost

    def _known(self, trees: Trees) -> Mapping[bytes, tuple[int, Entry]]:
        """Cached hashes are valid only until `gc` removes their snapshot."""
        tree, known = self._last
        return known if tree and trees.objects.has(tree) else {}


def _if_unchanged(known: tuple[int, Entry] | None, status: os.stat_result) -> Entry | None:
    return known[1] if known and known[0] == hash(stamped(status)) else None


def _matching(ignored: IgnoredFiles, globs: Sequence[str]) -> list[bytes]:
    if ignored and list(globs) != ["*"]:
        from pathspec import GitIgnoreSpec

        # The engine reports a glob that is not valid.
        with suppress(ValueError, re.error):
            matches = GitIgnoreSpec.from_lines(globs).match_file
            return [path for path in ignored if matches(os.fsdecode(path))]
    return list(outside_tagged_caches(ignored))
