"""Builds: commands and functions whose output git ignores, and which of them a merge must run again."""

import re
from collections.abc import Iterable, Sequence

from graphx.core.engine.records import Instance
from graphx.core.engine.reviews import look_of
from graphx.core.engine.roles import calls_of, command_of, is_build_tool, products_of, role_of
from graphx.core.kinds import KINDS
from graphx.protocol.tasks import Staged

# Not `bin`, which as often holds downloaded tools.
_IN_BUILD_FOLDER = re.compile(r"(?:\./)?((?:\w[\w.-]*/)*(?:_?build|dist|out|target)(?:/\w[\w.-]*)+)")


def is_build(instance: Instance) -> bool:
    """What it wrote is in no revision, so no check can tell that it is out of date. It may be a set-up."""
    is_program = KINDS[instance.kind].is_program and instance.node.side_effect != "external"
    return is_program and bool(instance.memo.wrote and instance.passed)


def runs_build_tool(instance: Instance) -> bool:
    """Such a command writes nothing if all is up to date, so only its words show that it is a build."""
    is_mutation = instance.kind == "command" and instance.node.side_effect == "workspaceMutation"
    return is_mutation and bool(instance.passed) and is_build_tool(command_of(instance))


def describe_output(build: Instance) -> str:
    more = build.memo.wrote_count - len(build.memo.wrote)
    return ", ".join(build.memo.wrote) + (f" and {more} more" if more > 0 else "")


def can_run_again(program: Instance, verifiers: Sequence[Instance]) -> bool:
    """What is not known to be a build is taken for a set-up once an agent's edit has followed it."""
    role = role_of(program, verifiers)
    if role == "build":
        return True
    if not is_build(program) or program.scope.site.agent_edited_at > look_of(program).at:
        return False
    return not program.has_edited or (role == "neither" and bool(products_of(program)))


def outdated(builds: list[Instance], verifiers: Sequence[Instance], tip: str, merged: str) -> list[Instance]:
    """A worktree's builds, from the first that was not made from the merged files."""
    if merged != tip or any(look_of(each).outside != each.scope.site.outside for each in builds):
        return builds
    for index, each in enumerate(builds):
        if each.scope.site.edited_at > look_of(each).at and role_of(each, verifiers) == "build":
            return builds[index:]
    return []


def lacks_output(program: Instance, staged: Staged) -> bool:
    """Whether the merge leaves behind something that a node made, or would have made had no agent done so."""
    if not staged.left_out:
        return False
    if program.path in staged.also_written_by and is_build(program) and not program.has_edited:
        return True
    # `make deps` is a set-up, and passes over what an agent made just as `make` does.
    if role_of(program) != "build" and not runs_build_tool(program):
        return False
    # It passed over what was up to date, and that most likely lies where the rest of its output does.
    wrote = _top_folders(program.memo.wrote)
    is_nearby = not wrote or not wrote.isdisjoint(_top_folders(staged.left_out))
    return program.path in staged.also_written_by or (is_nearby and not program.has_edited)


def tested_without_build(programs: Sequence[Instance], verifiers: Sequence[Instance]) -> tuple[str, ...]:
    """The paths in a build folder that verifiers name, if no node builds."""
    if any(role_of(each, verifiers) == "build" for each in programs):
        return ()
    words = (word for each in verifiers for call in calls_of(each) for word in call.split())
    return tuple(dict.fromkeys(found[1] for word in words if (found := _IN_BUILD_FOLDER.fullmatch(word))))


def _top_folders(paths: Iterable[str]) -> set[str]:
    return {path.partition("/")[0] if "/" in path else "" for path in paths}
