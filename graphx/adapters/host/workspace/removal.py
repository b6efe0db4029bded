"""What must be saved before a worktree is removed, and what keeps it from being removed at all."""

import filecmp
import os
import stat

from graphx.adapters.host.workspace.checkouts import holds_git_work
from graphx.adapters.host.workspace.disk import folders_above, shown
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.ignored import IgnoredFiles, outside_tagged_caches, removal_note, written
from graphx.adapters.host.workspace.reports import reports_of
from graphx.adapters.host.workspace.routine import note_routine
from graphx.adapters.host.workspace.set_ups import Hidden, only_set_up
from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.trees import Trees
from graphx.protocol.limits import MB, SAVED_IGNORED_BYTES
from graphx.protocol.output import FROM_A_TEST_TOOL, LIKE_A_REPORT, in_build_folder
from graphx.protocol.workspace import Place


class Removal:
    """A worktree that is about to go. `ignored` has its ignored files."""

    def __init__(self, objects: Objects, worktree: Place, ignored: IgnoredFiles) -> None:
        self._objects, self._worktree = objects, worktree
        self._root = root = os.fsencode(worktree.root) + b"/"
        # Verifiers and people write here too, so all is saved but what is known to be a cache or a copy.
        self._by_nodes = by_nodes = written(objects, worktree)
        ignored = outside_tagged_caches(ignored)
        self._ignored_folders = folders_above(ignored)
        self._unsaved = {
            path: status
            for path, status in ignored.items()
            if path in by_nodes or not _is_copy(root + path, os.fsencode(worktree.origin) + b"/" + path)
        }

    def obstacle(self) -> str | None:
        if sum(status.st_size for status in self._unsaved.values()) > SAVED_IGNORED_BYTES:
            return f"its ignored files are too large to save, at over {SAVED_IGNORED_BYTES // MB} MB"
        for path, status in self._unsaved.items():
            if stat.S_ISDIR(status.st_mode) or not (
                stat.S_ISLNK(status.st_mode) or os.access(self._root + path, os.R_OK)
            ):
                return f"{shown(path)} cannot be read, so it cannot be saved"
        if holds_git_work(self._worktree, self._ignored_folders):
            return "it has a stash, or commits that are nowhere else"
        return None

    def save(self, beside: bytes) -> None:
        """Keep the ignored files and the reports for as long as the snapshot `beside`, which has the rest."""
        files, trees = Files(self._objects, self._root[:-1]), Trees(self._objects)
        # What passed for a verifier's report may have been a person's file.
        reports = reports_of(trees, self._worktree)
        paths = [*self._unsaved, *reports]
        if entries := {path: entry for path in paths if (entry := files.entry(path))}:
            tree = trees.keep(trees.edit(None, entries, files.folder_modes(entries)))
            self._objects.note(removal_note(self._worktree), (beside, tree))
            set_up_at = Hidden.of(self._objects, self._worktree).set_up_at
            routine = {
                path: entry
                for path, entry in entries.items()
                if FROM_A_TEST_TOOL.search(shown(path))
                or (
                    reports.get(path) == entry
                    and LIKE_A_REPORT.search(shown(path))
                    and not path.endswith(b".out")
                )
                or self._is_set_ups_output(path, set_up_at)
            }
            note_routine(trees, self._worktree, beside, files, routine)

    def _is_set_ups_output(self, path: bytes, set_up_at: int) -> bool:
        writers, status = self._by_nodes.get(path), self._unsaved.get(path)
        if not (writers and status and in_build_folder(shown(path))):
            return False
        return only_set_up(writers.others) and not writers.agent and status.st_ctime_ns <= set_up_at


def _is_copy(path: bytes, original: bytes) -> bool:
    # A copied link may have been pointed at the worktree.
    if os.path.islink(path):
        return os.path.islink(original)
    try:
        return filecmp.cmp(path, original)
    except OSError:
        return False
