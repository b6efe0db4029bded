"""An undo among other runs, reruns, kills and `gc`."""

import os
import subprocess
import sys
import time

import psutil
import pytest

from graphx.protocol.decisions import Answer, Resolve
from graphx.protocol.requests import Rerun
from tests.recovery.scenes import ambiguous, finish, gated, leases, open_gate, start, wait_for_ledger
from tests.support.repository import make_repository, write_files
from tests.support.waiting import wait_for
from tests.undo.scenes import ASK, LINES, change, edit, files_in, refusal, workflow, worktree

MERGE = {"type": "merge", "from": "work"}
# The product, killed as it is about to put its second file in place.
KILLED = """
import os, sys, graphx
replace, written = os.replace, []
def replace_or_die(source, target):
    written.extend([target] * os.fsdecode(target).startswith(os.getcwd() + "/"))
    if len(written) == 2:
        os.kill(os.getpid(), 9)
    replace(source, target)
os.replace = replace_or_die
graphx.undo(sys.argv[1], redo=len(sys.argv) > 2)
"""


def rerun(local, run):
    return local.follow(local.client.rerun(Rerun(run)))


def test_a_node_is_not_redone_under_a_later_undo_of_the_whole_run(local, repository):
    run = local.run(workflow(one="touch one", two="touch two"))["run"]
    local.client.undo(run, "two")
    local.client.undo(run)
    assert refusal(local.client.undo, run, "two", redo=True).code == "undone_later"
    assert not (repository / "two").exists()
    local.client.undo(run, redo=True)
    local.client.undo(run, "two", redo=True)
    assert (repository / "one").exists() and (repository / "two").exists()


def test_an_open_run_is_refused(local, repository):
    run = local.run(workflow(work="touch new", ask=ASK))["run"]
    assert refusal(local.client.undo, run).code == "not_ended"
    assert (repository / "new").exists()


def test_nothing_is_written_under_a_lease_or_for_an_attempt(product, local, repository, monkeypatch):
    run = local.run(workflow(work="touch new"))["run"]
    other, host = start(product, workflow(work=gated("other")))
    wait_for_ledger(product, "other")
    error = refusal(local.client.undo, run)
    assert error.code == "workspace_busy" and other in error.message
    open_gate(product, "other")
    finish(host)
    monkeypatch.setenv("GRAPHX_ATTEMPT", f"{other}-1")
    assert refusal(local.client.undo, run).code == "forbidden"
    assert (repository / "new").exists()


def test_an_undo_holds_up_only_runs_in_its_workspace_and_only_while_it_lives(product, local, repository):
    write_files(repository, {"one": "", "two": ""})
    run = local.run(workflow(work="echo 1 > one; echo 2 > two"))["run"]
    stopping = KILLED.replace("os.getpid(), 9", "os.getpid(), 19")
    with subprocess.Popen([sys.executable, "-c", stopping, run], cwd=repository) as undoing:
        wait_for(lambda: psutil.Process(undoing.pid).status() == "stopped", "the undo to stop halfway")
        elsewhere = make_repository(product.folder / "elsewhere")
        assert local.run(workflow(work="touch new"), directory=elsewhere)["outcome"] == "success"
        waiting, host = start(product, workflow(work="touch new"))
        product.wait_for_node(waiting, "work", "queued")
        undoing.kill()
    assert finish(host)["outcome"] == "success"


@pytest.mark.parametrize("is_redo", [False, True])
@pytest.mark.parametrize("goes_on", [True, False])
def test_a_killed_undo_or_redo_can_be_finished_or_turned_round(product, local, repository, is_redo, goes_on):
    before = files_in(repository)
    run = local.run(workflow(work=f"echo x >> README.md; mv other renamed; {change(3, 'run')}"))["run"]
    after = files_in(repository)
    if is_redo:
        local.client.undo(run)
    killed = subprocess.run([sys.executable, "-c", KILLED, run, *["redo"] * is_redo], cwd=repository)
    assert killed.returncode == -9 and files_in(repository) not in (before, after) and not leases(product)
    assert refusal(local.client.undo, run, "work").code == "undo_unfinished"
    assert local.client.gc(0).removed == []
    edit(repository, "line 9", "mine")
    assert not local.client.undo(run, redo=is_redo == goes_on).conflicts
    edit(repository, "mine", "line 9")
    assert files_in(repository) == (after if is_redo == goes_on else before)


def test_an_edit_made_while_a_node_was_ambiguous_stays(product, local, repository):
    run, _ = ambiguous(product)
    write_files(repository, {"notes": "mine\n"})
    local.decide(run, Resolve("work", "accept"))
    assert local.client.undo(run).files == ("edit.txt",)


@pytest.mark.parametrize("is_first_removed", [False, True])
def test_a_rerun_answers_for_the_results_that_it_kept(local, repository, is_first_removed):
    first = local.run(workflow(one=change(3, "one"), two="test -e $OUTSIDE/go && touch two"))["run"]
    (local.outside / "go").touch()
    edit(repository, "line 9", "mine")
    between = time.time()
    second = rerun(local, first)["run"]
    if is_first_removed:
        assert local.client.gc(time.time() - between).removed == [first]
    assert local.client.undo(second).files == ("text", "two")
    assert (repository / "text").read_text() == LINES.replace("line 9", "mine")


@pytest.mark.parametrize(
    ("nodes", "path"),
    [
        ({"work": "echo x >> text"}, None),
        ({"work": worktree(edit="echo x >> text"), "land": MERGE}, "work/edit"),
    ],
)
def test_a_rerun_makes_an_undone_edit_again(local, repository, nodes, path):
    run = local.run(workflow(**nodes))["run"]
    assert local.client.undo(run, path).files == ("text",)
    assert rerun(local, run)["outcome"] == "success"
    assert (repository / "text").read_text() == LINES + "x\n"


def test_gc_keeps_what_a_redo_needs(local, repository):
    run = local.run(workflow(work=change(3, "run"), ask=ASK))["run"]
    local.decide(run, Answer("ask", True))
    edit(repository, "line 9", "mine")
    both, ended = files_in(repository), time.time()
    local.client.undo(run)
    for marker in local.product.home.glob("snapshots/*/kept/*"):
        os.utime(marker, (0, 0))
    assert local.client.gc(time.time() - ended).removed == []
    local.client.undo(run, redo=True)
    assert files_in(repository) == both


@pytest.mark.parametrize("content", [b"", b"[{", b"\xff", b'[{"path": 1}]'])
def test_a_damaged_journal_is_named_and_changes_nothing(local, repository, content):
    run = local.run(workflow(work="touch new"))["run"]
    (local.product.home / "runs" / run / "undos").write_bytes(content)
    assert refusal(local.client.undo, run).code == "undo_damaged"
    assert (repository / "new").exists()
