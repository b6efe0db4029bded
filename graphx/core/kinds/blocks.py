"""`loop`, `map`, `machine` and `workflow`: nodes with a graph in them. `engine/blocks.py` runs them."""

from graphx.core.engine.records import Instance, NodeState
from graphx.core.engine.scope import inside, values_of
from graphx.core.kinds.base import INTEGER, NodeKind, Output
from graphx.protocol.values import JsonObject


class BlockState(NodeState):
    # How many scopes it has opened.
    scopes: int = 0


class BlockKind(NodeKind):
    state = BlockState
    is_block = True


class LoopKind(BlockKind):
    outputs = (Output("rounds", INTEGER, 0),)
    first_number, scope_noun, repeats = 1, "round", True

    def value_so_far(self, instance: Instance) -> JsonObject:
        return {"rounds": BlockState.of(instance).scopes, **values_of(inside(instance))}


class MapKind(BlockKind):
    first_number, scope_noun = 0, "item"

    def value_so_far(self, instance: Instance) -> JsonObject:
        return {"items": []}


class MachineKind(BlockKind):
    outputs = (Output("steps", INTEGER, 0),)
    first_number, scope_noun, repeats = 1, "step", True

    def value_so_far(self, instance: Instance) -> JsonObject:
        return {"steps": 0}


class SubWorkflowState(BlockState):
    # The tree before the first edit that a node of it made.
    base: str | None = None


class SubWorkflowKind(BlockKind):
    state = SubWorkflowState
