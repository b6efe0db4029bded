"""From Python types to the fields of `inputs`, `state` and `output`."""

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, cast, get_args, get_origin, get_type_hints

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, NoDefault
from pydantic_core import core_schema

from graphx.core.schemas.structure import LISTED, NAMED, ONE, hoist, is_object_schema
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Json, JsonObject

# A pydantic model, a dataclass or a TypedDict; or names, each with a Python type or what a file would have.
type Fields = type | Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Reduce:
    """How patches change a field of a machine's state: `Annotated[list[str], Reduce("append")]`."""

    reducer: Literal["replace", "append", "add", "merge"] | Callable[[Any, Any], object]


def is_model(kind: object) -> bool:
    """Whether a type has named fields."""
    origin = get_origin(kind) or kind
    marks = ("model_fields", "__dataclass_fields__", "__required_keys__")
    return isinstance(origin, type) and any(hasattr(origin, mark) for mark in marks)


def fields_of(declared: Fields, mode: JsonSchemaMode = "validation") -> JsonObject:
    """The fields as a file has them, except that a `reduce` may be a callable."""
    if isinstance(declared, Mapping):
        if is_object_schema(written := dict(declared)):
            return written
        return {name: _field(each, mode) for name, each in declared.items()}
    if not is_model(declared):
        raise GraphXError("invalid_schema", f"{declared!r} has no fields", "give a model or a mapping")
    root = _json_schema(declared, mode)
    whole = root["$defs"][root["$ref"].rpartition("/")[2]] if "$ref" in root else root
    if "properties" not in whole:
        raise GraphXError("invalid_schema", f"{declared!r} is not an object in JSON", "give it named fields")
    fields: JsonObject = {}
    marks = _marks(declared)
    for name, schema in whole["properties"].items():
        if hasattr(declared, "__required_keys__") and name not in whole.get("required", ()):
            # A node's value has all its fields, so a key that is left out becomes null.
            schema = {"anyOf": [schema, {"type": "null"}], "default": None}
        fields[name] = _standing_alone(schema, root) | _reduce(marks.get(name, ()))
    return fields


def _field(declared: Any, mode: JsonSchemaMode) -> Json:
    if isinstance(declared, str | Mapping):
        return cast(Json, declared)
    root = _json_schema(declared, mode)
    return _standing_alone(root, root) | _reduce(get_args(declared))


def _marks(model: Any) -> dict[str, Any]:
    """What each field is `Annotated` with, by its name in JSON."""
    if hasattr(model, "model_fields"):
        return {field.alias or name: field.metadata for name, field in model.model_fields.items()}
    try:
        hints = get_type_hints(get_origin(model) or model, include_extras=True)
    except NameError as error:
        raise GraphXError("invalid_schema", f"{model!r}: {error}", "define that in its module") from None
    return {name: _metadata(hint) for name, hint in hints.items()}


def _metadata(hint: Any) -> list[Any]:
    # `Required[Annotated[...]]` wraps it once more.
    return [mark for each in (hint, *get_args(hint)[:1]) for mark in getattr(each, "__metadata__", ())]


def _reduce(marks: Any) -> JsonObject:
    reducers = [mark.reducer for mark in marks if isinstance(mark, Reduce)]
    return {"reduce": reducers[-1]} if reducers else {}


class _Schemas(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def get_default_value(self, schema: core_schema.WithDefaultSchema) -> Any:
        """A factory's value counts as a default if it is always the same, as a frozen workflow needs."""
        factory: Any = schema.get("default_factory")
        if factory and not schema.get("default_factory_takes_data") and (value := factory()) == factory():
            return value
        return schema.get("default", NoDefault)


def _json_schema(kind: Any, mode: JsonSchemaMode) -> JsonObject:
    try:
        adapter = TypeAdapter[Any](kind)
        return adapter.json_schema(mode=mode, schema_generator=_Schemas, union_format="primitive_type_array")
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        cause = error.message.splitlines()[0].partition(". Set ")[0]
        raise GraphXError("invalid_schema", cause, "use types that JSON can hold") from None


class _Recursive(Exception):
    pass


def _standing_alone(schema: JsonObject, root: JsonObject) -> JsonObject:
    """With its references written out, which is quicker to check. A recursive type keeps them."""
    definitions = root.get("$defs", {})
    with suppress(_Recursive):
        return _written_out(schema, definitions, ())
    needed: JsonObject = {}
    return hoist({**schema, "$defs": definitions}, "", needed) | {"$defs": needed}


def _written_out(schema: Json, definitions: JsonObject, within: tuple[str, ...]) -> Json:
    if isinstance(schema, bool):
        return schema
    written: JsonObject = {}
    if reference := schema.get("$ref"):
        if reference in within:
            raise _Recursive
        written = _written_out(definitions[reference.rpartition("/")[2]], definitions, (*within, reference))
    for keyword, value in schema.items():
        if keyword in ("$ref", "$defs", "title", "discriminator"):
            continue
        if keyword in ONE:
            value = _written_out(value, definitions, within)
        elif keyword in LISTED:
            value = [_written_out(part, definitions, within) for part in value]
        elif keyword in NAMED:
            value = {name: _written_out(part, definitions, within) for name, part in value.items()}
        written[keyword] = value
    return written
