"""Freezing a project's settings into a workflow, and giving each worktree the node that sets it up."""

import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from graphx.core.expressions.tree import Const, Expr
from graphx.core.ir import Field, Graph, Node, Wait, Workflow, as_written, walk
from graphx.core.wording import as_list
from graphx.protocol.project import SET_UP, TEST_INPUT, Project
from graphx.protocol.values import JsonObject

type _Keys = dict[str, Expr]


def with_project(workflow: Workflow, project: Project | None, *, on_branch: bool = False) -> Workflow:
    """A workflow that has no use for the settings stays as it was written, and keeps its digest."""
    workflow = as_written(workflow)
    nodes = walk(workflow.graph)
    if not (on_branch or any(node.kind == "worktree" for node in nodes)):
        graphs = [workflow.graph, *(node.body for node in nodes if node.body and node.kind == "workflow")]
        is_used = any(project_inputs(project, each.fields) for each in graphs)
        return replace(workflow, project=project) if is_used else workflow
    keys = set_up_keys(project)
    graph = _in_worktrees(workflow.graph, keys)
    return replace(workflow, graph=_after_set_up(graph, keys) if on_branch else graph, project=project)


def set_up_keys(project: Project | None) -> _Keys:
    if not (project and project.setup):
        return {}
    keys: _Keys = {"run": Const(project.setup if isinstance(project.setup, str) else list(project.setup))}
    return keys if project.folder == "." else keys | {"cwd": Const(project.folder)}


def project_inputs(project: Project | None, fields: Sequence[Field]) -> JsonObject:
    """The defaults that a project gives to the inputs of a workflow."""
    field = next((each for each in fields if each.name == TEST_INPUT), None)
    if not (project and project.test and field and field.schema.get("default") in ("", [])):
        return {}
    types = as_list(field.schema.get("type")) or [field.schema.get("type")]
    script = project.test if isinstance(project.test, str) else shlex.join(project.test)
    if project.folder != ".":
        script = f"cd {shlex.quote(project.folder)} || exit; {script}"
    elif "array" in types and not isinstance(project.test, str):
        return {TEST_INPUT: list(project.test)}
    return {TEST_INPUT: ["sh", "-c", script] if types == ["array"] else script}


def _in_worktrees(graph: Graph, keys: _Keys) -> Graph:
    def visited(node: Node) -> Node:
        if node.body is None:
            return node
        body = _in_worktrees(node.body, keys)
        return replace(
            node, body=_after_set_up(body, _keys_in(node, keys)) if node.kind == "worktree" else body
        )

    return replace(graph, nodes=tuple(map(visited, graph.nodes)))


def _keys_in(worktree: Node, projects: _Keys) -> _Keys:
    params = worktree.params
    if own := params.get("setup"):
        return {} if own in (Const(""), Const([])) else {"run": own}
    # This only checks again what is set up already, and has a copy of all that.
    return {} if "asBefore" in params and params.get("copy") == Const(["*"]) else projects


def _after_set_up(graph: Graph, keys: _Keys) -> Graph:
    if not keys:
        return graph
    set_up = Node(
        SET_UP,
        "command",
        "Make the checkout usable.",
        side_effect="workspaceMutation",
        params=keys,
        unread=True,
    )
    wait = Wait((SET_UP,), "order")
    rest = (node if node.is_final else replace(node, waits=(wait, *node.waits)) for node in graph.nodes)
    return replace(graph, nodes=(set_up, *rest))
