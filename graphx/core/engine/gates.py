"""The verifiers that an agent's work must pass, whose programs are looked for before it starts."""

from msgspec.structs import replace

from graphx.core.engine.engine import Engine
from graphx.core.engine.records import Instance
from graphx.core.engine.scope import outwards
from graphx.core.expressions.tree import references
from graphx.core.ir import Graph, Node
from graphx.core.kinds.worktree import commands_ahead
from graphx.protocol.tasks import Gates


def gates_ahead(engine: Engine, agent: Instance) -> tuple[Gates, ...]:
    """Those of each worktree around it in which no agent has edited yet. By now, its set-up has run."""
    found: list[Gates] = []
    for scope in (each.scope for each in outwards(agent)):
        block, site = scope.block, scope.site
        is_own = not block.path and bool(site.destination or engine.workflow.project)
        if (block.kind == "worktree" or is_own) and not site.agent_edited_at:
            to_come = Graph(tuple(each.node for each in scope.instances.values() if not each.ended))
            prefix = block.path and f"{block.path}/"
            commands = commands_ahead(
                _sure_gates(to_come, {"inputs"}), prefix, scope.lookup, engine.run.lookup("run")
            )
            if any(not task.wants_stdout for _, task in commands):
                found.append(Gates(site.place, engine.run.state.directory(site.place.root), commands))
    return tuple(found)


def _sure_gates(graph: Graph, known: set[str], is_sure: bool = True) -> Graph:
    """Without the verifiers that may be left out or may fail, and the worktrees, which are set up later."""
    nodes: list[Node] = []
    for node in graph.nodes:
        is_decided = node.when is None or all(path[0] in known for path in references(node.when))
        must_pass = is_sure and is_decided and not node.continues_on_failure
        if node.kind != "worktree" and (must_pass or node.kind != "verifier"):
            # A sub-workflow's defaults are filled in only when it starts.
            body = node.body and _sure_gates(node.body, set() if node.kind == "workflow" else known, must_pass)
            nodes.append(replace(node, body=body))
    return Graph(tuple(nodes))
