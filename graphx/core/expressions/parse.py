"""Text to a stored expression. Text with no `{{` or `{%` costs no import of Jinja2."""

from collections.abc import Callable

from msgspec import Struct

from graphx.core.expressions.faults import Fault, Unreadable, fault_at
from graphx.core.expressions.tree import Const, Expr
lazy from graphx.core.expressions.syntax import read
lazy from graphx.core.expressions.translate import Translator

__all__ = ["Fault", "Parsed", "is_template", "parse_expression", "parse_template"]


class Parsed(Struct, frozen=True):
    """If there are `faults`, `expr` means nothing. `check` reports them again, with its own."""

    text: str
    expr: Expr
    faults: tuple[Fault, ...] = ()
    # Where each part of `expr` stands in `text`, by the part's id.
    offsets: dict[int, int] = {}


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def parse_template(text: str, include: Callable[[str], Expr] | None = None) -> Parsed:
    """Exactly one `{{ }}` keeps its type. Anything else is text.

    `include` gives the expression of a file that the text includes, or raises GraphXError.
    """
    return _parse(text, include, bare=False) if is_template(text) else Parsed(text, Const(text))


def parse_expression(text: str) -> Parsed:
    """A bare expression, such as a `when`."""
    return _parse(text, None, bare=True)


def _parse(text: str, include: Callable[[str], Expr] | None, *, bare: bool) -> Parsed:
    translator = Translator(include)
    try:
        expr = translator.whole(read(text, bare=bare))
    except Unreadable as error:
        translator.errors.append(error)
        expr = Const(None)
    faults = tuple(fault_at(text, e.offset, e.code, e.message, e.fix) for e in translator.errors)
    return Parsed(text, Const(None) if faults else expr, faults, translator.offsets)
