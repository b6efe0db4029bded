"""The types of expressions. Their parts are made on demand, so they may be recursive or have 10,000 fields."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from functools import cache
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from graphx.core.expressions.operations import KIND_OF, NOUNS, excerpt
from graphx.core.schemas.structure import resolver
from graphx.protocol.values import Json

NUMERIC: Final = frozenset({"integer", "number"})


class Type(Struct, frozen=True, eq=False):
    """The values that an expression may have.

    `kinds` are JSON Schema's type names, with "number" for those that are not integers, or only "any".
    """

    kinds: Set[str]
    # An enum. If it has any text, no other text fits, and likewise for numbers.
    values: tuple[str | float, ...] = ()
    fields: Mapping[str, Type] = {}
    # The type of an object's other fields, and None if reading one is a fault.
    rest: Callable[[], Type] | None = None
    item: Callable[[], Type] | None = None
    # The items of a short list whose length is known, such as a pair.
    places: tuple[Type, ...] = ()
    # The value may be absent, which is not the same as null.
    optional: bool = False
    # What a node, a round or an item is, given news of it: "passed", "not passed", "no error", or the id of
    # an inner node that passed.
    given: Callable[[str], Type] | None = None
    # The objects of which this is the union, so that a test of one field can tell of the others.
    variants: tuple[Type, ...] = ()
    # What it was before a guard narrowed it.
    declared: Type | None = None

    @property
    def is_any(self) -> bool:
        return "any" in self.kinds

    @property
    def items(self) -> Type:
        return self.item() if self.item else ANY


ANY: Final = Type(frozenset({"any"}))
NEVER: Final = Type(frozenset())
NULL: Final = Type(frozenset({"null"}))
BOOLEAN: Final = Type(frozenset({"boolean"}))
INTEGER: Final = Type(frozenset({"integer"}))
NUMBER: Final = Type(NUMERIC)
STRING: Final = Type(frozenset({"string"}))


class Lazy(Mapping[str, Type]):
    """Names or fields whose types are worked out when first read. `names` is kept, not copied."""

    def __init__(self, names: Collection[str], resolve: Callable[[str], Type]) -> None:
        self._names = names
        self._resolve = resolve
        self._known: dict[str, Type] = {}

    def __getitem__(self, name: str) -> Type:
        if name not in self._known:
            if name not in self._names:
                raise KeyError(name)
            self._known[name] = self._resolve(name)
        return self._known[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def array(item: Type | Callable[[], Type] = ANY) -> Type:
    return Type(frozenset({"array"}), item=(lambda: item) if isinstance(item, Type) else cache(item))


def record(fields: Mapping[str, Type], rest: Type | None = None) -> Type:
    """An object with these fields and, if `rest` is given, any others."""
    return Type(frozenset({"object"}), fields=fields, rest=(lambda: rest) if rest else None)


def enum(*values: Json) -> Type:
    return union(map(of_value, values))


def optional(type_: Type) -> Type:
    return replace(type_, optional=True)


def present(type_: Type) -> Type:
    return replace(type_, optional=False) if type_.optional else type_


def nullable(type_: Type) -> Type:
    return union([type_, NULL])


def row(items: Sequence[Type]) -> Type:
    """A list of exactly these items."""
    return replace(array(lambda: union(items)), places=tuple(items))


def family(kind: str) -> str:
    return "number" if kind == "integer" else kind


def choices(type_: Type, kind: str) -> list[str | float]:
    """The only values of this kind that fit, or none if all do."""
    return [value for value in type_.values if family(KIND_OF[value.__class__]) == family(kind)]


def admits(type_: Type, value: Json) -> bool:
    """Whether a value of this type may equal `value`, judging lists and objects only by their kind."""
    kind = family(KIND_OF[value.__class__])
    if kind not in map(family, type_.kinds):
        return type_.is_any
    return value in type_.values or not choices(type_, kind)


def overlap(left: Type, right: Type) -> bool:
    """Whether the two have a kind in common, or one of them says nothing."""
    if left.is_any or right.is_any or not left.kinds or not right.kinds:
        return True
    return not set(map(family, left.kinds)).isdisjoint(map(family, right.kinds))


def field(owner: Type, name: str) -> Type | None:
    """The type of an object's field, or None if it has no such field."""
    if name in owner.fields:
        return owner.fields[name]
    return owner.rest() if owner.rest else None


def members(owner: Type) -> Type:
    """The type of an object's field whose name is not known."""
    return present(union([*owner.fields.values(), *([owner.rest()] if owner.rest else [])]))


def union(types: Iterable[Type]) -> Type:
    types = list(dict.fromkeys(types))
    if len(types) == 1:
        return types[0]
    is_optional = any(each.optional for each in types)
    kinds = frozenset(kind for each in types for kind in each.kinds)
    if "any" in kinds:
        return replace(ANY, optional=is_optional)
    values: dict[str | float, None] = {}
    for kind in ("string", "number"):
        lists = [choices(each, kind) for each in types if kind in map(family, each.kinds)]
        if all(lists):
            values.update((value, None) for listed in lists for value in listed)
    arrays = list({each.item: each for each in types if "array" in each.kinds}.values())
    item = arrays[0].item if len(arrays) == 1 else cache(lambda: union(each.items for each in arrays))
    objects = [variant for each in types if "object" in each.kinds for variant in each.variants or [each]]
    merged = _merge_objects(list({(id(each.fields), each.rest): each for each in objects}.values()))
    rows = [each.places for each in arrays]
    places = tuple(map(union, zip(*rows, strict=True))) if len(set(map(len, rows))) == 1 else ()
    declared = [each.declared or each for each in types]
    return replace(
        merged, kinds=kinds, values=tuple(values), item=item, places=places, optional=is_optional,
        declared=union(declared) if declared != types else None,
    )  # fmt: skip


def _merge_objects(objects: list[Type]) -> Type:
    if len(objects) < 2:
        return objects[0] if objects else NEVER
    names = dict.fromkeys(name for each in objects for name in each.fields)

    def merged(name: str) -> Type:
        return union(each.fields[name] if name in each.fields else _unlisted(each) for each in objects)

    rests = [each.rest for each in objects if each.rest]
    rest = cache(lambda: union(each() for each in rests)) if rests else None

    def given(news: str) -> Type:
        return _merge_objects([each.given(news) if each.given else each for each in objects])

    return Type(
        frozenset({"object"}), fields=Lazy(names, merged), rest=rest, variants=tuple(objects),
        given=given if any(each.given for each in objects) else None,
    )  # fmt: skip


def _unlisted(owner: Type) -> Type:
    return optional(owner.rest() if owner.rest else NEVER)


def of_value(value: Json) -> Type:
    kind = KIND_OF[value.__class__]
    if kind == "array":
        return row([*map(of_value, value)]) if len(value) < 9 else array(lambda: union(map(of_value, value)))
    if kind == "object":
        return record(Lazy(value, lambda name: of_value(value[name])))
    return Type(frozenset({kind}), () if kind in ("null", "boolean") else (value,))


def from_schema(schema: Json) -> Type:
    """For a schema that has no `schema_problems`. Only declared properties can be read, if any are declared."""
    resolve = resolver(schema)
    known: dict[int, Type] = {}

    def read(part: Json) -> Type:
        if isinstance(part, bool):
            return ANY if part else NEVER
        if id(part) not in known:
            known[id(part)] = every([part])
        return known[id(part)]

    def every(parts: list[Json]) -> Type:
        """The type of the values that fit all of these schemas."""
        parts = list(parts)
        seen: dict[int, Json] = {}
        for part in parts:
            if part is False:
                return NEVER
            if part is not True and id(part) not in seen:
                seen[id(part)] = part
                parts += [*part.get("allOf", ()), *([resolve(part["$ref"])] if "$ref" in part else [])]
        flat = list(seen.values())
        for part in flat:
            if options := part.get("anyOf") or part.get("oneOf"):
                # Only the first choice is followed, since several would multiply.
                shared = [{key: each[key] for key in each.keys() & _OWN_KEYWORDS} for each in flat]
                return union(every([option, *shared]) for option in options)
        return _own_type(flat, lambda inner: read(inner[0]) if len(inner) == 1 else every(inner))

    return read(schema)


_OWN_KEYWORDS = frozenset({
    "type", "enum", "const", "items", "prefixItems", "properties", "required", "additionalProperties",
    "patternProperties",
})  # fmt: skip


def _own_type(parts: list[Json], every: Callable[[list[Json]], Type]) -> Type:
    kinds: frozenset[str] | None = None
    for part in parts:
        if "const" in part or "enum" in part:
            return enum(*([part["const"]] if "const" in part else part["enum"]))
        if "type" in part:
            names = frozenset([part["type"]] if isinstance(part["type"], str) else part["type"])
            names |= NUMERIC if "number" in names else names
            kinds = names if kinds is None else kinds & names
    properties: dict[str, list[Json]] = {}
    for part in parts:
        for name, inner in part.get("properties", {}).items():
            properties.setdefault(name, []).append(inner)
    lists = [part for part in parts if "items" in part or "prefixItems" in part]
    if kinds is None:
        # Whoever writes `properties` without a `type` means an object.
        kinds = frozenset(["object"] * bool(properties) + ["array"] * bool(lists))
        if not kinds:
            return ANY
    required = {name for part in parts for name in part.get("required", ())}

    def item() -> Type:
        if lists and "prefixItems" in lists[0]:
            others = lists[0].get("items", True)
            return union(every([inner]) for inner in [*lists[0]["prefixItems"], others])
        return every([part["items"] for part in lists if "prefixItems" not in part])

    def named(name: str) -> Type:
        type_ = every(properties.get(name, []))
        return type_ if name in required else optional(type_)

    others: list[Json] = [] if properties else [True]
    for part in parts:
        if "patternProperties" in part or "additionalProperties" in part:
            others = [*part.get("patternProperties", {}).values(), part.get("additionalProperties", True)]
    others = [inner for inner in others if inner is not False]
    rest = cache(lambda: union(every([inner]) for inner in others)) if others else None
    return Type(kinds, (), Lazy(properties | dict.fromkeys(sorted(required)), named), rest, cache(item))


def assignable(type_: Type, expected: Type) -> bool:
    """False if a value of `type_` may be of the wrong kind, lack a field, or be outside an enum.

    Text whose value is not known fits an enum of texts, as `any` fits everything: the run checks those.
    """
    pairs = [(type_, expected)]
    # Recursive types never end, so only the outer parts are compared.
    for actual, wanted in pairs:
        if actual.optional and not wanted.optional:
            return False
        if actual.is_any or wanted.is_any:
            continue
        if not actual.kinds <= wanted.kinds or not all(admits(wanted, value) for value in actual.values):
            return False
        if len(pairs) > 1000:
            continue
        if "array" in actual.kinds:
            pairs.append((actual.items, wanted.items))
        if "object" in actual.kinds:
            for name, inner in wanted.fields.items():
                pairs.append((field(actual, name) or optional(NEVER), inner))
            if wanted.rest:
                pairs += [
                    (present(actual.fields[n]), wanted.rest()) for n in actual.fields if n not in wanted.fields
                ]
    return True


def describe(type_: Type) -> str:
    """For messages: `text or null`, `a list`."""
    if type_.is_any:
        return "any value"
    kinds = [
        kind for kind in NOUNS if kind in type_.kinds and not (kind == "integer" and "number" in type_.kinds)
    ]
    if len(type_.values) > 1 and kinds == ["string"]:
        return f"one of {', '.join(map(excerpt, type_.values[:8]))}{', …' * (len(type_.values) > 8)}"
    if kinds == ["array"] and len(inner := type_.items.kinds - {"any"}) == 1:
        return "a list of " + _PLURALS[next(iter(inner))]
    return " or ".join(NOUNS[kind] for kind in kinds) or "nothing"


_PLURALS = {kind: f"{kind}s" for kind in NOUNS} | {"string": "text", "array": "lists"}
