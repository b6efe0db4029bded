"""A store that is full, locked, damaged or too new, and what the `sqlite3` shell can and cannot do to it."""

import os
import resource
import shutil
import subprocess

import pytest

from graphx.protocol.errors import StoreError
from tests.recovery import scenes
from tests.recovery.scenes import finish, gated, leases, ledger, one_node, open_gate, start, wait_for_ledger
from tests.support.waiting import wait_for


def shell(product, statement):
    command = ["sqlite3", "-cmd", ".timeout 30000", product.home / "graphx.db", statement]
    return subprocess.run(command, capture_output=True, text=True)


def _little_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))


def _goes_on(product, run):
    assert leases(product) == [(run, "work", "write")]
    report = product.json("resume", run)
    assert (report["nodes"]["work"]["attempts"], ledger(product), leases(product)) == (1, ["edit"], [])
    return report["nodes"]["work"]["value"]


def test_a_disk_too_full_for_a_result_stops_the_run_and_loses_nothing(product):
    # Twice the size once it is escaped, so it fits a file and not the database.
    quotes = "echo edit >> $OUTSIDE/ledger; head -c 200000 /dev/zero | tr '\\0' '\"'"
    run, host = start(product, one_node(quotes), preexec_fn=_little_room)
    error = finish(host, code=3)["error"]
    assert error["code"] == "store_unwritable" and "free some space" in error["message"]
    assert _goes_on(product, run) == {"stdout": '"' * 200_000}


def test_a_disk_too_full_for_a_snapshot_keeps_the_lease_until_a_person_accepts(product):
    script = "ulimit -S -f unlimited; head -c 1000000 /dev/urandom > big"
    run, host = start(product, one_node(script), preexec_fn=_little_room)
    (need,) = finish(host, code=4)["attention"]
    assert "could not be recorded" in need["message"]
    assert leases(product) == [(run, "work", "write")]
    product.cli("resolve", run, "work", "accept")
    product.wait_for_run(run, "succeeded")
    assert (product.repository / "big").stat().st_size == 1_000_000


@pytest.mark.slow
def test_a_database_locked_by_sqlite3_stops_the_run_and_loses_nothing(product):
    run, host = start(product, scenes.EDIT)
    wait_for_ledger(product, "edit")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["sqlite3", product.home / "graphx.db"], **pipes) as person:
        print(".timeout 30000\nBEGIN IMMEDIATE; SELECT 'locked';", file=person.stdin, flush=True)
        assert person.stdout.readline() == "locked\n"
        open_gate(product, "edit")
        assert product.json("status", run)["status"] == "running"
        assert finish(host, code=3)["error"]["code"] == "store_locked"
    assert _goes_on(product, run) == {"stdout": "done"}


def test_a_damaged_edited_or_newer_store_stops_the_run_until_it_is_mended(product):
    run = scenes.hostless(product)
    open_gate(product, "edit")
    wait_for(lambda: not product.processes(), "the command to end")
    database, backup = product.home / "graphx.db", product.outside / "backup.db"
    assert shell(product, f".backup {backup}").returncode == 0
    query = "SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size WHERE name = 'attempts'"
    ((attempts_page,),) = product.sql(query)

    damages = [
        (0, "store_damaged"),
        (attempts_page, "store_damaged"),
        ("UPDATE attempts SET memo = json_set(memo, '$.turn', 'first')", "store_damaged"),
        ("UPDATE attempts SET owner = 'nobody'", "store_damaged"),
        ("UPDATE workflows SET ir = replace(ir, 'half', 'evil')", "store_damaged"),
        ("UPDATE alembic_version SET version_num = '9999'", "store_newer"),
    ]
    for damage, code in damages:
        if isinstance(damage, str):
            assert shell(product, damage).returncode == 0
        else:
            with database.open("r+b") as file:
                os.pwrite(file.fileno(), b"\xff" * 200, damage)
        before = database.read_bytes()
        assert product.json("resume", run, code=3)["error"]["code"] == code, damage
        # Reading it last folds the write-ahead log into the file.
        shell(product, "SELECT * FROM leases")
        assert database.read_bytes() == before, damage
        for leftover in product.home.glob("graphx.db-*"):
            leftover.unlink()
        shutil.copy(backup, database)
    assert _goes_on(product, run) == {"stdout": "done"}


def test_the_views_say_who_ran_what_and_the_constraints_hold_by_themselves(product, codex):
    run, host = start(product, scenes.one_agent(gated("edit")))
    wait_for_ledger(product, "edit")
    thread, root = codex.model.requests[0].thread, product.repository
    assert shell(product, "SELECT run, path, thread_id FROM v_attempts").stdout == f"{run}|work|{thread}\n"
    holder = shell(product, "SELECT workspace, mode, run, path, thread_id FROM v_leases").stdout
    assert holder == f"{root}|write|{run}|work|{thread}\n"

    lease = (
        f"INSERT INTO leases (run, path, workspace, mode, position, held) VALUES ('{run}', 'other', %s, 9, 1)"
    )
    refused = {
        lease % f"'{root}', 'write'": "new_leases_never_overlap",
        lease % f"'{root}/inner', 'write'": "new_leases_never_overlap",
        lease % f"'{root}', 'read'": "new_leases_never_overlap",
        "UPDATE attempts SET handle = 'another thread'": "handles_never_change",
        "UPDATE attempts SET handle = NULL": "handles_never_change",
    }
    for statement, constraint in refused.items():
        assert constraint in shell(product, statement).stderr, statement
    open_gate(product, "edit")
    assert finish(host)["nodes"]["work"]["threadId"] == thread
    assert "results_are_final" in shell(product, "UPDATE nodes SET value = '{}' WHERE path = 'work'").stderr


def test_a_write_that_a_constraint_refuses_is_not_blamed_on_the_store(product, local):
    workflow = "nodes: {done: {type: terminal, outcome: success}}"
    local.run(workflow)
    assert shell(product, "CREATE UNIQUE INDEX one_run ON runs (workspace)").returncode == 0
    with pytest.raises(StoreError) as refusal:
        local.run(workflow)
    assert (refusal.value.code, "keep the store" in refusal.value.fix) == ("internal", True)
