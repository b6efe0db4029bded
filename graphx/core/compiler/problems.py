"""Collects the problems of one compilation."""

from collections.abc import Collection, Iterable

from msgspec import Struct

from graphx.core import suggest as suggestions
from graphx.core.compiler.source import Document, KeyPath
from graphx.protocol.errors import InvalidWorkflow, Problem
from graphx.protocol.limits import PROBLEMS


class Location(Struct, frozen=True):
    """A value in a file."""

    document: Document
    path: KeyPath = ()

    def __truediv__(self, step: str | int) -> Location:
        return Location(self.document, (*self.path, step))


class Problems:
    def __init__(self) -> None:
        self._found: dict[Problem, None] = {}

    @property
    def any(self) -> bool:
        return bool(self._found)

    def add(
        self,
        place: Location,
        code: str,
        message: str,
        fix: str,
        *,
        key: bool = False,
        before: str | None = None,
    ) -> None:
        """`key` points at the value's key, and `before` at the character of the value that follows it."""
        document = place.document
        if document.root is None and place.path:
            message = f"{'.'.join(map(str, place.path))}: {message}"
        line, column = document.position(place.path, key=key, before=before)
        self.extend([Problem(document.file, line, column, code, message, fix)])

    def extend(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self._found[problem] = None
            if len(self._found) >= PROBLEMS:
                raise InvalidWorkflow(self._sorted())

    def raise_if_any(self) -> None:
        if self._found:
            raise InvalidWorkflow(self._sorted())

    def _sorted(self) -> list[Problem]:
        return sorted(self._found, key=lambda problem: (problem.file, problem.line, problem.column))


def suggest(word: str, known: Collection[str], otherwise: str = "remove it") -> str:
    return suggestions.suggest(word, known, otherwise, quote='"')
