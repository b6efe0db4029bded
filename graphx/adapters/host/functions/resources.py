"""Resources that live as long as a node or a run, and the rules for closing them."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

lazy import anyio

from graphx.adapters.host.functions.concurrency import AsyncTask, Cancelled, EventLoop, in_thread, settle

type Runner = Callable[[Callable[[], Any]], Future[Any]]


class CleanupFault(NamedTuple):
    resource: str
    error: BaseException


class Resource:
    """A context manager that one function enters and GraphX later leaves."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.value = Future[Any]()
        # Whichever thread runs its code, that code is still the function's, and is kept to its worktree.
        self._context = copy_context()

    def close(self, error: BaseException | None) -> Future[Any]:
        raise NotImplementedError

    def abandon(self) -> None:
        """Closing is taking too long."""


class SyncResource(Resource):
    _manager: AbstractContextManager[Any]

    def __init__(self, name: str, factory: Callable[[], AbstractContextManager[Any]], home: Runner) -> None:
        super().__init__(name)
        self._factory = factory
        self._home = home

    def open(self) -> None:
        def enter() -> Any:
            self._manager = _checked(self._factory(), AbstractContextManager, self.name)
            return self._manager.__enter__()

        settle(self.value, enter)

    def close(self, error: BaseException | None) -> Future[Any]:
        def leave() -> None:
            if self.value.exception() is None:
                self._manager.__exit__(error and type(error), error, error and error.__traceback__)

        return self._home(partial(self._context.run, leave))


class AsyncResource(Resource):
    """Held by a shielded task of its own, as cancel scopes must be left by the task that entered them."""

    def __init__(
        self, name: str, factory: Callable[[], AbstractAsyncContextManager[Any]], loop: EventLoop
    ) -> None:
        super().__init__(name)
        self._factory = factory
        self._loop = loop
        self._released = anyio.Event()
        self._error: BaseException | None = None
        self._holder = AsyncTask(loop, self._hold, shield=True)
        self._holder.outcome.add_done_callback(self._fail_to_open)

    def open(self) -> None:
        in_thread(partial(self._context.run, self._holder.start))

    async def _hold(self) -> None:
        async with _checked(self._factory(), AbstractAsyncContextManager, self.name) as value:
            self.value.set_result(value)
            await self._released.wait()
            if self._error:
                raise self._error

    def _fail_to_open(self, outcome: Future[None]) -> None:
        if not self.value.done():
            self.value.set_exception(outcome.exception())

    def close(self, error: BaseException | None) -> Future[Any]:
        def release() -> None:
            self._error = error
            self._released.set()
            if not self.value.done():
                self._holder.cancel_on_loop()

        def leave() -> None:
            self._loop.portal.call(release)
            if self.value.exception() is None:
                self._holder.outcome.result()

        return in_thread(leave)

    def abandon(self) -> None:
        self._holder.cancel()


class Resources:
    """The resources of one scope."""

    def __init__(self, seconds_to_close: float) -> None:
        self._seconds_to_close = seconds_to_close
        self._lock = threading.Lock()
        self._open: dict[Hashable, Resource] = {}
        self._closed = False

    def share(self, key: Hashable, candidate: SyncResource | AsyncResource) -> Future[Any]:
        """The value of the resource under `key`. If there is none yet, `candidate` is opened."""
        with self._lock:
            if self._closed:
                raise Cancelled(f"{candidate.name} was asked for after its scope had ended")
            resource = self._open.setdefault(key, candidate)
        if resource is candidate:
            candidate.value.add_done_callback(lambda _: self._file(key, candidate))
            candidate.open()
        return resource.value

    def _file(self, key: Hashable, resource: Resource) -> None:
        # It goes behind whatever its own factory opened. If it failed, a later call may try again.
        with self._lock:
            if self._open.pop(key, None) and resource.value.exception() is None:
                self._open[key] = resource

    def close(self, error: BaseException | None) -> list[CleanupFault]:
        """Close each in reverse order, whatever the others do. They see `error` and cannot suppress it."""
        with self._lock:
            resources, self._open, self._closed = self._open, {}, True
        faults: list[CleanupFault] = []
        for resource in reversed(resources.values()):
            closing = resource.close(error)
            if not wait([closing], self._seconds_to_close).done:
                resource.abandon()
                late = TimeoutError(f"it did not close within {self._seconds_to_close:g} s")
                faults.append(CleanupFault(resource.name, late))
            elif (raised := closing.exception()) and not _merely_passes_on(raised, error):
                faults.append(CleanupFault(resource.name, raised))
        return faults


def _merely_passes_on(raised: Any, error: BaseException | None) -> bool:
    # A task group wraps what goes through it.
    if raised is not error and isinstance(raised, BaseExceptionGroup):
        inner: tuple[Any, ...] = getattr(raised, "exceptions", ())  # pyright: ignore[reportUnknownArgumentType]
        return all(_merely_passes_on(each, error) for each in inner)
    return raised is error


def _checked(manager: Any, kind: type, name: str) -> Any:
    if not isinstance(manager, kind):
        raise TypeError(
            f"{name} returned {type(manager).__name__}; `context.resource` needs a function that returns a "
            "context manager, and `context.aresource` one that returns an async context manager"
        )
    return manager
