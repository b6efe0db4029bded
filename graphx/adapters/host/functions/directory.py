"""Keeps a function in a worktree out of the user's checkout.

A process has one working directory, but on Linux a thread can leave it, and what that thread starts follows.
Sync code gets such a thread. The event loop is shared and cannot move, nor can any thread on macOS or in a
container that forbids `unshare`. There, an audit hook refuses whatever would go by the process's directory.
Everywhere, it refuses a full path that would change the checkout, as `Path(__file__).parent` may give, and
any use of a file or a module of which the worktree has another version.
"""

import inspect
import os
import sys
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from traceback import walk_stack
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from graphx.adapters.host.functions import watching
from graphx.adapters.host.functions.differences import Differences
from graphx.adapters.host.functions.reliance import (
    Reliance,
    Source,
    note_modules,
    note_read,
    sources_of,
    users_file,
)
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import Job
lazy from graphx.adapters.host.functions.starting import leads_to_checkout, point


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
}
# These look at the checkout for `Context.changes`, or start a process only to ask about the machine.
_TRUSTED = ("graphx.adapters.host.workspace", "platform", "ctypes.util", "uuid")
# Imports search every folder of `sys.path` and cache their bytecode there, and a traceback quotes its source.
_IMPORTS, _TRACEBACKS = "importlib", "linecache"

_PATH_FIX = "build paths from `context.directory`, and give it to a subprocess as `cwd`"
_CANNOT_MOVE = "%s, as it cannot have its worktree as working directory"
_CODE_FIX = "run the worktree's code in a subprocess with `cwd=context.directory`, or in a `command` node"


class Directory:
    """The working directory of one call of a function."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._shared = _current()
        self._differences = Differences(job)
        self._stale: dict[ModuleType, str] = {}
        self._moved: threading.Thread | None = None
        # Kept, since the function may catch it and go on without the file.
        self.refusal: GraphXError | None = None

    @contextmanager
    def entered(self, function: object) -> Generator[None]:
        """Around the call. The thread, and the tasks that it starts, stay here for the rest of their lives."""
        watching.watch_audit_events()
        watching.watch_the_rest()
        watching.watcher.set(self._check)
        with watching.unwatched():
            self._find_stale_modules(function)
        if sys.platform == "linux":
            with suppress(OSError):
                os.unshare(os.CLONE_FS)
                os.chdir(self._job.directory)
                self._moved = threading.current_thread()
        root = os.path.realpath(self._job.place.root) + "/"
        # If the host itself was started in the worktree, a thread's directory says nothing.
        if self._moved and not f"{self._shared}/".startswith(root):
            watching.by_directory[self._check] = root
        try:
            with watching.watching_modules(self._stale):
                yield
        finally:
            watching.by_directory.pop(self._check, None)
            with watching.unwatched():
                note_modules()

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

    def _find_stale_modules(self, function: object) -> None:
        """Refuse a function that holds on to one. Any other is refused if the function turns to it."""
        reliance, is_stale = Reliance(), cache(self._differences.is_stale)

        def stale(sources: Iterable[Source]) -> Iterator[str]:
            return (each.path for each in sources if is_stale(each))

        modules = note_modules()
        # Its own file belongs to the workflow. The user may mend it and resume, or not have committed it.
        home = os.path.realpath(
            getattr(sys.modules.get(getattr(function, "__module__", "")), "__file__", "") or "/"
        )
        for path in stale(reliance.of_function(function)):
            if path != home or not self._differences.is_users_edit(path):
                self._refuse_code(path)
        if any(stale(sources_of(modules))):
            behind = ((each, next(stale(reliance.of_module(each)), None)) for each in modules)
            self._stale = {each: path for each, path in behind if path}

    def _check(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _USES:
            self._check_paths(event, arguments)
        elif event == watching.MODULE:
            if arguments[0] in self._stale and not _is_called_by(*_TRUSTED):
                self._refuse_code(self._stale[arguments[0]])
        elif event == "exec":
            path = _real(getattr(arguments[0], "co_filename", ""))
            if os.path.isfile(path) and self._differences.in_content(path):
                self._refuse_code(path)
        elif event == watching.EXISTS:
            path = _real(arguments[0])
            if self._differences.in_existence(path) and not _is_called_by(*_TRUSTED, _TRACEBACKS):
                self._refuse_read(path)
        elif not _is_called_by(*_TRUSTED):
            self._check_process(event, arguments)

    def _check_paths(self, event: str, arguments: tuple[Any, ...]) -> None:
        problem = self._edit(event, arguments) if self._is_in_place() else self._stray(event, arguments)
        if problem:
            self._refuse(problem, _PATH_FIX)
        for path in (_real(name) for name, writes in _paths(event, arguments) if not writes):
            if event in ("os.listdir", "os.scandir"):
                if not _is_called_by(*_TRUSTED, _IMPORTS) and (entry := self._differences.in_listing(path)):
                    self._refuse_read(entry)
            elif self._differences.in_content(path) and not _is_called_by(*_TRUSTED, _TRACEBACKS):
                (self._refuse_code if path.endswith(".py") and _is_called_by(_IMPORTS) else self._refuse_read)(
                    path
                )
            else:
                note_read(path)

    def _check_process(self, event: str, arguments: tuple[Any, ...]) -> None:
        try:
            if event == watching.STARTING:
                point(self._job, arguments[0])
            elif not _is_called_by("subprocess"):
                if not self._is_in_place():
                    self._refuse(_CANNOT_MOVE % f"would start a process in {_current()}", _PATH_FIX)
                is_shell = event == "os.system"
                call = (
                    {"args": arguments[0], "shell": True}
                    if is_shell
                    else {"args": arguments[1], "env": arguments[2]}
                )
                if leads_to_checkout(self._job, call):
                    problem = f"would call {event} with a command or an environment that leads to your checkout"
                    self._refuse(problem, "use `subprocess`, which GraphX points at the worktree")
        except GraphXError as error:
            self.refusal = self.refusal or error
            raise

    def _refuse_code(self, path: str) -> NoReturn:
        self._refuse(
            f"relies on {path}, and its worktree does not have the version that this process loads", _CODE_FIX
        )

    def _refuse_read(self, path: str) -> NoReturn:
        self._refuse(f"would read {path}, which is not the same in your checkout as in its worktree", _PATH_FIX)

    def _refuse(self, problem: str, fix: str) -> NoReturn:
        self.refusal = self.refusal or GraphXError("outside_worktree", f"the function {problem}", fix)
        raise self.refusal

    def _edit(self, event: str, arguments: tuple[Any, ...]) -> str | None:
        """For code that has the worktree as its directory. An empty folder is no edit."""
        for name in (name for name, writes in _paths(event, arguments) if writes and event != "os.mkdir"):
            folder, last = os.path.split(name)
            path = Path(os.path.normpath(os.path.join(os.path.realpath(folder), last)))
            is_edit = self._differences.is_in_checkout(str(path)) and "__pycache__" not in path.parts
            if is_edit and not _is_trusted() and not self._differences.twins.is_ignored(str(path)):
                return f"would use {path}, which is in your checkout and not in its worktree"
        return None

    def _stray(self, event: str, arguments: tuple[Any, ...]) -> str | None:
        """For code that shares the process's directory."""
        # `Path.cwd()` and `resolve()` make an absolute path of the wrong directory.
        strays = [
            f"would use {os.path.normpath(os.path.join(_current(), name))}"
            for name, writes in _paths(event, arguments)
            if not os.path.isabs(name) or (writes and self._differences.is_in_checkout(name))
        ]
        if event == "subprocess.Popen" and arguments[2] is None:
            strays = [f"would start a process in {_current()}"]
        if not strays or _is_trusted():
            return None
        return _CANNOT_MOVE % strays[0]

    def _is_in_place(self) -> bool:
        root = os.path.realpath(self._job.place.root)
        return threading.current_thread() is self._moved or Path(_current()).is_relative_to(root)


@contextmanager
def noting_reads() -> Generator[None]:
    """While a function's module is loaded. It belongs to no worktree yet, but may be called in one later."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            note_read(getattr(arguments[0], "co_filename", ""))
        elif event == "open":
            for name in (name for name, writes in _paths(event, arguments) if not writes):
                note_read(name)

    watching.watch_audit_events()
    token = watching.watcher.set(note)
    try:
        yield
    finally:
        watching.watcher.reset(token)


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


def _real(name: Any) -> str:
    return os.path.realpath(os.fsdecode(name))


def _is_trusted() -> bool:
    return _is_called_by(*_TRUSTED, "importlib._bootstrap", "importlib._bootstrap_external")


def _is_called_by(*packages: str) -> bool:
    """The top-level code of a module answers for itself, whoever imports it."""
    prefixes = tuple(f"{package}." for package in packages)
    for frame, _ in walk_stack(inspect.currentframe()):
        if f"{frame.f_globals.get('__name__')}.".startswith(prefixes):
            return True
        if frame.f_code.co_name == "<module>" and users_file(frame.f_code.co_filename):
            break
    return False
