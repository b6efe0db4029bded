"""`loop`, `map`, `machine` and `workflow`: nodes with a graph in them. `engine/blocks.py` runs them."""

from typing import Literal

from graphx.core.engine.records import Children, Instance, NodeState
from graphx.core.engine.scope import Scope, inside, values_of
from graphx.core.kinds.base import BOOLEAN, INTEGER, NodeKind, Output
from graphx.protocol.values import JsonObject

# A rule that differs from block to block matches on this, so a new block is a type error in each such rule.
type BlockName = Literal["loop", "map", "machine", "workflow", "worktree"]


class BlockState(NodeState):
    # How many scopes it has opened.
    scopes: int = 0


class BlockKind(NodeKind):
    name: BlockName
    state = BlockState
    is_block = True

    def final_scopes(self, children: Children) -> list[Scope]:
        """The scopes that decide whether it passes."""
        return children.scopes[-1:]

    def parts(self, children: Children) -> list[Instance]:
        """The instances that make up its value."""
        return [each for scope in self.final_scopes(children) for each in scope.instances.values()]


class LoopState(BlockState):
    # With `patience`: the tree when the round began, the rounds in a row that changed nothing, and whether
    # those ended it.
    tree: str | None = None
    idle_rounds: int = 0
    stalled: bool = False


class LoopKind(BlockKind):
    name = "loop"
    state = LoopState
    outputs = (Output("rounds", INTEGER, 0), Output("stalled", BOOLEAN, False, only_with="patience"))
    first_number, scope_noun, counter, repeats = 1, "round", "round", True

    def variable_names(self, keys: JsonObject) -> tuple[str, ...]:
        return (self.counter, "previous")

    def value_so_far(self, instance: Instance) -> JsonObject:
        state = LoopState.of(instance)
        stalled = {"stalled": state.stalled} if "patience" in instance.node.params else {}
        return {"rounds": state.scopes, **stalled, **values_of(inside(instance))}


class MapKind(BlockKind):
    name = "map"
    first_number, scope_noun, counter = 0, "item", "index"

    def variable_names(self, keys: JsonObject) -> tuple[str, ...]:
        return (keys.get("as", "item"), self.counter, *["previous"] * bool(keys.get("sequential")))

    def final_scopes(self, children: Children) -> list[Scope]:
        return list(children.scopes)

    def value_so_far(self, instance: Instance) -> JsonObject:
        return {"items": []}


class MachineKind(BlockKind):
    name = "machine"
    outputs = (Output("steps", INTEGER, 0),)
    first_number, scope_noun, repeats = 1, "step", True

    def variable_names(self, keys: JsonObject) -> tuple[str, ...]:
        return ("state",)

    def parts(self, children: Children) -> list[Instance]:
        return list(children.latest.values())

    def value_so_far(self, instance: Instance) -> JsonObject:
        return {"steps": 0}


class SubWorkflowState(BlockState):
    # The tree before the first edit that a node of it made.
    base: str | None = None
    # As `Site.gaps`, since then.
    gaps: tuple[tuple[str, str], ...] = ()


class SubWorkflowKind(BlockKind):
    name = "workflow"
    state = SubWorkflowState
    no_may_lack_fields = True
