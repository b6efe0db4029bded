"""What comes before an instance, through any chain of waits."""

from collections.abc import Iterable

from graphx.core.engine.records import Instance
from graphx.core.engine.scope import Scope, history, inside, outwards
from graphx.core.kinds import KINDS
from graphx.protocol.project import SET_UP


def waited_for(instance: Instance) -> list[Instance]:
    """A wait for a node inside a block is a wait for the whole block. A set-up belongs to the checkout."""
    waits = (wait for wait in instance.node.waits if wait.path[0] != SET_UP)
    return [target for wait in waits if (target := instance.scope.find(wait.path[0]))]


def upstream(instances: Iterable[Instance]) -> list[Instance]:
    """All that has ended and that these depend on, with the parts of those that are blocks, oldest first."""
    pending: list[Instance] = []
    entered: set[Instance] = set()
    for instance in instances:
        for current in outwards(instance):
            if current in entered:
                break
            entered.add(current)
            block = current.scope.block
            pending += waited_for(current)
            if block.kind == "machine":
                pending += [each for each in inside(block) if _is_earlier_step(each, current)]
            # A sub-workflow's outcome vouches for its own checks only.
            if instance.kind == "terminal":
                break
    found: dict[Instance, None] = {}
    while pending:
        each = pending.pop()
        if each not in found and each.ended and not each.is_set_up:
            found[each] = None
            pending += waited_for(each) + inside(each)
    return sorted(found, key=lambda each: (each.ended_at or "", each.path))


def _is_earlier_step(step: Instance, current: Instance) -> bool:
    return step.scope.index < current.scope.index


def all_before(instance: Instance, before: list[Instance]) -> list[Instance]:
    """An instance's upstream, with the earlier rounds and steps of the blocks there and of those around it."""
    earlier = [scope for each in before for scope in earlier_scopes(each)]
    for inner in outwards(instance):
        block = inner.scope.block
        if KINDS[block.kind].repeats and block.children:
            earlier += block.children.scopes[: inner.scope.index]
    past = history(each for scope in earlier for each in scope.instances.values())
    return list(dict.fromkeys([*past, *before]))


def earlier_scopes(block: Instance) -> list[Scope]:
    return block.children.scopes[:-1] if KINDS[block.kind].repeats and block.children else []
