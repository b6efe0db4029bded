"""`worktree`: a block whose body works in a checkout of its own. Making that checkout is its task."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from graphx.core.engine.params import listed, params_of, texts
from graphx.core.engine.records import Attempt, Earlier, Instance, Run
from graphx.core.engine.site import Site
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

    def task(self, engine: Engine, instance: Instance, attempt: Attempt) -> Task:
        params, root = params_of(instance), f"{engine.host.worktrees}/{re.sub(r'\W+', '-', instance.path)}"
        worktree = replace(instance.scope.site.place, root=root, reports=None)
        copy, as_before = texts(params.get("copy", [])), texts(params.get("asBefore", []))
        copy = copy if "*" in copy else (*_projects_copy(engine.workflow), *copy)
        assert instance.node.body
        run = engine.run.lookup("run")
        commands = commands_ahead(instance.node.body, f"{instance.path}/", instance.scope.lookup, run)
        is_late = bool(instance.scope.site.destination and copy) and not _only_checks(instance.node, copy)
        if is_late:
            known = copy_for_branch(engine.workflow, engine.run)
            is_late = "*" not in known and not set(copy).issubset(known)
        return CheckoutTask(worktree, copy, as_before, commands, is_late)


def _only_checks(worktree: Node, copy: tuple[str, ...]) -> bool:
    """Whether it checks again with what the workspace around it has."""
    return "asBefore" in worktree.params and "*" in copy


def _projects_copy(workflow: Workflow) -> tuple[str, ...]:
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
    commands: dict[str, tuple[str, CommandTask]] = {}
    for path, node, visible in _nodes_ahead(body, prefix, lookup, {}, run):
        with suppress(GraphXError):
            # One with an empty `run` fails when its own turn comes.
            if "run" in node.params and any(texts((keys := _keys(node, visible))["run"])):
                task = command_task(keys, wants_stdout=node.kind != "verifier")
                commands[repr(task)] = path, task
    return tuple(commands.values())


def copy_for_branch(workflow: Workflow, run: Run) -> tuple[str, ...]:
    """The project's `copy` and that of the outermost `worktree` nodes, which copy from the run's own."""
    copy, inside = _projects_copy(workflow), tuple[str, ...]()
    for path, node, lookup in _nodes_ahead(workflow.graph, "", run.lookup, {}, run.lookup("run")):
        if node.kind != "worktree" or path.startswith(inside):
            continue
        inside += (f"{path}/",)
        with suppress(GraphXError):
            own = texts(evaluate(node.params["copy"], lookup)) if "copy" in node.params else ()
            copy += () if _only_checks(node, own) else own
    return ("*",) if "*" in copy else copy


def _nodes_ahead(
    graph: Graph, prefix: str, outer: _Lookup, given: JsonObject, run: Json
) -> Iterator[tuple[str, Node, _Lookup]]:
    """Those that may run, each with its path and the names that it can read already."""

    def lookup(name: str) -> Json:
        value = given[name] if name in given else outer(name)
        if value is MISSING or any(node.id == name for node in graph.nodes):
            raise GraphXError("expression", f"{name} has no value yet")
        return value

    for node in graph.nodes:
        with suppress(GraphXError):
            if node.when and evaluate(node.when, lookup) is False:
                continue
        yield prefix + node.id, node, lookup
        if node.body:
            # A sub-workflow sees only its own inputs, and the built-in `run`.
            visible: _Lookup = (
                (lambda name: run if name == "run" else MISSING) if node.kind == "workflow" else lookup
            )
            for variables in _variables(node, lookup):
                yield from _nodes_ahead(node.body, f"{prefix}{node.id}/", visible, variables, run)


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
