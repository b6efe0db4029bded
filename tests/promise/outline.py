"""A workflow as its author reads it: which steps stand before which, and which worktree each is about."""

import re
from dataclasses import dataclass, field

from tests.promise.workflows import is_optional


@dataclass(frozen=True)
class Step:
    # The node's id, with `#index` in a map. The ledger knows it by this name.
    name: str
    kind: str
    # The worktree that it stands in, or whose merge it is or comes just before.
    worktree: str | None
    # Its own `when` may switch it off.
    is_optional: bool
    # It `needs` an optional node, so another's `when` may switch it off.
    is_dependent: bool
    before: tuple[Step, ...] = field(repr=False, compare=False)

    def earlier(self, kind):
        return [step for step in self.before if step.kind == kind]


def outline(nodes, before=(), item="", worktree=None):
    """Every step of a graph and of its blocks, in order."""
    steps = []
    for name, node in nodes.items():
        earlier = (*before, *steps)
        kind = re.sub(r"\d", "", name)
        worktree = name + item if kind == "worktree" else worktree
        if kind == "map":
            for index in node["over"]:
                steps += outline(node["nodes"], earlier, f"#{index}")
        elif body := node.get("uses", node).get("nodes"):
            steps += outline(body, earlier, item, worktree)
        else:
            is_dependent = any(is_optional(nodes[needed]) for needed in node.get("needs", ()))
            steps.append(Step(name + item, kind, worktree, is_optional(node), is_dependent, earlier))
        worktree = None if kind == "merge" else worktree
    return steps
