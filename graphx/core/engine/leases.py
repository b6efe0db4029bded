"""Lease policy across runs, as a pure function of the store's lease rows and of how each run stands.

A request is all the claims of one instance. It is granted whole or not at all, and only when it conflicts with
no lease that is held and no earlier request. So waiters are served in order, and cannot deadlock.
"""

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec.structs import replace

from graphx.protocol import limits
from graphx.protocol.statuses import LeaseMode
from graphx.protocol.values import Record

# With a live host, a run is working or stuck. Without one, it is parked for a person, or its host died.
# One that has ended holds leases only while an undo of it works.
type Standing = Literal["working", "stuck", "parked", "hostless", "ended"]
type Claim = tuple[str, LeaseMode]

# The per-user cap on agents is a lease on no workspace.
AGENT_SLOT: Claim = ("", "agent")


class Lease(Record, frozen=True):
    position: int
    run: str
    path: str
    workspace: str
    mode: LeaseMode
    held: bool


class LeaseChanges(Record, frozen=True):
    gone: set[Lease]
    new: set[Lease]
    # The other runs that may now be able to go on.
    waiters: set[str]


def overlap(one: str, other: str) -> bool:
    """Whether two workspaces are the same, or one is inside the other."""
    one, other = one.rstrip("/") + "/", other.rstrip("/") + "/"
    return one.startswith(other) or other.startswith(one)


def conflict(one: Lease, other: Lease) -> bool:
    modes = {one.mode, other.mode}
    if "write" not in modes or "agent" in modes or (one.run, one.path) == (other.run, other.path):
        return False
    return overlap(one.workspace, other.workspace)


class LeaseTable:
    """The leases as one run sees and changes them.

    Nobody else changes a hosted run's leases, so those of `others` are read only to ask for one.
    """

    def __init__(
        self,
        run: str,
        own: Iterable[Lease] = (),
        others: Callable[[], Iterable[Lease]] = tuple,
        standing: Callable[[str], Standing] = lambda _: "working",
        agents: int = limits.PARALLEL,
    ) -> None:
        self.run, self.standing, self.agents = run, standing, agents
        self.rows = list(own)
        self._others, self._has_others = others, False
        self._stored = set(self.rows)

    def of(self, path: str) -> list[Lease]:
        return [row for row in self.rows if row.path == path and row.run == self.run]

    def take_changes(self) -> LeaseChanges | None:
        """For the end of a step. The leases of others must be read again in the next."""
        if not self.rows and not self._stored:
            self._has_others = False
            return None
        if gone := self._stored.difference(self.rows):
            self._read_others()
        new = set(self.rows) - self._stored
        waiters = {row.run for row in self.rows if gone and not row.held and row.run != self.run}
        self.rows = [row for row in self.rows if row.run == self.run]
        self._stored, self._has_others = set(self.rows), False
        return LeaseChanges(gone, new, waiters) if gone or new else None

    def _read_others(self) -> None:
        if not self._has_others:
            others = [row for row in self._others() if row.run != self.run]
            self.rows = sorted([*self.rows, *others], key=lambda row: row.position)
            self._stored.update(others)
            self._has_others = True

    def acquire(self, path: str, claims: list[Claim]) -> Lease | None:
        """Grant the claims, or leave them in the queue and return what is in their way."""
        self._read_others()
        if not {(row.workspace, row.mode) for row in self.of(path)}.issuperset(claims):
            # A request has one place in line. Parts of it in two places could wait for each other's waiters.
            position = 1 + max((row.position for row in self.rows), default=0)
            held = {row.workspace: row for row in self.release(path) if row.held}
            new = [Lease(position, self.run, path, *claim, False) for claim in claims if claim[0] not in held]
            self.rows += [*held.values(), *new]
        wanted = [row for row in self.of(path) if not row.held]
        while obstacle := self._obstacle(wanted):
            if not self._evict(obstacle):
                return obstacle
        self.rows = [replace(row, held=True) if row in wanted else row for row in self.rows]
        return None

    def release(self, path: str, mode: LeaseMode | None = None) -> list[Lease]:
        dropped = [row for row in self.of(path) if mode in (None, row.mode)]
        if dropped:
            self.rows = [row for row in self.rows if row not in dropped]
        return dropped

    def _obstacle(self, wanted: list[Lease]) -> Lease | None:
        held = [row for row in self.rows if row.held]
        for claim in wanted:
            if claim.mode != "agent":
                if found := self._in_the_way(claim):
                    return found
                continue
            earlier = [row for row in self.rows if not row.held and row.position < claim.position]
            # An agent that is also waiting for a workspace keeps no slot from others.
            blocked = {row.position for row in earlier if self._in_the_way(row)}
            ahead = [row for row in earlier if row.position not in blocked]
            slots = [row for row in held + ahead if row.mode == "agent"]
            if len(slots) >= self.agents:
                return next((row for row in slots if self._is_forfeit(row)), slots[0])
        return None

    def _in_the_way(self, claim: Lease) -> Lease | None:
        """A holder of its workspace, or else an earlier waiter for it."""
        ahead = [
            row for row in self.rows if (row.held or row.position < claim.position) and conflict(row, claim)
        ]
        return max(ahead, key=lambda row: row.held, default=None)

    def _is_forfeit(self, row: Lease) -> bool:
        """A run with no live host keeps nothing but its mutation leases."""
        if row.run == self.run:
            return False
        is_mutation = row.held and row.mode == "write"
        return self.standing(row.run) in (("ended",) if is_mutation else ("ended", "parked", "hostless"))

    def _evict(self, obstacle: Lease) -> bool:
        if not self._is_forfeit(obstacle):
            return False
        self.rows.remove(obstacle)
        return True
