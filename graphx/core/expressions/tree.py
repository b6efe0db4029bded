"""The stored form of an expression. It holds no source positions, so layout changes no digest."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from graphx.protocol.values import Json

type Path = tuple[str | int, ...]
type Comparison = Literal["==", "!=", "<", "<=", ">", ">=", "in", "not in"]
type Operator = Literal["+", "-", "*", "/", "//", "%", "**"]

# The name under which a filter's `each` sees an item. Users cannot write it.
ITEM = "@"
LOOP = "loop"


class Term(Struct, frozen=True, array_like=True, omit_defaults=True, tag=str.lower):
    """Stored as an array that starts with the tag: `["get", ["name", "inputs"], "issue"]`."""


class Const(Term, frozen=True):
    value: Json


class Name(Term, frozen=True):
    name: str


class Get(Term, frozen=True):
    """A field or an item whose key is written out."""

    of: Expr
    key: str | int


class Index(Term, frozen=True):
    """A field or an item whose key is computed."""

    of: Expr
    key: Expr


class Slice(Term, frozen=True):
    """A bound that is left out is `Const(None)`."""

    of: Expr
    start: Expr
    stop: Expr
    step: Expr


class ListOf(Term, frozen=True):
    items: tuple[Expr, ...]


class MappingOf(Term, frozen=True):
    entries: dict[str, Expr]


class Not(Term, frozen=True):
    of: Expr


class And(Term, frozen=True):
    operands: tuple[Expr, ...]


class Or(Term, frozen=True):
    operands: tuple[Expr, ...]


class Compare(Term, frozen=True):
    operator: Comparison
    left: Expr
    right: Expr


class Arithmetic(Term, frozen=True):
    operator: Operator
    left: Expr
    right: Expr


class If(Term, frozen=True):
    """An inline `if`, or an `{% if %}` with its `elif`s: the value beside the first test that holds."""

    branches: tuple[tuple[Expr, Expr], ...]
    otherwise: Expr


class Is(Term, frozen=True):
    """`of is test`. Tests that compare are stored as `Compare`."""

    of: Expr
    test: str


class Filter(Term, frozen=True):
    """`args` has every parameter, in order. `each` is evaluated on every item: an attribute, test or filter."""

    of: Expr
    name: str
    args: tuple[Expr, ...] = ()
    each: Expr | None = None


class Text(Term, frozen=True):
    """Its parts, rendered and joined: a template, or `a ~ b`."""

    parts: tuple[Expr, ...]


class For(Term, frozen=True):
    """`{% for names in over if when %}body{% else %}otherwise{% endfor %}`. Its value is text."""

    names: tuple[str, ...]
    over: Expr
    when: Expr | None
    body: Expr
    otherwise: Expr


type Expr = (
    Const | Name | Get | Index | Slice | ListOf | MappingOf | Not | And | Or | Compare | Arithmetic | If | Is
    | Filter | Text | For
)  # fmt: skip


def list_of(items: Sequence[Expr]) -> Expr:
    """A constant if all its items are."""
    values = [item.value for item in items if isinstance(item, Const)]
    return Const(values) if len(values) == len(items) else ListOf(tuple(items))


def mapping_of(entries: dict[str, Expr]) -> Expr:
    """A constant if all its values are."""
    values = {key: value.value for key, value in entries.items() if isinstance(value, Const)}
    return Const(values) if len(values) == len(entries) else MappingOf(entries)


def children(expr: Expr) -> tuple[Expr, ...]:
    match expr:
        case Const() | Name():
            return ()
        case Get() | Not() | Is():
            return (expr.of,)
        case Index():
            return (expr.of, expr.key)
        case Slice():
            return (expr.of, expr.start, expr.stop, expr.step)
        case ListOf(parts) | And(parts) | Or(parts) | Text(parts):
            return parts
        case MappingOf():
            return tuple(expr.entries.values())
        case Compare() | Arithmetic():
            return (expr.left, expr.right)
        case If():
            return (*(part for branch in expr.branches for part in branch), expr.otherwise)
        case Filter():
            return (expr.of, *expr.args, *([expr.each] if expr.each else []))
        case For():
            return (expr.over, *([expr.when] if expr.when else []), expr.body, expr.otherwise)


def path_of(expr: Expr) -> Path | None:
    """`("a", "b", 0)` for `a.b[0]`, and None for anything but a name with written-out keys."""
    keys: Path = ()
    while isinstance(expr, Get):
        keys = (expr.key, *keys)
        expr = expr.of
    return (expr.name, *keys) if isinstance(expr, Name) else None


def references(expr: Expr) -> list[Path]:
    """The paths of free names that an expression reads, each once. A computed key ends a path."""
    found: dict[Path, None] = {}

    def visit(expr: Expr, bound: frozenset[str]) -> None:
        if path := path_of(expr):
            if path[0] not in bound:
                found[path] = None
        elif isinstance(expr, For):
            visit(expr.over, bound)
            if expr.when:
                visit(expr.when, bound.union(expr.names))
            visit(expr.body, bound.union(expr.names, [LOOP]))
            visit(expr.otherwise, bound)
        else:
            for child in children(expr):
                visit(child, bound)

    visit(expr, frozenset([ITEM]))
    return list(found)
