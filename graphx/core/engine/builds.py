"""Whether a command or function is a build, a set-up or neither, and which of them a merge must run again.

Both write files that git ignores. A build's output goes out of date when the files change, and a set-up's does
not. Nothing proves which of the two a node is, so it is a build unless its words say that it sets up.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from typing import Literal

from graphx.core.engine.params import params_of, texts
from graphx.core.engine.records import Instance
from graphx.core.engine.reviews import look_of
from graphx.core.kinds import KINDS
from graphx.core.kinds.commands import VerifierState
from graphx.protocol.output import BUILD_TOOLS, FILTERS, READS_NO_FILE, Writer, in_build_folder, is_product
from graphx.protocol.shell import simple_commands
from graphx.protocol.tasks import Staged

type Role = Literal["build", "set-up", "neither"]

_BUILD_TOOL = re.compile(rf"(^|[;&|(])\s*(\S*/)?({BUILD_TOOLS}|npm run|pnpm|yarn)\b", re.MULTILINE)
_OUTPUT_FOLDER = re.compile(
    r"(.*?/)??(_?build|dist|out|output|target|bin|release|public|_?site|\.next|\.nuxt|\.output)(?=/|$)"
)
_INSTALLS = re.compile(r"\b(install|set-?up(?!\.py)|deps|bootstrap|ci$)\b|^yarn$")
_SETS_UP = re.compile(rf"{_INSTALLS.pattern}|\b(configure|vendor|fetch|restore)\b")
_BRINGS_DATA = re.compile(
    r"(?<![a-z-])(set_?up|install|deps|fetch|download|seed|migrate|clone|curl|wget)(?![a-z])"
)
# An option, a number or a full path.
_NO_SOURCE = re.compile(r"-[\w-]*|[\d-]+[kKMG]?|/\S*")
_READS_A_FILE = re.compile(r"(?<!<)<(?!<| ?/dev/)|\$\(|`")
_SCRIPT = re.compile(r"(?<!\S)(?:\./)?([\w/-]+\.[a-z]{1,3})(?!\S)")
_HOW_FAST_OR_LOUD = re.compile(r" (-j ?\d*|-s|-q|--quiet|--silent)(?!\S)")
# How many paths and scripts a workspace remembers of those who wrote ignored files.
_REMEMBERED = 500
# Past this many files of an agent's in one top folder, and at the top, their folder stands for them.
_IN_A_FOLDER, _AT_THE_TOP = 20, 100
_FORMATS = re.compile(
    r"(fmt|lint)(?![a-z])|(?<![a-z])(format|prettier|black|isort|ruff|biome|rubocop|pre-commit)"
)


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


def patches(program: Instance) -> bool:
    """Whether a command's or a function's edit outdates earlier builds, as that of `git apply` does."""
    if program.is_set_up or program.node.side_effect == "external" or products_of(program):
        return False
    return not _FORMATS.search(f"{program.node.id} {command_of(program)}".lower())


def note_writer(instance: Instance, wrote: Sequence[str] = ()) -> None:
    """Tell a node's workspace of the ignored files that it wrote: all in `wrote`, if they are still known."""
    site, state, kind = instance.scope.site, instance.state, KINDS[instance.kind]
    if not state.wrote or not (kind.is_agent or kind.is_program):
        return
    site.has_builds |= kind.is_program
    is_set_up = kind.is_program and (instance.node.side_effect == "external" or _sets_up(instance))
    writer: Writer = "agent" if kind.is_agent else "set-up" if is_set_up else "build"
    paths = products_of(instance)
    if kind.is_agent:
        paths = _in_short(filter(is_product, wrote or paths))
    elif state.wrote_count > len(state.wrote):
        paths += [
            output_of(path) if in_build_folder(path) else path.rpartition("/")[0] or path for path in paths
        ]
    writers = site.writers.copy()
    writers.update((path, writer) for path in paths)
    site.writers = dict(list(writers.items())[-_REMEMBERED:])
    if writer == "build" and paths:
        scripts = _SCRIPT.findall(command_of(instance))
        site.build_scripts = tuple(dict.fromkeys([*site.build_scripts, *scripts]))[-_REMEMBERED:]


def _in_short(paths: Iterable[str]) -> list[str]:
    by_folder: defaultdict[str, list[str]] = defaultdict(list)
    for path in paths:
        by_folder[_top_folder(path)].append(path)
    found: list[str] = []
    for folder, files in by_folder.items():
        are_many = len(files) > (_IN_A_FOLDER if folder else _AT_THE_TOP)
        found += [posixpath.commonpath(files)] if are_many else files
    return found


def can_run_again(program: Instance) -> bool:
    """A set-up does so only while no agent's edit has followed it."""
    if role_of(program) == "build":
        return True
    is_latest = wrote_ignored_files(program) and program.scope.site.agent_edited_at <= look_of(program).at
    return is_latest and not program.has_edited


def outdated(builds: list[Instance], tip: str, merged: str) -> list[Instance]:
    """A worktree's builds, from the first that was not made from the merged files."""
    if merged != tip or any(look_of(each).outside != each.scope.site.outside for each in builds):
        return builds
    for index, each in enumerate(builds):
        if each.scope.site.edited_at > look_of(each).at and role_of(each) == "build":
            return builds[index:]
    return []


def lacks_output(program: Instance, staged: Staged) -> bool:
    """Whether the merge leaves behind something that a node made, or would have made had it not been there."""
    if staged.unbuilt and role_of(program) == "build":
        return True
    if names_any(program, staged.empty) and _only_makes_folders(program):
        return True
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


def _only_makes_folders(program: Instance) -> bool:
    is_harmless = program.node.side_effect == "workspaceMutation" and program.passed and not program.has_edited
    return bool(is_harmless) and any(call.startswith("mkdir ") for call in calls_of(program))


def unbuilt(verifiers: Sequence[Instance]) -> tuple[str, ...]:
    """As `StageTask.unbuilt`: the old output that verifiers ran on, and every other old program."""
    tested = dict.fromkeys(path for each in verifiers for path in VerifierState.of(each).old_output)
    return (*tested, "*")


def may_have_tested(unbuilt: tuple[str, ...], worktree: Instance) -> bool:
    """Whether the verdicts in a worktree may rest on any of that."""
    if unbuilt != ("*",):
        return bool(unbuilt)
    return any(each == "*" or in_build_folder(each) for each in texts(params_of(worktree).get("copy", [])))


def _top_folders(paths: Iterable[str]) -> set[str]:
    return set(map(_top_folder, paths))


def _top_folder(path: str) -> str:
    return path.partition("/")[0] if "/" in path else ""


def role_of(node: Instance) -> Role:
    is_program = KINDS[node.kind].is_program and node.node.side_effect == "workspaceMutation"
    # A build that finds all up to date writes nothing. What only edits, as `cargo fmt` does, is no build.
    if not (is_program and node.passed) or (node.has_edited and not node.state.wrote):
        return "neither"
    if _sets_up(node):
        return "set-up"
    return (
        "build" if products_of(node) or _is_named_build(node) or is_build_tool(main_call(node)) else "neither"
    )


def installs(node: Instance) -> bool:
    """Whether it may put packages in place. One that only configures or fetches shows by the files it wrote."""
    words = _INSTALLS if node.state.wrote else _SETS_UP
    return role_of(node) == "set-up" and bool(words.search(main_call(node)))


def _is_named_build(node: Instance) -> bool:
    return "build" in node.node.id.lower()


def _sets_up(node: Instance) -> bool:
    if node.is_set_up:
        return True
    if _is_named_build(node):
        return False
    if _SETS_UP.search(call := main_call(node)) or _reads_no_source(node):
        return True
    looks_built = is_build_tool(call) or any(map(_OUTPUT_FOLDER.match, products_of(node)))
    return not looks_built and bool(_BRINGS_DATA.search(f"{node.node.id.lower().replace('-', ' ')} {call}"))


def _reads_no_source(node: Instance) -> bool:
    """Whether it runs nothing of the project and names none of its files, as `seq 9 > data/rows` does."""
    calls = calls_of(node)
    if not calls or _READS_A_FILE.search(command_of(node)):
        return False
    place, own = node.scope.site.place, node.state.wrote
    for call in filterfalse(READS_NO_FILE.match, calls):
        program, *words = call.split()
        if program not in FILTERS or place.root in call or place.origin in call:
            return False
        if not all(word in own or _NO_SOURCE.fullmatch(word) for word in words):
            return False
    return True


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
