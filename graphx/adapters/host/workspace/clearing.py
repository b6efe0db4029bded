"""Taking away what a set-up made before it runs again: many pass over what is there, or fail on it."""

import os
from contextlib import suppress
from itertools import accumulate

from msgspec.structs import replace

from graphx.adapters.host.workspace.checkouts import delete_folder
from graphx.adapters.host.workspace.disk import folders_above, parents, shown
from graphx.adapters.host.workspace.displaced import Backups, backup_note, displaced_note
from graphx.adapters.host.workspace.ignored import IgnoredFiles, outside_tagged_caches, written
from graphx.adapters.host.workspace.patches import patched_files
from graphx.adapters.host.workspace.set_ups import Hidden, only_set_up, untracked_packages
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.trees import Trees
from graphx.protocol.limits import SAVED_IGNORED_BYTES
from graphx.protocol.output import in_build_folder
from graphx.protocol.workspace import STAGING, Clearing, Place


def clear(workspaces: GitWorkspaces, objects: Objects, place: Place, attempt: str, packages: Clearing) -> None:
    """Safe to repeat."""
    trees, worktree = Trees(objects), replace(place, root=place.root.removesuffix(STAGING))
    present, root = workspaces.survey(objects, place), os.fsencode(place.root)
    hidden, record, ignored = Hidden.of(objects, worktree), written(objects, worktree), present.ignored_files()
    files = {
        path: ignored[path]
        for path in record.keys() & ignored.keys() - hidden.copies
        # An agent's version is kept in the worktree. A merge's checkout never has that.
        if only_set_up(record[path].others) and not (record[path].agent and place == worktree)
    }
    installed = (
        set[bytes]() if packages == "none" else untracked_packages(workspaces, trees, place, present.tree)
    )
    copied = installed & folders_above(hidden.copies)
    going = {*files, *(installed - copied)}
    if place == worktree:
        at_risk = _maybe_a_persons(files, hidden.set_up_at) | patched_files(root, installed - copied)
        if any(objects.store.noted(note(attempt)) for note in (backup_note, displaced_note)):
            # A new backup would replace that of an interrupted try.
            going -= {*at_risk, *folders_above(at_risk)}
        else:
            Backups().save(trees, root, at_risk, (), attempt, present.tree)
    for path in going & files.keys():
        os.unlink(root + b"/" + path)
        for folder in sorted(parents(path), key=len, reverse=True):
            with suppress(OSError):
                os.rmdir(root + b"/" + folder)
    for folder in going - files.keys():
        delete_folder(root + b"/" + folder)


def _maybe_a_persons(files: IgnoredFiles, set_up_at: int) -> IgnoredFiles:
    """All that changed after the set-up, and the smallest of the rest, less output and caches."""
    changed = {path: status for path, status in files.items() if status.st_ctime_ns > set_up_at}
    rest = [path for path in outside_tagged_caches(files) if not in_build_folder(shown(path))]
    rest.sort(key=lambda path: files[path].st_size)
    totals = accumulate(files[path].st_size for path in rest)
    fitting = (path for path, total in zip(rest, totals, strict=True) if total <= SAVED_IGNORED_BYTES)
    return changed | {path: files[path] for path in fitting}
