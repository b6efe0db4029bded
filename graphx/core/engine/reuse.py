"""Which results of an earlier run a new run can keep.

The plan comes from running the new workflow on the engine with nothing executed. A node that becomes ready
takes its old result if that is still good. Otherwise it stays put, and nothing that depends on it is reached.
"""

from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import replace
from typing import Protocol

from msgspec import structs

from graphx.core.engine import nodes, steps
from graphx.core.engine.jobs import source_of
from graphx.core.engine.leases import LeaseTable
from graphx.core.engine.lifecycle import end, leave_queue
from graphx.core.engine.params import params_of
from graphx.core.engine.records import Instance, Site
from graphx.core.engine.state import Hosting, RunState, Stored
from graphx.protocol.values import Record

# These say how hard to try, not what to do.
_INCIDENTAL = ("timeout", "retry")


class Workspace(Protocol):
    """What the plan needs to know about the files as they are now."""

    def has_edit(self, result: Instance) -> bool: ...

    def has_checkout(self, site: Site) -> bool: ...


class Plan(Record, frozen=True):
    # All that the new run starts with, gates and blocks included.
    instances: list[Instance]
    kept: list[str]
    # The nodes that run again, and why.
    redone: dict[str, str]


def plan(old: Stored, new: Stored, hosting: Hosting, start_from: Collection[str], workspace: Workspace) -> Plan:
    results = {each.path: each for each in old.instances if each.passed is not None}
    # Replaying the old run shows what each of its nodes was given.
    replayed = _simulate(old, hosting, (), lambda each: results.get(each.path)).instances
    forced, reasons = dict.fromkeys(start_from, "you asked for it"), dict[str, str]()

    def recall(instance: Instance) -> Instance | None:
        result, before = results.get(instance.path), replayed.get(instance.path)
        if instance.kind == "terminal":
            # A sub-workflow's outcome is free to work out again. Its evidence is checked by what follows.
            return result if instance.scope.block.path and result and result.passed else None
        if result is None or before is None:
            reasons[instance.path] = "it has no result"
        elif not _counted(before, results):
            reasons[instance.path] = "it did not pass"
        elif result.memo.withdrawn:
            reasons[instance.path] = "it was asked again and not approved"
        elif difference := _difference(before, instance):
            reasons[instance.path] = difference
        elif instance.scope.site.place == new.run.memo.site.place and not workspace.has_edit(result):
            reasons[instance.path] = "the files no longer have its edit"
        else:
            return result
        return None

    while True:
        state = _simulate(new, hosting, forced, recall)
        broken = [each.path for each in state.worktrees.values() if not _is_whole(each, workspace)]
        if not broken:
            break
        forced |= dict.fromkeys(broken, "its checkout cannot be used again")
        reasons.clear()

    ended = [each for each in state.instances.values() if each.ended]
    # Copies have only the stored fields. The new run builds its own scopes, as it does after a reload.
    instances = [replace(each) for each in ended if each.kind != "terminal" or each.scope.block.path]
    ran = [each.path for each in old.instances if _did_work(each)]
    paths = {each.path for each in instances}
    redone = {path: "it depends on a node that runs again" for path in ran if path not in paths}
    redone |= reasons | forced
    return Plan(instances, [path for path in ran if path in paths], redone)


def _did_work(instance: Instance) -> bool:
    return bool(
        instance.attempts or instance.memo.kept_from or (instance.kind == "approval" and instance.started_at)
    )


def _difference(before: Instance, now: Instance) -> str | None:
    one, other = before.node, now.node
    keys = ("kind", "side_effect", "output", "outcome", "target", "expires", "continue_from")
    if any(getattr(one, key) != getattr(other, key) for key in keys):
        return "its definition has changed"
    given = [
        {key: value for key, value in params_of(each).items() if key not in _INCIDENTAL}
        for each in (before, now)
    ]
    changed = sorted(key for key in given[0].keys() | given[1].keys() if given[0].get(key) != given[1].get(key))
    return f"its `{changed[0]}` has changed" if changed else None


def _counted(instance: Instance, results: dict[str, Instance]) -> bool:
    """A verdict of no is kept only as an early round of something that passed in the end."""
    while instance.path and not (instance.path in results and results[instance.path].passed):
        instance = instance.scope.block
    return bool(instance.path)


def _is_whole(worktree: Instance, workspace: Workspace) -> bool:
    """A worktree is kept with all of its body or not at all. Once removed, it is good only as merged."""
    site = worktree.memo.site
    assert site
    return worktree.ended and (site.merged is not None or workspace.has_checkout(site))


def _simulate(
    stored: Stored, hosting: Hosting, stalled: Collection[str], recall: Callable[[Instance], Instance | None]
) -> RunState:
    run = replace(stored.run, memo=deepcopy(stored.run.memo))
    run.memo.cancelling = False
    table = LeaseTable(run.id, (), lambda _: "working", 0)
    state = steps.load(Stored(stored.workflow, run), hosting, lambda: table)
    state.begin_step(0.0, lambda: table)
    state.stamp, state.unbounded = run.created_at, True
    while state.agenda:
        instance = state.agenda.popleft()
        if instance.path not in stalled:
            nodes.advance(state, instance)
        if instance in state.queued and (result := recall(instance)):
            _adopt(state, instance, result)
    return state


def _adopt(state: RunState, instance: Instance, result: Instance) -> None:
    leave_queue(state, instance)
    state.move(instance, "running")
    # A machine works its patches and routes out afresh, since they may have been edited.
    memo = instance.memo = structs.replace(deepcopy(result.memo), scopes=0, patch=None, route=None, choice=None)
    memo.kept_from = memo.kept_from or state.run.memo.rerun_of
    if memo.site:
        memo.site.merged = None
        state.worktrees[memo.site.place.root] = instance
        state.agenda.append(instance)
        return
    if instance.kind == "merge" and result.passed:
        source = source_of(instance)
        source.merged = source.latest
    instance.value, instance.passed, instance.error = result.value, result.passed, result.error
    instance.thread_id = result.thread_id
    if instance.kind == "terminal":
        instance.value = params_of(instance).get("output", {})
    end(state, instance, result.status)
    instance.reason = f"kept from run {memo.kept_from}"
