"""Fitting results into a number of bytes of JSON. Whatever is left out is marked or counted."""

from collections.abc import Iterable, Mapping

import msgspec

from graphx.protocol.values import Failure, Json, JsonObject


def size(value: Json) -> int:
    return len(msgspec.json.encode(value))


def head(text: str, room: int) -> str:
    """As much of the start of a text as fits, roughly."""
    text = text[:room]
    while text and (needed := size(text)) > room:
        text = text[: len(text) * room // needed]
    return text


def clip(text: str, room: int) -> str:
    start = head(text, room)
    return text if start == text else f"{head(start, room - 3)}…"


def leading[T](items: Iterable[T], room: int) -> list[T]:
    """The first items, as many as fit."""
    taken: list[T] = []
    for item in items:
        room -= size(item) + 1
        if room < 0:
            break
        taken.append(item)
    return taken


def fill(result: JsonObject, key: str, items: list[Json], room: int) -> None:
    """Put as many items under `key` as fit, and count the rest under `more`."""
    result[key] = leading(items, room)
    if left := len(items) - len(result[key]):
        result.setdefault("more", {})[key] = left


def fill_mapping(result: JsonObject, key: str, entries: Mapping[str, Json], room: int) -> None:
    fill(result, key, list(entries.items()), room)
    result[key] = dict(result[key])


def brief_failure(failure: Failure | None, room: int) -> Failure | None:
    return failure and Failure(failure.code, clip(failure.message, room))
