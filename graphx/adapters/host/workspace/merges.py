"""The `merge` node.

A merge is planned on snapshots and journalled before its first write. From then on it is finished, by this
host or a later one, or undone if it meets a fault.
"""

import os
from contextlib import suppress

from msgspec import json, structs

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.commits import Committer, CommitTraces, Draft, refusal
from graphx.adapters.host.workspace.disk import faults, locked, parents, shown
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.repository import repository_at
from graphx.adapters.host.workspace.rules import Ignored
from graphx.adapters.host.workspace.snapshots import GitWorkspaces, Measured
from graphx.adapters.host.workspace.threeway import TreeMerge, merge_trees
from graphx.adapters.host.workspace.trees import Change, Difference, Trees, as_folder, is_unreadable
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import (
    Ending,
    Execution,
    Executor,
    Failed,
    Lost,
    OnActivity,
    Presence,
    Returned,
    Stopped,
)
from graphx.protocol.tasks import Job, MergeTask
from graphx.protocol.values import Record
from graphx.protocol.workspace import describe_paths


class Plan(Record, frozen=True):
    """The journal: take the workspace from snapshot `before` to `after`."""

    before: str
    after: str
    files: list[str]
    conflicts: list[str]
    # The commit's message, if there is to be one.
    commit: str | None = None
    done: bool = False

    def ends(self, trees: Trees) -> tuple[bytes, bytes]:
        return trees.objects.snapshot(self.before), trees.objects.snapshot(self.after)

    @property
    def result(self) -> Returned:
        return Returned({"files": self.files, "conflicts": self.conflicts})


class MergeExecutor(Executor):
    def __init__(self, workspaces: GitWorkspaces) -> None:
        self._workspaces = workspaces

    def open(self, job: Job, on_activity: OnActivity) -> Execution:
        assert isinstance(job.task, MergeTask)
        return _Merge(self._workspaces, job, job.task)


class _Merge(Execution):
    def __init__(self, workspaces: GitWorkspaces, job: Job, task: MergeTask) -> None:
        self._workspaces = workspaces
        self._job = job
        self._task = task
        self._root = os.fsencode(job.place.root)
        self._journal = os.fsencode(job.files) + b".merge"
        # Held by whoever works on this merge, including a git that outlived its host.
        self._lock = self._journal + b".lock"
        self._stopped = False

    def start(self) -> None:
        """The work is done in `collect`."""

    def probe(self) -> Presence:
        return "running" if os.path.exists(self._journal) else "never_started"

    def collect(self) -> Ending:
        try:
            with self._workspaces.open(self._job.place, "merge into") as objects, locked(self._lock) as lock:
                trees = Trees(objects)
                return self._resume(trees, lock) if self.probe() == "running" else self._begin(trees, lock)
        except GraphXError as error:
            return Lost(error.message) if self.probe() == "running" else Failed(error.failure)

    def stop(self) -> bool:
        self._stopped = True
        with suppress(OSError), locked(self._lock):
            self._traces().unlock()
        return True

    def _begin(self, trees: Trees, lock: int) -> Ending:
        if self._stopped:
            return Stopped()
        plan = self._plan(trees)
        if plan.before == plan.after:
            return plan.result
        committer = self._committer(trees, plan, lock)
        draft = None if plan.commit is None else committer.draft(plan.commit)
        if strays := self._strays(trees, plan):
            raise GraphXError("workspace_changed", f"{strays} changed while the merge was planned; try again")
        if self._stopped:
            return Stopped()
        write_durably(self._journal, json.encode(plan))
        return self._finish(trees, plan, committer, draft)

    def _resume(self, trees: Trees, lock: int) -> Ending:
        with open(self._journal, "rb") as file:
            plan = json.decode(file.read(), type=Plan)
        if plan.done:
            return plan.result
        self._workspaces.rules(self._job.place)
        self._traces().unlock()
        if strays := self._strays(trees, plan):
            return Lost(f"the merge was interrupted, and since then someone else has changed {strays}")
        return self._finish(trees, plan, self._committer(trees, plan, lock), None)

    def _finish(self, trees: Trees, plan: Plan, committer: Committer, draft: Draft | None) -> Ending:
        before, after = plan.ends(trees)
        try:
            with faults(f"merge into {self._job.place.root}"):
                Files(trees.objects, self._root).apply(trees.compare(before, after))
                if plan.commit is not None:
                    committer.land(None if committer.has_landed() else draft or committer.draft(plan.commit))
        except GraphXError:
            if not committer.has_landed():
                self._undo(trees, trees.compare(after, before))
            raise
        write_durably(self._journal, json.encode(structs.replace(plan, done=True)))
        return plan.result

    def _undo(self, trees: Trees, reverse: Difference) -> None:
        files = Files(trees.objects, self._root)
        written = {path: change for path, change in reverse.files.items() if files.entry(path) == change.old}
        files.apply(Difference(written, reverse.folders))
        os.unlink(self._journal)

    def _plan(self, trees: Trees) -> Plan:
        task, objects = self._task, trees.objects
        base, tip = objects.snapshot(task.base), objects.snapshot(task.tip)
        ours = self._workspaces.survey(objects, self._job.place)
        wanted, folders = trees.compare(base, tip)
        merge = merge_trees(trees, base, ours.tree, tip, self._real_changes(trees, wanted))
        files = Files(objects, self._root)
        _spare_unsaved(files, merge)
        conflicts = [shown(path) for path in sorted(merge.conflicts)]
        if conflicts and not task.markers:
            return Plan(ours.tree.hex(), ours.tree.hex(), [], conflicts)

        modes: dict[bytes, int] = {}
        for folder in {parent for path, (_, new) in merge.changes.items() if new for parent in parents(path)}:
            theirs = as_folder(trees.at(tip, folder))
            modes[folder] = files.folder_mode(folder) or (theirs.mode if theirs else 0o40755)
        for folder, (old, new) in folders.items():
            if old and new and files.folder_mode(folder) == old.mode:
                modes[folder] = new.mode
        after = trees.edit(ours.tree, {path: new for path, (_, new) in merge.changes.items()}, modes)
        commit = None if conflicts or not merge.changes else task.commit
        if commit is not None:
            _check_committable(ours, merge)
        objects.keep(after)
        return Plan(ours.tree.hex(), after.hex(), trees.compare(ours.tree, after).paths(), conflicts, commit)

    def _real_changes(self, trees: Trees, changes: dict[bytes, Change]) -> dict[bytes, Change]:
        """Without the files that left the worktree's revision but were not deleted."""
        ignored = Ignored(self._workspaces.rules(self._task.source))
        source = Files(trees.objects, os.fsencode(self._task.source.root))
        unread = {path for path, (_, new) in changes.items() if is_unreadable(new)}

        def was_deleted(path: bytes, change: Change) -> bool:
            if is_unreadable(change.old) or not unread.isdisjoint(parents(path)):
                return False
            return not (source.status(path) and not source.is_folder(path) and ignored(path))

        return {path: change for path, change in changes.items() if change.new or was_deleted(path, change)}

    def _strays(self, trees: Trees, plan: Plan) -> str:
        """Names the files that are neither as the plan found them nor as it will leave them."""
        changes = trees.compare(*plan.ends(trees)).files
        files = Files(trees.objects, self._root)
        aliases = files.aliases(changes)
        strays = [
            shown(path)
            for path, change in sorted(changes.items())
            if (path not in aliases and files.entry(path) not in change)
            or (change.new and files.obstacle(path, changes))
        ]
        return describe_paths(strays)

    def _traces(self) -> CommitTraces:
        return CommitTraces(repository_at(self._root), self._job.files)

    def _committer(self, trees: Trees, plan: Plan, lock: int) -> Committer:
        return Committer(trees, self._traces(), *plan.ends(trees), lock)


def _spare_unsaved(files: Files, merge: TreeMerge) -> None:
    """Turn into conflicts the writes that would replace an ignored file, or a file with a directory."""
    leaving = {path for path, (_, new) in merge.changes.items() if not new}
    aliases = files.aliases(merge.changes)
    for path, (old, new) in list(merge.changes.items()):
        if not new:
            continue
        ignored = None if old or path in aliases else files.entry(path)
        if ignored or files.obstacle(path, leaving):
            del merge.changes[path]
            if not ignored or ignored.oid != new.oid:
                merge.conflicts.add(path)


def _check_committable(ours: Measured, merge: TreeMerge) -> None:
    if not ours.repositories[b""].is_git:
        raise refusal(f"{shown(ours.rules.root)} is not a git repository", "run `git init` there")
    nested = tuple(prefix for prefix in ours.repositories if prefix)
    if inside := [shown(path) for path in sorted(merge.changes) if path.startswith(nested)]:
        raise refusal(f"a nested repository holds {describe_paths(inside)}", "commit there with a command")
