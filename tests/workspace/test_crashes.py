"""Each test kills a real process just before its nth change to the disk, for every n."""

import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from graphx.adapters.host.workspace.executor import WorkspaceExecutor
from graphx.adapters.host.workspace.merges import MergeExecution
from graphx.adapters.host.workspace.staging import StageExecution
from graphx.adapters.host.workspace.worktrees import CheckoutExecution
from graphx.protocol.execution import Lost, Returned
from tests.support.repository import git, write_files
from tests.workspace.conftest import execute, on_disk
from tests.workspace.merging import land_job, stage, stage_job

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")

WRITES = ("os.rename", "os.remove", "os.symlink", "os.rmdir")


def is_write_under(*folders):
    prefixes = tuple(map(os.fsencode, folders))
    return lambda event, arguments: event in WRITES and os.fsencode(arguments[0]).startswith(prefixes)


def is_git(*commands):
    return lambda event, arguments: (
        event == "subprocess.Popen" and any(each in arguments[1] for each in commands)
    )


def killed(work, nth, *counted):
    """Run `work` in a child that dies at its nth counted event. False if it got to the end."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    events, status = itertools.count(), 1

    def hook(event, arguments):
        if any(counts(event, arguments) for counts in counted) and next(events) == nth:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(hook)
        work()
        status = 0
    finally:
        os._exit(status)


def recover(executor, job):
    execution = executor.open(job, print)
    return execute(executor, job) if execution.probe() == "never_started" else execution.collect()


class Merging:
    """A merge with a commit that can be set up afresh cheaply."""

    def __init__(self, bench):
        self.repo = repo = bench.repository({"edit": "1\n", "swap/x": "x", "staged": "1\n"})
        write_files(repo, {"staged": "2\n"})
        git(repo, "add", "staged")
        work = bench.checkout(repo)
        shutil.rmtree(work / "swap")
        write_files(work, {"edit": "2\n", "swap": "file", "new/n": "n"})
        self.files = on_disk(work)
        self.job = land_job(bench, repo, work, stage(bench, repo, work, commit="Merged"))
        self.executor = WorkspaceExecutor(MergeExecution, bench.workspaces)
        self._pristine = shutil.copytree(repo, bench.folder / "pristine")

    def reset(self, number):
        shutil.rmtree(self.repo)
        shutil.copytree(self._pristine, self.repo)
        self.job = msgspec.structs.replace(self.job, files=f"{self.job.files}-{number}")

    def kill(self, nth, *counted):
        return killed(lambda: execute(self.executor, self.job), nth, *counted)

    def recover_and_check(self):
        result = Returned({"files": ["edit", "new/n", "swap", "swap/x"], "conflicts": []})
        assert recover(self.executor, self.job) == result
        assert on_disk(self.repo) == self.files
        assert git(self.repo, "log", "--format=%s") == "Merged\nStart\n"
        assert git(self.repo, "status", "--short") == "M  staged\n"
        assert not [*self.repo.glob(".git/**/*.lock"), *self.repo.glob(".git/graphx*")]
        assert not os.path.lexists(self.repo / ".git/index.lock")


def test_merge_killed_at_any_write_is_finished_exactly_once(bench):
    merging = Merging(bench)
    for nth in itertools.count():
        merging.reset(nth)
        was_killed = merging.kill(
            nth, is_write_under(merging.repo, merging.job.files, "graphx-"), is_git("update-ref")
        )
        merging.recover_and_check()
        if not was_killed:
            break
    assert nth > 10


def test_locks_of_a_killed_update_ref_are_cleared(bench):
    merging = Merging(bench)
    assert merging.kill(0, is_git("update-ref"))
    with open(merging.job.files + ".commit") as note:
        commit = note.read().split()[0]
    command = ["git", "update-ref", "--stdin"]
    with subprocess.Popen(command, cwd=merging.repo, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as update:
        update.stdin.write(f"start\nupdate HEAD {commit}\nprepare\n".encode())
        update.stdin.flush()
        assert [update.stdout.readline() for _ in range(2)][1] == b"prepare: ok\n"
        update.kill()
    assert (merging.repo / ".git/refs/heads/main.lock").exists()
    merging.recover_and_check()


def test_interrupted_merge_is_undone_if_a_commit_was_made_meanwhile(bench):
    merging = Merging(bench)
    files = on_disk(merging.repo)
    assert merging.kill(2, is_write_under(merging.repo))
    git(merging.repo, "commit", "--quiet", "--allow-empty", "--only", "--message=Meanwhile")
    assert recover(merging.executor, merging.job).failure.code == "workspace_changed"
    assert on_disk(merging.repo) == files
    assert git(merging.repo, "log", "--format=%s") == "Meanwhile\nStart\n"


@pytest.mark.parametrize("branch_moved", [False, True])
def test_journal_that_holds_only_a_message_is_finished_with_one_commit(bench, branch_moved):
    merging = Merging(bench)
    new_index = merging.repo / ".git/graphx-"
    assert merging.kill(0, is_write_under(new_index if branch_moved else merging.repo))
    assert ("Merged" in git(merging.repo, "log")) == branch_moved
    journal = Path(merging.job.files + ".merge")
    plan = json.loads(journal.read_text())
    del plan["draft"]
    journal.write_text(json.dumps(plan | {"commit": "Merged"}))
    task = msgspec.structs.replace(merging.job.task, staged=None, commit="Merged")
    merging.job = msgspec.structs.replace(merging.job, task=task)
    merging.recover_and_check()


def test_staging_that_was_killed_is_done_again_and_a_finished_one_is_not(bench):
    repo = bench.repository({"a": "1\n"})
    work = bench.checkout(repo)
    write_files(work, {"a": "2\n"})
    before, executor = bench.measure(repo), WorkspaceExecutor(StageExecution, bench.workspaces)
    job = stage_job(bench, repo, work, commit="M", checkout=True)
    for counted in (is_git("commit-tree"), is_git("for-each-ref"), is_write_under(job.files)):
        assert killed(lambda: execute(executor, job), 0, counted)
        assert executor.open(job, print).probe() == "never_started"
    ending = recover(executor, job)
    assert git(f"{work}.merged", "rev-parse", "HEAD").strip() == ending.value["commit"]
    assert bench.measure(repo) == before
    write_files(repo, {"later": "l"})
    assert recover(executor, job) == ending


def test_interrupted_merge_is_lost_if_someone_changed_one_of_its_files(bench):
    merging = Merging(bench)
    assert merging.kill(1, is_write_under(merging.repo))
    write_files(merging.repo, {"edit": "the user's\n"})
    files = on_disk(merging.repo)
    ending = recover(merging.executor, merging.job)
    assert isinstance(ending, Lost)
    assert "edit" in ending.reason
    assert on_disk(merging.repo) == files


def test_stopping_an_interrupted_merge_frees_the_users_index(bench):
    merging = Merging(bench)
    assert merging.kill(0, is_git("update-ref"))
    assert merging.executor.open(merging.job, print).stop()
    git(merging.repo, "add", "--all")


def test_checkout_killed_at_any_step_is_redone(bench):
    repo = bench.repository({"a": "a", "d/b": "b"})
    executor = WorkspaceExecutor(CheckoutExecution, bench.workspaces)
    for nth in itertools.count():
        job = bench.checkout_job(repo)
        counted = (
            is_write_under(repo, job.task.worktree.root, job.files),
            is_git("config", "for-each-ref", "update-index"),
        )
        was_killed = killed(lambda job=job: execute(executor, job), nth, *counted)
        assert recover(executor, job) == Returned(None)
        assert on_disk(job.task.worktree.root) == on_disk(repo)
        bench.workspaces.remove_worktree(job.task.worktree)
        assert not (repo / ".git/worktrees").exists()
        if not was_killed:
            break
    assert nth >= 4


def test_measure_and_restore_killed_at_any_write_lose_nothing(bench):
    root = bench.folder / "plain"
    write_files(root, {"a": "1", "b/c": "1"})
    files, revision = on_disk(root), bench.measure(root)
    for nth in itertools.count():
        shutil.rmtree(root / "b")
        write_files(root, {"a": f"edit {nth}", "b": "file", "d/e": "new"})
        was_killed = killed(lambda: bench.restore(root, revision), nth, is_write_under(bench.folder))
        saved = bench.restore(root, revision)
        assert on_disk(root) == files
        bench.workspaces.diff(bench.place(root), revision.tree, saved.tree)
        if not was_killed:
            break
    assert nth > 5


def test_merge_that_runs_out_of_room_is_undone(bench):
    repo = bench.repository({"a": "1", "z": "1"})
    work = bench.checkout(repo)
    write_files(work, {"a": "2", "new/large": b"\0" * 900_000, "z": "2"})
    job, files = bench.merge_job(repo, work), on_disk(repo)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def merge():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        assert (
            "File too large"
            in execute(WorkspaceExecutor(MergeExecution, bench.workspaces), job).failure.message
        )

    assert not killed(merge, 0)
    assert on_disk(repo) == files
    assert not (repo / "new").exists()
