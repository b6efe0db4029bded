"""Codex turns whose host, connection or server is really killed."""

import os
import socket
import time

import msgspec
import pytest

from graphx.adapters.host.codex import connection
from graphx.adapters.host.turns import TurnFolder
from graphx.protocol.execution import Answered, Limited, Lost, NeverStarted, Stopped
from graphx.protocol.values import Usage
from tests.executors.codex_bench import FULL_ACCESS, is_alive, log_of, next_turn, open_bench
from tests.support.codex import BINARY
from tests.support.scripted_model import steps, usage_limit
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

APPEND = "echo once >> ledger"
TWO_REQUESTS = Usage(200, 40, 20, 220)


@pytest.fixture
def bench(tmp_path):
    with open_bench(tmp_path) as bench:
        yield bench


@pytest.fixture(params=["private", "daemon"])
def either(request, tmp_path):
    with open_bench(tmp_path, request.param) as bench:
        yield bench


def ledger(bench):
    return (bench.workspace / "ledger").read_text().split()


def test_a_turn_outlives_its_host_and_is_collected_running_or_finished(either):
    either.held(APPEND)
    job = either.killed_host(either.job(), "started")
    either.await_requests(2)

    execution = either.recover(job)
    assert execution.probe() == "running"
    either.release.set()
    assert (execution.collect(), execution.usage, execution.stop()) == (Answered("done"), TWO_REQUESTS, True)

    # The next host finds the result on the same server, and the one after that on another.
    for _ in range(2):
        execution = either.recover(job)
        assert execution.probe() == "ended"
        assert (execution.collect(), execution.usage, execution.stop()) == (
            Answered("done"),
            TWO_REQUESTS,
            True,
        )
        either.kill_server()
    assert ledger(either) == ["once"]
    assert [line.split()[0] for line in log_of(job).splitlines()] == [
        "[prompt]",
        "[command]",
        "[exit",
        "[agent]",
    ]


@pytest.mark.parametrize("moment", ["bound", "claimed"])
def test_a_prompt_that_was_never_sent_is_proven_so_and_the_next_turn_works(either, moment):
    either.model.script = steps(APPEND)
    job = either.killed_host(either.job(), moment)
    if moment == "bound":
        either.kill_server()

    execution = either.recover(job)
    assert (execution.probe(), execution.stop()) == ("never_started", True)

    assert either.run(next_turn(job))[:2] == (Answered("done"), TWO_REQUESTS)
    assert ledger(either) == ["once"] and either.model.requests[-1].prompts == ["go on"]


def test_a_host_killed_as_it_sends_the_prompt_has_the_work_done_once(bench):
    bench.model.script = steps(APPEND)
    job = bench.killed_host(bench.job(), "sent")

    execution = bench.recover(job)
    if execution.probe() == "never_started":
        execution, _ = bench.begin(next_turn(job))

    assert (execution.collect(), execution.stop(), ledger(bench)) == (Answered("done"), True, ["once"])


def test_probe_waits_for_a_connection_that_could_still_deliver_the_prompt(bench):
    bench.codex.start_daemon()
    bench.held()
    job = bench.killed_host(bench.job(), "claimed")
    # To Codex, this is the dead host's connection with a request that it has yet to read.
    lagging = bench.codex.client()
    lagging.call("thread/resume", threadId=job.handle)
    execution = bench.recover(job)
    presence = bench.pool.submit(execution.probe)

    with pytest.raises(TimeoutError):
        presence.result(0.8)
    lagging.start_turn(job.handle, "work", clientUserMessageId=f"graphx:{job.attempt}:1")

    assert presence.result(60) == "running"
    bench.release.set()
    assert (execution.collect(), execution.stop()) == (Answered("done"), True)


def test_a_probe_revokes_a_turn_that_a_slow_host_has_yet_to_send(bench):
    job = bench.job()
    slow = bench.executor.open(job, print)
    job = msgspec.structs.replace(job, handle=slow.bind())

    assert bench.recover(job).probe() == "never_started"
    slow.start()

    assert (slow.collect(), slow.stop(), bench.model.requests) == (NeverStarted(), True, [])


def test_a_stop_that_a_dead_host_left_in_the_inbox_is_carried_out_by_the_next(bench):
    bench.held()
    job = bench.killed_host(bench.job(), "started")
    bench.await_requests(1)
    TurnFolder(job.files, job.turn).ask_to_stop()

    execution = bench.recover(job)
    assert (execution.probe(), execution.collect(), execution.stop()) == ("running", Stopped(), True)


def test_after_a_restart_of_the_machine_only_the_thread_is_evidence(bench):
    _, _, done = bench.run(bench.job())
    os.remove(f"{done.files}.1/claim")
    bench.executor.close()
    before_boot = msgspec.structs.replace(done, issued_at=1.0)

    for job, kind in [(before_boot, Answered), (next_turn(before_boot), Lost)]:
        execution = bench.recover(job)
        assert execution.probe() == "ended" and isinstance(execution.collect(), kind) and execution.stop()


def test_a_killed_server_loses_the_turn_whether_or_not_a_host_watches(either):
    either.held("setsid sleep 300 >/dev/null 2>&1 &")
    watching, job = either.begin(either.job(options=FULL_ACCESS))
    ending = either.pool.submit(watching.collect)
    either.await_requests(2)
    was_daemon = either.codex.daemon is not None

    either.kill_server()

    assert isinstance(ending.result(60), Lost)
    if was_daemon:
        either.codex.start_daemon()
    later = either.recover(job)
    assert later.probe() == "ended" and isinstance(later.collect(), Lost)
    assert later.stop() and watching.stop() and either.sleepers() == []
    assert len(either.model.requests) == 2


def test_a_daemon_that_appears_takes_new_threads_and_leaves_the_old_where_they_are(bench):
    bench.held()
    job = bench.killed_host(bench.job(), "started")
    bench.await_requests(1)
    bench.codex.start_daemon()

    execution = bench.recover(job)
    assert execution.probe() == "running"
    bench.release.set()
    assert (execution.collect(), execution.stop()) == (Answered("done"), True)
    bench.model.script = steps(answer=usage_limit(time.time() + 60))
    _, _, second = bench.run(next_turn(job))
    recovered = bench.recover(second)
    assert isinstance(recovered.collect(), Limited) and recovered.usage == Usage() and recovered.stop()
    _, _, fork = bench.run(bench.job(fork_of=job.handle))

    assert bench.codex.client().call("thread/loaded/list")["data"] == [fork.handle]


def test_a_dropped_connection_is_not_a_lost_turn(either, monkeypatch):
    links = []
    peer_pid = connection._peer_pid
    monkeypatch.setattr(connection, "_peer_pid", lambda link: links.append(link) or peer_pid(link))
    either.held(APPEND)
    execution, _ = either.begin(either.job())
    ending = either.pool.submit(execution.collect)
    either.await_requests(2)
    count = len(links)

    links[-1].shutdown(socket.SHUT_RDWR)
    wait_for(lambda: len(links) > count, "a new connection")
    either.release.set()

    assert (ending.result(60), execution.usage, execution.stop()) == (Answered("done"), TWO_REQUESTS, True)


def test_a_live_server_whose_socket_is_gone_keeps_its_turn(bench):
    bench.held()
    job = bench.killed_host(bench.job(), "started")
    bench.await_requests(1)
    bench.codex.start_daemon()
    os.remove(bench.folder / "codex.sock")

    execution = bench.recover(job)
    assert execution.probe() == "running"
    bench.release.set()

    assert (execution.collect(), execution.stop()) == (Answered("done"), True)


def test_a_config_that_is_broken_meanwhile_does_not_lose_the_turn(bench):
    bench.held()
    job = bench.killed_host(bench.job(), "started")
    bench.await_requests(1)
    bench.codex.config.write_text("model = [")

    execution = bench.recover(job)
    assert execution.probe() == "running"
    bench.release.set()

    assert (execution.collect(), execution.stop()) == (Answered("done"), True)


def test_a_fresh_process_stops_a_turn_without_a_probe(either):
    either.held("sleep 300")
    job = either.killed_host(either.job(), "started")
    wait_for(either.sleepers, "the command")

    assert either.recover(job).stop()

    assert either.sleepers() == either.marked(job) == []
    later = either.recover(job)
    assert (later.probe(), later.collect(), later.stop()) == ("ended", Stopped(), True)


def test_close_ends_a_server_whose_host_died_as_it_started_and_no_other(bench):
    bench.codex.client()
    others = bench.codex.processes()
    job = bench.killed_host(bench.job(), "spawned")
    server = bench.server()

    assert bench.recover(job).probe() == "never_started"
    assert bench.new_executor().close() is None

    assert not is_alive(server) and bench.codex.private_servers() == []
    assert any(map(is_alive, others))
    assert bench.run(bench.job())[0] == Answered("done")


def test_servers_that_are_killed_as_they_start_only_delay_the_next_turn(bench, tmp_path):
    bench.model.script = steps()
    *_, job = bench.run(bench.job())
    bench.kill_server()
    launcher = tmp_path / "codex"
    launcher.write_text(
        '#!/bin/sh\necho >> "$0.starts"\n[ $(wc -l < "$0.starts") -gt 2 ] || kill -9 $$\n'
        f'exec "{BINARY}" "$@"\n'
    )
    launcher.chmod(0o755)
    os.environ["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    assert bench.run(next_turn(job))[0] == Answered("done")
    assert (tmp_path / "codex.starts").read_text() == "\n" * 3
