import sqlite3
import threading
from contextlib import asynccontextmanager, closing, contextmanager, nullcontext

import anyio
import pytest

from graphx.adapters.host.functions import Context
from graphx.protocol.execution import Returned, Stopped
from tests.executors.jobs import carry_out, collecting, opened
from tests.executors.test_functions import host  # noqa: F401

# ruff: noqa: F811


class Ledger(list):
    """Makes resources, and lists each as it closes with the error that it saw."""

    def sync(self, name, on_close=lambda: None):
        @contextmanager
        def resource():
            seen = None
            try:
                yield name
            except Exception as error:
                seen = type(error).__name__
            on_close()
            self.append((name, seen))

        resource.__name__ = name
        return resource

    def async_(self, name, seconds=0.0):
        @asynccontextmanager
        async def resource():
            async with anyio.create_task_group():
                with self.sync(name)():
                    try:
                        yield name
                    finally:
                        await anyio.sleep(seconds)

        resource.__name__ = name
        return resource


def fail():
    raise OSError("stuck")


@pytest.mark.parametrize(("how", "seen"), [("return", None), ("raise", "KeyError"), ("stop", "Cancelled")])
def test_resources_close_in_reverse_order_however_the_function_ends(host, how, seen):
    ledger, ready = Ledger(), threading.Event()

    async def step(context: Context):
        assert context.resource(ledger.sync("a")) == "a"
        assert await context.aresource(ledger.async_("b", 0.01)) == "b"
        context.resource(ledger.sync("c"))
        ready.set()
        if how == "raise":
            raise KeyError("main")
        await anyio.sleep(60 if how == "stop" else 0)

    execution, ending = host.begin(step)
    ready.wait()
    if how == "stop":
        assert execution.stop()
    else:
        ending.result()
    assert ledger == [("c", seen), ("b", seen), ("a", seen)]
    if how == "raise":
        assert ending.result().failure.message == "step raised KeyError: 'main'"
    else:
        assert ending.result() == (Stopped() if how == "stop" else Returned(None))


@pytest.mark.parametrize("raises", [False, True])
def test_a_failing_close_stops_no_other_and_never_hides_the_first_error(host, raises):
    ledger = Ledger()

    def step(context: Context):
        context.resource(ledger.sync("a"))
        context.resource(ledger.sync("b", fail))
        if raises:
            raise KeyError("main")

    failure = host.run(step).failure
    assert [name for name, _ in ledger] == ["a"]
    assert failure.code == ("exception" if raises else "cleanup")
    prefix = "step raised KeyError: 'main'; also, " if raises else ""
    assert failure.message == prefix + "closing b failed with OSError: stuck"


def test_a_close_that_hangs_is_given_up(host):
    ledger, release = Ledger(), threading.Event()

    def step(context: Context):
        context.resource(ledger.sync("a"))
        context.resource(ledger.sync("b", release.wait))

    async def async_step(context: Context):
        await context.aresource(ledger.async_("a"))
        await context.aresource(ledger.async_("b", 60))

    for function in (step, async_step):
        ledger.clear()
        failure = host.run(function, cleanup=0.4).failure
        assert failure.message == "closing b failed with TimeoutError: it did not close within 0.4 s"
        assert ledger == [("a", None)]
    release.set()


def test_the_resources_of_a_function_that_will_not_stop_are_closed_anyway(host):
    ledger, ready, release = Ledger(), threading.Event(), threading.Event()

    def step(context: Context):
        context.resource(ledger.sync("a"))
        ready.set()
        release.wait()

    execution, ending = host.begin(step, grace=0.01)
    ready.wait()
    assert not execution.stop()
    assert (ledger, ending.result()) == ([("a", "Cancelled")], Stopped())
    release.set()


def test_a_resource_that_is_still_opening_is_cancelled_with_its_node(host):
    ready, undone = threading.Event(), []

    @asynccontextmanager
    async def slow():
        try:
            ready.set()
            await anyio.sleep_forever()
            yield
        finally:
            undone.append(True)

    async def step(context: Context):
        await context.aresource(slow)

    execution, ending = host.begin(step)
    ready.wait()
    assert execution.stop()
    assert (undone, ending.result()) == ([True], Stopped())


def test_a_resource_is_closed_on_the_thread_that_opened_it(host):
    def step(context: Context):
        return {"n": context.resource(lambda: closing(sqlite3.connect(""))).execute("select 1").fetchone()}

    async def async_step(context: Context):
        return step(context)

    assert host.run(step) == host.run(async_step) == Returned({"n": [1]})


def test_run_resources_are_shared_by_parallel_nodes_and_closed_once_by_the_executor(host):
    ledger = Ledger()
    first, second = ledger.async_("a"), ledger.sync("b", fail)

    async def step(context: Context):
        await context.aresource(first, scope="run")
        context.resource(second, scope="run")
        await context.aresource(ledger.async_("c"), scope="run", key="c")

    host.prepare(step)
    executions = [opened(host.executor, host.job) for _ in range(8)]
    for execution in executions:
        execution.start()
    assert {ending.result() for ending in list(map(collecting, executions))} == {Returned(None)}
    assert ledger == []
    failure = host.executor.close()
    assert (failure.code, failure.message) == ("cleanup", "closing b failed with OSError: stuck")
    assert ledger == [("c", None), ("a", None)]
    assert host.executor.close() is None
    assert carry_out(host.executor, host.job) == Returned(None)


def test_a_resource_that_failed_to_open_can_be_asked_for_again(host):
    tries = []

    def flaky():
        tries.append(1)
        return fail() if len(tries) == 1 else nullcontext()

    def step(context: Context):
        context.resource(flaky, scope="run")

    assert host.run(step).failure.code == "exception"
    assert carry_out(host.executor, host.job) == Returned(None)
