"""Seeing to it that a run has a host, and staying with it until it ends or needs a person."""

import threading
import time
from collections.abc import Callable

from graphx.application.committer import Committer
from graphx.application.host import OnEvent, host
from graphx.application.lookup import find_run
from graphx.application.services import Services
from graphx.core.engine.records import Run
from graphx.protocol.decisions import Cancel
from graphx.protocol.events import Event
from graphx.protocol.statuses import RUN_ENDED

# Only a process that is not the host looks at the store in this way.
POLL = 0.025


def read_run(services: Services, reference: str) -> Run:
    with services.store.read() as reader:
        return find_run(reader, reference)


def can_detach(run: Run) -> bool:
    return not run.memo.embedded or run.memo.cancelling


def ensure_host(services: Services, reference: str) -> None:
    """Let a run go on detached, unless it has a host, has ended, or can be hosted only by its own program."""
    run = read_run(services, reference)
    if run.status not in RUN_ENDED and can_detach(run) and services.hosts.pid(run.id) is None:
        services.hosts.launch(run.id, run.memo.directory())


def wait_until(condition: Callable[[], bool], seconds: float | None) -> bool:
    deadline = None if seconds is None else time.monotonic() + seconds
    while not condition():
        if deadline is not None and time.monotonic() >= deadline:
            return False
        time.sleep(POLL)
    return True


def is_at_rest(services: Services, run: str) -> bool:
    """Whether the host has left, or only waits for a lease whose holder needs a person."""
    if services.hosts.pid(run) is None:
        return True
    with services.store.read() as reader:
        waits = (each.need.kind for each in reader.current_instances(run) if each.need)
        return find_run(reader, run).idle and "lease" in waits


class _Relay:
    """Passes on each event once and in order, whichever process committed it."""

    def __init__(self, services: Services, run: str, after: int, on_event: OnEvent) -> None:
        self._services, self._run, self._seen, self._on_event = services, run, after, on_event

    def __call__(self, event: Event) -> None:
        if event.seq > self._seen + 1:
            self.catch_up()
        elif event.seq in (0, self._seen + 1):
            self._seen = event.seq or self._seen
            self._on_event(event)

    def catch_up(self) -> None:
        with self._services.store.read() as reader:
            events = reader.events(self._run, self._seen)
        for event in events:
            self(event)


def follow(
    services: Services,
    run: str,
    on_event: OnEvent | None = None,
    *,
    after: int = 0,
    committer: Committer | None = None,
    on_interrupt: Callable[[], None] = lambda: None,
) -> None:
    """Host a run in this process, or watch its live host and take over if that dies, until it is at rest.

    Events later than `after` go to `on_event`, one at a time, on other threads. Ctrl-C cancels the run and
    waits for that; a second Ctrl-C stops waiting.
    """
    relay = on_event and _Relay(services, run, after, on_event)
    faults: list[BaseException] = []
    done = threading.Event()

    def watch() -> bool:
        if relay:
            relay.catch_up()
        return is_at_rest(services, run)

    def stay() -> None:
        try:
            fresh = committer
            while not (tenure := services.hosts.claim(run)):
                fresh = None
                wait_until(watch, None)
                if read_run(services, run).idle:
                    break
            if tenure:
                # What is in memory is only good if no other host has had the run since.
                with services.store.read() as reader:
                    untouched = fresh is not None and reader.last_event(run) == fresh.state.records.last_event
                host(services, run, tenure, relay, committer=fresh if untouched else None)
            if relay:
                relay.catch_up()
        except BaseException as fault:
            faults.append(fault)
        finally:
            done.set()

    try:
        threading.Thread(target=stay, name="graphx-host", daemon=True).start()
        done.wait()
    except KeyboardInterrupt:
        on_interrupt()
        Committer(services, run).decide(Cancel())
        done.wait()
        if not faults and read_run(services, run).status not in RUN_ENDED:
            stay()
    if faults:
        raise faults[0]
