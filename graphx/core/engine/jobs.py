"""From an instance to the job that an executor gets."""

from typing import assert_never

from msgspec.structs import replace

from graphx.core.engine.engine import Engine
from graphx.core.engine.records import Attempt
from graphx.core.engine.scope import outwards
from graphx.core.kinds import BLOCKS, EXECUTING
from graphx.core.kinds.blocks import SubWorkflowState
from graphx.protocol.tasks import AgentTask, Job, Task


def files_of(engine: Engine, attempt: Attempt) -> str:
    """How the names of an attempt's files begin."""
    return f"{engine.host.files}/{attempt.serial}"


def job_for(engine: Engine, attempt: Attempt) -> Job:
    state, task = attempt.state, task_of(engine, attempt)
    if state.follow_up and isinstance(task, AgentTask):
        task = replace(task, prompt=state.follow_up, files=(), read_only=task.read_only or state.repairs > 0)
    place = engine.site(attempt.workspace).place
    base, gaps = _base(engine, attempt)
    return Job(
        engine.run.id,
        attempt.path,
        attempt.id,
        attempt.number,
        state.turn,
        task,
        attempt.side_effect,
        place,
        engine.run.state.directory(place.root),
        files_of(engine, attempt),
        attempt.handle,
        attempt.found,
        state.issued_at,
        state.deadline,
        base,
        artifacts=engine.run.state.artifacts,
        gaps=gaps,
    )


def _base(engine: Engine, attempt: Attempt) -> tuple[str | None, tuple[tuple[str, str], ...]]:
    site, instance = engine.site(attempt.workspace), engine.records.instances[attempt.path]
    if attempt.kind != "verifier" and instance.scope.block.path:
        for each in outwards(instance.scope.block):
            match name := BLOCKS[each.kind].name:
                case "workflow":
                    state = SubWorkflowState.of(each)
                    return state.base or site.latest, state.gaps
                case "worktree":
                    break
                case "loop" | "map" | "machine":
                    pass
                case _:
                    assert_never(name)
    return site.base, site.gaps


def task_of(engine: Engine, attempt: Attempt) -> Task:
    if attempt.task is None:
        attempt.task = EXECUTING[attempt.kind].task(engine, engine.records.instances[attempt.path], attempt)
    return attempt.task
