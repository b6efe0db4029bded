"""Whether an external node would ship a build that was made before an agent's edit.

A set-up also writes ignored files before an agent's work, and is not out of date afterwards. Nothing proves
which of the two a node is, so this goes by its words and by where its output lies.
"""

import re
from collections.abc import Iterable, Sequence

from graphx.core.engine.builds import command_of, is_build_tool
from graphx.core.engine.params import params_of, texts
from graphx.core.engine.records import Instance
from graphx.core.engine.reliance import reliance_of
from graphx.core.engine.reviews import look_of
from graphx.core.engine.state import RunState
from graphx.protocol.shell import simple_commands
from graphx.protocol.workspace import Clues

_OUTPUT_FOLDER = re.compile(
    r"(.*?/)??(_?build|dist|out|output|target|bin|release|public|_?site|\.next|\.nuxt|\.output)(?=/|$)"
)
_SET_UP_FILE = re.compile(r"(^|/)(\.env[^/]*|Makefile|config\.(status|h))$|\.egg-info/")
_SETS_UP = re.compile(r"\b(install|set-?up(?!\.py)|deps|configure|bootstrap|vendor|fetch|restore|ci$)\b|^yarn$")
_HOW_FAST_OR_LOUD = re.compile(r" (-j ?\d*|-s|-q|--quiet|--silent)(?!\S)")
_SENDS_NO_BUILD = re.compile(r"(cd|git|gh (pr|issue)) ")


def outdated_build(state: RunState, step: Instance, tree: str) -> Instance | None:
    """To be asked once the step's verifiers hold on `tree`, as they may have built again."""
    reliance, root = reliance_of(state, step), step.scope.site.place.root
    if step.node.side_effect != "external" or not reliance.builds:
        return None
    here = [
        each for each in state.records.instances.values() if each.path and each.scope.site.place.root == root
    ]
    edits = (each.memo.edit for each in here if each.kind in ("agent", "merge") and each.has_edited)
    edited_at = max((edit.at for edit in edits if edit), default=0.0)
    verifiers = [each for each, place in reliance.verifiers if place == root]
    programs = (each for each in here if each.kind in ("command", "function") and each.passed)
    since = [*verifiers, *(each for each in programs if look_of(each).at >= edited_at)]
    rewritten = {_output_of(path) for each in since for path in _products(each)}
    # A build tool that finds all up to date writes nothing.
    scripts = [_calls(each) for each in (*since, step)]
    for build in reliance.builds:
        look = look_of(build)
        if look.at < edited_at and look.tree != tree and not _is_repeated(build, scripts):
            old = [path for path in _products(build) if _output_of(path) not in rewritten]
            if old and _may_ship(step, build, old, verifiers):
                return build
    return None


def sample(paths: Sequence[str], most: int) -> tuple[str, ...]:
    """Some of the paths, from as many different outputs as possible."""
    firsts = {_output_of(path): path for path in reversed(paths) if _is_product(path)}
    return tuple(sorted(list(dict.fromkeys([*reversed(firsts.values()), *paths[:most]]))[:most]))


def _may_ship(step: Instance, build: Instance, paths: list[str], verifiers: list[Instance]) -> bool:
    if _names(step, {*paths, *map(_output_of, paths)}):
        return True
    if (calls := _calls(step)) and all(map(_SENDS_NO_BUILD.match, calls)):
        return False
    name, call = build.node.id.lower(), _main_call(build)
    if "build" in name:
        return True
    if _SETS_UP.search(call):
        return False
    is_tested = any(_names(each, paths) for each in verifiers)
    return is_tested or is_build_tool(call) or any(map(_OUTPUT_FOLDER.match, paths))


def _is_repeated(build: Instance, scripts: list[list[str]]) -> bool:
    return any(f" && {_main_call(build)} && " in f" && {' && '.join(calls)} && " for calls in scripts)


def _is_product(path: str) -> bool:
    return not (_SET_UP_FILE.search(path) or (Clues().suggests(path) and not path.endswith(".out")))


def _products(program: Instance) -> list[str]:
    return list(filter(_is_product, program.memo.wrote))


def _output_of(path: str) -> str:
    """The output folder that holds a file, or else the first part of its path."""
    folder = _OUTPUT_FOLDER.match(path)
    return folder[0] if folder else path.partition("/")[0]


def _names(instance: Instance, paths: Iterable[str]) -> bool:
    words = " ".join(texts(list(params_of(instance).values())))
    return any(re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w.-])", words) for path in paths)


def _calls(instance: Instance) -> list[str]:
    """The simple commands of a script, without the options that only say how fast or how quietly."""
    if instance.kind not in ("command", "verifier"):
        return []
    commands = simple_commands(" ".join(texts(params_of(instance)["run"])))
    return [_HOW_FAST_OR_LOUD.sub("", " ".join(each.words)) for each in commands if each.words]


def _main_call(build: Instance) -> str:
    calls = _calls(build) or [command_of(build)]
    return next(filter(is_build_tool, reversed(calls)), " && ".join(calls))
