"""Builds: commands and functions whose output git ignores, and which of them a merge must run again."""

import re
from collections.abc import Iterable

from graphx.core.engine.params import params_of, texts
from graphx.core.engine.records import Instance
from graphx.core.engine.reviews import look_of
from graphx.protocol.tasks import Staged

_BUILD_TOOL = re.compile(
    r"(^|[;&|(])\s*(\S*/)?"
    r"(make|ninja|cmake|meson|cargo|go|gradlew?|mvnw?|bazel|dotnet|tsc|npm run|pnpm|yarn)\b",
    re.MULTILINE,
)


def is_build(instance: Instance) -> bool:
    """What it wrote is in no revision, so no check can tell that it is out of date."""
    is_program = instance.kind in ("command", "function") and instance.node.side_effect != "external"
    return is_program and bool(instance.memo.wrote and instance.passed)


def runs_build_tool(instance: Instance) -> bool:
    """Such a command writes nothing if all is up to date, so only its words show that it is a build."""
    return _is_passed_mutation(instance) and is_build_tool(command_of(instance))


def is_build_tool(command: str) -> bool:
    return bool(_BUILD_TOOL.search(command))


def command_of(build: Instance) -> str:
    params = params_of(build)
    return " ".join(texts(params["run"] if build.kind == "command" else params["call"]))


def describe_output(build: Instance) -> str:
    more = build.memo.wrote_count - len(build.memo.wrote)
    return ", ".join(build.memo.wrote) + (f" and {more} more" if more > 0 else "")


def outdated(builds: list[Instance], tip: str, merged: str) -> list[Instance]:
    """A worktree's builds, if the merged files are not those that they were made from."""
    is_older = any(look_of(each).outside != each.scope.site.outside for each in builds)
    return builds if is_older or merged != tip else []


def lacks_output(program: Instance, staged: Staged) -> bool:
    """Whether the merge leaves behind something that a node made, or would have made had no agent done so."""
    if not staged.left_out:
        return False
    if program.path in staged.also_written_by and is_build(program) and not program.has_edited:
        return True
    is_named_so = _is_passed_mutation(program) and "build" in program.node.id.lower()
    if not (is_named_so or runs_build_tool(program)):
        return False
    # It passed over what was up to date, and that most likely lies where the rest of its output does.
    wrote = _top_folders(program.memo.wrote)
    is_nearby = not wrote or not wrote.isdisjoint(_top_folders(staged.left_out))
    return program.path in staged.also_written_by or (is_nearby and not program.has_edited)


def _is_passed_mutation(instance: Instance) -> bool:
    is_mutation = instance.kind == "command" and instance.node.side_effect == "workspaceMutation"
    return is_mutation and bool(instance.passed)


def _top_folders(paths: Iterable[str]) -> set[str]:
    return {path.partition("/")[0] if "/" in path else "" for path in paths}
