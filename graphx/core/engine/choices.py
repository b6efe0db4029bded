"""An approval's fields whose `enum` is a template. It is evaluated on asking, and stored with the question."""

from collections.abc import Sequence

from msgspec.structs import replace

from graphx.core.engine.records import Instance
from graphx.core.ir import Field
from graphx.core.kinds.deciding import ApprovalState
from graphx.core.schemas.validation import faults
from graphx.core.wording import as_list, shown
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Json, JsonObject


def checked_choices(fields: Sequence[Field], evaluated: JsonObject) -> JsonObject:
    return {each.name: _checked(each, evaluated[each.name]) for each in fields if each.name in evaluated}


def _checked(field: Field, value: Json) -> list[Json]:
    what, items = f"the choices for `{field.name}`", as_list(value)
    if items is None:
        raise GraphXError("expression", f"{what} must be a list, not {shown(value)}", "mend its `enum`")
    if not items:
        fix = "switch the approval off with a `when` if there is nothing to choose from"
        raise GraphXError("expression", f"{what} are an empty list, so nobody could approve", fix)
    if len(items) > limits.APPROVAL_CHOICES:
        cause = f"{what} are {len(items)}, past the limit of {limits.APPROVAL_CHOICES}"
        raise GraphXError("expression", cause, "offer fewer")
    for index, item in enumerate(items):
        for cause, _ in faults(field.schema, item, f"enum[{index}]"):
            raise GraphXError("expression", f"{what} do not fit it: {cause}", "mend its `enum`, or its type")
    return [item for index, item in enumerate(items) if item not in items[:index]]


def as_asked(fields: Sequence[Field], instance: Instance) -> tuple[Field, ...]:
    """The fields with the choices that were offered. A default that is not among them is none."""
    state = instance.state
    choices = (state.choices if isinstance(state, ApprovalState) else None) or {}
    return tuple(_offering(each, choices[each.name]) if each.name in choices else each for each in fields)


def to_ask(fields: Sequence[Field], instance: Instance) -> tuple[Field, ...]:
    """For a form. When an approval is asked again, its earlier values are defaults."""
    state = instance.state
    earlier = (state.answer if isinstance(state, ApprovalState) else None) or {}
    filled = [
        replace(each, schema=each.schema | {"default": earlier[each.name]}) if each.name in earlier else each
        for each in fields
    ]
    return as_asked(filled, instance)


def _offering(field: Field, choices: list[Json]) -> Field:
    schema = {key: part for key, part in field.schema.items() if key != "default" or part in choices}
    return replace(field, schema=schema | {"enum": choices})
