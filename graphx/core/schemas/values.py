"""What every value must be, whatever its schema: JSON, and not too deep."""

import math

from graphx.protocol import limits
from graphx.protocol.values import Json


def shape_fault(value: Json, depth: int = 0) -> str | None:
    """What keeps a value from being stored and read back unchanged, as "cause; fix"."""
    kind = value.__class__
    if kind is str or kind is bool or value is None:
        return None
    if kind is int:
        fits = value.bit_length() <= limits.INTEGER_BITS
        return None if fits else "holds an integer that is too large; pass it as text"
    if kind is float:
        return None if math.isfinite(value) else f"holds {value}, which JSON lacks; use null or text"
    if kind is not list and kind is not dict:
        return f"holds a Python `{kind.__name__}`; use text, numbers, booleans, null, lists and objects"
    if depth >= limits.NESTING:
        return f"is nested more than {limits.NESTING} deep; flatten it"
    if kind is dict and not all(key.__class__ is str for key in value):
        return "holds a key that is not text; put it in quotes"
    for item in value.values() if kind is dict else value:
        if item.__class__ is not str and (fault := shape_fault(item, depth + 1)):
            return fault
    return None
