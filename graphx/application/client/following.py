"""Seeing to it that a run has a host, and staying with it until it ends or needs a person."""

import threading
import time
from collections.abc import Callable

from graphx.application.client.base import Verbs
from graphx.application.lookup import find_run
from graphx.application.secrets import Secrets
from graphx.application.services import HostLock, Services
from graphx.core.engine.records import Run
from graphx.protocol.clock import LOOK_FOR_SIGNALS
from graphx.protocol.decisions import Cancel
from graphx.protocol.events import Event
from graphx.protocol.report import Attention
from graphx.protocol.statuses import RUN_ENDED
lazy from graphx.application.host import host
lazy from graphx.application.notifying import notify
lazy from graphx.application.timer import keep_time

# How often a process that is not the host looks at the store.
_POLL = 0.025
_NAME_HOST_AFTER = 2.0

type OnEvent = Callable[[Event], None]


def can_detach(run: Run) -> bool:
    return not run.state.embedded or run.state.cancelling


class Following(Verbs):
    def detach(self, reference: str) -> None:
        """Let a run go on detached, unless it has a host, has ended, or only its own program can host it."""
        run = self._read_run(reference)
        self._started.pop(run.id, None)
        if run.status not in RUN_ENDED and can_detach(run) and self._services.hosts.pid(run.id) is None:
            self._services.hosts.launch(run.id, run.state.directory())

    def host(self, run: str, host_lock: HostLock) -> None:
        """Be the detached host of a run whose lock this process has taken."""
        host(self._services, run, host_lock, patient=True)

    def aid(self, run: str, role: str, lock: HostLock) -> None:
        """Be the `timer` or the `notifier` of a run, with that role's lock."""
        (keep_time if role == "timer" else notify)(self._services, run, lock)

    def follow(
        self,
        run: str,
        on_event: OnEvent | None = None,
        *,
        after: int = 0,
        on_interrupt: Callable[[], None] = lambda: None,
    ) -> None:
        """Host a run in this process, or watch its live host and take over if that dies, until it is at rest.

        Events later than `after` go to `on_event`, one at a time, on other threads. Ctrl-C cancels the run and
        waits for that; a second Ctrl-C stops waiting.
        """
        committer = self._started.pop(run, None)
        relay = on_event and _Relay(self._services, run, after, on_event)
        faults: list[BaseException] = []
        done = threading.Event()

        def host_or_watch() -> None:
            try:
                fresh = committer
                while not (host_lock := self._services.hosts.claim(run)):
                    fresh = None
                    self._wait_for_host(run, lambda: self._catch_up(run, relay))
                    if self._read_run(run).idle:
                        break
                if host_lock:
                    # What is in memory is only good if no other host has had the run since.
                    with self._services.store.read() as reader:
                        untouched = (
                            fresh is not None and reader.last_event(run) == fresh.engine.records.last_event
                        )
                    host(self._services, run, host_lock, relay, committer=fresh if untouched else None)
                if relay:
                    relay.catch_up()
            except BaseException as fault:
                faults.append(fault)
            finally:
                done.set()

        def await_done() -> None:
            while not done.wait(LOOK_FOR_SIGNALS):
                pass

        try:
            threading.Thread(target=host_or_watch, name="graphx-host", daemon=True).start()
            await_done()
        except KeyboardInterrupt:
            on_interrupt()
            self.interrupt(run)
            await_done()
            if not faults and self._read_run(run).status not in RUN_ENDED:
                host_or_watch()
        if faults:
            raise faults[0]

    def interrupt(self, run: str) -> None:
        """Cancel a run that the caller follows. Unlike a `Cancel` decision, an attempt may do this too."""
        self._committer(run).decide(Cancel())

    def await_rest(self, run: str, on_event: OnEvent | None = None, *, after: int = 0) -> None:
        """Like `follow`, for a run that this process is not to host."""
        relay = on_event and _Relay(self._services, run, after, on_event)
        self._wait_for_host(run, lambda: self._catch_up(run, relay))
        self._catch_up(run, relay)

    def _catch_up(self, run: str, relay: _Relay | None) -> bool:
        """Says whether the run is at rest."""
        if relay:
            relay.catch_up()
        return self.is_at_rest(run)

    def is_at_rest(self, run: str) -> bool:
        """Whether the host has left, or only waits for a lease whose holder needs a person."""
        if self._services.hosts.pid(run) is None:
            return True
        with self._services.store.read() as reader:
            waits = (each.attention.kind for each in reader.current_instances(run) if each.attention)
            return find_run(reader, run).idle and "lease" in waits

    def resuming_helps(self, reference: str, attention: Attention) -> bool:
        """Whether a host that is started from this process, with its environment, could get further."""
        with self._services.store.read() as reader:
            run = find_run(reader, reference)
            secrets = Secrets(reader.workflow(run.digest).secrets, self._services.environment)
        if attention.kind == "lease" and self._services.hosts.pid(run.id):
            return False
        return can_detach(run) and not secrets.missing

    def _read_run(self, reference: str) -> Run:
        with self._services.store.read() as reader:
            return find_run(reader, reference)

    def _wait_for_host(self, run: str, condition: Callable[[], bool]) -> None:
        """For as long as it takes. A host that is suspended is named once."""
        while not self._wait_until(condition, _NAME_HOST_AFTER):
            if self._services.hosts.warn_if_suspended(run):
                self._wait_until(condition, None)
                return

    def _wait_until(self, condition: Callable[[], bool], seconds: float | None) -> bool:
        deadline = None if seconds is None else time.monotonic() + seconds
        self._checkpoint()
        while not condition():
            if deadline is not None and time.monotonic() >= deadline:
                return False
            time.sleep(_POLL)
            self._checkpoint()
        return True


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
