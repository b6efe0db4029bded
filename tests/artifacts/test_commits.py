"""What restores and merges make of the commits in a worktree."""

import pytest

from graphx.protocol.decisions import Resolve
from tests.artifacts.test_names import command, workflow
from tests.branches.scenes import files_on, install_hook, on_branch, subjects


def commit(name, text="new"):
    return f"echo {text} > {name} && git add -A && git commit -qm 'Add {name}'"


def first_time(local, script):
    return f"if [ ! -e {local.outside}/tried ]; then touch {local.outside}/tried; {script}; fi; "


def test_retry_with_restore_takes_back_the_failed_attempts_commit(local):
    work = first_time(local, f"{commit('bad')}; exit 1") + commit("good")

    report = on_branch(local, workflow({}, work=command(work, retry={"maxAttempts": 2, "restore": True})))

    assert report["outcome"] == "success" and subjects(local.repository) == ["Add good"]
    assert "bad" not in files_on(local.repository)


def test_person_can_restore_a_killed_attempt_that_committed_in_its_worktree(local):
    work = first_time(local, f"{commit('bad')}; kill -KILL $$") + commit("good")
    run = on_branch(local, workflow({}, work=command(work)))["run"]

    assert local.decide(run, Resolve("work", "restore"))["outcome"] == "success"
    assert subjects(local.repository) == ["Add good"] and "bad" not in files_on(local.repository)


def merged(name, script, **keys):
    side = {"type": "worktree", "nodes": {"work": command(script)}, "needs": ["first"]}
    return {name: side, f"land_{name}": {"type": "merge", "from": name, **keys}}


@pytest.mark.parametrize(("keys", "last"), [({"commit": "Land"}, ["Land", "Task"]), ({}, ["Task"])])
def test_merge_in_a_run_on_a_branch_keeps_the_worktrees_commits_apart_from_other_work(local, keys, last):
    seen = local.outside / "seen"
    install_hook(local.repository, "commit-msg", f'[ -e .git/skip ] || head -1 "$1" >> {seen}')
    work = f"touch .git/skip; {commit('one')}; {commit('two')}; echo rest > rest"
    nodes = merged("side", work, **keys)

    report = on_branch(local, workflow({}, first=command("echo mine > mine"), **nodes), title="Task")

    assert report["outcome"] == "success" and not report["worktrees"]
    assert subjects(local.repository) == ["Add one", "Add two", *last]
    assert seen.read_text().splitlines()[-len(last) - 2 :] == subjects(local.repository)
    assert files_on(local.repository, f"topic~{len(last) + 1}").keys() & {"one", "two", "mine"} == {"one"}
    assert files_on(local.repository).keys() >= {"one", "two", "rest", "mine"}


def test_parallel_worktrees_commits_follow_each_other_on_the_branch(local):
    nodes = merged("a", commit("one"), commit="Land a") | merged("b", commit("two"))

    report = on_branch(local, workflow({}, first=command("true"), **nodes))

    assert report["outcome"] == "success" and sorted(subjects(local.repository)) == ["Add one", "Add two"]
