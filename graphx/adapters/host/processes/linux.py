"""The process table, read from /proc (see proc(5))."""

import os
import resource
import time
from contextlib import suppress
from functools import cache, lru_cache
from hashlib import blake2b

from graphx.adapters.host.processes.table import ATTEMPT_VARIABLE, Moment, Process

# Indexes into /proc/<pid>/stat, counted from the field after the name.
_STATE, _PARENT, _GROUP, _SESSION, _FLAGS, _THREADS, _STARTED = 0, 1, 2, 3, 6, 17, 19
_CODE_START, _EXIT_SIGNAL, _ENV_START, _ENV_END = 23, 35, 47, 48
_KERNEL_THREAD = 0x00200000
_RLIMIT_LOCKS = 10
_EXEC_POLLS = 200


def now() -> Moment:
    return Moment(*_boot_and_pid_space(), _forks())


def booted_at() -> float:
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def pids_are_unique_since(moment: Moment) -> bool:
    """Pids are handed out in a circle, which takes at least as many forks as there are free pids."""
    present = now()
    return present[:2] == moment[:2] and 0 < present.forks - moment.forks < _pid_max() // 2


def pids() -> list[int]:
    return sorted(int(name) for name in os.listdir("/proc") if name.isdigit())


def describe(pid: int) -> Process | None:
    stat = _stat(pid)
    if not stat or int(stat[_FLAGS]) & _KERNEL_THREAD:
        return None
    # A process whose first thread has ended shows as a zombie while the others work on.
    ended = stat[_STATE] in b"ZX" and int(stat[_THREADS]) <= 1
    is_thread = stat[_EXIT_SIGNAL] == b"-1"
    if ended or is_thread:
        return None
    return Process(pid, int(stat[_STARTED]), int(stat[_PARENT]), int(stat[_GROUP]), int(stat[_SESSION]))


@lru_cache(maxsize=64)
def brand(attempt: str) -> tuple[int, int] | None:
    """A resource limit and a value for it, which mark descendants in a way that outlasts their environment.

    The limit on file locks is inherited, and Linux has not enforced it since 2.4.
    """
    return _RLIMIT_LOCKS, 1 << 60 | int.from_bytes(blake2b(attempt.encode(), digest_size=7).digest())


def is_marked(pid: int, attempt: str) -> bool:
    with suppress(OSError):
        if (_RLIMIT_LOCKS, resource.prlimit(pid, _RLIMIT_LOCKS)[0]) == brand(attempt):
            return True
    return os.fsencode(f"\0{ATTEMPT_VARIABLE}={attempt}\0") in b"\0%b\0" % _environment(pid)


def strays(root: str, since: float) -> list[int]:
    """None, as no process of the user's hides its marks here."""
    return []


def _environment(pid: int) -> bytes:
    # In the middle of an exec the environment reads as empty, so wait until it is known to be.
    for _ in range(_EXEC_POLLS):
        if environment := _read(f"/proc/{pid}/environ"):
            return environment
        stat = environment is not None and _stat(pid)
        if not stat or stat[_STATE] in b"ZX" or int(stat[_FLAGS]) & _KERNEL_THREAD:
            break
        if stat[_CODE_START] != b"0" and stat[_ENV_START] == stat[_ENV_END]:
            break
        time.sleep(0.001)
    return b""


def _stat(pid: int) -> list[bytes]:
    return (_read(f"/proc/{pid}/stat") or b"").rpartition(b")")[2].split()


def _forks() -> int:
    count = (_read("/proc/stat") or b"").partition(b"\nprocesses ")[2].partition(b"\n")[0]
    return int(count or 0)


@cache
def _pid_max() -> int:
    return int(_read("/proc/sys/kernel/pid_max") or 0)


@cache
def _boot_and_pid_space() -> tuple[str, str]:
    boot = (_read("/proc/sys/kernel/random/boot_id") or b"").decode().strip()
    # A restarted container keeps the boot and may get the same namespace number, but has a new first process.
    first = describe(1)
    return boot, f"{os.readlink('/proc/self/ns/pid')}@{first and first.started}"


def _read(path: str) -> bytes | None:
    """None if the process is gone or is not ours to see. Other errors must not pass for an absence."""
    try:
        # Half the cost of `open`, which counts when every process is looked at.
        file = os.open(path, os.O_RDONLY)
        try:
            return b"".join(iter(lambda: os.read(file, 65536), b""))
        finally:
            os.close(file)
    except FileNotFoundError, ProcessLookupError, PermissionError:
        return None
