"""Stamps: hashes of what `stat` says about a file."""

import os
import time
from array import array
from operator import attrgetter

from graphx.protocol.limits import LONGEST_FILE_TIME_LAG

stamped = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_mode")
# Stands for a stamp that must not be relied on. No hash equals it.
UNSURE = -1

_SECOND = 1_000_000_000
# With room to spare, as a stamp that is wrongly trusted hides an edit.
_TICK = int(2.5 * LONGEST_FILE_TIME_LAG * _SECOND)


def stamp(status: os.stat_result, since: int) -> int:
    """The stamp to remember for a file read after time `since`.

    File times advance in ticks, so a file changed just now can change again and keep its stamp.
    """
    tick = _TICK if status.st_ctime_ns % _SECOND else 2 * _SECOND + _TICK
    return hash(stamped(status)) if status.st_ctime_ns < since - tick else UNSURE


def stamp_of(path: bytes, since: int | None = None) -> int:
    try:
        return stamp(os.stat(path), since or time.time_ns())
    except FileNotFoundError, NotADirectoryError, PermissionError:
        return 0


def split_names(names: bytes) -> list[bytes]:
    return names.split(b"/") if names else []


def are_unchanged(folder: int, names: bytes, stamps: bytes) -> bool:
    """Whether a directory's files still have these stamps. A large scan spends nearly all its time here."""
    lstat = os.lstat
    try:
        now = [hash(stamped(lstat(name, dir_fd=folder))) for name in split_names(names)]
    except OSError:
        return False
    return array("q", now).tobytes() == stamps
