"""Which values of its secrets a run has worked with, so that a process can tell when it cannot mask one.

Before a turn begins, its host writes down each secret's check twice: for the attempt's files, until they have
been masked, and for the run's workspaces, for good. This is kept in the run's private folder, beside the
unmasked output. In the store, a check would let a reader guess at a weak secret that no row holds.
"""

import threading
from collections.abc import Callable

from graphx.application import secret_history
from graphx.application.secrets import Secrets
from graphx.application.services import Logs, Services
from graphx.core.engine.changes import Stored
from graphx.core.engine.messages import AttemptOrder, Fact, Order
from graphx.core.engine.records import Run
from graphx.core.kinds import KINDS


class Recorder:
    """For one host."""

    def __init__(self, services: Services, run: str, secrets: Secrets) -> None:
        self._logs, self._secrets, self._workspaces = services.logs, secrets, _workspaces(services, run)
        self._used = frozenset(secrets.checks.items())
        self._lock = threading.Lock()

    def before(self, order: Order, work: Callable[[], Fact | None]) -> Callable[[], Fact | None]:
        if not (self._used and isinstance(order, AttemptOrder) and order.action in ("prepare", "start")):
            return work

        def record_and_work() -> Fact | None:
            self._record(order)
            return work()

        return record_and_work

    def _record(self, order: AttemptOrder) -> None:
        logs, files = self._logs, order.job.files
        with self._lock:
            if not self._used <= (earlier := logs.exposure(self._workspaces)):
                logs.set_exposure(self._workspaces, earlier | self._used)
        if order.hosted and (earlier := logs.exposure(files)) != self._used:
            # An earlier host prepared this attempt, and an agent may have written while it started.
            if changed := self._secrets.unknown(earlier):
                discard(logs, files, changed)
            logs.set_exposure(files, self._used)


def of_workspaces(services: Services, run: str) -> frozenset[tuple[str, str]]:
    return services.logs.exposure(_workspaces(services, run))


def inherit(services: Services, old: str, rerun: str) -> None:
    """A rerun's diffs cover what the old run wrote, and its commands may print that."""
    secret_history.inherit(services, old, rerun)
    services.logs.set_exposure(_workspaces(services, rerun), of_workspaces(services, old))


def unknown_in_turns(services: Services, secrets: Secrets, stored: Stored) -> set[str]:
    """The secrets that had other values when a turn began that no host has collected."""
    folder = services.hosts.files(stored.run.id)
    turns = (each for each in stored.attempts if each.status == "active" and KINDS[each.kind].outlives_host)
    return {
        name for each in turns for name in secrets.unknown(services.logs.exposure(f"{folder}/{each.serial}"))
    }


def discarded(names: tuple[str, ...]) -> str:
    return f"its output was discarded, as it may hold an earlier value of {', '.join(names)}"


def discard(logs: Logs, files: str, names: tuple[str, ...]) -> None:
    logs.discard(files, f"[warning] {discarded(names)}\n")
    logs.set_exposure(files, frozenset())


def _workspaces(services: Services, run: str) -> str:
    return f"{services.hosts.files(run)}/workspaces"


def why_hidden(services: Services, secrets: Secrets, run: Run) -> str | None:
    """Why this process must not show what is in the run's files, if it must not."""
    if secrets.missing:
        return f"To see them, set {', '.join(secrets.missing)}, so that it can be masked."
    used = of_workspaces(services, run.id)
    if not (names := ", ".join(secrets.unknown(used))):
        return None
    # No shell has two values of one variable.
    can_be_set = len(used) == len(dict(used))
    fix = "set that value, or use" if can_be_set else "use"
    return f"They may hold another value of {names}. To see them, {fix} `git diff`, which masks nothing."
