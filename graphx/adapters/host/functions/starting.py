"""Points a function's subprocess at its worktree, just as a command in the function's place would be."""

import os
from collections.abc import Mapping
from typing import Any

from graphx.adapters.host.workspace.pointing import pointed
from graphx.adapters.host.workspace.redirects import environment_of_node
from graphx.adapters.host.workspace.repository import git_directory
from graphx.adapters.host.workspace.twins import Twins
from graphx.protocol.tasks import CommandTask, Job


def point(job: Job, call: dict[str, Any]) -> None:
    """Change the arguments of a `Popen`, which are given by name. Raises `points_outside`."""
    if not git_directory(os.fsencode(job.place.root)):
        return
    given = _variables(call)
    # What the function itself sets counts as a node's `env`.
    own = {name: value for name, value in given.items() if os.environ.get(name) != value}
    inherited = {name: value for name, value in given.items() if name not in own}
    args = call["args"]
    words = tuple(map(os.fsdecode, [args] if isinstance(args, str | bytes | os.PathLike) else args))  # pyright: ignore[reportUnknownArgumentType]
    run = words[0] if call.get("shell") and words else words
    directory = os.path.abspath(os.fsdecode(call.get("cwd") or job.directory))
    task = CommandTask(run, environment_of_node(job.place, inherited, own))
    task = pointed(job.place, task, directory, job.path)
    call["env"] = inherited | ({"PWD": directory} if "PWD" in inherited else {}) | task.env
    is_script = isinstance(task.run, str)
    call["args"] = args if task.run == run else [task.run, *words[1:]] if is_script else list(task.run)


def leads_to_checkout(job: Job, call: dict[str, Any]) -> bool:
    """For a process that cannot be pointed. The site hook and `PWD` alone are no reason to refuse it."""
    moved = dict(call)
    point(job, moved)
    hook = Twins(job.place).hook_folder

    def essence(each: dict[str, Any]) -> object:
        variables = _variables(each)
        entries = variables.get("PYTHONPATH", "").split(os.pathsep)
        return each["args"], variables | {"PWD": "", "PYTHONPATH": set(entries) - {hook, ""}}

    return essence(moved) != essence(call)


def _variables(call: dict[str, Any]) -> dict[str, str]:
    given: Mapping[Any, Any] = os.environ if call.get("env") is None else call["env"]
    return {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
