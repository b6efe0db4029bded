"""`graphx gc`, `doctor` and `rerun` from the command line."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from graphx.protocol.decisions import Resolve
from tests.support.codex import CodexHome
from tests.support.scripted_model import ScriptedModel, steps

END = "\n  done: {type: terminal, outcome: success, needs: [it]}"
EDIT = "nodes:\n  it: {type: command, run: 'echo finished > old.txt'}" + END
UNMERGED = "nodes:\n  it: {type: worktree, nodes: {edit: {type: command, run: 'touch new'}}}" + END
AMBIGUOUS = (
    "nodes:\n  it: {type: command, run: '[ -e $OUTSIDE/ok ] || { echo half > old.txt; kill -9 $$; }'}" + END
)


def test_gc_removes_old_runs_and_spares_ambiguous_and_unmerged_work(local, product):
    finished, unmerged, ambiguous = (local.run(text) for text in (EDIT, UNMERGED, AMBIGUOUS))
    assert product.json("gc")["removed"] == []
    assert product.json("gc", "--older-than", "0", "--dry-run")["removed"] == [finished["run"]]
    assert len(product.sql("SELECT * FROM v_runs")) == 3

    tidied = product.json("gc", "--older-than", "0")
    assert (tidied["removed"], tidied["kept"]) == (
        [finished["run"]],
        {unmerged["run"]: [unmerged["worktrees"]["it"]]},
    )
    assert not (product.home / "runs" / finished["run"]).exists()
    assert product.sql("SELECT * FROM v_events WHERE run = ?", finished["run"]) == []
    assert Path(unmerged["worktrees"]["it"], "new").exists()
    (product.outside / "ok").touch()
    assert local.decide(ambiguous["run"], Resolve("it", "restore"))["outcome"] == "success"
    assert (product.repository / "old.txt").read_text() == "finished\n"

    shutil.rmtree(unmerged["worktrees"]["it"])
    assert product.json("gc", "--older-than", "0")["snapshotBytes"] > 0
    assert product.sql("SELECT (SELECT count(*) FROM runs) + (SELECT count(*) FROM workflows)") == [(0,)]


def test_doctor_names_each_problem_with_a_fix_that_works(local, product):
    def fixes(code, env=None):
        checks = product.json("doctor", code=code, env=env)["checks"]
        return {each["name"]: each["fix"] for each in checks if each["fix"]}

    run = local.run(AMBIGUOUS)["run"]
    found = fixes(1)
    assert found.keys() == {"Codex", "MCP server", "skill", "leases"}
    assert f"graphx resolve {run} it fail" in found["leases"]
    product.cli("resolve", run, "it", "fail")
    with ScriptedModel(steps()) as model, CodexHome(product.folder / "user", model) as codex:
        product.cli("setup", env=codex.environment)
        assert fixes(0, codex.environment) == {}


def test_rerun_shows_its_plan_and_then_follows_it(local, product):
    text = (
        "nodes:\n  first: {type: command, run: 'touch a'}\n  it: {type: command, needs: [first], run: %s}" + END
    )
    run = local.run(text % "exit 1")["run"]
    mended = product.workflow(text % "exit 0")
    assert "redo  it  it did not pass" in product.cli("rerun", run, "--dry-run").stdout
    nodes = product.json("rerun", run, "--workflow", mended)["nodes"]
    assert (nodes["first"]["attempts"], nodes["it"]["attempts"]) == (0, 1)


def test_gc_commits_before_it_trusts_what_the_store_lacks(local):
    local.client.gc(0)
    with closing(sqlite3.connect(local.product.home / "graphx.db")) as watcher:
        before = watcher.execute("PRAGMA data_version").fetchall()
        local.client.gc(0)
        assert watcher.execute("PRAGMA data_version").fetchall() != before
