"""From what a builder was given to the data of a workflow file, which the compiler then checks."""

import inspect
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import cache, wraps
from typing import Any, Literal, cast, get_args, get_origin

from graphx.adapters.host.functions.parameters import annotations_of, signature_of
from graphx.adapters.host.functions.results import plain
from graphx.interfaces.library.fields import fields_of, is_model
from graphx.interfaces.library.keys import Router
from graphx.interfaces.library.origins import NO_FILE
from graphx.interfaces.library.references import References
from graphx.protocol.errors import GraphXError, InvalidWorkflow, Problem
from graphx.protocol.values import Json, JsonObject

# A node's keyword arguments, with its `type`.
type DraftStep = dict[str, Any]


def refusal(code: str, cause: str, fix: str) -> InvalidWorkflow:
    return InvalidWorkflow([Problem(NO_FILE, 1, 1, code, cause, fix)])


@cache
def _file_key(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.capitalize, others))


class Translation:
    def __init__(self, base: str) -> None:
        self.references = References(base)
        self._problems: list[Problem] = []
        self._model_fields = cache(fields_of)
        self._annotations: dict[int, dict[str, Any]] = {}

    def workflow(self, draft: DraftStep) -> JsonObject:
        data = self._keys(draft, "", None)
        if self._problems:
            raise InvalidWorkflow(self._problems)
        return data

    def _keys(self, draft: Mapping[str, Any], place: str, state: Any) -> JsonObject:
        """`state` is what the machine that holds this node declares."""
        data: JsonObject = {}
        for name, value in draft.items():
            if value is None:
                continue
            key = _file_key(name)
            try:
                if key in ("call", "step"):
                    write = self._function if key == "call" else self._step
                    data |= write(draft, value, place.removesuffix("."), state)
                else:
                    data[key] = self._value(draft, key, value, place + key, state)
            except GraphXError as error:
                self._problems += refusal(error.code, f"{place}{key}: {error.cause}", error.fix).problems
        if draft.get("type") == "machine":
            data.setdefault("start", next(iter(draft["nodes"]), "end"))
        return data

    def _value(self, draft: Mapping[str, Any], key: str, value: Any, place: str, state: Any) -> Json:
        match key:
            case "nodes" | "agents" if isinstance(value, Mapping):
                named, inner = cast(Mapping[str, DraftStep], value), draft.get("state")
                return {id: self._keys(each, f"{place}.{id}.", inner) for id, each in named.items()}
            case "inputs" | "state" | "output" if draft.get("type") != "terminal":
                return self._fields(value, place, key == "output" and draft.get("type") == "function")
            case "retry" | "budget" | "ask" if isinstance(value, Mapping):
                return self._keys(cast(DraftStep, value), f"{place}.", None)
            case "needs" | "after" | "always":
                return [*map(_id, cast(list[Any], value if isinstance(value, list | tuple) else [value]))]
            case "start" | "from":
                return _id(value)
            case "next":
                return self._next(value, place, state)
            case "timeout" | "idleTimeout" | "delay" | "maxDelay" | "time" if isinstance(value, timedelta):
                return value.total_seconds()
            case _:
                return _values(value)

    def _fields(self, declared: Any, place: str, returned: bool = False) -> JsonObject:
        read = self._model_fields if is_model(declared) else fields_of
        fields = dict(read(declared, "serialization" if returned else "validation"))
        for name, schema in fields.items():
            if isinstance(schema, Mapping) and "reduce" in schema:
                schema = fields[name] = dict(cast(JsonObject, schema))
                reducer = schema.pop("reduce")
                # A state's model may also serve as the inputs or an output, where nothing reduces.
                if place.endswith(".state"):
                    schema["reduce"] = self._sync(reducer, f"{place}.{name}") if callable(reducer) else reducer
        return fields

    def _function(self, draft: Mapping[str, Any], call: Any, place: str, state: Any) -> JsonObject:
        if not callable(call):
            return {"call": _values(call)}
        data: JsonObject = {"call": self.references.to(call, place)}
        returned = self._annotated(call).get("return")
        if draft.get("output") is not None:
            return data
        if isinstance(returned, str):
            cause = f"its return annotation, {returned}, is not defined at the top of its module"
            raise GraphXError("invalid_schema", cause, "move it there, or pass output=")
        if is_model(returned):
            data["output"] = self._fields(returned, place, returned=True)
        return data

    def _step(self, draft: Mapping[str, Any], step: Any, place: str, state: Any) -> JsonObject:
        """A function with no `output` and no `patch`, whose result the engine takes as its patch."""
        if self._annotated(step).get("return") is state and is_model(state):
            whole = self._model_fields(state, "validation")
            if reduced := [name for name in whole if whole[name].get("reduce", "replace") != "replace"]:
                cause = f"it returns the whole state, so {reduced[0]} would be reduced with itself"
                raise GraphXError("invalid_call", cause, "return only the fields that change")
        name, typed = self._taking_state(step, state)
        given = {name: "{{ state }}", **_values(draft.get("with_") or {})}
        return {"call": self.references.to(typed, place), "with": given}

    def _next(self, given: Any, place: str, state: Any) -> Json:
        if isinstance(given, list | tuple):
            routes = cast(list[Any], given)
            return [{**each, "to": _id(each["to"])} if _is_route(each) else _values(each) for each in routes]
        if callable(given):
            given = Router(cast(Any, given), self._destinations(given))
        if not isinstance(given, Router):
            return _id(given)
        route = given.route
        reference = route if isinstance(route, str) else self._sync(self._taking_state(route, state)[1], place)
        return {"router": reference, "to": [*map(_id, given.to)]}

    def _destinations(self, router: Callable[..., Any]) -> tuple[str, ...]:
        returned = self._annotated(router).get("return")
        returned = getattr(returned, "__value__", returned)
        if get_origin(returned) is not Literal:
            fix = 'annotate it with -> Literal["a", "end"], or pass graphx.Router(function, to=["a", "end"])'
            raise GraphXError("invalid_route", "the router does not declare its destinations", fix)
        return get_args(returned)

    def _sync(self, function: Callable[..., Any], place: str) -> str:
        if inspect.iscoroutinefunction(inspect.unwrap(function)):
            cause = "a router or a reducer runs inside a commit and cannot be async"
            raise GraphXError("invalid_call", cause, "do what needs awaiting in a step")
        return self.references.to(function, place)

    def _taking_state(self, function: Any, state: Any) -> tuple[str, Callable[..., Any]]:
        """The name of a function's first parameter, and the function made to take the state's model there."""
        try:
            signature = signature_of(function)
            first, *others = signature.parameters.values()
        except TypeError, ValueError:
            raise GraphXError(
                "invalid_call", f"{function!r} cannot take the state", "pass a function with a parameter for it"
            ) from None
        declared = self._annotated(function).get(first.name, first.empty)
        needs_model = is_model(state) and (declared in (first.empty, Any) or isinstance(declared, str))
        if not needs_model and first.kind in (first.POSITIONAL_OR_KEYWORD, first.KEYWORD_ONLY):
            return first.name, function

        @wraps(function)
        def typed(*values: Any, **arguments: Any) -> Any:
            given = values or (arguments.pop(first.name),)
            return function(*given, **arguments)

        # The host reads this, as it reads any function's annotations.
        first = first.replace(kind=first.POSITIONAL_OR_KEYWORD, annotation=state if needs_model else declared)
        named = [each for each in others if each.kind not in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL)]
        setattr(typed, "__signature__", signature.replace(parameters=[first, *named]))  # noqa: B010
        return first.name, typed

    def _annotated(self, function: Any) -> dict[str, Any]:
        if id(function) not in self._annotations:
            self._annotations[id(function)] = annotations_of(function) if callable(function) else {}
        return self._annotations[id(function)]


def _is_route(value: Any) -> bool:
    return isinstance(value, Mapping) and "to" in value


def _id(node: Any) -> Json:
    return node.id if hasattr(node, "id") else _values(node)


def _values(value: Any) -> Json:
    if type(value) is str:
        return value
    try:
        return plain(value)
    except GraphXError as error:
        raise GraphXError("invalid_value", error.cause.replace("result", "the value", 1), error.fix) from None
