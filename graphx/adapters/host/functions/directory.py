"""Keeps the relative paths and subprocesses of a function in a worktree out of the user's checkout.

A process has one working directory, but on Linux a thread can leave it, and what that thread starts follows.
Sync code gets such a thread. The event loop is shared and cannot move, nor can any thread on macOS or in a
container that forbids `unshare`. There, an audit hook refuses whatever would go by the process's directory.
Everywhere, it refuses a full path that would change the checkout, as `Path(__file__).parent` may give.
"""

import os
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path
from traceback import walk_stack
from typing import TYPE_CHECKING, Any, NamedTuple

from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import Job

if TYPE_CHECKING:
    from graphx.adapters.host.workspace.twins import Twins


class _Use(NamedTuple):
    """Where an audit event has a path among its arguments, and the descriptor that the path may start from."""

    path: int
    descriptor: int | None = None
    writes: bool = True


_USES = {
    "open": [_Use(0)],
    "os.listdir": [_Use(0, writes=False)],
    "os.scandir": [_Use(0, writes=False)],
    "os.chmod": [_Use(0, 2)],
    "os.chown": [_Use(0, 3)],
    "os.link": [_Use(0, 2, writes=False), _Use(1, 3)],
    "os.mkdir": [_Use(0, 2)],
    "os.remove": [_Use(0, 1)],
    "os.rename": [_Use(0, 2), _Use(1, 3)],
    "os.rmdir": [_Use(0, 1)],
    "os.symlink": [_Use(1, 2)],
    "os.truncate": [_Use(0)],
    "os.utime": [_Use(0, 3)],
    "shutil.rmtree": [_Use(0, 1)],
    "sqlite3.connect": [_Use(0)],
    "subprocess.Popen": [_Use(2)],
    "os.system": [],
}
# Imports cache their bytecode beside the source, and `Context.changes` has git look at the checkout.
_TRUSTED = ("importlib._bootstrap", "graphx.adapters.host.workspace.")
# These start processes only to ask about the machine, for which any directory will do.
_ASK_THE_MACHINE = ("platform", "ctypes.util", "uuid")

_watched = ContextVar["Directory | None"]("graphx_directory", default=None)


class Directory:
    """The working directory of one call of a function."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._shared = _current()
        self._moved: threading.Thread | None = None
        # Kept, since the function may catch it and go on without the file.
        self.refusal: GraphXError | None = None

    def enter(self) -> None:
        """For the rest of this thread's life, and for the tasks that it starts."""
        _install_hook()
        _watched.set(self)
        if sys.platform == "linux":
            with suppress(OSError):
                os.unshare(os.CLONE_FS)
                os.chdir(self._job.directory)
                self._moved = threading.current_thread()

    @contextmanager
    def left(self) -> Generator[None]:
        """For starting a thread that other nodes share, which must neither begin here nor follow us back."""
        if not self._moved:
            yield
            return
        os.unshare(os.CLONE_FS)
        os.chdir(self._shared)
        try:
            yield
        finally:
            os.unshare(os.CLONE_FS)
            os.chdir(self._job.directory)

    def check(self, event: str, arguments: tuple[Any, ...]) -> None:
        problem = self._edit(event, arguments) if self._is_in_place() else self._stray(event, arguments)
        if problem:
            fix = "build paths from `context.directory`, and give it to a subprocess as `cwd`"
            self.refusal = self.refusal or GraphXError("outside_worktree", f"the function {problem}", fix)
            raise self.refusal

    def _edit(self, event: str, arguments: tuple[Any, ...]) -> str | None:
        """For code that has the worktree as its directory. An empty folder is no edit."""
        for name in (name for name, writes in _paths(event, arguments) if writes and event != "os.mkdir"):
            folder, last = os.path.split(name)
            path = Path(os.path.normpath(os.path.join(os.path.realpath(folder), last)))
            is_edit = self._is_in_checkout(path) and "__pycache__" not in path.parts and not _is_trusted()
            if is_edit and not self._twins.is_ignored(str(path)):
                return f"would use {path}, which is in your checkout and not in its worktree"
        return None

    def _stray(self, event: str, arguments: tuple[Any, ...]) -> str | None:
        """For code that shares the process's directory."""
        # `Path.cwd()` and `resolve()` make an absolute path of the wrong directory.
        strays = [
            f"would use {os.path.normpath(os.path.join(_current(), name))}"
            for name, writes in _paths(event, arguments)
            if not os.path.isabs(name) or (writes and self._is_in_checkout(Path(name)))
        ]
        if event == "os.system" or (event == "subprocess.Popen" and arguments[2] is None):
            strays = [f"would start a process in {_current()}"]
        if not strays or _is_trusted():
            return None
        return f"{strays[0]}, as it cannot have its worktree as working directory"

    @cached_property
    def _twins(self) -> "Twins":
        from graphx.adapters.host.workspace.twins import Twins

        return Twins(self._job.place)

    def _is_in_place(self) -> bool:
        root = os.path.realpath(self._job.place.root)
        return threading.current_thread() is self._moved or Path(_current()).is_relative_to(root)

    def _is_in_checkout(self, path: Path) -> bool:
        """GraphX's home, with the worktree and the attempt's files, may itself lie in the workspace."""
        ours = (self._job.place.root, os.path.dirname(self._job.files))
        return path.is_relative_to(self._job.place.origin) and not any(map(path.is_relative_to, ours))


def _paths(event: str, arguments: tuple[Any, ...]) -> Iterator[tuple[str, bool]]:
    """The paths of an audit event, each with whether it may be written to."""
    for use in _USES[event]:
        path, writes = arguments[use.path], use.writes
        if isinstance(path, int) or (use.descriptor and arguments[use.descriptor] not in (None, -1)):
            continue
        name = os.fsdecode("." if path is None else path)
        if event == "open":
            writes = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT))
            # `os.open` does not tell its descriptor, and `rmtree` walks with one.
            if arguments[1] is None and not writes:
                continue
        elif event == "sqlite3.connect":
            name, _, options = name.removeprefix("file:").partition("?")
            if name.startswith(":memory:") or "mode=memory" in options or not name:
                continue
            writes = "mode=ro" not in options
        yield name, writes


def _current() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return "/"


def _is_trusted() -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(None))
    return any(module.startswith(_TRUSTED) or module in _ASK_THE_MACHINE for module in modules)


@cache
def _install_hook() -> None:
    """Only once it is needed, as a hook cannot be removed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _USES and (directory := _watched.get()):
            directory.check(event, arguments)

    sys.addaudithook(hook)
