"""How the host's threads run other people's code so that they can stop waiting for it."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any
lazy import asyncio

lazy import anyio
lazy from anyio import CancelScope
lazy from anyio.from_thread import BlockingPortal


def settle[T](future: Future[T], work: Callable[[], T]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)


def in_thread[T](work: Callable[[], T]) -> Future[T]:
    """Unlike a thread pool's, this thread does not keep the process alive if the work hangs."""
    future = Future[T]()
    threading.Thread(target=settle, args=(future, work), name="graphx-aside", daemon=True).start()
    return future


class Lane:
    """One thread that does work in turn, for objects that must be closed where they were made."""

    def __init__(self) -> None:
        self._queue = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]()
        self._latest: Future[Any] | None = None
        self._thread = threading.Thread(target=self._serve, name="graphx-function", daemon=True)
        self._thread.start()

    @property
    def thread(self) -> int | None:
        return self._thread.ident

    def submit[T](self, work: Callable[[], T]) -> Future[T]:
        """If earlier work hangs, this goes to another thread."""
        if self._latest and not self._latest.done():
            return in_thread(work)
        future = self._latest = Future[T]()
        self._queue.put((future, work))
        return future

    def close(self) -> None:
        self._queue.put(None)

    def _serve(self) -> None:
        while item := self._queue.get():
            settle(*item)


class EventLoop:
    """The caller's event loop, or else one of our own from first use until `close`."""

    def __init__(self, portal: BlockingPortal | None) -> None:
        self._given = portal
        self._own: BlockingPortal | None = None
        self._serving = Future[None]()
        self._lock = threading.Lock()
        self.thread: int | None = None

    @property
    def portal(self) -> BlockingPortal:
        if self._given:
            return self._given
        with self._lock:
            if self._own is None:
                # Not `start_blocking_portal`, which hangs the interpreter's exit if it is never closed.
                ready: Future[BlockingPortal] = Future()
                self._serving = in_thread(lambda: _serve_portal(ready))
                either: list[Future[Any]] = [ready, self._serving]
                wait(either, return_when=FIRST_COMPLETED)
                if not ready.done():
                    self._serving.result()
                self._own = ready.result()
            return self._own

    def close(self, seconds: float) -> None:
        with self._lock:
            portal, serving, self._own = self._own, self._serving, None
        if portal:
            # A function that ignores cancellation keeps the loop, but not the run, from ending.
            in_thread(lambda: portal.call(portal.stop, True))
            wait([serving], seconds)


class _ContextPool(ThreadPoolExecutor):
    """`run_in_executor`, unlike `to_thread`, would lose the variables that say whose work this is."""

    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return super().submit(copy_context().run, partial(fn, *args, **kwargs))


def _serve_portal(ready: Future[BlockingPortal]) -> None:
    async def serve() -> None:
        asyncio.get_running_loop().set_default_executor(_ContextPool())
        async with BlockingPortal() as portal:
            ready.set_result(portal)
            await portal.sleep_until_stopped()

    anyio.run(serve)


class Cancelled(Exception):
    """The work was stopped before it had finished."""


class AsyncTask[T]:
    """Async work on the loop. Its `outcome` is set only once it has really ended, even when it is cancelled."""

    def __init__(self, loop: EventLoop, work: Callable[[], Awaitable[T]], shield: bool = False) -> None:
        self.outcome = Future[T]()
        self._loop = loop
        self._work = work
        self._shield = shield
        self._scope: CancelScope | None = None
        self._cancelled = False

    def start(self) -> None:
        """Not from the loop's own thread."""
        try:
            self._portal = self._loop.portal
            self._portal.start_task_soon(self._run)
        except RuntimeError as error:
            self.outcome.set_exception(error)

    def cancel(self) -> None:
        """Returns at once, even if the loop is blocked."""
        self._cancelled = True
        if self._scope and not self.outcome.done():
            in_thread(lambda: self._portal.call(self.cancel_on_loop))

    def cancel_on_loop(self) -> None:
        self._cancelled = True
        if self._scope:
            self._scope.cancel()

    async def _run(self) -> None:
        self._loop.thread = threading.get_ident()
        try:
            with anyio.CancelScope(shield=self._shield) as self._scope:
                if not self._cancelled:
                    self.outcome.set_result(await self._work())
                    return
            self.outcome.set_exception(Cancelled("the node was stopped"))
        except anyio.get_cancelled_exc_class():
            self.outcome.set_exception(Cancelled("the task was cancelled from outside GraphX"))
            raise
        except BaseException as error:
            # SystemExit, too, must fail one node and not tear down the loop.
            self.outcome.set_exception(error)
