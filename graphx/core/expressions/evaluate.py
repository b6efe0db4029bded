"""Evaluates a stored expression, within limits on its work and on the size of its result."""

from collections.abc import Callable, Iterator
from typing import Any

from graphx.core.expressions import operations as op
from graphx.core.expressions import tree as t
from graphx.core.expressions.filters import FILTERS
from graphx.core.expressions.operations import MISSING, Refusal, as_text
from graphx.core.expressions.spell import brief
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Json

__all__ = ["MISSING", "NoValue", "as_text", "evaluate"]


def evaluate(expr: t.Expr, lookup: Callable[[str], Json]) -> Json:
    """`lookup` gives a free name's value, or MISSING. The result may share parts with those values."""
    if isinstance(expr, t.Const):
        return expr.value
    return _Evaluation(lookup).value(expr)


class _Unevaluable(GraphXError):
    def __init__(self, expr: t.Expr, cause: str, fix: str = "") -> None:
        super().__init__("expression", f"cannot evaluate {brief(expr)}: {cause}", fix)
        self.expr = expr


class NoValue(_Unevaluable):
    """A value is needed, and `expr` has none."""


class _Evaluation(op.Meter):
    __slots__ = ("_lookup", "_names")

    def __init__(self, lookup: Callable[[str], Json]) -> None:
        super().__init__()
        self._lookup = lookup
        self._names: dict[str, Json] = {}

    def value(self, expr: t.Expr) -> Json:
        value = self.maybe(expr)
        if value is MISSING:
            raise NoValue(expr, self._why_missing(expr), "add `| default(...)` or test it with `is defined`")
        return value

    def maybe(self, expr: t.Expr) -> Json:
        try:
            self.spend(1)
            return _RULES[expr.__class__](self, expr)
        except Refusal as refusal:
            raise _Unevaluable(expr, refusal.cause, refusal.fix) from None
        except ZeroDivisionError:
            raise _Unevaluable(expr, "it divides by zero", "test the divisor first") from None
        except OverflowError:
            raise _Unevaluable(expr, "a number is too large") from None
        except RecursionError:
            raise _Unevaluable(expr, "a value is nested too deeply") from None
        except (TypeError, ValueError) as error:
            raise _Unevaluable(expr, f"a value does not fit ({error})") from None

    def _why_missing(self, expr: t.Expr) -> str:
        if isinstance(expr, t.Filter):
            return self._why_missing(expr.args[0]) if expr.name == "default" else f"{brief(expr.of)} is empty"
        if not isinstance(expr, t.Get | t.Index):
            return f"{brief(expr)} has no value"
        owner = self.maybe(expr.of)
        if owner is MISSING:
            return self._why_missing(expr.of)
        key = expr.key if isinstance(expr, t.Get) else self.value(expr.key)
        if owner.__class__ in (list, str) and op.is_number(key):
            return f"index {key} is out of range, as {brief(expr.of)} has length {len(owner)}"
        return f"{brief(expr.of)} is {op.noun(owner)} and has no field {op.excerpt(key)}"

    def const(self, expr: t.Const) -> Json:
        return expr.value

    def name(self, expr: t.Name) -> Json:
        names = self._names
        if expr.name not in names:
            names[expr.name] = self._lookup(expr.name)
        return names[expr.name]

    def get(self, expr: t.Get) -> Json:
        return op.get(self.maybe(expr.of), expr.key)

    def index(self, expr: t.Index) -> Json:
        return op.get(self.maybe(expr.of), self.value(expr.key))

    def slice(self, expr: t.Slice) -> Json:
        value = self.value(expr.of)
        if value.__class__ not in (list, str):
            raise Refusal(f"it needs a list or text, but got {op.noun(value)}")
        bounds = map(self.value, (expr.start, expr.stop, expr.step))
        start, stop, step = (None if bound is None else op.integer(bound) for bound in bounds)
        if step == 0:
            raise Refusal("the step of a slice cannot be 0")
        result = value[start:stop:step]
        self.read(result)
        return result

    def list_of(self, expr: t.ListOf) -> Json:
        return self.collect(map(self.value, expr.items))

    def mapping_of(self, expr: t.MappingOf) -> Json:
        self.spend(sum(map(len, expr.entries)) // 50)
        return dict(zip(expr.entries, self.collect(map(self.value, expr.entries.values())), strict=True))

    def negation(self, expr: t.Not) -> bool:
        return not self.value(expr.of)

    def logic(self, expr: t.And | t.Or) -> Json:
        decisive = isinstance(expr, t.Or)
        for operand in expr.operands[:-1]:
            if bool(value := self.value(operand)) == decisive:
                return value
        return self.value(expr.operands[-1])

    def compare(self, expr: t.Compare) -> bool:
        return op.compare(self, expr.operator, self.value(expr.left), self.value(expr.right))

    def arithmetic(self, expr: t.Arithmetic) -> Json:
        return op.calculate(self, expr.operator, self.value(expr.left), self.value(expr.right))

    def choice(self, expr: t.If) -> Json:
        for test, result in expr.branches:
            if self.value(test):
                return self.value(result)
        return self.value(expr.otherwise)

    def test(self, expr: t.Is) -> bool:
        value = self.maybe(expr.of) if expr.test == "defined" else self.value(expr.of)
        if kinds := op.KIND_TESTS.get(expr.test):
            return op.KIND_OF[value.__class__] in kinds
        return op.OTHER_TESTS[expr.test](value)

    def filter(self, expr: t.Filter) -> Json:
        signature = FILTERS[expr.name]
        if expr.name == "default":
            # The fallback is evaluated only if it is used.
            value = signature.apply(self, self.maybe(expr.of), MISSING, self.value(expr.args[1]))
            return self.maybe(expr.args[0]) if value is MISSING else value
        value = self.value(expr.of)
        args = [self.value(arg) for arg in expr.args]
        if not signature.takes_items:
            result = signature.apply(self, value, *args)
            if isinstance(result, str):
                self.write(len(result))
            return result
        self.spend(2 * len(op.sized(value)))
        keys = items = list(value)
        if each := expr.each:
            keys = self.collect(self.value(each) for _ in self._bound((t.ITEM,), items))
        else:
            self.read(value, 2)
        return signature.apply(self, items, keys, *args)

    def text(self, expr: t.Text) -> str:
        return self.join(map(self.value, expr.parts))

    def loop(self, expr: t.For) -> str:
        over = op.sized(self.value(expr.over))
        self.spend(len(over))
        items = list(over)
        if when := expr.when:
            items = [item for item in self._bound(expr.names, items) if self.value(when)]
        if not items:
            return as_text(self.value(expr.otherwise))
        # Both generators run to their end, which is where they restore the names.
        rounds = zip(self._bound(expr.names, items), self._bound((t.LOOP,), self._places(items)), strict=True)
        return self.join(self.value(expr.body) for _ in rounds)

    def _places(self, items: list[Json]) -> Iterator[dict[str, Json]]:
        length = len(items)
        for at in range(length):
            self.spend(3)
            place = {
                "index": at + 1, "index0": at, "revindex": length - at, "revindex0": length - at - 1,
                "first": at == 0, "last": at == length - 1, "length": length,
            }  # fmt: skip
            if at:
                place["previtem"] = items[at - 1]
            if at + 1 < length:
                place["nextitem"] = items[at + 1]
            yield place

    def _bound(self, targets: tuple[str, ...], items: list[Json] | Iterator[Json]) -> Iterator[Json]:
        """Yields each item while the targets name it."""
        names = self._names
        shadowed = {target: names[target] for target in targets if target in names}
        for item in items:
            if len(targets) == 1:
                names[targets[0]] = item
            elif item.__class__ is list and len(item) == len(targets):
                self.spend(len(targets))
                names.update(zip(targets, item, strict=True))
            else:
                raise Refusal(
                    f"{op.excerpt(item)} is not a list of {len(targets)}", "use `| items` on an object"
                )
            yield item
        for target in targets:
            names.pop(target, None)
        names.update(shadowed)


_RULES: dict[type, Callable[[_Evaluation, Any], Json]] = {
    t.Const: _Evaluation.const,
    t.Name: _Evaluation.name,
    t.Get: _Evaluation.get,
    t.Index: _Evaluation.index,
    t.Slice: _Evaluation.slice,
    t.ListOf: _Evaluation.list_of,
    t.MappingOf: _Evaluation.mapping_of,
    t.Not: _Evaluation.negation,
    t.And: _Evaluation.logic,
    t.Or: _Evaluation.logic,
    t.Compare: _Evaluation.compare,
    t.Arithmetic: _Evaluation.arithmetic,
    t.If: _Evaluation.choice,
    t.Is: _Evaluation.test,
    t.Filter: _Evaluation.filter,
    t.Text: _Evaluation.text,
    t.For: _Evaluation.loop,
}
