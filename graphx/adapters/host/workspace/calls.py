"""What a command in a worktree would run, read from its text and its scripts without running it."""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from itertools import pairwise, takewhile

from graphx.adapters.host.scripts import SHELLS, ProgramCall, Scripts
from graphx.adapters.host.workspace.rules import CACHES
from graphx.adapters.host.workspace.twins import Twins, text_of
from graphx.protocol.tasks import CommandTask

_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?([-+=])([^{}]*))?\}|(?<![^\s=:])~(?=/)")
# `eval "$X"`, `sh -c "$X"` or plain `$X`.
_RUNS_A_VARIABLE = re.compile(r"""(?:\beval|\s-[a-z]*c|^|[;&|])\s*["']?\$\{?[A-Za-z_]\w*(?![\w}"]*/)""", re.M)
_HOME = re.compile(r"\$HOME\b|\$\{HOME\}|(?<![^\s=:])~(?=/)|(?<=\bcd )~(?![^\s;&|)])")
_BARE_CD = re.compile(r"(?:^|(?<=[;&|(]))\s*cd(?=[ \t]*(?:[;&|)]|$))", re.M)
# What pip takes for a project on disk: `-e`, `.`, `.[dev]` or a wheel.
_LOCAL_PROJECT = re.compile(r"^(?:-e|--editable|\.|\S*\.whl$)", re.M)
# Programs in these places are not the user's own scripts.
_INSTALLED = re.compile(r"^/(?:usr|s?bin|opt|nix)/|/(?:shims|node_modules|\.pyenv)/")
_PYTHON = re.compile(r"(?:python|pypy)[\d.]*t?")
COPIERS = {"cp", "mv", "rsync", "scp", "install"}
_COMPARERS = {"diff", "cmp", "cp", "rsync"}
_TRANSFERS = {"push", "pull", "fetch"}
_LARGEST_SCRIPT = 1024 * 1024


class _OnDisk(Collection[str]):
    """Any file, by its full path. Only those of the worktree are listed."""

    def __init__(self, root: str) -> None:
        self._root = root

    def __contains__(self, path: object) -> bool:
        return os.path.isfile(str(path))

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __len__(self) -> int:
        return len(self._listed)

    @cached_property
    def _listed(self) -> list[str]:
        found: list[str] = []
        for folder, folders, names in os.walk(self._root):
            folders[:] = [name for name in folders if name != ".git" and os.fsencode(name) not in CACHES]
            found += (f"{folder}/{name}" for name in names)
        return found


def script_at(path: str) -> str:
    is_small = os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_SCRIPT
    return text_of(path) if is_small else ""


def followed(task: CommandTask, root: str, directory: str) -> Scripts:
    variables = {**os.environ, **task.env}

    def with_home(text: str) -> str:
        return _HOME.sub(lambda match: variables.get("HOME", match[0]), _BARE_CD.sub(r"\g<0> ~", text))

    def on_path(program: str) -> str | None:
        path = shutil.which(program, path=variables.get("PATH"))
        return None if not path or _INSTALLED.search(path.removeprefix(root)) else path

    scripts = Scripts(
        _OnDisk(root), lambda path: with_home(script_at(path)), every_script=True, on_path=on_path
    )
    texts = [_script_of(task), *(task.env[name] for name in script_variables(task))]
    for text in [*texts, task.stdin or ""] if runs_its_input(task) else texts:
        scripts.follow(with_home(text), os.path.normpath(os.path.join(directory, task.cwd or "")))
    return scripts


def runs_its_input(task: CommandTask) -> bool:
    program, *options = (task.run.split() if isinstance(task.run, str) else task.run) or [""]
    return os.path.basename(program) in SHELLS and all(each.startswith("-") for each in options)


def script_variables(task: CommandTask) -> list[str]:
    """The node's variables whose values its script may run as commands."""
    texts, found = [task.run if isinstance(task.run, str) else "\n".join(task.run)], list[str]()
    for text in texts:
        if _RUNS_A_VARIABLE.search(text):
            named = (match[1] or match[2] for match in _VARIABLE.finditer(text))
            for name in dict.fromkeys(named):
                if name in task.env and name not in found and not re.fullmatch(r"/\S*", task.env[name]):
                    found.append(name)
                    texts.append(task.env[name])
    return found


def _script_of(task: CommandTask) -> str:
    return task.run if isinstance(task.run, str) else shlex.join(task.run)


def expanded(text: str, variables: Mapping[str, str]) -> str:
    """A variable that is not known stays as it is written."""

    def value_of(match: re.Match[str]) -> str:
        value = variables.get(match[1] or match[2] or "HOME")
        if match[3]:
            otherwise = expanded(match[4], variables)
            return (otherwise if value else "") if match[3] == "+" else value or otherwise
        return match[0] if value is None else value

    return _VARIABLE.sub(value_of, text)


def resolved(call: ProgramCall, inherited: Mapping[str, str]) -> tuple[list[str], list[str], dict[str, str]]:
    """Its prefix and its words with their variables written out, and the environment of its program."""
    known = {**inherited, "PWD": call.folder}
    given = dict(known)
    for name, value in call.settings:
        if value is not None:
            known[name] = given[name] = expanded(value, known)
        elif name:
            given.pop(name, None)
        else:
            given.clear()
    prefix, words = ([expanded(word, known) for word in part] for part in (call.prefix, call.words))
    return prefix, words, given


def is_prose(previous: str, word: str) -> bool:
    """Whether an argument is a message or the like, in which a path is only mentioned."""
    return bool(re.search(r"\s", word)) and not re.match(r"[-/]|\w+=", word) and previous not in ("-c", "-e")


def destinations(words: list[str]) -> set[str]:
    """The arguments that say where to deliver something."""
    program, operands = operands_of(words)
    if program == "tee" or (program == "git" and not _TRANSFERS.isdisjoint(operands)):
        return set(operands)
    return set(operands[-1:] if program in COPIERS else [])


def installs_project(words: list[str], folder: str) -> bool:
    """Whether it installs a Python project from its files, as `pip install -e .` does."""
    names = [os.path.basename(word) for word in words]
    if "setup.py" in names:
        return not {"develop", "install"}.isdisjoint(words)
    if "install" not in words or not any(re.fullmatch(r"pip[\d.]*", name) for name in names):
        return False
    return any(
        _LOCAL_PROJECT.search(script_at(path) if before in ("-r", "--requirement") else word)
        or os.path.isfile(f"{path}/pyproject.toml")
        or os.path.isfile(f"{path}/setup.py")
        for before, word in pairwise(words[words.index("install") :])
        if (path := os.path.join(folder, word.partition("[")[0]))
    )


def install_target(prefix: list[str], words: list[str], folder: str, variables: Mapping[str, str]) -> str:
    """The Python or the venv that an installer is told to use, if that is not its own."""
    told = re.search(r"\0(?:--python[\0=]|-p\0)([^\0]+)", "\0".join(words))
    is_uv = "uv" in map(os.path.basename, [*prefix, *words[:1]])
    target = told[1] if told else variables.get("VIRTUAL_ENV", "") if is_uv else ""
    return target and os.path.join(folder, target)


def beside_their_twins(words: list[str], folder: str, twins: Twins) -> set[str]:
    """The paths that are compared with their twins or copied over them. They can only mean the checkout."""
    program, operands = operands_of(words)
    operands = [word for word in operands if program in _COMPARERS and "\0" not in word]
    located = {word: os.path.realpath(os.path.join(folder, word)) for word in operands}
    twin = {word: f"{twins.root}{twins.inner(path)}" for word, path in located.items()}
    return {word for word, path in located.items() if twin[word] != path and twin[word] in located.values()}


def operands_of(words: list[str]) -> tuple[str, list[str]]:
    return os.path.basename("".join(words[:1])), [word for word in words[1:] if not word.startswith("-")]


def python_of(words: list[str], folder: str, search_path: str, depth: int = 2) -> list[str]:
    """The Python that a program is or starts, with the options that isolate it. Empty for any other."""
    if not words or not depth:
        return []
    folders = os.pathsep.join(os.path.join(folder, each) for each in search_path.split(os.pathsep))
    path = shutil.which(os.path.join(folder, words[0]) if "/" in words[0] else words[0], path=folders)
    if not path:
        return []
    if _PYTHON.fullmatch(os.path.basename(path)):
        return [path, *_isolating(words[1:])]
    if os.path.dirname(path).endswith("/shims"):
        return python_of([os.path.dirname(path) + "/python"], folder, search_path)
    # An installer writes the second form where the path of the Python is long.
    line = re.match(r"#!/bin/sh\n'''exec' (.*)|#!(?:\S*/env +(?:-S *)?)?(.*)", script_at(path))
    started = re.sub("['\"]", "", line[1] or line[2]).split() if line else []
    return python_of(started, folder, search_path, depth - 1)


def _isolating(arguments: list[str]) -> Iterator[str]:
    pairs = takewhile(lambda pair: pair[1][:1] == "-" or pair[0] in ("-W", "-X"), pairwise(["", *arguments]))
    for _, word in pairs:
        letters, *rest = re.split("([cmWX])", word, maxsplit=1)
        if re.fullmatch(r"-\w+", letters):
            yield from (f"-{letter}" for letter in letters if letter in "IEsS")
        if rest[:1] in (["c"], ["m"]) and not word.startswith("--"):
            return
