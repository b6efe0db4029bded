"""The checkout that a `worktree` node begins with."""

import os
import threading

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.checkouts import Checkouts
from graphx.adapters.host.workspace.disk import locked, shown
from graphx.adapters.host.workspace.extras import Extras, copy_patterns
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.git import Git
from graphx.adapters.host.workspace.snapshots import GitWorkspaces, key_of
from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.trees import Difference, Trees, is_unreadable
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import (
    Ending,
    Execution,
    Executor,
    Failed,
    OnActivity,
    Presence,
    Returned,
    Stopped,
)
from graphx.protocol.tasks import CheckoutTask, Job
from graphx.protocol.workspace import describe_paths


class CheckoutExecutor(Executor):
    def __init__(self, workspaces: GitWorkspaces) -> None:
        self._workspaces = workspaces

    def open(self, job: Job, on_activity: OnActivity) -> Execution:
        assert isinstance(job.task, CheckoutTask)
        return _Checkout(self._workspaces, job, job.task)


class _Checkout(Execution):
    def __init__(self, workspaces: GitWorkspaces, job: Job, task: CheckoutTask) -> None:
        self._workspaces = workspaces
        self._job = job
        self._task = task
        self._finished = os.fsencode(job.files) + b".checkout"
        self._working = threading.Lock()
        self._stopped = False

    def start(self) -> None:
        """The work is done in `collect`."""

    def probe(self) -> Presence:
        """Nothing has run in a half-made checkout, so it can be made again."""
        return "ended" if os.path.exists(self._finished) else "never_started"

    def collect(self) -> Ending:
        with self._working:
            if self.probe() == "ended":
                return Returned(None)
            if self._stopped:
                return Stopped()
            try:
                with self._workspaces.open(self._job.place, "make a worktree of") as objects:
                    self._make(objects)
            except GraphXError as error:
                return Failed(error.failure)
            return Returned(None)

    def stop(self) -> bool:
        self._stopped = True
        with self._working:
            return True

    def _make(self, objects: Objects) -> None:
        worktree = self._task.worktree
        checkouts = Checkouts(objects, worktree, key_of(worktree.root))
        with locked(self._finished + b".lock") as lock:
            self._workspaces.remove_worktree_in(objects, worktree)
            try:
                self._fill(objects, checkouts, lock)
                write_durably(self._finished, b"")
            except (GraphXError, OSError):
                checkouts.remove()
                raise

    def _fill(self, objects: Objects, checkouts: Checkouts, lock: int) -> None:
        job, root = self._job, os.fsencode(self._task.worktree.root)
        wanted = copy_patterns(self._task.copy)
        source = self._workspaces.survey(objects, job.place)
        tree = objects.snapshot(job.before.tree) if job.before else source.tree
        made = [checkouts.add(prefix, repository) for prefix, repository in source.repositories.items()]

        trees = Trees(objects)
        files, folders = trees.compare(None, tree)
        readable = {path: change for path, change in files.items() if not is_unreadable(change.new)}
        Files(objects, root).apply(Difference(readable, folders), fresh=True)
        extras = Extras(objects, source, root)
        extras.bring_ignore_files([b"", *folders])
        extras.bring_tracked()
        if wanted:
            extras.bring_matching(wanted)
        # The run's directory may hold nothing that a revision has.
        if (job.directory + "/").startswith(job.place.root + "/"):
            os.makedirs(root + os.fsencode(job.directory[len(job.place.root) :]), exist_ok=True)
        # Otherwise each `git status` in a sandbox, which cannot save the index, would read every file.
        if os.path.exists(made[0].index):
            refresh = ("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
            Git(made[0].directory, made[0].root, lock=lock)(*refresh, allow=[1, 128])

        # A merge takes every difference from `tree` for the worktree's own work.
        found = trees.compare(tree, self._workspaces.survey(objects, self._task.worktree).tree).files
        if strays := [shown(path) for path, change in sorted(found.items()) if not is_unreadable(change.old)]:
            raise GraphXError(
                "workspace_changed",
                f"the new worktree differs from {job.place.root} in {describe_paths(strays)}, as if files or "
                "ignore rules changed while it was made; try again",
            )
