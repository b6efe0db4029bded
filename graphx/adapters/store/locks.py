"""The locks that GraphX processes take around a change, and what keeps one process from holding up the rest.

A holder leaves its process id in the lock's file, so a waiter can name it. A wait needs no time limit, as the
lock dies with its holder; only a server sets one. Ctrl-Z takes effect only once this process holds no lock.
"""

import fcntl
import os
import signal
import threading
import time
import weakref
from collections.abc import Generator
from contextlib import contextmanager
lazy import logging

from graphx.protocol.errors import StoreError

_NOTICE_AFTER = 2.0
_SIGNATURE_BYTES = 32

_held: set[int] = set()
_deferring: set[object] = set()
_wants_to_stop = False


class FileLock:
    """Excludes other processes, other objects with the same path, and other threads."""

    def __init__(self, path: str, guarded: str, patience: float | None = None) -> None:
        self._patience = patience
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        weakref.finalize(self, os.close, self._file)
        self._guarded, self._threads = guarded, threading.Lock()
        self._signature = f"{os.getpid()} {os.urandom(8).hex()}".encode().ljust(_SIGNATURE_BYTES)

    def __enter__(self) -> bool:
        """Says whether another has held the lock since this object last did."""
        self._threads.acquire()
        try:
            if not self._take():
                self._wait()
            follows_another = os.pread(self._file, _SIGNATURE_BYTES, 0) != self._signature
            if follows_another:
                os.pwrite(self._file, self._signature, 0)
        except BaseException:
            self.__exit__()
            raise
        return follows_another

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._file, fcntl.LOCK_UN)
        _held.discard(self._file)
        self._threads.release()
        if _wants_to_stop:
            _stop_if_free()

    def _take(self) -> bool:
        _held.add(self._file)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _held.discard(self._file)
            return False
        return True

    def _wait(self) -> None:
        began, named, named_at = time.monotonic(), None, 0.0
        while not self._take():
            waited = time.monotonic() - began
            if waited > _NOTICE_AFTER and named != (holder := self._holder()):
                named, named_at = holder, waited - _NOTICE_AFTER
                _report_wait(holder, self._guarded)
            if named and self._patience and waited - named_at > self._patience:
                cause = f"process {named} has been writing to {self._guarded} for {self._patience:g} seconds"
                fix = f"if it is suspended, continue it (`kill -CONT {named}`) or end it, and then try again"
                raise StoreError("store_busy", cause, fix)
            time.sleep(min(0.0002 + waited / 10, 0.004 if waited < _NOTICE_AFTER else 0.05))

    def _holder(self) -> str:
        return os.pread(self._file, _SIGNATURE_BYTES, 0).decode(errors="replace").partition(" ")[0]


def _report_wait(pid: str, guarded: str) -> None:
    logging.getLogger("graphx").warning(
        "GraphX is waiting for process %s, which is writing to %s. If that is suspended, continue it "
        "(`kill -CONT %s`) or end it; nothing is lost either way.",
        pid,
        guarded,
        pid,
    )


@contextmanager
def ctrl_z_deferred() -> Generator[None]:
    """Only the main thread can ask for this. A program that handles the signal itself is left alone."""
    token = object()
    if _is_main_thread() and signal.getsignal(signal.SIGTSTP) in (signal.SIG_DFL, _on_ctrl_z):
        _deferring.add(token)
        signal.signal(signal.SIGTSTP, _on_ctrl_z)
    try:
        yield
    finally:
        _deferring.discard(token)
        if not _deferring and _is_main_thread() and signal.getsignal(signal.SIGTSTP) is _on_ctrl_z:
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _on_ctrl_z(*_: object) -> None:
    global _wants_to_stop
    _wants_to_stop = True
    _stop_if_free()


def _stop_if_free() -> None:
    global _wants_to_stop
    thread = threading.get_ident()
    if _wants_to_stop and not _held:
        _wants_to_stop = False
        # Sent to this thread, which would otherwise run on until another had taken the signal.
        signal.pthread_kill(thread, signal.SIGSTOP)
