"""What a workflow takes and what it would execute, for someone to read before they run it."""

import json
from collections.abc import Iterator
from shlex import quote

from graphx.core.expressions import tree
from graphx.core.expressions.spell import spell
from graphx.core.ir import Graph, Node, Workflow, digest, walk
from graphx.core.kinds import KINDS
from graphx.core.project import project_inputs, set_up_keys, with_project
from graphx.protocol.project import SET_UP, Project
from graphx.protocol.providers import DEFAULT_PROVIDER
from graphx.protocol.values import JsonObject, Record, SideEffect


class Executes(Record, frozen=True):
    """A node that executes. `runs` is its command, function, provider, model or source worktree."""

    path: str
    type: str
    side_effect: SideEffect
    runs: str


class Description(Record, frozen=True):
    name: str
    description: str
    digest: str
    # Each input's schema. One without a `default` is required.
    inputs: dict[str, JsonObject]
    secrets: tuple[str, ...]
    node_count: int
    executes: tuple[Executes, ...]


def describe(workflow: Workflow, project: Project | None = None) -> Description:
    inputs = {field.name: field.schema for field in workflow.graph.fields}
    for name, value in project_inputs(project, workflow.graph.fields).items():
        inputs[name] = inputs[name] | {"default": value}
    actions = list(_actions(with_project(workflow, project).graph, ""))
    if keys := set_up_keys(project):
        actions.insert(
            0, Executes(f"{SET_UP} (on a branch)", "command", "workspaceMutation", _written(keys["run"]))
        )
    return Description(
        workflow.name,
        workflow.description,
        digest(workflow),
        inputs,
        workflow.secrets,
        len(walk(workflow.graph)),
        tuple(actions),
    )


def _actions(graph: Graph, prefix: str) -> Iterator[Executes]:
    for node in graph.nodes:
        path = prefix + node.id
        if (runs := _runs(node)) is not None:
            yield Executes(path, node.kind, node.side_effect, runs)
        if node.body:
            calls = [each.reduce for each in node.body.fields] + [each.router for each in node.body.nodes]
            # A machine's own reducers and routers are code too.
            yield from (Executes(path, "function", "none", call) for call in calls if call and ":" in call)
            yield from _actions(node.body, f"{path}/")


def _runs(node: Node) -> str | None:
    params, kind = node.params, KINDS[node.kind]
    if kind.runs_command or kind.calls_python:
        return _written(params["run" if kind.runs_command else "call"])
    if kind.asks_model:
        given = ({"provider": tree.Const(DEFAULT_PROVIDER)} if kind.is_agent else {}) | params
        words = [_written(given[key]) for key in ("provider", "command", "model") if key in given]
        rights = [f"({key}: {_written(given[key])})" for key in ("network", "options") if key in given]
        return " ".join(words + rights)
    return f"from {node.target}" if node.kind == "merge" and node.target else None


def _written(expr: tree.Expr) -> str:
    """Much as it stands in the file. A list is a command line."""
    match expr:
        case tree.Const(str(text)):
            return text
        case tree.Const([*words]):
            return _written(tree.ListOf(tuple(map(tree.Const, words))))
        case tree.Const(value):
            return json.dumps(value, ensure_ascii=False)
        case tree.ListOf(items):
            return " ".join(quote(_written(it)) if isinstance(it, tree.Const) else _written(it) for it in items)
        case tree.Text(parts):
            return "".join(map(_written, parts))
        case _:
            return f"{{{{ {spell(expr)} }}}}"
