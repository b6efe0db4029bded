"""Whether a command or function is a build, a set-up or neither, and which of them a merge must run again.

Both write files that git ignores. A build's output goes out of date when the files change, and a set-up's does
not. Nothing proves which of the two a node is, so this goes by its words and by where its output lies.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from graphx.core.engine.params import params_of, texts
from graphx.core.engine.records import Instance
from graphx.core.engine.reviews import look_of
from graphx.core.kinds import KINDS
from graphx.protocol.shell import simple_commands
from graphx.protocol.tasks import Staged
from graphx.protocol.workspace import is_product

type Role = Literal["build", "set-up", "neither"]

_BUILD_TOOL = re.compile(
    r"(^|[;&|(])\s*(\S*/)?"
    r"(make|ninja|cmake|meson|cargo|go|gradlew?|mvnw?|bazel|dotnet|tsc|npm run|pnpm|yarn)\b",
    re.MULTILINE,
)
_OUTPUT_FOLDER = re.compile(
    r"(.*?/)??(_?build|dist|out|output|target|bin|release|public|_?site|\.next|\.nuxt|\.output)(?=/|$)"
)
_SETS_UP = re.compile(r"\b(install|set-?up(?!\.py)|deps|configure|bootstrap|vendor|fetch|restore|ci$)\b|^yarn$")
_HOW_FAST_OR_LOUD = re.compile(r" (-j ?\d*|-s|-q|--quiet|--silent)(?!\S)")
# Not `bin`, which as often holds downloaded tools.
_IN_BUILD_FOLDER = re.compile(r"(?:\./)?((?:\w[\w.-]*/)*(?:_?build|dist|out|target)(?:/\w[\w.-]*)+)")


def wrote_ignored_files(instance: Instance) -> bool:
    """Whether it is a command or function that passed and wrote ignored files: a build, or maybe a set-up."""
    is_program = KINDS[instance.kind].is_program and instance.node.side_effect != "external"
    return is_program and bool(instance.state.wrote and instance.passed)


def runs_build_tool(instance: Instance) -> bool:
    """Such a command writes nothing if all is up to date, so only its words show that it is a build."""
    is_mutation = instance.kind == "command" and instance.node.side_effect == "workspaceMutation"
    return is_mutation and bool(instance.passed) and is_build_tool(command_of(instance))


def describe_output(build: Instance) -> str:
    more = build.state.wrote_count - len(build.state.wrote)
    return ", ".join(build.state.wrote) + (f" and {more} more" if more > 0 else "")


def can_run_again(program: Instance, verifiers: Sequence[Instance]) -> bool:
    """What is not known to be a build is taken for a set-up once an agent's edit has followed it."""
    role = role_of(program, verifiers)
    if role == "build":
        return True
    if not wrote_ignored_files(program) or program.scope.site.agent_edited_at > look_of(program).at:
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
    if program.path in staged.also_written_by and wrote_ignored_files(program) and not program.has_edited:
        return True
    # `make deps` is a set-up, and passes over what an agent made just as `make` does.
    if role_of(program) != "build" and not runs_build_tool(program):
        return False
    # It passed over what was up to date, and that most likely lies where the rest of its output does.
    wrote = _top_folders(program.state.wrote)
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


def role_of(node: Instance, verifiers: Sequence[Instance] = ()) -> Role:
    """That one of `verifiers` names its output is a sign of a build too."""
    is_program = KINDS[node.kind].is_program and node.node.side_effect == "workspaceMutation"
    output = products_of(node)
    # A build that finds all up to date writes nothing. What only edits, as `cargo fmt` does, is no build.
    if not (is_program and node.passed) or (node.has_edited and not node.state.wrote):
        return "neither"
    if "build" in node.node.id.lower():
        return "build"
    if _SETS_UP.search(call := main_call(node)):
        return "set-up"
    is_tested = any(names_any(each, output) for each in verifiers)
    return "build" if is_tested or is_build_tool(call) or any(map(_OUTPUT_FOLDER.match, output)) else "neither"


def is_build_tool(command: str) -> bool:
    return bool(_BUILD_TOOL.search(command))


def command_of(program: Instance) -> str:
    params = params_of(program)
    return " ".join(texts(params["run" if KINDS[program.kind].runs_command else "call"]))


def calls_of(instance: Instance) -> list[str]:
    """The simple commands of a script, without the options that only say how fast or how quietly."""
    if not KINDS[instance.kind].runs_command:
        return []
    commands = simple_commands(command_of(instance))
    return [_HOW_FAST_OR_LOUD.sub("", " ".join(each.words)) for each in commands if each.words]


def main_call(program: Instance) -> str:
    calls = calls_of(program) or [command_of(program)]
    return next(filter(is_build_tool, reversed(calls)), " && ".join(calls))


def products_of(program: Instance) -> list[str]:
    return list(filter(is_product, program.state.wrote))


def output_of(path: str) -> str:
    """The output folder that holds a file, or else the first part of its path."""
    folder = _OUTPUT_FOLDER.match(path)
    return folder[0] if folder else path.partition("/")[0]


def names_any(instance: Instance, paths: Iterable[str]) -> bool:
    words = " ".join(texts(list(params_of(instance).values())))
    return any(re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w.-])", words) for path in paths)
