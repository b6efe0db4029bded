"""In doubt a worktree stays, and whatever is put aside can be brought back."""

import os
import shlex
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from graphx.adapters.host.workspace import removal
from graphx.application.client import Client
from graphx.application.client.upkeep import put_aside
from graphx.protocol.decisions import Resolve, Resume
from graphx.protocol.errors import GraphXError
from graphx.protocol.requests import Rerun
from tests.support.repository import git, make_repository, write_files
from tests.support.waiting import wait_for
from tests.workspace.merging import write_script

END = "\n  done: {type: terminal, outcome: success, needs: [it]}"


def in_worktree(script, options=""):
    return (
        f"nodes:\n  it: {{type: worktree, {options} nodes: {{edit: {{type: command, run: '{script}'}}}}}}{END}"
    )


def set_aside(local, run):
    with local.services.store.read() as reader:
        found = reader.run(run)
    return put_aside(local.services, found)


@pytest.mark.parametrize("in_its_place", ["nothing", "an empty folder", "another repository"])
def test_gc_keeps_a_worktree_and_its_snapshots_while_the_repository_is_away(local, in_its_place):
    report = local.run(in_worktree("echo work > new"))
    run, work = report["run"], report["worktrees"]["it"]
    away = local.repository.rename(local.repository.with_name("away"))
    if in_its_place == "an empty folder":
        local.repository.mkdir()
    elif in_its_place == "another repository":
        make_repository(local.repository, {"other": ""})

    tidied = local.client.gc(0)

    assert (tidied.removed, tidied.kept) == ([], {run: [work]})
    assert "put it back" in tidied.reasons[work]
    shutil.rmtree(local.repository, ignore_errors=True)
    away.rename(local.repository)
    assert "+work" in local.diff(run, "it")
    assert git(Path(work), "status", "--porcelain").strip() == "?? new"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo work > new; rm -rf .git", "lost its .git"),
        ("echo work > new; git -c user.name=a -c user.email=a@b stash -qu", "stash"),
        ("head -c 2000 /dev/zero > big.out", "too large"),
    ],
)
def test_worktree_that_cannot_be_saved_stays(local, monkeypatch, script, reason):
    monkeypatch.setattr(removal, "SAVED_IGNORED_BYTES", 1000)
    write_files(local.repository, {".git/info/exclude": "*.out\n"})
    work = local.run(in_worktree(script))["worktrees"]["it"]

    for dry_run in (True, False):
        assert reason in local.client.gc(0, dry_run=dry_run).reasons[work]
    assert os.path.isdir(work)


def test_ignored_files_of_a_removed_worktree_outlive_gc_and_come_back_with_the_named_command(local, product):
    write_files(local.repository, {".gitignore": "lib/\n.env\ntarget/\n*.out\n", ".env": "copied"})
    script = "mkdir lib node_modules target; echo 1 | tee lib/util a.out node_modules/x target/CACHEDIR.TAG"
    report = local.run(in_worktree(script, "copy: [.env],"))
    assert os.listdir(product.home / "worktrees" / report["run"]) == []
    write_files(local.repository, {"a.out": "mine\n"})
    for snapshot in product.home.glob("snapshots/*/kept/*"):
        os.utime(snapshot, (0, 0))
    local.client.gc(3600)

    (aside,) = set_aside(local, report["run"])
    said = product.cli(*shlex.split(aside.command)[1:]).stdout

    assert (aside.path, aside.files) == ("it", ("a.out", "lib/util"))
    elsewhere = said.partition("a.out as ")[2].partition(", because")[0]
    texts = [(local.repository / name).read_text() for name in ("lib/util", "a.out", elsewhere)]
    assert texts == ["1\n", "mine\n", "1\n"]


def test_what_a_restore_replaced_is_recovered_by_a_person_and_not_by_an_attempt(local):
    script = "[ -e $OUTSIDE/ok ] || { echo half > half; kill -9 $$; }"
    run = local.run(f"nodes:\n  it: {{type: command, run: '{script}'}}{END}")["run"]
    write_files(local.repository, {"notes": "mine"})
    (local.outside / "ok").touch()
    local.decide(run, Resolve("it", "restore"))
    assert not (local.repository / "notes").exists()

    as_attempt = replace_environment(local.services, GRAPHX_ATTEMPT=f"{run}-1")
    for services, attempt, code in ((as_attempt, None, "forbidden"), (local.services, 2, "nothing_put_aside")):
        with pytest.raises(GraphXError) as raised:
            Client(services).recover(run, "it", attempt)
        assert raised.value.code == code

    assert local.client.recover(run, "it").files == ("half", "notes")
    assert (local.repository / "notes").read_text() == "mine"


def replace_environment(services, **variables):
    return replace(services, environment={**services.environment, **variables})


def test_worktree_that_a_waiting_rerun_took_over_survives_the_gc_of_the_first_run(local):
    text = """nodes:
  work: {type: worktree, nodes: {edit: {type: command, run: 'echo work > new'}}}
  step: {type: command, needs: [work], run: 'test -e $OUTSIDE/ok'}
  ask: {type: approval, needs: [step], prompt: Merge}
  it: {type: merge, from: work, needs: [ask]}"""
    first = local.run(text + END)
    (local.outside / "ok").touch()
    second = local.follow(local.client.rerun(Rerun(first["run"])))
    assert second["status"] == "waiting"
    # To the first run it now looks as if nothing was done there.
    work = first["worktrees"]["work"]
    Path(work, "new").unlink()

    assert local.client.gc(0).reasons == {work: f"run {second['run']} has taken it over"}
    assert os.path.isdir(work)


def test_gc_prunes_the_snapshots_of_runs_that_an_interrupted_gc_deleted(local, product):
    run = local.run("nodes:\n  it: {type: command, run: 'touch new'}" + END)["run"]
    with local.services.store.write() as writer:
        writer.delete([run])

    assert local.client.gc(0).snapshot_bytes > 0
    assert [*product.home.glob("snapshots/*/kept/*"), *product.home.glob("snapshots/*/objects/*/*")] == []


@pytest.mark.slow
def test_gc_that_is_killed_while_it_packs_is_finished_by_the_next(local, product):
    local.run("nodes:\n  it: {type: command, run: 'head -c 900000 /dev/urandom > old'}" + END)
    (local.repository / "old").unlink()
    edit = "edit: {type: command, run: 'head -c 200000 /dev/urandom > big; echo work > new'}"
    waiting = local.run(f"nodes:\n  {edit}\n  it: {{type: approval, needs: [edit]}}{END}")["run"]
    # The limit on file sizes stops git halfway through its pack.
    real = shutil.which("git")
    cut_short = f'(ulimit -c 0; ulimit -f 100; exec {real} "$@"); kill -9 $PPID'
    script = f'case "$*" in *pack-objects*) {cut_short} ;; *) exec {real} "$@" ;; esac'
    path = f"{write_script(local.outside / 'bin/git', script).parent}:{os.environ['PATH']}"
    gc = ("gc", "--older-than", "0")

    product.cli(*gc, env={"PATH": path}, code=-signal.SIGKILL)
    assert [*product.home.glob("snapshots/*/objects/pack/tmp_*")] != []
    product.cli(*gc)

    left = [each for each in (product.home / "snapshots").rglob("*") if each.is_file()]
    assert [each.name for each in left if each.name.startswith(("tmp_", "pruning"))] == []
    assert sum(each.stat().st_size for each in left) < 300_000
    assert "+work" in local.diff(waiting)


def test_run_waits_with_its_work_while_the_repository_is_away_and_goes_on_once_it_is_back(local, product):
    text = """nodes:
  work: {type: worktree, nodes: {edit: {type: command, run: 'echo work > new'}}}
  ask: {type: approval, needs: [work], prompt: Merge}
  it: {type: merge, from: work, needs: [ask]}"""
    run = local.run(text + END)["run"]
    away = local.repository.rename(local.repository.with_name("away"))

    product.cli("approve", run, "ask", cwd=product.outside)
    wait_for(lambda: local.client.is_at_rest(run))

    assert "is not there" in product.cli("status", run, cwd=product.outside, code=None).stdout
    assert product.json("gc", "--older-than", "0", cwd=product.outside)["removed"] == []
    away.rename(local.repository)
    assert local.decide(run, Resume())["outcome"] == "success"
    assert (local.repository / "new").read_text() == "work\n"


def test_retry_keeps_edits_made_during_its_delay_and_status_names_the_rest(local):
    script = "[ -e $OUTSIDE/tried ] || { touch $OUTSIDE/tried; echo half > half; exit 1; }"
    retry = "{maxAttempts: 2, restore: true, delay: 0.1s, on: [exit_code]}"
    run = local.start(f"nodes:\n  it: {{type: command, run: '{script}', retry: {retry}}}{END}")

    def edit_meanwhile(event):
        if event.kind == "attempt.failed":
            write_files(local.repository, {"notes": "mine"})

    local.client.follow(run, edit_meanwhile)

    assert (local.repository / "notes").exists() and not (local.repository / "half").exists()
    assert [each["files"] for each in local.report(run)["putAside"]] == [("half",)]
    local.client.recover(run, "it")
    assert (local.repository / "half").read_text() == "half\n"
