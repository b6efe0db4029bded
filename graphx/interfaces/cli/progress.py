"""Progress while a run is followed: the base of both views, and the plain lines for a pipe or a file."""

import threading
from datetime import datetime
from queue import SimpleQueue
from typing import Self

from graphx.interfaces.cli import output
from graphx.interfaces.showing import words
from graphx.interfaces.showing.text import one_line
from graphx.protocol.events import Event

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
    "activity": "",
}


class View:
    """Draws on its own thread. `on_event` runs under the host's lock, so it only takes a note."""

    def __init__(self) -> None:
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._show, name="graphx-view", daemon=True)

    def on_event(self, event: Event) -> None:
        raise NotImplementedError

    def announce(self, text: str) -> None:
        raise NotImplementedError

    def _show(self) -> None:
        raise NotImplementedError

    def open(self) -> Self:
        self._thread.start()
        return self

    def close(self, patience: float | None = None) -> None:
        """Wait until all is drawn. Whoever reads it may have stopped reading."""
        self._closing.set()
        self._thread.join(patience)


class PlainView(View):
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
