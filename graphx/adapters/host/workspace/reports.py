"""Reports: untracked files that a verifier left or an agent compiled, which are no part of the work.

`Place.reports` names a snapshot of only those files. Each stays out of a revision until its content changes
or git tracks it.
"""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial

from graphx.adapters.host.workspace.disk import parents, shown
from graphx.adapters.host.workspace.git import fields
from graphx.adapters.host.workspace.repository import Repository
from graphx.adapters.host.workspace.rules import IGNORE_FILE
from graphx.adapters.host.workspace.trees import Change, Entry, Trees, as_file, as_folder
from graphx.protocol.limits import USUAL_FILE_TIME_LAG
from graphx.protocol.workspace import Clues, Place, Traces

# ELF, Mach-O, a universal binary or a Java class, and a static library.
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<arch>\n/", b"!<arch>\n#1/")


class Indexes:
    """What git's indexes say about the paths of a workspace. The innermost repository answers for each."""

    def __init__(self, repositories: Mapping[bytes, Repository]) -> None:
        self._repositories = repositories
        self._tracked = {prefix: cache(each.tracked) for prefix, each in repositories.items()}
        self._modified = cache(self._list_modified)

    def tracks(self, path: bytes) -> bool:
        prefix, rest = self._split(path)
        return rest in self._tracked[prefix]()

    def is_unmodified(self, path: bytes) -> bool:
        """Whether the file on disk is as the index has it, after any filters."""
        prefix, rest = self._split(path)
        return self.tracks(path) and rest not in self._modified(prefix)

    def _split(self, path: bytes) -> tuple[bytes, bytes]:
        prefix = next((each + b"/" for each in parents(path) if each + b"/" in self._repositories), b"")
        return prefix, path[len(prefix) :]

    def _list_modified(self, prefix: bytes) -> set[bytes]:
        return set(fields(self._repositories[prefix].git("ls-files", "-z", "--modified")))


def reports_of(trees: Trees, place: Place) -> dict[bytes, Entry]:
    return trees.files(trees.objects.snapshot(place.reports)) if place.reports else {}


def standing_reports(trees: Trees, place: Place, tree: bytes, indexes: Indexes) -> list[bytes]:
    """The files of `tree` that are still as a verifier left them."""
    return [
        path
        for path, report in reports_of(trees, place).items()
        if (entry := trees.at(tree, path)) and entry.oid == report.oid and not indexes.tracks(path)
    ]


def comparable(trees: Trees, place: Place, old: bytes, new: bytes) -> bytes:
    """`old` without the files that `new` lacks because they have become reports."""
    return trees.without(old, [path for path in reports_of(trees, place) if not trees.at(new, path)])


def sort_traces(
    trees: Trees, place: Place, indexes: Indexes, states: tuple[bytes, bytes, bytes], clues: Clues
) -> Traces:
    """`states` has the run's first tree, and the trees before and after the verifier."""
    base, before, after = states
    changes = _rewritten(trees, place, after, clues) | trees.compare(before, after).files
    reports = {
        path
        for path, (old, _) in changes.items()
        if _is_known_report(clues, shown(path), old, as_file(trees.at(base, path))) and not indexes.tracks(path)
    }
    has_deletions = any(not change.new for path, change in changes.items() if path not in reports)
    renames = trees.renames(before, after) if has_deletions else {}
    moved = {new for old, new in renames.items() if old not in reports}
    new_files = {
        path
        for path, (old, new) in changes.items()
        if not (old or path in moved or path in reports or indexes.tracks(path))
        # To bring back a file that the run deleted is to undo its work.
        and new != trees.at(base, path)
    }
    suffixes = cache(partial(_suffixes_near, trees, before))
    doubtful = {
        path
        for path in new_files
        if clues.unwatched
        or (_suffix(path) in suffixes(path.rpartition(b"/")[0]) and not clues.suggests(shown(path)))
    }
    reports |= new_files - doubtful
    reports = {path for path in reports if path.rpartition(b"/")[2] != IGNORE_FILE}
    left = {path: new for path in reports if (new := changes[path].new)}
    undone = (
        path
        for path in changes.keys() - reports - doubtful
        if _is_undone(trees, indexes, path, as_file(trees.at(base, path)), changes[path])
    )
    return Traces(
        trees.keep(trees.without(before, reports), like=before).hex(),
        trees.keep(trees.without(after, reports), like=after).hex(),
        _with_reports(trees, place, after, left),
        tuple(map(shown, sorted(left))),
        tuple(map(shown, sorted(undone))),
        any(not change.new for path, change in changes.items() if path not in reports),
        tuple(map(shown, sorted(doubtful))),
    )


def sort_by_products(
    trees: Trees, place: Place, indexes: Indexes, states: tuple[bytes, bytes, bytes]
) -> Traces:
    """An agent that runs the tests builds what they build. One that means to add such a file stages it."""
    base, before, after = states
    changes = trees.compare(before, after).files
    moved = {old.oid for old, _ in changes.values() if old}
    left = {
        path: new
        for path, (old, new) in changes.items()
        if new and not (old or new.oid in moved) and stat.S_ISREG(new.mode) and _is_compiled(place, path)
        if not (trees.at(base, path) or indexes.tracks(path))
    }
    rest = trees.keep(trees.without(after, left), like=after)
    return Traces(
        before.hex(), rest.hex(), _with_reports(trees, place, after, left), tuple(map(shown, sorted(left)))
    )


def _is_compiled(place: Place, path: bytes) -> bool:
    with suppress(OSError), open(os.fsencode(place.root) + b"/" + path, "rb") as file:
        return file.read(16).startswith(_COMPILED)
    return False


def _with_reports(trees: Trees, place: Place, tree: bytes, left: Mapping[bytes, Entry]) -> str | None:
    if not left:
        return place.reports
    earlier = trees.objects.snapshot(place.reports) if place.reports else None
    return trees.keep(trees.edit(earlier, left, trees.folder_modes(tree, left))).hex()


def _is_known_report(clues: Clues, name: str, old: Entry | None, base: Entry | None) -> bool:
    """A file that the run's own nodes wrote is part of the work, unless two things speak against that."""
    if name in clues.doubtful:
        return True
    if name in clues.remembered:
        is_leftover = old == base and not (clues.unwatched and old is None)
        return is_leftover or name in clues.changed or clues.suggests(name)
    return name in clues.changed and clues.suggests(name)


def _suffix(path: bytes) -> bytes:
    return os.path.splitext(path)[1]


def _suffixes_near(trees: Trees, tree: bytes, folder: bytes) -> set[bytes]:
    """The kinds of file in a folder or, if it is new, in the nearest one above it."""
    while folder and not as_folder(trees.at(tree, folder)):
        folder = folder.rpartition(b"/")[0]
    inner = trees.at(tree, folder) if folder else None
    return {_suffix(name) for name in trees.entries(inner.oid if inner else tree)} - {b""}


def _rewritten(trees: Trees, place: Place, tree: bytes, clues: Clues) -> dict[bytes, Change]:
    """The doubtful files that were written again, perhaps with the same content."""
    found: dict[bytes, Change] = {}
    since = clues.since - USUAL_FILE_TIME_LAG
    for path in map(os.fsencode, clues.doubtful):
        with suppress(OSError):
            is_recent = os.lstat(os.fsencode(place.root) + b"/" + path).st_mtime >= since
            if is_recent and (entry := as_file(trees.at(tree, path))):
                found[path] = Change(entry, entry)
    return found


def _is_undone(trees: Trees, indexes: Indexes, path: bytes, base: Entry | None, change: Change) -> bool:
    old, new = change
    if not new:
        return old != base
    if old and _differ_only_in_spacing(trees, old, new):
        return False
    return (base is not None and new.oid == base.oid) or indexes.is_unmodified(path)


def _differ_only_in_spacing(trees: Trees, old: Entry, new: Entry) -> bool:
    if not (stat.S_ISREG(old.mode) and stat.S_ISREG(new.mode)) or (old.mode ^ new.mode) & stat.S_IXUSR:
        return False
    was, now = (b"".join(trees.objects.read(entry.oid).split()) for entry in (old, new))
    return was == now
