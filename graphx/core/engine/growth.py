"""Keeps maps, loops and machines from multiplying into more instances than a host can hold."""

from contextlib import suppress

from graphx.core.engine.params import is_list
from graphx.core.engine.records import Instance
from graphx.core.engine.scope import Scope
from graphx.core.engine.state import RunState
from graphx.core.expressions.evaluate import evaluate
from graphx.core.expressions.tree import references
from graphx.core.ir import Node
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Failure


def overflow(state: RunState, block: Instance, coming: int) -> Failure | None:
    if state.records.instance_count + coming <= limits.INSTANCES:
        return None
    message = f"{block.path} would take the run past its limit of {limits.INSTANCES:,} node instances"
    return Failure("limit", f"{message}; group items with `| batch(n)`, or split the work into several runs")


def body_size(block: Node, scope: Scope) -> int:
    """The instances that one scope of a block is set to have, as far as `scope` can tell before it opens."""
    if block.body is None or block.kind == "machine":
        return int(block.kind == "machine")
    if block.kind == "workflow":
        return len(block.body.nodes)
    return sum(
        1 + (_width(node, scope) * body_size(node, scope) if node.body and node.when is None else 0)
        for node in block.body.nodes
    )


def _width(block: Node, scope: Scope) -> int:
    if block.kind != "map":
        return 1
    over = block.params["over"]
    if all(path[0] == "inputs" or scope.find(str(path[0])) for path in references(over)):
        # The inner map reports its own faults, if it gets to run.
        with suppress(GraphXError):
            items = evaluate(over, scope.lookup)
            return len(items) if is_list(items) else 0
    return 0
