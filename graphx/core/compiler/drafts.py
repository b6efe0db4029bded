"""A workflow while it is being compiled. Each pass fills in more of it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from graphx.core import ir
from graphx.core.compiler.problems import Location
from graphx.core.compiler.source import Document
from graphx.core.expressions.parse import Parsed
from graphx.core.expressions.tree import Expr
from graphx.core.expressions.types import ANY, Type
from graphx.core.kinds import KINDS
from graphx.core.kinds.base import NodeKind
from graphx.protocol.keys import Kind
from graphx.protocol.values import JsonObject, SideEffect

type NodePath = tuple[str, ...]
# When an expression is evaluated: to decide on the node, as it starts, after a round, or after a step.
type Stage = Literal["when", "start", "until", "patch", "route"]

_NO_KIND = NodeKind()


class Use(Struct, eq=False):
    """One expression or template, and the JSON Schema that its value must fit."""

    expr: Expr
    # None for a list or mapping whose templates are uses of their own.
    parsed: Parsed | None
    place: Location
    # The key that it belongs to, for messages.
    name: str
    schema: JsonObject
    stage: Stage = "start"
    bare: bool = False
    # As in `Prompt`.
    included: tuple[tuple[int, Document], ...] = ()

    def locate(self, offset: int) -> tuple[Location, str]:
        """The value or included file that has this character of `parsed.text`, and its text up to there."""
        for start, document in reversed(self.included):
            if start <= offset:
                return Location(document), document.text[: offset - start]
        return self.place, self.parsed.text[:offset] if self.parsed else ""


class DraftGraph(Struct, eq=False):
    """One graph: a workflow's top level, or the body of a block."""

    owner: Draft | None = None
    nodes: dict[str, Draft] = {}
    # Its nodes, each after those that it waits for.
    order: list[Draft] = []
    # In a machine: for each node, an interval that holds the intervals of the nodes that it dominates.
    dominance: dict[str, tuple[int, int]] = {}

    @property
    def is_machine(self) -> bool:
        return self.owner is not None and self.owner.kind == "machine"

    def outwards(self) -> Iterator[DraftGraph]:
        scope: DraftGraph | None = self
        while scope:
            yield scope
            scope = scope.owner.scope if scope.owner else None

    def find(self, name: str) -> Draft | None:
        return next((scope.nodes[name] for scope in self.outwards() if name in scope.nodes), None)

    def follow(self, path: Sequence[str | int]) -> list[Draft]:
        """The nodes that a dotted path leads through, as far as it names nodes."""
        chain: list[Draft] = []
        node = self.find(str(path[0]))
        while node:
            chain.append(node)
            node = node.inner(path[len(chain)]) if len(chain) < len(path) else None
        return chain

    def variables(self) -> dict[str, Draft | None]:
        """The names that are not nodes, each with the innermost block that gives it."""
        found: dict[str, Draft | None] = {"inputs": None}
        for block in self.owner.outwards() if self.owner else ():
            for name in block.traits.variable_names(block.keys):
                found.setdefault(name, block)
        if not self.find("run"):
            found.setdefault("run", None)
        return found

    def walk(self) -> Iterator[Draft]:
        for node in self.nodes.values():
            yield node
            if node.body:
                yield from node.body.walk()

    def dominates(self, first: str, second: str) -> bool:
        outer, inner = self.dominance.get(first), self.dominance.get(second)
        return outer is not None and inner is not None and outer[0] <= inner[0] <= outer[1]


class Visible(Collection[str]):
    """The names that a scope's expressions can read, without a copy of them."""

    def __init__(self, scope: DraftGraph) -> None:
        self._layers: list[Collection[str]] = [*(each.nodes for each in scope.outwards()), scope.variables()]

    def __contains__(self, name: object) -> bool:
        return any(name in layer for layer in self._layers)

    def __iter__(self) -> Iterator[str]:
        return (name for layer in self._layers for name in layer)

    def __len__(self) -> int:
        return sum(map(len, self._layers))


class Compiled(Struct, frozen=True, eq=False):
    """A finished workflow, with what a `workflow` node needs to know of it."""

    workflow: ir.Workflow
    # Each terminal, with the type of its output.
    terminals: tuple[tuple[Draft, Type], ...]
    # With its own sub-workflows inlined: nodes, characters of text, and blocks inside blocks.
    nodes: int
    characters: int
    depth: int


class Draft(Struct, eq=False):
    id: str
    # None if the file gives no valid `type`.
    kind: Kind | None
    place: Location
    scope: DraftGraph
    # The keys that have a valid shape, and where those from `agents` were written.
    keys: JsonObject = {}
    inherited: dict[str, list[Location]] = {}
    # False after a fault in its shape, so that what follows from that fault goes unreported.
    sound: bool = True
    body: DraftGraph | None = None
    used: Compiled | None = None

    params: dict[str, Expr] = {}
    uses: list[Use] = []
    when: Expr | None = None
    until: Expr | None = None
    output: tuple[ir.Field, ...] | None = None
    state: tuple[ir.Field, ...] = ()
    patch: dict[str, Expr] = {}
    routes: list[tuple[ir.Route, Location]] = []
    router: str | None = None
    # In a machine: each route that leads here, with the node that has it.
    ways_in: list[tuple[Draft, ir.Route]] = []

    # What it names in `needs`, `after`, `always` and `from`.
    named: dict[NodePath, ir.WaitMode] = {}
    waits: dict[ir.Wait, Location] = {}
    # The type of a map's item.
    item: Type = ANY
    # As in the IR.
    unread: bool = False

    def at(self, key: str) -> Location:
        return self.inherited[key][-1] if key in self.inherited else self.place / key

    def outwards(self) -> Iterator[Draft]:
        """This node, then the blocks around it."""
        node: Draft | None = self
        while node:
            yield node
            node = node.scope.owner

    def inner(self, name: str | int) -> Draft | None:
        """The node that `this.name` stands for. A map's nodes are reached through its `items`."""
        return self.body.nodes.get(str(name)) if self.body and self.kind != "map" else None

    def scope_of(self, stage: Stage) -> DraftGraph:
        return self.body if self.body and stage == "until" else self.scope

    def beside(self, other: Draft) -> Draft | None:
        """This node, or the block around it, that is in the same graph as `other`."""
        return next((node for node in self.outwards() if node.scope is other.scope), None)

    def awaitable(self, scopes: Iterable[DraftGraph]) -> Collection[str]:
        """The ids in these scopes, less its own, those of the blocks around it and the terminals'."""
        own = set(self.outwards())
        nodes = (node for scope in scopes for node in scope.nodes.values())
        return dict.fromkeys(node.id for node in nodes if node.kind != "terminal" and node not in own)

    @property
    def traits(self) -> NodeKind:
        return KINDS[self.kind] if self.kind else _NO_KIND

    @property
    def can_say_no(self) -> bool:
        """Whether it can succeed without passing."""
        return self.traits.is_check or self.traits.is_block

    @property
    def continues(self) -> bool:
        return self.keys.get("onFailure") == "continue"

    @property
    def passes_or_halts(self) -> bool:
        """Whether work goes on after it only if it passed."""
        return not self.continues and not self.can_say_no

    @property
    def side_effect(self) -> SideEffect:
        return self.keys.get("sideEffect", self.traits.side_effect)


def awaited(node: Draft) -> list[Draft]:
    """The nodes of its own graph that it waits for."""
    siblings = node.scope.nodes
    return [siblings[name] for name in dict.fromkeys(wait.path[0] for wait in node.waits) if name in siblings]
