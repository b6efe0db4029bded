"""Ending every process that provably belongs to an attempt, and no other.

A process is the attempt's if it carries the attempt's mark, if its parent is the attempt's, or if its session
was begun by a process of the attempt: no process can join a session except by being born into it.
"""

import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from graphx.adapters.host.processes.table import ATTEMPT_VARIABLE, Process, Session
from graphx.protocol.limits import STOP_GRACE_SECONDS

if sys.platform == "linux":
    from graphx.adapters.host.processes import linux as system
else:
    from graphx.adapters.host.processes import portable as system

__all__ = ["ATTEMPT_VARIABLE", "KILL_SECONDS", "stop_attempt", "system"]

KILL_SECONDS = 5.0
_LONGEST_PAUSE = 0.05
_LISTINGS = 50


def stop_attempt(
    attempt: str,
    session: Session | None = None,
    *,
    grace: float = STOP_GRACE_SECONDS,
    linger: float = 0.0,
    supervising: bool = False,
) -> bool:
    """End the attempt's processes and say whether none is left. The caller itself is spared.

    They get `linger` seconds to end by themselves, then SIGTERM, and after `grace` seconds SIGKILL.
    A `supervising` caller has no children but the attempt's, and outlasts a SIGTERM to its own group.
    """
    # Without a session all proof begins at a mark, and usually there is none.
    if not session and not any(system.is_marked(pid, attempt) for pid in _other_pids()):
        return True
    family = _Family(attempt, session, supervising)
    if family.ends_within(linger):
        return True
    # Only once, so that what a process starts in order to clean up can finish.
    family.send(signal.SIGTERM)
    family.send(signal.SIGCONT)
    return family.ends_within(grace) or family.ends_within(KILL_SECONDS, killing=True)


def _other_pids() -> Iterator[int]:
    """A process may fork and end while we look, so list again until nothing is new."""
    seen = {os.getpid()}
    for _ in range(_LISTINGS):
        fresh = [pid for pid in system.pids() if pid not in seen]
        if not fresh:
            return
        seen.update(fresh)
        yield from fresh


class _Family:
    """Remembers its members, since the proof by descent is gone once a parent has died."""

    def __init__(self, attempt: str, origin: Session | None, supervising: bool) -> None:
        self._supervising = supervising
        self._attempt = attempt
        self._origin = origin
        self._members: set[Process] = set()
        self._sessions = {origin.leader} if origin and origin.certain else set[int]()

    def ends_within(self, seconds: float, killing: bool = False) -> bool:
        deadline = time.monotonic() + seconds
        pause = 0.001
        while self._look():
            if killing:
                self.send(signal.SIGKILL)
            if time.monotonic() >= deadline:
                return False
            time.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
        return True

    def send(self, number: signal.Signals) -> None:
        # A signal to a group also reaches the children that were born since the last look.
        groups = self._sessions & {member.group for member in self._members}
        if number == signal.SIGKILL or not self._supervising:
            groups.discard(os.getpgrp())
        for group in groups:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
        for member in self._members:
            present = member.group not in groups and system.describe(member.pid)
            if present and present.started == member.started:
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(member.pid, number)

    def _look(self) -> bool:
        """Bring the members up to date, and say whether there are any."""
        known = {(member.pid, member.started) for member in self._members}
        live: list[Process] = []
        marked: list[Process] = []
        for process in filter(None, map(system.describe, _other_pids())):
            adopted = self._supervising and process.parent == os.getpid()
            if (
                adopted
                or (process.pid, process.started) in known
                or system.is_marked(process.pid, self._attempt)
            ):
                marked.append(process)
            elif system.describe(process.pid) is None:
                continue
            live.append(process)
        if self._origin and self._still_ours(self._origin, live, marked):
            self._sessions.add(self._origin.leader)
        self._members = self._with_kin(marked, live)
        # The number of an empty session is free for a stranger.
        self._sessions &= {member.session for member in self._members}
        return bool(self._members)

    @staticmethod
    def _still_ours(origin: Session, live: list[Process], marked: list[Process]) -> bool:
        """Whether the session with the recorded number is the recorded one, and not a later namesake."""
        if any(process.session == origin.leader for process in marked):
            return True
        inside = [process.pid for process in live if process.session == origin.leader]
        return bool(inside) and origin.leader not in inside and system.pids_are_unique_since(origin.since)

    def _with_kin(self, marked: list[Process], live: list[Process]) -> set[Process]:
        # Under a pid: its children, and the members of the session that it leads.
        kin = defaultdict[int, list[Process]](list)
        for process in live:
            kin[process.parent].append(process)
            kin[process.session].append(process)
        members = set[Process]()
        pending = marked + [process for process in live if process.session in self._sessions]
        while pending:
            process = pending.pop()
            if process not in members:
                members.add(process)
                pending += kin[process.pid]
                if process.pid == process.session:
                    self._sessions.add(process.session)
        return members
