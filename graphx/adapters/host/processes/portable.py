"""The process table where there is no /proc, as on macOS. It has the same functions as `linux`."""

import os
import subprocess
from functools import cache

import psutil

from graphx.adapters.host.processes.table import ATTEMPT_VARIABLE, Moment, Process


@cache
def now() -> Moment:
    # The boot time would not do as a name: it moves when the clock is set.
    boot = subprocess.run(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], capture_output=True, text=True)
    return Moment(boot.stdout.strip(), "", 0)


def booted_at() -> float:
    return psutil.boot_time()


def pids_are_unique_since(moment: Moment) -> bool:
    return False


def pids() -> list[int]:
    return [pid for pid in psutil.pids() if pid > 0]


def describe(pid: int) -> Process | None:
    try:
        process = psutil.Process(pid)
        with process.oneshot():
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            return Process(pid, process.create_time(), process.ppid(), os.getpgid(pid), os.getsid(pid))
    except (psutil.Error, ProcessLookupError, PermissionError):
        return None


def brand(attempt: str) -> tuple[int, int] | None:
    return None


def is_marked(pid: int, attempt: str) -> bool:
    try:
        return psutil.Process(pid).environ().get(ATTEMPT_VARIABLE) == attempt
    except (psutil.Error, OSError):
        return False
