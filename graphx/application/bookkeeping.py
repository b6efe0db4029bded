"""What is done in a workspace around an attempt: restoring, measuring, and saving what it could destroy."""

import os

from msgspec.structs import replace

from graphx.core.engine.messages import (
    AttemptOrder,
    Ended,
)
from graphx.protocol.changes import files_changed
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Answered, Failed
from graphx.protocol.tasks import (
    AgentTask,
    CommandTask,
    FunctionTask,
    Job,
    MergeTask,
    Task,
)
from graphx.protocol.workspace import STAGING, Revision, Workspaces, during_set_up


def _may_deliver(job: Job) -> bool:
    """Whether it may write to the user's checkout from a worktree, by a full path."""
    is_writing_function = isinstance(job.task, FunctionTask) and job.side_effect != "none"
    return job.place.is_worktree and (isinstance(job.task, CommandTask) or is_writing_function)


def _may_commit(job: Job) -> bool:
    return job.place.is_worktree and isinstance(job.task, AgentTask) and not job.task.read_only


def _has_backup(order: AttemptOrder) -> bool:
    return order.has_backup or order.sets_up_again


def _changed_at(path: str) -> int:
    """When a file last changed or, if it is gone, the nearest folder above it."""
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.lstat(path).st_ctime_ns


class Bookkeeper:
    def __init__(self, workspaces: Workspaces) -> None:
        self._workspaces = workspaces
        # For each attempt whose ignored files are listed or backed up, the last order that did either.
        self._watched: dict[str, AttemptOrder] = {}

    def prepare(self, order: AttemptOrder) -> tuple[Revision | None, Revision | None]:
        """The tree that a restore did away with, and the one on which the attempt is to begin."""
        saved = self._restore(order)
        before = self._workspaces.measure(order.job.place) if order.measured else None
        self._note_ignored(order)
        self._back_up(order)
        return saved, before

    def after_wait(self, order: AttemptOrder) -> tuple[Revision, Revision | None]:
        """The files, and a mutation's new baseline if others have changed them.

        All that its next turn is compared with is noted afresh. Its earlier turns have been judged.
        """
        workspaces, job = self._workspaces, order.job
        assert order.waited
        files, baseline, left = workspaces.measure(job.place), order.waited.baseline, order.waited.left
        if order.watches_ignored:
            self._watched[job.attempt] = order
        if order.action == "measure" and order.watches_ignored:
            workspaces.forget_ignored(job.place, job.files, None)
            self._note_ignored(replace(order, notes_ignored=True))
            self._back_up(replace(order, backs_up=order.protects))
        if job.side_effect == "none" or not (baseline and left) or left == files:
            return files, None
        tree = workspaces.rebased(job.place, baseline.tree, left.tree, files.tree)
        return files, Revision(tree, files.head if baseline.head == left.head else baseline.head)

    def before_turn(self, order: AttemptOrder, task: Task) -> None:
        """`task` is as the executor got it."""
        if isinstance(task, CommandTask) and not task.wants_stdout:
            self._workspaces.require_unedited_packages(order.job.place)
        if order.sets_up_again:
            self._workspaces.clear_set_up(order.job.place, order.job.attempt, order.clears_packages)
        self._note_ignored(order)
        if _may_commit(order.job):
            self._workspaces.lend_git_directory(order.job)
        if _may_deliver(order.job):
            self._workspaces.back_up_destinations(replace(order.job, task=task))

    def after_turn(self, order: AttemptOrder, ended: Ended, opened: frozenset[str] | None) -> Ended:
        """`opened` is the old output that it was seen to open."""
        try:
            if order.waited:
                # No turn has run, so nothing that has changed is its doing.
                files, rebased = self.after_wait(order)
                return replace(ended, after=files, rebased=rebased)
            if ended.quiescent and _may_commit(order.job):
                self._workspaces.take_back_git_directory(order.job)
            if ended.quiescent and not ended.fault:
                ended = self._with_changes(order, ended, opened)
        except GraphXError as error:
            ended = replace(ended, fault=error.failure)
        return self._with_displaced(order, ended)

    def with_later_changes(self, order: AttemptOrder, ended: Ended | None, since: int) -> Ended | None:
        """Whoever edits while a finished turn waits for a host makes an outside change."""
        place, before, after = order.job.place, order.job.before, ended and ended.after
        if not (ended and before and after):
            return ended
        try:
            paths = self._workspaces.changed(place, before.tree, after.tree)
        except GraphXError as error:
            return replace(ended, fault=error.failure)
        return replace(ended, changed_later=any(_changed_at(f"{place.root}/{path}") > since for path in paths))

    def forget(self, attempt: str) -> None:
        """For an attempt whose end has been committed."""
        if order := self._watched.pop(attempt, None):
            backup = attempt if _has_backup(order) or order.backs_up else None
            self._workspaces.forget_ignored(order.job.place, order.job.files, backup)

    def _with_displaced(self, order: AttemptOrder, ended: Ended) -> Ended:
        workspaces, job = self._workspaces, order.job
        if _may_deliver(job):
            try:
                ended = replace(ended, displaced=workspaces.put_destinations_aside(job.place, job.attempt))
            except GraphXError as error:
                ended = replace(ended, fault=ended.fault or error.failure)
        if _has_backup(order) and (beside := ended.after or job.before):
            try:
                workspaces.put_ignored_aside(job.place, job.attempt, beside.tree)
            except GraphXError as error:
                # The backup is all that is left of what was destroyed, so it stays.
                self._watched.pop(job.attempt, None)
                return replace(ended, fault=ended.fault or error.failure)
        if _has_backup(order) or order.watches_ignored:
            self._watched[job.attempt] = order
        if order.is_set_up and workspaces.displaced_by(job.place, during_set_up(job.attempt)):
            ended = replace(ended, displaced=True)
        if _has_backup(order) or isinstance(job.task, MergeTask):
            has_displaced = workspaces.displaced_by(job.place, job.attempt) is not None
            return replace(ended, displaced=ended.displaced or has_displaced)
        return ended

    def _with_changes(self, order: AttemptOrder, ended: Ended, opened: frozenset[str] | None) -> Ended:
        workspaces, job = self._workspaces, order.job
        if order.expects and order.expects != workspaces.measure(job.place).tree:
            raise files_changed(job.path)
        if order.is_set_up and job.before:
            workspaces.set_aside_set_up(job.place, job.before.tree, job.attempt)
        elif _may_commit(job):
            workspaces.reveal_lock_files(job.place)
        place, saved, after = job.place, self._restore(order), workspaces.measure(job.place)
        # What a build edited in a merge's staging place is nobody's work.
        saved = None if job.place.root.endswith(STAGING) and job.place.is_worktree else saved
        before, traces = job.before.tree if job.before else after.tree, None
        if order.clues:
            traces = workspaces.traces(place, job.base or before, before, after.tree, order.clues)
            before, after = traces.before, Revision(traces.after, after.head)
        changed = workspaces.changed(place, before, after.tree) if order.lists_changes else ()
        ended = replace(ended, after=after, changed=tuple(changed), saved=saved, traces=traces)
        if order.protects:
            committed = workspaces.protected_changes(place, job.files, changed)
            ended = replace(ended, committed=tuple(committed))
        if order.output_check:
            ended = replace(ended, old_output=workspaces.old_output(job, order.output_check, opened))
        if not order.watches_ignored:
            return ended
        by_agent = isinstance(job.task, AgentTask)
        ignored = workspaces.ignored_changes(
            place, job.files, job.path, by_agent=by_agent, protects=order.protects, attempt=job.attempt
        )
        wrote = dict.fromkeys(path for path in ignored if os.path.lexists(f"{place.root}/{path}"))
        if by_agent and place.is_worktree:
            # To delete a package's file is to write to that package.
            patched, installed = workspaces.record_patches(place, job.files)
            wrote |= dict.fromkeys(patched)
            ended = replace(ended, installed=installed)
        edited = workspaces.record_shared_edits(place, job.files) if by_agent else None
        # In the checkout such an edit may be the task, and only stops the verifiers.
        if edited and place.is_worktree and isinstance(ended.ending, Answered | Failed):
            ended = replace(ended, ending=Failed(edited))
        return replace(ended, wrote=tuple(wrote), deleted=tuple(path for path in ignored if path not in wrote))

    def _note_ignored(self, order: AttemptOrder) -> None:
        workspaces, job = self._workspaces, order.job
        if order.notes_ignored:
            workspaces.note_ignored(job.place, job.files, order.protects)
            if isinstance(job.task, AgentTask):
                workspaces.note_shared_packages(job)
                if job.place.is_worktree:
                    workspaces.note_dependencies(job.place, job.files)

    def _back_up(self, order: AttemptOrder) -> None:
        workspaces, job = self._workspaces, order.job
        for gates in order.gates:
            workspaces.require_programs(gates)
        if order.due_builds:
            workspaces.require_built(job.place, order.due_builds)
        if order.output_check:
            workspaces.old_output(job, order.output_check).refuse_to_ship()
        if order.backs_up:
            self._watched[job.attempt] = order
            workspaces.back_up_ignored(job.place, job.attempt, order.backs_up)
        if order.protects:
            workspaces.note_protected(job.place, job.files, order.protects)

    def _restore(self, order: AttemptOrder) -> Revision | None:
        workspaces, place = self._workspaces, order.job.place
        if order.restore and order.restore_from:
            return workspaces.revert(place, order.restore, order.restore_from)
        return order.restore and workspaces.restore(place, order.restore)
