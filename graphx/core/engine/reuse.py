"""Which results of an earlier run a new run can keep.

The plan comes from running the new workflow on the engine with nothing executed. A node that becomes ready
takes its old result if that is still good. Otherwise it stays put, and nothing that depends on it is reached.
A node that must read the files again is taken to say the same; `keeping` sees whether it does.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from copy import deepcopy
from typing import Protocol

from msgspec import structs

from graphx.core.engine import keeping, nodes, reviews, steps
from graphx.core.engine.builds import runs_build_tool, wrote_ignored_files
from graphx.core.engine.calls import Functions, carry_out, take_answer
from graphx.core.engine.changes import Stored
from graphx.core.engine.engine import Engine, HostState
from graphx.core.engine.leases import LeaseTable
from graphx.core.engine.messages import Call
from graphx.core.engine.notes import Look
from graphx.core.engine.records import Earlier, Instance
from graphx.core.engine.reliance import is_guarded
from graphx.core.engine.scope import inside, within
from graphx.core.engine.site import Site
from graphx.core.kinds import KINDS
from graphx.core.kinds.deciding import ApprovalState
from graphx.core.kinds.worktree import checkout_of
from graphx.protocol.evidence import Evidence
from graphx.protocol.project import SET_UP
from graphx.protocol.values import Record


class PresentFiles(Protocol):
    """What the plan needs to know about the files as they are now."""

    def has_edit(self, result: Instance) -> bool: ...

    def has_checkout(self, site: Site) -> bool: ...

    def has_changed(self, built: list[str]) -> bool:
        """Whether a file has changed since the earlier run last looked, or one of `built` is gone."""
        ...


class Reuse(Record, frozen=True):
    earlier: dict[str, Earlier]
    kept: list[str]
    # The nodes that read the files again. What depends on them is kept if its keys stay the same.
    refreshed: list[str]
    # The nodes that run again, and why.
    redone: dict[str, str]


def plan(
    old: Stored, new: Stored, functions: Functions, start_from: Collection[str], workspace: PresentFiles
) -> Reuse:
    results = {each.path: each for each in old.instances if each.passed is not None}
    # Replaying the old run shows what each of its nodes was given.
    replayed = _simulate(old, functions, (), lambda each: results.get(each.path))[0]
    forced, reasons = dict.fromkeys(start_from, "you asked for it"), dict[str, str]()

    def recall(instance: Instance) -> Instance | None:
        if (result := look_up(instance)) or instance.path != SET_UP:
            return result
        # The work in the run's own worktree stands, however that is set up anew.
        return structs.replace(instance, status="succeeded", passed=True, value={})

    def look_up(instance: Instance) -> Instance | None:
        result, before = results.get(instance.path), replayed.records.instances.get(instance.path)
        if instance.kind == "terminal":
            # A sub-workflow's outcome is free to work out again. Its evidence is checked by what follows.
            return result if instance.scope.block.path and result and result.passed else None
        if result is None or before is None:
            reasons[instance.path] = "it has no result"
        elif not _counted(before, results):
            reasons[instance.path] = "it did not pass"
        elif isinstance(result.state, ApprovalState) and result.state.withdrawn:
            reasons[instance.path] = "it was asked again and not approved"
        elif difference := _difference(before, instance):
            reasons[instance.path] = difference
        elif instance.scope.site.place.root == new.run.state.site.place.root and not workspace.has_edit(result):
            reasons[instance.path] = "the files no longer have its edit"
        else:
            return result
        return None

    while True:
        engine, earlier = _simulate(new, functions, forced, recall)
        broken = [each.path for each in engine.worktrees.values() if not _is_whole(each, workspace)]
        if not broken:
            break
        forced |= dict.fromkeys(broken, "its checkout cannot be used again")
        reasons.clear()

    stale = [each for each in _old_readings(replayed, workspace) if each.path in earlier]
    if SET_UP in reasons and all(each.path != SET_UP for each in stale):
        stale.append(engine.records.instances[SET_UP])
    refreshed = [each.path for each in stale]
    # What was built may differ though the tree does not, so a verdict on the old build is no evidence.
    rebuilds = any(each.node.side_effect != "none" for each in stale)
    evidence: dict[str, list[Evidence]] = defaultdict(list)
    for row in old.evidence:
        if not (rebuilds and row.type == "verifier"):
            evidence[row.path].append(row)
    for path in refreshed:
        del earlier[path]
    earlier = {path: structs.replace(each, evidence=tuple(evidence[path])) for path, each in earlier.items()}

    ran = [each.path for each in old.instances if _did_work(each)]
    redone = {path: "it depends on a node that runs again" for path in ran if path not in earlier}
    redone |= dict.fromkeys(refreshed, "the files have changed since it ran") | reasons | forced
    return Reuse(earlier, [path for path in ran if path in earlier], refreshed, redone)


def _old_readings(old: Engine, workspace: PresentFiles) -> list[Instance]:
    """Nodes whose results came from files that have since changed from outside. Earlier rounds are history."""
    site = old.run.state.site
    current = [each for each in within(inside(old.root)) if each.scope.site is site]
    # Not what only a failure terminal reads, such as a triage: it would find its own fix, and decline.
    conditions = [
        *reviews.conditions_among(current),
        *reviews.whens_of(filter(is_guarded, current), was=True),
    ]
    readings = {review for each in conditions for review in each.reads if KINDS[review.kind].is_agent}
    readings.update(
        each
        for each in current
        if wrote_ignored_files(each)
        or each.is_set_up
        or _found_nothing_to_build(each)
        or (KINDS[each.kind].is_program and each.node.side_effect == "none")
    )
    changed = bool(readings) and workspace.has_changed([path for each in readings for path in each.state.wrote])
    return [
        each
        for each in current
        if each in readings and (changed or (each.state.look or Look()).outside != site.outside)
    ]


def _found_nothing_to_build(instance: Instance) -> bool:
    """A build tool writes nothing if all is up to date, which it no longer is."""
    return not instance.state.edit and runs_build_tool(instance)


def _did_work(instance: Instance) -> bool:
    return bool(
        instance.attempts or instance.state.kept_from or (instance.kind == "approval" and instance.started_at)
    )


def _difference(before: Instance, now: Instance) -> str | None:
    one, other = before.node, now.node
    keys = ("kind", "side_effect", "output", "outcome", "target", "expires", "continue_from")
    if any(getattr(one, key) != getattr(other, key) for key in keys):
        return "its definition has changed"
    given = [keeping.keys_of(each) for each in (before, now)]
    changed = sorted(key for key in given[0].keys() | given[1].keys() if given[0].get(key) != given[1].get(key))
    return f"its `{changed[0]}` has changed" if changed else None


def _counted(instance: Instance, results: dict[str, Instance]) -> bool:
    """A verdict of no is kept only as an early round of something that passed in the end."""
    while instance.path and not (instance.path in results and results[instance.path].passed):
        instance = instance.scope.block
    return bool(instance.path)


def _is_whole(worktree: Instance, workspace: PresentFiles) -> bool:
    """A worktree is kept with all of its body or not at all. Once removed, it is good only as merged."""
    site = checkout_of(worktree)
    assert site
    return worktree.ended and (site.merged is not None or workspace.has_checkout(site))


def _simulate(
    stored: Stored,
    functions: Functions,
    stalled: Collection[str],
    recall: Callable[[Instance], Instance | None],
) -> tuple[Engine, dict[str, Earlier]]:
    run = structs.replace(stored.run, state=deepcopy(stored.run.state))
    run.state.cancelling, run.state.acted = False, ()
    earlier: dict[str, Earlier] = {}
    engine = steps.load(Stored(stored.workflow, run), HostState(keeps_budgets=False), LeaseTable(run.id))
    engine.schedule.unbounded = True
    while engine.schedule.agenda:
        instance = engine.schedule.agenda.popleft()
        if instance.path not in stalled:
            nodes.advance(engine, instance)
        for order in engine.records.take_changes().orders if engine.host.calling else ():
            if isinstance(order, Call):
                take_answer(engine, carry_out(order, functions))
        if instance in engine.schedule.queued and (result := recall(instance)):
            earlier[instance.path] = _earlier(instance, result)
            keeping.adopt(engine, instance, earlier[instance.path])
    return engine, earlier


def _earlier(instance: Instance, result: Instance) -> Earlier:
    # A checkpoint is about the earlier run's machine, and has data that the rerun may have to seal.
    state = structs.replace(result.state, checkpoint=None)
    if state.latest and not state.latest.passed:
        state = structs.replace(state, latest=None)
    # A review's last answer is the one that is about the files.
    value = state.latest.value if state.latest and KINDS[instance.kind].is_agent else result.value
    keys = keeping.digest_of_keys(instance)
    return Earlier(keys, result.status, result.passed, value, result.error, result.thread_id, state)
