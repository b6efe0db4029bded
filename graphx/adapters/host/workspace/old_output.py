"""Ignored output that is older than an edit, and whether a command would use it.

Like make, this goes by file times, so it does not matter who built the output or when. A command uses what it
names and what it was seen to open, unless it builds first. What it will open, or opened unwatched, is guessed
from the scripts, tests and packages that it runs.
"""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import pairwise
from typing import cast

from graphx.adapters.host.scripts import ProgramCall, Scripts
from graphx.adapters.host.workspace.builds import is_built_code, is_program
from graphx.adapters.host.workspace.calls import COPIERS, expanded, followed, script_at
from graphx.adapters.host.workspace.disk import shown
from graphx.adapters.host.workspace.git import fields
from graphx.adapters.host.workspace.ignored import Writers, outside_tagged_caches, written
from graphx.adapters.host.workspace.opened import OpenedFiles
from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.surveyor import Survey, Surveyor
from graphx.protocol.limits import USUAL_FILE_TIME_LAG
from graphx.protocol.output import BUILD_TOOLS, OldOutput, OutputCheck, in_build_folder, is_product
from graphx.protocol.tasks import CommandTask, Job, StageTask
from graphx.protocol.values import Json
from graphx.protocol.workspace import staging_of

_BUILDS = re.compile(rf"{BUILD_TOOLS}|webpack|rollup|parcel|(.*[-_:])?(re)?(build|compile)([-_:.].*)?")
# These read no file that they name, or only ask whether it is there.
_READS_NOTHING = {"echo", "printf", "rm", "rmdir", "mkdir", "cd", "git", "make", "just", "chmod", "find"}
# To these, `build` is a folder and no verb.
_TAKES_PATHS = {"cd", "ls", "cp", "mv", "rm", "mkdir", "rsync", "scp", "tar", "zip", "echo", "test", "["}
_TAKES_NAMES = {"cargo", "go", "docker", "npm", "pnpm", "yarn"}
_BEFORE_A_NAME = {"run", "-k", "-m", "-e"}
# With one of these, a build tool writes no output.
_ONLY_LOOKS = {"--noEmit", "--dry-run", "--version", "--help"}
_PASSES_OVER = re.compile(r"-x$|--?[\w-]*(exclude|ignore|omit|skip|prune)")
_TEST_RUNNER = re.compile(r"test|^(tox|nox|jest|mocha|ava|tap|bats|prove|rspec|node)$")
_TESTS = re.compile(r"(^|[/_.-])(conftest|tests?|specs?)[/_.-]")
_PROSE = re.compile(r"\.(md|rst|adoc)$|(^|/)(README|CHANGE(S|LOG)|NEWS|LICENSE|\.gitignore)[^/]*$")
_NOT_COMPILED = re.compile(r"\.(sh|bats|py|txt|json|ya?ml|expected|golden)$")
_STARTS_A_BUILD = re.compile(rf"""[(\[]\s*["']({BUILD_TOOLS})["' ]""")
# These open every file that they find, to lint it, to index it or to see whether it is up to date.
_SCANS = re.compile(
    rf"(?!make$)({BUILD_TOOLS})|(es|style|py|markdown)lint(-cli2)?|prettier|biome|standard|xo|jest|react-scripts"
    r"|flake8|pyflakes|pycodestyle|black|isort|mypy|pyright|bandit|codespell|compileall|rubocop|find|rsync|docker"
)
_RECURSIVE = re.compile(r"-[a-zA-Z]*[rR][a-zA-Z]*|--recursive")
_RUNS_NODE = re.compile(r"node|npx|p?npm|yarn|bun|jest|vitest|mocha|ava|tape?")
_IMPORTS_ITS_PACKAGE = re.compile(r"""(require\(|import\(|from )["']\.\.(/\.\.)*/?["']""")
_ENTRY_POINTS = ("main", "module", "bin", "exports")
_PATH = re.compile(r"[\w.*?/@+-]+")
_NAMED = 20


def watch_old_output(
    survey: Survey, root: str, check: OutputCheck, edited: Collection[str]
) -> OpenedFiles | None:
    # Only a build opens what a compiler left on its way.
    old = [path for path in _Output(survey, root, check, edited).old if not path.endswith((".d", ".o"))]
    with suppress(OSError):
        return OpenedFiles(root, old) if old else None


def old_output(
    survey: Survey, job: Job, check: OutputCheck, edited: Collection[str], opened: frozenset[str] | None
) -> OldOutput:
    """`edited` are the paths that differ from the workspace's first tree."""
    assert isinstance(job.task, CommandTask)
    output = _Output(survey, job.place.root, check, edited)
    if not (output.old or opened):
        return OldOutput()
    command = _Command(survey, job, job.task)
    current = command.builds(output.old)
    if opened and command.tests_before_it_builds:
        # What it tested may be new by now.
        output.old, current = output.old | opened, ()
    elif current == ("*",) and job.side_effect != "external":
        current = _folders_written(survey, job.issued_at) or current
    used = {path for name in command.names() for path in output.old_among(name)}
    if opened is not None and not (opened and command.scans(output)):
        used |= output.old & opened
    elif "*" not in current:
        guessed = command.reached_by_code(output, check)
        used |= guessed if opened is None else guessed & opened
    # A command that has yet to run may write more than its targets say.
    if job.side_effect == "external" and command.needs_a_build:
        return OldOutput()
    old = (path for path in used.difference(command.overwrites()) if not _is_among(path, current))
    return OldOutput(tuple(sorted(old)[:_NAMED]), current)


def _folders_written(survey: Survey, since: float) -> tuple[str, ...]:
    """A build that wrote only to `site` has not seen to `dist`. One that wrote among the sources may have."""
    files, since = survey.ignored_files().items(), since - USUAL_FILE_TIME_LAG
    written = (os.fsdecode(path) for path, status in files if status.st_ctime >= since)
    return tuple(sorted({path.split("/")[0] if "/" in path else "*" for path in filter(is_product, written)}))


def _is_among(path: str, globs: Collection[str]) -> bool:
    return any(fnmatchcase(path, glob) or fnmatchcase(path, glob + "/*") for glob in globs)


def remove_unbuilt(workspaces: Surveyor, objects: Objects, task: StageTask) -> tuple[str, ...]:
    """Take from a merge's checkout what predates it: output that was copied, or stands in for an agent's."""
    place, writers = staging_of(task.source), written(objects, task.source)
    present = workspaces.survey(objects, place).ignored_files()
    # A tool that tags its folder as a cache, as Cargo does, would take long to make all of that again.
    everything = outside_tagged_caches(present) if "*" in task.unbuilt else {}
    removed: list[str] = []
    for raw in sorted(present):
        path, (by_agent, others) = os.fsdecode(raw), writers.get(raw, Writers())
        file = f"{place.root}/{path}"
        is_old = (by_agent or raw in everything) and is_built_code(place.root, path)
        if not others and (is_old or path in task.unbuilt or (by_agent and is_program(file))):
            os.unlink(file)
            removed.append(shown(raw))
    return tuple(removed[:_NAMED])


class _Output:
    def __init__(self, survey: Survey, root: str, check: OutputCheck, edited: Collection[str]) -> None:
        self._root, self._check = root, check
        ignored = ((os.fsdecode(path), status) for path, status in survey.ignored_files().items())
        self._times = {path: status.st_ctime for path, status in ignored if self._is_output(path)}
        edits = {path: self._edited_at(path) for path in edited} if self._times else {}
        self._last_edit = max(edits.values(), default=0.0)
        self._last_edit_of_code = max((at for path, at in edits.items() if _is_source(path)), default=0.0)
        self.old = set(filter(self._is_old, self._times))

    def old_among(self, name: str) -> list[str]:
        """What a path or a glob covers. A folder may keep leftovers, so one new file speaks for all.

        Whoever names a folder of sources, or `*.js`, does not mean the output that lies further down.
        """
        is_output_folder = in_build_folder(name) or self._check.writer_of(name) == "build"
        within = (path for path in self._times if is_output_folder or path.count("/") == name.count("/"))
        covered = [path for path in within if _is_among(path, [name])]
        return covered if self.old.issuperset(covered) else []

    def has_any(self, paths: Collection[str]) -> bool:
        return not self._times.keys().isdisjoint(paths)

    def _is_output(self, path: str) -> bool:
        writer = self._check.writer_of(path)
        if writer == "set-up" or not is_product(path):
            return False
        if writer == "build" or in_build_folder(path):
            return True
        return (writer == "agent" and is_program(f"{self._root}/{path}")) or path in self._made_by_make

    @cached_property
    def _made_by_make(self) -> set[str]:
        return followed(CommandTask("make"), self._root, self._root).targets

    def _is_old(self, path: str) -> bool:
        edit = self._last_edit
        if self._check.writer_of(path) == "build":
            edit = min(edit, self._check.reworked_at)
        if self._times[path] >= edit or _is_among(path, self._check.current):
            return False
        return self._times[path] < self._last_edit_of_code or not is_program(f"{self._root}/{path}")

    def _edited_at(self, path: str) -> float:
        with suppress(OSError):
            return os.lstat(f"{self._root}/{path}").st_ctime
        # It was deleted, which changed its folder.
        return min(self._edited_at(os.path.dirname(path)), self._check.edited_at) if path else 0.0


def _is_source(path: str) -> bool:
    """No program is made from prose, or from a test that is not compiled."""
    return not (_PROSE.search(path) or (_TESTS.search(path) and _NOT_COMPILED.search(path)))


class _Command:
    def __init__(self, survey: Survey, job: Job, task: CommandTask) -> None:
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

    def scans(self, output: _Output) -> bool:
        """Whether it may open output without resting on it, as a linter or a build tool does."""
        if output.has_any(self._needed) or any(map(_scans, self._calls)):
            return True
        return any(_STARTS_A_BUILD.search(script_at(f"{self._root}/{file}")) for file in self._code)

    def names(self) -> set[str]:
        found = {path for call in self._calls for word in _read_by(call) for path in self._paths(call, word)}
        return found.difference([".", "*"])

    def overwrites(self) -> Iterator[str]:
        for call in self._calls:
            written = [word for option, word in pairwise(call.words) if option == "-o"]
            for word in written + (call.words[-1:] if _program(call) in COPIERS else []):
                yield from self._paths(call, word)

    def reached_by_code(self, output: _Output, check: OutputCheck) -> set[str]:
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
            sources = (file for file in self._project_files if _is_source(file) or file in files)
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
        return [*scripts, *filter(_TESTS.search, self._project_files if self._runs_tests else ())]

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


def _scans(call: ProgramCall) -> bool:
    """The tool may follow a launcher, as in `npx eslint` and `uv run python -m flake8`."""
    if _program(call) in ("grep", "cp", "diff"):
        return any(map(_RECURSIVE.fullmatch, call.words))
    return any(map(_SCANS.fullmatch, [_program(call), *call.words[1:5]]))


def _built_by(call: ProgramCall) -> str | None:
    """A glob of what `cargo test`, `./build.sh` or `npm run build` builds. A Makefile is read."""
    program, arguments = _program(call), call.words[1:]
    if not _ONLY_LOOKS.isdisjoint(arguments):
        return None
    verbs = [word for word in arguments if word not in ("run", "-m")][:1]
    if program == "cargo":
        profile = "debug" if {"--release", "-r"}.isdisjoint(arguments) else "release"
        return f"*target*/{profile}" if verbs and verbs[0] in ("build", "run", "test") else None
    names = [program, *(map(os.path.basename, verbs) if program not in _TAKES_PATHS else ())]
    builders = (name for name in names if name not in ("make", "go") and not name.startswith("-"))
    return "*" if any(map(_BUILDS.fullmatch, builders)) else None


def _read_by(call: ProgramCall) -> Iterator[str]:
    if _program(call) in _READS_NOTHING or call.words[:2] in (["gh", "pr"], ["gh", "issue"]):
        return
    for previous, word in pairwise(["", *call.prefix, *call.words]):
        is_passed_over = _PASSES_OVER.match(word) or (_PASSES_OVER.match(previous) and "=" not in previous)
        # A bare word may be a program on the PATH, a verb or a label.
        is_name = word is call.words[0] or previous in _BEFORE_A_NAME or _program(call) in _TAKES_NAMES
        if not is_passed_over and (not is_name or "/" in word or "$" in word):
            yield word
