"""Writes that outlast a power cut."""

import errno
import fcntl
import os

# The command supervisor imports this module, and starts faster without `collections`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

# The name of a file while it is being written. It is never part of a revision.
PARTIAL = b".graphx-partial"
# Past this many files one flush of everything is quicker than a flush of each.
SYNC_EACH = 256


def sync(path: bytes, *, device: bool = False) -> None:
    """Flush a file or a directory. On macOS only `device` also empties the drive's cache."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if not (device and _flush_drive(descriptor)):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _flush_drive(descriptor: int) -> bool:
    """False where that cannot be asked for, as on Linux, or on macOS for a network share."""
    if not (full := getattr(fcntl, "F_FULLFSYNC", None)):
        return False
    try:
        fcntl.fcntl(descriptor, full)
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL):
            raise
        return False
    return True


def sync_all(paths: Collection[bytes]) -> None:
    if len(paths) > SYNC_EACH:
        os.sync()
    else:
        for path in paths:
            sync(path)


def write_durably(path: bytes, data: bytes) -> None:
    """Replace a file that has one writer at a time, whole or not at all."""
    with open(path + PARTIAL, "wb") as file:
        file.write(data)
    sync(path + PARTIAL)
    os.replace(path + PARTIAL, path)
    sync(os.path.dirname(path), device=True)
