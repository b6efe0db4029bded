import asyncio
import threading
from contextlib import asynccontextmanager

import anyio
import pytest

import graphx
from tests.library.flows import asking, is_whole, one_function

on_both = pytest.mark.parametrize("backend", ["asyncio", "trio"])


class Busy:
    """A run with a command and an async function under way, which holds a resource."""

    def __init__(self, product):
        self.product, self.log, self.events = product, [], []
        flow = graphx.Builder("busy")
        flow.command("nap", "touch $OUTSIDE/started; sleep 600", side_effect="none")
        flow.function("hang", self.hang, side_effect="none")
        flow.terminal("done", "success", needs=["nap", "hang"])
        self.workflow = flow.build()

    @asynccontextmanager
    async def client(self):
        try:
            yield
        finally:
            await anyio.sleep(0.01)
            self.log.append("closed")

    async def hang(self, context: graphx.Context):
        await context.aresource(self.client, scope="run")
        try:
            self.log.append("started")
            await anyio.sleep_forever()
        finally:
            self.log.append("stopped")

    async def listen(self, event):
        await anyio.sleep(0)
        self.events.append(event)

    async def run(self):
        await graphx.arun(self.workflow, on_event=self.listen)
        self.log.append("returned")

    async def started(self):
        while not (self.log and (self.product.outside / "started").exists()):
            await anyio.sleep(0.01)

    def check_stopped(self):
        assert self.log == ["started", "stopped", "closed"] and self.product.processes() == []
        assert is_whole(self.events) and self.events[-1].kind == "run.cancelled"
        assert graphx.status(self.events[0].run).nodes["hang"].status == "cancelled"


@on_both
def test_async_functions_and_callbacks_run_on_the_callers_loop(backend):
    threads, events = set(), []

    async def main():
        heard = anyio.Event()

        async def work():
            threads.add(threading.current_thread())
            await heard.wait()

        async def listen(event):
            events.append(event)
            if event.kind == "attempt.active":
                heard.set()

        workflow = asking(work)
        parked = await graphx.arun(workflow, on_event=listen)
        graphx.approve(parked, "ask", wait=False)
        return await graphx.aresume(parked, workflow, after=events[-1].seq, on_event=listen)

    assert anyio.run(main, backend=backend).outcome == "success"
    assert threads == {threading.current_thread()} and is_whole(events)


@on_both
def test_a_cancelled_scope_stops_and_awaits_every_child(product, backend):
    busy = Busy(product)

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(busy.run)
            await busy.started()
            group.cancel_scope.cancel()
        busy.check_stopped()

    anyio.run(main, backend=backend)


def test_an_asyncio_task_that_is_cancelled_again_and_again_still_awaits_every_child(product):
    busy = Busy(product)

    async def main():
        task = asyncio.create_task(busy.run())
        await busy.started()
        while task.cancel():
            await asyncio.sleep(0.002)
        assert task.cancelled()
        busy.check_stopped()

    asyncio.run(main())


def test_a_loop_that_shuts_down_cancels_the_run_that_was_left_on_it(product):
    busy, tasks = Busy(product), []

    async def main():
        tasks.append(asyncio.create_task(busy.run()))
        await busy.started()

    asyncio.run(main())
    assert graphx.status(busy.events[0].run).status in ("cancelled", "failed") and product.processes() == []


@on_both
def test_cancelling_at_any_moment_leaves_no_run_under_way(product, backend):
    workflow = one_function(anyio.sleep_forever)

    async def main():
        for seconds in (0, 0.0002, 0.001, 0.003, 0.01, 0.1):
            with anyio.move_on_after(seconds) as scope:
                await graphx.arun(workflow)
            assert scope.cancelled_caught

    anyio.run(main, backend=backend)
    assert set(product.sql("SELECT status FROM v_runs")) <= {("cancelled",)}


def test_a_callback_that_hangs_does_not_hold_up_a_cancellation(product, monkeypatch):
    monkeypatch.setattr("graphx.interfaces.library.handles.STOP_GRACE_SECONDS", 0.05)

    async def main():
        with anyio.CancelScope() as scope:

            async def listen(event):
                if event.kind == "run.waiting":
                    scope.cancel()
                    await anyio.sleep_forever()

            await graphx.arun(asking(), on_event=listen)

    anyio.run(main)
    assert product.sql("SELECT status FROM v_runs") == [("cancelled",)]


@on_both
def test_errors_are_raised_bare_and_not_in_a_group(backend):
    async def faulty(event):
        raise ValueError("from the callback")

    async def main():
        with pytest.raises(graphx.GraphXError, match="extra"):
            await graphx.arun(asking(), {"extra": 1})
        with pytest.raises(ValueError, match="from the callback"):
            await graphx.arun(asking(), on_event=faulty)

    anyio.run(main, backend=backend)
