"""The live tree, for a terminal."""

import contextlib
import time
from itertools import cycle

from graphx.application.services import Services
from graphx.interfaces.cli import output, tree
from graphx.interfaces.cli.output import Line
from graphx.interfaces.cli.progress import View
from graphx.interfaces.cli.reports import headline
from graphx.interfaces.showing.snapshot import Snapshot, latest_action, take_snapshot
from graphx.interfaces.showing.text import one_line
from graphx.protocol.errors import GraphXError
from graphx.protocol.events import Event

# A run that is over by then never loads the view at all.
_FIRST_FRAME = 0.1
_FRAME = 0.2
# When nothing has happened for a while, only the clocks need drawing.
_QUIET_AFTER = 5.0
_QUIET_FRAME = 1.0
# The view shares the interpreter with the engine, so it rests this many times as long as it works.
_REST = 30
_LOOK_AT_LOGS = 1.0
# Events tell of every change but one: a host that has died or been replaced.
_LOOK_ANYWAY = 5.0


class LiveView(View):
    def __init__(self, services: Services, run: str, hint: str) -> None:
        super().__init__()
        self._services, self._run, self._hint = services, run, hint
        self._changed = True
        # What each running node last did: from events in its own host, and from logs otherwise.
        self._told: dict[str, str] = {}
        self._logged: dict[str, str] = {}
        self._snapshot: Snapshot | None = None
        self._rows: list[tree.Row] = []
        self._height: int = 0
        self._read_at = self._read_after = self._logs_at = 0.0
        self._heard_at = time.monotonic()
        self._spinner = cycle("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

    def on_event(self, event: Event) -> None:
        self._heard_at = time.monotonic()
        if event.kind == "activity":
            self._told[event.path or ""] = event.detail or ""
            return
        self._changed = True
        if self._told and event.kind.startswith("node."):
            self._told.pop(event.path or "", None)

    def announce(self, text: str) -> None:
        self._hint = text

    def _show(self) -> None:
        if self._closing.wait(_FIRST_FRAME):
            return
        from rich.console import Group
        from rich.live import Live

        console, pause = output.console(), 0.0
        # If the terminal or the store has gone, the run has more to say about that than its view.
        with (
            contextlib.suppress(OSError, GraphXError),
            Live(console=console, auto_refresh=False, transient=True) as live,
        ):
            while not self._closing.wait(pause):
                self._read(console.height)
                began = time.thread_time()
                live.update(Group(*map(output.styled, self._frame())), refresh=True)
                is_quiet = time.monotonic() > self._heard_at + _QUIET_AFTER
                pause = max(_QUIET_FRAME if is_quiet else _FRAME, _REST * (time.thread_time() - began))

    def _read(self, height: int) -> None:
        now, began = time.monotonic(), time.thread_time()
        is_stale = self._changed or now > self._read_at + _LOOK_ANYWAY or height != self._height
        if is_stale and now >= self._read_after:
            self._changed, self._height, self._read_at = False, height, now
            self._snapshot = take_snapshot(self._services, self._run)
            self._rows = tree.fit(self._snapshot.branches, max(1, height - 3 - len(self._footer())))
            # On a busy machine, the time that passed says more than the time that this thread ran.
            crowded = min(_LOOK_ANYWAY, _REST / 3 * (time.monotonic() - now))
            self._read_after = now + max(crowded, _REST * (time.thread_time() - began))
        if now >= self._logs_at + _LOOK_AT_LOGS:
            silent = [each for each in tree.running_leaves(self._rows) if each.path not in self._told]
            self._logged = {each.path: latest_action(self._services, self._run, each) for each in silent}
            self._logs_at = now

    def _frame(self) -> list[Line]:
        assert self._snapshot
        now = time.time()
        actions = self._logged | {path: one_line(text) for path, text in self._told.copy().items()}
        drawn = tree.draw(self._rows, now, actions, next(self._spinner))
        return [headline(self._snapshot.report, now), [], *drawn, *self._footer()]

    def _footer(self) -> list[Line]:
        assert self._snapshot
        # Other work goes on meanwhile, so the question itself comes later.
        needs = [each for each in self._snapshot.report.attention if each.kind != "host"]
        asks: list[Line] = [[("Needs you: ", "bold yellow"), (each.commands[0], "cyan")] for each in needs[:2]]
        return [[], *asks, [(self._hint, "dim")]]
