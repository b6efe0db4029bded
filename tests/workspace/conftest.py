import itertools
import os
import stat
import time
from pathlib import Path

import pytest

from graphx.adapters.host.workspace.disk import locked
from graphx.adapters.host.workspace.executor import WorkspaceExecutor
from graphx.adapters.host.workspace.merges import MergeExecution
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.worktrees import CheckoutExecution, make_checkout
from graphx.protocol.execution import Returned
from graphx.protocol.tasks import CheckoutTask, Job, MergeTask
from graphx.protocol.workspace import Place, staging_of
from tests.support.repository import make_repository
from tests.support.waiting import wait_for

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"


def on_disk(root):
    """Every file and link outside `.git`, as {path: (mode, content)}."""
    found = {}
    for folder, folders, names in os.walk(root):
        for path in (Path(folder, name) for name in (*folders, *names) if name != ".git"):
            mode = path.lstat().st_mode
            if not stat.S_ISDIR(mode):
                content = os.readlink(path) if path.is_symlink() else path.read_bytes()
                found[str(path.relative_to(root))] = (mode, content)
        folders[:] = [name for name in folders if name != ".git"]
    return found


def let_stamps_settle():
    """Until file times are a tick old the scan does not rely on them."""
    then = time.time() + 0.06
    wait_for(lambda: time.time() > then)


def execute(executor, job):
    execution = executor.open(job, print)
    execution.start()
    ending = execution.collect()
    assert execution.stop()
    return ending


class Bench:
    """A GraphX home, and the calls that a host would make."""

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "graphx"
        (self.home / "files").mkdir(parents=True)
        self.workspaces = self.reopen()
        self.bases = {}
        self._numbers = itertools.count()

    def reopen(self):
        return GitWorkspaces(str(self.home / "snapshots"))

    def repository(self, files=None, name="repo"):
        return make_repository(self.folder / name, files)

    def place(self, root, *ignore):
        return root if isinstance(root, Place) else Place(str(root), str(root), ignore)

    def measure(self, root):
        return self.workspaces.measure(self.place(root))

    def paths(self, root):
        """The files of the present revision."""
        place = self.place(root)
        empty = self.folder / "empty"
        (empty / ".git/objects").mkdir(parents=True, exist_ok=True)
        (empty / ".git/refs").mkdir(exist_ok=True)
        (empty / ".git/HEAD").write_text("ref: refs/heads/main\n")
        assert self.measure(Place(str(empty), place.origin)).tree == EMPTY_TREE
        return self.workspaces.changed(place, EMPTY_TREE, self.measure(place).tree)

    def restore(self, root, to):
        return self.workspaces.restore(self.place(root), to)

    def job(self, root, task):
        place, name = self.place(root), f"attempt{next(self._numbers)}"
        files, before = str(self.home / "files" / name), self.measure(place)
        return Job(
            "run", "node", name, 1, 1, task, "workspaceMutation", place, place.root, files, before=before
        )

    def checkout_job(self, root, copy=()):
        place = self.place(root)
        worktree = Place(str(self.home / f"worktrees/{next(self._numbers)}/work"), place.origin, place.ignore)
        job = self.job(place, CheckoutTask(worktree, tuple(copy)))
        self.bases[worktree.root] = (worktree, job.before.tree)
        return job

    def checkout(self, root, copy=()):
        job = self.checkout_job(root, copy)
        assert execute(WorkspaceExecutor(CheckoutExecution, self.workspaces), job) == Returned(None)
        assert self.measure(job.task.worktree).tree == job.before.tree
        return Path(job.task.worktree.root)

    def stage(self, root, path, **options):
        """A checkout of a worktree's files with its ignored ones, as a staged merge makes it."""
        source, work = self.place(root), self.worktree(path)
        staging, tree = staging_of(work), self.measure(work).tree
        self.bases[staging.root] = (staging, tree)
        with self.workspaces.open(source, "stage") as objects, locked(bytes(self.home / "lock")) as lock:
            options |= {"directory": source.root, "copy": b"", "lock": lock, "ignored_from": work}
            make_checkout(self.workspaces, objects, source, staging, objects.snapshot(tree), **options)
        return Path(staging.root)

    def worktree(self, path):
        return self.bases[str(path)][0]

    def merge_job(self, root, path, **options):
        source, base = self.bases[str(path)]
        return self.job(root, MergeTask(source, base, self.measure(source).tree, **options))

    def merge(self, root, path, **options):
        ending = execute(
            WorkspaceExecutor(MergeExecution, self.workspaces), self.merge_job(root, path, **options)
        )
        return ending.value if isinstance(ending, Returned) else ending


@pytest.fixture
def bench(tmp_path, monkeypatch):
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    return Bench(tmp_path.resolve())
