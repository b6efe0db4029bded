"""What is to be looked at, and when. None of this is stored: loading a run works it out from the records."""

import heapq
from collections import OrderedDict, deque
from typing import TYPE_CHECKING

from graphx.core.engine.leases import Claim, Lease
from graphx.core.engine.records import Attempt, Instance
from graphx.protocol.workspace import Revision

if TYPE_CHECKING:
    from graphx.core.engine.reliance import Reliance

# Instances that wait to be admitted, each with its turn and its claims.
type Queue = OrderedDict[Instance, tuple[int, list[Claim]]]


class Schedule:
    def __init__(self) -> None:
        # Instances that may be able to take a step. Looking at one that cannot is harmless.
        self.agenda: deque[Instance] = deque()
        # Those that are left for the next step, which is due at once.
        self.postponed: list[Instance] = []
        # One line for each workspace, and the line in which each instance stands.
        self.lines: dict[str, Queue] = {}
        self.queued: dict[Instance, str] = {}
        self._turns = 0
        self.executing: set[Instance] = set()
        # For planning a rerun, in which nothing executes: every item of a map opens at once.
        self.unbounded = False
        # The checks that unfinished nodes rely on.
        self.reliances: dict[Instance, Reliance] = {}
        # Attempts whose read lease another run took while this one had no host.
        self.forfeited: list[Attempt] = []
        # Leases of other runs that hold this one up.
        self.obstacles: list[Lease] = []
        # Revisions measured under a lease that passes on within this step, so that they still hold.
        self.fresh: dict[str, Revision] = {}
        # When to look at an instance, by its path. A timer that its alarm no longer names is void.
        self.alarms: dict[str, float] = {}
        self._timers: list[tuple[float, str]] = []

    def join_line(self, instance: Instance, key: str, claims: list[Claim]) -> None:
        self._turns += 1
        self.queued[instance] = key
        if key not in self.lines:
            self.lines[key] = OrderedDict()
        self.lines[key][instance] = (self._turns, claims)

    def leave_line(self, instance: Instance) -> None:
        key = self.queued.pop(instance, None)
        if key is not None:
            del self.lines[key][instance]
            if not self.lines[key]:
                del self.lines[key]

    def note_move(self, instance: Instance) -> None:
        """Drop what was planned for an instance in its former status."""
        self.alarms.pop(instance.path, None)
        if instance.status != "running":
            self.executing.discard(instance)
            self.reliances.pop(instance, None)
            instance.seen = None

    def wake_at(self, path: str, when: float) -> None:
        """Put the instance on the agenda at that time, unless it or its attempt has moved by then."""
        if self.alarms.get(path) != when:
            self.alarms[path] = when
            heapq.heappush(self._timers, (when, path))

    def next_alarm(self) -> float | None:
        """When the next step is due even if no fact comes."""
        return 0.0 if self.postponed else self._first_timer()

    def _first_timer(self) -> float | None:
        timers = self._timers
        while timers and self.alarms.get(timers[0][1]) != timers[0][0]:
            heapq.heappop(timers)
        return timers[0][0] if timers else None

    def take_due(self, now: float) -> list[str]:
        due: list[str] = []
        while (alarm := self._first_timer()) is not None and alarm <= now:
            due.append(self._timers[0][1])
            del self.alarms[due[-1]]
        return due
