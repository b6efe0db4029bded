"""The commands that a worktree will run, as far as they are known before it is made.

With these its checkout can refuse, before any agent starts, one that would test the user's checkout.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from graphx.core.engine.params import as_list
from graphx.core.engine.records import Instance
from graphx.core.expressions.evaluate import MISSING, as_text, evaluate
from graphx.core.expressions.tree import MappingOf
from graphx.core.ir import Graph, Node
from graphx.core.keys import key_misfit
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Json, JsonObject

type _Lookup = Callable[[str], Json]

# The commands of a map's later items are checked when they start.
_ITEMS = 50


class Ahead(NamedTuple):
    path: str
    is_verifier: bool
    # Those of its keys that say what it runs.
    keys: JsonObject


def commands_ahead(worktree: Instance) -> Iterator[Ahead]:
    assert worktree.node.body
    return _commands(worktree.node.body, worktree.path, worktree.scope.lookup, {})


def _commands(graph: Graph, path: str, outer: _Lookup, given: JsonObject) -> Iterator[Ahead]:
    def lookup(name: str) -> Json:
        value = given[name] if name in given else outer(name)
        if value is MISSING or any(node.id == name for node in graph.nodes):
            raise GraphXError("expression", f"{name} has no value yet")
        return value

    for node in graph.nodes:
        with suppress(GraphXError):
            if node.when and evaluate(node.when, lookup) is False:
                continue
        if node.body:
            # A sub-workflow sees only its own inputs.
            visible: _Lookup = (lambda _: MISSING) if node.kind == "workflow" else lookup
            for variables in _variables(node, lookup):
                yield from _commands(node.body, f"{path}/{node.id}", visible, variables)
        elif node.kind in ("command", "verifier"):
            with suppress(GraphXError):
                yield Ahead(f"{path}/{node.id}", node.kind == "verifier", _keys(node, lookup))


def _variables(block: Node, lookup: _Lookup) -> list[JsonObject]:
    """What each scope of a block adds to the names."""
    with suppress(GraphXError):
        if block.kind == "map":
            name = as_text(evaluate(block.params["as"], lookup)) if "as" in block.params else "item"
            return [{name: item} for item in _items(block, lookup)]
        if block.kind == "workflow" and "with" in block.params:
            return [{"inputs": evaluate(block.params["with"], lookup)}]
    return [{}]


def _items(block: Node, lookup: _Lookup) -> list[Json]:
    try:
        return as_list(evaluate(block.params["over"], lookup))[:_ITEMS]
    except GraphXError:
        # Its item still hides that of an outer map.
        return [MISSING]


def _keys(node: Node, lookup: _Lookup) -> JsonObject:
    """A variable that is not known yet is left out. So is a wrong `env`, which fails the node later."""
    keys = {key: evaluate(node.params[key], lookup) for key in ("run", "cwd") if key in node.params}
    env: JsonObject = {}
    if isinstance(written := node.params.get("env"), MappingOf):
        for name, value in written.entries.items():
            with suppress(GraphXError):
                env[name] = evaluate(value, lookup)
    elif written and not key_misfit(node.kind, "env", given := evaluate(written, lookup)):
        env = given
    return keys | {"env": env}
