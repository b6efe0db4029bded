"""In a rerun, a node takes its earlier result if it comes up with the same keys and follows nothing redone.

That is decided as the run goes, because a node that reads the files again may give its dependents other keys.
"""

import hashlib
from collections.abc import Iterator
from copy import deepcopy

import msgspec

from graphx.core.engine.lifecycle import end, fail, note_edit
from graphx.core.engine.params import params_of
from graphx.core.engine.records import Earlier, Instance
from graphx.core.engine.scope import Scope, outwards, value_at
from graphx.core.engine.state import RunState
from graphx.core.engine.upstream import waited_for
from graphx.core.expressions.evaluate import MISSING
from graphx.core.expressions.tree import Path, references
from graphx.core.ir import Graph, walk
from graphx.core.kinds import KINDS
from graphx.core.kinds.blocks import BlockMemo
from graphx.core.kinds.merge import source_of
from graphx.core.kinds.worktree import checkout_of
from graphx.protocol.values import Failure, Json, JsonObject

# These say how hard to try, not what to do.
_INCIDENTAL = ("timeout", "retry")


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


def inherit(state: RunState, instance: Instance) -> None:
    """Note whether anything before a node was done afresh."""
    scope = instance.scope
    block, before = scope.block, waited_for(instance)
    if scope.index and block.children and (block.kind != "map" or "previous" in scope.variables):
        before += block.children.scopes[scope.index - 1].instances.values()
    if block.memo.follows_redone or any(each.memo.redone for each in before):
        instance.memo.follows_redone = True
        _mark_redone(state, instance)


def _mark_redone(state: RunState, instance: Instance) -> None:
    for each in outwards(instance):
        if not each.memo.redone:
            each.memo.redone = True


def settle(state: RunState, instance: Instance) -> bool:
    """Give a node its earlier result, or refuse to repeat its external effect. False if it is to run."""
    earlier, memo = state.records.earlier.get(instance.path), state.run.memo
    if earlier and _still_applies(state, instance, earlier):
        adopt(state, instance, earlier)
        return True
    if instance.path not in memo.refreshed and instance.kind != "terminal":
        instance.memo.follows_redone = True
        _mark_redone(state, instance)
    if instance.node.side_effect == "external" and instance.path in set(memo.acted) - set(memo.may_repeat):
        message = "it has had its effect in an earlier run, and what it depends on has changed"
        fail(
            state,
            instance,
            Failure("repeats_external", f"{message}; rerun with --repeat-external to repeat it"),
        )
        return True
    return False


def _still_applies(state: RunState, instance: Instance, earlier: Earlier) -> bool:
    if instance.kind == "merge":
        # It has landed, and its worktree may be gone.
        return state.worktrees[source_of(instance).place.root].memo.kept_from is not None
    if instance.memo.follows_redone:
        return False
    return instance.kind == "terminal" or earlier.keys == digest_of_keys(instance)


def adopt(state: RunState, instance: Instance, earlier: Earlier) -> None:
    state.schedule.leave_line(instance)
    state.move(instance, "running")
    memo = deepcopy(earlier.memo)
    # A machine works its patches and routes out afresh, since they may have been edited.
    memo.patch = memo.route = memo.choice = None
    if isinstance(memo, BlockMemo):
        memo.scopes = 0
    memo.redone, memo.follows_redone = instance.memo.redone, instance.memo.follows_redone
    memo.kept_from = memo.kept_from or state.run.memo.rerun_of
    instance.memo = memo
    for row in earlier.evidence:
        state.records.add_evidence(row)
    if site := checkout_of(instance):
        site.merged = site.staging = None
        state.worktrees[site.place.root] = instance
        state.schedule.agenda.append(instance)
        return
    instance.scope.site.has_builds |= bool(memo.wrote) and KINDS[instance.kind].is_program
    if memo.edit:
        note_edit(state, instance, memo.edit)
    if instance.kind == "merge" and earlier.passed:
        source = source_of(instance)
        source.merged = source.latest
    instance.value, instance.passed, instance.error = earlier.value, earlier.passed, earlier.error
    instance.thread_id = earlier.thread_id
    if instance.kind == "terminal":
        instance.value = params_of(instance).get("output", {})
    end(state, instance, earlier.status)
    instance.reason = f"kept from run {memo.kept_from}"
