"""Jinja's tree to GraphX's. Whatever is not translated here is not in the language."""

import math
import re
from collections.abc import Callable
from typing import Any, Final

from jinja2 import nodes as j

from graphx.core.expressions import tree as t
from graphx.core.expressions.faults import Unreadable, too_large
from graphx.core.expressions.filters import FILTERS, REQUIRED
from graphx.core.expressions.habits import FUNCTIONS
from graphx.core.expressions.operations import KIND_TESTS, OTHER_TESTS
from graphx.core.suggest import closest
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Json

_COMPARISONS: Final[dict[str, t.Comparison]] = {
    "eq": "==", "equalto": "==", "==": "==", "ne": "!=", "!=": "!=", "lt": "<", "lessthan": "<", "<": "<",
    "lteq": "<=", "le": "<=", "<=": "<=", "gt": ">", "greaterthan": ">", ">": ">", "gteq": ">=", "ge": ">=",
    ">=": ">=", "in": "in", "notin": "not in",
}  # fmt: skip
_TESTS = [*KIND_TESTS, *OTHER_TESTS, "undefined", "divisibleby", "eq", "ne", "lt", "le", "gt", "ge", "in"]
_ALIASES = {"d": "default", "count": "length"}
_SELECTIONS = ("select", "reject", "selectattr", "rejectattr")
# What other languages call the filters.
_SYNONYMS = {
    "len": "length", "size": "length", "str": "string", "strip": "trim", "sorted": "sort", "json": "tojson",
    "to_json": "tojson", "toJSON": "tojson", "splitlines": "lines", "reversed": "reverse", "filter": "select",
    "toLowerCase": "lower", "toUpperCase": "upper",
}  # fmt: skip
_IDIOMS = {
    "startswith": 'compare a slice: `text[:3] == "abc"`', "endswith": 'compare a slice: `text[-3:] == "abc"`',
    "contains": "write `part in whole`", "includes": "write `part in whole`",
    "get": "write `object.field | default(fallback)`", "format": "join the parts with `~`",
    "range": "write the list out, or use a `loop` node", "enumerate": "use `loop.index0` inside the `for`",
    "any": "write `list | select | length > 0`", "all": "write `list | reject | length == 0`",
    "safe": "remove it: nothing is escaped", "quote": "pass the value through `env` or as an item of argv",
}  # fmt: skip


class Translator:
    def __init__(self, include: Callable[[str], t.Expr] | None) -> None:
        self._include = include
        self.errors: list[Unreadable] = []
        self.offsets: dict[int, int] = {}
        # Parts that are folded away stay alive, so that no other part takes their ids.
        self._placed: list[t.Expr] = []

    def whole(self, parsed: j.Expr | list[j.Node]) -> t.Expr:
        try:
            expr = self._template(parsed) if isinstance(parsed, list) else self._expr(parsed)
        except RecursionError:
            raise too_large(0, "the expression is nested too deeply") from None
        level = [expr]
        for _ in range(limits.NESTING):
            if not (level := [child for part in level for child in t.children(part)]):
                return expr
        raise too_large(0, f"the expression is nested more than {limits.NESTING} deep")

    def _at[E: t.Expr](self, offset: int, expr: E) -> E:
        self._placed.append(expr)
        self.offsets.setdefault(id(expr), offset)
        return expr

    def _template(self, body: list[j.Node]) -> t.Expr:
        match body:
            case [j.Output(nodes=[only])]:
                return self._expr(only)
            case _:
                return self._body(body)

    def _body(self, body: list[j.Node]) -> t.Expr:
        parts: list[t.Expr] = []
        for node in body:
            parts += map(self._expr, node.nodes if isinstance(node, j.Output) else [node])
        texts = [part.value for part in parts if isinstance(part, t.Const) and isinstance(part.value, str)]
        return t.Const("".join(texts)) if len(texts) == len(parts) else t.Text(tuple(parts))

    def _expr(self, node: j.Node) -> t.Expr:
        try:
            return self._at(node.lineno or 0, self._translate(node))
        except Unreadable as error:
            if len(self.errors) < 100:
                self.errors.append(error)
            return t.Const(None)

    def _optional(self, node: j.Node | None, otherwise: Json = None) -> t.Expr:
        return self._expr(node) if node else t.Const(otherwise)

    def _translate(self, node: j.Node) -> t.Expr:
        expr = self._expr
        match node:
            case j.Name():
                return t.Const(None) if node.name == "null" else t.Name(node.name)
            case j.Getattr():
                return self._at(node.lineno + 1, t.Get(expr(node.node), node.attr))
            case j.TemplateData():
                return t.Const(node.data)
            case j.Const():
                return _constant(node)
            case j.Getitem(arg=j.Slice() as part):
                return t.Slice(expr(node.node), *map(self._optional, (part.start, part.stop, part.step)))
            case j.Getitem():
                return _keyed(expr(node.node), expr(node.arg))
            case j.List() | j.Tuple():
                return t.list_of([expr(item) for item in node.items])
            case j.Dict():
                return self._mapping(node)
            case j.Not():
                return t.Not(expr(node.node))
            case j.Neg() | j.Pos():
                return _signed(node, expr(node.node))
            case j.And() | j.Or():
                return self._logic(node)
            case j.BinExpr():
                symbol: Any = node.operator
                return t.Arithmetic(symbol, expr(node.left), expr(node.right))
            case j.Concat():
                return t.Text(tuple(map(expr, node.nodes)))
            case j.Compare():
                return self._comparison(node)
            case j.CondExpr():
                return t.If(((expr(node.test), expr(node.expr1)),), self._optional(node.expr2, ""))
            case j.Test():
                return self._test(node.lineno, expr(node.node), node.name, *self._arguments(node))
            case j.Filter(node=j.Expr() as value):
                return self._filter(node.lineno, expr(value), node.name, *self._arguments(node))
            case j.If():
                branches = tuple((expr(each.test), self._body(each.body)) for each in [node, *node.elif_])
                return t.If(branches, self._body(node.else_))
            case j.For(recursive=False):
                when = expr(node.test) if node.test else None
                return t.For(
                    _targets(node), expr(node.iter), when, self._body(node.body), self._body(node.else_)
                )
            case j.Include():
                return self._included(node)
            case j.Call():
                raise _call(node)
            case _:
                raise Unreadable(node.lineno or 0, "this form is not allowed", "use `if`, `for` and filters")

    def _included(self, node: j.Include) -> t.Expr:
        at, name = node.lineno, node.template
        if not self._include:
            fix = "move it to a `prompt` or a `promptFile`, or pass the text as an input"
            raise Unreadable(at, "only a prompt can include a file", fix)
        if not isinstance(name, j.Const) or not isinstance(name.value, str):
            fix = 'write `{% include "name.md" %}`, and choose between files with `{% if %}`'
            raise Unreadable(at, "the name of an included file must be written out, in quotes", fix)
        if node.ignore_missing or not node.with_context:
            raise Unreadable(at, "an include takes nothing but a file's name", "remove the words after it")
        try:
            return self._include(name.value)
        except GraphXError as error:
            raise Unreadable(name.lineno, error.cause, error.fix, error.code) from None

    def _mapping(self, node: j.Dict) -> t.Expr:
        entries: dict[str, t.Expr] = {}
        for pair in node.items:
            key = self._expr(pair.key)
            if not isinstance(key, t.Const) or not isinstance(key.value, str) or key.value in entries:
                raise Unreadable(pair.key.lineno, "this key is repeated or is not text", "quote each key, once")
            entries[key.value] = self._expr(pair.value)
        return t.mapping_of(entries)

    def _logic(self, node: j.And | j.Or) -> t.Expr:
        rights: list[j.Expr] = []
        left: Any = node
        while left.__class__ is node.__class__:
            rights.append(left.right)
            left = left.left
        return (t.And if isinstance(node, j.And) else t.Or)(tuple(map(self._expr, [left, *reversed(rights)])))

    def _comparison(self, node: j.Compare) -> t.Expr:
        sides = [self._expr(node.expr), *(self._expr(operand.expr) for operand in node.ops)]
        # A middle operand is stored twice, which nesting would make exponential.
        if any(
            operand.expr.find(j.Compare) or isinstance(operand.expr, j.Compare) for operand in node.ops[:-1]
        ):
            raise Unreadable(node.lineno, "a chain of comparisons holds another", "join them with `and`")
        links = [
            self._at(node.expr.lineno, t.Compare(_COMPARISONS[operand.op], left, right))
            for operand, left, right in zip(node.ops, sides, sides[1:], strict=False)
        ]
        return links[0] if len(links) == 1 else t.And(tuple(links))

    def _arguments(self, node: j.Filter | j.Test) -> tuple[list[t.Expr], dict[str, t.Expr]]:
        keywords: Any = node.kwargs
        named = {keyword.key: self._expr(keyword.value) for keyword in keywords}
        if node.dyn_args or node.dyn_kwargs or len(named) < len(keywords):
            raise Unreadable(node.lineno, "these arguments are not allowed", "write each one out, once")
        return [self._expr(arg) for arg in node.args], named

    def _test(self, at: int, value: t.Expr, name: str, args: list[t.Expr], named: dict[str, t.Expr]) -> t.Expr:
        name = {"null": "none", "None": "none", "True": "true", "False": "false"}.get(name, name)
        if name not in _TESTS and name not in _COMPARISONS:
            fix = (
                "write `value | length == 0`"
                if name == "empty"
                else _nearest(name, _TESTS, "compare with `==`")
            )
            raise Unreadable(at, f"there is no test `{name}`", fix, "unknown_filter")
        takes = int(name in _COMPARISONS or name == "divisibleby")
        if named or len(args) != takes:
            fix = "put brackets around the test" if args else f"write `{name}(value)`"
            raise Unreadable(at, f"the test `{name}` takes {'one' if takes else 'no'} argument", fix)
        if name in _COMPARISONS:
            return t.Compare(_COMPARISONS[name], value, args[0])
        if name == "divisibleby":
            return t.Compare("==", self._at(at, t.Arithmetic("%", value, args[0])), t.Const(0))
        return t.Not(t.Is(value, "defined")) if name == "undefined" else t.Is(value, name)

    def _filter(
        self, at: int, value: t.Expr, name: str, args: list[t.Expr], named: dict[str, t.Expr]
    ) -> t.Expr:
        name = _ALIASES.get(name, name)
        if name == "map":
            return t.Filter(value, name, (), self._at(at, self._mapped(at, args, named)))
        if name in _SELECTIONS:
            return t.Filter(value, "select", (), self._at(at, self._selected(at, name, args, named)))
        if name not in FILTERS:
            known = [*FILTERS, *_SELECTIONS]
            fix = _IDIOMS.get(name) or _nearest(
                _SYNONYMS.get(name, name), known, f"use one of {', '.join(known)}"
            )
            raise Unreadable(at, f"there is no filter `{name}`", fix, "unknown_filter")
        signature = FILTERS[name]
        names = list(signature.parameters)
        if signature.attribute_at is not None:
            names.insert(signature.attribute_at, "attribute")
        given = dict(zip(names, args, strict=False)) | named
        required = {key for key, default in signature.parameters.items() if default is REQUIRED}
        if len(given) < len(args) + len(named) or not required <= given.keys() <= set(names):
            usage = f"{name}({', '.join(names)})" if names else name
            raise Unreadable(at, f"the arguments do not fit the filter `{name}`", f"write `{usage}`")
        bound = tuple(given.get(key) or t.Const(default) for key, default in signature.parameters.items())
        each = self._attribute(at, given["attribute"], name == "sort") if "attribute" in given else None
        return t.Filter(value, name, bound, each)

    def _mapped(self, at: int, args: list[t.Expr], named: dict[str, t.Expr]) -> t.Expr:
        if not args and named.keys() - {"default"} == {"attribute"}:
            each = self._attribute(at, named["attribute"])
            return self._filter(at, each, "default", [named["default"]], {}) if "default" in named else each
        name = _written_name(at, args, 'write `map(attribute="name")` or `map("filter")`')
        if name not in FILTERS and name not in _ALIASES and name not in _SELECTIONS:
            fix = f'to take a field, write `map(attribute="{name}")`'
            raise Unreadable(at, f"there is no filter `{name}`", fix, "unknown_filter")
        return self._filter(at, self._at(at, t.Name(t.ITEM)), name, args[1:], named)

    def _selected(self, at: int, name: str, args: list[t.Expr], named: dict[str, t.Expr]) -> t.Expr:
        usage = f"""write `{name}({'"field", ' * name.endswith("attr")}"eq", value)`"""
        kept: t.Expr = self._at(at, t.Name(t.ITEM))
        if name.endswith("attr"):
            if not args:
                raise Unreadable(at, f"`{name}` needs the name of a field", usage)
            kept, args = self._attribute(at, args[0]), args[1:]
        if args or named:
            kept = self._at(at, self._test(at, kept, _written_name(at, args, usage), args[1:], named))
        return t.Not(kept) if name.startswith("reject") else kept

    def _attribute(self, at: int, attribute: t.Expr, may_be_several: bool = False) -> t.Expr:
        at = self.offsets.get(id(attribute), at)
        each: t.Expr = self._at(at, t.Name(t.ITEM))
        if not isinstance(attribute, t.Const) or not isinstance(attribute.value, str):
            return self._at(at, _keyed(each, attribute))
        if may_be_several and "," in attribute.value:
            return t.ListOf(tuple(self._attribute(at, t.Const(one)) for one in attribute.value.split(",", 100)))
        for key in attribute.value.split(".", limits.NESTING):
            each = self._at(at, t.Get(each, int(key) if re.fullmatch(r"[0-9]{1,9}", key) else key))
        return each


def _constant(node: j.Const) -> t.Expr:
    value: Json = node.value
    if isinstance(value, float) and not math.isfinite(value):
        raise Unreadable(node.lineno, "the number is too large", "put it in quotes", "limit")
    try:
        # Joins the halves of a character that is escaped as JSON would: "\ud83d\ude00".
        return t.Const(
            value.encode("utf-16", "surrogatepass").decode("utf-16") if isinstance(value, str) else value
        )
    except UnicodeError:
        raise Unreadable(node.lineno, "the text is not valid Unicode", "write the character itself") from None


def _keyed(owner: t.Expr, key: t.Expr) -> t.Expr:
    if isinstance(key, t.Const) and key.value.__class__ in (str, int):
        return t.Get(owner, key.value)
    return t.Index(owner, key)


def _signed(node: j.Neg | j.Pos, value: t.Expr) -> t.Expr:
    if isinstance(value, t.Const) and value.value.__class__ in (int, float):
        return t.Const(-value.value) if isinstance(node, j.Neg) else value
    return t.Arithmetic("-" if isinstance(node, j.Neg) else "+", t.Const(0), value)


def _targets(node: j.For) -> tuple[str, ...]:
    targets = node.target.items if isinstance(node.target, j.Tuple) else [node.target]
    names = tuple(
        each.name for each in targets if isinstance(each, j.Name) and each.name not in (t.LOOP, "null")
    )
    if not names or len(set(names)) < len(targets):
        raise Unreadable(
            node.target.lineno, "a `for` cannot give its items this name", "choose plain, new names"
        )
    return names


def _call(node: j.Call) -> Unreadable:
    name = node.node.attr if isinstance(node.node, j.Getattr) else getattr(node.node, "name", "")
    known = _SYNONYMS.get(name, name)
    if known in FILTERS:
        takes_more = len(node.args) > isinstance(node.node, j.Name)
        fix = f"use the filter: `value | {known}{'(...)' * takes_more}`"
    else:
        fix = (_IDIOMS | FUNCTIONS).get(name, "use a filter, or do the work in a command or a function")
    return Unreadable(node.node.lineno, f"`{name}(...)` is a call, and calls are not allowed", fix)


def _written_name(at: int, args: list[t.Expr], usage: str) -> str:
    if not args or not isinstance(args[0], t.Const) or not isinstance(args[0].value, str):
        raise Unreadable(at, "the name of a filter or test must be written out, in quotes", usage)
    return args[0].value


def _nearest(name: str, known: list[str], otherwise: str) -> str:
    return f"did you mean `{guess}`?" if (guess := closest(name, known)) else otherwise
