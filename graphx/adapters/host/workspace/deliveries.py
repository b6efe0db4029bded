"""The files of the user's checkout that a node in a worktree could overwrite or delete by naming them.

Any program may write to what it names, so all of that is saved, unless it is known to leave that as it is.
"""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from glob import glob
from itertools import pairwise
from typing import NamedTuple

from graphx.adapters.host.scripts import SHELLS, Scripts
from graphx.adapters.host.workspace import calls, reading
from graphx.adapters.host.workspace.beyond import target_beyond
from graphx.adapters.host.workspace.disk import may
from graphx.adapters.host.workspace.ignored import IgnoredFiles, outside_tagged_caches
from graphx.adapters.host.workspace.pointing import pointed
from graphx.adapters.host.workspace.redirects import SEARCH_PATH
from graphx.adapters.host.workspace.site_hook import is_in_environment, is_within
from graphx.protocol.tasks import CommandTask, FunctionTask, Job
from graphx.protocol.values import texts_in
from graphx.protocol.workspace import Place

_OVERWRITTEN = re.compile(r""">[|&]?[ \t]*((?:"[^"\n]*"|'[^'\n]*'|\\.|[^\s'"`;()<>|&\\])+)""")
_FULL_PATH = r"""(?:(?<![\w.}/*])|(?<=-\w))(?:%s|/)[^\s'"`:;,=()<>|&]*"""
# From where a path is only known when the node runs.
_UNKNOWN_REST = re.compile(r"(?:[$`{%]|(?<![^/])_(?![^/.])).*", re.DOTALL)
_READ_OR_APPENDED = re.compile(r"""(?:(?<!<)<|>>)[ \t]*["']?/[^\s'"`;()<>|&]*""")
_SUBSTITUTES = re.compile(r"[$<]\(|`")
_PASSES_ON = re.compile(rf"{_SUBSTITUTES.pattern}|\b(?:xargs|read|parallel)\b|(?:[)}}]|\bdone|\bfi)\s*[|>]")
# With such an argument a copier does more than put each source into the destination under its own name.
_LANDS_ELSEWHERE = re.compile(
    r"--(?:remove-|parents|relative|files-from|backup|link|symbolic)|-[a-zA-Z]*[bls]|[^/]*:[^/]*$"
)
_REMOVERS = {"rm", "mv", "unlink", "shred", "truncate"}
_OUTPUT_OPTIONS = {"-o", "-O", "--output", "--out", "of"}
NARROWER = (
    "name a narrower path, or make a folder that is only read read-only with `chmod -R a-w`, "
    "or put a file named CACHEDIR.TAG in one that you can afford to lose"
)


class AtRisk(NamedTuple):
    """Files and folders, by their paths from the checkout. The checkout as a whole is the empty path."""

    replaced: list[bytes]
    named: list[bytes]

    def files(self, root: bytes, files_at: Callable[[list[bytes]], IgnoredFiles]) -> IgnoredFiles:
        """Of what is only named, neither a tagged cache nor a read-only folder is in danger."""
        named = outside_tagged_caches(files_at(self.named))
        return files_at(self.replaced) | {
            path: status
            for path, status in named.items()
            if any(may(os.W_OK, root + b"/" + each) for each in (path, os.path.dirname(path)))
        }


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
    """The full paths that it is known to replace, and the others that it names and may destroy."""
    variables, folders = {**os.environ, **task.env}, {call.folder for call in scripts.calls}
    texts = [task.run if isinstance(task.run, str) else "\n".join(task.run), task.stdin or ""]
    # The variables that it inherits are the user's own affair, though a worktree may have rewritten them.
    own = (name for name in task.env if not (SEARCH_PATH.fullmatch(name) or name.startswith("GRAPHX_")))
    texts += (task.env[name] for name in own if name not in os.environ or name in calls.script_variables(task))
    texts += map(calls.script_at, scripts.found)
    known, replaced, named, spared = dict(variables), list[str](), list[str](), list[str]()
    whole, is_plain = "\n".join(texts), bool(scripts.calls)
    for call in scripts.calls:
        _, words, given = calls.resolved(call, variables)
        known |= given
        replaced += (path for word in _written_by(words, call.folder) for path in _matches(call.folder, word))
        if not _is_plain(words, whole):
            sources, is_plain = reading.sources_of(words), False
            others = [word for word in words[1:] if word not in sources]
            named += _named_in(place, others if sources else [".", *others], [call.folder])
            spared += sources
        elif not _hands_on(words, whole) and calls.operands_of(words)[0] not in SHELLS:
            spared += words[1:]
    for word in (word for text in texts for word in _redirected(text, known)):
        replaced += filter(os.path.isfile, (os.path.join(it, word) for it in folders))
        if _UNKNOWN_REST.search(word):
            named += _named_in(place, [word], folders)
            is_plain = False
    if not is_plain or _writes_out_of_sight(scripts, whole):
        # Whatever is not accounted for may reach the program that is not known.
        rest = _READ_OR_APPENDED.sub("", "\0".join(calls.expanded(text, known) for text in texts))
        for word in filter(None, spared):
            rest = re.sub(rf"""(?<![^\s'"]){re.escape(word)}(?![^\s'"\0;|&)])""", "", rest, count=1)
        named += _named_in(place, rest.split("\0"), folders)
        for call in scripts.calls:
            if _hands_on(words := calls.resolved(call, variables)[1], whole):
                named += _named_in(place, words[1:], [call.folder])
    return replaced, named


def _is_plain(words: list[str], script: str) -> bool:
    """Whether it destroys nothing but what `_written_by` gives. What a shell runs is judged on its own."""
    program = calls.operands_of(words)[0]
    if reading.only_reads(words) or (program in SHELLS and words[1:2] == ["-c"] and len(words) == 3):
        return True
    is_spelled_out = not (_SUBSTITUTES.search(script) or any(map(_UNKNOWN_REST.search, words)))
    is_copier = program in calls.COPIERS and not any(map(_LANDS_ELSEWHERE.match, words))
    is_copier = is_copier and not (program == "rsync" and any(re.match(r"-[a-zA-Z]*R", it) for it in words))
    return is_spelled_out and (is_copier or program in _REMOVERS or program == "tee")


def _writes_out_of_sight(scripts: Scripts, script: str) -> bool:
    """Whether it writes where a new link, a change of folder or a variable with two values may lead."""
    moves = [call.words for call in scripts.calls if call.words[:1] in (["cd"], ["pushd"], ["ln"])]
    is_followed = len(moves) < 2 and all(words[0] == "cd" and "$" not in words[-1] for words in moves)
    assigned = re.findall(r"(?<![^\s;&|(])(\w+)=", script)
    if is_followed and len(assigned) == len(set(assigned)):
        return False
    redirects = (word for word in _redirected(script, {}) if not word.startswith("/"))
    return any(redirects) or not all(reading.only_reads(call.words) for call in scripts.calls)


def _hands_on(words: list[str], script: str) -> bool:
    """Whether another program may learn from it where the files are, as in `ls DIR/* | xargs rm`."""
    program = calls.operands_of(words)[0]
    if program in reading.PRINTERS or not reading.only_reads(words):
        return False
    # Names that are kept in a file may be acted on later.
    sinks = r"(?:\|(?!\|)|>(?!&| */dev/null))" if program in reading.LISTERS else r"\|(?!\|)"
    is_piped = re.search(rf"{re.escape(program)}\b(?:[^;&|\n]|(?<=>)&|(?<=\\)\n)*{sinks}", script)
    return program in reading.LINKERS or bool(is_piped or _PASSES_ON.search(script))


def _named_in(place: Place, texts: Iterable[str], folders: Iterable[str]) -> Iterator[str]:
    """What each text names as a whole, or by a full path in it. An unknown part stands for anything."""
    full_path = re.compile(_FULL_PATH % re.escape(place.origin))
    words = {word for text in texts for word in (text, text.partition("=")[2], *full_path.findall(text))}
    for word in words:
        for path in {os.path.join(folder, word) for folder in folders if word and "\0" not in word}:
            if os.path.lexists(path):
                yield path
            elif "\n" not in word:
                known = os.path.join(path.removesuffix(word), _UNKNOWN_REST.sub("*", word))
                # Nothing but a checkout is worth searching with a glob.
                is_ours = any(is_within(os.path.realpath(known), root) for root in (place.origin, place.root))
                if is_ours or is_within(known, place.origin):
                    yield from glob(known, include_hidden=known != path)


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
