"""The first half of a `merge` node: making the merged tree and its commit off to the side.

Neither workspace changes, so staging that was interrupted is simply done again. A commit's hooks run in a
checkout of their own, and what they stage is taken into both the commit and the merged tree.
"""

import os
import threading
from contextlib import suppress

from msgspec import json

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.commits import (
    Committer,
    RepositoryBlobs,
    Updates,
    builds_on_uncommitted,
    index_listing,
    refusal,
)
from graphx.adapters.host.workspace.disk import locked, parents, read_if_present, shown
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.git import Stopper
from graphx.adapters.host.workspace.hooks import Hooks, Installed, post_commit_note
from graphx.adapters.host.workspace.ignored import written_by_agents
from graphx.adapters.host.workspace.plans import Planned, check_committable, plan_merge, strays
from graphx.adapters.host.workspace.repository import Repository, repository_at
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.trees import Trees, as_file
from graphx.adapters.host.workspace.worktrees import make_checkout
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
from graphx.protocol.tasks import Job, Staged, StageTask
from graphx.protocol.workspace import staging_of

_NAMED_LEFT_OUT = 20


class StageExecutor(Executor):
    def __init__(self, workspaces: GitWorkspaces) -> None:
        self._workspaces = workspaces

    def open(self, job: Job, on_activity: OnActivity) -> Execution:
        assert isinstance(job.task, StageTask)
        return _Stage(self._workspaces, job, job.task)


class _Stage(Execution):
    def __init__(self, workspaces: GitWorkspaces, job: Job, task: StageTask) -> None:
        self._workspaces = workspaces
        self._job = job
        self._task = task
        self._result = os.fsencode(job.files) + b".staged"
        self._stopper = Stopper(job.attempt)
        self._working = threading.Lock()

    def start(self) -> None:
        """The work is done in `collect`."""

    def probe(self) -> Presence:
        return "ended" if os.path.exists(self._result) else "never_started"

    def collect(self) -> Ending:
        with self._working:
            try:
                if self.probe() != "ended":
                    self._stage()
            except GraphXError as error:
                return Stopped() if self._stopper.is_stopped else Failed(error.failure)
            return Returned(json.decode(read_if_present(self._result)))

    def stop(self) -> bool:
        is_quiet = self._stopper.stop()
        with self._working:
            return is_quiet

    def _stage(self) -> None:
        self._stopper.check()
        with (
            self._workspaces.open(self._job.place, "stage a merge into") as objects,
            locked(self._result + b".lock") as lock,
        ):
            staging = _Staging(self._workspaces, Trees(objects), self._job, self._task, lock)
            try:
                with self._stopper.watching():
                    staged = staging.make()
                # Git goes on without a filter that was killed.
                self._stopper.check()
            except (GraphXError, OSError):
                self._stopper.end_processes()
                staging.discard()
                raise
            write_durably(self._result, json.encode(staged))


class _Staging:
    def __init__(self, workspaces: GitWorkspaces, trees: Trees, job: Job, task: StageTask, lock: int) -> None:
        self._workspaces = workspaces
        self._trees = trees
        self._job = job
        self._task = task
        self._lock = lock
        self._place = staging_of(task.source)
        self._left_out: list[bytes] = []

    def make(self) -> Staged:
        task = self._task
        planned = plan_merge(self._workspaces, self._trees, self._job.place, task)
        self._left_out = written_by_agents(self._trees.objects, task.source)
        merged, commit = planned.tree, None
        if task.commit is not None and planned.changes and not planned.conflicts:
            merged, commit = self._commit(planned, task.commit.encode(errors="replace"))
        if task.checkout and not planned.conflicts:
            self._check_out(merged, commit)
        else:
            self.discard()
        files = self._trees.compare(planned.ours.tree, merged).paths()
        left_out = tuple(map(shown, self._left_out[:_NAMED_LEFT_OUT]))
        return Staged(
            planned.ours.revision, merged.hex(), tuple(files), tuple(planned.conflicts), commit, left_out
        )

    def discard(self) -> None:
        self._workspaces.remove_worktree_in(self._trees.objects, self._place)

    def _check_out(self, merged: bytes, commit: str | None = None, copy: bytes = b"") -> Repository:
        make_checkout(
            self._workspaces,
            self._trees.objects,
            self._job.place,
            self._place,
            merged,
            directory=self._job.directory,
            copy=copy,
            lock=self._lock,
            commit=commit,
            ignored_from=self._task.source,
            leave_out=self._left_out,
        )
        return repository_at(os.fsencode(self._place.root))

    def _commit(self, planned: Planned, message: bytes) -> tuple[bytes, str | None]:
        """The merged snapshot as the hooks leave it, and the commit unless it would be empty."""
        check_committable(planned)
        repository, merged = planned.ours.repositories[b""], planned.tree
        committer = Committer(self._trees, repository, repository.head())
        tree = committer.tree_for(planned.changes, planned.ours.tree, merged)
        if tree == committer.head_tree:
            return merged, None
        # Whatever else would refuse the commit does so before any hook runs.
        committer.index_updates(tree)
        installed = Installed.of(repository)
        if self._task.hooks and installed.guard_commits(self._trees, merged):
            checkout = self._check_out(
                merged, copy=installed.ignored_needs(os.fsencode(self._task.source.root))
            )
            _stage_in(checkout, tree, committer.head.branch)
            environment = self._workspaces.environment(self._place) | committer.identity
            message = Hooks(checkout, environment, self._job.log).before_commit(committer.cleaned(message))
            merged, tree = _with_fixes(self._trees, committer, checkout, merged, tree)
            if blocked := strays(self._trees, repository.root, planned.ours.tree, merged):
                raise refusal(f"it would replace {blocked}, which changed or is ignored", "move that away")
            if tree == committer.head_tree:
                return merged, None
        commit = committer.commit(tree, message).commit
        note = post_commit_note(self._job.files, commit)
        if self._task.hooks:
            write_durably(note, b"")
        else:
            with suppress(FileNotFoundError):
                os.unlink(note)
        return merged, commit


def _stage_in(checkout: Repository, tree: str, branch: str) -> None:
    """Leave a checkout as `git commit` would find it. Hooks ask for the branch, and its refs are copies."""
    if branch:
        checkout.git("symbolic-ref", "HEAD", branch)
    checkout.git("read-tree", "--reset", "-i", tree)
    checkout.git("update-index", "-q", "--ignore-submodules", "--refresh", allow=[1])


def _with_fixes(
    trees: Trees, committer: Committer, checkout: Repository, merged: bytes, tree: str
) -> tuple[bytes, str]:
    """The merged snapshot and the commit's tree, each with what the hooks staged in `checkout`."""
    drafted, staged = committer.listing(tree), index_listing(checkout.git)
    paths = [path for path in drafted.keys() | staged.keys() if drafted.get(path) != staged.get(path)]
    if not paths:
        return merged, tree
    was = committer.stored({path: as_file(trees.at(merged, path)) for path in paths}, merged)
    # Without uncommitted work in it, a file is to be exactly what was staged.
    plain = {path for path in paths if was[path] == drafted.get(path)}
    files = Files(trees.objects, checkout.root)
    now = committer.stored({path: files.entry(path) for path in paths}, merged)
    if lagging := [path for path in plain if path in staged and now[path] != staged[path]]:
        checkout.git("checkout-index", "--force", "-z", "--stdin", stdin=b"".join(p + b"\0" for p in lagging))
    files = Files(trees.objects, checkout.root)
    on_disk = {path: files.entry(path) for path in paths}

    fixes: Updates = {}
    theirs, ours = RepositoryBlobs(checkout.git), RepositoryBlobs(committer.git)
    for path in paths:
        if entry := staged.get(path):
            ours.add(theirs.read(entry.oid))
        if path not in plain and entry == now[path]:
            # The hook added the whole file. Its fix belongs in the commit, and the user's own lines do not.
            entry, is_clean = committer.merge(was[path], drafted.get(path), entry)
            if not is_clean:
                raise builds_on_uncommitted([path])
        fixes[path] = entry
    folders = {folder for path in paths if on_disk[path] for folder in parents(path)}
    modes = {folder: files.folder_mode(folder) or 0o40755 for folder in folders}
    merged = trees.edit(merged, on_disk, modes)
    trees.objects.keep(merged)
    return merged, committer.tree_with(fixes, tree)
