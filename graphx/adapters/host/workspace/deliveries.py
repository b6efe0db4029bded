"""The files of the user's checkout that a command in a worktree could overwrite or delete by naming them."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from glob import glob
from itertools import pairwise

from graphx.adapters.host.scripts import Scripts
from graphx.adapters.host.workspace import calls
from graphx.adapters.host.workspace.pointing import pointed
from graphx.adapters.host.workspace.site_hook import is_within
from graphx.protocol.limits import HASHED_IGNORED_BYTES
from graphx.protocol.tasks import CommandTask
from graphx.protocol.workspace import Place

_OVERWRITTEN = re.compile(r"""(?<!>)>[|&]?[ \t]*((?:"[^"\n]*"|'[^'\n]*'|\\.|[^\s'"`;()<>|&\\])+)""")
_FULL_PATH = re.compile(r"""(?<![\w.}/])/[^\s'"`:;,=()<>|&]+""")
_REMOVERS = {"rm", "mv", "unlink", "shred", "truncate"}
_OUTPUT_OPTIONS = {"-o", "-O", "--output", "--out", "of"}


def at_risk(place: Place, task: CommandTask, directory: str, node: str) -> list[bytes]:
    """Files and folders, by their paths in the checkout. The checkout as a whole is the empty path."""
    # Most commands name none, and need not be pointed at the worktree twice.
    return _named(place, task, directory) and _named(place, pointed(place, task, directory, node), directory)


def _named(place: Place, task: CommandTask, directory: str) -> list[bytes]:
    try:
        paths = set(_targets(task, calls.followed(task, place.root, directory)))
        # A write follows a link, and a move replaces it.
        paths = {os.path.join(os.path.realpath(os.path.dirname(it)), os.path.basename(it)) for it in paths}
        found = {os.path.normpath(it) for it in paths if os.path.lexists(it)} | set(
            map(os.path.realpath, paths)
        )
    except ValueError:
        # It has a character that no command can start with.
        return []
    ours = (path for path in found if is_within(path, place.origin) and not is_within(path, place.root))
    return sorted(os.fsencode(path[len(place.origin) + 1 :]) for path in ours if os.path.lexists(path))


def _targets(task: CommandTask, scripts: Scripts) -> Iterator[str]:
    variables, folders = {**os.environ, **task.env}, {call.folder for call in scripts.calls}
    known = dict(variables)
    for call in scripts.calls:
        _, words, given = calls.resolved(call, variables)
        known |= given
        for word in _written_by(words, call.folder):
            yield from _matches(call.folder, word)
        # Any program may write to a file that it names, as `sed -i` does.
        for word in words[1:]:
            named = (os.path.join(call.folder, word), *_FULL_PATH.findall(word))
            yield from (path for path in named if _is_small_file(path))
    texts = [task.run if isinstance(task.run, str) else "\n".join(task.run), task.stdin or ""]
    texts += (task.env[name] for name in calls.script_variables(task))
    for text in (*texts, *map(calls.script_at, scripts.found)):
        for word in _redirected(text, known):
            yield from filter(os.path.isfile, (os.path.join(folder, word) for folder in folders))


def _redirected(text: str, variables: Mapping[str, str]) -> Iterator[str]:
    for word in _OVERWRITTEN.findall(text):
        with suppress(ValueError):
            yield calls.expanded(re.sub(r"\$\((\w+)\)", r"${\1}", "".join(shlex.split(word))), variables)


def _written_by(words: list[str], folder: str) -> Iterator[str]:
    """The files and folders, of any size, that a program is known to replace. They may be globs."""
    program, operands = calls.operands_of(words)
    if program in _REMOVERS:
        yield from operands[:-1] if program == "mv" else operands
    options = [*pairwise(words), *(word.partition("=")[::2] for word in words)]
    outputs = (value for option, value in options if option in _OUTPUT_OPTIONS)
    yield from (word for word in outputs if os.path.isfile(os.path.join(folder, word)))
    if program == "tee" and {"-a", "--append"}.isdisjoint(words):
        yield from operands
    if program not in calls.COPIERS or not operands:
        return
    into = [value for option, value in options if option in ("-t", "--target-directory") and value]
    # To rsync, `-t` is about times, and an option's value may follow the destination.
    is_rsync = program == "rsync"
    target = into[0] if into and not is_rsync else operands[-1]
    if is_rsync and not os.path.lexists(os.path.join(folder, target)):
        target = next((word for word in reversed(operands[1:]) if word.startswith("/")), target)
    if not os.path.isdir(os.path.join(folder, target)) or {"-T", "--no-target-directory"} & set(words):
        yield target
        return
    for source in (word for word in operands if word != target):
        name = os.path.basename(source if is_rsync else source.rstrip("/"))
        # What is only known when it runs may have any name.
        yield os.path.join(target, "" if re.search(r"[$`{]|^_?$", name) else name)


def _matches(folder: str, word: str) -> list[str]:
    path = os.path.join(folder, word)
    return [path, *glob(path)] if word else []


def _is_small_file(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) <= HASHED_IGNORED_BYTES
