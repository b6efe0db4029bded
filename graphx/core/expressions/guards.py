"""What a test proves about the values that it reads, in the branch where it holds and where it does not."""

from collections import ChainMap
from collections.abc import Collection, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from graphx.core.expressions import tree as t
from graphx.core.expressions import types as ty
from graphx.core.expressions.operations import KIND_OF, KIND_TESTS, equal
from graphx.core.expressions.types import Type
from graphx.protocol.values import Json

# Past this many, a template learns no more, so that checking it stays linear.
_MOST_FACTS = 1_000


class Narrowing(Struct, frozen=True):
    subject: t.Expr
    type: Type
    # A guard made sure that it has a value.
    guarded: bool = False


# Keyed by the subject's `repr`, since equal expressions have equal values and not all can be hashed.
type Facts = Mapping[str, Narrowing]


def known(facts: Facts, expr: t.Expr) -> Narrowing | None:
    return facts.get(repr(expr)) if facts else None


def bind(facts: Facts, names: Mapping[str, Type]) -> Facts:
    """Gives the names new meanings, and forgets what was known of the old ones."""
    bound = {repr(t.Name(name)): Narrowing(t.Name(name), type_) for name, type_ in names.items()}
    return {key: fact for key, fact in facts.items() if not any(name in key for name in bound)} | bound


def either(left: Facts, right: Facts) -> Facts:
    """What holds if one of the two does."""
    return {
        key: fact
        if fact is (other := right[key])
        else Narrowing(fact.subject, ty.union([fact.type, other.type]), fact.guarded and other.guarded)
        for key, fact in left.items()
        if key in right
    }


def only(type_: Type, kinds: Collection[str]) -> Type:
    if type_.is_any or type_.kinds <= set(kinds):
        return type_
    kept = type_.kinds & set(kinds)
    values = tuple(value for kind in set(map(ty.family, kept)) for value in ty.choices(type_, kind))
    return _narrowed(type_, kinds=kept, values=values)


def truthy(type_: Type) -> Type:
    return only(type_, type_.kinds - {"null"})


def falsy(type_: Type) -> Type:
    never_empty = any(not field.optional for field in type_.fields.values())
    return only(type_, type_.kinds - {"object"}) if never_empty else type_


def selected_item(facts: Facts) -> Type:
    """The type of the items that a `select` keeps, from what its test proved."""
    paths = [(path, fact.type) for fact in facts.values() if (path := t.path_of(fact.subject))]
    item = facts[repr(t.Name(t.ITEM))].type
    for path, type_ in sorted(paths, key=lambda entry: len(entry[0])):
        if path[0] == t.ITEM:
            item = _with_field(item, path[1:], type_)
    return item


def _with_field(owner: Type, keys: t.Path, type_: Type) -> Type:
    if not keys:
        return type_
    if not isinstance(keys[0], str) or not (inner := ty.field(owner, keys[0])):
        return owner
    others: Any = owner.fields
    name, narrowed = keys[0], _with_field(inner, keys[1:], type_)

    def given(news: str) -> Type:
        assert owner.given
        told = owner.given(news)
        is_node = narrowed.given and not narrowed.optional and name in told.fields
        return _with_field(told, (name,), ty.present(told.fields[name]) if is_node else narrowed)

    fields = ChainMap({name: narrowed}, others)
    return replace(owner, fields=fields, variants=(), given=given if owner.given else None)


def _narrowed(type_: Type, **changes: Any) -> Type:
    return replace(type_, declared=type_.declared or type_, **changes)


class Guards:
    """`types` has the type of each part of the test, by its id, as the checker just found it."""

    def __init__(self, types: Mapping[int, Type]) -> None:
        self._types = types

    def of(self, test: t.Expr, facts: Facts) -> tuple[Facts, Facts]:
        """The facts if the test holds, and if it does not. The checker itself splits `and`, `or` and `not`."""
        match test:
            case t.Is(subject, "defined"):
                return self._learn(facts, subject, self._type(subject), guarded=True), facts
            case t.Is(subject, "true"):
                return self._truth(facts, subject, True), facts
            case t.Is(subject, name) if name in KIND_TESTS:
                return self._split(facts, subject, KIND_TESTS[name])
            case t.Compare("==" | "!=" as symbol, subject, t.Const(value)) | t.Compare(
                "==" | "!=" as symbol, t.Const(value), subject
            ):
                same, other = self._among(facts, subject, [value])
                return (same, other) if symbol == "==" else (other, same)
            case t.Compare("in" | "not in" as symbol, left, right):
                inside, outside = self._membership(facts, left, right)
                return (inside, outside) if symbol == "in" else (outside, inside)
            case _:
                return self._truth(facts, test, True), self._truth(facts, test, False)

    def defined(self, facts: Facts, subject: t.Expr, type_: Type) -> Facts:
        fact = known(facts, subject)
        return self._learn(facts, subject, fact.type if fact else ty.present(type_), guarded=True)

    def _type(self, expr: t.Expr) -> Type:
        return ty.present(self._types.get(id(expr), ty.ANY))

    def _split(self, facts: Facts, subject: t.Expr, kinds: Collection[str]) -> tuple[Facts, Facts]:
        type_ = self._type(subject)
        rest = self._learn(facts, subject, only(type_, type_.kinds - set(kinds)))
        if (fallback := _fallback(subject)) and KIND_OF[fallback[1].__class__] in kinds:
            inner = self._type(fallback[0])
            rest = self._learn(rest, fallback[0], only(inner, inner.kinds - set(kinds)), guarded=True)
        return self._learn(facts, subject, only(type_, kinds)), rest

    def _membership(self, facts: Facts, left: t.Expr, right: t.Expr) -> tuple[Facts, Facts]:
        if isinstance(right, t.Const) and right.value.__class__ is list:
            return self._among(facts, left, right.value)
        owner = self._type(right)
        name = left.value if isinstance(left, t.Const) else None
        if isinstance(name, str) and owner.kinds == {"object"} and (field := ty.field(owner, name)):
            return self._learn(facts, t.Get(right, name), ty.present(field), guarded=True), facts
        return facts, facts

    def _among(self, facts: Facts, subject: t.Expr, values: list[Json]) -> tuple[Facts, Facts]:
        type_ = self._type(subject)
        if values == [None]:
            return self._split(facts, subject, {"null"})
        if len(values) == 1 and isinstance(truth := values[0], bool) and type_.kinds == {"boolean"}:
            return self._truth(facts, subject, truth), self._truth(facts, subject, not truth)
        if (fallback := _fallback(subject)) and not any(equal(fallback[1], value) for value in values):
            inner = fallback[0]
            return self._among(self._learn(facts, inner, self._type(inner), guarded=True), inner, values)[
                0
            ], facts
        families = {ty.family(KIND_OF[value.__class__]) for value in values}
        inside = only(type_, [kind for kind in type_.kinds if ty.family(kind) in families])
        outside = truthy(type_) if None in values else type_
        if type_.is_any or families != {"string"}:
            return self._learn(facts, subject, inside), self._learn(facts, subject, outside)
        inside = _narrowed(inside, values=tuple(values))
        if ty.choices(type_, "string"):
            left = set(type_.values).difference(values)
            outside = _narrowed(type_, values=tuple(value for value in type_.values if value in left))
            if not ty.choices(outside, "string"):
                outside = only(outside, outside.kinds - {"string"})
        return self._learn(facts, subject, inside), self._learn(facts, subject, outside)

    def _truth(self, facts: Facts, subject: t.Expr, holds: bool) -> Facts:
        if (fallback := _fallback(subject)) and bool(fallback[1]) != holds:
            inner = fallback[0]
            return self._truth(self._learn(facts, inner, self._type(inner), guarded=True), inner, holds)
        facts = self._learn(facts, subject, (truthy if holds else falsy)(self._type(subject)))
        if isinstance(subject, t.Get) and subject.key == "passed":
            node = subject.of
            facts = _told(facts, node, "passed" if holds else "not passed")
            if holds and isinstance(node, t.Get):
                return _told(facts, node.of, str(node.key))
        return facts

    def _learn(self, facts: Facts, subject: t.Expr, type_: Type, *, guarded: bool = False) -> Facts:
        """The subject has a value of this type, and so whatever it is a part of has a value too."""
        if not isinstance(subject, t.Name | t.Get | t.Index | t.Filter) or len(facts) > _MOST_FACTS:
            return facts
        before = known(facts, subject)
        facts = {**facts, repr(subject): Narrowing(subject, type_, guarded or bool(before and before.guarded))}
        if not isinstance(subject, t.Get | t.Index):
            return facts
        fact = known(facts, subject.of)
        owner = only(fact.type if fact else self._type(subject.of), ("object", "array", "string"))
        if isinstance(subject.key, str):
            owner = _with_variants_for(only(owner, ("object",)), subject.key, type_)
        facts = self._learn(facts, subject.of, owner, guarded=guarded)
        if subject.key == "error" and type_.kinds == {"null"}:
            return _told(facts, subject.of, "no error")
        return facts


def _told(facts: Facts, subject: t.Expr, news: str) -> Facts:
    fact = known(facts, subject)
    return _refined(facts, fact, fact.type.given(news)) if fact and fact.type.given else facts


def _refined(facts: Facts, fact: Narrowing, type_: Type) -> Facts:
    """Parts that were only known to be there are refined too, or their old types would hide the new."""
    parts = [
        each for each in facts.values() if isinstance(each.subject, t.Get) and each.subject.of == fact.subject
    ]
    facts = {**facts, repr(fact.subject): replace(fact, type=type_)}
    for part in parts:
        assert isinstance(part.subject, t.Get)
        before, after = (each.fields.get(str(part.subject.key)) for each in (fact.type, type_))
        is_unrefined = before and (before.given or before.item) and before.fields is part.type.fields
        if before and after and is_unrefined and before.kinds == part.type.kinds:
            facts = _refined(facts, part, ty.present(after))
    return facts


def _fallback(expr: t.Expr) -> tuple[t.Expr, Json] | None:
    """The value and the constant of `value | default(constant)`."""
    match expr:
        case t.Filter(value, "default", (t.Const(constant), t.Const(False))):
            return value, constant
        case _:
            return None


def _with_variants_for(owner: Type, key: str, type_: Type) -> Type:
    """Keeps the variants of a union whose field `key` can be of this type."""

    def fits(field: Type | None) -> bool:
        if field is None or not field.kinds or not ty.overlap(field, type_):
            return False
        is_text = type_.kinds == {"string"} and bool(type_.values)
        return not is_text or any(ty.admits(field, value) for value in type_.values)

    kept = [variant for variant in owner.variants if fits(ty.field(variant, key))]
    if not kept or len(kept) == len(owner.variants):
        return owner
    merged = ty.union(kept)
    return _narrowed(
        owner, fields=merged.fields, rest=merged.rest, variants=merged.variants, given=merged.given
    )
