"""Durations as users write them: seconds, or text such as `90s`, `30m` and `1h30m`."""

import re

from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import DURATION_SECONDS
from graphx.protocol.values import Json

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,15})?"
_PART = rf"({_NUMBER}) ?(ms|s|m|h|d) ?"


def parse_duration(value: Json) -> float:
    """The seconds that `value` stands for."""
    seconds = -1.0
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, str) and re.fullmatch(_NUMBER, value.strip()):
        seconds = float(value)
    elif isinstance(value, str) and re.fullmatch(f"(?:{_PART}){{1,5}}", value.strip()):
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_PART, value))
    if not 0 <= seconds <= DURATION_SECONDS:
        raise GraphXError(
            "invalid_duration",
            f"{value!r:.60} is not a duration",
            "write seconds, or text such as 90s, 30m or 1h, up to ten years",
        )
    return float(seconds)
