"""From an instance to the job that an executor gets."""

import re
import shlex

from msgspec.structs import replace

from graphx.core.engine.foresight import commands_ahead
from graphx.core.engine.params import as_list, is_list, params_of, texts, timeout_of, whole_number
from graphx.core.engine.records import Attempt, Check, Instance, Site
from graphx.core.engine.scope import Scope, follow, inside, outwards
from graphx.core.engine.state import RunState
from graphx.core.expressions.evaluate import as_text
from graphx.core.fields import object_schema
from graphx.protocol.errors import GraphXError
from graphx.protocol.providers import DEFAULT_PROVIDER
from graphx.protocol.tasks import (
    AgentTask,
    CheckoutTask,
    CommandTask,
    FunctionTask,
    Job,
    LlmTask,
    MergeTask,
    StageTask,
    Task,
)
from graphx.protocol.values import JsonObject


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
                return each.memo.base or site.latest
            if each.kind == "worktree":
                break
    return site.base


def task_of(state: RunState, attempt: Attempt) -> Task:
    if attempt.task is None:
        attempt.task = _task(state, state.records.instances[attempt.path], attempt)
    return attempt.task


def _task(state: RunState, instance: Instance, attempt: Attempt) -> Task:
    if instance.kind == "verifier":
        return check_of(instance).task
    params = params_of(instance)
    match instance.kind:
        case "function":
            return FunctionTask(params["call"], state.run.memo.base, params.get("with", {}))
        case "command":
            return _command(params, wants_stdout=True)
        case "agent":
            return _agent(instance, params, title_of(state.run.id, attempt))
        case "llm":
            messages = params.get("messages") or [
                {"role": "user", "content": as_text(params.get("prompt", ""))}
            ]
            system, tools = _text(params, "system"), tuple(params.get("tools", ()))
            return LlmTask(params["model"], tuple(messages), system, tools, _schema(instance))
        case "worktree":
            root = f"{state.hosting.worktrees}/{re.sub(r'\W+', '-', instance.path)}"
            worktree = replace(instance.scope.site.place, root=root, reports=None)
            copy, as_before = texts(params.get("copy", [])), texts(params.get("asBefore", []))
            return CheckoutTask(worktree, copy, as_before, _commands_ahead(instance))
        case _:
            source, memo = source_of(instance), attempt.memo
            assert source.base and memo.tip
            merge = (
                source.place,
                source.base,
                memo.tip,
                commit_of(instance),
                params.get("onConflict") == "markers",
            )
            if attempt.is_staging:
                return StageTask(*merge, params.get("hooks", True), memo.checkout, memo.unbuilt)
            return MergeTask(*merge, memo.staged)


def commit_of(merge: Instance) -> str | None:
    return _text(params_of(merge), "commit")


def title_of(run: str, attempt: Attempt) -> str:
    return f"GraphX · {run} · {attempt.path} · attempt {attempt.number}"


def describe(task: Task) -> str | None:
    """What people are shown as an attempt's input."""
    match task:
        case CommandTask(run=run):
            return run if isinstance(run, str) else shlex.join(run)
        case AgentTask():
            return task.prompt
        case LlmTask():
            return as_text(task.messages[-1].get("content"))
        case FunctionTask():
            return task.call
        case _:
            return None


def check_of(verifier: Instance) -> Check:
    if verifier.memo.check is None:
        params = params_of(verifier)
        codes = tuple(
            whole_number(code, "passExitCodes", 0) for code in as_list(params.get("passExitCodes", 0))
        )
        verifier.memo.check = Check(_command(params, wants_stdout=False), codes, timeout_of(verifier))
    return verifier.memo.check


def source_of(merge: Instance) -> Site:
    assert merge.node.target
    worktree, _ = follow(merge.scope, tuple(merge.node.target.split(".")))
    if worktree is None or worktree.memo.site is None:
        raise GraphXError("workspace_missing", f"the worktree {merge.node.target} was never checked out")
    return worktree.memo.site


def _command(params: JsonObject, *, wants_stdout: bool) -> CommandTask:
    run = texts(params["run"]) if is_list(params["run"]) else as_text(params["run"])
    if not run:
        raise GraphXError("cannot_start", "`run` is empty; name a program")
    return CommandTask(run, _environment(params), _text(params, "stdin"), _text(params, "cwd"), wants_stdout)


def _commands_ahead(worktree: Instance) -> tuple[tuple[str, CommandTask], ...]:
    """Each once. One with an empty `run` fails when its own turn comes."""
    runnable = (each for each in commands_ahead(worktree) if any(texts(each.keys["run"])))
    tasks = ((each.path, _command(each.keys, wants_stdout=not each.is_verifier)) for each in runnable)
    return tuple({repr(task): (path, task) for path, task in tasks}.values())


def _agent(instance: Instance, params: JsonObject, title: str) -> AgentTask:
    earlier = _earlier(instance.scope, instance.node.continue_from)
    return AgentTask(
        prompt=as_text(params["prompt"]),
        title=title,
        provider=params.get("provider", DEFAULT_PROVIDER),
        output_schema=_schema(instance),
        read_only=instance.node.side_effect == "none",
        command=texts(params.get("command", [])),
        model=_text(params, "model") or None,
        effort=_text(params, "effort") or None,
        files=texts(params.get("files", [])),
        env=_environment(params),
        network=params.get("network", False),
        options=params.get("options", {}),
        fork_of=earlier and earlier.thread_id,
    )


def _earlier(scope: Scope, path: tuple[str, ...]) -> Instance | None:
    """The instance that `continueFrom` names, if there is one."""
    if path[:1] != ("previous",):
        found, unreached = follow(scope, path) if path else (None, ())
        return found if found and found.ended and not unreached else None
    while "previous" not in scope.variables:
        if scope.outer is None:
            return None
        scope = scope.outer
    assert scope.block.children
    position: int = scope.variables["round"] - 1 if scope.block.kind == "loop" else scope.variables["index"]
    found = scope.block.children.scopes[position - 1].instances.get(path[1]) if position else None
    for name in path[2:]:
        found = found and next((each for each in inside(found) if each.node.id == name), None)
    return found


def _schema(instance: Instance) -> JsonObject | None:
    return None if instance.node.output is None else object_schema(instance.node.output)


def _environment(params: JsonObject) -> dict[str, str]:
    return {name: as_text(value) for name, value in params.get("env", {}).items()}


def _text(params: JsonObject, key: str) -> str | None:
    return None if params.get(key) is None else as_text(params[key])
