"""What each filter takes and gives."""

from collections.abc import Callable, Sequence
from typing import Final

from msgspec import Struct

from graphx.core.expressions import types as ty
from graphx.core.expressions.guards import only
from graphx.core.expressions.types import ANY, INTEGER, NEVER, NULL, NUMBER, STRING, Type

OBJECT: Final = ty.record({}, ANY)
SIZED: Final = ty.union([ty.array(), STRING, OBJECT])
_SCALAR = ty.union([STRING, NUMBER, ty.BOOLEAN, NULL])

PARAMETERS: Final = {
    "linecount": INTEGER, "by": ty.enum("key", "value"), "width": ty.union([INTEGER, STRING]), "base": INTEGER,
    "count": ty.nullable(INTEGER), "precision": INTEGER, "method": ty.enum("common", "ceil", "floor"),
    "sep": ty.nullable(STRING), "maxsplit": INTEGER, "start": ty.union([NUMBER, ty.array()]),
    "indent": ty.nullable(INTEGER), "chars": ty.nullable(STRING), "length": INTEGER, "end": STRING,
    "leeway": INTEGER, "title": STRING,
}  # fmt: skip


class FilterUse(Struct, frozen=True):
    """The types of a filter's value, its items, what its `each` makes of them, and its arguments."""

    value: Type
    item: Type
    key: Type
    args: Sequence[Type]


def item_of(type_: Type) -> Type:
    """What a `for` gets: a list's items, an object's keys, or the characters of text."""
    if type_.is_any:
        return ANY
    return ty.union(type_.items if kind == "array" else STRING for kind in type_.kinds & SIZED.kinds)


def sequence_like(type_: Type) -> Type:
    """Some of the items or characters, in any order."""
    if type_.is_any:
        return ANY
    return ty.union(STRING if kind == "string" else ty.array(item_of(type_)) for kind in type_.kinds)


def number_from(*types: Type) -> Type:
    if any(each.is_any for each in types):
        return ANY
    return NUMBER if any("number" in each.kinds for each in types) else INTEGER


def is_ordered(type_: Type) -> bool:
    if type_.kinds == {"array"}:
        return all(map(is_ordered, type_.places or [_flat(type_.items)]))
    return type_.is_any or any(type_.kinds <= kinds for kinds in (ty.NUMERIC, {"string"}, {"boolean"}))


def _flat(type_: Type) -> Type:
    return OBJECT if "array" in type_.kinds else type_


def _members(use: FilterUse) -> Type:
    return ANY if use.value.is_any else ty.members(use.value)


def _pairs(use: FilterUse) -> Type:
    return ty.array(ty.row([STRING, _members(use)]))


def _sum(use: FilterUse) -> Type:
    if use.args[0].kinds == {"array"}:
        return ty.array(ty.union([use.key.items if use.key.kinds else NEVER, use.args[0].items]))
    return number_from(use.key, use.args[0])


def _flatten(use: FilterUse) -> Type:
    inner = [use.item.items] if "array" in use.item.kinds else []
    return ty.array(ty.union([only(use.item, use.item.kinds - {"array"}), *inner]))


def _batch(use: FilterUse) -> Type:
    return ty.array(ty.array(use.item if use.args[1].kinds == {"null"} else ty.union([use.item, use.args[1]])))


def _round(use: FilterUse) -> Type:
    return number_from(use.value) if use.args[1].values == ("common",) else NUMBER


# The value that each takes, and its result. `default` takes what may be absent, so the checker has it.
RULES: Final[dict[str, tuple[Type, Callable[[FilterUse], Type]]]] = {
    **dict.fromkeys(
        ("capitalize", "indent", "lower", "replace", "string", "title", "tojson", "trim", "truncate", "upper"),
        (ANY, lambda _: STRING),
    ),
    **dict.fromkeys(("first", "last", "min", "max"), (SIZED, lambda use: use.item)),
    **dict.fromkeys(("list", "select", "sort", "unique"), (SIZED, lambda use: ty.array(use.item))),
    **dict.fromkeys(("checklist", "commands", "lines", "split"), (STRING, lambda _: ty.array(STRING))),
    **dict.fromkeys(("dictsort", "items"), (OBJECT, _pairs)),
    "abs": (NUMBER, lambda use: number_from(use.value)),
    "batch": (SIZED, _batch),
    "flatten": (ty.array(), _flatten),
    "float": (_SCALAR, lambda use: ty.union([NUMBER, use.args[0]])),
    "int": (_SCALAR, lambda use: ty.union([INTEGER, use.args[0]])),
    "join": (SIZED, lambda _: STRING),
    "keys": (OBJECT, lambda _: ty.array(STRING)),
    "length": (SIZED, lambda _: INTEGER),
    "map": (SIZED, lambda use: ty.array(use.key)),
    "reverse": (SIZED, lambda use: sequence_like(use.value)),
    "round": (NUMBER, _round),
    "section": (STRING, lambda _: ty.nullable(STRING)),
    "sum": (ty.array(), _sum),
    "values": (OBJECT, lambda use: ty.array(_members(use))),
}
