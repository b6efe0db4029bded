"""`worktree`: a block whose body works in a checkout of its own. Making that checkout is its task."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from graphx.core.engine.params import listed, params_of, texts
from graphx.core.engine.records import Attempt, Earlier, Instance, Site
from graphx.core.expressions.evaluate import MISSING, as_text, evaluate
from graphx.core.expressions.tree import MappingOf
from graphx.core.ir import Graph, Node, Workflow
from graphx.core.keys import key_misfit
from graphx.core.kinds.base import STRING, ExecutingKind, Output
from graphx.core.kinds.blocks import BlockKind, BlockState
from graphx.core.kinds.commands import command_task
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import CheckoutTask, CommandTask, Task
from graphx.protocol.values import Json, JsonObject

if TYPE_CHECKING:
    from graphx.core.engine.engine import Engine

type _Lookup = Callable[[str], Json]


# The commands of a map's later items are checked when they start.
_ITEMS = 50


class WorktreeState(BlockState):
    PARTS = ("site",)

    site: Site | None = None


class WorktreeKind(BlockKind, ExecutingKind):
    name = "worktree"
    state = WorktreeState
    outputs = (Output("path", STRING, "", "own"),)
    runs_work = takes_result = False

    def task(self, engine: "Engine", instance: Instance, attempt: Attempt) -> Task:
        params, root = params_of(instance), f"{engine.host.worktrees}/{re.sub(r'\W+', '-', instance.path)}"
        worktree = replace(instance.scope.site.place, root=root, reports=None)
        copy, as_before = texts(params.get("copy", [])), texts(params.get("asBefore", []))
        copy = copy if "*" in copy else (*projects_copy(engine.workflow), *copy)
        assert instance.node.body
        run = engine.run.lookup("run")
        commands = commands_ahead(instance.node.body, f"{instance.path}/", instance.scope.lookup, run)
        return CheckoutTask(worktree, copy, as_before, commands)


def projects_copy(workflow: Workflow) -> tuple[str, ...]:
    return workflow.project.copy if workflow.project else ()


def checkout_of(instance: Instance | Earlier) -> Site | None:
    """None unless it is a worktree that has been checked out."""
    state = instance.state
    return state.site if isinstance(state, WorktreeState) else None


def checkouts_among(instances: Iterable[Instance]) -> list[Site]:
    return [site for each in instances if (site := checkout_of(each))]


def commands_ahead(body: Graph, prefix: str, lookup: _Lookup, run: Json) -> tuple[tuple[str, CommandTask], ...]:
    """The commands of a worktree's body that are known before it is made, each once.

    With these its checkout can refuse, before any agent starts, one that would test the user's checkout.
    """
    commands = _commands(body, prefix, lookup, {}, run)
    return tuple({repr(task): (path, task) for path, task in commands}.values())


def _commands(
    graph: Graph, prefix: str, outer: _Lookup, given: JsonObject, run: Json
) -> Iterator[tuple[str, CommandTask]]:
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
            # A sub-workflow sees only its own inputs, and the built-in `run`.
            visible: _Lookup = (
                (lambda name: run if name == "run" else MISSING) if node.kind == "workflow" else lookup
            )
            for variables in _variables(node, lookup):
                yield from _commands(node.body, f"{prefix}{node.id}/", visible, variables, run)
        elif "run" in node.params:
            with suppress(GraphXError):
                keys = _keys(node, lookup)
                # One with an empty `run` fails when its own turn comes.
                if any(texts(keys["run"])):
                    yield prefix + node.id, command_task(keys, wants_stdout=node.kind != "verifier")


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
        return listed(evaluate(block.params["over"], lookup))[:_ITEMS]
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
