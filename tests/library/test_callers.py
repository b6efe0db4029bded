"""What a call owes the program that makes it: its event loop, its Ctrl-C and its context variables."""

import signal
import subprocess
import sys
from contextvars import ContextVar

import anyio
import pytest

import graphx
from tests.library.flows import asking, is_whole, one_function
from tests.library.test_async import on_both
from tests.support.product import kill
from tests.support.waiting import wait_for

HELD = """
nodes:
  hold: {type: command, run: 'touch $OUTSIDE/started; until [ -e $OUTSIDE/go ]; do sleep 0.02; done'}
  done: {type: terminal, outcome: success, needs: [hold]}
"""


@on_both
def test_cancel_from_a_callback_leaves_the_loop_free_to_stop_an_async_function(backend):
    events = []

    async def main():
        started = anyio.Event()

        async def work():
            started.set()
            await anyio.sleep_forever()

        async def listen(event):
            events.append(event)
            if event.kind == "attempt.active":
                await started.wait()
                graphx.cancel(event.run)

        return await graphx.arun(one_function(work, side_effect="workspaceMutation"), on_event=listen)

    report = anyio.run(main, backend=backend)
    assert (report.status, report.nodes["only"].status) == ("cancelled", "cancelled") and is_whole(events)


def test_an_answer_from_a_callback_is_seen_through_by_the_awaited_call():
    workflow, events = asking(anyio.lowlevel.checkpoint), []

    def listen(event):
        events.append(event)
        if event.kind == "run.waiting":
            graphx.approve(event.run, "ask", workflow=workflow)

    assert anyio.run(lambda: graphx.arun(workflow, on_event=listen)).outcome == "success"
    assert is_whole(events)


def interrupted(script, once):
    program = subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True)
    wait_for(once.exists)
    program.send_signal(signal.SIGINT)
    return program.communicate(timeout=60)[1]


@pytest.mark.slow
def test_ctrl_c_cancels_a_run_that_blocks_asyncios_loop(product):
    script = (
        f"import asyncio, graphx\nasync def main(): graphx.run({product.workflow(HELD)!r})\nasyncio.run(main())"
    )
    said = interrupted(script, product.outside / "started")
    assert "KeyboardInterrupt" in said and "is cancelled." in said and product.processes() == []


@pytest.mark.slow
def test_giving_up_on_another_hosts_run_leaves_it_going(product):
    run, _ = product.detach(HELD)
    watching = product.outside / "watching"
    script = f"import graphx; graphx.resume({run!r}, after=0, on_event=lambda _: open({str(watching)!r}, 'w'))"
    assert "KeyboardInterrupt" in interrupted(script, watching)

    async def main():
        with anyio.CancelScope() as scope:
            await graphx.aresume(run, after=0, on_event=lambda _: scope.cancel())
        assert scope.cancelled_caught

    anyio.run(main)
    events = []

    def let_go(event):
        events.append(event)
        (product.outside / "go").touch()

    assert graphx.resume(run, after=0, on_event=let_go).outcome == "success" and is_whole(events)


@pytest.mark.slow
def test_a_watcher_takes_over_from_a_host_that_dies(product):
    run, host = product.detach(HELD)
    wait_for((product.outside / "started").exists)

    def kill_the_host(event):
        if event.seq == 1:
            kill(host)
            (product.outside / "go").touch()

    assert graphx.resume(run, after=0, on_event=kill_the_host).outcome == "success"


@pytest.mark.parametrize("backend", ["asyncio", "trio", None])
def test_functions_routers_and_reducers_see_a_copy_of_the_callers_variables(backend):
    tenant, seen = ContextVar("tenant", default="unset"), []

    def look(*_):
        seen.append(tenant.get())
        tenant.set("leaked")

    async def on_the_loop():
        look()

    def with_a_context(context: graphx.Context):
        anyio.run(on_the_loop)

    flow = graphx.Builder("variables")
    for call in (on_the_loop, with_a_context):
        flow.function(call.__name__, call, side_effect="none")
    state = {"n": {"type": "integer", "default": 0, "reduce": lambda old, new: look() or new}}
    with flow.machine("walk", state, max_steps=1) as walk:
        router = graphx.Router(lambda state: look() or "end", to=["end"])
        walk.step("step", lambda state: look() or {"n": 1}, next=router, side_effect="none")
    flow.terminal("done", "success", needs=["on_the_loop", "with_a_context", walk])

    async def main():
        return await graphx.arun(flow.build())

    tenant.set("acme")
    report = anyio.run(main, backend=backend) if backend else graphx.run(flow.build())
    assert (report.error, seen, tenant.get()) == (None, ["acme"] * 5, "acme")
