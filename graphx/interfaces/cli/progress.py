"""Progress while a run is followed: plain lines for a pipe or a file, and a live tree for a terminal."""

import _thread
import contextlib
import threading
import time
from datetime import datetime
from itertools import cycle
from queue import SimpleQueue
from typing import Self

lazy from rich.console import Group
lazy from rich.live import Live

from graphx.application.client import Client
from graphx.interfaces.cli import output, tree
from graphx.interfaces.cli.output import Line
from graphx.interfaces.cli.reports import headline
from graphx.interfaces.showing import words
from graphx.interfaces.showing.snapshot import Snapshot, latest_action, refresh_snapshot, take_snapshot
from graphx.interfaces.showing.text import one_line
from graphx.protocol.errors import GraphXError
from graphx.protocol.events import Event
from graphx.protocol.report import Attention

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
# Lines are written in batches, so that a fast run wakes this thread only now and then.
_BATCH_SECONDS = 0.1
_SAYS = {
    "node.running": "started",
    "node.queued": "queued",
    "node.sleeping": "sleeping",
    "node.waiting": "waiting",
    "node.blocked": "blocked",
    "node.ambiguous": "ambiguous",
    "node.succeeded": "done",
    "node.failed": "failed",
    "node.skipped": "skipped",
    "node.cancelled": "cancelled",
    "attempt.limited": "limited",
    "attempt.lost": "lost",
    "attempt.turn": "new turn",
    "workspace.drift": "files changed outside the run",
    "workspace.restored": "restored",
    "decision.cancel": "cancelling",
    "decision.tell": "guidance",
    "decision.pause": "paused",
    "decision.resume": "resumed",
    "decision.timeout": "timed out",
    "activity": "",
}


class ProgressView:
    """Draws on its own thread. `on_event` runs under the host's lock, so it only takes a note."""

    def __init__(self) -> None:
        self._closing = threading.Event()
        self._drawn = threading.Event()

    def on_event(self, event: Event) -> None:
        raise NotImplementedError

    def announce(self, text: str) -> None:
        raise NotImplementedError

    def _show(self) -> None:
        raise NotImplementedError

    def open(self) -> Self:
        # `Thread.start` waits for the thread, and Ctrl-C at the first line drawn can break that wait's lock.
        _thread.start_new_thread(self._draw, ())
        return self

    def _draw(self) -> None:
        try:
            self._show()
        finally:
            self._drawn.set()

    def close(self, patience: float | None = None) -> None:
        """Wait until all is drawn. Whoever reads it may have stopped reading."""
        self._closing.set()
        self._drawn.wait(patience)


class PlainView(ProgressView):
    def __init__(self, title: str) -> None:
        super().__init__()
        self._queue: SimpleQueue[Event | str | None] = SimpleQueue()
        self._started: dict[str, str] = {}
        self.announce(title)

    def on_event(self, event: Event) -> None:
        if event.kind in _SAYS:
            self._queue.put(event)

    def announce(self, text: str) -> None:
        self._queue.put(text)

    def close(self, patience: float | None = None) -> None:
        self._queue.put(None)
        super().close(patience)

    def _show(self) -> None:
        while True:
            batch = [self._queue.get(), *(self._queue.get() for _ in range(self._queue.qsize()))]
            if lines := [each if isinstance(each, str) else self._line(each) for each in batch if each]:
                output.note("\n".join(lines))
            if any(each is None for each in batch):
                return
            self._closing.wait(_BATCH_SECONDS)

    def _line(self, event: Event) -> str:
        path, verb, detail = event.path or "run", _SAYS[event.kind], event.detail
        if event.kind == "node.running":
            self._started[path] = event.at
        elif event.kind in ("node.succeeded", "node.failed"):
            if event.kind == "node.succeeded" and detail:
                verb, detail = detail, None
            if start := self._started.pop(path, None):
                verb += f" ({words.elapsed(start, event.at, 0)})"
        clock = datetime.fromisoformat(event.at).astimezone().time().isoformat("seconds")
        return f"{clock} {path}  {': '.join(filter(None, (verb, detail and one_line(detail))))}"


class LiveView(ProgressView):
    def __init__(self, client: Client, run: str, hint: str) -> None:
        super().__init__()
        self._client, self._run, self._hint = client, run, hint
        self._changed = True
        # The paths that events have named since the last snapshot.
        self._named: set[str] = set()
        # What each running node last did: from events in its own host, and from logs otherwise.
        self._told: dict[str, str] = {}
        self._logged: dict[str, str] = {}
        self._snapshot: Snapshot | None = None
        self._rows: list[tree.TreeRow] = []
        self._height: int = 0
        self._read_at = self._read_after = self._logs_at = 0.0
        self._heard_at = time.monotonic()
        self._spinner = cycle("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

    def on_event(self, event: Event) -> None:
        self._heard_at = time.monotonic()
        if event.kind == "activity":
            self._told[event.path or ""] = event.detail or ""
            return
        self._named.add(event.path or "")
        self._changed = True
        if self._told and event.kind.startswith("node."):
            self._told.pop(event.path or "", None)

    def announce(self, text: str) -> None:
        self._hint = text

    def _show(self) -> None:
        if self._closing.wait(_FIRST_FRAME):
            return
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
            named = [self._named.pop() for _ in range(len(self._named))]
            self._snapshot = (
                refresh_snapshot(self._client, self._snapshot, named)
                if self._snapshot
                else take_snapshot(self._client, self._run)
            )
            self._rows = tree.fit(self._snapshot.branches, max(1, height - 3 - len(self._footer())))
            # On a busy machine, the time that passed says more than the time that this thread ran.
            crowded = min(_LOOK_ANYWAY, _REST / 3 * (time.monotonic() - now))
            self._read_after = now + max(crowded, _REST * (time.thread_time() - began))
        if now >= self._logs_at + _LOOK_AT_LOGS:
            silent = [each for each in tree.running_leaves(self._rows) if each.path not in self._told]
            self._logged = {each.path: latest_action(self._client, self._run, each.path) for each in silent}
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
        report = self._snapshot.report
        needs = [each for each in report.attention if each.kind != "host"]
        asks = [line for each in needs[:2] for line in _need_lines(each)]
        if report.unheard:
            asks.append([(f"Guidance on its way to {', '.join(report.unheard)}", "dim")])
        return [[], *asks, [(self._hint, "dim")]]


def _need_lines(need: Attention) -> list[Line]:
    title = "Paused. To go on: " if need.kind == "paused" else "Needs you: "
    lines: list[Line] = [[(title, "bold yellow"), (need.commands[0], "cyan")]]
    if question := need.question:
        lines += ([("  │ ", "dim"), one_line(it)] for it in (question.text, " | ".join(question.choices)) if it)
    return lines
