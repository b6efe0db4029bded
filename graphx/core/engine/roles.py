"""Whether a node is a build, a set-up or neither, and which ignored files are its output.

A build's output goes out of date when the files change, and a set-up's does not. Nothing proves which of the
two a node is, so this goes by its words and by where its output lies.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from graphx.core.engine.params import params_of, texts
from graphx.core.engine.records import Instance
from graphx.core.kinds import KINDS
from graphx.protocol.shell import simple_commands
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


def role_of(node: Instance, verifiers: Sequence[Instance] = ()) -> Role:
    """That one of `verifiers` names its output is a sign of a build too."""
    is_program = KINDS[node.kind].is_program and node.node.side_effect == "workspaceMutation"
    output = products_of(node)
    # A build that finds all up to date writes nothing. What only edits, as `cargo fmt` does, is no build.
    if not (is_program and node.passed) or (node.has_edited and not node.memo.wrote):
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
    return list(filter(is_product, program.memo.wrote))


def output_of(path: str) -> str:
    """The output folder that holds a file, or else the first part of its path."""
    folder = _OUTPUT_FOLDER.match(path)
    return folder[0] if folder else path.partition("/")[0]


def names_any(instance: Instance, paths: Iterable[str]) -> bool:
    words = " ".join(texts(list(params_of(instance).values())))
    return any(re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w.-])", words) for path in paths)
