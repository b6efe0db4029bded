"""Gitignore patterns, matched one directory entry at a time as git matches them.

A general matcher also lets a pattern match everything below a directory. In a walk that gives other answers
than git's after a negation, and a wrong answer here either loses a file or snapshots a secret.
"""

import re
from functools import lru_cache
from itertools import groupby

_CLASSES = {
    b"alnum": rb"a-zA-Z0-9",
    b"alpha": rb"a-zA-Z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9a-fA-F",
}
_NEVER = rb"(?!)"
_LINE = rb"(?s)(?:\\.|[^ ]| +(?=[^ ]))*"
_TOKEN = rb"(?s)\\.|\*+|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]\\])*+\]|."
_MEMBER = rb"(?s)\[:(\w+):\]|\\?(.)(?:-\\?(.))?"


def _bracket(inside: bytes) -> bytes:
    negated = inside[:1] in (b"!", b"^")
    members = b""
    for name, first, last in re.findall(_MEMBER, inside[negated:]):
        if name and name not in _CLASSES:
            return _NEVER
        members += _CLASSES[name] if name else re.escape(first) + b"-" + re.escape(max(first, last))
    return b"(?!/)[" + b"^" * negated + members + b"]"


def _segment(tokens: list[bytes]) -> bytes:
    """One name. Each star but the last takes its first fit for good, which rules out runaway backtracking."""
    runs = [b""]
    for token in tokens:
        if token.startswith(b"*"):
            runs.append(b"")
        elif token == b"?":
            runs[-1] += b"[^/]"
        elif token in (b"[", b"\\"):
            return _NEVER
        else:
            runs[-1] += _bracket(token[1:-1]) if token.startswith(b"[") else re.escape(token[-1:])
    first, *rest = runs
    return first + b"".join(b"(?>[^/]*?%s)" % run for run in rest[:-1]) + (b"[^/]*" + rest[-1] if rest else b"")


def _translate(glob: bytes) -> bytes:
    """A regular expression for a whole relative path."""
    segments: list[list[bytes]] = [[]]
    for token in re.findall(_TOKEN, glob):
        if token in (b"/", b"\\/"):
            segments.append([])
        else:
            segments[-1].append(token)
    parts = [None if len(part) == 1 and part[0].startswith(b"**") else _segment(part) for part in segments]
    *folders, name = parts
    inner = b"".join(b"(?:[^/]+/)*" if part is None else part + b"/" for part in folders)
    return inner + (b".+" if name is None else name)


class Patterns:
    """The lines of one gitignore file."""

    def __init__(self, text: bytes, ignore_case: bool) -> None:
        rules: list[tuple[bool, bool, bool, bytes]] = []
        for raw in text.removeprefix(b"\xef\xbb\xbf").split(b"\n"):
            line = re.findall(_LINE, raw.removesuffix(b"\r"))[0]
            glob = line.removeprefix(b"!").removesuffix(b"/")
            if glob and not line.startswith(b"#"):
                regex = _translate(glob.removeprefix(b"/"))
                rules.append((not line.startswith(b"!"), line.endswith(b"/"), b"/" in glob, regex))
        flags = re.DOTALL | (re.IGNORECASE if ignore_case else 0)
        # For files, then for directories: runs of rules with one verdict, last first, on names and on paths.
        self._runs: tuple[list[tuple[bool, re.Pattern[bytes], re.Pattern[bytes]]], ...] = ([], [])
        for is_directory, runs in enumerate(self._runs):
            applying = (rule for rule in reversed(rules) if is_directory or not rule[1])
            for verdict, run in groupby(applying, key=lambda rule: rule[0]):
                regexes: tuple[list[bytes], list[bytes]] = ([_NEVER], [_NEVER])
                for _, _, anchored, regex in run:
                    regexes[anchored].append(regex)
                on_name, on_path = (re.compile(b"|".join(each), flags) for each in regexes)
                runs.append((verdict, on_name, on_path))

    def verdict(self, path: bytes, name: bytes, is_directory: bool) -> bool | None:
        """Whether the last line that matches ignores the entry. None if no line does."""
        for verdict, on_name, on_path in self._runs[is_directory]:
            if on_name.fullmatch(name) or on_path.fullmatch(path):
                return verdict
        return None


@lru_cache(maxsize=1024)
def patterns(text: bytes, ignore_case: bool = False) -> Patterns:
    return Patterns(text, ignore_case)
