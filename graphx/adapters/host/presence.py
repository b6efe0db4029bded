"""Which process hosts a run: a file lock that dies with its owner, and a FIFO through which to wake it.

The lock is a POSIX record lock, which no child inherits. Such locks belong to a whole process and vanish when
it closes any descriptor of the file, so this process never opens a lock file that it holds.
"""

import contextlib
import fcntl
import os
import select
import struct
import sys
import threading
from collections.abc import Callable, Generator, Sequence
lazy import logging
lazy import shutil
lazy import subprocess

lazy import psutil

_guard = threading.Lock()
_held: set[str] = set()


class FileHostLock:
    def __init__(self, folder: str, lock: int) -> None:
        self._folder, self._lock = folder, lock
        with contextlib.suppress(FileExistsError):
            os.mkfifo(f"{folder}/wake", 0o600)
        # Open for writing too, so that it never reads as closed.
        self._fifo = os.open(f"{folder}/wake", os.O_RDWR | os.O_NONBLOCK)

    def wait(self, timeout: float | None) -> None:
        poll = select.poll()
        poll.register(self._fifo, select.POLLIN)
        if poll.poll(None if timeout is None else timeout * 1000 + 1):
            with contextlib.suppress(BlockingIOError):
                os.read(self._fifo, 65536)

    def release(self) -> None:
        with _guard:
            os.close(self._fifo)
            os.close(self._lock)
            _held.discard(self._folder)


class FileHosts:
    """`command` starts a host when the home and a run's id are added to it."""

    def __init__(self, home: str, command: Sequence[str] = ()) -> None:
        self._home, self._command = home, command

    def files(self, run: str) -> str:
        return f"{self._home}/runs/{run}"

    def worktrees(self, run: str) -> str:
        return f"{self._home}/worktrees/{run}"

    def artifacts(self, run: str) -> str:
        return f"{self._home}/artifacts/{run}/files"

    @contextlib.contextmanager
    def starting(self, run: str) -> Generator[None]:
        os.makedirs(folder := f"{self._home}/starting", 0o700, exist_ok=True)
        with open(f"{folder}/{run}", "wb") as mark:
            fcntl.flock(mark, fcntl.LOCK_EX)
            try:
                yield
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(mark.name)

    def forget_killed_starts(self, is_stored: Callable[[str], bool]) -> None:
        """Only a mark proves that. A folder with no run may hold the work of a store that was lost."""
        folder = f"{self._home}/starting"
        for run in os.listdir(folder) if os.path.isdir(folder) else ():
            # One that is locked, or cannot be removed, is left to the next time.
            with contextlib.suppress(OSError), open(f"{folder}/{run}", "r+b") as mark:
                fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not is_stored(run):
                    if os.path.isdir(self.worktrees(run)):
                        shutil.rmtree(self.worktrees(run))
                    self.forget(run)
                os.unlink(mark.name)

    def forget(self, run: str) -> None:
        shutil.rmtree(os.path.dirname(self.artifacts(run)), ignore_errors=True)
        shutil.rmtree(self.files(run), ignore_errors=True)
        with contextlib.suppress(OSError):
            os.rmdir(self.worktrees(run))

    def claim(self, run: str) -> FileHostLock | None:
        folder = self.files(run)
        os.makedirs(folder, 0o700, exist_ok=True)
        # The home may be open to others, and `makedirs` gives its mode only to the last folder.
        os.makedirs(f"{self._home}/artifacts", 0o700, exist_ok=True)
        with _guard:
            if folder in _held:
                return None
            lock = os.open(f"{folder}/host.lock", os.O_RDWR | os.O_CREAT, 0o600)
            try:
                os.lockf(lock, os.F_TLOCK, 0)
            except BlockingIOError, PermissionError:
                os.close(lock)
                return None
            host_lock = FileHostLock(folder, lock)
            _held.add(folder)
            return host_lock

    def pid(self, run: str) -> int | None:
        folder = self.files(run)
        with _guard:
            if folder in _held:
                return os.getpid()
            try:
                lock = os.open(f"{folder}/host.lock", os.O_RDWR)
            except FileNotFoundError:
                return None
            try:
                return _owner(lock)
            finally:
                os.close(lock)

    def warn_if_suspended(self, run: str) -> bool:
        with contextlib.suppress(psutil.Error):
            if (pid := self.pid(run)) and psutil.Process(pid).status() == psutil.STATUS_STOPPED:
                logging.getLogger("graphx").warning(
                    "GraphX is waiting for process %s, the host of run %s, which is suspended. Continue it "
                    "(`fg`, or `kill -CONT %s`) or end it; nothing is lost either way.",
                    *(pid, run, pid),
                )
                return True
        return False

    def wake(self, run: str) -> None:
        # With no host, or one that has a wake-up waiting, there is nothing to do.
        with contextlib.suppress(OSError):
            fifo = os.open(f"{self.files(run)}/wake", os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(fifo, b".")
            finally:
                os.close(fifo)

    def launch(self, run: str, directory: str) -> None:
        folder = self.files(run)
        os.makedirs(folder, 0o700, exist_ok=True)
        start_detached([*self._command, self._home, run], directory, f"{folder}/host.log", wait=True)


def start_detached(command: Sequence[str], directory: str, log_path: str, *, wait: bool) -> None:
    """With `wait`, until it closes its stdout, as a host does once it has tried the lock."""
    with open(log_path, "ab") as log:
        process = subprocess.Popen(
            command,
            cwd=directory if os.path.isdir(directory) else "/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if wait else log,
            stderr=log,
            start_new_session=True,
        )
    if process.stdout:
        with process.stdout:
            process.stdout.read()
    threading.Thread(target=process.wait, daemon=True).start()


def _owner(lock: int) -> int | None:
    """Ask the kernel who holds a lock. `struct flock` has the same fields everywhere, in two orders."""
    layout, kind, pid = ("qqihh", 3, 2) if sys.platform == "darwin" else ("hhqqi4x", 0, 4)
    question = [0] * 5
    question[kind] = fcntl.F_WRLCK
    answer = struct.unpack(layout, fcntl.fcntl(lock, fcntl.F_GETLK, struct.pack(layout, *question)))
    return None if answer[kind] == fcntl.F_UNLCK else answer[pid]
