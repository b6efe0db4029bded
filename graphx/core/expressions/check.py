"""The type checker: an expression's type, all its faults, and what it reads."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from graphx.core.expressions import filter_types as ft
from graphx.core.expressions import guards
from graphx.core.expressions import tree as t
from graphx.core.expressions import types as ty
from graphx.core.expressions.evaluate import MISSING, evaluate
from graphx.core.expressions.faults import Fault
from graphx.core.expressions.filters import FILTERS
from graphx.core.expressions.findings import Findings
from graphx.core.expressions.guards import Facts
from graphx.core.expressions.parse import Parsed
from graphx.core.expressions.spell import brief
from graphx.core.expressions.types import ANY, BOOLEAN, INTEGER, NUMBER, STRING, Type, assignable
from graphx.protocol.errors import GraphXError

__all__ = ["Checked", "Fault", "Read", "assignable", "check"]


class Read(Struct, frozen=True):
    """A path from a free name. It is `guarded` if it is under `default`, or in or behind an `is defined`."""

    path: t.Path
    guarded: bool
    offset: int


class Checked(Struct, frozen=True):
    type: Type
    faults: tuple[Fault, ...]
    reads: tuple[Read, ...]


def check(
    parsed: Parsed,
    names: Mapping[str, Type],
    *,
    assume: Sequence[t.Expr] = (),
    condition: bool = False,
    expected: Type | None = None,
    counter: tuple[str, int] | None = None,
) -> Checked:
    """`assume` has conditions that hold, such as the node's `when`. Only the names read are looked up.

    `counter` is a name and its first value. `previous` is defined whenever it has another.
    """
    if parsed.faults:
        return Checked(ANY, parsed.faults, ())
    checker = _Checker(parsed, names, counter)
    try:
        facts: Facts = {}
        for test in assume:
            facts = _Checker(Parsed("", test), names, counter).test(test, facts)[1]
        type_ = checker.value(parsed.expr, facts)
        if condition and not assignable(type_, BOOLEAN):
            checker.findings.not_boolean(parsed.expr, type_)
        elif expected:
            checker.fit(parsed.expr, type_, expected, "this key")
    except RecursionError:
        checker.findings.add(0, "limit", "the expression is too complex to check", "split it")
        type_ = ANY
    return Checked(type_, checker.findings.faults, tuple(checker.reads))


class _Checker:
    def __init__(self, parsed: Parsed, names: Mapping[str, Type], counter: tuple[str, int] | None) -> None:
        self._counter = counter
        self.findings = Findings(parsed)
        self.reads: list[Read] = []
        self._names = names
        self._types = self.findings.types
        self._guards = guards.Guards(self._types)
        self._bound: list[str] = []

    def value(self, expr: t.Expr, facts: Facts) -> Type:
        type_ = self._maybe(expr, facts, guarded=False)
        if type_.optional:
            self.findings.unguarded(expr)
        return ty.present(type_)

    def fit(self, expr: t.Expr, type_: Type, wanted: Type, user: str) -> None:
        if assignable(type_, wanted):
            return
        strangers = [value for value in type_.values if not ty.admits(wanted, value)]
        if strangers and type_.kinds <= wanted.kinds:
            self.findings.unknown_value(expr, strangers[0], f"the value for {user}", wanted)
        else:
            self.findings.wrong_type(expr, type_, wanted, user)

    def _need(self, expr: t.Expr, facts: Facts, wanted: Type, user: str) -> Type:
        type_ = self.value(expr, facts)
        self.fit(expr, type_, wanted, user)
        return type_ if type_.kinds <= wanted.kinds or wanted.is_any else ANY

    def test(self, expr: t.Expr, facts: Facts) -> tuple[Type, Facts, Facts]:
        """Its type, the facts if it holds, and the facts if it does not."""
        if isinstance(expr, t.Not):
            holds, fails = self._branch(expr.of, facts)
            return BOOLEAN, fails, holds
        if not isinstance(expr, t.And | t.Or):
            return self.value(expr, facts), *self._past_the_first(expr, *self._guards.of(expr, facts))
        is_and = isinstance(expr, t.And)
        results: list[Type] = []
        decided: Facts | None = None
        for operand in expr.operands:
            type_, holds, fails = self.test(operand, facts)
            facts, stops = (holds, fails) if is_and else (fails, holds)
            decided = stops if decided is None else guards.either(decided, stops)
            is_last = len(results) + 1 == len(expr.operands)
            results.append(type_ if is_last else guards.falsy(type_) if is_and else guards.truthy(type_))
        return (
            (ty.union(results), facts, decided or {}) if is_and else (ty.union(results), decided or {}, facts)
        )

    def _past_the_first(self, test: t.Expr, holds: Facts, fails: Facts) -> tuple[Facts, Facts]:
        """Of a test such as `round > 1`, the branch that the first round cannot take has `previous`."""
        if not self._counter or not isinstance(test, t.Compare):
            return holds, fails
        name, first = self._counter
        sides = (test.left, test.right)
        counts = t.Name(name) in sides and any(isinstance(side, t.Const) for side in sides)
        if not counts or name in self._bound or "previous" in self._bound:
            return holds, fails
        try:
            at_first = evaluate(test, lambda _: first)
        except GraphXError:
            return holds, fails
        later = self._guards.defined(fails if at_first else holds, t.Name("previous"), self._names["previous"])
        return (holds, later) if at_first else (later, fails)

    def _branch(self, expr: t.Expr, facts: Facts) -> tuple[Facts, Facts]:
        type_, holds, fails = self.test(expr, facts)
        type_ = type_.declared or type_
        if type_.kinds == {"object"} and "passed" in type_.fields and not type_.fields["passed"].optional:
            self.findings.not_boolean(expr, type_)
        return holds, fails

    def _maybe(self, expr: t.Expr, facts: Facts, *, guarded: bool) -> Type:
        if (path := t.path_of(expr)) and path[0] not in self._bound:
            part = expr
            while not (fact := guards.known(facts, part)) and isinstance(part, t.Get):
                part = part.of
            self.reads.append(Read(path, guarded or bool(fact and fact.guarded), self.findings.start(expr)))
        return self._part(expr, facts, guarded)

    def _part(self, expr: t.Expr, facts: Facts, guarded: bool) -> Type:
        fact = guards.known(facts, expr) if isinstance(expr, t.Name | t.Get | t.Index | t.Filter) else None
        type_ = fact.type if fact and isinstance(expr, t.Name) else self._infer(expr, facts, guarded)
        self._types[id(expr)] = type_ = fact.type if fact else type_
        return type_

    def _infer(self, expr: t.Expr, facts: Facts, guarded: bool) -> Type:
        match expr:
            case t.Const(value):
                return ty.of_value(value)
            case t.Name(name):
                if name not in self._names:
                    self.findings.unknown_name(expr, self._names, self._bound)
                    return ANY
                return self._names[name]
            case t.Get(of, key):
                return self._access(expr, self._part(of, facts, guarded), ty.of_value(key))
            case t.Index(of, key):
                return self._access(expr, self._maybe(of, facts, guarded=guarded), self.value(key, facts))
            case t.Slice(of, start, stop, step):
                for bound in (start, stop, step):
                    self._need(bound, facts, ty.nullable(INTEGER), "a slice")
                return ft.sequence_like(self._need(of, facts, ty.union([ty.array(), STRING]), "a slice"))
            case t.ListOf(items):
                return ty.row([self.value(item, facts) for item in items])
            case t.MappingOf(entries):
                return ty.record({key: self.value(entry, facts) for key, entry in entries.items()})
            case t.Not() | t.And() | t.Or():
                return self.test(expr, facts)[0]
            case t.Compare():
                self._compare(expr, self.value(expr.left, facts), self.value(expr.right, facts))
                return BOOLEAN
            case t.Arithmetic():
                return self._arithmetic(expr, self.value(expr.left, facts), self.value(expr.right, facts))
            case t.If(branches, otherwise):
                results: list[Type] = []
                for test, result in branches:
                    holds, facts = self._branch(test, facts)
                    results.append(self.value(result, holds))
                return ty.union([*results, self.value(otherwise, facts)])
            case t.Is(of, "defined"):
                self._maybe(of, facts, guarded=True)
                return BOOLEAN
            case t.Is(of, test):
                self._need(of, facts, NUMBER if test in ("odd", "even") else ANY, f"`is {test}`")
                return BOOLEAN
            case t.Filter():
                return (
                    self._default(expr, facts, guarded) if expr.name == "default" else self._filter(expr, facts)
                )
            case t.Text(parts):
                for before, part in zip((expr, *parts), parts, strict=False):
                    self.findings.dollar(before, part, self.value(part, facts))
                return STRING
            case t.For():
                self._loop(expr, facts)
                return STRING

    def _access(self, expr: t.Get | t.Index, owner: Type, key: Type) -> Type:
        """An index or an undeclared key may still be missing, which only the run can tell."""
        if owner.is_any or not owner.kinds or not key.kinds:
            found = ANY if owner.is_any else ty.NEVER
            return ty.optional(found) if owner.optional else found
        by_name = key.kinds == {"string"} or (key.is_any and "object" in owner.kinds)
        holders = owner.kinds & ({"object"} if by_name else {"array", "string"})
        if not holders and by_name and key.values:
            self.findings.unknown_field(expr, expr.of, str(key.values[0]))
            return ANY
        if not holders or not (by_name or assignable(key, INTEGER)):
            message = f"{brief(expr.of)} is {ty.describe(owner)}, and its key here is {ty.describe(key)}"
            self.findings.add(
                expr, "type_mismatch", message, "index a list by an integer, and an object by text"
            )
            return ANY
        if by_name:
            found = self._fields(expr, owner, key)
        elif holders == {"array"} and isinstance(expr.key, int) and 0 <= expr.key < len(owner.places):
            found = owner.places[expr.key]
        else:
            found = ft.item_of(guards.only(owner, holders))
        return ty.optional(found) if owner.optional or holders != owner.kinds else found

    def _fields(self, expr: t.Get | t.Index, owner: Type, key: Type) -> Type:
        if not key.values:
            return ty.members(owner)
        fields = [ty.field(owner, str(name)) for name in key.values]
        if not any(fields):
            declared = owner.declared and ty.field(owner.declared, str(key.values[0]))
            if declared:
                return ty.optional(declared)
            self.findings.unknown_field(expr, expr.of, str(key.values[0]))
            return ANY
        return ty.union(field or ty.optional(ty.NEVER) for field in fields)

    def _compare(self, expr: t.Compare, left: Type, right: Type) -> None:
        if expr.operator in ("==", "!="):
            self._equality(expr, left, right, [expr.right.value] if isinstance(expr.right, t.Const) else [])
        elif expr.operator in ("in", "not in"):
            self._membership(expr, left, right)
        elif not ty.overlap(left, right):
            self.findings.comparison(expr, left, right)
        else:
            wanted = NUMBER if ty.NUMERIC & (left.kinds | right.kinds) else STRING
            self.fit(expr.left, left, wanted, f"`{expr.operator}`")
            self.fit(expr.right, right, wanted, f"`{expr.operator}`")

    def _equality(self, expr: t.Compare, left: Type, right: Type, constants: list[object]) -> None:
        # A test that a guard has already decided is redundant, not wrong.
        left, right = left.declared or left, right.declared or right
        if not ty.overlap(left, right):
            self.findings.comparison(expr, left, right)
            return
        at, subject, type_ = expr.right, expr.left, left
        if isinstance(expr.left, t.Const):
            if isinstance(expr.right, t.Const):
                return
            at, subject, type_, constants = expr.left, expr.right, right, [expr.left.value]
        for value in constants:
            if type_.values and value is not None and not ty.admits(type_, value):
                self.findings.unknown_value(at, value, brief(subject), type_)
                return

    def _membership(self, expr: t.Compare, left: Type, right: Type) -> None:
        self.fit(expr.right, right, ft.SIZED, "`in`")
        if "string" in right.kinds:
            self.fit(expr.left, left, STRING, "`in` on text")
        elif right.kinds == {"array"}:
            self._equality(expr, left, right.items, expr.right.value if isinstance(expr.right, t.Const) else [])
        elif right.kinds == {"object"}:
            self._equality(expr, left, STRING, [])
            if isinstance(expr.left, t.Const) and isinstance(name := expr.left.value, str):
                is_unknown = not ty.field(right.declared or right, name) and not isinstance(expr.right, t.Const)
                if is_unknown:
                    self.findings.unknown_field(expr.left, expr.right, name)

    def _arithmetic(self, expr: t.Arithmetic, left: Type, right: Type) -> Type:
        sides = ((expr.left, left), (expr.right, right))
        if expr.operator == "+" and {"array"} in (left.kinds, right.kinds):
            for side, type_ in sides:
                self.fit(side, type_, ty.array(), "`+` with a list")
            return ty.array(ty.union([left.items, right.items]))
        wrong = [(side, type_) for side, type_ in sides if not assignable(type_, NUMBER)]
        for side, type_ in wrong[:1] if left.kinds == right.kinds == {"string"} else wrong:
            if (
                isinstance(side, t.Name)
                and side.name == "run"
                and self.findings.hyphen(side, "unknown_name", ())
            ):
                continue
            joins_text = expr.operator == "+" and "string" in type_.kinds
            fix = "join text with `~`, or convert it with `| int`" if joins_text else ""
            self.findings.wrong_type(side, type_, NUMBER, f"`{expr.operator}`", fix)
        if wrong:
            return ANY
        if _is_constant(expr):
            try:
                return ft.number_from(ty.of_value(evaluate(expr, lambda _: MISSING)))
            except GraphXError as error:
                self.findings.add(expr, "expression", error.cause, "use other numbers")
                return ANY
        may_be_negative = not right.values or any(isinstance(n, str) or n < 0 for n in right.values)
        if expr.operator == "/" or (expr.operator == "**" and may_be_negative):
            return NUMBER
        return ft.number_from(left, right)

    def _default(self, expr: t.Filter, facts: Facts, guarded: bool) -> Type:
        """The result may be absent if the fallback may, so that a later `default` can cover both."""
        value = ty.present(self._maybe(expr.of, facts, guarded=True))
        fallback = self._maybe(expr.args[0], facts, guarded=guarded)
        self.value(expr.args[1], facts)
        replaces_falsy = isinstance(expr.args[1], t.Const) and expr.args[1].value
        return ty.union([guards.truthy(value) if replaces_falsy else value, fallback])

    def _filter(self, expr: t.Filter, facts: Facts) -> Type:
        wanted, result = ft.RULES[expr.name]
        user = f"`{expr.name}`"
        value = self._need(expr.of, facts, wanted, user)
        args = [
            self._need(arg, facts, ft.PARAMETERS.get(name, ANY), f"the `{name}` of {user}")
            for name, arg in zip(FILTERS[expr.name].parameters, expr.args, strict=True)
        ]
        key = item = ft.item_of(value)
        if expr.each:
            self._bound.append(t.ITEM)
            inner = guards.bind(facts, {t.ITEM: item})
            if expr.name == "select":
                item = guards.selected_item(self._branch(expr.each, inner)[0])
            else:
                key = self.value(expr.each, inner)
            self._bound.pop()
        if expr.name == "dictsort" and args[1].values != ("key",) and not value.is_any:
            key = ty.members(value)
        if expr.name == "sum":
            addend = ty.array() if "array" in args[0].kinds else NUMBER
            self.fit(expr.args[0], args[0], addend, "the `start` of `sum`")
            self.fit(expr.each or t.Index(expr.of, t.Name("n")), key, addend, user)
        elif expr.name in ("sort", "min", "max", "dictsort") and not ft.is_ordered(key):
            message = f"{user} cannot order {ty.describe(key)}"
            self.findings.add(expr, "type_mismatch", message, "name an `attribute` that is a number or text")
        return result(ft.FilterUse(value, item, key, args))

    def _loop(self, expr: t.For, facts: Facts) -> None:
        over = self._need(expr.over, facts, ft.SIZED, "`for`")
        if over.kinds == {"string"}:
            self.findings.wrong_type(expr.over, over, ty.array(), "`for`")
        item = ft.item_of(over)
        parts = [item]
        if (count := len(expr.names)) > 1:
            parts = list(item.places) or [item.items] * count
            if not assignable(item, ty.array()) or len(parts) != count:
                message = f"the items of {brief(expr.over)} are not lists of {count}"
                self.findings.add(
                    expr.over, "type_mismatch", message, "use one name, or `| items` on an object"
                )
                parts = [ANY] * count
        outer = len(self._bound)
        self._bound += expr.names
        inner = guards.bind(facts, dict(zip(expr.names, parts, strict=True)))
        if expr.when:
            inner = self._branch(expr.when, inner)[0]
        self._bound.append(t.LOOP)
        self.value(expr.body, guards.bind(inner, {t.LOOP: _loop_type(item)}))
        del self._bound[outer:]
        self.value(expr.otherwise, facts)


def _loop_type(item: Type) -> Type:
    return ty.record({
        **dict.fromkeys(("index", "index0", "revindex", "revindex0", "length"), INTEGER),
        **dict.fromkeys(("first", "last"), BOOLEAN),
        **dict.fromkeys(("previtem", "nextitem"), ty.optional(item)),
    })  # fmt: skip


def _is_constant(expr: t.Expr) -> bool:
    return isinstance(expr, t.Const) or (
        isinstance(expr, t.Arithmetic) and all(map(_is_constant, t.children(expr)))
    )
