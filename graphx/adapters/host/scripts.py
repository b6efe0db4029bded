"""The files that a command runs, followed through make, npm and just targets and through shell scripts."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any, NamedTuple

from graphx.protocol.shell import SimpleCommand, simple_commands

SHELLS = {"sh", "bash", "dash", "zsh", "ksh", ".", "source"}
_INTERPRETER = re.compile(
    r"(?:python|pypy)[\d.]*|node|tsx|ts-node|deno|ruby|perl|php|lua|awk|Rscript|pwsh|tclsh"
)
# These run the rest of their line.
_WRAPPERS = {
    "env", "exec", "command", "timeout", "nice", "nohup", "sudo", "xvfb-run", "cross-env", "npx", "bunx", "uv",
    "uvx", "poetry", "pipenv", "pdm", "hatch", "bundle", "nyc", "c8", "run",
}  # fmt: skip
# What these do to the environment lasts for the rest of their script.
_SETTERS, _SOURCERS = (["export"], ["unset"]), (["."], ["source"])
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all"}
_RULE_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "gmake": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
}
_CONFIG_OPTIONS = ("-c", "-f", "--file", "--justfile", "--config", "--config-file", "--rcfile", "--require")
_RUNNERS = {"pytest", "unittest", "nose2", "tox", "nox", "mypy", "ruff", "flake8", "pylint", "coverage"}
_LOOKS_LIKE_TOOL = re.compile(
    r"test|check|lint|verif|valid|assert|gate|(?:^|/)\.?(?:ci|scripts?|tools|hack)[/.]"
)
_VARIABLE = re.compile(r"^(?:export +)?(\w+) *(?::{0,2}|[?+])= *(.*)", re.MULTILINE)
_REFERENCE = re.compile(r"(?<!\$)\$[({](\w+)[)}]|\{\{ *(\w+) *\}\}")
_RULE = re.compile(r"^@?([^\s#:=][^:=\n]*)::?(?!=)([^;\n]*);?(.*(?:\n(?:[ \t#].*|(?=\n)))*)", re.MULTILINE)
_INCLUDE = re.compile(r"^(?:-?include|import\??) +(.+)", re.MULTILINE)
_LEADING_VARIABLE = re.compile(r"^\$(?:\{\w+\}|\w+|\(.*\))/")
_EXPORT = re.compile(r"^(?:export +(\w+)|(\w*PATH)) *(?::{0,2}|\?)= *(.*)", re.MULTILINE)
_NESTING = 32

# A variable and its value as written. No value unsets it, and no name unsets them all, as `env -i` does.
type Setting = tuple[str, str | None]

# The scripts that npm runs for a verb, besides its `pre` and `post`.
_HOOKS_OF = {"pack": ("prepare",), "publish": ("prepublishOnly", "prepack", "prepare")}


class ProgramCall(NamedTuple):
    """One simple command that would run."""

    # The file that has it, or "" for the text that was followed first.
    source: str
    folder: str
    # The program and its arguments, and the assignments and wrappers before them.
    words: list[str]
    prefix: list[str]
    # All that changed its environment, in order.
    settings: tuple[Setting, ...]


class Scripts:
    """Follows commands through `files`, whose text `read` gives. Paths are from the top of the workspace.

    Unless `every_script` is set, a script is followed only if it is likely to be part of a check.
    `on_path` finds the script that a bare name runs.
    """

    def __init__(
        self,
        files: Collection[str],
        read: Callable[[str], str],
        *,
        every_script: bool = False,
        on_path: Callable[[str], str | None] = lambda _: None,
    ) -> None:
        self._files, self._read, self._every_script = files, read, every_script
        self._on_path = on_path
        self._followed: set[tuple[str, str, frozenset[Setting]]] = set()
        self._depth = 0
        self._source = ""
        self._settings: tuple[Setting, ...] = ()
        self.calls: list[ProgramCall] = []
        # The scripts in other languages, which are not followed.
        self.unread: set[str] = set()
        self.found: set[str] = set()
        # Files that would take the place of a script or a test runner if they were added.
        self.shadows: set[str] = set()
        self.programs: set[str] = set()
        # What the rule files can make from other files, and what the targets that run need. A rule file that
        # cannot be read may need anything.
        self.targets: set[str] = set()
        self.prerequisites: set[str] = set()

    def follow(self, script: str, folder: str, *, direct: bool = True) -> None:
        """What a gate or a target runs is `direct`. What a shell script runs may be the program under test."""
        isolation = frozenset(each for each in self._settings if each[0] in ("", "PYTHONPATH"))
        if (script, folder, isolation) in self._followed or self._depth > _NESTING:
            return
        self._followed.add((script, folder, isolation))
        self._depth += 1
        for command in simple_commands(script):
            source, before = self._source, self._settings
            prefix, words = _unwrapped(command)
            self._settings += tuple(_settings_in(prefix + words if words[:1] in _SETTERS else prefix))
            self.calls.append(ProgramCall(source, folder, words, prefix, self._settings))
            if command.words[:1] == ["cd"]:
                inner = _path(folder, command.words[-1])
                folder = folder if "$" in inner else inner
            else:
                self._command(words, folder, direct and not command.is_judged)
            self._source = source
            if words[:1] in _SOURCERS and words[-1].endswith("bin/activate"):
                self._settings = (*before, ("PATH", posixpath.dirname(words[-1]) + ":$PATH"))
            elif command.words and words[:1] not in _SOURCERS + _SETTERS:
                self._settings = before
        self._depth -= 1

    def _command(self, words: list[str], folder: str, direct: bool) -> None:
        if not words:
            return
        program, arguments = posixpath.basename(words[0]), words[1:]
        self.programs.add(program)
        operands = [word for word in arguments if not word.startswith("-")]
        if program in _RULE_FILES:
            self._rules(program, arguments, folder)
        elif program in _PACKAGE_MANAGERS:
            self._package(arguments, folder, direct)
        elif program in SHELLS and any(re.fullmatch(r"-[a-z]*c", word) for word in arguments):
            for operand in operands:
                self.follow(operand, folder, direct=direct)
        elif _INTERPRETER.fullmatch(program) and (module := _value(arguments, "-m")):
            self._module(module, folder)
        elif program in SHELLS or _INTERPRETER.fullmatch(program):
            named = [word for word in operands if _path(folder, word) in self._files or "$" in word]
            # With these, the file is only parsed.
            if named and {"-n", "--check"}.isdisjoint(arguments[: arguments.index(named[0])]):
                self._script(named[0], folder, direct, is_shell=program in SHELLS)
        elif script := words[0] if "/" in words[0] else self._on_path(program):
            self._script(script, folder, direct)
        if program not in SHELLS | {"test", "[", "grep", "wc", "rm", "cc", "gcc", "clang", "g++"}:
            self.found.update(_path(folder, name) for name in _values(arguments, *_CONFIG_OPTIONS))

    def _script(self, name: str, folder: str, direct: bool, *, is_shell: bool = False) -> None:
        paths = [_path(folder, name)]
        if "$" in name:
            # As in "$ROOT/scripts/check.sh". The folder is unknown, so any file that ends so will do.
            ending = "/" + _LEADING_VARIABLE.sub("", name).lstrip("./")
            paths = [path for path in self._files if f"/{path}".endswith(ending)]
        for path in paths:
            is_wanted = direct or self._every_script or _LOOKS_LIKE_TOOL.search(path.removeprefix(folder))
            if is_wanted and path in self._files:
                self.found.add(path)
                text = self._read(path)
                if is_shell or path.endswith(".sh") or re.match(r"#!.*\b(?:ba|da|z|k)?sh\b", text):
                    self._source = path
                    self.follow(text, folder, direct=False)
                else:
                    self.unread.add(path)

    def _module(self, module: str, folder: str) -> None:
        stem = module.replace(".", "/")
        names = [f"{stem}.py", f"{stem}/__main__.py", f"{stem}/__init__.py"]
        self.programs.add(module)
        if module in _RUNNERS:
            self.shadows.update(_path(folder, name) for name in names)
        for name in names:
            self._script(name, folder, direct=False)

    def _package(self, arguments: list[str], folder: str, direct: bool) -> None:
        folder = _path(
            folder, _value(arguments, "--prefix", "--cwd", "--dir", "-C", "--workspace", "-w") or "."
        )
        while (manifest := _path(folder, "package.json")) not in self._files and folder.strip("./"):
            folder = posixpath.dirname(folder)
        try:
            package: Any = json.loads(self._read(manifest)) if manifest in self._files else {}
            scripts = {str(name): str(script) for name, script in package["scripts"].items()}
        except ValueError, LookupError, TypeError, AttributeError:
            scripts = {}
        wanted = ["test" if word == "t" else word for word in arguments]
        if "--ignore-scripts" not in arguments:
            wanted += [hook for word in arguments for hook in _HOOKS_OF.get(word, ())]
        for name, script in scripts.items():
            if any(fnmatchcase(name, hook + word) for word in wanted for hook in ("", "pre", "post")):
                self._source, settings = manifest, self._settings
                self.follow(script, folder)
                self._settings = settings
        # As in `npm exec` and `bun check.ts`.
        for word in arguments:
            self._script(word, folder, direct)

    def _rules(self, program: str, arguments: list[str], folder: str) -> None:
        folder = _path(folder, _value(arguments, "-C", "--directory") or ".")
        named = _value(arguments, "-f", "--file", "--justfile")
        candidates = [_path(folder, name) for name in ([named] if named else _RULE_FILES[program])]
        path = next((each for each in candidates if each in self._files), None)
        if path is None:
            self.prerequisites.add("*")
            return
        self.shadows.update(candidates)
        text = _expanded("\n".join(self._with_includes(path, folder, set())))
        rules = [(found[1].split(), found[2].split(), found[3]) for found in _RULE.finditer(text)]
        names = [name for targets, _, _ in rules for name in targets if not name.startswith(".")]
        wanted = [word for word in arguments if word in names] or names[:1]
        made = (targets for targets, needs, _ in rules if needs[:1] not in ([], ["|"]))
        self.targets.update(name for targets in made for name in targets)
        self._source = path
        for exported, inherited, value in _EXPORT.findall(text):
            self.follow("export " + shlex.quote(f"{exported or inherited}={value.strip()}"), folder)
        settings = self._settings
        for target in wanted:
            for targets, prerequisites, recipe in rules:
                if any(fnmatchcase(target, each.replace("%", "*")) for each in targets):
                    wanted += [each for each in prerequisites if each not in wanted]
                    self.prerequisites.update(
                        _path(folder, each) for each in [target, *prerequisites] if prerequisites
                    )
                    first = prerequisites[0] if prerequisites else ""
                    for line in recipe.replace("$<", first).replace("$$", "$").split("\n"):
                        self.follow(line.strip().lstrip("@+-"), folder)
                        self._settings = settings

    def _with_includes(self, path: str, folder: str, seen: set[str]) -> Iterator[str]:
        if path in self._files and path not in seen:
            seen.add(path)
            self.found.add(path)
            yield (text := re.sub(r"\\\n\s*", " ", self._read(path)))
            for name in " ".join(_INCLUDE.findall(text)).split():
                yield from self._with_includes(_path(folder, name.strip("'\"")), folder, seen)


def _expanded(text: str) -> str:
    """A Makefile or a justfile with its plain variables written out, three levels deep."""
    values = {"MAKE": "make", "CURDIR": ".", "SHELL": "sh", "PYTHON": "python"}
    values |= {name: value.strip("'\" ")[:500] for name, value in _VARIABLE.findall(text)}

    def value_of(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        # One that is not set here, or that adds to itself, comes from the environment.
        return values[name] if name in values and found[0] not in values[name] else f"${{{name}}}"

    for _ in range(3):
        text = _REFERENCE.sub(value_of, text)
    return text


def _unwrapped(command: SimpleCommand) -> tuple[list[str], list[str]]:
    """The words before a command's program, and the rest."""
    words, at = command.words, 0
    while at < len(words) and (
        words[at].removeprefix("/usr/bin/") in _WRAPPERS or re.match(r"-|\d+\w?$|\w+=", words[at])
    ):
        at += 2 if words[at] == "-u" else 1
    return command.assignments + words[:at], words[at:]


def _settings_in(words: list[str]) -> Iterator[Setting]:
    for previous, word in pairwise(["", *words]):
        if previous == "-u" or "unset" in words[:1] or word.startswith("--unset="):
            yield word.removeprefix("--unset="), None
        elif word in ("-i", "-", "--ignore-environment") and previous.endswith("env"):
            yield "", None
        elif assignment := re.fullmatch(r"(\w+)=(.*)", word, re.DOTALL):
            yield assignment[1], assignment[2]


def _values(arguments: list[str], *options: str) -> Iterator[str]:
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        option, equals, value = word.partition("=")
        if option in options:
            yield value if equals else following


def _value(arguments: list[str], *options: str) -> str | None:
    return next(_values(arguments, *options), None)


def _path(folder: str, name: str) -> str:
    path = posixpath.normpath(posixpath.join(folder, name))
    return "" if path == "." else path
