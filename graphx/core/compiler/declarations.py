"""The fields of `inputs`, `state` and `output`, the values given to them, and references to Python."""

import posixpath
from collections.abc import Sequence

from graphx.core import ir
from graphx.core.compiler.problems import Location, Problems, suggest
from graphx.core.compiler.values import ANYTHING, ValueReader, mapping_of
from graphx.core.expressions.tree import Expr
from graphx.core.expressions.types import describe, from_schema
from graphx.core.fields import object_schema, schema_problems
from graphx.core.schemas.structure import (
    ABOUT_FIELDS,
    CLASSES,
    expanded,
    fields_in,
    is_object_schema,
    is_value_schema,
    places,
)
from graphx.core.schemas.validation import shape_fault
from graphx.core.wording import as_list, as_mapping, shown
from graphx.protocol.errors import Misfit
from graphx.protocol.values import Json, JsonObject

REGISTERED = "<registered>"
# The kinds of value that each reducer works on.
_REDUCES = {"append": {"array"}, "add": {"integer", "number", "string", "array"}, "merge": {"object"}}


def declared_fields(
    data: JsonObject,
    place: Location,
    problems: Problems,
    reserved: Sequence[str] = (),
    folder: str | None = None,
) -> tuple[ir.Field, ...]:
    """`folder` is given for a machine's state, which may name reducers. A faulty field takes anything."""
    fields: list[ir.Field] = []
    data, place = _by_name(data, place, problems)
    for name, written in data.items():
        if name in reserved or not name:
            message = f'"{name}" is a built-in field of this node' if name else "a field has no name"
            problems.add(place / name, "reserved_name", message, "choose another name", key=True)
            continue
        schema = {"type": written} if isinstance(written, str) else as_mapping(written)
        reduce = "replace"
        if schema is not None and folder is not None and "reduce" in schema:
            reduce, schema = schema["reduce"], {key: schema[key] for key in schema if key != "reduce"}
        if schema is not None and not shape_fault(schema):
            schema = expanded(schema)
        faults = [_not_a_schema(written)] if schema is None else schema_problems(schema)
        for cause, fix in faults:
            problems.add(place / name, "invalid_schema", f'the field "{name:.60}": {cause}', fix)
        if schema is None or faults:
            fields.append(ir.Field(name, {"default": None}))
        else:
            fields.append(
                ir.Field(name, schema, _reducer(reduce, schema, place / name / "reduce", folder, problems))
            )
    return tuple(fields)


def _by_name(data: JsonObject, place: Location, problems: Problems) -> tuple[JsonObject, Location]:
    """The fields and their place, also where one JSON Schema was written for them all."""
    if is_object_schema(data) and not shape_fault(data):
        for key in (key for key in data if key not in ABOUT_FIELDS):
            message = f"{shown(key)} cannot apply to all the fields together"
            problems.add(
                place / key, "invalid_schema", message, "move it under properties, or into a field", key=True
            )
        for name in as_list(data.get("required")) or ():
            if not isinstance(name, str) or name not in data["properties"]:
                fix = suggest(str(name), data["properties"])
                problems.add(place / "required", "invalid_schema", f"{shown(name)} is not a property", fix)
        if any(part.get("$ref") == "#" for part in map(as_mapping, places(data).values()) if part):
            fix = "put what repeats under $defs, and refer to #/$defs/NAME"
            problems.add(place, "invalid_schema", "a $ref cannot name all the fields together", fix, key=True)
        return fields_in(data), place / "properties"
    if is_value_schema(data):
        fix = f"give the value a name, as in result: {{type: {data['type']}, ...}}"
        problems.add(
            place, "invalid_schema", "this is the schema of one value, but fields are wanted", fix, key=True
        )
        return {"result": {"default": None}}, place
    return data, place


def _not_a_schema(written: Json) -> Misfit:
    match written:
        case [str(item)] if item in CLASSES:
            fix = f"write {{type: array, items: {item}}}"
        case [str(), str(), *_]:
            fix = "write {enum: [...]} for a choice of values, or {type: [...]} for a choice of types"
        case _:
            fix = "write a type such as string, or a schema such as {type: array, items: string}"
    return f"{shown(written)} is not a schema", fix


def _reducer(reduce: Json, schema: JsonObject, place: Location, folder: str | None, problems: Problems) -> str:
    if isinstance(reduce, str) and ":" in reduce:
        return call_reference(reduce, place, folder or "", problems)
    if reduce not in ("replace", *_REDUCES):
        fix = suggest(str(reduce), ["replace", *_REDUCES, "file.py:function"])
        problems.add(place, "invalid_reducer", f"{shown(reduce)} is not a reducer", fix)
    elif reduce != "replace":
        type_ = from_schema(schema)
        if type_.kinds and type_.kinds <= _REDUCES[reduce]:
            return reduce
        kinds = " or ".join(sorted(_REDUCES[reduce]))
        message = f"{reduce} cannot work on a field that is {describe(type_)}"
        problems.add(
            place, "invalid_reducer", message, f"give the field the type {kinds}, or change its reducer"
        )
    return "replace"


def patch_schema(field: ir.Field) -> JsonObject:
    """What a patch may give to a state field. The reduced value is checked when it is known."""
    if field.reduce == "replace":
        return field.schema
    if field.reduce not in _REDUCES:
        return ANYTHING
    kinds = sorted(from_schema(field.schema).kinds)
    shape = {key: field.schema[key] for key in ("items", "$defs", "definitions") if key in field.schema}
    whole = {**shape, "type": kinds}
    if field.reduce != "append":
        return ANYTHING if schema_problems(whole) else whole
    item = whole.pop("items", True)
    either = {**whole, "anyOf": [item, {"type": "array", "items": item}]}
    del either["type"]
    return ANYTHING if schema_problems(either) else either


def arguments(
    data: Json, place: Location, fields: Sequence[ir.Field], what: str, values: ValueReader, problems: Problems
) -> Expr:
    """A `with` that must give these fields. `what` names one: `input of "review"`."""
    mapping = as_mapping(data)
    if mapping is None:
        return values.fitting(data, place, "with", object_schema(fields))
    by_name = {field.name: field for field in fields}
    entries: dict[str, Expr] = {}
    for name, value in mapping.items():
        if name in by_name:
            entries[name] = values.fitting(value, place / name, name, by_name[name].schema)
        else:
            message = f'there is no {what} called "{name:.60}"'
            problems.add(place / name, "unknown_field", message, suggest(name, by_name), key=True)
    for field in fields:
        if field.name not in mapping and "default" not in field.schema:
            message = f'"{field.name}", a required {what}, has no value'
            problems.add(place, "missing_key", message, "give it one under with, or a default", key=True)
    return mapping_of(entries)


def call_reference(text: str, place: Location, folder: str, problems: Problems) -> str:
    """`pkg.module:name` or `file.py:name`, the file made relative to the root workflow."""
    where, _, name = text.rpartition(":")
    if where == REGISTERED and name:
        return text
    if _is_dotted(name) and where.endswith(".py") and "{{" not in where:
        return f"{posixpath.normpath(posixpath.join(folder, where))}:{name}"
    if not (_is_dotted(name) and _is_dotted(where)):
        fix = "write pkg.module:name or file.py:name"
        problems.add(place, "invalid_call", f"{shown(text)} does not name a Python function", fix)
    return text


def _is_dotted(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))
