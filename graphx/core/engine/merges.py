"""A merge lands only on green: it is made and checked off to the side, and then written to its target."""

from itertools import pairwise

import msgspec
from msgspec.structs import replace

from graphx.core.engine import approvals, attempts, batches, builds, checks, present, set_ups
from graphx.core.engine.engine import Engine
from graphx.core.engine.lifecycle import go_again, hold_up, note_edit, succeed
from graphx.core.engine.notes import Edit
from graphx.core.engine.records import Attempt, AttemptState, Instance
from graphx.core.engine.reliance import Reliance, reliance_of
from graphx.core.engine.site import Site
from graphx.core.kinds.merge import MergeState, commit_of, source_of
from graphx.protocol.tasks import Part, Staged
from graphx.protocol.values import JsonObject
from graphx.protocol.workspace import Revision, staging_of


def is_on_its_branch(engine: Engine, merge: Instance, seen: dict[str, Revision]) -> bool:
    site = merge.scope.site
    now = seen[site.place.root].branch
    if commit_of(merge) is None or merge.node.closing or now == site.branch:
        return True
    began, here = (f"branch {name}" if name else "a detached HEAD" for name in (site.branch, now))
    why = f"the work began on {began}, and {site.place.root} is now on {here}; switch back and resume"
    hold_up(engine, merge, "branch", f"{why}, or accept to commit on {here}")
    return False


def advance(engine: Engine, merge: Instance, seen: dict[str, Revision]) -> None:
    """Begin the next attempt that a merge needs: to stage it, to build or verify it there, or to land it."""
    state, source, own = MergeState.of(merge), source_of(merge), merge.scope.site.place.root
    onto, tip, reliance = seen[own], seen[source.place.root].tree, reliance_of(engine, merge)
    if state.staged and (state.staged.onto, state.tip) != (onto, tip):
        state.staged = None
        if not checks.may_go_on_after_upset(engine, merge, f"the files in {own} keep changing"):
            return None
    if state.staged and not batches.is_whole(engine, state.staged):
        state.staged = None
    state.tip = tip
    verifiers = [verifier for verifier, _ in reliance.verifiers] + reliance.due
    set_up = set_ups.set_up_of(engine, source.place.root)
    if state.staged is None:
        unbuilt = builds.unbuilt(verifiers) if tip != source.base else ()
        # Merged into the tree that it came from, the worktree is itself the merged tree.
        differs = onto.tree != source.base or source.agent_wrote_ignored or source.left_out or reliance.due
        differs = differs or (unbuilt and builds.may_have_tested(unbuilt, engine.worktrees[source.place.root]))
        differs = differs or builds.outdated(reliance.builds, tip, tip) or (set_up and tip != source.base)
        differs = differs or source.manifest_edited_at
        # In a run on a branch, the worktree's own commits come along.
        may_have_commits = engine.run.state.site.destination and seen[source.place.root].commit != onto.commit
        if commit_of(merge) is not None or may_have_commits or (verifiers and differs):
            riders = batches.choose_riders(engine, merge) if tip != source.base else ()
            staging = AttemptState(tip=tip, checkout=bool(verifiers), unbuilt=unbuilt, riders=riders)
            return attempts.reserve(engine, merge, merge, own, "none", staging)
    elif not state.staged.conflicts:
        assert source.staging
        root, tree = source.staging.place.root, state.staged.tree
        for rider in batches.riders_of(engine, state.staged):
            verifiers += (verifier for verifier, _ in reliance_of(engine, rider).verifiers)
        if unchecked := [each for each in verifiers if not engine.records.has_passed(each, root, tree)]:
            if build := _next_build(merge, set_up, reliance, state.staged, tip):
                # The staging place is thrown away, so a build there changes nothing of anybody's.
                present.prepare_to_look_again(engine, build)
                return attempts.reserve(engine, build, merge, root, "none")
            return attempts.check_again(engine, unchecked[0], merge, root)
    return attempts.reserve(engine, merge, merge, own, state=AttemptState(tip=tip, staged=state.staged))


def _next_build(
    merge: Instance, set_up: Instance | None, reliance: Reliance, staged: Staged, tip: str
) -> Instance | None:
    """The first that has yet to run again on the merged files."""
    outdated = builds.outdated(reliance.builds, tip, staged.tree)
    if set_up:
        # It may write over what they built.
        outdated = [*outdated, *(each for each in reliance.builds if builds.role_of(each) == "build")]
    if staged.uninstalled or (set_up and set_ups.installs_afresh(staged)):
        outdated = [*outdated, *filter(builds.installs, reliance.programs)]
    due = (each for each in reliance.programs if each in outdated or builds.lacks_output(each, staged))
    due = (set_up, *due) if set_up else due
    return next((each for each in due if each.path not in MergeState.of(merge).rebuilt), None)


def take_staged(engine: Engine, merge: Instance, value: JsonObject) -> None:
    """The merge has been made off to the side, where its verifiers are now to run."""
    state, source, staged = MergeState.of(merge), source_of(merge), msgspec.convert(value, Staged)
    state.staged, state.rebuilt = staged, ()
    source.staging = Site(staging_of(source.place), staged.onto.tree, staged.tree)
    for left_off in filter(None, map(engine.records.instances.get, staged.left_off)):
        MergeState.of(left_off).was_left_off = True
    go_again(engine, merge)


def owes_commit(attempt: Attempt) -> bool:
    """Whether it is a landing that was cut short before the workspace's HEAD moved."""
    staged, now = attempt.state.staged, attempt.after
    return bool(staged and staged.commit and now and now.head == staged.onto.head and not staged.work)


def take_landed(engine: Engine, merge: Instance, attempt: Attempt, value: JsonObject) -> JsonObject:
    """Returns the merge's own value. A batch goes on record as if its merges had landed one by one."""
    staged, end = attempt.state.staged, attempt.after
    # After an accepted landing that left other files, each rider finds out in its own turn what is missing.
    if not (
        staged and staged.parts and end and (attempt.status == "succeeded" or end == staged.parts[-1].after)
    ):
        _note_landed(engine, merge, attempt)
        return value
    own, *others, last = staged.parts
    attempt.after = own.after
    merge.state.edit = merge.state.edit and replace(merge.state.edit, after=own.after.tree)
    _note_landed(engine, merge, attempt)
    for before, part in pairwise((own, *others, replace(last, after=end))):
        _land_rider(engine, attempt.workspace, before.after, part)
    return _value_of(own)


def _land_rider(engine: Engine, root: str, before: Revision, part: Part) -> None:
    rider, records = engine.records.instances[part.path], engine.records
    engine.schedule.leave_line(rider)
    engine.move(rider, "running")
    for review, _ in reliance_of(engine, rider).reviews:
        checks.record_review(engine, review)
    state = AttemptState(tip=part.tip, outside=engine.site(root).outside)
    attempt = attempts.next_attempt(engine, rider, rider, root, rider.node.side_effect, state)
    attempt.before, attempt.after = before, part.after
    rider.attempts += 1
    records.add_attempt(attempt)
    attempts.bind(records, attempt, attempt.id)
    engine.move_attempt(attempt, "succeeded")
    if before != part.after:
        note_edit(engine, rider, Edit(root, before.tree, part.after.tree, records.now))
    _note_landed(engine, rider, attempt)
    succeed(engine, rider, _value_of(part))


def _value_of(part: Part) -> JsonObject:
    return {"files": list(part.files), "conflicts": []}


def _note_landed(engine: Engine, merge: Instance, attempt: Attempt) -> None:
    if attempt.before and attempt.after:
        source = source_of(merge)
        source.merged, source.staging = attempt.state.tip, None
        staged = attempt.state.staged
        if not source.destination:
            approvals.extend(engine, merge, attempt.before.tree, attempt.after.tree)
        elif staged and staged.commit:
            source.destination = replace(
                source.destination, at=staged.commit, landed=staged.work, lands_anew=False
            )


def start_over(engine: Engine, merge: Instance, why: str) -> None:
    """Its target changed just before it could land."""
    MergeState.of(merge).staged = None
    if checks.may_go_on_after_upset(engine, merge, why):
        go_again(engine, merge)
