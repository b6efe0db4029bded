"""The filters. Each has Jinja's name, parameters and meaning, except where docs/expressions.md says."""

import json
import math
import re
from collections.abc import Callable
from itertools import batched, chain, repeat
from typing import Final, NamedTuple

from graphx.core.expressions.operations import (
    MISSING,
    Meter,
    Refusal,
    as_text,
    excerpt,
    fingerprint,
    get,
    integer,
    is_number,
    noun,
    number,
    sized,
    text,
)
from graphx.protocol import limits
from graphx.protocol.values import Json
lazy from graphx.core.expressions import markdown

REQUIRED: Final = object()


class Signature(NamedTuple):
    """`apply` takes the meter, the value, and the parameters, which map to their defaults.

    A filter that goes through items takes two lists in place of the value: the items, and what the filter's
    `each` made of them. An `attribute` parameter becomes `each`, at the place that Jinja gives it.
    """

    apply: Callable[..., Json]
    parameters: dict[str, Json] = {}
    attribute_at: int | None = None
    takes_items: bool = False


def _on_text(change: Callable[[str], Json]) -> Signature:
    def apply(meter: Meter, value: Json) -> Json:
        meter.read(value, 4)
        return change(as_text(value))

    return Signature(apply)


def _title(value: str) -> str:
    return re.sub(r"[^-\s({\[<]+", lambda word: word[0][0].upper() + word[0][1:].lower(), value)


def _titled(meter: Meter, value: Json) -> str:
    meter.read(value, 25)
    return _title(as_text(value))


def _trim(meter: Meter, value: Json, chars: Json) -> str:
    meter.read(value, 1 if chars is None else 1 + len(text(chars)) // 16)
    return as_text(value).strip(chars)


def _replace(meter: Meter, value: Json, old: Json, new: Json, count: Json) -> str:
    value, old, new = as_text(value), as_text(old), as_text(new)
    count = len(value) + 1 if count is None or integer(count) < 0 else min(integer(count), len(value) + 1)
    meter.read(value)
    meter.write(len(value) + min(value.count(old), count) * (len(new) - len(old)))
    return value.replace(old, new, count)


def _split(meter: Meter, value: Json, separator: Json, most: Json) -> list[str]:
    if separator is not None and not text(separator):
        raise Refusal("the separator is empty", "use `| list` for the characters")
    meter.read(text(value), 8)
    return value.split(separator, integer(most))


def _lines(meter: Meter, value: Json) -> list[str]:
    # Not `splitlines`, which also breaks at form feeds and Unicode separators inside a line.
    meter.read(text(value), 8)
    return value.replace("\r\n", "\n").removesuffix("\n").split("\n") if value else []


def _on_markdown(name: str, *parameters: str) -> Signature:
    def apply(meter: Meter, value: Json, *arguments: Json) -> Json:
        meter.read(text(value), 25)
        return getattr(markdown, name)(value, *map(text, arguments))

    return Signature(apply, dict.fromkeys(parameters, REQUIRED))


def _indent(meter: Meter, value: Json, width: Json, first: Json, blank: Json) -> str:
    value = as_text(value)
    meter.read(value, 8)
    lines = (value + "\n").splitlines()
    meter.spend(len(lines))
    meter.write(len(value) + len(lines) * (len(width) if isinstance(width, str) else max(integer(width), 0)))
    margin = width if isinstance(width, str) else " " * integer(width)
    rest = (margin + line if line or blank else line for line in lines[1:])
    return "\n".join([(margin if first else "") + lines[0], *rest])


def _truncate(meter: Meter, value: Json, length: Json, killwords: Json, end: Json, leeway: Json) -> str:
    meter.read(value)
    value, length = as_text(value), integer(length)
    if length < len(text(end)):
        raise Refusal(f"the length {length} leaves no room for the ending", "raise it, or use a slice")
    if len(value) <= length + integer(leeway):
        return value
    kept = value[: length - len(end)]
    return (kept if killwords else kept.rsplit(" ", 1)[0]) + end


def _tojson(meter: Meter, value: Json, indent: Json) -> str:
    meter.read(value, 1 if indent is None else 10)
    if indent is None:
        return json.dumps(value, ensure_ascii=False)
    meter.write(max(integer(indent), 0) * limits.NESTING)
    return meter.join(json.JSONEncoder(ensure_ascii=False, indent=integer(indent)).iterencode(value))


def _float(meter: Meter, value: Json, default: Json) -> Json:
    meter.read(value)
    try:
        result = float(value)
    except TypeError, ValueError:
        return default
    return result if math.isfinite(result) else default


def _int(meter: Meter, value: Json, default: Json, base: Json) -> Json:
    meter.read(value)
    try:
        return number(int(value, integer(base)) if isinstance(value, str) else int(value))
    except TypeError, ValueError:
        result = _float(meter, value, None)
        return default if result is None else number(int(result))


def _round(_: Meter, value: Json, precision: Json, method: Json) -> Json:
    if method not in ("common", "ceil", "floor"):
        raise Refusal(f"{excerpt(method)} is no method", 'use "common", "ceil" or "floor"')
    precision = integer(precision)
    if abs(precision) > 300:
        raise OverflowError
    if method == "common":
        return number(round(number(value), precision))
    step = math.ceil if method == "ceil" else math.floor
    return number(step(number(value) * 10**precision) / 10**precision)


def _list(meter: Meter, value: Json) -> list[Json]:
    if sized(value).__class__ is list:
        return value
    meter.spend(len(value))
    return list(value)


def _end(at: int) -> Signature:
    def apply(meter: Meter, value: Json) -> Json:
        return get(value if isinstance(value, str) else _list(meter, value), at)

    return Signature(apply)


def _reverse(meter: Meter, value: Json) -> Json:
    meter.read(value)
    return (value if isinstance(value, str) else _list(meter, value))[::-1]


def _object(meter: Meter, value: Json) -> dict[str, Json]:
    if value.__class__ is not dict:
        raise Refusal(f"it needs an object, but got {noun(value)}")
    meter.spend(len(value))
    return value


def _items(meter: Meter, value: Json) -> list[list[Json]]:
    return [list(entry) for entry in _object(meter, value).items()]


def _keys(meter: Meter, value: Json) -> list[str]:
    return list(_object(meter, value))


def _values(meter: Meter, value: Json) -> list[Json]:
    return list(_object(meter, value).values())


def _folded(keys: list[Json], case_sensitive: Json) -> list[Json]:
    return keys if case_sensitive else [key.lower() if isinstance(key, str) else key for key in keys]


def _ranks(keys: list[Json], case_sensitive: Json) -> Callable[[int], Json]:
    """The key by which the item at each place is ordered."""
    if len({"number" if is_number(key) else key.__class__ for key in keys}) > 1 or (
        keys and keys[0].__class__ in (dict, type(None))
    ):
        raise Refusal("the items have no order", "they must be all numbers or all text, or name an `attribute`")
    if keys and keys[0].__class__ is list:
        return [_folded(key, case_sensitive) for key in keys].__getitem__
    return _folded(keys, case_sensitive).__getitem__


def _sort(_: Meter, items: list[Json], keys: list[Json], reverse: Json, case_sensitive: Json) -> list[Json]:
    order = sorted(range(len(items)), key=_ranks(keys, case_sensitive), reverse=bool(reverse))
    return [items[place] for place in order]


def _dictsort(meter: Meter, value: Json, case_sensitive: Json, by: Json, reverse: Json) -> list[Json]:
    if by not in ("key", "value"):
        raise Refusal(f"it cannot sort by {excerpt(by)}", 'use "key" or "value"')
    meter.read(value)
    pairs = _items(meter, value)
    return _sort(meter, pairs, [pair[by == "value"] for pair in pairs], reverse, case_sensitive)


def _extreme(pick: Callable[..., int]) -> Signature:
    def apply(_: Meter, items: list[Json], keys: list[Json], case_sensitive: Json) -> Json:
        return get(items, pick(range(len(items)), key=_ranks(keys, case_sensitive), default=0))

    return Signature(apply, {"case_sensitive": False}, 1, True)


def _unique(meter: Meter, items: list[Json], keys: list[Json], case_sensitive: Json) -> list[Json]:
    meter.read(keys, 10)
    first: dict[str, Json] = {}
    for item, key in zip(items, _folded(keys, case_sensitive), strict=True):
        first.setdefault(fingerprint(key), item)
    return list(first.values())


def _sum(meter: Meter, _: list[Json], keys: list[Json], start: Json) -> Json:
    if start.__class__ is not list:
        return number(sum(map(number, keys), number(start)))
    if any(key.__class__ is not list for key in keys):
        raise Refusal("with a list as `start`, every item must be a list")
    meter.spend(sum(map(len, keys)))
    return meter.collect(chain(start, *keys))


def _flatten(meter: Meter, _: list[Json], keys: list[Json]) -> list[Json]:
    return _sum(meter, keys, [key if key.__class__ is list else [key] for key in keys], [])


def _batch(meter: Meter, items: list[Json], _: list[Json], width: Json, fill: Json) -> list[Json]:
    if (width := integer(width)) < 1:
        raise Refusal("a batch needs at least one item")
    gap = 0 if fill is None else -len(items) % width
    meter.spend(gap)
    return [
        list(batch) for batch in batched(meter.collect(chain(items, repeat(fill, gap))), width, strict=False)
    ]


def _join(meter: Meter, _: list[Json], keys: list[Json], separator: Json) -> str:
    return meter.join(keys, as_text(separator))


def _map(_: Meter, __: list[Json], keys: list[Json]) -> list[Json]:
    return keys


def _select(_: Meter, items: list[Json], keys: list[Json]) -> list[Json]:
    return [item for item, key in zip(items, keys, strict=True) if key]


def _length(_: Meter, value: Json) -> int:
    return len(sized(value))


def _abs(_: Meter, value: Json) -> Json:
    return abs(number(value))


def _default(_: Meter, value: Json, fallback: Json, boolean: Json) -> Json:
    return fallback if value is MISSING or (boolean and not value) else value


FILTERS: Final = {
    "abs": Signature(_abs),
    "batch": Signature(_batch, {"linecount": REQUIRED, "fill_with": None}, None, True),
    "capitalize": _on_text(str.capitalize),
    "checklist": _on_markdown("checklist"),
    "commands": _on_markdown("commands"),
    "default": Signature(_default, {"default_value": "", "boolean": False}),
    "dictsort": Signature(_dictsort, {"case_sensitive": False, "by": "key", "reverse": False}),
    "first": _end(0),
    "flatten": Signature(_flatten, {}, None, True),
    "float": Signature(_float, {"default": 0.0}),
    "indent": Signature(_indent, {"width": 4, "first": False, "blank": False}),
    "int": Signature(_int, {"default": 0, "base": 10}),
    "items": Signature(_items),
    "join": Signature(_join, {"d": ""}, 1, True),
    "keys": Signature(_keys),
    "last": _end(-1),
    "length": Signature(_length),
    "lines": Signature(_lines),
    "list": Signature(_list),
    "lower": _on_text(str.lower),
    "map": Signature(_map, {}, None, True),
    "max": _extreme(max),
    "min": _extreme(min),
    "replace": Signature(_replace, {"old": REQUIRED, "new": REQUIRED, "count": None}),
    "reverse": Signature(_reverse),
    "round": Signature(_round, {"precision": 0, "method": "common"}),
    "section": _on_markdown("section", "title"),
    "select": Signature(_select, {}, None, True),
    "sort": Signature(_sort, {"reverse": False, "case_sensitive": False}, 2, True),
    "split": Signature(_split, {"sep": None, "maxsplit": -1}),
    "string": _on_text(str),
    "sum": Signature(_sum, {"start": 0}, 0, True),
    "title": Signature(_titled),
    "tojson": Signature(_tojson, {"indent": None}),
    "trim": Signature(_trim, {"chars": None}),
    "truncate": Signature(_truncate, {"length": 255, "killwords": False, "end": "...", "leeway": 5}),
    "unique": Signature(_unique, {"case_sensitive": False}, 1, True),
    "upper": _on_text(str.upper),
    "values": Signature(_values),
}
