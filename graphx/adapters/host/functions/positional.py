"""Routers and reducers, which the engine calls with plain values by position."""

from collections.abc import Callable
from typing import Any

from graphx.adapters.host.functions.parameters import Parameters
from graphx.adapters.host.functions.results import plain
from graphx.protocol.values import Json


def by_position(function: Callable[..., Any], parameters: Parameters) -> Callable[..., Json]:
    """Like a node's function, it gets the models that its annotations ask for, and may return one."""

    def call(*values: Json) -> Json:
        named = parameters.arguments(dict(zip(parameters.names, values, strict=False)))
        return plain(function(*named.values(), *values[len(named) :]))

    return call
