"""Builds a document from parser events: YAML 1.2's scalars, anchors, merge keys and the limits."""

import math
import re
from collections.abc import Iterator

from graphx.adapters.files.events import QUOTE_TEMPLATE, SyntaxFault, YamlEvent, events, too_deep
from graphx.core.compiler.source import Document, Spot, line_and_column
from graphx.protocol.errors import InvalidWorkflow, Problem
from graphx.protocol.limits import DOCUMENT_VALUES, FILE_BYTES, MB, NESTING, PROBLEMS
from graphx.protocol.values import Json, JsonObject

_WORDS: JsonObject = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"([-+]?[0-9]+)|(0o[0-7]+|0x[0-9a-fA-F]+)|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
)
_LONGEST_NUMBER = 400
# As in "Fix issue #12", where YAML drops the number.
_NUMBERED_COMMENT = re.compile(r"[ \t](#[0-9]{1,20})")
# These keys hold prose or a script, where "#ff0000" is as likely to be text.
_PROSE_KEYS = frozenset(["prompt", "system", "commit", "run", "stdin"])
_UNSPACED_COMMENT = re.compile(r"[ \t]+(#\S{1,20})")


def parse(text: str, file: str) -> Document:
    builder = _Builder(text, file)
    try:
        data, root = builder.only_document(events(text, file))
    except SyntaxFault as fault:
        builder.report(fault.index, fault.code, fault.message, fault.fix)
        raise InvalidWorkflow(builder.problems) from None
    return Document(file, data, text, root, tuple(builder.problems))


def _plain(text: str) -> Json:
    """YAML 1.2's core schema, except that what JSON cannot hold, such as `.inf`, stays text."""
    if text in _WORDS:
        return _WORDS[text]
    number = _NUMBER.fullmatch(text) if len(text) <= _LONGEST_NUMBER else None
    if not number:
        return text
    if number.lastindex:
        return int(text, 10 if number[1] else 0)
    return value if math.isfinite(value := float(text)) else text


class _Builder:
    def __init__(self, text: str, file: str) -> None:
        self.problems: list[Problem] = []
        self._text = text
        self._file = file
        self._has_numbered_comment = bool(_NUMBERED_COMMENT.search(text))
        self._events: Iterator[YamlEvent] = iter(())
        # Aliases share their anchor's value, but count as if they were written out.
        self._anchors: dict[str, tuple[Json, Spot, int, int, int]] = {}
        self._values = self._characters = self._deepest = 0

    def report(self, index: int, code: str, message: str, fix: str) -> None:
        if len(self.problems) < PROBLEMS:
            self.problems.append(Problem(self._file, *line_and_column(self._text, index), code, message, fix))

    def only_document(self, stream: Iterator[YamlEvent]) -> tuple[Json, Spot]:
        self._events = stream
        found: tuple[Json, Spot] = None, Spot(0)
        for event in stream:
            data, spot = self._value(event, 0)
            if data is not None and found[0] is not None:
                raise SyntaxFault(spot.start, "the file holds a second document", "keep one in each file")
            if data is not None:
                found = data, spot
        return found

    def _value(self, event: YamlEvent, depth: int, key: str = "") -> tuple[Json, Spot]:
        kind, index, text, anchor = event
        if anchor is not None:
            return self._anchored((kind, index, text, None), anchor, depth, key)
        if kind == "alias":
            return self._alias(text, index, depth)
        self._count(index, 1, len(text), depth)
        if kind == "map":
            return self._mapping(index, depth + 1)
        if kind == "list":
            return self._list(index, depth + 1)
        value = _plain(text) if kind == "plain" else text
        if kind == "plain" and key in _PROSE_KEYS and (value is text or not text):
            self._refuse_cut_text(index, text, _UNSPACED_COMMENT)
        elif self._has_numbered_comment and kind == "plain" and value is text:
            self._refuse_cut_text(index, text, _NUMBERED_COMMENT)
        return value, Spot(index, None if value is text else text)

    def _refuse_cut_text(self, index: int, text: str, comment: re.Pattern[str]) -> None:
        # Word by word, as the text may be folded from several lines.
        for word in text.split():
            index = self._text.find(word, index) + len(word)
        if cut := comment.match(self._text, index):
            message = f'YAML takes "{cut[1]}" for the start of a comment, which cuts this text short'
            self.report(
                cut.start(1), "syntax", message, "quote the text, or put a space after the # of a comment"
            )

    def _count(self, index: int, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        if depth > self._deepest:
            self._deepest = depth
            if depth > NESTING:
                raise too_deep(index)
        if self._values > DOCUMENT_VALUES or self._characters > FILE_BYTES:
            size = f"{DOCUMENT_VALUES:,} values or {FILE_BYTES // MB} MB of text"
            raise SyntaxFault(index, f"with aliases written out, the file is past {size}", "split it", "limit")

    def _anchored(self, event: YamlEvent, anchor: str, depth: int, key: str) -> tuple[Json, Spot]:
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = depth
        value, spot = self._value(event, depth, key)
        size = self._values - values, self._characters - characters, self._deepest - depth
        self._anchors[anchor] = value, spot, *size
        self._deepest = max(deepest, self._deepest)
        return value, spot

    def _alias(self, name: str, index: int, depth: int) -> tuple[Json, Spot]:
        if name not in self._anchors:
            fix = f"define &{name} above and outside this value, or quote text that starts with *"
            raise SyntaxFault(index, f"*{name} names no finished anchor", fix)
        value, spot, values, characters, height = self._anchors[name]
        self._count(index, values, characters, depth + height)
        return value, spot

    def _list(self, start: int, depth: int) -> tuple[Json, Spot]:
        items: list[Json] = []
        spots: dict[str | int, tuple[int, Spot]] = {}
        while (event := next(self._events))[0] != "end":
            item, spot = self._value(event, depth)
            spots[len(items)] = event[1], spot
            items.append(item)
        return items, Spot(start, None, spots)

    def _mapping(self, start: int, depth: int) -> tuple[Json, Spot]:
        data: JsonObject = {}
        spots: dict[str | int, tuple[int, Spot]] = {}
        merged: set[str] = set()
        while (event := next(self._events))[0] != "end":
            key = self._key(event, start, depth)
            value, spot = self._value(next(self._events), depth, key)
            if key == "<<" and event[0] == "plain":
                for name, item, place in self._merge(value, spot, event[1]):
                    if name not in data:
                        data[name], spots[name] = item, place
                        merged.add(name)
            elif key in data and key not in merged:
                line = line_and_column(self._text, spots[key][0])[0] if len(self.problems) < PROBLEMS else 0
                message = f'the key "{key:.60}" is already on line {line}'
                self.report(event[1], "repeated_key", message, "remove or rename one of them")
            else:
                merged.discard(key)
                data[key], spots[key] = value, (event[1], spot)
        return data, Spot(start, None, spots)

    def _key(self, event: YamlEvent, start: int, depth: int) -> str:
        """Keys are always text, as typed."""
        if event[0] in ("plain", "text") and event[3] is None:
            self._characters += len(event[2])
            return event[2]
        if self._text.startswith("{{", start):
            raise SyntaxFault(start, "YAML reads an unquoted {{ as a mapping", QUOTE_TEMPLATE)
        key, spot = self._value(event, depth)
        if spot.children is not None:
            raise SyntaxFault(event[1], "a key must be text", "put it in quotes")
        return key if spot.written is None else spot.written

    def _merge(self, value: Json, spot: Spot, index: int) -> Iterator[tuple[str, Json, tuple[int, Spot]]]:
        parts: list[tuple[Json, Spot]] = [(value, spot)]
        if value.__class__ is list and spot.children is not None:
            parts = [(value[step], child) for step, (_, child) in spot.children.items()]
        for part, place in parts:
            if part.__class__ is not dict or place.children is None:
                raise SyntaxFault(
                    index, "<< merges only mappings", "give it an alias of one, or a list of them"
                )
            for name, child in place.children.items():
                yield str(name), part[name], child
