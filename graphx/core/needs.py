"""Which executors a run needs that may not be installed, as far as its inputs tell before it starts."""

from collections.abc import Iterator
from contextlib import suppress

from graphx.core.expressions.evaluate import MISSING, evaluate
from graphx.core.expressions.tree import Const, Expr, MappingOf
from graphx.core.ir import Graph, Node
from graphx.core.kinds import KINDS
from graphx.protocol.errors import GraphXError
from graphx.protocol.providers import DEFAULT_PROVIDER, PROVIDERS
from graphx.protocol.values import Json, JsonObject


def needed_executors(graph: Graph, inputs: JsonObject) -> Iterator[str]:
    for node in graph.nodes:
        kind = KINDS[node.kind]
        if kind.is_agent:
            provider = _foreseen(node.params.get("provider", Const(DEFAULT_PROVIDER)), inputs)
            yield from (name for name in PROVIDERS if name == provider)
        elif kind.optional_executor:
            yield kind.optional_executor
        if node.body:
            inner = _inputs_of(node, node.body, inputs) if node.kind == "workflow" else inputs
            yield from needed_executors(node.body, inner)


def _inputs_of(node: Node, body: Graph, outer: JsonObject) -> JsonObject:
    defaults = {each.name: each.schema["default"] for each in body.fields if "default" in each.schema}
    given = node.params.get("with", Const({}))
    if isinstance(given, MappingOf):
        return defaults | {name: _foreseen(value, outer) for name, value in given.entries.items()}
    return defaults | given.value if isinstance(given, Const) else {}


def _foreseen(expr: Expr, inputs: JsonObject) -> Json:
    """None if it reads more than the inputs."""

    def lookup(name: str) -> Json:
        if name != "inputs":
            raise LookupError(name)
        return inputs

    with suppress(LookupError, GraphXError):
        value = evaluate(expr, lookup)
        return None if value is MISSING else value
    return None
