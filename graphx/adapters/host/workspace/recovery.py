"""Bringing back files that were put aside, without overwriting anything."""

import os
import stat
from collections.abc import Iterable, Mapping
from itertools import count

from graphx.adapters.host.workspace.beyond import is_beyond
from graphx.adapters.host.workspace.copies import is_copy, is_unsaved
from graphx.adapters.host.workspace.disk import parents, shown
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.rules import Ignored, Rules
from graphx.adapters.host.workspace.threeway import FileMerger
from graphx.adapters.host.workspace.trees import UNREADABLE, Change, Difference, Entry, Trees, is_unreadable
from graphx.protocol.limits import HASHED_IGNORED_BYTES
from graphx.protocol.put_aside import Recovered

_SUFFIX = b".recovered"


def put_aside(trees: Trees, saved: bytes, restored: bytes | None) -> dict[bytes, Change]:
    """The files of `saved` that `restored` does not have. Nobody needs a deletion back."""
    changes = trees.compare(restored, saved).files
    return {path: each for path, each in sorted(changes.items()) if each.new and not is_unreadable(each.new)}


def bring_back(trees: Trees, rules: Rules, saved: bytes, restored: bytes | None) -> Recovered:
    root, is_ignored = rules.root, Ignored(rules)
    files, merge = Files(trees.objects, root), FileMerger(trees.objects, trees.objects)
    wanted = {
        path: each for path, each in put_aside(trees, saved, restored).items() if not is_unsaved(each.new)
    }
    writes: dict[bytes, Change] = {}
    beside: dict[bytes, bytes] = {}
    for path, (base, aside) in wanted.items():
        now = _present(files, path, aside)
        entry, clean = merge(base or _if_extended(trees, now, aside), now, aside)
        if _in_the_way(files, path) is None or (now and clean):
            if entry != now:
                writes[path] = Change(now, entry)
            continue
        name = _free_name(files, path, aside, wanted)
        if is_beyond(path) or is_ignored(name) or not is_ignored(path):
            beside[path], writes[name] = name, Change(None, aside)
        else:
            beside[path] = _put_in_private(trees, path, aside)
    modes = trees.folder_modes(saved, writes)
    folders = {path: Change(None, Entry(mode, b"")) for path, mode in modes.items() if not files.status(path)}
    files.apply(Difference(writes, folders))
    _complete_repositories(files, root, writes)
    return Recovered(
        shown(root),
        tuple(shown(path) for path in wanted if path not in beside),
        {shown(path): shown(name) for path, name in beside.items()},
    )


def _complete_repositories(files: Files, root: bytes, written: Iterable[bytes]) -> None:
    """A snapshot has no empty folder, and without these two git sees no repository."""
    for git in (path.removesuffix(b"HEAD") for path in written if path.endswith(b"/HEAD")):
        if b"/.git/" in git and files.status(git + b"config"):
            for name in (b"objects", b"refs"):
                os.makedirs(root + b"/" + git + name, exist_ok=True)


def _put_in_private(trees: Trees, path: bytes, entry: Entry | None) -> bytes:
    """For an ignored file, which may hold a secret that `git add` must not find. Returns its full path."""
    folder = trees.objects.store.folder + b"/recovered"
    os.makedirs(folder, 0o700, exist_ok=True)
    files = Files(trees.objects, folder)
    name = _free_name(files, path, entry, {})
    os.makedirs(os.path.dirname(folder + b"/" + name), 0o700, exist_ok=True)
    files.apply(Difference({name: Change(None, entry)}, {}))
    return folder + b"/" + name


def _present(files: Files, path: bytes, aside: Entry | None) -> Entry | None:
    """What is at `path` now, in a form that can be compared with the file that was put aside."""
    if aside and is_copy(aside) and (status := files.status(path)):
        if files.equals_copy(path, aside):
            return aside
        if status.st_size > HASHED_IGNORED_BYTES:
            # No snapshot has it, so it must stay whatever it holds.
            return Entry(UNREADABLE, b"")
    return files.entry(path)


def _if_extended(trees: Trees, now: Entry | None, aside: Entry | None) -> Entry | None:
    """A saved file that only adds lines at the end of the present one can take its place with nothing lost."""
    if not (now and aside and stat.S_ISREG(now.mode) and now.mode == aside.mode):
        return None
    present = trees.objects.read(now.oid)
    return now if present.endswith(b"\n") and trees.objects.read(aside.oid).startswith(present) else None


def _in_the_way(files: Files, path: bytes) -> bytes | None:
    """Whatever is at `path`, or else a file or link where one of its directories should be."""
    if files.status(path):
        return path
    return next((each for each in parents(path) if files.status(each) and not files.is_folder(each)), None)


def _free_name(files: Files, path: bytes, entry: Entry | None, taken: Mapping[bytes, Change]) -> bytes:
    """A name beside what is in the way. One that has this very file already will do."""
    stem = _in_the_way(files, path) or path
    names = (stem + _SUFFIX + (b"-%d" % n if n > 1 else b"") + path[len(stem) :] for n in count(1))
    return next(
        name
        for name in names
        if name not in taken and (not _in_the_way(files, name) or _present(files, name, entry) == entry)
    )
