"""The nodes that take the success of a run on a branch to that branch."""

from msgspec.structs import replace

from graphx.core.ir import Node, Wait, Workflow
from graphx.protocol.branches import KEEP_RECEIPT, LANDING, PULL_REQUEST, PUSH, Branch

_PUBLISHING = ((PUSH, "Push the branch and its receipt."), (PULL_REQUEST, "Open the pull request."))


def with_closing_nodes(workflow: Workflow, branch: Branch) -> Workflow:
    graph = workflow.graph
    successes = tuple(Wait((each.id,), "order") for each in graph.nodes if each.outcome == "success")
    # A merge that names no worktree is from the run's own.
    landing = Node(
        LANDING,
        "merge",
        "Commit the work, check the commit, and move the branch.",
        successes,
        side_effect="workspaceMutation",
        closing=True,
    )
    after_landing = (Wait((LANDING,), "order"),)
    receipt = Node(KEEP_RECEIPT, "closing", "Keep the receipt as a git note.", after_landing, closing=True)
    nodes = [*graph.nodes, landing, receipt]
    for name, description in _PUBLISHING if branch.pull_request else ():
        waits = (Wait((nodes[-1].id,), "order"),)
        nodes.append(Node(name, "closing", description, waits, side_effect="external", closing=True))
    return replace(workflow, graph=replace(graph, nodes=tuple(nodes)))
