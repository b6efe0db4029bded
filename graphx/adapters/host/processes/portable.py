"""The process table where there is no /proc, as on macOS. It has the same functions as `linux`."""

import os
import subprocess
from contextlib import suppress
from functools import cache

import psutil

from graphx.adapters.host.processes.table import ATTEMPT_VARIABLE, BADGE_DESCRIPTOR, Moment, Process, badge_name

# psutil 7.2.2 raises SystemError where it means AccessDenied, from `environ` and `cmdline`.
_UNREADABLE = (psutil.Error, OSError, SystemError)
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh"}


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
            # `create_time` shifts when the clock is set. The hash is of the pid and the unshifted time, and
            # this much of it fits a float.
            started = hash(process) % 2**52
            return Process(pid, started, process.ppid(), os.getpgid(pid), os.getsid(pid))
    except psutil.Error, ProcessLookupError, PermissionError:
        return None


def brand(attempt: str) -> tuple[int, int] | None:
    return None


def is_marked(pid: int, attempt: str) -> bool:
    with suppress(*_UNREADABLE):
        process = psutil.Process(pid)
        if environment := _environment(process):
            return environment.get(ATTEMPT_VARIABLE) == attempt
        if process.uids().real == os.getuid():
            badge = (BADGE_DESCRIPTOR, badge_name(attempt))
            return any((file.fd, os.path.basename(file.path)) == badge for file in process.open_files())
    return False


def strays(root: str, since: float) -> list[int]:
    """Detached shells that began in `root` since then, and of which nothing shows whose they are."""
    found: list[int] = []
    for pid in pids():
        with suppress(*_UNREADABLE):
            process = psutil.Process(pid)
            if process.ppid() != 1 or process.name() not in _SHELLS or process.create_time() < since:
                continue
            leader = os.getsid(pid)
            is_detached = leader == pid or describe(leader) is None
            if is_detached and not _environment(process) and f"{process.cwd()}/".startswith(f"{root}/"):
                found.append(pid)
    return found


def _environment(process: psutil.Process) -> dict[str, str]:
    """Empty for the system's own programs, such as its shells, since macOS hides theirs."""
    with suppress(*_UNREADABLE):
        return process.environ()
    return {}
