"""The files of the user's checkout that a node in a worktree could overwrite or delete by naming them.

Any program may write to what it names, so all of that is saved. Most only read it, so that is bounded.
Only what a program is known to replace is saved whatever its size.
"""

import os
import re
import shlex
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from glob import glob
from itertools import pairwise
from typing import NamedTuple

from graphx.adapters.host.scripts import Scripts
from graphx.adapters.host.workspace import calls
from graphx.adapters.host.workspace.beyond import target_beyond
from graphx.adapters.host.workspace.ignored import IgnoredFiles
from graphx.adapters.host.workspace.pointing import pointed
from graphx.adapters.host.workspace.redirects import SEARCH_PATH
from graphx.adapters.host.workspace.site_hook import is_in_environment, is_within
from graphx.protocol.limits import NAMED_BYTES, NAMED_FILES
from graphx.protocol.tasks import CommandTask, FunctionTask, Job
from graphx.protocol.values import texts_in
from graphx.protocol.workspace import Place

_OVERWRITTEN = re.compile(r""">[|&]?[ \t]*((?:"[^"\n]*"|'[^'\n]*'|\\.|[^\s'"`;()<>|&\\])+)""")
_FULL_PATH = r"""(?:(?<![\w.}/*])|(?<=-\w))(?:%s|/)[^\s'"`:;,=()<>|&]*"""
# From the first name in a path that is only known when the node runs.
_UNKNOWN_REST = re.compile(r"(?<![^/])(?:[^/]*[$`{%]|_(?![^/.])).*", re.DOTALL)
_REMOVERS = {"rm", "mv", "unlink", "shred", "truncate"}
_OUTPUT_OPTIONS = {"-o", "-O", "--output", "--out", "of"}


class AtRisk(NamedTuple):
    """Files and folders, by their paths from the checkout. The checkout as a whole is the empty path."""

    replaced: list[bytes]
    named: list[bytes]

    def split(self, files_at: Callable[[list[bytes]], IgnoredFiles]) -> tuple[IgnoredFiles, IgnoredFiles]:
        """The files to save, and those that do not fit. Files named one by one go first, then the smallest."""
        saved, unsaved, direct = files_at(self.replaced), dict[bytes, os.stat_result](), set(self.named)
        others = [each for each in files_at(self.named).items() if each[0] not in saved]
        others.sort(key=lambda each: (each[0] not in direct, each[1].st_size))
        room, count = NAMED_BYTES, NAMED_FILES
        for path, status in others:
            if count and status.st_size <= room:
                saved[path], room, count = status, room - status.st_size, count - 1
            elif not stat.S_ISDIR(status.st_mode):
                unsaved[path] = status
        return saved, unsaved


def at_risk(job: Job) -> AtRisk:
    place, task = job.place, job.task
    if isinstance(task, FunctionTask):
        return AtRisk([], _in_checkout(place, _named_in(place, texts_in(task.arguments), [job.directory])))
    assert isinstance(task, CommandTask)
    found = _of_command(place, task, job.directory)
    # Most commands name none, and need not be pointed at the worktree twice.
    if not any(found):
        return found
    return _of_command(place, pointed(place, task, job.directory, job.path), job.directory)


def _of_command(place: Place, task: CommandTask, directory: str) -> AtRisk:
    # It may have a character that no command can start with.
    with suppress(ValueError):
        replaced, named = _targets(place, task, calls.followed(task, place.root, directory))
        return AtRisk(_in_checkout(place, replaced), _in_checkout(place, named))
    return AtRisk([], [])


def _in_checkout(place: Place, paths: Iterable[str]) -> list[bytes]:
    """Those of these full paths that lead into the checkout, or out of a checkout through a link."""
    found: set[str] = set()
    for path in filter(os.path.lexists, set(paths)):
        # A write follows a link, and a move replaces it.
        folder, name = os.path.split(path)
        real, link = os.path.realpath(path), os.path.normpath(os.path.join(os.path.realpath(folder), name))
        ours = (it for it in (real, link) if is_within(it, place.origin) and not is_within(it, place.root))
        found.update(it[len(place.origin) + 1 :] for it in ours if os.path.lexists(it))
        if _leaves_by_link(place, os.path.normpath(path), real) and (
            beyond := target_beyond(os.fsencode(place.origin), os.fsencode(real))
        ):
            found.add(os.fsdecode(beyond))
    return sorted(map(os.fsencode, found))


def _leaves_by_link(place: Place, path: str, real: str) -> bool:
    """A venv's link to its Python does not count."""
    roots = (root for root in (place.root, place.origin) if is_within(path, root))
    return not is_within(real, place.root) and any(not is_in_environment(path, root) for root in roots)


def _targets(place: Place, task: CommandTask, scripts: Scripts) -> tuple[list[str], list[str]]:
    """The full paths that it is known to replace, and all that it names."""
    variables, folders = {**os.environ, **task.env}, {call.folder for call in scripts.calls}
    known, replaced, named = dict(variables), list[str](), list[str]()
    for call in scripts.calls:
        _, words, given = calls.resolved(call, variables)
        known |= given
        replaced += (path for word in _written_by(words, call.folder) for path in _matches(call.folder, word))
        named += _named_in(place, [".", *words[1:]], [call.folder])
    texts = [task.run if isinstance(task.run, str) else "\n".join(task.run), task.stdin or ""]
    # The variables that it inherits are the user's own affair, though a worktree may have rewritten them.
    own = (name for name in task.env if not (SEARCH_PATH.fullmatch(name) or name.startswith("GRAPHX_")))
    texts += (task.env[name] for name in own if name not in os.environ or name in calls.script_variables(task))
    for text in (*texts, *map(calls.script_at, scripts.found)):
        words = list(_redirected(text, known))
        replaced += filter(os.path.isfile, (os.path.join(it, word) for it in folders for word in words))
        named += _named_in(place, [calls.expanded(text, known), *words], folders)
    return replaced, named


def _named_in(place: Place, texts: Iterable[str], folders: Iterable[str]) -> Iterator[str]:
    """What each text names as a whole, or by a full path in it. A partly unknown path names its folder."""
    full_path = re.compile(_FULL_PATH % re.escape(place.origin))
    words = {word for text in texts for word in (text, text.partition("=")[2], *full_path.findall(text))}
    for word in words:
        for path in {os.path.join(folder, word) for folder in folders if word and "\0" not in word}:
            if os.path.lexists(path):
                yield path
            elif "\n" not in word:
                known = os.path.join(path.removesuffix(word), _UNKNOWN_REST.sub("", word))
                # Nothing but a checkout is worth searching with a glob.
                is_ours = any(is_within(os.path.realpath(known), root) for root in (place.origin, place.root))
                yield from glob(known) if is_ours or is_within(known, place.origin) else ()


def _redirected(text: str, variables: Mapping[str, str]) -> Iterator[str]:
    for word in _OVERWRITTEN.findall(text.replace(">>", " ")):
        with suppress(ValueError):
            yield calls.expanded(re.sub(r"\$\((\w+)\)", r"${\1}", "".join(shlex.split(word))), variables)


def _written_by(words: list[str], folder: str) -> Iterator[str]:
    """The files and folders, of any size, that a program is known to replace. They may be globs."""
    program, operands = calls.operands_of(words)
    edits_in_place = program in ("sed", "perl") and any(re.match(r"-\w?i|--in-place", word) for word in words)
    if program in _REMOVERS or edits_in_place or (program == "find" and "-delete" in words):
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
