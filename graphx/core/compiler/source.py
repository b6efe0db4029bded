"""The data of a file, and where each piece of it was written."""

import re
from typing import Protocol

from msgspec import Struct

from graphx.protocol.errors import Problem
from graphx.protocol.values import Json

type KeyPath = tuple[str | int, ...]

_VISIBLE = re.compile(r"\S")
# Text longer than this is matched by lines.
_LONG = 20_000


class Spot(Struct, gc=False):
    """Where a value starts, as an index into the file's text."""

    start: int
    # The text of a number, boolean or null as it was typed.
    written: str | None = None
    # For each key or index: where the key starts, and the value's spot.
    children: dict[str | int, tuple[int, Spot]] | None = None


class Document(Struct, frozen=True):
    """`file` is the name to show. Data that was never text has no `root`, and its problems are on line 1."""

    file: str
    data: Json
    text: str = ""
    root: Spot | None = None
    # Faults that leave the rest readable, such as a repeated key.
    problems: tuple[Problem, ...] = ()

    def written(self, path: KeyPath) -> str | None:
        return self._find(path)[1].written

    def position(self, path: KeyPath, *, key: bool = False, before: str | None = None) -> tuple[int, int]:
        """The line and column of a value, of its key, or of the character in it that follows `before`."""
        key_start, spot = self._find(path)
        index = key_start if key else spot.start
        if before is not None and self.root:
            index = self._skip(index, before)
        return line_and_column(self.text, index)

    def _find(self, path: KeyPath) -> tuple[int, Spot]:
        spot = self.root or Spot(0)
        key_start = spot.start
        for step in path:
            if not spot.children or step not in spot.children:
                return key_start, Spot(key_start)
            key_start, spot = spot.children[step]
        return key_start, spot

    def _skip(self, start: int, before: str) -> int:
        """Quotes, indentation and folding add to a scalar's text, so match its visible characters in turn."""
        text, index = self.text, start
        if self.data is text:
            return len(before)
        if text.startswith(("|", ">"), index):
            index = text.find("\n", index) + 1
        elif text.startswith(("'", '"'), index):
            index += 1
        pieces = "".join(before.split()) if len(before) < _LONG else map(str.strip, before.split("\n"))
        for piece in pieces:
            index = text.find(piece, index)
            if index < 0:
                return start
            index += len(piece)
        visible = _VISIBLE.search(text, index)
        return visible.start() if visible else start


def line_and_column(text: str, index: int) -> tuple[int, int]:
    return text.count("\n", 0, index) + 1, index - text.rfind("\n", 0, index)


class Source(Struct, frozen=True):
    """A workflow or prompt file. `key` is the same however it was reached; `folder` is from the root's."""

    document: Document
    key: str
    folder: str = ""


class SourceReader(Protocol):
    """How the files that a workflow names reach the compiler. Both methods raise GraphXError."""

    def workflow(self, reference: str, origin: Source) -> Source: ...

    def prompt(self, reference: str, origin: Source) -> Source:
        """The data of its document is the file's text."""
        ...
