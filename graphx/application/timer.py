"""A run's timer: it sleeps until the time for an answer runs out, and then sees that the run has a host.

It does not hold the host lock, so a waiting run is the same with it and without it. It leaves once no
deadline is left. If it dies, the next host carries out what is overdue, and no late answer counts meanwhile.
"""

import os
import time

from graphx.application.services import HostLock, Services
from graphx.core.engine.timeouts import deadline_of

# A wait does not count the time that the machine sleeps, and a deadline does.
_LONGEST_SLEEP = 5.0
# While a live host has yet to carry a timeout out. It may be leaving, or suspended for days.
_LOOK_AGAIN = 0.2


def keep_time(services: Services, run: str, lock: HostLock) -> None:
    # A host that cannot get further, as for want of a secret, is not started again and again.
    tried = 0.0
    held: HostLock | None = lock
    while held:
        try:
            while (due := _next_due(services, run, tried)) is not None:
                now = time.time()
                if due[0] > now:
                    held.wait(min(due[0] - now, _LONGEST_SLEEP))
                elif services.hosts.pid(run):
                    services.hosts.wake(run)
                    held.wait(min(_LOOK_AGAIN + now - due[0], _LONGEST_SLEEP))
                else:
                    tried = now
                    services.hosts.launch(run, due[1])
        finally:
            held.release()
        # A host commits a deadline and then looks for a timer. It may have looked just before the release.
        held = services.aides.claim(run, "timer") if _next_due(services, run, tried) else None


def _next_due(services: Services, run: str, after: float) -> tuple[float, str] | None:
    """The moment, and where the run's host works."""
    # An open store can still be read when its home has been removed.
    if not os.path.isdir(services.hosts.files(run)):
        return None
    with services.store.read() as reader:
        if (row := reader.run(run)) is None or row.ended_at:
            return None
        deadlines = filter(None, map(deadline_of, reader.current_instances(run)))
    moments = [each.at for each in deadlines if each.at > after]
    return (min(moments), row.state.directory()) if moments else None
