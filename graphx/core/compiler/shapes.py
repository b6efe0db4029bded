"""Checks a mapping against its model, and says what a near miss should have been."""

from functools import cache

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from graphx.core.compiler.problems import Location, Problems
from graphx.core.wording import as_mapping, correction, meant, shown
from graphx.protocol.values import Json, JsonObject
from graphx.protocol.workflow import SHAPES, Shape, Value

_EXPECTED = {
    "string_type": "text",
    "list_type": "a list",
    "dict_type": "a mapping",
    "bool_type": "true or false",
}
# Keys of GitHub Actions for which the nearest of ours would be the wrong advice.
_NODE_HABITS = {
    "name": "write description; a node's name is its id",
    "id": "remove it; a node's id is the key that it stands under",
    "shell": "remove it; for another shell, write run as a list, such as [bash, -c, SCRIPT]",
    "runs-on": "remove it; every node runs on this machine",
    "strategy": "put the node in a map, with the values under over",
    "timeout-minutes": "write timeout with a unit, as in timeout: 5m",
    "continue-on-error": "write onFailure: continue",
}
_FILE_HABITS = {
    "on": "remove it; a run starts with graphx run",
    "env": "give each node its env, or agents theirs under agents.default",
    "output": "put the values under the output of a terminal",
    "outputs": "put the values under the output of a terminal",
    "permissions": "remove it; each node has its sideEffect",
    "defaults": "remove it; agents share keys under agents.default",
}
# An empty condition is a mistake that would otherwise let the node run.
_NEVER_EMPTY = ("when", "until")


@cache
def keys_of(model: type[Shape]) -> dict[str, JsonObject | None]:
    """A model's keys as they are written, each with its schema if it is evaluated."""
    return {
        field.alias or name: next((mark.schema for mark in field.metadata if isinstance(mark, Value)), None)
        for name, field in model.model_fields.items()
    }


def check_shape(
    model: type[Shape], data: Json, place: Location, what: str, problems: Problems
) -> tuple[JsonObject, bool]:
    """The keys that can be used, and whether there was no fault. An empty key counts as left out."""
    mapping = as_mapping(data)
    if mapping is None:
        problems.add(place, "wrong_type", f"{what} must be a mapping, not {shown(data)}", "write key: value")
        return {}, False
    known = keys_of(model)
    keys = {
        key: value
        for key, value in mapping.items()
        if value is not None or key in _NEVER_EMPTY or key not in known
    }
    try:
        model.model_validate(keys)
    except ValidationError as error:
        faults = error.errors(include_url=False)
    else:
        return keys, True
    misspelt = {meant(key, list(known)) for key in keys if key not in known}
    for fault in faults:
        key = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            problems.add(
                place / key, "unknown_key", f'{what} has no key "{key:.60}"', _instead(key, model), key=True
            )
        elif fault["type"] != "missing":
            _wrong_value(fault, place, problems)
        elif key not in misspelt:
            problems.add(place, "missing_key", f'{what} has no "{key}"', _addition(key), key=True)
        keys.pop(key, None)
    return keys, False


def _addition(key: str) -> str:
    return {"version": "add version: 1", "outcome": "add outcome: success or failure"}.get(key, f"add {key}")


def _instead(key: str, model: type[Shape]) -> str:
    known = list(keys_of(model))
    if habit := (_NODE_HABITS if "type" in known else _FILE_HABITS if "version" in known else {}).get(key):
        return habit
    kinds = [kind for kind, other in SHAPES.items() if key in keys_of(other)]
    if kinds and "type" in known and meant(key, known) in (None, "output", "nodes", "next", "max"):
        return f"remove it; it is a key of {', '.join(kinds)}"
    return correction(key, known)


def _wrong_value(fault: ErrorDetails, place: Location, problems: Problems) -> None:
    key, value = fault["loc"][0], fault["input"]
    for step in fault["loc"]:
        place /= step
    name = key if len(fault["loc"]) == 1 else f"an entry of {key}"
    if fault["type"] == "literal_error":
        expected = str(fault.get("ctx", {})["expected"]).replace("'", "")
        fix = correction(str(value), expected.replace(" or ", ", ").split(", "))
        fix = "write version: 1" if key == "version" else fix
    else:
        expected = _EXPECTED.get(fault["type"], "another type")
        fix = f"write {expected}"
        if fault["type"] == "list_type" and isinstance(value, str):
            fix = f"write {key}: [{value:.60}]"
        elif key in ("inputs", "output", "state"):
            fix = f"name each field and its type, as in {key}: {{summary: string}}"
        elif key == "nodes":
            fix = "write each node under its id, as in build: {type: command, run: make}"
    if isinstance(value, str) and "{{" in value:
        fix = f"write it out, as {key} cannot be a template"
    problems.add(place, "wrong_type", f"{name} must be {expected}, not {shown(value)}", fix)
