"""Ways to write fields whose meaning is clear, turned into plain JSON Schema. Nothing here finds fault."""

from graphx.core.schemas.plain import CLASSES
from graphx.core.schemas.structure import KEYWORDS, LISTED, NAMED, ONE, places
from graphx.core.suggest import closest
from graphx.core.wording import as_list, as_mapping
from graphx.protocol.values import Json, JsonObject

_DEFINITIONS = ("$defs", "definitions")
# What a schema of all the fields together can hold.
ABOUT_FIELDS = frozenset({
    "type", "properties", "required", "additionalProperties", "title", "description", "$schema", "$id",
    "$comment", *_DEFINITIONS,
})  # fmt: skip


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
