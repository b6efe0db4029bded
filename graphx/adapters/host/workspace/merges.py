"""The second half of a `merge` node: writing the merged tree to the workspace, and moving the branch.

A merge that was not staged is planned here. It is journalled before its first write. From then on it is
finished, by this host or a later one, or undone if it meets a fault.
"""

import os
from contextlib import suppress

from msgspec import json, structs

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.branches import CommitTraces, land
from graphx.adapters.host.workspace.commits import CommitMaker, DraftCommit
from graphx.adapters.host.workspace.disk import faults, locked
from graphx.adapters.host.workspace.displaced import displaced_note, note_displaced
from graphx.adapters.host.workspace.executor import WorkspaceExecution
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.git import Stopper
from graphx.adapters.host.workspace.hooks import Hooks, post_commit_note
from graphx.adapters.host.workspace.plans import plan_merge, strays
from graphx.adapters.host.workspace.repository import Head, repository_at
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.trees import Change, Difference, Trees
from graphx.adapters.host.workspace.undoing import uncommitted_losses
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import (
    Ending,
    Failed,
    Lost,
    Presence,
    Returned,
    Stopped,
)
from graphx.protocol.tasks import Job, MergeTask, Staged
from graphx.protocol.values import Record
from graphx.protocol.workspace import describe_paths, staging_of


class Plan(Record, frozen=True):
    """The journal: take the workspace from snapshot `before` to `after`."""

    before: str
    after: str
    files: list[str]
    conflicts: list[str]
    # An earlier release journalled a commit's message, and made the commit afterwards.
    commit: str | None = None
    done: bool = False
    draft: DraftCommit | None = None

    def ends(self, trees: Trees) -> tuple[bytes, bytes]:
        return trees.objects.snapshot(self.before), trees.objects.snapshot(self.after)

    @property
    def result(self) -> Returned:
        return Returned({"files": self.files, "conflicts": self.conflicts})


class MergeExecution(WorkspaceExecution[MergeTask]):
    def __init__(self, workspaces: GitWorkspaces, job: Job) -> None:
        super().__init__(workspaces, job)
        self._root = os.fsencode(job.place.root)
        self._journal = os.fsencode(job.files) + b".merge"
        # Held by whoever works on this merge, including a git that outlived its host.
        self._lock = self._journal + b".lock"
        self._stopper = Stopper(job.attempt)

    def probe(self) -> Presence:
        return "running" if os.path.exists(self._journal) else "never_started"

    def collect(self) -> Ending:
        try:
            with self._workspaces.open(self._job.place, "merge into") as objects, locked(self._lock) as lock:
                trees = Trees(objects)
                ending = self._resume(trees, lock) if self.probe() == "running" else self._begin(trees, lock)
                if self._task.staged and isinstance(ending, Returned):
                    self._tidy_up(trees, self._task.staged)
                return ending
        except GraphXError as error:
            if self.probe() == "running":
                return Lost(error.message)
            return Stopped() if self._stopper.is_stopped else Failed(error.failure)

    def stop(self) -> bool:
        is_quiet = self._stopper.stop()
        with suppress(OSError), locked(self._lock):
            self._traces().unlock()
        return is_quiet

    def _begin(self, trees: Trees, lock: int) -> Ending:
        self._stopper.check()
        with self._stopper.watching():
            plan = self._plan(trees)
        if plan.before == plan.after and not plan.draft:
            return plan.result
        before, after = plan.ends(trees)
        with self._stopper.watching():
            lost = self._losses(trees, before, after)
        if changed := strays(trees, self._root, before, after):
            raise GraphXError(
                "workspace_changed", f"{changed} changed while the merge was planned", "try again"
            )
        self._stopper.check()
        recorded = bytes.fromhex(self._job.before.tree) if self._job.before else before
        note_displaced(trees, self._job.attempt, recorded, before, lost)
        write_durably(self._journal, json.encode(plan))
        return self._finish(trees, plan, lock)

    def _losses(self, trees: Trees, before: bytes, after: bytes) -> dict[bytes, Change]:
        """What a merge into a worktree takes away is still in the user's own workspace."""
        place = self._job.place
        if place.is_worktree:
            return {}
        repositories = self._workspaces.latest(place).repositories
        return uncommitted_losses(trees, repositories, trees.compare(before, after).files)

    def _plan(self, trees: Trees) -> Plan:
        place, staged = self._job.place, self._task.staged
        if not staged:
            ours, after, conflicts, *_ = plan_merge(self._workspaces, trees, place, self._task)
            return Plan(ours.tree.hex(), after.hex(), trees.compare(ours.tree, after).paths(), conflicts)
        ours = self._workspaces.survey(trees.objects, place)
        if ours.revision != staged.onto:
            paths = trees.compare(trees.objects.snapshot(staged.onto.tree), ours.tree).paths()
            what = describe_paths(paths) or "HEAD"
            raise GraphXError("workspace_changed", f"{what} changed after the merge was staged", "try again")
        draft = None
        if staged.commit:
            repository = ours.repositories[b""]
            draft = DraftCommit(repository.head(), staged.commit)
            if repository.git.run("cat-file", "-e", draft.commit, allow=[1, 128])[0]:
                raise GraphXError("workspace_changed", "git pruned the staged commit", "try again")
            CommitMaker(trees, repository, draft.onto).index_updates(draft.commit)
        return Plan(staged.onto.tree, staged.tree, list(staged.files), list(staged.conflicts), draft=draft)

    def _resume(self, trees: Trees, lock: int) -> Ending:
        with open(self._journal, "rb") as file:
            plan = json.decode(file.read(), type=Plan)
        if plan.done:
            return plan.result
        self._workspaces.rules(self._job.place)
        self._traces().unlock()
        if changed := strays(trees, self._root, *plan.ends(trees)):
            return Lost(f"the merge was interrupted, and since then someone else has changed {changed}")
        return self._finish(trees, plan, lock)

    def _finish(self, trees: Trees, plan: Plan, lock: int) -> Ending:
        before, after = plan.ends(trees)
        traces = self._traces()
        try:
            with faults(f"merge into {self._job.place.root}"):
                Files(trees.objects, self._root).apply(trees.compare(before, after))
                if draft := plan.draft or self._draft_from_message(trees, plan):
                    land(CommitMaker(trees, traces.repository, draft.onto, lock), traces, draft, self._stopper)
        except GraphXError:
            if not traces.has_landed():
                self._undo(trees, trees.compare(after, before))
            raise
        write_durably(self._journal, json.encode(structs.replace(plan, done=True)))
        return plan.result

    def _draft_from_message(self, trees: Trees, plan: Plan) -> DraftCommit | None:
        if plan.commit is None:
            return None
        traces = self._traces()
        repository = traces.repository
        if traces.has_landed():
            commit, branch = traces.noted()
            parent = repository.git("rev-parse", "--quiet", "--verify", commit + "^", allow=[1])
            return DraftCommit(Head(parent.decode().strip(), branch), commit)
        committer, ends = CommitMaker(trees, repository, repository.head()), plan.ends(trees)
        with self._stopper.watching():
            tree = committer.tree_for(trees.compare(*ends).files, *ends)
            message = plan.commit.encode(errors="replace")
            return None if tree == committer.head_tree else committer.commit(tree, message)

    def _undo(self, trees: Trees, reverse: Difference) -> None:
        files = Files(trees.objects, self._root)
        written = {path: change for path, change in reverse.files.items() if files.entry(path) == change.old}
        files.apply(Difference(written, reverse.folders))
        os.unlink(self._journal)
        trees.objects.store.drop_note(displaced_note(self._job.attempt))

    def _tidy_up(self, trees: Trees, staged: Staged) -> None:
        """The merge has landed, and nothing here can fail it."""
        with suppress(GraphXError, OSError):
            self._workspaces.remove_worktree_in(trees.objects, staging_of(self._task.source))
        if staged.commit:
            with suppress(GraphXError, OSError), self._stopper.watching():
                os.unlink(post_commit_note(self._job.files, staged.commit))
                environment = self._workspaces.environment(self._job.place)
                Hooks(repository_at(self._root), environment, self._job.log).after_commit(self._stopper)

    def _traces(self) -> CommitTraces:
        return CommitTraces(repository_at(self._root), self._job.files)
