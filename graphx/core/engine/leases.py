"""Lease policy across runs, as a pure function of the store's lease rows and of how each run stands.

A request is all the claims of one instance. It is granted whole or not at all, and only when it conflicts with
no lease that is held and no earlier request. So waiters are served in order, and cannot deadlock.
"""

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec.structs import replace

from graphx.protocol.statuses import LeaseMode
from graphx.protocol.values import Record

# With a live host, a run is working or stuck. Without one, it is parked for a person, or its host died.
type Standing = Literal["working", "stuck", "parked", "hostless"]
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
    """The lease rows within one transaction, as one run sees and changes them."""

    def __init__(
        self, run: str, rows: Iterable[Lease], standing: Callable[[str], Standing], agents: int
    ) -> None:
        self.run = run
        self.rows = list(rows)
        self.standing = standing
        self.agents = agents

    def of(self, path: str) -> list[Lease]:
        return [row for row in self.rows if row.path == path and row.run == self.run]

    def acquire(self, path: str, claims: list[Claim]) -> Lease | None:
        """Grant the claims, or leave them in the queue and return what is in their way."""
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
        kept = row.run == self.run or (row.held and row.mode == "write")
        return not kept and self.standing(row.run) in ("parked", "hostless")

    def _evict(self, obstacle: Lease) -> bool:
        if not self._is_forfeit(obstacle):
            return False
        self.rows.remove(obstacle)
        return True
