"""Turns an output schema into one that OpenAI's strict mode accepts.

Strict mode wants a type on every schema, closed objects, and every property required. The result may allow more
than the original does: the core checks each answer against the original.
"""

from typing import NamedTuple, cast

from graphx.protocol.values import Json, JsonObject

# A keyword that is in neither set is left out, and the model is told of it in the prompt.
_KEPT = {"type", "enum", "description", "minimum", "maximum", "minItems", "maxItems"}
_NEEDLESS = {"title", "$schema", "$comment", "properties", "required", "additionalProperties", "items", "$defs"}
_SHAPING = {"allOf", "prefixItems", "patternProperties", "if", "$dynamicRef", "dependentSchemas"}
_TYPES: dict[type, str] = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_MOST_DEPTH = 10
_MOST_PROPERTIES = 5000
# Longer enums have a further limit, on their text.
_MOST_CHOICES = 250


class Strict(NamedTuple):
    # None if strict mode cannot express the shape.
    schema: JsonObject | None
    # Whether it says all that the original does.
    complete: bool


class _Inexpressible(Exception):
    pass


def make_strict(schema: JsonObject) -> Strict:
    converter = _Converter(schema.get("$defs", {}))
    try:
        strict = converter.convert(schema, 1)
    except _Inexpressible:
        return Strict(None, complete=False)
    return Strict(strict, converter.complete) if strict.get("type") == "object" else Strict(None, False)


class _Converter:
    def __init__(self, definitions: JsonObject) -> None:
        self._definitions = definitions
        self._parts = 0
        self._choices = 0
        self.complete = True

    def convert(self, given: Json, depth: int) -> JsonObject:
        self._parts += 1
        if not isinstance(given, dict) or depth > _MOST_DEPTH or self._parts > _MOST_PROPERTIES:
            raise _Inexpressible
        schema = dict(cast("JsonObject", given))
        if _SHAPING & schema.keys():
            raise _Inexpressible
        if "$ref" in schema:
            # Written out in place. One that refers to itself runs into the limit on depth.
            target = self._definitions.get(schema.pop("$ref").removeprefix("#/$defs/"))
            return self._described(self.convert(target, depth + 1), schema)
        if branches := schema.pop("anyOf", None) or schema.pop("oneOf", None):
            return self._described({"anyOf": [self.convert(one, depth + 1) for one in branches]}, schema)
        if "const" in schema:
            schema["enum"] = [schema.pop("const")]
        if "enum" in schema:
            schema["type"] = self._type_of(schema["enum"])
        if "type" not in schema:
            raise _Inexpressible
        self.complete &= schema.keys() <= _KEPT | _NEEDLESS
        strict = {key: value for key, value in schema.items() if key in _KEPT}
        if "array" in _types(schema):
            strict["items"] = self.convert(schema.get("items"), depth + 1)
        if "object" in _types(schema):
            strict |= self._closed(schema, depth)
        return strict

    def _described(self, strict: JsonObject, siblings: JsonObject) -> JsonObject:
        if siblings.keys() & {"properties", "items", "required"}:
            raise _Inexpressible
        self.complete &= siblings.keys() <= {"description", "title"}
        return strict | {key: value for key, value in siblings.items() if key == "description"}

    def _type_of(self, choices: list[object]) -> Json:
        self._choices += len(choices)
        if not choices or self._choices > _MOST_CHOICES or any(type(one) not in _TYPES for one in choices):
            raise _Inexpressible
        names = list(dict.fromkeys(_TYPES[type(one)] for one in choices))
        return names[0] if len(names) == 1 else names

    def _closed(self, schema: JsonObject, depth: int) -> JsonObject:
        properties: JsonObject = schema.get("properties", {})
        required = set(schema.get("required", ()))
        # An object with no properties is a free mapping, unless it says otherwise.
        if schema.get("additionalProperties", not properties) is not False or required - properties.keys():
            raise _Inexpressible
        strict = {name: self.convert(field, depth + 1) for name, field in properties.items()}
        for name in strict.keys() - required:
            strict[name] = {"anyOf": [strict[name], {"type": "null"}]}
        return {"properties": strict, "required": list(strict), "additionalProperties": False}


def _types(schema: JsonObject) -> list[str]:
    return [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
