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
    """Tokens that were read from a cache or written to one are part of the input."""

    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    cache_write_tokens: int = 0
    # What the `priced_tokens` cost at list prices. Other tokens are not free, nor are the turns
    # whose provider has told no usage, or only enough for an estimate.
    estimated_usd: float | None = None
    priced_tokens: int = 0
    unreported_turns: int = 0

    @property
    def is_priced(self) -> bool:
        return self.priced_tokens >= self.total_tokens and not self.unreported_turns

    def counts(self) -> JsonObject:
        """As an `llm` node gives it in its value."""
        return dict(list(self.to_dict().items())[:4])

    def __add__(self, other: Usage) -> Usage:
        return self._with(other, 1)

    def since(self, before: Usage) -> Usage:
        """The difference between two running totals."""
        return self._with(before, -1)

    def _with(self, other: Usage, sign: int) -> Usage:
        pairs = zip(structs.astuple(self), structs.astuple(other), strict=True)
        # Rounded, so that a sum of dollars does not depend on its order.
        parts: list[Json] = [
            None if own is None and its is None else max(0, round((own or 0) + sign * (its or 0), 10))
            for own, its in pairs
        ]
        return Usage(*parts)


NO_USAGE = Usage()


def texts_in(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from texts_in(list(cast("JsonObject", value).values()))
    elif isinstance(value, list | tuple):
        for item in cast("list[Json]", value):
            yield from texts_in(item)
