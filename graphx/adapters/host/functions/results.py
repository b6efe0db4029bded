"""Turning what Python code returned or raised into plain JSON and plain words."""

import dataclasses
import math
import traceback
from collections.abc import Callable, Mapping
from enum import Enum
from operator import attrgetter
from typing import Any

import msgspec

from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import INTEGER_BITS, MB, NESTING, VALUE_BYTES
from graphx.protocol.masks import first
from graphx.protocol.values import Json

_MESSAGE_CHARACTERS = 2000
_TOO_LARGE = (f"is larger than the limit of {VALUE_BYTES // MB} MB for a value", "write it to a file instead")
_CONVERSIONS: tuple[tuple[Any, Callable[[Any], Any]], ...] = (
    (Enum, attrgetter("value")),
    (str, str.__str__),
    (Mapping, dict[Any, Any]),
    (list, list[Any]),
    (tuple, list[Any]),
    (int, int),
    (float, float),
)


def describe(error: BaseException) -> str:
    """Such as `ValueError: no digits`."""
    summary = traceback.TracebackException(type(error), error, None, compact=True)
    text = "".join(summary.format_exception_only()).strip()
    return first(text, _MESSAGE_CHARACTERS).encode(errors="backslashreplace").decode()


def plain(value: object) -> Json:
    """A copy made only of JSON's types, or a GraphXError with the code `invalid_output`."""
    try:
        copy = _Copier().copy(value, 0)
        if len(msgspec.json.encode(copy)) > VALUE_BYTES:
            raise _Unfit(*_TOO_LARGE)
    except UnicodeEncodeError:
        raise GraphXError("invalid_output", "the result holds text that is not Unicode", "decode it") from None
    except _Unfit as unfit:
        place = "".join(reversed(unfit.path))[:200].encode(errors="backslashreplace").decode()
        raise GraphXError("invalid_output", f"result{place} {unfit.cause}", unfit.fix) from None
    return copy


class _Unfit(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        self.cause, self.fix = cause, fix
        self.path: list[str] = []


class _Copier:
    __slots__ = ("_size",)

    def __init__(self) -> None:
        # A lower bound, so that a small object that refers to one part many times is refused early.
        self._size = 0

    def copy(self, value: Any, depth: int) -> Json:
        kind = value.__class__
        self._size += len(value) + 2 if kind is str else 2
        if self._size > VALUE_BYTES + 2:
            raise _Unfit(*_TOO_LARGE)
        if kind is str or kind is bool or value is None:
            return value
        if kind is int:
            if value.bit_length() > INTEGER_BITS:
                raise _Unfit("is too large a number", "return it as text")
            return value
        if kind is float:
            if not math.isfinite(value):
                raise _Unfit(f"is {value}, which JSON cannot hold", "return None or text instead")
            return value
        if depth > NESTING:
            raise _Unfit(f"is nested more than {NESTING} deep or contains itself", "flatten it")
        if kind is dict:
            return self._object(value, depth)
        if kind is list:
            return self._array(value, depth)
        return self.copy(_simpler(value), depth)

    def _object(self, value: dict[Any, Any], depth: int) -> Json:
        fields: dict[str, Json] = {}
        for key, item in value.items():
            if not isinstance(key, str):
                raise _Unfit(f"has a key of type {type(key).__name__}", "use text for keys")
            try:
                fields[str.__str__(key)] = self.copy(item, depth + 1)
            except _Unfit as unfit:
                unfit.path.append(f".{key}")
                raise
        return fields

    def _array(self, value: list[Any], depth: int) -> Json:
        items: list[Json] = []
        try:
            for item in value:
                items.append(self.copy(item, depth + 1))
        except _Unfit as unfit:
            unfit.path.append(f"[{len(items)}]")
            raise
        return items


def _simpler(value: Any) -> Any:
    kind = value.__class__
    for base, convert in _CONVERSIONS:
        if isinstance(value, base):
            return convert(value)
    if hasattr(kind, "__pydantic_serializer__"):
        try:
            return value.__pydantic_serializer__.to_python(value, mode="json", by_alias=True)
        except ValueError as error:
            raise _Unfit(f"cannot be written as JSON ({describe(error)})", "correct the model") from None
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    raise _Unfit(
        f"is of type {kind.__name__}, which JSON cannot hold", "convert it to text, a list or a mapping"
    )
