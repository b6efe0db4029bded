"""A scope: one fresh copy of a graph, for a workflow, a round, an item, a worktree or a machine's step."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from graphx.core.engine.notes import Checkpoint
from graphx.core.engine.records import Instance
from graphx.core.engine.site import Site
from graphx.core.expressions.evaluate import MISSING
from graphx.core.expressions.tree import Path
from graphx.core.ir import Graph
from graphx.core.wording import as_mapping
from graphx.protocol.values import Failure, Json, JsonObject

type Revive = Callable[[Scope], None]


class Links:
    """Who waits for whom in a graph, worked out once for all its scopes."""

    def __init__(self, graph: Graph) -> None:
        self.nodes = {node.id: node for node in graph.nodes}
        self.dependents: dict[str, list[str]] = defaultdict(list)
        self.settlers: dict[str, list[str]] = defaultdict(list)
        for node in graph.nodes:
            if node.kind == "verifier" and node.target:
                self.settlers[node.target].append(node.id)
            # Terminals are decided when all else has ended, so they are told of nothing.
            if not node.is_final:
                for name in {wait.path[0] for wait in node.waits} & self.nodes.keys():
                    self.dependents[name].append(node.id)


class Scope:
    def __init__(
        self, block: Instance, outer: Scope | None, links: Links, site: Site, index: int, revive: Revive
    ) -> None:
        self.block = block
        # Its place among the block's scopes, from 0.
        self.index = index
        # None for a workflow, which sees only its inputs and `run`.
        self.outer = outer
        self.links = links
        self.site = site
        # For a stored scope that nothing has looked at yet, which has therefore ended: reads its instances.
        self.read: Callable[[], None] | None = None
        # Only an open block gives its scopes their variables. For any other, `revive` works them out.
        self.variables: JsonObject = {}
        self.revive = revive
        self.unfinished = 0
        self.failed = False

    @cached_property
    def instances(self) -> dict[str, Instance]:
        read, self.read = self.read, None
        self.instances = {}
        if read:
            read()
        return self.instances

    def lookup(self, name: str) -> Json:
        """What a name means in an expression here."""
        if name in self.variables:
            return self.variables[name]
        if (instance := self.instances.get(name)) is not None:
            return value_of(instance)
        # A machine's node that has yet to run still hides the built-in `run`.
        return self.outer.lookup(name) if self.outer and name not in self.links.nodes else MISSING

    def find(self, name: str) -> Instance | None:
        """The instance that a node's id means here."""
        children = self.block.children
        found = (children and children.latest.get(name)) or self.instances.get(name)
        return found or (self.outer.find(name) if self.outer else None)

    @property
    def passed(self) -> bool:
        return all(each.passed or each.state.switched_off for each in self.instances.values())

    @property
    def failure(self) -> Failure | None:
        """The first failure that was not let through by `onFailure: continue`."""
        if not (self.instances and self.failed):
            return None
        first = min(filter(is_fatal, self.instances.values()), key=lambda each: each.ended_at or "")
        assert first.error
        # A block's error may already name the place in it.
        if first.node.body and first.error.message.startswith(tuple(first.path + mark for mark in "/[ ")):
            return first.error
        return Failure(first.error.code, f"{first.path}: {first.error.message}")


def is_fatal(instance: Instance) -> bool:
    return instance.status == "failed" and not instance.node.continues_on_failure


def value_of(instance: Instance) -> Json:
    """A node as expressions see it."""
    if instance.passed is None:
        return MISSING
    error = instance.error and {"code": instance.error.code, "message": instance.error.message}
    extras = instance.state.extras()
    for field in (instance.node.output or ()) if extras else ():
        extras.pop(field.name, None)
    return {**(instance.value or {}), **extras, "passed": instance.passed, "error": error}


def values_of(instances: Iterable[Instance]) -> JsonObject:
    return {
        each.node.id: value_of(each) for each in instances if each.passed is not None and not each.is_set_up
    }


def inside(block: Instance) -> list[Instance]:
    """The instances that make up a block's value: every item of a map, else the last of each node."""
    return block.children.kind.parts(block.children) if block.children else []


def step_in(scope: Scope) -> Instance:
    """A machine's scope has one instance."""
    (step,) = scope.instances.values()
    return step


def last_checkpoint(scopes: Sequence[Scope], index: int) -> tuple[int, Checkpoint | None]:
    """The nearest of a machine's checkpoints at or before a step, and its index. Without one, the start."""
    for each in range(index, 0, -1):
        if checkpoint := step_in(scopes[each]).state.checkpoint:
            return each, checkpoint
    return 0, None


def follow(scope: Scope, path: tuple[str, ...]) -> tuple[Instance | None, tuple[str, ...]]:
    """The deepest instance that a dotted path reaches, and the names that are left over."""
    instance = scope.find(path[0])
    for depth, name in enumerate(path[1:], 1):
        inner = instance and next((each for each in inside(instance) if each.node.id == name), None)
        if inner is None:
            return instance, path[depth:]
        instance = inner
    return instance, ()


def value_at(scope: Scope, path: Path) -> Json:
    """What a path of an expression reads. A key that leads nowhere leaves the whole value around it."""
    value: Json = scope.lookup(str(path[0]))
    for key in path[1:]:
        value = (as_mapping(value) or {}).get(str(key), value)
    return value


def within(instances: Iterable[Instance]) -> Iterator[Instance]:
    """These instances, and at any depth those that make up their values."""
    for each in instances:
        yield each
        if each.children:
            yield from within(inside(each))


def history(instances: Iterable[Instance]) -> Iterator[Instance]:
    """As `within`, with earlier rounds and steps too."""
    for each in instances:
        yield each
        for scope in each.children.scopes if each.children else ():
            yield from history(scope.instances.values())


def outwards(instance: Instance) -> Iterator[Instance]:
    """An instance and the blocks around it, short of the run's own workflow."""
    while instance.path:
        yield instance
        instance = instance.scope.block
