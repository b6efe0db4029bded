"""A handle on a run, which lasts for one call of the library.

The run is hosted on other threads. Its events wait in a queue for the caller, who gets them on its own thread
or event loop, so that a slow or faulty callback holds up nothing and may itself call the library.
"""

import inspect
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing, contextmanager
from typing import NamedTuple
lazy import logging

lazy import anyio.to_thread
lazy from anyio.from_thread import BlockingPortal
lazy from anyio.lowlevel import checkpoint

from graphx.application.client import Client
from graphx.protocol.clock import LOOK_FOR_SIGNALS
from graphx.protocol.errors import GraphXError
from graphx.protocol.events import Event
from graphx.protocol.limits import STOP_GRACE_SECONDS
from graphx.protocol.report import Report
from graphx.wiring import ctrl_z_deferred

type OnEvent = Callable[[Event], object]


class Target(NamedTuple):
    """The run that a call has started or found."""

    run: str
    # The last event that the caller does not want.
    after: int = 0
    follows: bool = True
    # Of a request that another call made first. Giving up on it cancels nothing.
    is_repeat: bool = False
    # It has a host already. Until this call takes over from that host, giving up cancels nothing either.
    is_guest: bool = False


class _GaveUp(Exception):
    pass


class _Awaited(threading.local):
    """The calls that are under way on this thread's event loop."""

    def __init__(self) -> None:
        self.handles: set[RunHandle] = set()

    @contextmanager
    def including(self, handle: RunHandle) -> Generator[None]:
        handles = self.handles
        handles.add(handle)
        try:
            yield
        finally:
            handles.discard(handle)


_awaited = _Awaited()


@contextmanager
def _ctrl_c_raised() -> Generator[None]:
    """`asyncio.run` answers Ctrl-C by cancelling its task, which a call that blocks the loop never sees."""
    handler = signal.getsignal(signal.SIGINT)
    is_asyncios = getattr(getattr(handler, "func", None), "__module__", None) == "asyncio.runners"
    if not is_asyncios or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


class RunHandle:
    def __init__(
        self,
        open_client: Callable[[BlockingPortal | None], Client],
        begin: Callable[[Client], Target],
        on_event: OnEvent | None,
    ) -> None:
        self._open_client, self._begin, self._on_event = open_client, begin, on_event
        self._portal: BlockingPortal | None = None
        self._changed = threading.Condition()
        self._events: deque[Event] = deque()
        self._jobs = 0
        # The calls whose event loop this one blocks.
        self._held_up: list[RunHandle] = []
        self._begun = threading.Event()
        self._following = threading.Lock()
        self._run: str | None = None
        self._seen = 0
        self._cancelled = False
        self._report: Report | None = None
        self._fault: BaseException | None = None
        self._callback_fault: Exception | None = None

    @ctrl_z_deferred()
    @_ctrl_c_raised()
    def block(self) -> Report:
        """Wait until the run is at rest. Ctrl-C cancels it and waits for that; a second one stops waiting."""
        if inspect.iscoroutinefunction(self._on_event):
            raise GraphXError("invalid_input", "on_event is async, so nothing would await it", "use arun")
        self._held_up = list(_awaited.handles)
        self._start(self._begin_and_follow)
        try:
            self._deliver_all()
        except BaseException as interruption:
            self._cancel()
            self._deliver_all()
            raise self._noted(interruption) from None
        return self._result()

    async def wait(self) -> Report:
        """Like `block`, with async functions on the caller's loop. Cancelling the task cancels the run."""
        await checkpoint()
        over, delivery = anyio.Event(), anyio.CancelScope()
        interruptions: list[BaseException] = []

        async def deliver(event: Event) -> None:
            nonlocal delivery
            with anyio.move_on_after(STOP_GRACE_SECONDS if self._cancelled else None) as delivery:
                try:
                    if inspect.isawaitable(result := self._on_event and self._on_event(event)):
                        await result
                except Exception as fault:
                    self._blame_callback(fault)
            if delivery.cancelled_caught:
                self._on_event = None

        async def serve() -> None:
            # Shielded, so that functions are stopped by the run's cancellation and not ahead of it.
            with anyio.CancelScope(shield=True):
                async with BlockingPortal() as self._portal:
                    if not self._cancelled:
                        self._start(self._begin_and_follow)
                    with anyio.CancelScope(shield=True):
                        await deliver_all()
                    # A cancellation from here on comes too late, and leaves the run at rest.
                    self._run = None
                    await self._portal.stop(cancel_remaining=True)
            over.set()

        async def deliver_all() -> None:
            # Its own limiter, or many runs at once would take all of the caller's threads.
            limiter = anyio.CapacityLimiter(1)
            while self._jobs or self._events:
                try:
                    await anyio.to_thread.run_sync(self._await_change, abandon_on_cancel=True, limiter=limiter)
                    while self._events:
                        await deliver(self._events.popleft())
                except (anyio.get_cancelled_exc_class(), KeyboardInterrupt, SystemExit) as interruption:
                    interruptions.append(interruption)
                    self._cancel()

        with ctrl_z_deferred(), _awaited.including(self):
            async with anyio.create_task_group() as group:
                group.start_soon(serve)
                try:
                    await over.wait()
                except BaseException:
                    delivery.deadline = anyio.current_time() + STOP_GRACE_SECONDS
                    self._cancel()
                    raise
        if interruptions:
            raise self._noted(interruptions[0])
        return self._result()

    def _start(self, job: Callable[[Client], None]) -> None:
        def work() -> None:
            try:
                client = self._open_client(self._portal)
                with closing(client):
                    job(client)
            except BaseException as fault:
                self._fault = self._fault or fault
            finally:
                if job == self._begin_and_follow:
                    self._begun.set()
                with self._changed:
                    self._jobs -= 1
                    self._changed.notify_all()

        with self._changed:
            self._jobs += 1
        threading.Thread(target=work, name="graphx-call", daemon=True).start()

    def _begin_and_follow(self, client: Client) -> None:
        with self._following:
            if self._cancelled:
                return
            target = self._begin(client)
            self._seen = target.after
            follows = target.follows and not self._leave_to_held_up_call(target.run)
            if follows and target.is_repeat:
                client.detach(target.run)
            if follows and (target.is_repeat or target.is_guest):
                follows = self._watch(client, target.run)
            self._run = target.run if follows else None
            self._begun.set()
            if follows:
                self._follow(client, target.run)
            self._report = client.report(target.run)

    def _leave_to_held_up_call(self, run: str) -> bool:
        """The run may need the loop that this call blocks. So the call that awaits it there sees it through."""
        other = next((each for each in self._held_up if each._run == run), None)
        if other:
            other._start(lambda client: other._follow_again(client, run))
        return other is not None

    def _watch(self, client: Client, run: str) -> bool:
        """Wait for another call's run. Says whether it is left without a host, and so falls to this call."""

        def give_up() -> None:
            if self._cancelled:
                raise _GaveUp

        watcher = client.on_behalf_of(client.caller, give_up)
        try:
            watcher.await_rest(run, self._on_event and self._post, after=self._seen)
        except _GaveUp:
            return False
        return not client.find(run).idle

    def _follow(self, client: Client, run: str) -> None:
        client.follow(run, self._on_event and self._post, after=self._seen)

    def _cancel(self) -> None:
        """Returns at once. The call then lasts until the run's work has stopped."""
        was_cancelled, self._cancelled = self._cancelled, True
        if not was_cancelled and (self._jobs or self._run):
            self._start(self._see_cancelled)

    def _see_cancelled(self, client: Client) -> None:
        self._begun.wait()
        if run := self._run:
            client.interrupt(run)
            self._follow_again(client, run)

    def _follow_again(self, client: Client, run: str) -> None:
        """After a decision, as the host may have left just before it."""
        with self._following:
            self._follow(client, run)
            self._report = client.report(run)

    def _post(self, event: Event) -> None:
        self._seen = event.seq or self._seen
        with self._changed:
            self._events.append(event)
            self._changed.notify_all()

    def _await_change(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._events or not self._jobs, LOOK_FOR_SIGNALS)

    def _deliver_all(self) -> None:
        while self._jobs or self._events:
            self._await_change()
            while self._on_event and self._events:
                try:
                    self._on_event(self._events.popleft())
                except Exception as fault:
                    self._blame_callback(fault)

    def _blame_callback(self, fault: Exception) -> None:
        """Said at once and raised at the end, so that a fault in a progress display costs no work."""
        if self._callback_fault is None:
            self._callback_fault = fault
            logging.getLogger("graphx").error("on_event raised; run %s goes on", self._run, exc_info=fault)

    def _result(self) -> Report:
        if fault := self._fault or self._callback_fault:
            raise self._noted(fault)
        assert self._report
        return self._report

    def _noted(self, error: BaseException) -> BaseException:
        if self._report:
            error.add_note(f"GraphX run {self._report.run} is {self._report.status}.")
        elif self._run:
            error.add_note(f"GraphX run {self._run} was under way; see `graphx status {self._run}`.")
        return error
