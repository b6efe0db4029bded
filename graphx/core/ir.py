"""The immutable, content-addressed form of a workflow: all that the engine knows about it."""

import hashlib
import re
import sys
from typing import Literal

import msgspec

from graphx.core.expressions.tree import Expr, Name
from graphx.protocol.keys import Kind
from graphx.protocol.project import SET_UP, Project
from graphx.protocol.values import JsonObject, Outcome, Record, SideEffect

type WaitMode = Literal["needs", "after", "always", "read", "order"]

END = "end"


class Part(Record, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Defaults are left out of the stored form, so a new optional key changes no digest."""

    def _intern(self, name: str) -> None:
        """msgspec knows a default by identity, so the same text from a file would change the digest."""
        msgspec.structs.force_setattr(self, name, sys.intern(getattr(self, name)))


class Field(Part, frozen=True):
    """One field of `inputs`, `state` or `output`. It is required unless its schema has a `default`."""

    name: str
    schema: JsonObject
    # State fields only: replace, append, add, merge, or a `call` reference.
    reduce: str = "replace"

    def __post_init__(self) -> None:
        self._intern("reduce")


class Wait(Part, frozen=True):
    """A row of the table of when a node runs.

    `path[0]` is a node of the same graph or, for `after` and `always`, of an enclosing one. The rest names a
    node inside that block. A `read` of a node that did not pass goes on only if `field` has a value; no
    field stands for `passed`, `error`, the whole node or `settles`. `order` only delays: a block has it for
    an outer node that its body names in `after` or `always`. The body's `needs`, `from` and reads of outer
    nodes are waits of the block itself.
    """

    path: tuple[str, ...]
    mode: WaitMode
    field: str | None = None


class Route(Part, frozen=True):
    to: str
    when: Expr | None = None


class Node(Part, frozen=True):
    id: str
    kind: Kind
    description: str = ""
    waits: tuple[Wait, ...] = ()
    when: Expr | None = None
    continues_on_failure: bool = False
    # Always `none` for verifiers and nodes that do not execute, and `workspaceMutation` for a merge.
    side_effect: SideEffect = "none"
    # The keys that are evaluated when the node starts, under their names in the file, and only if given:
    # `prompt` (also from `promptFile`), `run`, `env`, `timeout`, `retry`, `with`, `over`, `max`, `condition`,
    # a terminal's `output` and so on. Named `agents` are merged in. `call`, `as` and scripts are constants.
    params: dict[str, Expr] = {}
    # None if the node declares no fields.
    output: tuple[Field, ...] | None = None
    outcome: Outcome | None = None
    # A verifier's `settles`, or a merge's `from`: a node id.
    target: str | None = None
    # A verifier's or an approval's.
    expires: bool = True
    # With no `output`: no expression can reach its kind's `watched_output`, such as a command's `stdout`.
    unread: bool = False
    # `continueFrom`, split at its dots: ("previous", "implement").
    continue_from: tuple[str, ...] = ()
    body: Graph | None = None
    # A loop's `until`, evaluated in the round that just ended.
    until: Expr | None = None
    # In a machine. `patch` and `routes` see this node's new value. `router` is a `call` reference to a
    # function from the state to the `to` of one of the routes, which then have no `when`.
    patch: dict[str, Expr] = {}
    routes: tuple[Route, ...] = ()
    router: str | None = None
    # GraphX adds these to a run on a branch. They run in turn once a success terminal has passed.
    closing: bool = False

    def __post_init__(self) -> None:
        self._intern("side_effect")

    @property
    def is_final(self) -> bool:
        """Whether its workflow takes it up only when nothing else can run."""
        return self.kind == "terminal" or self.closing


class Graph(Part, frozen=True):
    """Nodes in file order. `fields` are a workflow's inputs or a machine's state."""

    nodes: tuple[Node, ...]
    fields: tuple[Field, ...] = ()
    start: str | None = None
    # A sub-workflow's own, which sees only its inputs.
    budget: Expr | None = None


class Workflow(Part, frozen=True):
    """A whole workflow. Sub-workflows are inlined as bodies; their `secrets` and ignores are merged in here."""

    version: Literal[1]
    name: str
    graph: Graph
    description: str = ""
    # `maxParallel` and `budget`, if given. They see only `inputs`.
    params: dict[str, Expr] = {}
    ignore: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    # As it was when the run started, if the workflow has any use for it.
    project: Project | None = None


def encode(workflow: Workflow) -> bytes:
    """As it is stored. A mapping keeps the order of its keys, which an expression can see."""
    return msgspec.json.encode(workflow)


def may_read(workflow: Workflow, name: str) -> bool:
    """False only if no expression has that name. One search of the bytes is far quicker than a walk."""
    return msgspec.json.encode(Name(name)) in encode(workflow)


def digest_of(encoded: bytes) -> str:
    return "sha256:" + hashlib.sha256(encoded).hexdigest()


def digest(workflow: Workflow) -> str:
    """The same for YAML and JSON, whatever their layout, their comments or the order of a node's keys."""
    return digest_of(encode(workflow))


def as_written(workflow: Workflow) -> Workflow:
    """Without the nodes and the project's settings that GraphX adds when it starts a run."""
    return msgspec.structs.replace(workflow, graph=_as_written(workflow.graph), project=None)


def _as_written(graph: Graph) -> Graph:
    replace = msgspec.structs.replace

    def restored(node: Node) -> Node:
        waits = tuple(each for each in node.waits if each.path != (SET_UP,))
        return replace(node, waits=waits, body=node.body and _as_written(node.body))

    if not any(node.closing or node.id == SET_UP for node in walk(graph)):
        return graph
    nodes = (restored(node) for node in graph.nodes if not node.closing and node.id != SET_UP)
    return replace(graph, nodes=tuple(nodes))


def is_same(one: Workflow, other: Workflow) -> bool:
    """Whether they were compiled from the same text, though perhaps by a release that did not mark `unread`."""
    one, other = as_written(one), as_written(other)
    unmarked = (msgspec.structs.replace(each, graph=_unmarked(each.graph)) for each in (one, other))
    return one == other or len({msgspec.json.encode(each, order="sorted") for each in unmarked}) == 1


def _unmarked(graph: Graph) -> Graph:
    replace = msgspec.structs.replace
    nodes = (replace(node, unread=False, body=node.body and _unmarked(node.body)) for node in graph.nodes)
    return replace(graph, nodes=tuple(nodes))


def walk(graph: Graph) -> list[Node]:
    """Every node of a graph and of the blocks in it."""
    nodes = list(graph.nodes)
    for node in nodes:
        if node.body:
            nodes.extend(node.body.nodes)
    return nodes


def node_at(workflow: Workflow, path: str) -> Node:
    """The compiled node behind an instance."""
    node = Node("", "workflow", body=workflow.graph)
    for part in path.split("/"):
        assert node.body
        node = next(each for each in node.body.nodes if each.id == part.partition("[")[0])
    return node


def without_indices(path: str) -> str:
    return re.sub(r"\[\d+\]", "", path)
