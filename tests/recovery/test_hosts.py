"""Hosts that die, come twice or lose their terminal, and workers that die under a live host."""

import os
import signal
import subprocess
from datetime import datetime

import psutil
import pytest

from tests.recovery import scenes
from tests.recovery.scenes import EDIT, finish, gated, leases, ledger, open_gate, start, wait_for_ledger
from tests.support.product import kill
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def test_a_command_that_ends_with_no_host_is_collected_once(product):
    run = scenes.hostless(product)
    open_gate(product, "edit")
    wait_for(lambda: not product.processes(), "the command to end")
    report = product.json("status", run)
    assert (report["status"], report["hostAlive"]) == ("running", False)
    assert leases(product) == [(run, "work", "write")]

    (command,) = report["attention"][0]["commands"]
    scenes.paste(product, command)
    assert product.sql("SELECT attempts, value FROM v_nodes WHERE path = 'work'") == [(1, '{"stdout":"done"}')]
    assert (product.repository / "edit.txt").read_text() == "half\nwhole\n"
    assert (ledger(product), leases(product)) == (["edit"], [])


@pytest.mark.parametrize("server", ["private", "daemon"])
def test_a_codex_turn_outlives_its_host_and_is_collected_once(product, codex, server):
    if server == "daemon":
        codex.start_daemon()
    run = scenes.hostless(product, scenes.one_agent(gated("edit", "echo half >> a", "echo whole >> a")))
    query = "SELECT thread_id FROM v_leases WHERE run = ?"
    ((thread,),) = product.sql(query, run)
    assert len(codex.private_servers()) == (server == "private")

    second = product.spawn("resume", run, "--json")
    open_gate(product, "edit")
    work = finish(second)["nodes"]["work"]
    assert (work["attempts"], work["threadId"], work["value"]) == (1, thread, {"text": "done"})
    assert (product.repository / "a").read_text() == "half\nwhole\n"
    assert [(each.thread, len(each.prompts)) for each in codex.model.requests] == [(thread, 1)] * 2
    assert (codex.private_servers(), product.attempt_processes()) == ([], [])
    assert server == "private" or codex.daemon.poll() is None


@pytest.mark.parametrize("first_host", ["alive", "killed"])
def test_two_resumes_at_once_run_nothing_twice(product, first_host):
    text = f"""
    nodes:
      one: {{type: command, run: '{gated("one")}'}}
      two: {{type: command, needs: [one], run: 'echo two >> $OUTSIDE/ledger'}}
      done: {{type: terminal, outcome: success, needs: [two]}}
    """
    run, host = start(product, text)
    wait_for_ledger(product, "one")
    if first_host == "killed":
        kill(host.pid)
    resumes = [product.spawn("resume", run, "--json") for _ in range(2)]
    for each in resumes:
        assert run in each.stderr.readline()
    open_gate(product, "one")
    assert [finish(each)["outcome"] for each in resumes] == ["success"] * 2
    assert host.wait() == (0 if first_host == "alive" else -signal.SIGKILL)
    assert ledger(product) == ["one", "two"]
    assert product.sql("SELECT count(*) FROM v_attempts") == [(2,)]


def test_a_detached_run_outlives_its_terminal(product):
    master, terminal = os.openpty()
    shell = subprocess.Popen(
        [
            "sh",
            "-c",
            f'exec 0<> {os.ttyname(terminal)}; graphx run "$0" --detach; sleep 600',
            product.workflow(EDIT),
        ],
        cwd=product.repository,
        env=product.environment,
        stdout=terminal,
        stderr=terminal,
        start_new_session=True,
    )
    os.close(terminal)
    wait_for_ledger(product, "edit")
    os.killpg(shell.pid, signal.SIGHUP)
    os.close(master)
    assert shell.wait() == -signal.SIGHUP
    _goes_on_alone(product)


def test_a_detached_run_outlives_the_codex_thread_that_started_it(product, codex):
    daemon, client = psutil.Process(codex.start_daemon().pid), codex.client()
    thread = client.start_thread(product.repository, sandbox="danger-full-access")
    client.ask(thread, f"graphx run {product.workflow(EDIT)} --detach")
    wait_for_ledger(product, "edit")
    kill(daemon, *daemon.children(recursive=True))
    _goes_on_alone(product)


def _goes_on_alone(product):
    open_gate(product, "edit")
    ((run,),) = product.sql("SELECT run FROM v_runs")
    product.wait_for_run(run, "succeeded")
    assert ledger(product) == ["edit"]


def test_a_worker_that_dies_is_noticed_while_its_siblings_run(product):
    text = f"""
    nodes:
      tree:
        type: worktree
        nodes:
          writer: {{type: command, run: '{gated("writer")}'}}
      reader: {{type: command, sideEffect: none, run: '{gated("reader")}'}}
      sibling: {{type: command, sideEffect: none, run: '{gated("sibling")}'}}
      done: {{type: terminal, outcome: success, needs: [tree, reader, sibling]}}
    """
    run, host = start(product, text)
    wait_for(lambda: len(ledger(product)) == 3, "all to begin")
    kill(*scenes.processes_of(product, run, "tree/writer"), *scenes.processes_of(product, run, "reader"))

    query = "SELECT path, status FROM v_attempts WHERE type = 'command' ORDER BY path, number"
    noticed = [("reader", "lost"), ("reader", "active"), ("sibling", "active"), ("tree/writer", "ambiguous")]
    wait_for(lambda: product.sql(query) == noticed, "the deaths to be noticed", timeout=15)
    open_gate(product, "reader", "sibling")
    assert [each["path"] for each in finish(host, code=4)["attention"]] == ["tree/writer"]
    assert sorted(ledger(product)) == ["reader", "reader", "sibling", "writer"]


def test_a_retry_delay_survives_a_restart(product):
    script = "echo try >> $OUTSIDE/ledger; [ $(wc -l < $OUTSIDE/ledger) -gt 1 ]"
    run, host = start(product, scenes.one_node(script, retry={"maxAttempts": 2, "delay": 1.5}))
    product.wait_for_node(run, "work", "sleeping")
    kill(host.pid)
    product.cli("resume", run)
    (_, failed), (retried, _) = product.sql("SELECT started_at, ended_at FROM v_attempts ORDER BY number")
    assert (datetime.fromisoformat(retried) - datetime.fromisoformat(failed)).total_seconds() >= 1.499
    assert product.sql("SELECT count(*) FROM v_events WHERE kind = 'node.sleeping'") == [(1,)]
    assert ledger(product) == ["try", "try"]
