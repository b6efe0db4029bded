"""Masks the values of a workflow's `secrets` in whatever is about to be stored or shown."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from graphx.protocol import limits
from graphx.protocol.values import Json

MASK = "***"
_SHORTEST_FRAGMENT = 4
# Fields of records that GraphX goes by, and that a short secret must not garble.
_NAMES = ("code", "path", "action", "ticket", "thread_id")


class Secrets:
    def __init__(self, names: Iterable[str], environment: Mapping[str, str]) -> None:
        self.missing = tuple(name for name in names if not environment.get(name))
        values = {value for name in names if (value := environment.get(name))}
        # JSON that a command prints holds a value in its escaped form, and a shell drops its last line end.
        forms = {form for value in values for form in (value, value.strip(), json.dumps(value)[1:-1]) if form}
        self.values = sorted(forms, key=len, reverse=True)

    def text(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, MASK)
        return text

    def tail(self, text: str) -> str:
        """For the end of a log, which may begin inside a secret."""
        if len(text) >= limits.LOG_TAIL_BYTES // 4:
            for value in self.values:
                for start in range(1, len(value) - _SHORTEST_FRAGMENT + 1):
                    if text.startswith(value[start:]):
                        return MASK + self.text(text[len(value) - start :])
        return self.text(text)

    def mask(self, value: Json) -> Json:
        """A copy of a JSON value or a record, with its text masked."""
        if not self.values:
            return value
        data: Any = value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.mask(item) for key, item in data.items()}
        if isinstance(value, list):
            return [self.mask(item) for item in data]
        if isinstance(value, Struct):
            keys = [key for key in data.__struct_fields__ if key not in _NAMES]
            return replace(
                value, **{key: (self.tail if key == "log" else self.mask)(getattr(value, key)) for key in keys}
            )
        return value
