"""Files of the user's that an attempt overwrote or deleted, and that neither git nor a revision has.

Two notes in the store belong to an attempt. Its backup has the ignored files as they were before it began, and
goes when it has ended. The other has the files that it displaced, and what came in their place. Both hold the
smallest files themselves, and name plain copies of the rest.
"""

import math
import os
import re
import shutil
import stat
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from graphx.adapters.host.workspace.copies import UNSAVED, Copies, is_copy, is_unsaved, is_untouched
from graphx.adapters.host.workspace.dependencies import identity_of
from graphx.adapters.host.workspace.disk import folders_above, key_of, matching, may, shown
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.ignored import IgnoredFiles, outside_tagged_caches
from graphx.adapters.host.workspace.stamps import stamp, stamped
from graphx.adapters.host.workspace.store import SnapshotStore
from graphx.adapters.host.workspace.trees import Change, Entry, Trees, is_unreadable
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import COPIED_IGNORED_BYTES, HASHED_IGNORED_BYTES, MB, SPARE_DISK_BYTES
from graphx.protocol.workspace import describe_paths

_FOLDER = stat.S_IFDIR | 0o755
# The globs of a check in the user's checkout.
ALL = ("*",)
# Stands in a backup for the rest of a dependency folder, so that its loss is named.
_PACKAGES = b"/(installed packages, which were not saved)"
_NAMED = 5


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
    """Backs up the ignored files of one workspace. A file that the last backup hashed is not read again."""

    def __init__(self) -> None:
        self._last: tuple[bytes, dict[bytes, tuple[int, Entry]]] = (b"", {})

    def save(
        self,
        trees: Trees,
        root: bytes,
        ignored: IgnoredFiles,
        globs: tuple[str, ...],
        attempt: str,
        beside: bytes,
        dependencies: Iterable[bytes] = (),
        fix: str = "",
    ) -> None:
        """Save the files that match, or all with no `globs`, for as long as the snapshot `beside`, or raise."""
        objects, since = trees.objects, time.time_ns()
        files, copies = Files(objects, root), Copies(objects.store, attempt)
        # An attempt that never started is backed up again.
        objects.store.drop_note(displaced_note(attempt))
        drop_backup(trees, attempt)
        at_risk = _at_risk(ignored, globs)
        small, large = _by_size(files, (path for path in at_risk if _is_readable(root, path, ignored[path])))
        # A new link changes a file's stamp, which `protect` would take for the node's doing.
        unreadable = {} if globs and globs != ALL else _unreadable(root, ignored, at_risk)
        hashed = self._hash(trees, files, small, since)
        entries = {path: entry for path, (_, entry) in hashed.items()}
        if large or unreadable:
            _require_room(objects.store, root, large, globs, fix)
            copies.keep_beside(objects, beside)
            entries |= copies.make(root, large, since) | _linked(copies, root, unreadable, since)
        entries |= {folder + _PACKAGES: Entry(UNSAVED, identity_of(root, folder)) for folder in dependencies}
        if entries:
            modes = {folder: files.folder_mode(folder) or _FOLDER for folder in folders_above(entries)}
            tree = trees.keep(trees.edit(None, entries, modes))
            objects.note(backup_note(attempt), (beside, tree))
            self._last = (tree, hashed)

    def put_aside(
        self, trees: Trees, root: bytes, attempt: str, beside: bytes, *, may_grow: bool = False
    ) -> None:
        """Keep the files of an attempt's backup that are gone, or have other content.

        With `may_grow`, a file that was only added to is not among them.
        """
        objects = trees.objects
        if not (noted := objects.store.noted(backup_note(attempt))):
            return
        files, known, backup = Files(objects, root), self._known(trees), trees.files(noted[1])
        copied = {path: old for path, old in backup.items() if is_copy(old)}
        lost = _lost_copies(files, copied)
        for path in backup.keys() - copied.keys():
            status, new = files.status(path), None
            if is_unsaved(old := backup[path]):
                if identity_of(root, path.removesuffix(_PACKAGES)) != old.oid:
                    lost[path] = Change(old, None)
                continue
            if status and status.st_size <= HASHED_IGNORED_BYTES:
                new = _if_unchanged(known.get(path), status) or files.entry(path)
            if not new or is_unreadable(new):
                lost[path] = Change(old, None)
            elif new.oid != old.oid and not (
                may_grow and objects.read(new.oid).startswith(objects.read(old.oid))
            ):
                lost[path] = Change(old, new)
        if copied:
            Copies(objects.store, attempt).keep_beside(objects, beside)
        note_displaced(trees, attempt, beside, noted[1], lost)

    def _hash(
        self, trees: Trees, files: Files, small: IgnoredFiles, since: int
    ) -> dict[bytes, tuple[int, Entry]]:
        known = self._known(trees)
        return {
            path: (stamp(status, since), entry)
            for path, status in small.items()
            if (entry := _if_unchanged(known.get(path), status) or files.entry(path))
            and not is_unreadable(entry)
        }

    def _known(self, trees: Trees) -> Mapping[bytes, tuple[int, Entry]]:
        """Cached hashes are valid only until `gc` removes their snapshot."""
        tree, known = self._last
        return known if tree and trees.objects.has(tree) else {}


def unlike_backup(trees: Trees, root: bytes, attempt: str, paths: Iterable[bytes]) -> list[bytes]:
    """Those of `paths` that an attempt's backup lacks, or has with other bytes or another mode."""
    noted, files = trees.objects.store.noted(backup_note(attempt)), Files(trees.objects, root)
    backup = trees.files(noted[1]) if noted else {}
    return [path for path in paths if path not in backup or not _is_as_saved(files, path, backup[path])]


def _is_as_saved(files: Files, path: bytes, saved: Entry) -> bool:
    if not (status := files.status(path)):
        return False
    if is_copy(saved):
        return status.st_mode & 0o777 == saved.mode & 0o777 and files.equals_copy(path, saved)
    return status.st_size <= HASHED_IGNORED_BYTES and files.entry(path) == saved


def drop_backup(trees: Trees, attempt: str) -> None:
    """Only the copies of what the attempt displaced stay."""
    store = trees.objects.store
    store.drop_note(backup_note(attempt))
    if (copies := Copies(store, attempt)).exist():
        displaced = store.noted(displaced_note(attempt))
        copies.drop(sparing=trees.files(displaced[1]).values() if displaced else ())


def _if_unchanged(known: tuple[int, Entry] | None, status: os.stat_result) -> Entry | None:
    return known[1] if known and known[0] == hash(stamped(status)) else None


def _at_risk(ignored: IgnoredFiles, globs: Sequence[str]) -> list[bytes]:
    if globs == ALL:
        return list(outside_tagged_caches(ignored))
    return matching(ignored, globs) if globs else list(ignored)


def _is_readable(root: bytes, path: bytes, status: os.stat_result) -> bool:
    return not stat.S_ISREG(status.st_mode) or may(os.R_OK, root + b"/" + path)


def _unreadable(root: bytes, ignored: IgnoredFiles, paths: Iterable[bytes]) -> IgnoredFiles:
    """The files that cannot be read, but can be deleted or written."""
    return {
        path: ignored[path]
        for path in paths
        if not _is_readable(root, path, ignored[path])
        and any(may(os.W_OK, root + b"/" + each) for each in (path, os.path.dirname(path)))
    }


def _linked(copies: Copies, root: bytes, unreadable: IgnoredFiles, since: int) -> dict[bytes, Entry]:
    # A link is no guard against a write to the file itself.
    failed = [path for path in unreadable if may(os.W_OK, root + b"/" + path)]
    if not failed:
        try:
            return copies.make(root, unreadable, since) if unreadable else {}
        except OSError:
            failed = list(unreadable)
    raise GraphXError(
        "too_large_to_save",
        f"it was not started, as it could destroy {describe_paths([shown(path) for path in failed])} "
        f"in {shown(root)}, which GraphX can neither read nor keep by a hard link",
        "make that readable, or move it out of the workspace",
    )


def _by_size(files: Files, paths: Iterable[bytes]) -> tuple[IgnoredFiles, IgnoredFiles]:
    """The links and the smallest files, as many as are worth hashing, and the other files."""
    present = {path: status for path in paths if (status := files.status(path))}
    small: IgnoredFiles = {}
    large: IgnoredFiles = {}
    total = 0
    for path, status in sorted(present.items(), key=lambda each: each[1].st_size):
        total += status.st_size
        (large if total > HASHED_IGNORED_BYTES and stat.S_ISREG(status.st_mode) else small)[path] = status
    return small, large


def _lost_copies(files: Files, copied: Mapping[bytes, Entry]) -> dict[bytes, Change]:
    """What came in a copy's place is saved too if it is small. Only then can the copy replace it later."""
    lost = [
        path
        for path, copy in copied.items()
        if not ((status := files.status(path)) and is_untouched(copy, path, status))
        and not files.equals_copy(path, copy)
    ]
    new = {path: entry for path in _by_size(files, lost)[0] if not is_unreadable(entry := files.entry(path))}
    return {path: Change(copied[path], new.get(path)) for path in lost}


def _require_room(
    store: SnapshotStore, root: bytes, large: IgnoredFiles, globs: Sequence[str], fix: str
) -> None:
    size = sum(status.st_size for status in large.values())
    free = shutil.disk_usage(store.folder).free
    if not large or size <= min(COPIED_IGNORED_BYTES, free - SPARE_DISK_BYTES):
        return
    tops = Counter[bytes]()
    for path, status in large.items():
        tops[_top(path)] += status.st_size
    # A folder is named with its largest file. `large` is in order of size.
    largest = {_top(path): path for path in large}
    names = ", ".join(
        f"{shown(top)} ({_megabytes(total)}{'' if largest[top] == top else f', such as {shown(largest[top])}'})"
        for top, total in tops.most_common(_NAMED)
    )
    fixes = ["move them out of the workspace", *filter(None, [fix])]
    if size > COPIED_IGNORED_BYTES:
        why = f"the limit is {_megabytes(COPIED_IGNORED_BYTES)}"
    else:
        why = f"{shown(store.folder)} has only {_megabytes(free)} free"
        fixes.insert(0, "free some space")
    if globs == ALL:
        fixes.append("put a file named CACHEDIR.TAG in each folder that you can afford to lose")
    elif globs:
        fixes.append("take them out of `protect`")
    raise GraphXError(
        "too_large_to_save",
        f"it was not started, as {_megabytes(size)} of ignored files in {shown(root)} must be saved first, "
        f"and {why}. The largest are {names}",
        ", or ".join(fixes),
    )


def _top(path: bytes) -> bytes:
    """Its first name, with a slash if that is a folder's, after any that only lead out of the workspace."""
    rest = re.sub(rb"^(?:\.\./)*", b"", path)
    return path.removesuffix(rest.partition(b"/")[2])


def _megabytes(size: int) -> str:
    return f"{math.ceil(size / MB):,} MB"
