"""What restores and merges make of the commits in a worktree."""

from graphx.protocol.decisions import Resolve
from tests.artifacts.test_names import command, workflow
from tests.branches.scenes import files_on, on_branch, subjects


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
