"""Making some files unreadable to one command and all that it starts, with Linux's Landlock.

Landlock can only allow. So all is allowed that lies beside a hidden file or beside a folder above one, and
what appears in those folders later is hidden too.
"""

import ctypes
import os
import shutil
import struct
import sys
import tempfile
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

# The same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _PR_SET_NO_NEW_PRIVS = 1, 1, 38
_READ_FILE, _READ_DIR, _REFER = 1 << 2, 1 << 3, 1 << 13

_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: Callable[..., int], *arguments: int | bytes) -> int:
    result = function(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def is_available() -> bool:
    """The first version does not count, as it forbids every move of a file to another folder."""
    with suppress(OSError):
        return sys.platform == "linux" and _call(_libc.syscall, _CREATE_RULESET, 0, 0, _ASK_VERSION) >= 2
    return False


class Sandbox:
    """`listed` is a file with the full paths to hide, each closed by a NUL."""

    def __init__(self, listed: str, environment: dict[bytes, bytes]) -> None:
        with open(listed, "rb") as file:
            self._hidden = file.read().split(b"\0")[:-1]
        self._scratch: bytes | None = None
        # With a checkout below /tmp, the command could not read its own temporary files.
        if (shared := os.path.realpath(environment.get(b"TMPDIR") or b"/tmp")) in _holders_of(self._hidden):
            self._scratch = environment[b"TMPDIR"] = tempfile.mkdtemp(dir=shared)

    def run(self, spawn: Callable[[], int]) -> int:
        """On a thread of its own, as a restriction binds one thread and what that starts, for good."""
        with ThreadPoolExecutor(1) as thread:
            thread.submit(_hide_from_this_thread, self._hidden).result()
            return thread.submit(spawn).result()

    def tidy(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)


def _holders_of(hidden: Collection[bytes]) -> set[bytes]:
    """The folders above these full paths."""
    found = {b"/"}
    for path in hidden:
        while (path := os.path.dirname(path)) not in found:
            found.add(path)
    return found


def _hide_from_this_thread(hidden: Collection[bytes]) -> None:
    """A path that ends in a slash is a folder, and then no folder above a hidden path can be listed."""
    holders, barred = _holders_of(hidden), set(hidden)
    reading = _READ_FILE | (_READ_DIR if any(path.endswith(b"/") for path in hidden) else 0)
    ruleset = _call(_libc.syscall, _CREATE_RULESET, struct.pack("Q", reading | _REFER), 8, 0)
    try:
        _allow(ruleset, b"/", _REFER)
        for folder in holders:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(folder) as found:
                for entry in found:
                    if not (entry.path in holders or entry.path in barred or entry.is_symlink()):
                        _allow(ruleset, entry.path, reading if entry.is_dir() else _READ_FILE)
        _call(_libc.prctl, _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _call(_libc.syscall, _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: bytes, access: int) -> None:
    # What has vanished or changed its kind since it was listed only stays hidden.
    with suppress(OSError):
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        try:
            _call(_libc.syscall, _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", access, descriptor), 0)
        finally:
            os.close(descriptor)
