"""The first half of landing on a branch: making its commits off to the side, in the user's repository.

The worktree's own commits are made again in turn, and a last one has what was left uncommitted. Each goes
through the hooks of the user's repository, whatever an agent did to its copy of them.
"""

import os
from collections.abc import Collection

from msgspec.structs import replace

from graphx.adapters.host.workspace.branch_checkouts import switch_to
from graphx.adapters.host.workspace.checkouts import moved_submodules
from graphx.adapters.host.workspace.commits import CommitMaker
from graphx.adapters.host.workspace.disk import shown
from graphx.adapters.host.workspace.edits import Sides, real_edits
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.fixes import stage_in
from graphx.adapters.host.workspace.git import Stopper
from graphx.adapters.host.workspace.hook_files import as_they_were, earlier_hooks
from graphx.adapters.host.workspace.hooks import InstalledHooks
from graphx.adapters.host.workspace.plans import Planned, check_committable
from graphx.adapters.host.workspace.replaying import Step, commits_between, commits_since, send, side_commits
from graphx.adapters.host.workspace.repository import Head, Repository, repository_at
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.staging import StageExecution, Staging
from graphx.adapters.host.workspace.trees import Trees
from graphx.protocol.branches import Branch, Work
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import BranchStageTask, Job, Staged
from graphx.protocol.workspace import describe_paths


class BranchStageExecution(StageExecution):
    def _staging(self, trees: Trees, lock: int) -> Staging:
        assert isinstance(self._task, BranchStageTask)
        return _BranchStaging(self._workspaces, trees, self._job, self._task, lock, self._stopper)


def _last_to_stay(users: Repository, branch: Branch) -> str:
    """The commit that the work goes on top of. What a remote has is never replaced."""
    if not (branch.lands_anew and branch.commit):
        return branch.at or branch.base
    line = ("rev-list", "--first-parent", branch.at, f"^{branch.base}")
    unpublished = set(users.git(*line, "--not", "--remotes").split())
    return next((each.decode() for each in users.git(*line).split() if each not in unpublished), branch.base)


class _BranchStaging(Staging):
    def __init__(
        self,
        workspaces: GitWorkspaces,
        trees: Trees,
        job: Job,
        task: BranchStageTask,
        lock: int,
        stopper: Stopper,
    ) -> None:
        super().__init__(workspaces, trees, job, task, lock, stopper)
        self._branch, self._users = task.branch, repository_at(os.fsencode(self._target.root))
        self._onto = _last_to_stay(self._users, task.branch)
        self._installed = InstalledHooks.of(self._users)
        self._committer = CommitMaker(trees, self._users, Head(self._onto))
        self._work: Work | None = None

    def make(self) -> Staged:
        staged = super().make()
        return replace(staged, work=self._work)

    def _plan(self) -> Planned:
        objects, task = self._trees.objects, self._task
        if moved := sorted(map(shown, moved_submodules(task.source))):
            cause = f"the work changed the pointer of the submodule {describe_paths(moved)}"
            raise GraphXError(
                "submodule_changed", cause, f"commit and push it yourself from {task.source.root}"
            )
        users, own = (self._workspaces.survey(objects, place) for place in (self._target, task.source))
        base, tip = objects.snapshot(task.base), objects.snapshot(task.tip)
        return Planned(own, tip, [], real_edits(self._trees, Sides(base, base, tip), users, own)[1], {})

    def _before(self, planned: Planned) -> bytes:
        return self._trees.objects.snapshot(self._task.base)

    def _check_out(self, merged: bytes, commit: str | None = None, copy: bytes = b"") -> Repository:
        checkout = super()._check_out(merged, commit or self._onto, copy)
        switch_to(checkout, self._branch, commit or self._onto)
        return checkout

    def _commit(self, planned: Planned, message: bytes) -> tuple[bytes, str | None]:
        check_committable(planned)
        own, base, committer = planned.ours.repositories[b""], self._branch.base, self._committer
        head = own.head().commit
        if not head or own.git.run("merge-base", "--is-ancestor", base, head, allow=[1])[0]:
            cause = f"HEAD in {self._task.source.root} has left {base[:12]}, on which the work began"
            raise GraphXError("head_moved", cause, "put the work back on top of that, then `graphx rerun`")
        whole = CommitMaker(self._trees, own, Head(base)).tree_for(
            planned.changes, self._before(planned), planned.tree
        )
        send(own, committer.git, head, whole, f"^{base}")
        self._work = Work(head, whole)
        if self._onto == base:
            start, earlier = committer.head_tree, commits_between(committer.git, base, head)
        else:
            landed = self._branch.landed if self._onto == self._branch.at else None
            start, earlier = commits_since(committer, head, landed)
        steps = [*earlier, Step(whole, message)]

        hooks, checkout = self._installed, None
        if hooks.guard_commits(self._trees, planned.tree) and (earlier or whole != committer.head_tree):
            checkout = self._check_out(planned.tree, copy=hooks.ignored_needs(own.root))
            stage_in(checkout, whole, self._branch.ref)
            # These keep their ids, so a hook can only refuse them. Its fixes go into the merge commit.
            for side in side_commits(own.git, base, steps):
                self._through_hooks(checkout, next(iter(side.parents), base), side.tree, side)
        commit, tree = self._make_all(start, steps, checkout)
        merged = planned.tree
        if tree != whole:
            # With no hook now, the fixes are those of an earlier landing.
            checkout = checkout or self._check_out(planned.tree)
            checkout.git("read-tree", "--reset", "-u", "--no-recurse-submodules", tree)
            fixed = committer.change_to(tree, whole).keys()
            merged = Files(self._trees.objects, checkout.root).saved_over(merged, fixed)
        return merged, None if commit == base else commit

    def _make_all(self, unfixed: str, steps: list[Step], checkout: Repository | None) -> tuple[str, str]:
        """The last commit and its tree. What a hook fixes in one commit stays fixed in the next.

        `unfixed` is the worktree's tree that the branch has already.
        """
        committer = self._committer
        commit, tree = self._onto, committer.head_tree
        for step in steps:
            change = committer.change_to(step.tree, unfixed)
            draft = committer.tree_with({path: new for path, (_, new) in change.items()}, tree)
            message, unfixed, parents = step.message, step.tree, (commit, *step.parents[1:])
            if checkout and (step.commit or draft != tree):
                if earlier := earlier_hooks(committer, self._installed, draft, self._branch.base):
                    self._through_hooks(checkout, commit, committer.tree_with(earlier, draft), step, earlier)
                draft, message = self._through_hooks(checkout, commit, draft, step)
            # An agent's commit is not signed.
            if (draft, message, parents) == (step.tree, step.message, step.parents) and not committer.signs:
                commit = step.commit
            elif step.commit or draft != tree:
                commit = committer.record(draft, message, parents, step.author)
            tree = draft
        return commit, tree

    def _through_hooks(
        self, checkout: Repository, parent: str, tree: str, step: Step, earlier: Collection[bytes] = ()
    ) -> tuple[str, bytes]:
        checkout.git("update-ref", "HEAD", parent)
        checkout.git("read-tree", "--reset", "-u", "--no-recurse-submodules", tree)
        subject, fix = "the work", f"mend what it reports in {self._task.source.root}"
        if step.commit:
            subject = f'"{shown(step.message.partition(b"\n")[0])}"'
            fix += f" by rewriting the commit {step.commit[:12]}, as a later one does not help"
        hooks = self._hooks_in(checkout, self._committer.identity | step.author)
        rerun = f"graphx rerun {self._job.run}"
        retitle = "" if step.commit else f"give it a title that the hook accepts, with `{rerun} --title TEXT`"
        hooks = hooks._replace(subject=subject, fix=f"{fix}, then `{rerun}`", message_fix=retitle)
        message = self._run_hooks(as_they_were(hooks, earlier), self._committer.cleaned(step.message))
        fixed = checkout.git("write-tree", "--missing-ok").decode().strip()
        if fixed != tree:
            send(checkout, self._committer.git, fixed)
        return fixed, message
