"""Which of some files are opened during a while, as Linux's inotify tells.

Access times would do on other systems too, but to reset one changes the time by which a file's age is told.
"""

import ctypes
import os
import struct
import sys
from collections import defaultdict
from collections.abc import Iterable
from glob import escape, glob

_IN_OPEN, _IN_Q_OVERFLOW, _IN_ONESHOT = 0x20, 0x4000, 0x80000000
# A watch, what happened, a cookie, and the length of a name, which only a folder's events have.
_EVENT = struct.Struct("iIII")


class OpenedFiles:
    """Watches from when it is made. It cannot tell which process opened a file."""

    def __init__(self, root: str, paths: Iterable[str]) -> None:
        self._paths: defaultdict[int, list[str]] = defaultdict(list)
        libc = ctypes.CDLL(None)
        events = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
        if events < 0:
            raise OSError("no inotify")
        self._events = os.fdopen(events, "rb", buffering=0)
        for path in paths:
            for file in filter(_can_be_read, _with_bytecode(f"{root}/{path}")):
                watch = libc.inotify_add_watch(events, os.fsencode(file), ctypes.c_uint(_IN_OPEN | _IN_ONESHOT))
                if watch < 0:
                    self._events.close()
                    raise OSError(f"cannot watch {file}")
                self._paths[watch].append(path)

    def stop(self) -> frozenset[str] | None:
        """The files that were opened, or None if there were too many to tell."""
        with self._events:
            events = [(watch, mask) for watch, mask, _, _ in _EVENT.iter_unpack(self._events.read() or b"")]
        if any(mask & _IN_Q_OVERFLOW for _, mask in events):
            return None
        return frozenset(path for watch, mask in events if mask & _IN_OPEN for path in self._paths[watch])


def _can_be_read(file: str) -> bool:
    return os.path.isfile(file) and os.access(file, os.R_OK)


def _with_bytecode(file: str) -> list[str]:
    """Python opens a module's cached bytecode in place of its source."""
    folder, name = os.path.split(escape(file))
    return [file, *glob(f"{folder}/__pycache__/{name[:-3]}.*.pyc")] if name.endswith(".py") else [file]
