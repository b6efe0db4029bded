"""In a rerun, a node takes its earlier result if it comes up with the same keys and follows nothing redone.

That is decided as the run goes, because a node that reads the files again may give its dependents other keys.
"""

import hashlib
from collections.abc import Iterator
from copy import deepcopy

import msgspec

from graphx.core.engine.builds import note_writer
from graphx.core.engine.engine import Engine
from graphx.core.engine.lifecycle import end, fail, note_edit
from graphx.core.engine.params import params_of
from graphx.core.engine.records import Earlier, Instance
from graphx.core.engine.scope import Scope, outwards, value_at
from graphx.core.engine.shipping import note_shipped
from graphx.core.engine.upstream import waited_for
from graphx.core.expressions.evaluate import MISSING
from graphx.core.expressions.tree import Path, references
from graphx.core.ir import Graph, walk
from graphx.core.kinds import KINDS
from graphx.core.kinds.agent import AgentState
from graphx.core.kinds.blocks import BlockState
from graphx.core.kinds.merge import source_of
from graphx.core.kinds.worktree import checkout_of
from graphx.protocol.values import Failure, Json, JsonObject

# These say how hard to try, not what to do.
_INCIDENTAL = ("timeout", "onTimeout", "idleTimeout", "retry")


def keys_of(instance: Instance) -> JsonObject:
    return {key: value for key, value in params_of(instance).items() if key not in _INCIDENTAL}


def digest_of_keys(instance: Instance) -> str:
    """A worktree is kept whole or not at all, so its keys include all that its body reads from outside."""
    keys, body = keys_of(instance), instance.node.body
    outer = {str(path): _read(instance.scope, path) for path in _paths_in(body)} if body else {}
    return hashlib.sha256(msgspec.json.encode((keys, outer), order="sorted")).hexdigest()


def _paths_in(body: Graph) -> Iterator[Path]:
    for node in walk(body):
        tests = (node.when, node.until, *(route.when for route in node.routes))
        for expr in (*node.params.values(), *node.patch.values(), *filter(None, tests)):
            yield from references(expr)


def _read(scope: Scope, path: Path) -> Json:
    value = value_at(scope, path)
    return None if value is MISSING else value


def inherit(engine: Engine, instance: Instance) -> None:
    """Note whether anything before a node was done afresh."""
    scope = instance.scope
    block, before = scope.block, waited_for(instance)
    if scope.index and block.children and (KINDS[block.kind].repeats or "previous" in scope.variables):
        before += block.children.scopes[scope.index - 1].instances.values()
    if block.state.follows_redone or any(each.state.redone for each in before):
        instance.state.follows_redone = True
        _mark_redone(engine, instance)


def _mark_redone(engine: Engine, instance: Instance) -> None:
    for each in outwards(instance):
        if not each.state.redone:
            each.state.redone = True


def settle(engine: Engine, instance: Instance) -> bool:
    """Give a node its earlier result, or refuse to repeat its external effect. False if it is to run."""
    earlier, state = engine.records.earlier.get(instance.path), engine.run.state
    if earlier and earlier.is_result and _still_applies(engine, instance, earlier):
        adopt(engine, instance, earlier)
        return True
    if earlier:
        _take_over(instance, earlier)
    if instance.path not in state.refreshed and instance.kind != "terminal":
        instance.state.follows_redone = True
        _mark_redone(engine, instance)
    if instance.node.side_effect == "external" and instance.path in set(state.acted) - set(state.may_repeat):
        message = "it has had its effect in an earlier run, and what it depends on has changed"
        fail(
            engine,
            instance,
            Failure("repeats_external", f"{message}; rerun with --repeat-external to repeat it"),
        )
        return True
    return False


def _take_over(instance: Instance, earlier: Earlier) -> None:
    """An agent that runs again learns of its edit, and of what it was told about the same task."""
    state, was = instance.state, earlier.state
    if not (isinstance(state, AgentState) and isinstance(was, AgentState)):
        return
    if state.has_taken_over or instance.attempts:
        return
    state.has_taken_over, state.half_done = True, was.half_done
    # Without keys it never began, so its guidance was for whatever they would be.
    if was.keys in (None, digest_of_keys(instance)):
        state.said, state.keys = was.said + state.said, was.keys


def _still_applies(engine: Engine, instance: Instance, earlier: Earlier) -> bool:
    if instance.kind == "merge":
        # It has landed, and its worktree may be gone.
        return engine.worktrees[source_of(instance).place.root].state.kept_from is not None
    # Its earlier result knows nothing of what it has been told in this run.
    if instance.state.follows_redone or (isinstance(instance.state, AgentState) and instance.state.said):
        return False
    return instance.kind == "terminal" or earlier.keys == digest_of_keys(instance)


def adopt(engine: Engine, instance: Instance, earlier: Earlier) -> None:
    engine.schedule.leave_line(instance)
    engine.move(instance, "running")
    state = deepcopy(earlier.state)
    # A machine works its patches and routes out afresh, since they may have been edited.
    state.patch = state.route = state.choice = None
    state.checkpoint = instance.state.checkpoint
    if isinstance(state, BlockState):
        state.scopes = 0
    state.redone, state.follows_redone = instance.state.redone, instance.state.follows_redone
    state.kept_from = state.kept_from or engine.run.state.rerun_of
    instance.state = state
    for row in earlier.evidence:
        engine.records.add_evidence(row)
    if site := checkout_of(instance):
        site.merged = site.staging = None
        engine.worktrees[site.place.root] = instance
        engine.schedule.agenda.append(instance)
        return
    note_writer(instance)
    note_shipped(engine, instance)
    if state.edit:
        note_edit(engine, instance, state.edit)
    if instance.kind == "merge" and earlier.passed:
        source = source_of(instance)
        source.merged = source.latest
    instance.value, instance.passed, instance.error = earlier.value, earlier.passed, earlier.error
    instance.thread_id = earlier.thread_id
    if instance.kind == "terminal":
        instance.value = params_of(instance).get("output", {})
    end(engine, instance, earlier.status)
    instance.reason = f"kept from run {state.kept_from}"
