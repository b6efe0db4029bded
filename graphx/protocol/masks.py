"""Finding secrets in text.

A secret is known by its forms: the value, each of its lines, and their common escaped spellings.
The piece of a form that is left next to an ellipsis counts too, so text is cut only with `first` and `last`.
So does a form with terminal escape sequences inside it, which reads whole on a screen.
Base64 and hex are forms too, and as tools wrap them, they are looked for with the line breaks taken out.
"""

import os
import re
from base64 import b64encode
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from graphx.protocol.spellings import SPELLINGS

MASK = "***"
ELLIPSIS = "…"
# Anything shorter is common in other text. It counts only as a whole word, and never as a piece.
SHORTEST = 4
# In bytes. The base64 of anything shorter could turn up by chance.
_SHORTEST_ENCODED = 8
# Only a line that ends in this much base64 is waited on, in case it goes on in the next.
WRAPPED_LINE = 32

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
# What may come between two lines of base64, each with what it looks like while it is still being written.
# A diff's sign is also a base64 digit, so every reading is tried.
_BREAK, _HALF_BREAK = r"(?:\r\n|\n|\\r\\n|\\n)", r"\r|\\r\\?|\\"
_GAPS = (
    # A line break, also as JSON spells it, and an indent.
    (rf"{_BREAK}[ \t]*", _HALF_BREAK),
    (rf"{_BREAK}[-+][ \t]*", rf"{_HALF_BREAK}|{_BREAK}"),
    # A label, as `grep -n`, `cat -n` or a logger puts before each line.
    (r"(?:\r\n|\n).{0,100}[:\t|\]] *", r"\r?\n.{0,100}"),
)
_WRAPS = tuple(re.compile(gap) for gap, _ in _GAPS)
_OPEN_WRAPS = tuple(re.compile(rf"(?<=[\w+/-]{{{WRAPPED_LINE}}})(?:{gap}|(?:{half})\Z)") for gap, half in _GAPS)
_DIGITS_AS_X = re.sub(rb"[\w+/-]", b"x", bytes(range(256)))
_URL_SAFE = str.maketrans("+/", "-_")


def first(text: str, size: int) -> str:
    return text if len(text) <= size else text[:size] + ELLIPSIS


def last(text: str, size: int) -> str:
    return text if len(text) <= size else ELLIPSIS + text[-size:]


class Form(NamedTuple):
    name: str
    # Empty for the value as it is.
    label: str
    text: str
    is_encoded: bool = False
    # A part that it shares with the other spellings, so that one search rules them all out.
    core: str = ""
    # Of an earlier value of the variable. Empty for the present one.
    check: str = ""


class Occurrence(NamedTuple):
    start: int
    end: int
    form: Form
    # Where in the form it begins.
    offset: int = 0


class _Visible:
    """A text without its escape sequences, or other `gaps`, and the way back to places in the original."""

    def __init__(self, original: str, gaps: re.Pattern[str] = _ESCAPE) -> None:
        self._original, self._gaps = original, gaps
        has_none = gaps is _ESCAPE and "\x1b" not in original and "\\" not in original
        self.text = original if has_none else gaps.sub("", original)
        self.differs = len(self.text) < len(original)

    @cached_property
    def _stretches(self) -> list[tuple[int, int]]:
        """Where each stretch between gaps begins: here, and in the original."""
        stretches = [(0, 0)]
        for gap in self._gaps.finditer(self._original):
            here, there = stretches[-1]
            stretches.append((here + gap.start() - there, gap.end()))
        return stretches

    def _stretch_at(self, at: int) -> int:
        return bisect_right(self._stretches, at, key=lambda each: each[0]) - 1

    def place_of(self, at: int) -> int:
        here, there = self._stretches[self._stretch_at(at)]
        return there + at - here

    def pieces_of(self, found: Occurrence) -> Iterator[Occurrence]:
        """The parts of the original that make it up. The gaps between them stay as they are."""
        inner = self._stretches[self._stretch_at(found.start) + 1 : self._stretch_at(found.end - 1) + 1]
        for start, end in pairwise(sorted({found.start, *(here for here, _ in inner), found.end})):
            place = self.place_of(start)
            yield Occurrence(place, place + end - start, found.form, found.offset + start - found.start)


def _unwrapped(text: str, wraps: tuple[re.Pattern[str], ...] = _WRAPS) -> Iterator[_Visible]:
    return (_Visible(text, wrap) for wrap in wraps)


def readings(text: str) -> list[str]:
    """As it is, without its escape sequences, and with its lines joined. Empty where that changes nothing."""
    visible = _Visible(text)
    return [text, *(each.text if each.differs else "" for each in (visible, *_unwrapped(visible.text)))]


def _anchors(digits: str) -> tuple[str, str]:
    """Its first two stretches. One line break leaves one of them whole."""
    size = min(len(digits), WRAPPED_LINE) // 2
    return digits[:size], digits[size : 2 * size]


def _base64(text: str) -> Iterator[tuple[int, str]]:
    """For each place in a group of three bytes where the text may begin, the digits that depend on it alone."""
    data = os.fsencode(text)
    for shift in range(3):
        digits = b64encode(bytes(shift) + data).decode()
        yield shift, digits[(4 * shift + 2) // 3 : 4 * (shift + len(data)) // 3]


def _encodings(text: str, *, twice: bool) -> Iterator[tuple[str, str]]:
    """Stored references name these too. A Kubernetes secret with a Docker login holds base64 of base64."""
    if len(data := os.fsencode(text)) < _SHORTEST_ENCODED:
        return
    yield from (("hex", data.hex()), ("hex-upper", data.hex().upper()))
    for shift, digits in _base64(text):
        yield from ((f"base64-{shift}", digits), (f"base64url-{shift}", digits.translate(_URL_SAFE)))
        if twice:
            yield from ((f"base64-{shift}-{outer}", again) for outer, again in _base64(digits))


def forms_of(name: str, value: str) -> Iterator[Form]:
    """A line with no letter or digit, such as `}`, tells nothing and is no form."""
    yield Form(name, "", value)
    lines = ((f"line{number}", line.strip()) for number, line in enumerate(value.splitlines(), 1))
    parts = [("trimmed", value.strip()), *(each for each in lines if any(map(str.isalnum, each[1])))]
    for label, text in parts:
        if text:
            yield from kin_of(Form(name, label, text))


def kin_of(form: Form) -> Iterator[Form]:
    """A trimmed value, a line or a spelling, and the forms that follow from it."""
    label, text = form.label, form.text
    core = max(re.findall("[A-Za-z0-9]+", text), key=len, default="")
    plain = {label: text}
    if "." not in label and core != text:
        plain |= {f"{label}.{how}": spell(text) for how, spell in SPELLINGS.items()}
    yield from (form._replace(label=label, text=text, core=core) for label, text in plain.items())
    for label, text in plain.items():
        # What is encoded may be the value in a JSON file, or as `echo $KEY` prints it.
        if "." not in label or label in ("trimmed.json", "trimmed.words"):
            for how, digits in _encodings(text, twice=label == "trimmed"):
                yield form._replace(label=f"{label}.{how}", text=digits, is_encoded=True)


class Mask:
    """`public` names folders that are shown anyway, whose paths a secret such as `postgres` must not garble."""

    # How far around a place it must see a text to recognise a form there that it does not know yet.
    unknown_reach = 0

    def __init__(self, forms: Iterable[Form] = (), public: Iterable[str] = ()) -> None:
        self.public = tuple(each for each in public if each)
        self._hold(forms)

    def _hold(self, forms: Iterable[Form]) -> None:
        by_text: dict[str, Form] = {}
        for form in forms:
            by_text.setdefault(form.text, form)
        self.forms = by_text
        vars(self).pop("_pieces", None)
        self._plain: dict[str, list[str]] = defaultdict(list)
        for text, form in self.forms.items():
            if not form.is_encoded:
                self._plain[form.core].append(text)
        self._encoded = [form for form in self.forms.values() if form.is_encoded]
        self._anchors = {anchor for form in self._encoded for anchor in _anchors(form.text)}
        self._long_run = re.compile(b"x" * min(map(len, self._anchors), default=1) + b"+")
        self._beginnings = {text[:size] for text in self.forms for size in range(1, SHORTEST)}
        self.longest = max(map(len, (*self.public, *self.forms)), default=0)

    @cached_property
    def _pieces(self) -> dict[str, list[tuple[Form, int]]]:
        """Where each shortest piece is in the forms."""
        pieces: dict[str, list[tuple[Form, int]]] = defaultdict(list)
        for form in self.forms.values():
            for offset in range(len(form.text) - SHORTEST + 1):
                pieces[form.text[offset : offset + SHORTEST]].append((form, offset))
        return pieces

    @classmethod
    def of(cls, values: Mapping[str, str], public: Iterable[str] = ()) -> Mask:
        return cls((form for name, value in values.items() for form in forms_of(name, value)), public)

    def __bool__(self) -> bool:
        return bool(self.forms)

    def __call__(self, text: str) -> str:
        return self.replace(text, lambda _: MASK) if self else text

    def without(self, forms: Collection[Form]) -> Mask:
        return Mask((form for form in self.forms.values() if form not in forms), self.public)

    def replace(self, text: str, found: Callable[[Occurrence], str], other: Callable[[str], str] = str) -> str:
        parts: list[str] = []
        done = 0
        for each in self.find(text):
            parts += other(text[done : each.start]), found(each)
            done = each.end
        return "".join([*parts, other(text[done:])])

    def find(self, text: str) -> list[Occurrence]:
        """In order. Where two overlap, the second is the part that the first leaves."""
        found, visible = self._find(text), _Visible(text)
        if visible.differs:
            found += (piece for each in self._find(visible.text) for piece in visible.pieces_of(each))
        apart: list[Occurrence] = []
        for start, end, form, offset in sorted(found, key=lambda each: (each.start, -each.end)):
            covered = max(0, apart[-1].end - start) if apart else 0
            if start + covered < end:
                apart.append(Occurrence(start + covered, end, form, offset + covered))
        return apart

    def _find(self, text: str) -> list[Occurrence]:
        # Most text has none, and this is far quicker than a pattern.
        held = [form for core, forms in self._plain.items() if core in text for form in forms if form in text]
        matches = re.finditer(self._pattern_of(held), text) if held else ()
        found = [Occurrence(*each.span(), self.forms[each[0]]) for each in matches if each[0] in self.forms]
        found += self._at_cuts(text)
        for joined in _unwrapped(text) if self._encoded and self._may_hold_encoded(text) else ():
            found += (piece for each in self._find_encoded(joined.text) for piece in joined.pieces_of(each))
        return found

    def _pattern_of(self, forms: list[str]) -> str:
        patterns = {text: rf"{re.escape(text)}(?!\w)" for text in self.public}
        for text in forms:
            patterns[text] = re.escape(text) if len(text) >= SHORTEST else _WORD.format(re.escape(text))
        return "|".join(patterns[text] for text in sorted(patterns, key=len, reverse=True))

    def _may_hold_encoded(self, text: str) -> bool:
        """Far quicker than unwrapping, as most text has few long runs of base64 digits."""
        runs = self._long_run.finditer(text.encode("ascii", "replace").translate(_DIGITS_AS_X))
        digits = " ".join(text[run.start() : run.end()] for run in runs)
        return ELLIPSIS in text or (bool(digits) and any(anchor in digits for anchor in self._anchors))

    def _find_encoded(self, text: str) -> Iterator[Occurrence]:
        for form in self._encoded:
            end = 0
            while (start := text.find(form.text, end)) >= 0:
                yield Occurrence(start, end := start + len(form.text), form)
        yield from (each for each in self._at_cuts(text) if each.form.is_encoded)

    def _at_cuts(self, text: str) -> Iterator[Occurrence]:
        for cut in _CUT.finditer(text) if ELLIPSIS in text or "..." in text else ():
            yield from filter(None, (self._before(text, cut.start()), self._after(text, cut.end())))

    def rest_at(self, text: str, start: int) -> Occurrence | None:
        """The end of a form whose beginning was cut off at `start`, with any escapes or wraps inside it."""
        for visible in (_Visible(text[start:]), *_unwrapped(text[start:])):
            if rest := self._after(visible.text, 0):
                return Occurrence(start, start + visible.place_of(rest.end - 1) + 1, rest.form, rest.offset)
        return self._after(text, start)

    def _after(self, text: str, start: int) -> Occurrence | None:
        found = (
            Occurrence(start, start + len(form.text) - offset, form, offset)
            for form, offset in self._pieces.get(text[start : start + SHORTEST], ())
            if text.startswith(form.text[offset:], start)
        )
        return max(found, key=lambda each: each.end, default=None)

    def _before(self, text: str, end: int) -> Occurrence | None:
        found = (
            Occurrence(end - offset - SHORTEST, end, form)
            for form, offset in self._pieces.get(text[max(0, end - SHORTEST) : end], ())
            if text.endswith(form.text[: offset + SHORTEST], 0, end)
        )
        return min(found, key=lambda each: each.start, default=None)

    def settled(self, text: str, earlier: str = "") -> int:
        """How much of a text that is still growing can be masked now, as no secret can run past it.

        `earlier` is the `WRAPPED_LINE` characters that came before it.
        """
        if not self.forms:
            return len(text)
        unfinished = _UNFINISHED_ESCAPE.search(text)
        visible = _Visible(text[: unfinished.start()] if unfinished else text)
        if not (unfinished or visible.differs):
            return self._settled_if_wrapped(text, earlier)
        return min(self._settled(text), visible.place_of(self._settled_if_wrapped(visible.text, earlier)))

    def _settled_if_wrapped(self, text: str, earlier: str) -> int:
        # A form, with room for its gaps.
        tail = (earlier + text)[-4 * (self.longest + WRAPPED_LINE) :]
        joined = [each for each in _unwrapped(tail, _OPEN_WRAPS) if each.differs] if self._encoded else []
        if not joined:
            return self._settled(text)
        end = min(self._settled(tail), *(each.place_of(self._settled(each.text)) for each in joined))
        # One reading may end inside a form that another finds, whose pieces must stay together.
        goes_on = False
        for piece in reversed(self.find(tail)):
            if piece.start < end and (goes_on or end < piece.end):
                end = piece.start
            goes_on = piece.start >= end and piece.offset > 0
        return max(0, len(text) - len(tail) + end)

    def _settled(self, text: str) -> int:
        begun = (len(text) - size for size in range(min(SHORTEST - 1, len(text)), 0, -1))
        short = next((at for at in begun if text[at:] in self._beginnings), len(text))
        long = self._before(text, len(text))
        end = min(short, long.start) if long else short
        near = max(0, end - self.longest - _CONTEXT)
        crossing = (each for each in self.find(text[near:]) if each.start < end - near < each.end)
        return next((near + each.start for each in crossing), end)


class MaskedStream:
    """Masks text that comes in pieces."""

    def __init__(self, mask: Mask) -> None:
        self._mask, self._given, self._held = mask, "", ""

    def feed(self, text: str) -> str:
        text = self._held + text
        end = self._mask.settled(text, self._given)
        self._given, self._held = (self._given + text[:end])[-WRAPPED_LINE:], text[end:]
        return self._mask(text[:end])

    def end(self) -> str:
        text, self._held = self._held, ""
        return self._mask(text)
