"""Runs in different processes that want the same workspace, or the same agents."""

import json
import subprocess
import sys

import pytest

from tests.recovery import scenes
from tests.recovery.scenes import finish, gated, leases, ledger, one_node, open_gate, start, wait_for_ledger
from tests.support.product import Product, kill
from tests.support.repository import make_repository
from tests.support.waiting import wait_for

SIGN = one_node("echo waiter >> $OUTSIDE/ledger")


def _wait_in_line(product, run):
    query = "SELECT reason FROM v_nodes WHERE run = ? AND path = 'work' AND status = 'queued'"
    return wait_for(lambda: product.sql(query, run), "the run to queue")[0][0]


@pytest.mark.parametrize(("holder", "chosen"), [("ambiguous", ("diff", "restore")), ("hostless", ())])
def test_a_waiter_names_a_stuck_holder_and_prints_commands_that_work(product, holder, chosen):
    stuck = scenes.ambiguous(product)[0] if holder == "ambiguous" else scenes.hostless(product)
    report = product.run(SIGN, code=4)
    (need,) = report["attention"]
    assert need["kind"] == "lease" and stuck in need["message"]
    assert ledger(product) == ["edit"]

    open_gate(product, "edit")
    for command in need["commands"]:
        if {"resume", *chosen} & set(command.split()):
            scenes.paste(product, command)
    assert product.sql("SELECT status FROM v_runs") == [("succeeded",)] * 2
    assert ledger(product)[-1] == "waiter"


def test_a_symlink_a_subfolder_and_a_nested_repository_meet_the_same_lease(product):
    (product.repository / "sub").mkdir()
    (product.folder / "link").symlink_to(product.repository)
    nested = make_repository(product.repository / "nested")
    holder, host = start(product, scenes.EDIT, cwd=product.folder / "link" / "sub")
    wait_for_ledger(product, "edit")
    waiters = [start(product, SIGN, "-C", place) for place in (product.folder / "link", nested)]
    assert all(holder in _wait_in_line(product, run) for run, _ in waiters)
    assert product.sql("SELECT workspace FROM v_leases") == [(str(product.repository),)]
    assert ledger(product) == ["edit"]
    open_gate(product, "edit")
    assert [finish(each)["outcome"] for each in (host, *dict(waiters).values())] == ["success"] * 3


def test_readers_share_and_waiters_are_served_in_order(product):
    order = {"read1": "none", "read2": "none", "write1": "workspaceMutation", "read3": "none"}
    order["write2"] = "workspaceMutation"
    hosts = []
    for name, side_effect in order.items():
        run, host = start(product, one_node(gated(name), sideEffect=side_effect))
        hosts.append(host)
        wait_for_ledger(product, name) if len(hosts) <= 2 else _wait_in_line(product, run)
    assert [mode for *_, mode in leases(product)] == ["read", "read"]
    open_gate(product, *reversed(order))
    assert [finish(each)["outcome"] for each in hosts] == ["success"] * 5
    assert ledger(product) == list(order)


def test_a_dead_hosts_read_lease_is_dropped_and_its_reader_runs_again(product):
    reader, host = start(product, one_node(gated("read", after="cat README.md"), sideEffect="none"))
    wait_for_ledger(product, "read")
    writer, waiter = start(product, one_node("echo changed > README.md"))
    _wait_in_line(product, writer)
    kill(host.pid)
    assert finish(waiter)["outcome"] == "success"

    open_gate(product, "read")
    assert product.json("resume", reader)["nodes"]["work"]["value"] == {"stdout": "changed\n"}
    query = "SELECT status FROM v_attempts WHERE run = ? ORDER BY number"
    assert product.sql(query, reader) == [("lost",), ("succeeded",)]


def test_the_cap_on_agents_holds_across_runs_and_workspaces(product, codex):
    (product.home / "config.toml").write_text("max_agents = 1\n")
    codex.start_daemon()
    _, first = start(product, scenes.one_agent(gated("one")))
    wait_for_ledger(product, "one")
    elsewhere = make_repository(product.folder / "elsewhere")
    run, second = start(product, scenes.one_agent("echo two >> $OUTSIDE/ledger"), cwd=elsewhere)
    assert "1 agents" in _wait_in_line(product, run)
    assert product.sql("SELECT count(*) FROM v_attempts") == [(1,)]
    open_gate(product, "one")
    assert [finish(each)["outcome"] for each in (first, second)] == ["success"] * 2
    assert ledger(product) == ["one", "two"]


# All of them share one lock, which is free only when the last has gone.
BROOD = """
import fcntl, os, signal, time
outside = os.environ["OUTSIDE"]
lock = open(f"{outside}/brood.lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
for leave in (os.setpgrp, os.setsid):
    if os.fork() == 0:
        leave()
        if os.fork() == 0:
            signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.3), os._exit(0)))
            with open(f"{outside}/ledger", "a") as ledger:
                ledger.write("grandchild\\n")
            time.sleep(600)
        os._exit(0)
time.sleep(600)
"""
ALONE = """
import fcntl, os
fcntl.flock(open(os.environ["OUTSIDE"] + "/brood.lock"), fcntl.LOCK_EX | fcntl.LOCK_NB)
"""


def _python(source):
    return [sys.executable, "-Sc", source]


def test_cancel_ends_grandchildren_before_the_next_run_gets_the_lease(product):
    run, host = start(product, one_node(_python(BROOD)))
    wait_for_ledger(product, "grandchild", 2)
    waiting, waiter = start(product, one_node(_python(ALONE)))
    _wait_in_line(product, waiting)
    assert product.json("cancel", run)["status"] == finish(host, code=5)["status"] == "cancelled"
    assert finish(waiter)["outcome"] == "success"
    assert product.processes() == []


def test_a_timeout_ends_grandchildren_before_the_next_node_gets_the_lease(product):
    nodes = {
        "slow": {"type": "command", "run": _python(BROOD), "timeout": 1, "onFailure": "continue"},
        "next": {"type": "command", "run": _python(ALONE), "always": ["slow"]},
        "done": {"type": "terminal", "outcome": "success", "needs": ["next"]},
    }
    report = product.run(f"nodes: {json.dumps(nodes)}")
    assert report["nodes"]["slow"]["error"]["code"] == "timeout"
    assert (ledger(product), product.processes()) == (["grandchild"] * 2, [])


# Forked after the imports, so that all of them reach the empty home within a moment.
CROWD = """
import os, sys
import graphx.interfaces.cli.commands.running, graphx.application.host, graphx.wiring
from graphx.adapters.files.workflows import load_workflow
from graphx.interfaces.cli.main import execute

workflow, *places = sys.argv[1:]
load_workflow(workflow, "/")
gate, opener = os.pipe()
for place in places:
    if os.fork() == 0:
        os.close(opener)
        os.read(gate, 1)
        os._exit(execute(["run", workflow, "--json", "-C", place]))
os.close(opener)
sys.exit(any([os.wait()[1] for _ in places]))
"""


@pytest.mark.slow
def test_32_runs_share_a_new_store_and_four_workspaces(tmp_path):
    product = Product(tmp_path)
    places = [make_repository(product.folder / f"place-{number}") for number in range(4)]
    turn = "mkdir busy && sleep 0.01 && n=$(cat count 2> /dev/null || echo 0) && echo $((n + 1)) > count"
    workflow = product.workflow(f"""
    nodes:
      one: {{type: command, run: '{turn} && rmdir busy'}}
      two: {{type: command, needs: [one], run: '{turn}'}}
      check: {{type: verifier, settles: two, expires: false, run: [rmdir, busy]}}
      done: {{type: terminal, outcome: success, needs: [check]}}
    """)
    try:
        command = [sys.executable, "-c", CROWD, workflow, *places * 8]
        crowd = subprocess.run(command, env=product.environment, capture_output=True, text=True)
        assert crowd.returncode == 0, crowd.stderr
    finally:
        product.close()
    assert product.sql("SELECT outcome FROM v_runs") == [("success",)] * 32
    assert [(place / "count").read_text() for place in places] == ["16\n"] * 4
    assert (product.sql("PRAGMA integrity_check"), product.sql("SELECT * FROM leases")) == ([("ok",)], [])
