"""Turns on Codex's real daemon, in the code mode of its default model. `test_codex_daemon` runs these."""

import json
import threading
from contextlib import closing, contextmanager, suppress

import msgspec
import pytest

from graphx.adapters.host.asking import ASK_SERVER
from graphx.adapters.host.codex.connection import Connection, Refused
from graphx.adapters.host.codex.settings import CodexSettings
from graphx.adapters.host.codex.thread import Thread
from graphx.protocol.execution import Answered, Lost, NeverStarted, Stopped
from tests.executors.codex_bench import FULL_ACCESS, TMP_IS_CLOSED, log_of, next_turn, open_bench
from tests.support.codex import Client
from tests.support.codex_daemon import Daemon, raise_loopback
from tests.support.product import Product
from tests.support.scripted_model import Call, Exec, steps
from tests.support.waiting import wait_for

MARK = "echo $GRAPHX_ATTEMPT"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    raise_loopback()
    root = tmp_path_factory.mktemp("daemon")
    with open_bench(root, code_mode=True, tables=TMP_IS_CLOSED) as bench, Daemon(bench.codex) as bench.daemon:
        yield bench


@pytest.fixture
def bench(installed):
    installed.daemon.set_grace(1)
    installed.daemon.do("start")
    installed.model.requests.clear()
    installed.release = threading.Event()
    yield installed
    installed.release.set()
    assert installed.executor.close() is None


@pytest.fixture
def product(bench, tmp_path):
    product = Product(tmp_path)
    product.environment |= {name: bench.codex.environment[name] for name in ("PATH", "CODEX_HOME")}
    yield product
    product.close()


def ask_daemon(bench, method, **params):
    with closing(Client(bench.codex.socket)) as client:
        return client.call(method, **params)


def turns_of(bench, thread):
    return ask_daemon(bench, "thread/read", threadId=thread, includeTurns=True)["thread"]["turns"]


def is_loaded(bench, thread):
    return thread in ask_daemon(bench, "thread/loaded/list")["data"]


def await_requests(bench, *threads, count=1):
    """By thread, as a stranger's turn from an earlier scene may have been continued."""

    def has_asked(thread):
        return sum(request.thread == thread for request in bench.model.requests) >= count

    wait_for(lambda: all(map(has_asked, threads)), f"request {count} to the model")


def begin_strangers_turn(bench):
    """A person's own, which a restarted daemon goes on with."""
    with closing(Client(bench.codex.socket)) as client:
        thread = client.start_thread(bench.workspace)
        client.start_turn(thread, "stranger")
    await_requests(bench, thread)
    return thread


def hold_only(bench, prompt, script):
    def either(request):
        return bench.release.wait() and "done" if request.prompt == prompt else script(request)

    bench.model.script = either


@contextmanager
def draining(bench, thread):
    """The daemon waits for its running turns, such as that of `thread`, until the block ends."""

    def is_draining():
        with closing(Connection(str(bench.codex.socket))) as connection:
            with suppress(Refused):
                connection.call("thread/resume", threadId=thread, excludeTurns=True)
            return connection.is_draining

    bench.daemon.set_grace(120)
    restart = bench.pool.submit(bench.daemon.do, "restart")
    try:
        wait_for(is_draining, "the drain")
        yield
    finally:
        bench.release.set()
        restart.result()


def test_a_run_edits_asks_and_answers_in_code_mode_on_the_daemon(bench, product):
    def script(request):
        assert request.code_mode
        if "blue" in request.prompt:
            return steps("echo $GRAPHX_ATTEMPT $GIVEN > made", answer={"colour": "blue"})(request)
        return steps(Call("ask_user", {"question": "Which colour?"}, server=ASK_SERVER))(request)

    bench.model.script = script
    flow = """
        nodes:
          paint: {type: agent, prompt: Paint., ask: true, env: {GIVEN: given}, output: {colour: string}}
          done: {type: terminal, outcome: success, needs: [paint]}
    """
    waiting = product.run(flow, code=None)
    assert [need["kind"] for need in waiting["attention"]] == ["question"]
    # The thread is restored with the user's settings, and must get the task's again.
    bench.daemon.do("restart")
    product.cli("tell", waiting["run"], "paint", "blue", code=None)
    product.wait_for_run(waiting["run"], "succeeded")

    _attempt, given = (product.repository / "made").read_text().split()
    [thread] = {request.thread for request in bench.model.requests}
    assert given == "given" and len(turns_of(bench, thread)) == 2


def test_code_mode_keeps_to_the_sandbox_and_is_logged(bench):
    patch = json.dumps("*** Begin Patch\n*** Add File: patched\n+x\n*** End Patch")
    bench.model.script = steps(
        "touch touched ../escaped; echo tried", Exec(f"await tools.apply_patch({patch})")
    )
    made = [bench.workspace / "touched", bench.workspace / "patched", bench.workspace.parent / "escaped"]

    assert bench.run(bench.job(read_only=True))[0] == Answered("done", sandboxed=True)
    assert [path.exists() for path in made] == [False, False, False]

    ending, _, job = bench.run(bench.job())
    assert ending == Answered("done") and is_loaded(bench, job.handle)
    assert [path.exists() for path in made] == [True, True, False]
    assert "[command]" in log_of(job) and "[edit]" in log_of(job)


def test_a_script_that_outlives_its_turn_does_no_more_once_the_turn_is_stopped(bench):
    ledger, later = bench.workspace / "ticks", bench.workspace / "tocks"

    def ticking(file):
        tick = json.dumps({"cmd": f"echo >> {file}; sleep 0.05", "login": False})
        return f'// @exec: {{"yield_time_ms": 100}}\nwhile (true) await tools.exec_command({tick});'

    def ticks(file):
        return file.stat().st_size if file.exists() else 0

    def script(request):
        file = ledger if request.prompt == "work" else later
        if not request.step:
            return Exec(ticking(file))
        wait_for(lambda: ticks(file) > (2 if file is ledger else 20), "the script")
        return "done"

    bench.model.script = script
    assert bench.run(bench.job())[0] == Answered("done")
    stopped_at = ticks(ledger)
    # The same script in another thread is the clock.
    bench.run(bench.job("clock"))
    assert ticks(ledger) == stopped_at


def test_a_restarted_daemon_goes_on_with_no_turn_of_ours_even_with_no_host(bench):
    bench.held()
    artifacts = bench.folder / "artifacts"
    artifacts.mkdir()
    jobs = [bench.job(**keys) for keys in ({"options": FULL_ACCESS}, {"read_only": True}, {})]
    jobs.append(msgspec.structs.replace(bench.job(read_only=True), artifacts=str(artifacts)))
    jobs = [bench.killed_host(job, "started") for job in jobs]
    await_requests(bench, *(job.handle for job in jobs))
    stranger = begin_strangers_turn(bench)

    bench.daemon.do("restart")

    # Threads are restored in the order of their ids, which is that of their age.
    wait_for(lambda: len(turns_of(bench, stranger)) == 2, "the daemon to go on with the stranger's turn")
    wait_for(lambda: all(is_loaded(bench, job.handle) for job in jobs), "the restored threads")
    for job in jobs:
        execution = bench.recover(job)
        assert isinstance(execution.collect(), Lost) and execution.stop()
        assert [turn["status"] for turn in turns_of(bench, job.handle)] == ["interrupted"]
    assert turns_of(bench, stranger)[-1]["status"] == "inProgress"

    bench.model.script = steps(MARK)
    assert bench.run(next_turn(jobs[0]))[0] == Answered("done")
    assert any(jobs[0].attempt in result for request in bench.model.requests for result in request.results)
    # A person who opens the thread later can work in it.
    bench.daemon.do("restart")
    opened = ask_daemon(bench, "thread/resume", threadId=jobs[0].handle)
    assert opened["runtimeWorkspaceRoots"] == [str(bench.workspace)]


def test_a_turn_that_the_daemon_went_on_with_all_the_same_is_stopped(bench, monkeypatch):
    """As it does with one that GraphX 0.1 began."""
    turn = CodexSettings.turn
    monkeypatch.setattr(CodexSettings, "turn", lambda *given: turn(*given) | {"environments": None})
    bench.held()
    _, job = bench.begin(bench.job(options=FULL_ACCESS))
    await_requests(bench, job.handle)
    bench.daemon.do("restart")
    await_requests(bench, job.handle, count=2)

    execution = bench.recover(job)
    assert isinstance(execution.collect(), Lost) and execution.stop()
    assert [turn["status"] for turn in turns_of(bench, job.handle)] == ["interrupted", "interrupted"]


def test_a_run_that_starts_during_a_drain_does_not_wait_for_it(bench, product):
    hold_only(bench, "stranger", steps("touch made"))
    flow = (
        "nodes: {work: {type: agent, prompt: Work.}, done: {type: terminal, outcome: success, needs: [work]}}"
    )
    with draining(bench, begin_strangers_turn(bench)):
        assert product.run(flow)["status"] == "succeeded"
    assert (product.repository / "made").exists()


def test_a_prompt_that_a_drain_refuses_is_sent_once_after_the_restart(bench, monkeypatch):
    hold_only(bench, "stranger", steps(MARK))
    stranger, job = begin_strangers_turn(bench), bench.job()
    first = bench.executor.open(job, print)
    job = msgspec.structs.replace(job, handle=first.bind())

    with draining(bench, stranger):
        first.start()
        assert (first.collect(), first.stop()) == (NeverStarted(), True)
        looks, find = [], Thread.find
        monkeypatch.setattr(Thread, "find", lambda *given: looks.append(1) or find(*given))
        second = bench.pool.submit(bench.run, next_turn(job))
        wait_for(lambda: len(looks) > 1 or second.done(), "a second look")

    assert second.result(100)[0] == Answered("done")
    last = [request for request in bench.model.requests if request.thread == job.handle][-1]
    assert last.prompts == ["go on"] and job.attempt in last.results[-1]


def test_a_new_host_stops_or_collects_a_turn_during_a_drain(bench):
    bench.held()
    cancelled, kept = (bench.killed_host(bench.job(), "started") for _ in range(2))
    await_requests(bench, cancelled.handle, kept.handle)

    with draining(bench, kept.handle):
        execution = bench.recover(kept)
        assert execution.probe() == "running"
        assert bench.recover(cancelled).stop()
        assert bench.recover(cancelled).collect() == Stopped()
        ending = bench.pool.submit(execution.collect)

    assert (ending.result(100), execution.stop()) == (Answered("done"), True)
