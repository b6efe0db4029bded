"""How a schema is written: its parts, the references between them, and its short forms."""

import re
from collections.abc import Callable, Iterator
from typing import Final
from urllib.parse import unquote

from graphx.core.suggest import closest
from graphx.core.wording import as_list, as_mapping
from graphx.protocol.values import Json, JsonObject

CLASSES: Final[dict[str, tuple[type, ...]]] = {
    "string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,), "array": (list,),
    "object": (dict,), "null": (type(None),),
}  # fmt: skip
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

_DEFINITIONS = ("$defs", "definitions")
# What a schema of all the fields together can hold.
ABOUT_FIELDS = frozenset({
    "type", "properties", "required", "additionalProperties", "title", "description", "$schema", "$id",
    "$comment", *_DEFINITIONS,
})  # fmt: skip
_ADDRESSING = frozenset({"$schema", "$id", "$anchor", *_DEFINITIONS})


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

    It loses `$schema`, so that every schema is read as the same draft.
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


def expanded(schema: Json) -> Json:
    """At any depth, `string` is `{type: string}`, and `{a: string}` is an object with that field."""
    if isinstance(schema, str):
        return {"type": schema}
    mapping = as_mapping(schema)
    if mapping is None:
        return schema
    if _lists_fields(mapping):
        fields = {name: expanded(field) for name, field in mapping.items()}
        required = [name for name, field in fields.items() if "default" not in field]
        return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}
    # Sorted, so that the order of keywords changes no digest.
    return {keyword: _expanded_keyword(keyword, mapping[keyword]) for keyword in sorted(mapping)}


def _expanded_keyword(keyword: str, value: Json) -> Json:
    if keyword in ONE:
        return expanded(value)
    if keyword in LISTED and (parts := as_list(value)):
        return [expanded(part) for part in parts]
    if keyword in NAMED and (named := as_mapping(value)):
        return {name: expanded(part) for name, part in named.items()}
    return value


def _lists_fields(mapping: JsonObject) -> bool:
    if all(key in KEYWORDS or key.startswith("x-") for key in mapping):
        # These two are common names of fields, and nobody's title is "string".
        is_prose = bool(mapping) and mapping.keys() <= {"title", "description"}
        return is_prose and _are_fields(mapping)
    # A slip such as `typ: string` must not become a field.
    if any(key in ("properties", "$ref") or (len(key) < 6 and closest(key, ["type"])) for key in mapping):
        return False
    return _are_fields(mapping)


def _are_fields(mapping: JsonObject) -> bool:
    return all(
        isinstance(each, dict) or (isinstance(each, str) and each in CLASSES) for each in mapping.values()
    )


def is_object_schema(written: JsonObject) -> bool:
    """Whether this is one schema for all the fields, and not fields named `type` and `properties`."""
    properties = as_mapping(written.get("properties"))
    if properties is None:
        return False
    if isinstance(written.get("required"), list) or "$schema" in written:
        return True
    return written.get("type") == "object" and not isinstance(properties.get("type"), str)


def is_value_schema(written: JsonObject) -> bool:
    """Whether this is the schema of one value with no name. `{type: string}` alone is a field named `type`."""
    kind = written.get("type")
    if not isinstance(kind, str) or kind not in CLASSES or not written.keys() <= KEYWORDS:
        return False
    return not _are_fields(written) or (kind == "array" and "items" in written)


def fields_in(whole: JsonObject) -> JsonObject:
    """The fields of one object schema. Those that its `required` leaves out are null when they are absent."""
    required = as_list(whole.get("required"))
    definitions = {key: whole[key] for key in _DEFINITIONS if key in whole}
    fields: JsonObject = {}
    for name, written in whole["properties"].items():
        fields[name] = written
        if (schema := as_mapping(expanded(written))) is None:
            continue
        if required is not None and name not in required and "default" not in schema:
            outer = {key: schema[key] for key in ("reduce", "description") if key in schema}
            inner = {key: value for key, value in schema.items() if key not in outer}
            schema = {**outer, "anyOf": [inner, {"type": "null"}], "default": None}
        refers = any("$ref" in (as_mapping(part) or ()) for part in places(schema).values())
        fields[name] = definitions | schema if refers else schema
    return fields
