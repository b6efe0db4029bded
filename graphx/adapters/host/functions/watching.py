"""Tells a watcher what the code in its context does with files, processes and modules.

Python's audit events cover most of that. It has none for asking whether a file exists or for using a module
that is loaded already, and its event for a subprocess comes too late to change anything, so those are wrapped.
Code that has no watcher behaves as ever. But an audit hook cannot be removed, and slows the whole process
(`copy.deepcopy` takes twice as long), so nothing is installed until it is needed.
"""

import inspect
import os
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection, Generator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from types import ModuleType
from typing import Any

EXISTS, MODULE, STARTING = "graphx.exists", "graphx.module", "graphx.starting"
_EVENTS = frozenset([
    "open", "exec", "os.listdir", "os.scandir", "os.chmod", "os.chown", "os.link", "os.mkdir", "os.remove",
    "os.rename", "os.rmdir", "os.symlink", "os.truncate", "os.utime", "os.system", "os.posix_spawn",
    "shutil.rmtree", "sqlite3.connect", "subprocess.Popen",
])  # fmt: skip
# Tools such as `inspect` and `warnings` read these of every module.
_LABELS = {"__class__", "__dict__", "__file__", "__name__", "__path__", "__loader__", "__warningregistry__"}

type Listener = Callable[[str, tuple[Any, ...]], None]


class _State(threading.local):
    is_unwatched = False


watcher = ContextVar[Listener | None]("graphx_watcher", default=None)
# For threads that were given no context variables, by the worktree that they have as working directory.
by_directory: dict[Listener, str] = {}
_state = _State()
_lock = threading.Lock()
_watchers_of = Counter[ModuleType]()


@contextmanager
def unwatched() -> Generator[None]:
    """For GraphX's own work on a watched thread."""
    before, _state.is_unwatched = _state.is_unwatched, True
    try:
        yield
    finally:
        _state.is_unwatched = before


def _listener() -> Listener | None:
    listener = watcher.get()
    if listener is None and by_directory:
        with suppress(OSError):
            here = os.getcwd() + "/"
            listener = next((each for each, root in list(by_directory.items()) if here.startswith(root)), None)
    return None if _state.is_unwatched else listener


def _tell(event: str, arguments: tuple[Any, ...]) -> None:
    if listener := _listener():
        with unwatched():
            listener(event, arguments)


def _once(install: Callable[[], None]) -> Callable[[], None]:
    """`cache` alone would let two threads install at the same time."""
    cached = cache(install)

    def once() -> None:
        with _lock:
            cached()

    return once


@_once
def watch_audit_events() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            _tell(event, arguments)

    sys.addaudithook(hook)


@_once
def watch_the_rest() -> None:
    """`STARTING` comes with the arguments of `Popen` by name, which the watcher may change."""
    popen: Any = subprocess.Popen
    start, signature = popen.__init__, inspect.signature(popen.__init__)

    @wraps(start)
    def starting(*args: Any, **kwargs: Any) -> None:
        if not _listener():
            return start(*args, **kwargs)
        call = signature.bind(*args, **kwargs)
        _tell(STARTING, (call.arguments,))
        return start(*call.args, **call.kwargs)

    def asking(ask: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(ask)
        def asked(*args: Any, **kwargs: Any) -> Any:
            if args and isinstance(args[0], str | bytes | os.PathLike):
                _tell(EXISTS, args)
            return ask(*args, **kwargs)

        return asked

    popen.__init__ = starting
    for owner, names in ((Path, "exists is_file is_dir"), (os.path, "exists isfile isdir")):
        for name in names.split():
            wrapped = asking(getattr(owner, name))
            if owner is os.path:
                # Pickle looks a function up in the module that it names, as `pool.map` needs it to.
                wrapped.__module__ = os.path.__name__
            setattr(owner, name, wrapped)


class _WatchedModule(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        if name not in _LABELS:
            _tell(MODULE, (self,))
        return super().__getattribute__(name)


@contextmanager
def watching_modules(modules: Collection[ModuleType]) -> Generator[None]:
    """An import of one of these counts as a use, since it reads the module's `__spec__`."""
    with _lock:
        plain = [each for each in modules if type(each) in (ModuleType, _WatchedModule)]
        for module in plain:
            _watchers_of[module] += 1
            module.__class__ = _WatchedModule
    try:
        yield
    finally:
        with _lock:
            for module in plain:
                _watchers_of[module] -= 1
                if not _watchers_of[module]:
                    del _watchers_of[module]
                    module.__class__ = ModuleType
