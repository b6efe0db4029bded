"""The rules for closing resources, through whole runs."""

from contextlib import asynccontextmanager, contextmanager

import anyio
import pytest

import graphx
from tests.library.flows import one_function


class Ledger:
    def __init__(self, *faulty):
        self.closed, self._faulty = [], faulty

    @contextmanager
    def sync(self, name):
        try:
            yield
        finally:
            self.closed.append(name)
            if name in self._faulty:
                raise OSError(f"{name} is stuck")

    @asynccontextmanager
    async def in_loop(self, name):
        with self.sync(name):
            yield

    async def open_all(self, context):
        for scope in ("run", "node"):
            context.resource(lambda scope=scope: self.sync(f"{scope} 1"), scope=scope)
            await context.aresource(lambda scope=scope: self.in_loop(f"{scope} 2"), scope=scope)


IN_REVERSE = ["node 2", "node 1", "run 2", "run 1"]


@pytest.mark.parametrize(
    ("ending", "faulty", "status", "code"),
    [
        ("return", (), "succeeded", None),
        ("raise", (), "failed", "exception"),
        ("hang", (), "failed", "timeout"),
        ("cancel", (), "cancelled", None),
        ("return", ("node 2",), "failed", "cleanup"),
        ("return", ("run 2",), "failed", "cleanup"),
        ("raise", ("node 2", "run 2"), "failed", "exception"),
        ("hang", ("node 2", "run 2"), "failed", "timeout"),
        ("cancel", ("node 2", "run 2"), "cancelled", "cleanup"),
    ],
)
def test_all_close_in_reverse_and_the_first_error_stays_the_main_one(product, ending, faulty, status, code):
    ledger = Ledger(*faulty)

    async def work(context: graphx.Context):
        await ledger.open_all(context)
        if ending == "raise":
            raise ValueError("the first error")
        if ending == "cancel":
            await anyio.to_thread.run_sync(graphx.cancel, context.run, abandon_on_cancel=True)
        if ending != "return":
            await anyio.sleep_forever()

    report = graphx.run(one_function(work, timeout=0.4 if ending == "hang" else 60))

    assert ledger.closed == IN_REVERSE
    assert (report.status, report.error and report.error.code) == (status, code)
    assert report.outcome == ("success" if status == "succeeded" else None)
    if ending == "cancel" and faulty:
        [(error,)] = product.sql("SELECT detail FROM v_events WHERE kind = 'attempt.cancelled'")
        assert "node 2 is stuck" in error and "run 2 is stuck" in report.error.message
    else:
        assert all(f"{name} is stuck" in report.error.message for name in faulty)


def test_a_run_shares_one_resource_and_closes_it_while_it_waits_for_a_person():
    ledger, seen = Ledger(), []

    def use(context: graphx.Context):
        context.resource(lambda: ledger.sync("pool"), scope="run", key="pool")
        seen.append(len(ledger.closed))

    flow = graphx.Builder("shared")
    flow.function("first", use)
    flow.approval("ask", needs=flow.function("second", use, needs="first"))
    flow.terminal("done", "success", needs=flow.function("third", use, needs="ask"))
    workflow = flow.build()

    assert graphx.approve(graphx.run(workflow), "ask", workflow=workflow).outcome == "success"
    assert seen == [0, 0, 1] and ledger.closed == ["pool", "pool"]
