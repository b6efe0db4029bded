"""Linux's inotify, for a watch whose events are read once, at its end."""

import ctypes
import os
import struct
import sys
from typing import NamedTuple

IN_ACCESS, IN_CLOSE_NOWRITE, IN_OPEN, IN_ISDIR, IN_ONESHOT = 0x1, 0x10, 0x20, 0x40000000, 0x80000000
_IN_Q_OVERFLOW = 0x4000
# A watch, what happened, a cookie, and the length of the name that follows.
_EVENT = struct.Struct("iIII")


class Event(NamedTuple):
    watch: int
    mask: int
    # For a watched folder, the entry that it concerns. Empty for what is watched itself.
    name: bytes


class Inotify:
    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("no inotify")
        self._libc = ctypes.CDLL(None, use_errno=True)
        events = _checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._events = os.fdopen(events, "rb", buffering=0)

    def watch(self, path: bytes, mask: int) -> int:
        return _checked(self._libc.inotify_add_watch(self._events.fileno(), path, ctypes.c_uint(mask)))

    def close(self) -> None:
        self._events.close()

    def stop(self) -> list[Event] | None:
        """None if there were too many to tell."""
        with self._events:
            data = self._events.read() or b""
        events, at = list[Event](), 0
        while at < len(data):
            watch, mask, _, size = _EVENT.unpack_from(data, at)
            if mask & _IN_Q_OVERFLOW:
                return None
            at += _EVENT.size + size
            events.append(Event(watch, mask, data[at - size : at].rstrip(b"\0")))
        return events


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(number := ctypes.get_errno(), f"inotify: {os.strerror(number)}")
    return result
