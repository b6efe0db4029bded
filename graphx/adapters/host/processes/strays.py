"""Processes that may be an attempt's, where the system gives no proof. They are named, and never signalled."""

from contextlib import suppress

from graphx.adapters.host.processes.stopping import system
from graphx.adapters.host.turns import append
from graphx.protocol.tasks import Job


def left_no_strays(job: Job) -> bool:
    """Ask once the attempt's own processes have ended. The attempt's log names any that there are."""
    found = system.strays(job.place.root, job.issued_at) if job.issued_at else []
    if found:
        pids = " ".join(map(str, found))
        note = f"[graphx] A detached shell still runs in the workspace. If this node began it: kill {pids}\n"
        with suppress(OSError):
            append(job.log, note.encode())
    return not found
