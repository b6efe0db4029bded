"""The small values that every layer shares."""

from collections.abc import Iterator
from typing import Any, Literal, cast

from msgspec import Struct, json, structs

# Users' data. Its shape is known to a workflow's schemas, not to Python's types.
type Json = Any
type JsonObject = dict[str, Any]

type SideEffect = Literal["none", "workspaceMutation", "external"]
type Outcome = Literal["success", "failure"]
type Dispatch = Literal["host", "controller"]
type Resolution = Literal["accept", "retry", "restore", "fail"]


class Record(Struct, frozen=True, rename="camel"):
    """An immutable value that reads and writes as JSON with camelCase keys."""

    def to_dict(self) -> JsonObject:
        """As `--json` prints it: only dicts, lists, text, numbers, booleans and None."""
        return json.decode(json.encode(self))


class Failure(Record, frozen=True):
    """Why a node or a run failed. docs/errors.md lists the codes."""

    code: str
    message: str


class Usage(Record, frozen=True):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_input_tokens + other.cached_input_tokens,
            self.output_tokens + other.output_tokens,
            self.total_tokens + other.total_tokens,
        )

    def since(self, before: "Usage") -> "Usage":
        """The difference between two running totals."""
        pairs = zip(structs.astuple(before), structs.astuple(self), strict=True)
        return Usage(*(max(0, late - early) for early, late in pairs))


NO_USAGE = Usage()


def texts_in(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from texts_in(list(cast("JsonObject", value).values()))
    elif isinstance(value, list | tuple):
        for item in cast("list[Json]", value):
            yield from texts_in(item)
