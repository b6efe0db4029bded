"""Decides when to kill and whom, and does it. Only descendants of the fork server are ever signalled."""

import contextlib
import signal
import time
from collections import Counter
from dataclasses import dataclass

import psutil

from graphx.adapters.host.commands import pool
from tests.soak.merging import IN_THE_HOST, PAUSES
from tests.soak.wal import rows_after_a_kill
from tests.support.product import kill

EVERYTHING = "all at once"
BEFORE, AFTER, LATER = "just before a commit", "just after a commit", "at a random time"
# Hosts die at commits anyway, and the others are not always there to be killed.
_WEIGHTS = {"host": 2, "MCP server": 3, "app-server": 5, "command": 5, "ACP agent": 5, EVERYTHING: 2}
_ACP_TURN = "graphx.adapters.host.acp.turn"
# The nodes whose work is done inside the host, and dies with it.
_IN_A_HOST = ("function", "llm")


@dataclass(frozen=True)
class Blow:
    # Of the commit or, if `when` is a stage of a merge, of the effect or pause in it.
    number: int
    when: str
    # Otherwise the victim is the process that makes the commit or the merge or, at a random time, any one.
    everything: bool = False
    # A random time is this long after the commit, or if `midway`, after a mutation has come to its middle.
    delay: float = 0.0
    midway: bool = False


class Killer:
    """Strikes `count` times, unless the runs end their `work` mutations first.

    A `gentle` one spares commands, agents and app-servers.
    """

    def __init__(self, product, forks, ledger, random, *, first, count, gentle, work):
        self._product, self._forks, self._ledger, self._random = product, forks, ledger, random
        self._count, self._gentle, self._work = count, gentle, work
        self._held = product.outside / "held"
        self.kills = Counter()
        self._aim(first)

    def tend(self):
        changed, blow = self._forks.tend(), self._blow
        if blow is None or not self._forks.fuse.burnt:
            return
        if blow.when in PAUSES:
            if self._held.exists():
                hosts = [fork.pid for fork in self._forks.live.values() if fork.role == "host"]
                self._strike(EVERYTHING if blow.everything else "host", list(map(psutil.Process, hosts)))
            return
        if blow.when == LATER:
            if blow.midway and not self._held.exists():
                return
            self._due = self._due or time.monotonic() + blow.delay
            if time.monotonic() >= self._due:
                self._strike_at_random()
            return
        for fork in changed:
            if fork.stopped:
                return self._strike(EVERYTHING, ())
            if fork.code == -signal.SIGKILL and fork.pid not in self._struck:
                return self._record(fork.role)

    def rest(self):
        self._blow = None
        self._forks.fuse.light(0)
        for hold in self._product.outside.glob("hold*"):
            hold.unlink()
        self._held.unlink(missing_ok=True)

    def _aim(self, blow=None, struck=()):
        self._due, self._struck = None, struck
        self.rest()
        if self.kills.total() >= self._count:
            return
        self._blow = blow = blow or self._draw()
        if word := PAUSES.get(blow.when):
            (self._product.outside / f"hold-{word}-{self._ledger.count(word) + blow.number}").touch()
            return
        if blow.midway:
            (self._product.outside / "hold").touch()
        # A fork that stops itself stays at the commit until it is killed with all the others.
        number = signal.SIGSTOP if blow.everything else signal.SIGKILL
        if blow.when in IN_THE_HOST:
            self._forks.fuse.light(blow.number, number, counting=blow.when)
        else:
            self._forks.fuse.light(blow.number, number * (blow.when == BEFORE), number * (blow.when == AFTER))

    def _draw(self):
        random = self._random
        if random.random() < 0.4:
            everything = not self._gentle and random.random() < 0.3
            return Blow(random.randint(1, 2), random.choice((BEFORE, AFTER)), everything)
        if random.random() < 0.5 and self._ledger.count("end") < self._work:
            return Blow(0, LATER, delay=random.uniform(0, 0.01), midway=True)
        return Blow(random.randint(0, 2), LATER, delay=random.uniform(0, random.choice((0.02, 0.08, 0.3))))

    def _strike_at_random(self):
        choices = [(EVERYTHING, ())] if self._blow.everything else self._victims()
        if not choices:
            return self._aim()
        victim, processes = self._random.choices(choices, [_WEIGHTS[name] for name, _ in choices])[0]
        self._strike(victim, processes)

    def _victims(self):
        processes, choices = self._forks.descendants(), []
        for process in processes:
            with contextlib.suppress(psutil.Error):
                if fork := self._forks.live.get(process.pid):
                    choices += [(fork.role, [process])] if fork.role in _WEIGHTS else []
                elif self._gentle:
                    continue
                elif "app-server" in process.cmdline():
                    choices.append(("app-server", [process]))
                elif (name := _supervised_by(process)) and (children := process.children()):
                    # The supervisor, or what it runs, or both with all below them.
                    whole = [process, *process.children(recursive=True)]
                    choices.append((name, self._random.choice(([process], children, whole))))
        return choices + ([(EVERYTHING, ())] if processes and not self._gentle else [])

    def _strike(self, victim, processes):
        processes = self._forks.freeze() if victim == EVERYTHING else processes
        kill(*processes)
        self._record(victim, {process.pid for process in processes})

    def _open_attempts(self):
        if not (self._product.home / "runs").exists():
            return []
        query = "SELECT attempt, path, type FROM v_attempts WHERE ended_at IS NULL"
        return rows_after_a_kill(self._product.home / "graphx.db", query)

    def _record(self, victim, struck=()):
        is_graphx = victim in ("host", "MCP server", "command line")
        for attempt, path, kind in self._open_attempts():
            if not is_graphx or (victim == "host" and kind in _IN_A_HOST):
                self._ledger.note("harmed", attempt, path)
        self.kills[victim, self._blow.when] += 1
        self._aim(struck=struck)


def _supervised_by(process):
    words = process.cmdline()
    return "command" if pool.PROGRAM in words else "ACP agent" if _ACP_TURN in words else None
