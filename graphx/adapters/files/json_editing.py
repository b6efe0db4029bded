"""Setting one value in a JSON text, and changing no other byte."""

import json
import re
from collections.abc import Iterator, Sequence

from graphx.protocol.values import Json

_BETWEEN = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def with_value(text: str, keys: Sequence[str], value: Json) -> str:
    """`text` is valid, and has an object wherever `keys` lead through. Missing ones are added."""
    newline, start = "\r\n" if "\r\n" in text else "\n", text.index("{")
    end = start
    for depth, key in enumerate(keys, 1):
        members = list(_members(text, start))
        indent = newline + "  " * depth
        # Of two members with one name, the last counts.
        found = next((span for name, span in reversed(members) if name == key), None)
        if found is None:
            for inner in reversed(keys[depth:]):
                value = {inner: value}
            member = f"{indent}{json.dumps(key)}: {_written(value, indent)}"
            at = members[-1][1][1] if members else start + 1
            return text[:at] + (f",{member}" if members else member + indent[:-2]) + text[at:]
        start, end = found
    return text[:start] + _written(value, newline + "  " * len(keys)) + text[end:]


def _members(text: str, brace: int) -> Iterator[tuple[str, tuple[int, int]]]:
    """The name of each member of an object, and where its value starts and ends."""
    end = brace + 1
    while text[start := _skip(text, end)] != "}":
        name, end = _DECODER.raw_decode(text, start)
        start = _skip(text, end)
        end = _DECODER.raw_decode(text, start)[1]
        yield name, (start, end)


def _skip(text: str, at: int) -> int:
    found = _BETWEEN.match(text, at)
    return found.end() if found else at


def _written(value: Json, indent: str) -> str:
    return json.dumps(value, indent=2).replace("\n", indent)
