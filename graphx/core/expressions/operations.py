"""What operators and tests do to JSON values, and the meter that bounds an evaluation."""

import json
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, Final

import msgspec

from graphx.protocol import limits
from graphx.protocol.errors import joined
from graphx.protocol.values import Json

MISSING: Final[Any] = msgspec.UNSET

KIND_OF: Final[dict[type, str]] = {
    type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string", list: "array",
    dict: "object",
}  # fmt: skip
NOUNS: Final = {
    "string": "text", "integer": "an integer", "number": "a number", "boolean": "a boolean",
    "array": "a list", "object": "an object", "null": "null",
}  # fmt: skip

_CHARACTERS_A_STEP = 50
_as_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class Refusal(Exception):
    """An operation has no result. The evaluator adds the text of the expression."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(joined(cause, fix))
        self.cause, self.fix = cause, fix


class Meter:
    """Counts an evaluation's work. Every value that it builds is measured first, so sharing hides no size."""

    __slots__ = ("_sizes", "_steps")

    def __init__(self) -> None:
        self._steps = limits.EXPRESSION_STEPS
        # The value is kept so that its id is not reused.
        self._sizes: dict[int, tuple[int, Json]] = {}

    def spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise Refusal(
                f"it takes more than {limits.EXPRESSION_STEPS:,} steps",
                "do this work in a command or a function",
            )

    def size(self, value: Json) -> int:
        """About the length of the value's JSON."""
        kind = value.__class__
        if kind is str:
            return len(value) + 2
        if kind is not list and kind is not dict:
            return 2 + value.bit_length() // 4 if kind is int else 4
        if known := self._sizes.get(id(value)):
            return known[0]
        size = len(msgspec.json.encode(value))
        self.spend(size // _CHARACTERS_A_STEP)
        if size > 1024:
            self._sizes[id(value)] = (size, value)
        return size

    def read(self, value: Json, times: int = 1) -> None:
        self.spend(self.size(value) * times // _CHARACTERS_A_STEP)

    def write(self, size: int) -> None:
        if size > limits.RENDERED_CHARACTERS:
            raise Refusal(
                f"its result is longer than {limits.RENDERED_CHARACTERS:,} characters",
                "shorten it with a slice or `truncate`, or pass a file's path",
            )
        self.spend(size // _CHARACTERS_A_STEP)

    def collect(self, values: Iterable[Json]) -> list[Json]:
        """A list of the values, given up as soon as it is too large."""
        result: list[Json] = []
        size = 0
        for value in values:
            size += self.size(value)
            if size > limits.RENDERED_CHARACTERS:
                break
            result.append(value)
        self.write(size)
        return result

    def join(self, values: Iterable[Json], separator: str = "") -> str:
        pieces = self.collect(map(as_text, values))
        self.write(sum(map(len, pieces)) + len(separator) * max(len(pieces) - 1, 0))
        return separator.join(pieces)


def as_text(value: Json) -> str:
    """Text stays as it is, and everything else renders as JSON."""
    return value if isinstance(value, str) else _as_json(value)


def excerpt(value: Json) -> str:
    text = _as_json(value[:80] if isinstance(value, str) else value)
    return text if len(text) <= 60 else text[:59] + "…"


def noun(value: Json) -> str:
    return NOUNS[KIND_OF[value.__class__]]


def is_number(value: Json) -> bool:
    return value.__class__ is int or value.__class__ is float


def number(value: Json) -> Json:
    if not is_number(value):
        raise Refusal(f"it needs a number, but got {noun(value)}", "convert it with `| int` or `| float`")
    if (isinstance(value, int) and value.bit_length() > limits.INTEGER_BITS) or not math.isfinite(value):
        raise OverflowError
    return value


def integer(value: Json) -> int:
    # JSON Schema counts 2.0 as an integer.
    if number(value) != int(value):
        raise Refusal(f"it needs an integer, but got {value}", "convert it with `| int`")
    return int(value)


def text(value: Json) -> str:
    if not isinstance(value, str):
        raise Refusal(f"it needs text, but got {noun(value)}", "convert it with `| string`")
    return value


def sized(value: Json) -> Json:
    """A list, or what acts as one: an object's keys, or the characters of text."""
    if value.__class__ not in (list, dict, str):
        raise Refusal(f"it needs a list, an object or text, but got {noun(value)}")
    return value


def get(value: Json, key: Json) -> Json:
    if value.__class__ is dict and key.__class__ is str:
        return value.get(key, MISSING)
    if value.__class__ in (list, str) and is_number(key) and key == int(key):
        return value[int(key)] if -len(value) <= key < len(value) else MISSING
    return MISSING


def equal(left: Json, right: Json) -> bool:
    """Python's `==`, except that true is not 1."""
    if left != right:
        return False
    if left.__class__ is list:
        return all(map(equal, left, right, strict=False))
    if left.__class__ is dict:
        return all(equal(value, right[key]) for key, value in left.items())
    return isinstance(left, bool) == isinstance(right, bool)


def fingerprint(value: Json) -> str:
    """The same text for equal values. Unlike numbers, text cannot be chosen to collide in a hash table."""
    if value.__class__ is list:
        return f"[{','.join(map(fingerprint, value))}]"
    if value.__class__ is dict:
        return f"{{{','.join(f'{key!r}:{fingerprint(value[key])}' for key in sorted(value))}}}"
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def compare(meter: Meter, symbol: str, left: Json, right: Json) -> bool:
    if symbol in ("in", "not in"):
        return _contains(meter, right, left) == (symbol == "in")
    # Lists and objects are compared item by item, in Python.
    meter.read(left, 10 if left.__class__ in (list, dict) else 1)
    if symbol in ("==", "!="):
        return equal(left, right) == (symbol == "==")
    if not ((is_number(left) and is_number(right)) or (isinstance(left, str) and isinstance(right, str))):
        raise Refusal(f"{noun(left)} and {noun(right)} have no order", "compare two numbers or two texts")
    return _ORDERS[symbol](left, right)


def _contains(meter: Meter, container: Json, value: Json) -> bool:
    if sized(container).__class__ is dict:
        return isinstance(value, str) and value in container
    if isinstance(value, str) and container.__class__ is list:
        meter.spend(len(container) * (1 + len(value) // 500) // 25)
        return value in container
    meter.read(container)
    if isinstance(container, str):
        return text(value) in container
    meter.spend(len(container) // 4)
    return any(equal(item, value) for item in container)


_ARITHMETIC: dict[str, Callable[[Json, Json], Json]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": lambda a, b: a / b,
    "//": lambda a, b: a // b, "%": operator.mod, "**": pow,
}  # fmt: skip


def calculate(meter: Meter, symbol: str, left: Json, right: Json) -> Json:
    if symbol == "+" and left.__class__ is list and right.__class__ is list:
        meter.write(meter.size(left) + meter.size(right))
        return left + right
    left, right = number(left), number(right)
    if symbol == "**":
        if left < 0 and right != int(right):
            raise Refusal("a negative number has no fractional power")
        if left:
            # As floats, it overflows at once, where integers would grow for hours.
            math.pow(left, right)
    return number(_ARITHMETIC[symbol](left, right))


# The kinds of value for which each test of a type holds.
KIND_TESTS: Final = {
    "none": {"null"}, "boolean": {"boolean"}, "integer": {"integer"}, "float": {"number"},
    "number": {"integer", "number"}, "string": {"string"}, "mapping": {"object"},
    "sequence": {"array", "string", "object"}, "iterable": {"array", "string", "object"},
}  # fmt: skip
OTHER_TESTS: Final[dict[str, Callable[[Json], bool]]] = {
    "defined": lambda value: value is not MISSING,
    "true": lambda value: value is True,
    "false": lambda value: value is False,
    "odd": lambda value: number(value) % 2 == 1,
    "even": lambda value: number(value) % 2 == 0,
}
