"""Values of `inputs`, `state` and `output`, checked against their fields."""

from collections.abc import Sequence

import msgspec

from graphx.core.expressions.operations import NOUNS, excerpt, noun
from graphx.core.ir import Field
from graphx.core.schemas.problems import schema_problems
from graphx.core.schemas.structure import hoist, resolver
from graphx.core.schemas.validation import faults, shape_fault
from graphx.core.suggest import suggest
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError, Misfit, joined
from graphx.protocol.values import Json, JsonObject
lazy from graphx.core.expressions.types import from_schema

__all__ = ["check_fields", "coerce_text", "object_schema", "read_answer", "schema_problems"]

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def check_fields(
    fields: Sequence[Field], value: Json, what: str, *, code: str = "invalid_output"
) -> JsonObject:
    """The value in the order of the fields, with their defaults. `what` names it: "the inputs"."""
    if fault := _storage_fault(value):
        cause, fix = fault
        raise GraphXError(code, f"{what}: the value {cause}", fix)
    if value.__class__ is not dict:
        wanted = ", ".join(f"`{field.name}`" for field in fields) or "no fields"
        raise GraphXError(
            code, f"{what}: expected an object with {wanted}, but got {noun(value)}: {excerpt(value)}"
        )
    result: JsonObject = {}
    found: list[Misfit] = []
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
            if len(found) <= limits.SHOWN_FAULTS:
                found += faults(schema, item, name)
        elif "default" in schema:
            # A copy, because a function may change what it is given.
            result[name] = msgspec.json.decode(msgspec.json.encode(schema["default"]))
        else:
            found.append((f"`{name}` is missing", ""))
    if given < len(value):
        names = {field.name: None for field in fields}
        for name in [name for name in value if name not in names][: limits.SHOWN_FAULTS + 1]:
            cause = f"`{excerpt(name)[1:].removesuffix('"')}` is not a field"
            found.append((cause, suggest(name, names, "remove it")))
    if len(found) == 1:
        cause, fix = found[0]
        raise GraphXError(code, f"{what}: {cause}", fix)
    if found:
        # Each fault keeps its fix on its own line, so the error as a whole has none.
        shown = [joined(*fault) for fault in found[: limits.SHOWN_FAULTS]]
        shown += ["and more"] * (len(found) > limits.SHOWN_FAULTS)
        raise GraphXError(code, "\n- ".join([f"{what}:", *shown]))
    return result


def _storage_fault(value: Json) -> Misfit | None:
    if fault := shape_fault(value):
        return fault
    try:
        size = len(msgspec.json.encode(value))
    except UnicodeEncodeError:
        return "holds text that is not valid Unicode", "encode it as UTF-8"
    if size > limits.VALUE_BYTES:
        return f"is larger than {limits.VALUE_BYTES // limits.MB} MB", "write it to a file and pass the path"
    return None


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
            "invalid_output", f"{what}: {cause}", f"give one JSON object with {wanted}, and nothing else"
        ) from None
    if value.__class__ is dict and "null" in text and not _storage_fault(value):
        for field in fields:
            if field.name in value:
                dropper = _NullDropper(field.schema)
                value[field.name] = item = dropper.drop([field.schema], value[field.name])
                if item is None and "default" in field.schema and not dropper.accepts_null(field.schema):
                    del value[field.name]
    return check_fields(fields, value, what)


class _NullDropper:
    """Removes a null where the schema refuses null but lets the property be absent.

    Strict structured output makes every property required, so a model says "absent" with null.
    """

    def __init__(self, root: Json) -> None:
        self._resolve = resolver(root)
        self._nullable: dict[int, bool] = {}

    def accepts_null(self, schema: Json) -> bool:
        if id(schema) not in self._nullable:
            self._nullable[id(schema)] = self._accepts_null(schema)
        return self._nullable[id(schema)]

    def _accepts_null(self, schema: Json) -> bool:
        if isinstance(schema, bool):
            return schema
        accepts = self.accepts_null
        return (
            "null" in schema.get("type", "null")
            and None in schema.get("enum", [None])
            and schema.get("const") is None
            and ("$ref" not in schema or accepts(self._resolve(schema["$ref"])))
            and all(map(accepts, schema.get("allOf", ())))
            and any(map(accepts, schema.get("anyOf", [True])))
            and sum(map(accepts, schema.get("oneOf", [True]))) == 1
            and not accepts(schema.get("not", False))
            and accepts(schema.get("then" if accepts(schema.get("if", True)) else "else", True))
        )

    def drop(self, schemas: list[Json], value: Json) -> Json:
        if not schemas or value.__class__ not in (list, dict):
            return value
        schemas = self._alternatives(schemas)
        if value.__class__ is list:
            return [self.drop(_of_item(schemas, at), item) for at, item in enumerate(value)]
        kept: dict[str, Json] = {}
        for name, item in value.items():
            owners = [schema for schema in schemas if name in schema.get("properties", ())]
            inner = [owner["properties"][name] for owner in owners]
            is_optional = any(name not in owner.get("required", ()) for owner in owners)
            if item is not None or not is_optional or any(map(self.accepts_null, inner)):
                others = [s["additionalProperties"] for s in schemas if "additionalProperties" in s]
                kept[name] = self.drop(inner or others, item)
        return kept

    def _alternatives(self, schemas: list[Json]) -> list[Json]:
        """Every schema that may apply to a value that has one of these."""
        found: dict[int, Json] = {}
        pending = list(schemas)
        for schema in pending:
            if schema.__class__ is dict and id(schema) not in found:
                found[id(schema)] = schema
                pending += [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())]
                pending += [self._resolve(schema["$ref"])] if "$ref" in schema else []
        return list(found.values())


def _of_item(schemas: list[Json], at: int) -> list[Json]:
    return [
        s["prefixItems"][at] if at < len(s.get("prefixItems", ())) else s.get("items", True) for s in schemas
    ]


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
    kinds = from_schema(field.schema).kinds
    if kinds == {"string"}:
        return text
    word = text.strip().lower()
    if kinds - {"null"} == {"boolean"} and word in _BOOLEANS:
        return _BOOLEANS[word]
    may_be_text = not kinds.isdisjoint({"string", "any"})
    try:
        value = msgspec.json.decode(text)
    except ValueError, RecursionError:
        if may_be_text:
            return text
        wanted = " or ".join(
            NOUNS[kind] for kind in sorted(kinds - {"integer"} if "number" in kinds else kinds)
        )
        example = next((_EXAMPLES[kind] for kind in _EXAMPLES if kind in kinds), "null")
        raise GraphXError(
            "invalid_input",
            f"`{field.name}` must be {wanted}, but is {excerpt(text)}",
            f"write JSON: -i {field.name}={example}",
        ) from None
    if may_be_text and (
        isinstance(value, str) or shape_fault(value) or faults(field.schema, value, field.name)
    ):
        return text
    return value


_EXAMPLES = {"array": """'["a", "b"]'""", "object": """'{"a": 1}'""", "integer": "3", "boolean": "true"}
