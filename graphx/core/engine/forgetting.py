"""A long loop's earlier rounds leave the host's memory. They are read again if needed, as after a resume."""

from collections.abc import Iterable, Iterator

from graphx.core.engine.engine import Engine
from graphx.core.engine.lifecycle import children_of
from graphx.core.engine.records import Instance
from graphx.core.engine.scope import Scope

HELD_ROUNDS = 200


def make_room(engine: Engine, loop: Instance) -> bool:
    """For a loop whose round has ended. False if its rounds so far are to be committed first."""
    children, records = children_of(loop), engine.records
    scopes = children.scopes
    if len(scopes) - children.forgotten < HELD_ROUNDS or not records.archive or _may_be_in_use(engine):
        return True
    # The last round gives the next its `previous`, and has the one before for its own.
    until = len(scopes) - 2
    old = [each for index, each in scopes.held.items() if children.forgotten <= index < until]
    instances = list(_held_in(old))
    if not all(map(records.is_saved, instances)):
        return False
    # A round that is read again stays, or a step that needs all of them would read them each time.
    children.forgotten = until
    if not any(each.kind == "worktree" for each in instances):
        for scope in old:
            del scopes.held[scope.index]
        for instance in instances:
            del records.instances[instance.path]
    return True


def _may_be_in_use(engine: Engine) -> bool:
    """A guarded step holds the checks of earlier rounds, and may run or ask them again."""
    records = engine.records
    return bool(engine.schedule.reliances or records.needing_attention) or any(
        each.path != each.owner for each in records.attempts.values()
    )


def _held_in(scopes: Iterable[Scope]) -> Iterator[Instance]:
    for scope in scopes:
        for instance in () if scope.read else scope.instances.values():
            yield instance
            if instance.children:
                yield from _held_in(instance.children.scopes.held.values())
