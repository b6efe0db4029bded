"""Staging several merges as one: each is made on top of the one before, and one checkout has them all.

A rider that does not fit is left off and no more. It then takes its own turn, where it learns why.
"""

import os
from contextlib import suppress

from msgspec.structs import replace

from graphx.adapters.host.workspace.disk import shown
from graphx.adapters.host.workspace.plans import Planned, plan_merge
from graphx.adapters.host.workspace.repository import Head, Repository
from graphx.adapters.host.workspace.staging import Merged, StageExecution, Staging
from graphx.adapters.host.workspace.trees import Trees
from graphx.protocol.errors import GraphXError
from graphx.protocol.project import is_manifest
from graphx.protocol.tasks import BatchStageTask, Part, Rider, Staged
from graphx.protocol.workspace import Revision

# These change how the other merges' files would be seen.
_RULE_FILES = (b".gitignore", b".gitattributes", b".gitmodules")


class BatchStageExecution(StageExecution):
    def _staging(self, trees: Trees, lock: int) -> Staging:
        return _BatchStaging(self._workspaces, trees, self._job, self._task, lock, self._stopper)


def _needs_own_turn(planned: Planned) -> bool:
    """A changed manifest calls for its worktree's packages, and the checkout has only the first merge's."""
    return bool(planned.conflicts) or any(
        os.path.basename(path) in _RULE_FILES or is_manifest(shown(path)) for path in planned.changes
    )


class _BatchStaging(Staging):
    def make(self) -> Staged:
        assert isinstance(self._task, BatchStageTask)
        own = whole = self._merge()
        if _needs_own_turn(own.planned):
            return self._finish(own)
        head, left_off = own.planned.ours.repositories[b""].head(), list[str]()
        parts = [self._part(self._job.path, self._task.tip, own, head)]
        for rider in self._task.riders:
            if merged := self._add(rider, whole, head):
                whole = Merged(own.planned, merged.tree, merged.commit or whole.commit)
                parts.append(self._part(rider.path, rider.tip, merged._replace(commit=whole.commit), head))
            else:
                left_off.append(rider.path)
        if parts[1:]:
            with suppress(GraphXError):
                return replace(self._finish(whole), parts=tuple(parts), left_off=tuple(left_off))
        self._stopper.check()
        return replace(self._finish(own), left_off=tuple(each.path for each in self._task.riders))

    def _add(self, rider: Rider, so_far: Merged, head: Head) -> Merged | None:
        own = {"source": rider.source, "base": rider.base, "tip": rider.tip, "commit": rider.commit}
        task = replace(self._task, **own, markers=False, checkout=False)
        staging = _Riding(self._workspaces, self._trees, self._job, task, self._lock, self._stopper)
        staging.follow(so_far, head)
        try:
            return staging.merge()
        except GraphXError, OSError:
            self._stopper.end_processes()
            self._stopper.check()
            return None
        finally:
            staging.discard()

    def _part(self, path: str, tip: str, merged: Merged, head: Head) -> Part:
        after = Revision(merged.tree.hex(), str(Head(merged.commit or head.commit, head.branch)))
        return Part(path, tip, after, tuple(self._trees.compare(merged.planned.ours.tree, merged.tree).paths()))


class _Riding(Staging):
    """A merge into the target as it will be once the merges before it have landed."""

    def follow(self, so_far: Merged, head: Head) -> None:
        self._so_far, self._onto = so_far, Head(so_far.commit or head.commit, head.branch)

    def merge(self) -> Merged:
        return self._merge()

    def _plan(self) -> Planned:
        trees, task, so_far = self._trees, self._task, self._so_far
        revision = Revision(so_far.tree.hex(), str(self._onto))
        ours = so_far.planned.ours._replace(tree=so_far.tree, revision=revision)
        planned = plan_merge(self._workspaces, trees, self._target, task, ours)
        # The plan takes a file that is on the disk and not in the tree for an ignored one.
        earlier = trees.compare(self._on_disk(planned), so_far.tree).files
        own = trees.compare(*map(trees.objects.snapshot, (task.base, task.tip))).files
        meets_deletion = any(not earlier[path].new for path in earlier.keys() & own.keys())
        is_as_checked = self._workspaces.latest(task.source).revision.tree == task.tip
        if meets_deletion or _needs_own_turn(planned) or not is_as_checked:
            raise GraphXError("merge_conflict", "it does not fit the batch")
        return planned

    def _head(self, repository: Repository) -> Head:
        return self._onto

    def _on_disk(self, planned: Planned) -> bytes:
        return self._so_far.planned.ours.tree

    def _check_out(self, merged: bytes, commit: str | None = None, copy: bytes = b"") -> Repository:
        """Its hooks are to see only its own change."""
        checkout = super()._check_out(merged, self._onto.commit or None, copy)
        if self._onto.branch and self._onto.commit:
            checkout.git("update-ref", self._onto.branch, self._onto.commit)
        return checkout
