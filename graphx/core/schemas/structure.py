"""The parts of a schema, and the local references between them."""

import re
from collections.abc import Callable, Iterator
from typing import Final
from urllib.parse import unquote

from graphx.protocol.values import Json, JsonObject

# Keywords that hold a schema, a list of schemas, or schemas by name.
ONE: Final = frozenset({
    "items", "contains", "additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties",
    "not", "if", "then", "else", "contentSchema",
})  # fmt: skip
LISTED: Final = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
NAMED: Final = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"})
# Those that apply to the same value as their own schema, not to a part of it.
IN_PLACE: Final = frozenset({"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"})
KEYWORDS: Final = ONE | LISTED | NAMED | {
    "type", "enum", "const", "required", "dependentRequired", "pattern", "format", "uniqueItems", "multipleOf",
    "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems",
    "maxItems", "minContains", "maxContains", "minProperties", "maxProperties", "title", "description",
    "default", "examples", "deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType",
    "discriminator", "$ref", "$schema", "$id", "$anchor", "$comment",
}  # fmt: skip

_ADDRESSING = frozenset({"$schema", "$id", "$anchor", "$defs", "definitions"})


def parts(schema: Json) -> Iterator[tuple[str, str, Json]]:
    """Each schema directly inside this one, after its keyword and its place: `anyOf`, `anyOf/0`."""
    if schema.__class__ is not dict:
        return
    for keyword, value in schema.items():
        if keyword in ONE:
            yield keyword, keyword, value
        elif keyword in LISTED and value.__class__ is list:
            yield from ((keyword, f"{keyword}/{at}", part) for at, part in enumerate(value))
        elif keyword in NAMED and value.__class__ is dict:
            for name, part in value.items():
                yield keyword, f"{keyword}/{str(name).replace('~', '~0').replace('/', '~1')}", part


def places(schema: Json) -> dict[str, Json]:
    """Every schema in a document, by its JSON pointer: `#`, `#/items`."""
    found = [("#", schema)]
    for pointer, outer in found:
        found.extend((f"{pointer}/{place}", part) for _, place, part in parts(outer))
    return dict(found)


def resolver(root: Json) -> Callable[[str], Json]:
    """Gives the schema that a `$ref` names, or None if that is no schema of this document."""
    targets: dict[str, Json] = {}

    def resolve(reference: str) -> Json:
        if not targets:
            found = places(root)
            anchored = [part for part in found.values() if part.__class__ is dict and "$anchor" in part]
            targets.update({f"#{part['$anchor']}": part for part in anchored}, **found)
        return targets.get(unquote(reference))

    return resolve


def hoist(root: Json, prefix: str, definitions: JsonObject) -> Json:
    """A copy that can stand inside another schema, whose `$defs` are `definitions`.

    It loses `$schema`, which would make jsonschema switch to a validator with no limits.
    """
    resolve = resolver(root)
    names: dict[int, str] = {}
    pending: list[Json] = []

    def rename(reference: str) -> str:
        target = resolve(reference)
        if id(target) not in names:
            name = re.sub(r"[^A-Za-z0-9]+", "_", f"{prefix}_{reference.rpartition('/')[2]}").strip("_")
            while name in definitions:
                name += f"_{len(definitions)}"
            names[id(target)] = name
            definitions[name] = False
            pending.append(target)
        return f"#/$defs/{names[id(target)]}"

    def copy(schema: Json) -> Json:
        if schema.__class__ is not dict:
            return bool(schema)
        return {key: copy_keyword(key, value) for key, value in schema.items() if key not in _ADDRESSING}

    def copy_keyword(keyword: str, value: Json) -> Json:
        if keyword in ONE:
            return copy(value)
        if keyword in LISTED:
            return [copy(part) for part in value]
        if keyword in NAMED:
            return {name: copy(part) for name, part in value.items()}
        return rename(value) if keyword == "$ref" else value

    result = copy(root)
    for target in pending:
        definitions[names[id(target)]] = copy(target)
    return result
