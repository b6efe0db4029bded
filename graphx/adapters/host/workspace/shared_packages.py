"""Agents' hand edits of the user's own installed packages, which every worktree shares through PATH.

GraphX has no copy of these to check with or to put back. So the edits go into one record for the checkout, and
no verifier starts while one of them stands. Paths here are from the top of the file system, without its slash.
"""

import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from glob import glob

from msgspec import msgpack

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.dependencies import UNKNOWN_FILE, patched_on_install
from graphx.adapters.host.workspace.disk import locked, may, read_if_present, shown
from graphx.adapters.host.workspace.patches import Listing, Stamps, stamp_at
from graphx.adapters.host.workspace.site_hook import is_within
from graphx.adapters.host.workspace.store import SnapshotStore
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import AgentTask
from graphx.protocol.workspace import describe_paths

# A package may add data to its own folder as it runs, so a new file counts only if it can be loaded or run.
_CODE = re.compile(rb"\.(?:pyi?|pth|[cm]?[jt]s|so|node)$|/package\.json$|/\.?bin/[^/]+$")
# An install that is under way looks like a hand edit. It is taken to be over once nothing changes this long.
_QUIET_SECONDS, _WAITS = 1.0, 60


def may_write(task: AgentTask, folder: str) -> bool:
    """Whether an agent can write to a folder outside its own workspace."""
    is_widened = task.options.get("writableRoots") or task.options.get("sandbox") == "danger-full-access"
    if task.provider != "codex" or is_widened:
        return True
    return any(is_within(folder, os.path.realpath(each)) for each in ("/tmp", tempfile.gettempdir()))


def active_folders(variables: Mapping[str, str]) -> Iterator[str]:
    """The Python environments and `node_modules` that an environment leads to, and the user site's base."""
    if home := variables.get("HOME"):
        yield f"{home}/.local"
        yield from (f"{home}/{it}" for it in glob("Library/Python/*", root_dir=home))
    yield from filter(os.path.isabs, [variables.get("PYTHONUSERBASE", "")])
    for name in ("PATH", "NODE_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"):
        for entry in filter(os.path.isabs, variables.get(name, "").split(os.pathsep)):
            folder = re.sub(r"/\.?bin$", "", os.path.normpath(entry))
            # GraphX's own venv may be on PATH just to start it. It is the project's too only if it is active.
            if name == "PATH" and folder == sys.prefix:
                continue
            if folder.endswith("/node_modules") or os.path.isfile(folder + "/pyvenv.cfg") or _is_conda(folder):
                yield folder


def conda_folders(checkout: str) -> Iterator[str]:
    """Where `conda create --prefix` and pixi put a project's environments."""
    names = (*os.listdir(checkout), *glob(".pixi/envs/*", root_dir=checkout))
    return filter(_is_conda, (f"{checkout}/{name}" for name in names))


def _is_conda(folder: str) -> bool:
    """One that the user cannot write, such as a shared /opt/conda, need not be watched."""
    return may(os.W_OK, os.fsencode(folder) + b"/conda-meta")


class SharedWatch:
    """The user's dependency folders during one agent's attempt, whose own files begin with `files`."""

    def __init__(self, files: str) -> None:
        self._listing = Listing(b"", os.fsencode(files) + b".shared")

    def begin(self, folders: Iterable[str]) -> None:
        if paths := {os.fsencode(folder)[1:] for folder in folders}:
            self._listing.begin(paths)

    def edits(self, is_tracked: Callable[[bytes], bool]) -> dict[bytes, Stamps]:
        """By folder."""
        return {
            folder: edits
            for folder, before in self._listing.read().items()
            if (edits := self._settled_edits(folder, before, is_tracked))
        }

    def _settled_edits(self, folder: bytes, before: Stamps, is_tracked: Callable[[bytes], bool]) -> Stamps:
        edits: Stamps = {}
        for _ in range(_WAITS):
            by_hand, _, changed_at = self._listing.edits(folder, before)
            edits = {
                path: stamp
                for path, stamp in by_hand.items()
                if (path in before or _CODE.search(path))
                and not (path.endswith(UNKNOWN_FILE) or is_tracked(b"/" + path))
            }
            if not edits or time.time() - changed_at >= _QUIET_SECONDS:
                break
            time.sleep(_QUIET_SECONDS)
        return edits

    def end(self) -> None:
        self._listing.end()


class SharedEdits:
    """The record of one checkout."""

    def __init__(self, store: SnapshotStore) -> None:
        self._file = store.folder + b"/edited-packages"

    def add(self, edits: Mapping[bytes, Stamps]) -> None:
        with locked(self._file + b".lock"):
            record = self._standing()
            record |= {folder: record.get(folder, {}) | stamps for folder, stamps in edits.items()}
            write_durably(self._file, msgpack.encode(record))

    def refusal(self) -> GraphXError | None:
        if not (standing := self._standing()):
            return None
        files = describe_paths(sorted(shown(b"/" + path) for each in standing.values() for path in each))
        installs = sorted({_reinstall(folder) for folder in standing})
        return GraphXError(
            "edited_dependency",
            f"while an agent worked, your installed packages were changed by hand: {files}. "
            "No commit has that change, so no check can count while it stands",
            f"delete the files that were added, and get the others back with {' and '.join(installs)}; "
            f"or, to keep the change as your own, delete {shown(self._file)}",
        )

    def _standing(self) -> dict[bytes, Stamps]:
        """The edits that are still as they were left, and that have not been made into a patch since."""
        saved, standing = read_if_present(self._file), dict[bytes, Stamps]()
        for folder, stamps in (msgpack.decode(saved, type=dict[bytes, Stamps]) if saved else {}).items():
            is_as_patched = patched_on_install(b"", folder).get
            left = {
                path: stamp
                for path, stamp in stamps.items()
                if stamp == stamp_at(b"/" + path) and not is_as_patched(path)
            }
            if left and os.path.isdir(b"/" + folder):
                standing[folder] = left
        return standing


def _reinstall(folder: bytes) -> str:
    if folder.endswith(b"/node_modules"):
        return f"`npm ci` or its like in /{shown(os.path.dirname(folder))}"
    if _is_conda("/" + os.fsdecode(folder)):
        return f"`conda install --force-reinstall PACKAGE`, or pip if that installed it, in /{shown(folder)}"
    return f"`pip install --force-reinstall --no-deps PACKAGE==VERSION` or its like in /{shown(folder)}"
