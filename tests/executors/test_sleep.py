"""Time in which the processes of a run were suspended counts against no timeout and no budget."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from graphx.protocol.clock import AwakeClock
from tests.executors.acp_agent import end, say
from tests.executors.jobs import is_alive, pid_in
from tests.support.scripted_model import ScriptedModel
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

TIMEOUT = 2
HOLD = 'echo $$ >"$OUTSIDE/{0}"; until [ -e "$OUTSIDE/go" ]; do sleep 0.02; done'
FUNCTIONS = """
import os, time, graphx

def hold(context: graphx.Context):
    print(os.getpid(), file=open(os.environ["OUTSIDE"] + "/function", "w"))
    while not os.path.exists(os.environ["OUTSIDE"] + "/go"):
        time.sleep(0.02)
    return {"left": min(context.remaining, context.deadline - time.time())}
"""


def workflow(product, nodes, **keys):
    done = {"type": "terminal", "outcome": "success", "needs": list(nodes)}
    if "function" in nodes:
        (product.outside / "holding.py").write_text(FUNCTIONS)
        done["output"] = {"left": "{{ function.left }}"}
    document = keys | {"nodes": nodes | {"done": done}}
    return "".join(f"{key}: {json.dumps(value)}\n" for key, value in document.items())


def holding(name, timeout=TIMEOUT):
    return {"type": "command", "sideEffect": "none", "timeout": f"{timeout}s", "run": HOLD.format(name)}


FUNCTION = {
    "type": "function",
    "call": "holding.py:hold",
    "sideEffect": "none",
    "timeout": f"{TIMEOUT}s",
    "output": {"left": "number"},
}


@contextmanager
def suspended(processes):
    def send(number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


def finish(product, run):
    """Let the work end, but only after the host has had its look at the deadlines."""
    time.sleep(0.3)
    (product.outside / "go").touch()
    product.wait_for_run(run, "succeeded", "failed", "blocked", "ambiguous")
    assert dict(product.sql("SELECT path, status FROM v_nodes WHERE status != 'succeeded'")) == {}
    return product.json("status", run)


def test_work_that_is_suspended_with_its_host_keeps_its_timeout_and_budget(product):
    after = {"type": "command", "run": "true", "needs": ["command", "function"]}
    nodes = {"command": holding("command"), "function": FUNCTION, "after": after}
    run, _ = product.detach(workflow(product, nodes, budget={"time": f"{TIMEOUT}s"}))
    pid_in(product.outside / "command"), pid_in(product.outside / "function")
    with suspended(product.processes()):
        time.sleep(TIMEOUT + 0.7)
    assert 0 < finish(product, run)["output"]["left"] < TIMEOUT


def test_an_agent_and_a_model_that_are_suspended_with_their_host_keep_their_timeouts(product):
    timeout = 10
    plan = {"session/prompt": [{"shell": HOLD.format("agent")}, say("done"), end()]}
    program = [sys.executable, str(Path(__file__).with_name("acp_agent.py")), "/dev/null", json.dumps(plan)]
    keys = {"prompt": "wait", "timeout": f"{timeout}s"}
    nodes = {
        "agent": {"type": "agent", "provider": "acp", "command": program, **keys},
        "model": {"type": "llm", "model": "openai-chat:scripted", **keys},
    }
    with ScriptedModel(lambda _: wait_for((product.outside / "go").exists) and "done") as model:
        environment = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "made-up"}
        run, _ = product.detach(workflow(product, nodes), env=environment)
        pid_in(product.outside / "agent"), wait_for(lambda: model.requests)
        with suspended(product.processes()):
            time.sleep(timeout + 0.7)
        finish(product, run)


def test_a_supervisor_holds_a_command_to_its_timeout_while_only_the_host_is_stopped(product):
    run, host = product.detach(workflow(product, {"command": holding("command", timeout=1)}))
    command = pid_in(product.outside / "command")
    with suspended([psutil.Process(host)]):
        wait_for(lambda: not is_alive(command), "the command to be stopped")
    product.wait_for_run(run, "failed")
    assert product.json("status", run, code=None)["error"]["code"] == "timeout"


def test_work_that_hangs_after_a_sleep_still_times_out(product):
    run, _ = product.detach(workflow(product, {"function": FUNCTION}))
    pid_in(product.outside / "function")
    with suspended(product.processes()):
        time.sleep(TIMEOUT + 0.7)
    wait_for(lambda: product.sql("SELECT 1 FROM v_nodes WHERE path = 'function' AND status = 'failed'"))
    product.wait_for_run(run, "failed")
    assert product.json("status", run, code=None)["error"]["code"] == "timeout"


def test_a_jump_of_the_wall_clock_alone_is_a_sleep_from_the_first_reading(monkeypatch):
    clock, woken, wall = AwakeClock(), [], time.time
    clock.watch(on_waking := lambda: woken.append(True))
    began, set_at = clock.now(), wall()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: wall() + 3600)
        assert clock.until(set_at + 60, set_at) == pytest.approx(60, abs=1)
        assert clock.slept() == pytest.approx(3600, abs=1)
        assert clock.slept_since(time.time()) == 0
        wait_for(lambda: woken)
    assert 0 <= clock.now() - began < 60
    clock.unwatch(on_waking)


def test_code_that_holds_the_interpreter_is_not_taken_for_a_sleep():
    program = """
import time
from graphx.protocol.clock import awake
awake.watch()
began, size = awake.now(), 10**6
while time.process_time() < 1:
    sum(range(size := size * 4))
print(awake.now() - began, time.process_time())
"""
    counted, used = map(float, subprocess.check_output([sys.executable, "-Sc", program]).split())
    assert counted > used - 0.2
