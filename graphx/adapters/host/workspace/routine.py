"""A worktree's files that are saved like any other, but that a run's report need not name."""

from collections.abc import Mapping

from graphx.adapters.host.workspace.disk import key_of
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.trees import Entry, Trees, is_unreadable
from graphx.protocol.workspace import Place


def routine_note(worktree: Place) -> bytes:
    return key_of(f"routine {worktree.root}")


def note_routine(
    trees: Trees, worktree: Place, beside: bytes, files: Files, entries: Mapping[bytes, Entry]
) -> None:
    """Adds to what is noted, for as long as the snapshot `beside` is kept."""
    if entries := {path: entry for path, entry in entries.items() if not is_unreadable(entry)}:
        _, earlier = trees.objects.store.noted(routine_note(worktree)) or (None, None)
        tree = trees.keep(trees.edit(earlier, entries, files.folder_modes(entries)))
        trees.objects.note(routine_note(worktree), (beside, tree))
