"""Finding secrets in text.

A secret is known by its forms: the value, each of its lines, and their common escaped spellings.
The piece of a form that is left next to an ellipsis counts too, so text is cut only with `first` and `last`.
So does a form with terminal escape sequences inside it, which reads whole on a screen.
"""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import quote, quote_plus

MASK = "***"
ELLIPSIS = "…"
# Anything shorter is common in other text. It counts only as a whole word, and never as a piece.
SHORTEST = 4

_CUT = re.compile(rf"{ELLIPSIS}|\.{{3,}}")
_WORD = r"(?<![\w/\[])(?<!\w[.-]){}(?![\w/]|[.-]\w)"
# A piece of text that is looked at alone needs this much of its neighbours.
_CONTEXT = 3
# ECMA-48: a control sequence such as a colour, also as JSON or Python spells it; a command such as a link; or
# any other escape.
_ESCAPE = re.compile(
    r"(?:\x1b|\\u001[bB]|\\x1b)\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b\n]*(?:\a|\x1b\\)|\x1b[ -/]*[0-~]"
)
_UNFINISHED_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|\][^\a\x1b\n]*\x1b?|[ -/]*)\Z")

# Stored references name these, so a name never changes its meaning.
_SPELLINGS: dict[str, Callable[[str], str]] = {
    "json": lambda text: json.dumps(text)[1:-1],
    "json-utf8": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "json-twice": lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    "repr": lambda text: repr(text)[1:-1],
    "shell": lambda text: text.replace("'", "'\"'\"'"),
    "bash": lambda text: text.replace("'", "'\\''"),
    "url": lambda text: quote(text, safe="", errors="surrogateescape"),
    "form": lambda text: quote_plus(text, errors="surrogateescape"),
    "words": lambda text: " ".join(text.split()),
}


def first(text: str, size: int) -> str:
    return text if len(text) <= size else text[:size] + ELLIPSIS


def last(text: str, size: int) -> str:
    return text if len(text) <= size else ELLIPSIS + text[-size:]


class Form(NamedTuple):
    name: str
    # Empty for the value as it is.
    label: str
    text: str


class Found(NamedTuple):
    start: int
    end: int
    form: Form
    # Where in the form it begins.
    offset: int = 0


class _Visible:
    """A text without its escape sequences, and the way back to places in the original."""

    def __init__(self, original: str) -> None:
        self._original = original
        self.text = _ESCAPE.sub("", original) if "\x1b" in original or "\\" in original else original
        self.differs = len(self.text) < len(original)

    @cached_property
    def _stretches(self) -> list[tuple[int, int]]:
        """Where each stretch between escapes begins: here, and in the original."""
        stretches = [(0, 0)]
        for escape in _ESCAPE.finditer(self._original):
            here, there = stretches[-1]
            stretches.append((here + escape.start() - there, escape.end()))
        return stretches

    def _stretch_at(self, at: int) -> int:
        return bisect_right(self._stretches, at, key=lambda each: each[0]) - 1

    def place_of(self, at: int) -> int:
        here, there = self._stretches[self._stretch_at(at)]
        return there + at - here

    def pieces_of(self, found: Found) -> Iterator[Found]:
        """The parts of the original that make it up. The escapes between them stay as they are."""
        inner = self._stretches[self._stretch_at(found.start) + 1 : self._stretch_at(found.end - 1) + 1]
        for start, end in pairwise(sorted({found.start, *(here for here, _ in inner), found.end})):
            place = self.place_of(start)
            yield Found(place, place + end - start, found.form, found.offset + start - found.start)


def forms_of(name: str, value: str) -> Iterator[Form]:
    """A line with no letter or digit, such as `}`, tells nothing and is no form."""
    yield Form(name, "", value)
    lines = ((f"line{number}", line.strip()) for number, line in enumerate(value.splitlines(), 1))
    parts = [("trimmed", value.strip()), *(each for each in lines if any(map(str.isalnum, each[1])))]
    for label, text in parts:
        if text:
            yield Form(name, label, text)
            yield from (Form(name, f"{label}.{how}", spell(text)) for how, spell in _SPELLINGS.items())


class Mask:
    """`public` names folders that are shown anyway, whose paths a secret such as `postgres` must not garble."""

    def __init__(self, forms: Iterable[Form] = (), public: Iterable[str] = ()) -> None:
        self.forms: dict[str, Form] = {}
        for form in forms:
            self.forms.setdefault(form.text, form)
        self.public = tuple(each for each in public if each)
        patterns = {text: rf"{re.escape(text)}(?!\w)" for text in self.public}
        for text in self.forms:
            patterns[text] = re.escape(text) if len(text) >= SHORTEST else _WORD.format(re.escape(text))
        ordered = sorted(patterns, key=len, reverse=True)
        self._pattern = "|".join(patterns[text] for text in ordered)
        self.longest = max(map(len, ordered), default=0)

    @cached_property
    def _pieces(self) -> dict[str, list[tuple[Form, int]]]:
        """Where each shortest piece is in the forms."""
        pieces: dict[str, list[tuple[Form, int]]] = defaultdict(list)
        for form in self.forms.values():
            for offset in range(len(form.text) - SHORTEST + 1):
                pieces[form.text[offset : offset + SHORTEST]].append((form, offset))
        return pieces

    @classmethod
    def of(cls, values: Mapping[str, str], public: Iterable[str] = ()) -> "Mask":
        return cls((form for name, value in values.items() for form in forms_of(name, value)), public)

    def __bool__(self) -> bool:
        return bool(self.forms)

    def __call__(self, text: str) -> str:
        return self.replace(text, lambda _: MASK) if self.forms else text

    def replace(self, text: str, found: Callable[[Found], str], other: Callable[[str], str] = str) -> str:
        parts: list[str] = []
        done = 0
        for each in self.find(text):
            parts += other(text[done : each.start]), found(each)
            done = each.end
        return "".join([*parts, other(text[done:])])

    def find(self, text: str) -> list[Found]:
        """In order. Where two overlap, the second is the part that the first leaves."""
        found, visible = self._find(text), _Visible(text)
        if visible.differs:
            found += (piece for each in self._find(visible.text) for piece in visible.pieces_of(each))
        apart: list[Found] = []
        for start, end, form, offset in sorted(found, key=lambda each: (each.start, -each.end)):
            covered = max(0, apart[-1].end - start) if apart else 0
            if start + covered < end:
                apart.append(Found(start + covered, end, form, offset + covered))
        return apart

    def _find(self, text: str) -> list[Found]:
        # Most text has none, and this is far quicker than the pattern.
        matches = re.finditer(self._pattern, text) if any(form in text for form in self.forms) else ()
        found = [Found(*each.span(), self.forms[each[0]]) for each in matches if each[0] in self.forms]
        for cut in _CUT.finditer(text) if ELLIPSIS in text or "..." in text else ():
            found += filter(None, (self._before(text, cut.start()), self._after(text, cut.end())))
        return found

    def rest_at(self, text: str, start: int) -> Found | None:
        """The end of a form whose beginning was cut off at `start`, with any escapes inside it."""
        visible = _Visible(text[start:])
        if rest := self._after(visible.text, 0):
            return Found(start, start + visible.place_of(rest.end - 1) + 1, rest.form, rest.offset)
        return self._after(text, start)

    def _after(self, text: str, start: int) -> Found | None:
        found = (
            Found(start, start + len(form.text) - offset, form, offset)
            for form, offset in self._pieces.get(text[start : start + SHORTEST], ())
            if text.startswith(form.text[offset:], start)
        )
        return max(found, key=lambda each: each.end, default=None)

    def _before(self, text: str, end: int) -> Found | None:
        found = (
            Found(end - offset - SHORTEST, end, form)
            for form, offset in self._pieces.get(text[max(0, end - SHORTEST) : end], ())
            if text.endswith(form.text[: offset + SHORTEST], 0, end)
        )
        return min(found, key=lambda each: each.start, default=None)

    def settled(self, text: str) -> int:
        """How much of a text that is still growing can be masked now, as no secret can run past it."""
        if not self.forms:
            return len(text)
        unfinished = _UNFINISHED_ESCAPE.search(text)
        visible = _Visible(text[: unfinished.start()] if unfinished else text)
        if not (unfinished or visible.differs):
            return self._settled(text)
        return min(self._settled(text), visible.place_of(self._settled(visible.text)))

    def _settled(self, text: str) -> int:
        begun = (len(text) - size for size in range(min(SHORTEST - 1, len(text)), 0, -1))
        short = next((at for at in begun if any(form.startswith(text[at:]) for form in self.forms)), len(text))
        long = self._before(text, len(text))
        end = min(short, long.start) if long else short
        near = max(0, end - self.longest - _CONTEXT)
        crossing = (each for each in self.find(text[near:]) if each.start < end - near < each.end)
        return next((near + each.start for each in crossing), end)


class MaskedStream:
    """Masks text that comes in pieces."""

    def __init__(self, mask: Mask) -> None:
        self._mask, self._held = mask, ""

    def feed(self, text: str) -> str:
        text = self._held + text
        end = self._mask.settled(text)
        self._held = text[end:]
        return self._mask(text[:end])

    def end(self) -> str:
        text, self._held = self._held, ""
        return self._mask(text)
