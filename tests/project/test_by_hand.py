"""A set-up loses nothing that a person writes in its worktree."""

from pathlib import Path

import pytest

from graphx.protocol.decisions import Answer
from tests.branches.scenes import checked, files_on, on_branch
from tests.project.test_set_up import commit, rerun, setup
from tests.support.repository import write_files


def put_aside(report):
    return {file for each in report["putAside"] if each["path"] == "set-up" for file in each["files"]}


def test_what_is_written_during_a_set_up_is_named_and_recovered_into_the_work(local, configure):
    # GraphX cannot tell this from a person who types meanwhile.
    by_hand = "test -e $OUTSIDE/once || { touch $OUTSIDE/once; echo fix >> README.md; echo new > mine; }"
    configure(setup(by_hand))
    report = on_branch(local, checked("true", "grep fix README.md"))
    assert (report["outcome"], put_aside(report)) == ("failure", {"README.md", "mine"})
    local.client.recover(report["run"], "set-up", 1)
    assert rerun(local, report)["outcome"] == "success"
    assert files_on(local.repository) == {"README.md": "scratch\nfix\n", "mine": "new\n"}


def test_what_goes_before_a_set_up_runs_again_is_put_aside_unless_it_is_made_again(local, configure):
    commit(local.repository, {".gitignore": "dist\nnode_modules\n*.cfg\n", "package.json": "1\n"})
    install = "mkdir -p node_modules/a; echo {} > node_modules/a/package.json; echo 1 > node_modules/a/a.js"
    build = "mkdir dist; cp package.json dist/out; cp package.json dist/page; echo 1 | tee same.cfg > own.cfg"
    configure(setup(f"{install}; {build}; test -e $OUTSIDE/once || touch $OUTSIDE/once during.cfg"))
    wait = {"type": "approval"}
    text = checked("echo 2 > package.json", "false", needs=["wait"]).replace(
        '{"edit"', f'{{"wait": {wait}, "edit"', 1
    )
    report = on_branch(local, text)
    worktree = Path(report["branch"]["worktree"])
    mine = dict.fromkeys(["own.cfg", "dist/page", "node_modules/a/a.js"], "mine\n")
    write_files(worktree, mine)
    report = local.decide(report["run"], Answer("wait", True))
    assert put_aside(report) == {*mine, "during.cfg"}
    local.client.recover(report["run"], "set-up")
    assert {path: (worktree / path).read_text() for path in mine} == mine


@pytest.mark.slow
def test_a_healthy_run_names_only_what_may_be_a_persons_and_names_it_once(local, configure):
    commit(local.repository, {".gitignore": "dist/\nhtmlcov/\ncoverage.xml\nnotes\n"})
    once = 'test -e "$OUTSIDE/once" || touch "$OUTSIDE/once" during.cfg'
    configure(setup(f"echo 1 > package-lock.json; mkdir -p dist; echo 1 > dist/a.js; {once}"))
    edit = "touch new.txt notes; mkdir htmlcov; touch htmlcov/index.html"
    report = on_branch(local, checked(edit, "date > coverage.xml; date > results.json"))
    assert report["outcome"] == "success"
    named = [(each["path"], *each["files"]) for each in report["putAside"]]
    assert named == [("set-up", "during.cfg"), ("to-branch", "notes")]
    back = local.client.recover(report["run"], "to-branch").files
    assert {"package-lock.json", "dist/a.js", "coverage.xml", "htmlcov/index.html", "results.json"} <= set(back)
