"""A SIMULATION of what macOS and psutil 7.2.2 show of processes, laid over Linux.

- XNU's `sysctl_procargsx` leaves out the environment of the system's own programs.
- `environ` and `cmdline` raise SystemError when that call fails with errno 0 (psutil's pull request 2854).
- `create_time` adds how far the clock has been set since psutil was imported, unless it is `monotonic`.
- Nothing adopts orphans but process 1, and there is no /proc for GraphX to read.
"""

import inspect
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import psutil

from graphx.adapters.host.processes import linux, portable

_SYSTEM_PROGRAMS = ("/bin/", "/usr/bin/")
# What a supervisor runs in place of `pool.PROGRAM`.
SUPERVISOR = (
    f"import sys; sys.path += [*sys.argv[1:], *{[*sys.path, str(Path(__file__).parents[2])]!r}]; "
    "import supervisor, tests.support.macos as macos; macos.MacOS(setattr); "
    "supervisor._adopt_orphans = lambda: False; supervisor.main()"
)


@cache
def _reaper():
    orphan = int(subprocess.check_output("sleep 30 >/dev/null & echo $!", shell=True))
    try:
        return int(Path(f"/proc/{orphan}/stat").read_text().split()[3])
    finally:
        os.kill(orphan, 9)


class MacOS:
    def __init__(self, patch):
        self.clock_step = 0
        # The pids whose arguments and environment cannot be read.
        self.unreadable = set()
        inner = psutil._psplatform.Process
        real = {name: getattr(inner, name) for name in ("environ", "cmdline", "create_time", "ppid")}
        reaper = _reaper()

        def read(name, process):
            if process.pid in self.unreadable:
                raise SystemError(f"<built-in function proc_{name}> returned a result with an exception set")
            return real[name](process)

        def environ(process):
            found = read("environ", process)
            return {} if process.exe().startswith(_SYSTEM_PROGRAMS) else found

        def create_time(process, monotonic=False):
            # Linux gives the time of booting in whole seconds, rounded down.
            shift = 0 if monotonic else 1 + abs(self.clock_step)
            return real["create_time"](process, monotonic) + shift

        patch(inner, "environ", environ)
        patch(inner, "cmdline", lambda process: read("cmdline", process))
        patch(inner, "create_time", create_time)
        patch(inner, "ppid", lambda process: 1 if (parent := real["ppid"](process)) == reaper else parent)
        moment = linux.now()._replace(pid_space="", forks=0)
        for name, function in vars(portable).items():
            if name[0] != "_" and inspect.isfunction(function) and function.__module__ == portable.__name__:
                patch(linux, name, function)
        patch(linux, "now", lambda: moment)
