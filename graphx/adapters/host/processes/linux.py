"""The process table, read from /proc (see proc(5))."""

import os
import resource
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from hashlib import blake2b

from graphx.adapters.host.processes.table import ATTEMPT_VARIABLE, Moment, Process, Session

# Indexes into /proc/<pid>/stat, counted from the field after the name.
_STATE, _PARENT, _GROUP, _SESSION, _FLAGS, _THREADS, _STARTED = 0, 1, 2, 3, 6, 17, 19
_CODE_START, _EXIT_SIGNAL, _ENV_START, _ENV_END = 23, 35, 47, 48
_KERNEL_THREAD = 0x00200000
_RLIMIT_LOCKS = 10
# Beyond this many, listing /proc is cheaper than trying each pid.
_FEW_PIDS = 256
_EXEC_POLLS = 200


def now() -> Moment:
    return Moment(*_boot_and_pid_space(), _forks())


def booted_at() -> float:
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def pids_are_unique_since(moment: Moment) -> bool:
    """Pids are handed out in a circle, which takes at least as many forks as there are free pids."""
    present = now()
    return present[:2] == moment[:2] and 0 < present.forks - moment.forks < _pid_max() // 2


def pids(session: Session | None) -> Iterable[int]:
    """In rising order, every pid that may be the attempt's. Just after a short command, that is very few."""
    if session:
        newest = int(_read("/proc/sys/kernel/ns_last_pid") or 0)
        if 0 <= newest - session.leader < _FEW_PIDS and pids_are_unique_since(session.since):
            return range(session.leader, newest + 1)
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


def branding(attempt: str) -> str:
    """Shell code that marks a process and all its descendants in a way that outlasts their environment.

    The limit on file locks is inherited, and Linux has not enforced it since 2.4. Bash calls it -x, dash -w.
    """
    brand = _brand(attempt)
    return f"{{ ulimit -S -x {brand} || ulimit -S -w {brand}; }} 2>/dev/null"


def is_marked(pid: int, attempt: str) -> bool:
    with suppress(OSError):
        if resource.prlimit(pid, _RLIMIT_LOCKS)[0] == _brand(attempt):
            return True
    return os.fsencode(f"{ATTEMPT_VARIABLE}={attempt}") in _environment(pid).split(b"\0")


def _brand(attempt: str) -> int:
    return 1 << 60 | int.from_bytes(blake2b(attempt.encode(), digest_size=7).digest())


def _environment(pid: int) -> bytes:
    # In the middle of an exec the environment reads as empty, so wait until it is known to be.
    for _ in range(_EXEC_POLLS):
        if environment := _read(f"/proc/{pid}/environ"):
            return environment
        stat = _stat(pid)
        if environment is None or not stat or stat[_STATE] in b"ZX":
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
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
