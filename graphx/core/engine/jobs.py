"""From an instance to the job that an executor gets."""

from msgspec.structs import replace

from graphx.core.engine.records import Attempt
from graphx.core.engine.scope import outwards
from graphx.core.engine.state import RunState
from graphx.core.kinds import EXECUTING
from graphx.core.kinds.blocks import SubWorkflowMemo
from graphx.protocol.tasks import (
    AgentTask,
    Job,
    Task,
)


def job_for(state: RunState, attempt: Attempt) -> Job:
    memo, task = attempt.memo, task_of(state, attempt)
    if memo.follow_up and isinstance(task, AgentTask):
        task = replace(task, prompt=memo.follow_up, files=(), read_only=task.read_only or memo.repairs > 0)
    place = state.site(attempt.workspace).place
    return Job(
        state.run.id,
        attempt.path,
        attempt.id,
        attempt.number,
        memo.turn,
        task,
        attempt.side_effect,
        place,
        state.run.memo.directory(place.root),
        f"{state.hosting.files}/{attempt.serial}",
        attempt.handle,
        attempt.before,
        memo.issued_at,
        memo.deadline,
        _base(state, attempt),
    )


def _base(state: RunState, attempt: Attempt) -> str | None:
    site, instance = state.site(attempt.workspace), state.records.instances[attempt.path]
    if attempt.kind != "verifier" and instance.scope.block.path:
        for each in outwards(instance.scope.block):
            if each.kind == "workflow":
                return SubWorkflowMemo.of(each).base or site.latest
            if each.kind == "worktree":
                break
    return site.base


def task_of(state: RunState, attempt: Attempt) -> Task:
    if attempt.task is None:
        attempt.task = EXECUTING[attempt.kind].task(state, state.records.instances[attempt.path], attempt)
    return attempt.task
