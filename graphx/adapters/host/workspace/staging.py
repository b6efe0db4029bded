"""The first half of a `merge` node: making the merged tree and its commit off to the side.

Neither workspace changes, so staging that was interrupted is simply done again. A commit's hooks run in a
checkout of their own, and what they stage is taken into both the commit and the merged tree.
"""

import os
import threading
from contextlib import suppress
from typing import NamedTuple

from msgspec import json

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.checkouts import delete_folder
from graphx.adapters.host.workspace.commits import (
    GITLINK,
    CommitMaker,
    index_listing,
    refusal,
)
from graphx.adapters.host.workspace.disk import folders_above, locked, read_if_present, shown
from graphx.adapters.host.workspace.dropped import follow_manifests
from graphx.adapters.host.workspace.executor import WorkspaceExecution
from graphx.adapters.host.workspace.fixes import stage_in, with_fixes
from graphx.adapters.host.workspace.git import Stopper, as_fields, fields
from graphx.adapters.host.workspace.hook_files import as_they_were, earlier_hooks
from graphx.adapters.host.workspace.hooks import Hooks, InstalledHooks, post_commit_note
from graphx.adapters.host.workspace.ignored import Writers, written_by_agents
from graphx.adapters.host.workspace.old_output import remove_unbuilt
from graphx.adapters.host.workspace.patches import installed_by_agents
from graphx.adapters.host.workspace.plans import Planned, check_committable, plan_merge, strays, tree_to_commit
from graphx.adapters.host.workspace.reinstalls import Reinstall
from graphx.adapters.host.workspace.replaying import replay
from graphx.adapters.host.workspace.repository import Head, Repository, matches_index, repository_at
from graphx.adapters.host.workspace.rules import Ignored
from graphx.adapters.host.workspace.set_ups import Hidden, refuse_copies, set_aside
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.trees import Trees
from graphx.adapters.host.workspace.worktrees import make_checkout
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import (
    Ending,
    Failed,
    Presence,
    Returned,
    Stopped,
)
from graphx.protocol.tasks import BranchStageTask, Job, Staged, StageTask
from graphx.protocol.workspace import describe_paths, staging_of

_NAMED_LEFT_OUT = 20


class Merged(NamedTuple):
    """A plan, and the snapshot and the commit that the hooks let it become."""

    planned: Planned
    tree: bytes
    commit: str | None


class StageExecution(WorkspaceExecution[StageTask]):
    def __init__(self, workspaces: GitWorkspaces, job: Job) -> None:
        super().__init__(workspaces, job)
        self._result = os.fsencode(job.files) + b".staged"
        self._stopper = Stopper(job.attempt)
        self._working = threading.Lock()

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

    def _staging(self, trees: Trees, lock: int) -> Staging:
        return Staging(self._workspaces, trees, self._job, self._task, lock, self._stopper)

    def _stage(self) -> None:
        self._stopper.check()
        with (
            self._workspaces.open(self._job.place, "stage a merge into") as objects,
            locked(self._result + b".lock") as lock,
        ):
            staging = self._staging(Trees(objects), lock)
            try:
                with self._stopper.watching():
                    staged = staging.make()
                # Git goes on without a filter that was killed.
                self._stopper.check()
            except GraphXError, OSError:
                self._stopper.end_processes()
                staging.discard()
                raise
            write_durably(self._result, json.encode(staged))


class Staging:
    def __init__(
        self, workspaces: GitWorkspaces, trees: Trees, job: Job, task: StageTask, lock: int, stopper: Stopper
    ) -> None:
        self._workspaces = workspaces
        self._trees = trees
        self._job = job
        self._task = task
        self._lock = lock
        self._stopper = stopper
        self._place = staging_of(task.source)
        # Its settings and hooks apply. A run's own worktree lands in the user's repository.
        self._target = job.place.checkout if job.place.root == task.source.root else job.place
        self._left_out: dict[bytes, Writers] = {}
        self._patched: list[bytes] = []

    def make(self) -> Staged:
        return self._finish(self._merge())

    def _merge(self) -> Merged:
        task = self._task
        planned = self._plan()
        self._refuse_copies(planned)
        patched = self._patched = self._workspaces.patched_by_agents(self._trees.objects, task.source)
        if task.checkout:
            self._require_originals(patched)
        self._left_out = dict.fromkeys(patched, Writers(agent=True))
        self._left_out |= written_by_agents(self._trees.objects, task.source)
        merged, commit = planned.tree, None
        if task.commit is not None and not planned.conflicts:
            merged, commit = self._commit(planned, task.commit.encode(errors="replace"))
        elif task.keeps_commits and not planned.conflicts:
            commit = self._own_commits(planned)
        return Merged(planned, merged, commit)

    def _finish(self, made: Merged) -> Staged:
        """Make the checkout for its checks."""
        task, (planned, merged, commit) = self._task, made
        unbuilt: tuple[str, ...] = ()
        empty: tuple[str, ...] = ()
        uninstalled: list[str] = []
        is_pristine = False
        if task.checkout and not planned.conflicts:
            checkout = self._check_out(merged, commit)
            self._install_again(checkout, merged, self._patched)
            uninstalled = follow_manifests(
                self._workspaces, self._trees, self._job, task, merged, self._stopper
            )
            unbuilt = remove_unbuilt(self._workspaces, self._trees.objects, task)
            empty = self._remove_empty_folders(checkout, merged)[:_NAMED_LEFT_OUT]
            is_pristine = bool(commit and self._place.ignore) and matches_index(checkout)
        else:
            self.discard()
        files = self._trees.compare(self._before(planned), merged).paths()
        left_out = tuple(map(shown, list(self._left_out)[:_NAMED_LEFT_OUT]))
        others = tuple(sorted({node for writers in self._left_out.values() for node in writers.others}))
        added = Hidden.of(self._trees.objects, task.source).added
        return Staged(
            planned.ours.revision,
            merged.hex(),
            tuple(files),
            tuple(planned.conflicts),
            commit,
            left_out,
            others,
            unbuilt,
            is_pristine,
            empty,
            tuple(map(shown, sorted(added.keys() & self._left_out)[:_NAMED_LEFT_OUT])),
            tuple(uninstalled[:_NAMED_LEFT_OUT]),
        )

    def discard(self) -> None:
        self._workspaces.remove_worktree_in(self._trees.objects, self._place)

    def _plan(self) -> Planned:
        return plan_merge(self._workspaces, self._trees, self._target, self._task)

    def _before(self, planned: Planned) -> bytes:
        return planned.ours.tree

    def _head(self, repository: Repository) -> Head:
        """What its commit is to follow."""
        return repository.head()

    def _on_disk(self, planned: Planned) -> bytes:
        return planned.ours.tree

    def _require_index_to_follow(self, repository: Repository, tree: str) -> None:
        CommitMaker(self._trees, repository, repository.head()).index_updates(tree)

    def _refuse_copies(self, planned: Planned) -> None:
        """A branch also gets each commit of its worktree as it is."""
        task = self._task
        changes = {path: change for path, (change, _) in planned.shared.items()} | planned.changes
        added = [path for path, (old, new) in changes.items() if new and not old]
        if isinstance(task, BranchStageTask):
            options = ("--format=", "--name-only", "-z", "-m", "--no-renames", "--no-show-signature")
            history = (
                "log",
                *options,
                "--diff-filter=A",
                "--ignore-missing",
                "HEAD",
                f"^{task.branch.base}",
                "--",
            )
            added += fields(planned.ours.repositories[b""].git(*history))
        if task.commit is not None or task.keeps_commits:
            refuse_copies(self._trees.objects, task.source, added)

    def _remove_empty_folders(self, checkout: Repository, merged: bytes) -> tuple[str, ...]:
        """No commit or merge has one. The target's own count, but on a branch only if git ignores them."""
        folders = self._trees.compare(None, merged).folders
        root, target = checkout.root + b"/", os.fsencode(self._target.root) + b"/"
        is_ignored = Ignored(self._workspaces.rules(self._target))
        prefixes = (b"", *(folder + b"/" for folder in folders))
        beside = (prefix + name for prefix in prefixes for name in os.listdir(root + prefix))
        empty = {path for path in beside if path not in folders and _is_empty_folder(root + path)}
        if empty and checkout.is_git:
            # A submodule that is not checked out.
            submodules = [path for path, entry in index_listing(checkout.git).items() if entry.mode == GITLINK]
            empty -= {*submodules, *folders_above(submodules)}
        on_branch = isinstance(self._task, BranchStageTask)
        empty -= {
            path for path in empty if os.path.isdir(target + path) and (not on_branch or is_ignored(path, True))
        }
        for path in empty:
            delete_folder(root + path)
        return tuple(map(shown, sorted(empty)))

    def _install_again(self, checkout: Repository, merged: bytes, patched: list[bytes]) -> None:
        workspaces, objects, place = self._workspaces, self._trees.objects, self._place
        if not (written := installed_by_agents(objects, self._task.source)):
            return
        # The target's version of a file that was edited by hand may be from another release of its package.
        written.update(patched)
        tracked = self._trees.files(merged).keys()
        folders = workspaces.dependency_folders(place)
        reinstall = Reinstall(checkout, folders, workspaces.environment(place), self._job.log)
        self._left_out |= dict.fromkeys(reinstall.replace(written - tracked), Writers(agent=True))
        self._stopper.end_processes()
        set_aside(workspaces, objects, place, merged, self._job.attempt)

    def _require_originals(self, patched: list[bytes]) -> None:
        """A deletion among installed packages can be taken back only with the target's file."""
        roots = [os.fsencode(place.root) + b"/" for place in (self._task.source, self._target)]
        if lost := [shown(path) for path in patched if not any(os.path.lexists(root + path) for root in roots)]:
            raise GraphXError(
                "stale_evidence",
                f"nothing was merged, as an agent deleted {describe_paths(lost)} by hand, "
                "which no merge can do, and the checks passed without that",
                f"install the packages again in {self._task.source.root}, then `graphx rerun`",
            )

    def _check_out(self, merged: bytes, commit: str | None = None, copy: bytes = b"") -> Repository:
        make_checkout(
            self._workspaces,
            self._trees.objects,
            self._target,
            self._place,
            merged,
            directory=self._target.root + self._job.directory.removeprefix(self._job.place.root),
            copy=copy,
            lock=self._lock,
            commit=commit,
            ignored_from=self._task.source,
            leave_out=self._left_out,
        )
        return repository_at(os.fsencode(self._place.root))

    def _hooks_in(self, checkout: Repository, identity: dict[str, str]) -> Hooks:
        return Hooks(checkout, self._workspaces.environment(self._place) | identity, self._job.log)

    def _run_hooks(self, hooks: Hooks, message: bytes) -> bytes:
        message = hooks.before_commit(message)
        # What they left running must not write to the checkout that the checks will see.
        self._stopper.end_processes()
        return message

    def _replay(self, committer: CommitMaker, tree: str) -> tuple[str, str]:
        """The commit that the merge's own is to follow, and its tree."""
        if not self._task.keeps_commits:
            return committer.head.commit, committer.head_tree
        own = repository_at(os.fsencode(self._task.source.root))
        return replay(own, committer, committer.change_to(tree).keys())

    def _own_commits(self, planned: Planned) -> str | None:
        """For a merge without `commit`. Where they cannot be made, their changes still come, uncommitted."""
        repository = planned.ours.repositories[b""]
        committer = CommitMaker(self._trees, repository, self._head(repository))
        try:
            check_committable(planned)
            commit, tree = self._replay(committer, tree_to_commit(committer, planned))
            self._require_index_to_follow(repository, tree)
        except GraphXError as error:
            if error.code != "commit_refused":
                raise
            return None
        return None if commit == committer.head.commit else commit

    def _commit(self, planned: Planned, message: bytes) -> tuple[bytes, str | None]:
        """The merged snapshot as the hooks leave it, and the commit unless it would be empty."""
        if not planned.changes and not (planned.shared and planned.ours.repositories[b""].is_git):
            return planned.tree, None
        check_committable(planned)
        repository, merged = planned.ours.repositories[b""], planned.tree
        committer = CommitMaker(self._trees, repository, self._head(repository))
        if str(committer.head) != planned.ours.revision.head:
            raise GraphXError("workspace_changed", "HEAD moved while the merge was staged", "try again")
        tree = tree_to_commit(committer, planned)
        if tree == committer.head_tree:
            return merged, None
        # Whatever else would refuse the commit does so before any hook runs.
        self._require_index_to_follow(repository, tree)
        installed = InstalledHooks.of(repository)
        if self._task.hooks and installed.guard_commits(self._trees, merged):
            needs = installed.ignored_needs(os.fsencode(self._task.source.root))
            if earlier := earlier_hooks(committer, installed, tree):
                checkout = self._check_out(merged, copy=needs)
                stage_in(checkout, committer.tree_with(earlier, tree), committer.head.branch)
                checkout.git("checkout-index", "--force", "-z", "--stdin", stdin=as_fields(earlier))
                hooks = as_they_were(self._hooks_in(checkout, committer.identity), earlier)
                self._run_hooks(hooks, committer.cleaned(message))
            checkout = self._check_out(merged, copy=needs)
            stage_in(checkout, tree, committer.head.branch)
            message = self._run_hooks(self._hooks_in(checkout, committer.identity), committer.cleaned(message))
            merged, tree = with_fixes(self._trees, committer, checkout, merged, tree)
            if blocked := strays(self._trees, repository.root, self._on_disk(planned), merged):
                raise refusal(f"it would replace {blocked}, which changed or is ignored", "move that away")
            if tree == committer.head_tree:
                return merged, None
            self._require_index_to_follow(repository, tree)
        commit, committed = self._replay(committer, tree)
        if committed != tree:
            commit = committer.record(tree, message, filter(None, [commit]))
        note = post_commit_note(self._job.files, commit)
        if self._task.hooks:
            write_durably(note, b"")
        else:
            with suppress(FileNotFoundError):
                os.unlink(note)
        return merged, commit


def _is_empty_folder(path: bytes) -> bool:
    """It may hold other such folders."""
    if os.path.islink(path) or not os.path.isdir(path):
        return False
    return all(_is_empty_folder(path + b"/" + name) for name in os.listdir(path))
