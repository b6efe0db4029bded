"""Turning a node's `with` values into a function's arguments, as its annotations ask."""

import dataclasses
import inspect
import sys
from annotationlib import Format
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, get_args, get_type_hints

import msgspec
lazy from pydantic import TypeAdapter, ValidationError

from graphx.adapters.host.functions.context import Context
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import JsonObject

# For an annotation whose import stands under `if TYPE_CHECKING`.
_KNOWN_NAMES = {"Context": Context, "graphx": SimpleNamespace(Context=Context)}


class Parameters:
    def __init__(self, function: Callable[..., Any], call: str) -> None:
        self._call = call
        self.contexts: list[str] = []
        self._models: dict[str, Any] = {}
        annotations = annotations_of(function)
        annotations.pop("return", None)
        self.names = list(annotations)
        for name, annotation in annotations.items():
            if annotation is Context or annotation == Context | None:
                self.contexts.append(name)
            elif _holds_model(annotation):
                self._models[name] = annotation
        self._validators: dict[str, Callable[[bytes], Any]] = {}

    def arguments(self, values: JsonObject) -> dict[str, Any]:
        """Deep copies, so that the function cannot change the run's state."""
        arguments: dict[str, Any] = msgspec.to_builtins(values)
        for name in self._models:
            if name in arguments:
                arguments[name] = self._validated(name, arguments[name])
        return arguments

    def _validated(self, name: str, value: Any) -> Any:
        if name not in self._validators:
            self._validators[name] = TypeAdapter[Any](self._models[name]).validate_json
        try:
            # As JSON, since a strict model takes a date as text only from there.
            return self._validators[name](msgspec.json.encode(value))
        except ValidationError as error:
            faults = "; ".join(
                f"{'.'.join(map(str, (name, *each['loc'])))}: {each['msg']}" for each in error.errors()[:5]
            )
            raise GraphXError(
                "cannot_start",
                f"cannot call {self._call}: {faults}",
                "correct the node's `with` or the annotation",
            ) from None


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """It holds even if an annotation names what is imported only for a type checker."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def misfit(function: Callable[..., Any], call: str, arguments: dict[str, Any]) -> GraphXError | None:
    """Why the function cannot take these arguments, if its signature says so."""
    try:
        signature_of(function).bind(**arguments)
    except TypeError as error:
        fix = "make `with` match its parameters, and annotate one that takes the context as `Context`"
        return GraphXError("cannot_start", f"cannot call {call}: {error}", fix)
    except ValueError:
        # Some built-in functions have no signature.
        pass
    return None


def annotations_of(function: Callable[..., Any]) -> dict[str, Any]:
    """By parameter, and under `return`. One that cannot be resolved stays as it was written."""
    try:
        signature = signature_of(function)
    except ValueError:
        return {}
    inner: Any = inspect.unwrap(getattr(function, "func", function))
    module = sys.modules.get(getattr(inner, "__module__", ""))
    names = _KNOWN_NAMES | getattr(inner, "__globals__", vars(module) if module else {})
    annotations: dict[str, Any] = {}
    for name, annotation in _by_name(signature).items():
        # One at a time, since one that names a type from `if TYPE_CHECKING` must not hide the others.
        try:
            annotations |= get_type_hints(SimpleNamespace(__annotations__={name: annotation}), names)
        except Exception:
            annotations[name] = _by_name(inspect.signature(function, annotation_format=Format.STRING))[name]
    return annotations


def _by_name(signature: inspect.Signature) -> dict[str, Any]:
    written = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    return written | {"return": signature.return_annotation}


def _holds_model(annotation: Any) -> bool:
    if isinstance(annotation, type):
        return hasattr(annotation, "__pydantic_validator__") or dataclasses.is_dataclass(annotation)
    return any(map(_holds_model, get_args(annotation)))
