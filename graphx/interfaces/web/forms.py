"""Values as the page shows them, and as a person typed them into its fields."""

import json
from collections.abc import Callable, Mapping, Sequence

from graphx.core.fields import check_fields, coerce_text
from graphx.core.ir import Field
from graphx.interfaces.showing import words
from graphx.protocol.errors import GraphXError, joined
from graphx.protocol.values import Json, JsonObject

_HOW_TO_WRITE = {
    "integer": "Write a whole number, such as 3.",
    "number": "Write a number, such as 2.5.",
    "array": 'Write a list in JSON, such as ["a", "b"].',
    "object": 'Write an object in JSON, such as {"a": 1}.',
}


class FormError(GraphXError):
    """What is wrong with each field, by its name."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        super().__init__("invalid_input", " ".join(f"{name}: {text}" for name, text in problems.items()))
        self.problems = problems


def entries(value: JsonObject | None) -> list[tuple[str, str]]:
    """Written out here, since JavaScript would round large integers."""
    return [(name, _written(each)) for name, each in (value or {}).items()]


def _written(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def described(field: Field) -> JsonObject:
    schema = field.schema
    choices = schema.get("enum") or ([True, False] if schema.get("type") == "boolean" else [])
    return {
        "name": field.name,
        "type": words.type_of(schema),
        "description": schema.get("description", ""),
        "choices": list(map(_written, choices)),
        "default": _written(schema["default"]) if "default" in schema else None,
    }


def read(fields: Sequence[Field], typed: Mapping[str, str]) -> tuple[JsonObject, dict[str, str]]:
    """The values that fit, and what is wrong with the others. A field that was not sent keeps its default."""
    known = {each.name: each for each in fields}
    texts = {each.name: "" for each in fields if "default" not in each.schema} | dict(typed)
    return sorted_out({name: lambda name=name: _value(known.get(name), texts[name]) for name in texts})


def sorted_out(readers: Mapping[str, Callable[[], Json]]) -> tuple[JsonObject, dict[str, str]]:
    values: JsonObject = {}
    problems: dict[str, str] = {}
    for name, reader in readers.items():
        try:
            values[name] = reader()
        except GraphXError as error:
            text = joined(error.cause.removeprefix(": "), error.fix).replace(f"`{name}`", "It").replace("`", "")
            problems[name] = text[:1].upper() + text[1:] + "." * (not text.endswith((".", "?")))
    return values, problems


def _value(field: Field | None, text: str) -> Json:
    if field is None:
        raise GraphXError("invalid_input", "there is no such field")
    try:
        value = coerce_text(field, text)
    except GraphXError:
        # Its message is for the command line.
        raise GraphXError("invalid_input", _how_to_write(field, text)) from None
    if not text and ("enum" in field.schema and "" not in field.schema["enum"]):
        raise GraphXError("invalid_input", _how_to_write(field, text))
    if not text and "default" not in field.schema:
        raise GraphXError("invalid_input", "fill this in")
    return check_fields([field], {field.name: value}, "")[field.name]


def _how_to_write(field: Field, text: str) -> str:
    if described(field)["choices"]:
        return "choose one"
    how = _HOW_TO_WRITE.get(str(field.schema.get("type")), f"Write JSON of type {words.type_of(field.schema)}.")
    return how if text.strip() else f"Fill this in. {how}"
