"""Hand edits in dependency folders: those that a worktree's agents made, and those that the user has.

The files are listed before an agent's attempt and compared after each turn, since a later install would hide
who wrote what. What the agents edited adds up to a record in the store, and no merge's checks get those edits.
The rest of what they wrote in `node_modules` only looks installed, and adds up to a second record.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from msgspec import msgpack

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.dependencies import (
    UNKNOWN_FILE,
    edited_by_hand,
    files_in,
    is_marker,
    patched_on_install,
    written_apart,
)
from graphx.adapters.host.workspace.disk import key_of, read_if_present
from graphx.adapters.host.workspace.store import Objects
from graphx.protocol.workspace import Place

type Stamps = dict[bytes, int]
_GONE = 0


def patched_files(root: bytes, folders: Iterable[bytes]) -> dict[bytes, os.stat_result]:
    """The files that may hold somebody's hand edit. In doubt a file counts."""
    found: dict[bytes, os.stat_result] = {}
    for folder in folders:
        files = files_in(root, folder)
        edited = [*edited_by_hand(root, folder, files), *written_apart(files)]
        found |= {path: files[path] for path in edited if path in files}
    return found


class Listing:
    """The files of dependency folders under `root` as an attempt found them, kept in the file `note`."""

    def __init__(self, root: bytes, note: bytes) -> None:
        self._root, self._note = root, note

    def begin(self, folders: Iterable[bytes]) -> None:
        if not self.has_begun():
            listed = {folder: _stamps(files_in(self._root, folder)) for folder in folders}
            os.makedirs(os.path.dirname(self._note), 0o700, exist_ok=True)
            write_durably(self._note, msgpack.encode(listed))

    def has_begun(self) -> bool:
        return os.path.exists(self._note)

    def read(self) -> dict[bytes, Stamps]:
        saved = read_if_present(self._note)
        return msgpack.decode(saved, type=dict[bytes, Stamps]) if saved else {}

    def edits(self, folder: bytes, before: Stamps) -> tuple[Stamps, Stamps, float]:
        """The hand edits in a folder since then, all its changes, and when anyone last wrote a file there."""
        now = files_in(self._root, folder)
        changed = {path: status for path, status in now.items() if _stamp(status) != before.get(path)}
        touched = changed | dict.fromkeys(before.keys() - now.keys())
        by_hand = edited_by_hand(self._root, folder, touched) if touched else []
        changed_at = max((status.st_ctime for status in changed.values()), default=0.0)
        stamps = {path: _stamp(status) for path, status in touched.items()}
        return {path: _stamp(now.get(path)) for path in by_hand}, stamps, changed_at

    def end(self) -> None:
        with suppress(OSError):
            os.unlink(self._note)


class PatchWatch(Listing):
    """The dependency folders of a worktree during one agent's attempt, whose own files begin with `files`."""

    def __init__(self, worktree: Place, files: str) -> None:
        super().__init__(os.fsencode(worktree.root), os.fsencode(files) + b".dependencies")
        self._worktree = worktree

    def record(self, objects: Objects, folders: Iterable[bytes]) -> tuple[list[bytes], bool]:
        """Add to the worktree's records. Returns the attempt's hand edits, and whether it installed."""
        listed, edits, installed = self.read(), dict[bytes, int](), dict[bytes, int]()
        for folder in folders if self.has_begun() else ():
            by_hand, changes, _ = self.edits(folder, listed.get(folder, {}))
            edits |= by_hand
            if os.path.basename(folder) == b"node_modules":
                others = (path for path in changes.keys() - by_hand.keys() if not is_marker(path))
                installed |= {path: changes[path] for path in others}
        for record, stamps in ((patches_record, edits), (installs_record, installed)):
            if stamps:
                file = record(objects, self._worktree)
                write_durably(file, msgpack.encode(_recorded(file) | stamps))
        return sorted(edits), bool(installed)


def patches_record(objects: Objects, worktree: Place) -> bytes:
    return objects.store.folder + b"/checkouts/" + key_of(worktree.root) + b".patched"


def installs_record(objects: Objects, worktree: Place) -> bytes:
    return patches_record(objects, worktree) + b".installed"


def installed_by_agents(objects: Objects, worktree: Place) -> set[bytes]:
    """The files in `node_modules` that are as an install in an agent's turn seems to have left them."""
    root, record = os.fsencode(worktree.root) + b"/", _recorded(installs_record(objects, worktree))
    return {path for path, stamp in record.items() if stamp == stamp_at(root + path)}


def patched_by_agents(objects: Objects, worktree: Place, folders: Iterable[bytes]) -> list[bytes]:
    """The files that agents edited, added or deleted by hand, unless an install has since put that right."""
    root, record = os.fsencode(worktree.root), _recorded(patches_record(objects, worktree))
    standing: set[bytes] = set()
    for folder in folders if record else ():
        if recorded := [path for path in record if path.startswith(folder + b"/")]:
            files = files_in(root, folder)
            as_left = {path for path in recorded if record[path] == _stamp(files.get(path))}
            # An agent may have made a patch of its edit in a later turn.
            is_as_patched = patched_on_install(root, folder).get
            standing.update(
                path for path in as_left if not (is_as_patched(path) or path.endswith(UNKNOWN_FILE))
            )
            standing.update(set(edited_by_hand(root, folder, files)).intersection(recorded))
    return sorted(standing)


def _recorded(file: bytes) -> Stamps:
    saved = read_if_present(file)
    return msgpack.decode(saved, type=Stamps) if saved else {}


def stamp_at(path: bytes) -> int:
    return _stamp(os.lstat(path) if os.path.lexists(path) else None)


def _stamps(files: dict[bytes, os.stat_result]) -> Stamps:
    return {path: _stamp(status) for path, status in files.items()}


def _stamp(status: os.stat_result | None) -> int:
    """Without the time of the last change, which moves whenever pnpm or uv links the file elsewhere."""
    return hash((status.st_mtime_ns, status.st_size, status.st_ino)) if status else _GONE
