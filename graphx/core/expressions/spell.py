"""Writes a stored expression as text again, for messages and diagrams."""

import json

from graphx.core.expressions import tree as t
from graphx.core.expressions.filters import FILTERS


def spell(expr: t.Expr) -> str:
    match expr:
        case t.Const(value):
            return json.dumps(value, ensure_ascii=False)
        case t.Name(name):
            return "item" if name == t.ITEM else name
        case t.Get(of, str(key)) if key.isidentifier():
            return f"{_operand(of)}.{key}"
        case t.Get(of, key):
            return f"{_operand(of)}[{spell(t.Const(key))}]"
        case t.Index(of, key):
            return f"{_operand(of)}[{spell(key)}]"
        case t.Slice(of, start, stop, step):
            bounds = ("" if bound == t.Const(None) else spell(bound) for bound in (start, stop, step))
            return f"{_operand(of)}[{':'.join(bounds).removesuffix(':')}]"
        case t.ListOf(items):
            return f"[{', '.join(map(spell, items))}]"
        case t.MappingOf(entries):
            return "{" + ", ".join(f"{spell(t.Const(key))}: {spell(v)}" for key, v in entries.items()) + "}"
        case t.Not(t.Is(of, test)):
            return f"{_piped(of)} is not {test}"
        case t.Not(of):
            return f"not {_piped(of)}"
        case t.And(operands):
            return " and ".join(map(_clause, operands))
        case t.Or(operands):
            return " or ".join(map(_clause, operands))
        case t.Compare(operator, left, right) | t.Arithmetic(operator, left, right):
            return f"{_piped(left)} {operator} {_piped(right)}"
        case t.If(branches, otherwise):
            choices = "".join(f"{_clause(value)} if {_clause(test)} else " for test, value in branches)
            return choices + _clause(otherwise)
        case t.Is(of, test):
            return f"{_piped(of)} is {test}"
        case t.Filter(of, name, args, each):
            given = list(args)
            defaults = list(FILTERS[name].parameters.values())
            while given and given[-1] == t.Const(defaults[len(given) - 1]):
                given.pop()
            inside = ", ".join(map(spell, [*given, *([each] if each else [])]))
            return f"{_piped(of)} | {name}" + (f"({inside})" if inside else "")
        case t.Text(parts):
            return " ~ ".join(map(_piped, parts)) or '""'
        case t.For(names, over):
            return f"{{% for {', '.join(names)} in {spell(over)} %}}"


def brief(expr: t.Expr) -> str:
    """In backticks, and short enough for a message."""
    text = spell(expr)
    return f"`{text if len(text) <= 160 else text[:159] + '…'}`"


def _operand(expr: t.Expr) -> str:
    is_atom = isinstance(expr, t.Const | t.Name | t.Get | t.Index | t.Slice | t.ListOf | t.MappingOf | t.For)
    return spell(expr) if is_atom else f"({spell(expr)})"


def _piped(expr: t.Expr) -> str:
    return spell(expr) if isinstance(expr, t.Filter) else _operand(expr)


def _clause(expr: t.Expr) -> str:
    return _operand(expr) if isinstance(expr, t.And | t.Or | t.If) else spell(expr)
