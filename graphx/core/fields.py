"""Values of `inputs`, `state` and `output`, checked against their fields."""

from collections.abc import Sequence

import msgspec

from graphx.core.expressions.operations import NOUNS, excerpt, noun
from graphx.core.ir import Field
from graphx.core.schemas.nulls import NullDropper
from graphx.core.schemas.plain import plainly_fits
from graphx.core.schemas.problems import schema_problems
from graphx.core.schemas.structure import hoist
from graphx.core.schemas.values import shape_fault
from graphx.core.suggest import suggest
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Json, JsonObject

__all__ = ["check_fields", "coerce_text", "object_schema", "read_answer", "schema_problems"]

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def check_fields(
    fields: Sequence[Field], value: Json, what: str, *, code: str = "invalid_output"
) -> JsonObject:
    """The value in the order of the fields, with their defaults. `what` names it: "the inputs"."""
    if fault := _storage_fault(value):
        raise GraphXError(code, f"{what}: the value {fault}")
    if value.__class__ is not dict:
        wanted = ", ".join(f"`{field.name}`" for field in fields) or "no fields"
        raise GraphXError(
            code, f"{what}: expected an object with {wanted}, but got {noun(value)}: {excerpt(value)}"
        )
    result: JsonObject = {}
    faults: list[str] = []
    given = 0
    for field in fields:
        name, schema = field.name, field.schema
        if name in value:
            given += 1
            item = value[name]
            # JSON Schema counts 2.0 as an integer, which must not render as "2.0".
            if item.__class__ is float and schema.get("type") == "integer" and item.is_integer():
                item = int(item)
            result[name] = item
            if len(faults) <= limits.SHOWN_FAULTS:
                faults += _faults(field, item)
        elif "default" in schema:
            # A copy, because a function may change what it is given.
            result[name] = msgspec.json.decode(msgspec.json.encode(schema["default"]))
        else:
            faults.append(f"`{name}` is missing")
    if given < len(value):
        names = {field.name: None for field in fields}
        for name in [name for name in value if name not in names][: limits.SHOWN_FAULTS + 1]:
            faults.append(
                f"`{excerpt(name)[1:].removesuffix('"')}` is not a field; {suggest(name, names, 'remove it')}"
            )
    if faults:
        shown = faults[: limits.SHOWN_FAULTS] + ["and more"] * (len(faults) > limits.SHOWN_FAULTS)
        raise GraphXError(code, f"{what}: {shown[0]}" if len(shown) == 1 else "\n- ".join([f"{what}:", *shown]))
    return result


def _storage_fault(value: Json) -> str | None:
    if fault := shape_fault(value):
        return fault
    try:
        size = len(msgspec.json.encode(value))
    except UnicodeEncodeError:
        return "holds text that is not valid Unicode; encode it as UTF-8"
    if size > limits.VALUE_BYTES:
        return f"is larger than {limits.VALUE_BYTES // limits.MB} MB; write it to a file and pass the path"
    return None


def _faults(field: Field, value: Json) -> list[str]:
    if plainly_fits(field.schema, value):
        return []
    from graphx.core.schemas.validation import faults

    return faults(field.schema, value, field.name)


def object_schema(fields: Sequence[Field]) -> JsonObject:
    """One schema for all the fields. What their `$ref`s name is gathered under its `$defs`."""
    definitions: JsonObject = {}
    schema: JsonObject = {
        "type": "object",
        "properties": {field.name: hoist(field.schema, field.name, definitions) for field in fields},
        "required": [field.name for field in fields if "default" not in field.schema],
        "additionalProperties": False,
    }
    return schema | {"$defs": definitions} if definitions else schema


def read_answer(fields: Sequence[Field], text: str, what: str = "the output") -> JsonObject:
    """An agent's last message or a command's stdout, as the checked fields."""
    text = text.removeprefix("\ufeff").strip()
    try:
        value = msgspec.json.decode(_unfenced(text)) if text or fields else dict[str, Json]()
    except (ValueError, RecursionError) as error:
        cause = f"it is not JSON ({error}): {excerpt(text)}" if text else "it is empty"
        wanted = ", ".join(f"`{field.name}`" for field in fields) or "no fields"
        raise GraphXError(
            "invalid_output", f"{what}: {cause}; give one JSON object with {wanted}, and nothing else"
        ) from None
    if value.__class__ is dict and "null" in text and not _storage_fault(value):
        for field in fields:
            if field.name in value:
                dropper = NullDropper(field.schema)
                value[field.name] = item = dropper.drop([field.schema], value[field.name])
                if item is None and "default" in field.schema and not dropper.accepts_null(field.schema):
                    del value[field.name]
    return check_fields(fields, value, what)


def _unfenced(text: str) -> str:
    """What is inside the only Markdown fence. No line of JSON can start with one."""
    if "```" not in text:
        return text
    lines = text.split("\n")
    fences = [at for at, line in enumerate(lines) if line.lstrip().startswith("```")]
    if len(fences) == 2:
        return "\n".join(lines[fences[0] + 1 : fences[1]])
    return text.strip("`").removeprefix("json") if fences == [0] else text


def coerce_text(field: Field, text: str) -> Json:
    """The value that `-i name=text` means. `check_fields` still has to check it."""
    from graphx.core.expressions.types import from_schema

    kinds = from_schema(field.schema).kinds
    if kinds == {"string"}:
        return text
    word = text.strip().lower()
    if kinds - {"null"} == {"boolean"} and word in _BOOLEANS:
        return _BOOLEANS[word]
    may_be_text = not kinds.isdisjoint({"string", "any"})
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        if may_be_text:
            return text
        wanted = " or ".join(
            NOUNS[kind] for kind in sorted(kinds - {"integer"} if "number" in kinds else kinds)
        )
        example = next((_EXAMPLES[kind] for kind in _EXAMPLES if kind in kinds), "null")
        raise GraphXError(
            "invalid_input",
            f"`{field.name}` must be {wanted}, but is {excerpt(text)}; write JSON: -i {field.name}={example}",
        ) from None
    if may_be_text and (isinstance(value, str) or shape_fault(value) or _faults(field, value)):
        return text
    return value


_EXAMPLES = {"array": """'["a", "b"]'""", "object": """'{"a": 1}'""", "integer": "3", "boolean": "true"}
