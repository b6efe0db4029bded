"""The name that someone probably meant."""

from collections.abc import Collection
from itertools import islice
from string import ascii_lowercase, digits
lazy from difflib import get_close_matches

_FEW = 200
_LISTED = 12


def closest(word: str, names: Collection[str]) -> str | None:
    """Takes no longer for many names than for a few, so a file full of faults is still checked quickly."""
    if len(word) > 80:
        return None
    if len(names) > _FEW:
        return next((guess for guess in _slips(word) if guess in names), None)
    by_shape = {_shape(name): name for name in names}
    found = get_close_matches(_shape(word), by_shape, n=1, cutoff=0.65)
    return by_shape[found[0]] if found else None


def suggest(word: str, names: Collection[str], otherwise: str, quote: str = "`") -> str:
    """A fix: the closest name, else the choices, else `otherwise`."""
    if guess := closest(word, names):
        case = " (letter case matters)" if guess != word and guess.lower() == word.lower() else ""
        return f"did you mean {quote}{guess}{quote}{case}?"
    listed = ", ".join(f"{quote}{name}{quote}" for name in islice(names, _LISTED))
    return f"use one of {listed}{', …' if len(names) > _LISTED else ''}" if listed else otherwise


def _shape(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _slips(word: str) -> list[str]:
    guesses = [word.lower(), word.replace("-", "_")]
    for at in range(len(word) + 1):
        head, tail = word[:at], word[at:]
        guesses += [head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]]
        guesses += [head + new + end for new in ascii_lowercase + digits + "_" for end in (tail, tail[1:])]
    return guesses
