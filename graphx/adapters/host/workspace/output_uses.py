"""What a command's words and scripts say of the output that it builds and reads."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import filterfalse, pairwise
from typing import cast

from graphx.adapters.host.scripts import SHELLS, ProgramCall, Scripts
from graphx.adapters.host.workspace.calls import COPIERS, expanded, followed, script_at
from graphx.adapters.host.workspace.git import fields
from graphx.adapters.host.workspace.output_ages import TESTS, Output, is_among, is_source
from graphx.adapters.host.workspace.surveyor import Survey
from graphx.protocol.output import (
    BUILD_TOOLS,
    FILTERS,
    SENDS_NO_BUILD,
    OutputCheck,
    in_build_folder,
)
from graphx.protocol.tasks import CommandTask, Job
from graphx.protocol.values import Json

_BUILDS = re.compile(rf"{BUILD_TOOLS}|webpack|rollup|parcel|(.*[-_:])?(re)?(build|compile)([-_:.].*)?")
# These read no file that they name, or only ask whether it is there.
_READS_NOTHING = {"echo", "printf", "rm", "rmdir", "mkdir", "cd", "git", "make", "just", "chmod", "find"}
# To these, `build` is a folder and no verb.
_TAKES_PATHS = {"cd", "ls", "cp", "mv", "rm", "mkdir", "rsync", "scp", "tar", "zip", "echo", "test", "["}
_TAKES_NAMES = {"cargo", "go", "docker", "npm", "pnpm", "yarn"}
_BEFORE_A_NAME = {"run", "-k", "-m", "-e"}
# With one of these, a build tool writes no output.
_ONLY_LOOKS = {"--noEmit", "--dry-run", "--version", "--help"}
# What these build is not in the workspace, and may hold a copy of its old output.
_BUILDS_IMAGES = {"docker", "podman", "buildah", "docker-compose"}
_PASSES_OVER = re.compile(r"-x$|--?[\w-]*(exclude|ignore|omit|skip|prune)")
_TEST_RUNNER = re.compile(r"test|^(tox|nox|jest|mocha|ava|tap|bats|prove|rspec|node)$")
_STARTS_A_BUILD = re.compile(rf"""[(\[]\s*["']({BUILD_TOOLS})["' ]""")
_PYTHON_LINTERS = r"pylint|flake8|pyflakes|pycodestyle|black|isort|bandit|compileall"
_WEB_LINTERS = r"(es|style|markdown)lint(-cli2)?|prettier|biome|standard|xo"
_LINTERS = rf"{_PYTHON_LINTERS}|{_WEB_LINTERS}|codespell|rubocop"
# Tools that open every file of a kind that they find, to lint it or to see whether it is up to date. Not jest,
# which indexes a file once: a verifier runs a second time before it blocks, and then opens only what it loads.
_SCANNERS = {
    rf"{_PYTHON_LINTERS}|mypy|pyright": r".*\.(pyi?|ipynb|typed)",
    rf"{_WEB_LINTERS}|tsc": r".*\.([cm]?[jt]sx?|jsonc?|vue|svelte|s?css|less|html|mdx?|ya?ml)",
    rf"(?!(make|tsc)$)({BUILD_TOOLS})|codespell|rubocop|find|rsync|docker": r".*",
}
# These make their own output again if it is out of date. Go keeps none in the workspace.
_KEEPS_ITS_OUTPUT = rf"(?!(make|go|tsc)$)({BUILD_TOOLS})"
# What these run is among the calls.
_LEADS_ON = {*SHELLS, "make", "just"}
_RUNS_A_SCRIPT = re.compile(r"(p?npm|yarn|bun) run |yarn lint")
_UPLOADS = re.compile(r"@|^-T|^--upload-file|^-K|^--config")
_NO_EMIT = re.compile(r'"noEmit"\s*:\s*true')
_RECURSIVE = re.compile(r"-[a-zA-Z]*[rR][a-zA-Z]*|--recursive")
_RUNS_NODE = re.compile(r"node|npx|p?npm|yarn|bun|jest|vitest|mocha|ava|tape?")
_IMPORTS_ITS_PACKAGE = re.compile(r"""(require\(|import\(|from )["']\.\.(/\.\.)*/?["']""")
_ENTRY_POINTS = ("main", "module", "bin", "exports")
_PATH = re.compile(r"[\w.*?/@+-]+")


class Command:
    def __init__(self, survey: Survey, job: Job) -> None:
        # A function has no words to go by.
        task = job.task if isinstance(job.task, CommandTask) else CommandTask("function")
        self._repository, self._root = survey.repositories[b""], job.place.root
        self._scripts: Scripts = followed(task, self._root, job.directory)
        self._needed = {
            os.path.relpath(os.path.join(self._root, each), self._root) for each in self._scripts.prerequisites
        }
        self._variables = dict(task.env)
        self._calls = [call for call in self._scripts.calls if call.words]
        for call in self._scripts.calls:
            for name, _, value in (word.partition("=") for word in call.prefix + call.words if "=" in word):
                self._variables.setdefault(name, value)

    @property
    def needs_a_build(self) -> bool:
        """Whether it has make bring up to date a target such as `dist` or `compile`, as opposed to `lint`."""
        return any(in_build_folder(each) or _BUILDS.fullmatch(os.path.basename(each)) for each in self._needed)

    @property
    def tests_before_it_builds(self) -> bool:
        """As `npm test && npm run build` does."""
        first = next((at for at, call in enumerate(self._calls) if _built_by(call)), None)
        if first is None:
            return False
        # The last of these leads to the build.
        *earlier, _ = (call for call in self._calls[: first + 1] if not call.source)
        running = (call for call in earlier if _program(call) not in _TAKES_PATHS)
        return any(_TEST_RUNNER.search(word) for call in running for word in call.words[:3])

    def builds(self, old: set[str]) -> tuple[str, ...]:
        """Globs of the output that it brings up to date."""
        globs = {glob for call in self._calls if (glob := _built_by(call))}
        if "*" in globs or any("$" in each or each == "*" for each in self._needed):
            return ("*",)
        return tuple(sorted(globs | (self._needed & old)))

    def scanned(self, output: Output, opened: Collection[str]) -> set[str]:
        """What it may have opened without resting on it, as a linter or a build tool does."""
        if not opened or self._runs_a_build_tool(output) or any(map(_walks, self._calls)):
            return set(opened)
        kinds = [kind for tools, kind in _SCANNERS.items() if any(_runs(tools, call) for call in self._calls)]
        return {path for path in opened if any(re.fullmatch(kind, path) for kind in kinds)}

    def may_rest_on(self, output: Output, paths: set[str]) -> set[str]:
        """Without what it only lints, and what a build tool of it keeps up to date."""
        if not paths or (any(map(_lints, self._calls)) and all(map(_at_most_lints, self._calls))):
            return set()
        return set(filterfalse(output.is_a_tools, paths)) if self._runs_a_build_tool(output) else paths

    def may_read(self, paths: set[str]) -> set[str]:
        """All of them, unless each of its programs is known to read only what it names."""
        if not all(map(self._reads_only_names, self._calls)):
            return paths
        return {path for path in paths if "." in self._names or is_among(path, self._names)}

    def named(self, output: Output) -> set[str]:
        return {path for name in self._names.difference([".", "*"]) for path in output.old_among(name)}

    @cached_property
    def _names(self) -> set[str]:
        return {path for call in self._calls for word in _read_by(call) for path in self._paths(call, word)}

    def _reads_only_names(self, call: ProgramCall) -> bool:
        if _reads_nothing_itself(call):
            return True
        # An address or a message may come from a variable.
        if _program(call) == "curl" and not any(map(_UPLOADS.search, call.words)):
            return True
        is_computed = any(re.search(r"[$`]", expanded(word, self._variables)) for word in call.words)
        return _program(call) in (*FILTERS, "curl") and not is_computed

    def _runs_a_build_tool(self, output: Output) -> bool:
        if output.has_any(self._needed) or any(map(_keeps_its_output, self._calls)):
            return True
        if "make" in self._scripts.programs and self.needs_a_build:
            return True
        return any(_STARTS_A_BUILD.search(script_at(f"{self._root}/{file}")) for file in self._code)

    def overwrites(self) -> Iterator[str]:
        for call in self._calls:
            written = [word for option, word in pairwise(call.words) if option == "-o"]
            for word in written + (call.words[-1:] if _program(call) in COPIERS else []):
                yield from self._paths(call, word)

    def reached_by_code(self, output: Output, check: OutputCheck) -> set[str]:
        """Code in another language is not followed, but it has to spell out what it opens."""
        old, files = output.old, self._code
        # What a build left among the sources may be opened by any of them.
        generated = {path for path in old if check.writers.get(path) == "build" and not in_build_folder(path)}
        spelled = {_relative(word) for file in files for word in self._words_in(file)}
        found = old & spelled
        found.update(path for name in self._packaged() for path in output.old_among(name))
        libraries = {f"lib{word[2:]}" for call in self._calls for word in call.words if word.startswith("-l")}
        found.update(path for path in old if os.path.splitext(os.path.basename(path))[0] in libraries)
        if generated and (files or self._runs_tests):
            sources = (file for file in self._project_files if is_source(file) or file in files)
            readers = (file for file in sources if file not in check.build_scripts and file != "Makefile")
            names = {os.path.basename(word) for file in readers for word in self._words_in(file)}
            found |= {path for path in generated if os.path.basename(path) in names}
        return found

    def _packaged(self) -> Iterator[str]:
        """What a package.json lists, if the command packs that package or its code imports it."""
        for call in self._calls:
            if _program(call) in ("npm", "pnpm", "yarn", "bun") and {"pack", "publish"} & {*call.words}:
                folder = os.path.join(self._root, call.folder, dict(pairwise(call.words)).get("--prefix", ""))
                yield from self._listed_by_package(folder, *_ENTRY_POINTS, "files")
        texts = (script_at(f"{self._root}/{file}") for file in self._code)
        if any(map(_RUNS_NODE.fullmatch, self._scripts.programs)) and any(
            map(_IMPORTS_ITS_PACKAGE.search, texts)
        ):
            yield from self._listed_by_package(self._root, *_ENTRY_POINTS)

    def _listed_by_package(self, folder: str, *keys: str) -> Iterator[str]:
        with suppress(ValueError, AttributeError):
            package = json.loads(script_at(f"{folder}/package.json"))
            for name in _strings([package.get(key) for key in keys]):
                yield os.path.relpath(f"{folder}/{name.replace('**/', '')}", self._root)

    @property
    def _runs_tests(self) -> bool:
        return any(map(_TEST_RUNNER.search, self._scripts.programs))

    @cached_property
    def _code(self) -> list[str]:
        """The scripts in other languages that it runs, and the tests."""
        scripts = [os.path.relpath(path, self._root) for path in self._scripts.unread]
        return [*scripts, *filter(TESTS.search, self._project_files if self._runs_tests else ())]

    @cached_property
    def _project_files(self) -> list[str]:
        if not self._repository.is_git:
            return []
        listed = self._repository.git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return list(map(os.fsdecode, fields(listed)))

    def _words_in(self, file: str) -> list[str]:
        """With the parts of a path joined, as `join("build", "app")` does. None if it builds for itself."""
        text = script_at(f"{self._root}/{file}")
        if _STARTS_A_BUILD.search(text):
            return []
        return _PATH.findall(text) + _PATH.findall(re.sub(r"""["']\s*[,/]\s*["']""", "/", text))

    def _paths(self, call: ProgramCall, word: str) -> Iterator[str]:
        word = expanded(expanded(word, self._variables), self._variables)
        for part in [word] if " " in word else re.split(r"[=:,]|^@", word):
            # A folder that is not known, as in "$(dirname $0)/../build", is taken for the top.
            if unknown := re.fullmatch(r".*[$)}`][^/]*/(.*)", part):
                yield _relative(unknown[1])
            elif part:
                yield os.path.relpath(os.path.join(call.folder, part), self._root)


def _relative(path: str) -> str:
    return re.sub(r"^(\.{0,2}/)+", "", os.path.normpath(path))


def _program(call: ProgramCall) -> str:
    return os.path.basename(call.words[0])


def _strings(value: Json) -> list[str]:
    if isinstance(value, dict):
        return _strings(list(cast("dict[str, Json]", value).values()))
    if isinstance(value, list):
        return [text for each in cast("list[Json]", value) for text in _strings(each)]
    return [value] if isinstance(value, str) else []


def _walks(call: ProgramCall) -> bool:
    return _program(call) in ("grep", "cp", "diff") and any(map(_RECURSIVE.fullmatch, call.words))


def _keeps_its_output(call: ProgramCall) -> bool:
    return _runs(_KEEPS_ITS_OUTPUT, call) or (_runs("tsc", call) and bool(_built_by(call)))


def _runs(tools: str, call: ProgramCall) -> bool:
    """The tool may follow a launcher, as in `npx eslint` and `uv run python -m flake8`."""
    return any(re.fullmatch(tools, word) for word in [_program(call), *call.words[1:5]])


def _lints(call: ProgramCall) -> bool:
    return _walks(call) if _program(call) == "grep" else _runs(_LINTERS, call)


def _at_most_lints(call: ProgramCall) -> bool:
    return _lints(call) or _reads_nothing_itself(call) or bool(_RUNS_A_SCRIPT.match(" ".join(call.words)))


def _reads_nothing_itself(call: ProgramCall) -> bool:
    leads_on = _program(call) in _LEADS_ON or _program(call).endswith(".sh")
    return leads_on or bool(SENDS_NO_BUILD.match(" ".join(call.words)))


def _built_by(call: ProgramCall) -> str | None:
    """A glob of what `cargo test`, `./build.sh` or `npm run build` builds. A Makefile is read."""
    program, arguments = _program(call), call.words[1:]
    if not _ONLY_LOOKS.isdisjoint(arguments) or program in _BUILDS_IMAGES:
        return None
    if "tsc" in (program, *arguments[:1]) and _NO_EMIT.search(script_at(_tsconfig_of(call))):
        return None
    verbs = [word for word in arguments if word not in ("run", "-m")][:1]
    if program == "cargo":
        profile = "debug" if {"--release", "-r"}.isdisjoint(arguments) else "release"
        return f"*target*/{profile}" if verbs and verbs[0] in ("build", "run", "test") else None
    names = [program, *(map(os.path.basename, verbs) if program not in _TAKES_PATHS else ())]
    builders = (name for name in names if name not in ("make", "go") and not name.startswith("-"))
    return "*" if any(map(_BUILDS.fullmatch, builders)) else None


def _tsconfig_of(call: ProgramCall) -> str:
    options = dict(pairwise(call.words))
    project = os.path.join(call.folder, options.get("-p") or options.get("--project", ""))
    return project if project.endswith(".json") else os.path.join(project, "tsconfig.json")


def _read_by(call: ProgramCall) -> Iterator[str]:
    if _program(call) in _READS_NOTHING or call.words[:2] in (["gh", "pr"], ["gh", "issue"]):
        return
    for previous, word in pairwise(["", *call.prefix, *call.words]):
        is_passed_over = _PASSES_OVER.match(word) or (_PASSES_OVER.match(previous) and "=" not in previous)
        # A bare word may be a program on the PATH, a verb or a label.
        is_name = word is call.words[0] or previous in _BEFORE_A_NAME or _program(call) in _TAKES_NAMES
        if not is_passed_over and (not is_name or "/" in word or "$" in word):
            yield word
