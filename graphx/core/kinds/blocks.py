"""`loop`, `map`, `machine` and `workflow`: nodes with a graph in them. `engine/blocks.py` runs them."""

from graphx.core.engine.records import Instance, InstanceMemo
from graphx.core.engine.scope import inside, values_of
from graphx.core.kinds.base import INTEGER, NodeKind, Output
from graphx.protocol.values import JsonObject


class BlockMemo(InstanceMemo):
    # How many scopes it has opened.
    scopes: int = 0


class BlockKind(NodeKind):
    memo = BlockMemo
    is_block = True


class LoopKind(BlockKind):
    outputs = (Output("rounds", INTEGER, 0),)
    first_number, scope_noun, repeats = 1, "round", True

    def value_so_far(self, instance: Instance) -> JsonObject:
        return {"rounds": BlockMemo.of(instance).scopes, **values_of(inside(instance))}


class MapKind(BlockKind):
    first_number, scope_noun = 0, "item"

    def value_so_far(self, instance: Instance) -> JsonObject:
        return {"items": []}


class MachineKind(BlockKind):
    outputs = (Output("steps", INTEGER, 0),)
    first_number, scope_noun, repeats = 1, "step", True

    def value_so_far(self, instance: Instance) -> JsonObject:
        return {"steps": 0}


class SubWorkflowMemo(BlockMemo):
    # The tree before the first edit that a node of it made.
    base: str | None = None


class SubWorkflowKind(BlockKind):
    memo = SubWorkflowMemo
