"""The commands that a worktree will run, as far as they are known before it is made.

With these its checkout can refuse, before any agent starts, one that would test the user's checkout.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from graphx.core.engine.messages import Attend, Order
from graphx.core.engine.params import as_list, is_list, texts
from graphx.core.engine.state import RunState
from graphx.core.expressions.evaluate import MISSING, as_text, evaluate
from graphx.core.expressions.tree import MappingOf
from graphx.core.ir import Graph, Node
from graphx.core.keys import key_misfit
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import CheckoutTask, CommandTask
from graphx.protocol.values import Json, JsonObject

type _Lookup = Callable[[str], Json]

# The commands of a map's later items are checked when they start.
_ITEMS = 50


def with_commands_ahead(state: RunState, order: Order) -> Order:
    if not (isinstance(order, Attend) and isinstance(order.job.task, CheckoutTask)):
        return order
    instance = state.instances[order.job.path]
    assert instance.node.body
    found = _commands(instance.node.body, instance.scope.lookup, {})
    commands = {repr(task): (f"{instance.path}/{name}", task) for name, task in found}
    task = replace(order.job.task, commands=tuple(commands.values()))
    return replace(order, job=replace(order.job, task=task))


def _commands(graph: Graph, outer: _Lookup, given: JsonObject) -> Iterator[tuple[str, CommandTask]]:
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
                yield from (
                    (f"{node.id}/{name}", task) for name, task in _commands(node.body, visible, variables)
                )
        elif node.kind in ("command", "verifier"):
            with suppress(GraphXError):
                yield node.id, _task(node, lookup)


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


def _task(node: Node, lookup: _Lookup) -> CommandTask:
    """A variable that is not known yet is left out. So is a wrong `env`, which fails the node later."""
    run = evaluate(node.params["run"], lookup)
    cwd = evaluate(node.params["cwd"], lookup) if "cwd" in node.params else None
    env: dict[str, str] = {}
    if isinstance(written := node.params.get("env"), MappingOf):
        for name, value in written.entries.items():
            with suppress(GraphXError):
                env[name] = as_text(evaluate(value, lookup))
    elif written and not key_misfit(node.kind, "env", given := evaluate(written, lookup)):
        env = {name: as_text(value) for name, value in given.items()}
    script = texts(run) if is_list(run) else as_text(run)
    return CommandTask(script, env, cwd=cwd and as_text(cwd), wants_stdout=node.kind == "command")
