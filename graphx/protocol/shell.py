"""Shell text as a list of simple commands. It runs nothing, and passes over what it cannot read."""

import re
import shlex
from collections.abc import Iterator
from itertools import dropwhile, groupby
from typing import NamedTuple

_OPERATORS = "();|&\n`"
_KEYWORDS = {"!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done", "time"}
_COMPARERS = {"grep", "egrep", "fgrep", "rg", "diff", "cmp", "jq"}
_ASSIGNMENT = re.compile(r"\w+\+?=")
_REDIRECTION = re.compile(r"\d*[<>]")
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?\s*\\?['"]?(\w+)['"]?(.*\n)(?:.*\n)*?\s*\1$""", re.MULTILINE)
# Quoted text and escapes are matched only so that they are kept.
_COMMENT = re.compile(r"""('[^']*'|"(?:\\.|[^"\\])*"|\\.)|(?<!\S)#[^\n]*""", re.DOTALL)
# Arithmetic, arrays, `[[ ]]`, `2>&1` and `find`'s `\;` hold operators that begin no command.
_NO_COMMANDS = re.compile(r"\$?\(\(.*?\)\)|(?<==)\([^()]*\)|(?<=\[\[ ).*?(?= \]\])|(?<=>)&|&(?=>)|\\[();|&]")


class SimpleCommand(NamedTuple):
    assignments: list[str]
    words: list[str]
    # Whether another command judges its output, as in `./greet | grep hello`.
    is_judged: bool


def simple_commands(script: str) -> list[SimpleCommand]:
    parts = list(_parts(script))
    found: list[SimpleCommand] = []
    for at, (before, words) in enumerate(parts):
        words = list(dropwhile(_KEYWORDS.__contains__, words))
        rest = list(dropwhile(_ASSIGNMENT.match, words))
        operator, following = parts[at + 1] if at + 1 < len(parts) else ("", [""])
        is_judged = before.endswith("$(") or (operator.strip() == "|" and following[0] in _COMPARERS)
        # What follows a substitution is the rest of the command around it.
        if not before.endswith((")", "`")):
            found.append(SimpleCommand(words[: len(words) - len(rest)], _without_redirections(rest), is_judged))
    return found


def _parts(script: str) -> Iterator[tuple[str, list[str]]]:
    """Each run of words, with the operators before it."""
    script = _HERE_DOCUMENT.sub(r"\2", script.replace("\\\n", " "))
    script = _NO_COMMANDS.sub("_", _COMMENT.sub(lambda found: found[1] or "", script))
    # A quoted operator is an argument, but the lexer would return it like any other.
    script = re.sub(r"""(?<!\S)(['"])[();|&`]+\1(?!\S)""", "_", script)
    lexer = shlex.shlex(script, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:
        return
    before = ""
    for is_operator, group in groupby(tokens, lambda token: bool(token) and not token.strip(_OPERATORS)):
        if is_operator:
            before += "".join(group)
        else:
            yield before, (words := list(group))
            before = "$" if words[-1].endswith("$") else ""


def _without_redirections(words: list[str]) -> list[str]:
    kept: list[str] = []
    remaining = iter(words)
    for word in remaining:
        if not _REDIRECTION.match(word.removeprefix("_")):
            kept.append(word)
        elif word.endswith(("<", ">")):
            next(remaining, None)
    return kept
