"""Holds a key's value to its schema: a constant when it is compiled, and a template when its node starts."""

from graphx.core import ir
from graphx.core.expressions.tree import Const
from graphx.core.schemas.structure import CLASSES
from graphx.core.wording import as_list, as_mapping, correction, shown
from graphx.protocol.durations import parse_duration
from graphx.protocol.errors import GraphXError, Misfit
from graphx.protocol.keys import ENV, NAME, TEXT, Kind, schema_of
from graphx.protocol.values import Json, JsonObject

_WANTED = {
    "string": "text", "integer": "a whole number", "number": "a number", "boolean": "true or false",
    "array": "a list", "object": "a mapping",
}  # fmt: skip


def check_params(kind: Kind, params: JsonObject, node: ir.Node | ir.Workflow) -> None:
    """`params` are the evaluated keys of a node or, with the kind `workflow`, of the whole workflow."""
    for key, expr in node.params.items():
        if expr.__class__ is not Const and (fault := key_misfit(kind, key, params[key])):
            raise GraphXError("expression", *fault)


def key_misfit(kind: Kind | None, key: str, value: Json) -> Misfit | None:
    """What is wrong with the value that a key's templates gave."""
    schema = schema_of(kind, key)
    return None if schema is None else _deep_misfit(value, key, schema)


def misfit(value: Json, name: str, schema: JsonObject) -> Misfit | None:
    """What is wrong with a value, its parts aside."""
    if schema and (fault := _wrong_kind(value, name, schema) or _out_of_range(value, schema)):
        return f"{name} must be {fault[0]}, not {shown(value)}", fault[1]
    return None


def entry_misfit(key: str, name: str, schema: JsonObject) -> Misfit | None:
    """What is wrong with a key of the mapping `name`."""
    if schema is ENV and (not key or "=" in key or "\0" in key):
        return f"{shown(key)} cannot name an environment variable", "write NAME: value"
    if schema.get("additionalProperties") is False and key not in schema["properties"]:
        return f'{name} has no key "{key:.60}"', correction(key, list(schema["properties"]))
    return None


def _deep_misfit(value: Json, name: str, schema: JsonObject) -> Misfit | None:
    if schema is TEXT or _serves_as_text(value, schema):
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if fault := misfit(value, name, schema):
        return fault
    if (items := as_list(value)) is not None:
        return _misfit_among(items, name, schema["items"])
    if (mapping := as_mapping(value)) is None or "additionalProperties" not in schema:
        return None
    known = schema.get("properties", {})
    for key, part in mapping.items():
        fault = (
            _deep_misfit(part, f"{name}.{key}", known[key]) if key in known else entry_misfit(key, name, schema)
        )
        if fault:
            return fault
    missing = (key for key in schema.get("required", ()) if key not in mapping)
    return next(((f'{name} has no "{key}"', f"add {key}") for key in missing), None)


def _misfit_among(items: list[Json], name: str, schema: JsonObject) -> Misfit | None:
    for index, item in enumerate(items):
        spliced = as_list(item) if schema["type"] == "string" else None
        for part in [item] if spliced is None else spliced:
            if fault := _deep_misfit(part, f"{name}[{index}]", schema):
                return fault
    return None


def _serves_as_text(value: Json, schema: JsonObject) -> bool:
    """A name may come out as a number, or as empty text, which is how an input is left unset."""
    return "minLength" in schema and value.__class__ in (str, int, float)


def _wrong_kind(value: Json, name: str, schema: JsonObject) -> tuple[str, str] | None:
    kinds: list[str] = as_list(schema["type"]) or [schema["type"]]
    if any(value.__class__ in CLASSES[kind] for kind in kinds):
        return None
    wanted = "a duration" if "format" in schema else _WANTED[kinds[0]]
    if kinds == ["array"] and not isinstance(value, dict):
        return wanted, f"write [{shown(value)}]" + ", with one word in each entry" * (name == "command")
    if name == "retry":
        return wanted, f"write retry: {{maxAttempts: {value if isinstance(value, int) else 3}}}"
    if schema is TEXT or schema is NAME:
        return wanted, "put it in quotes"
    return wanted, f"write {wanted}" + " without quotes" * (isinstance(value, str) and value[:1].isdigit())


def _out_of_range(value: Json, schema: JsonObject) -> tuple[str, str] | None:
    if "format" in schema:
        try:
            if parse_duration(value) > schema.get("exclusiveMinimum", -1):
                return None
        except GraphXError:
            return "a duration", "write seconds, or text such as 90s, 30m or 1h"
        return "more than zero", "write a longer time, or remove the key"
    if value in ("approve", "accept", "pass", "continue") and "reject" in schema.get("enum", ()):
        why = "a timeout never approves, as nobody has seen the work"
        return "reject or fail", f"{why}; write reject, or fail"
    if "enum" in schema and value not in schema["enum"]:
        return "one of " + ", ".join(schema["enum"]), correction(value, schema["enum"])
    if isinstance(value, int | float):
        least, most = schema.get("minimum", value), schema.get("maximum", value)
        if not least <= value <= most:
            return (f"at least {least}", "raise it") if value < least else (f"at most {most}", "lower it")
    elif value is not None and not value and (schema.get("minLength") or schema.get("minItems")):
        return "filled in", "give it a value, or remove it"
    return None
