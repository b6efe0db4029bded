"""What a check's verdict means: for the check, and for the node that had it look again."""

from collections.abc import Iterator

from msgspec.structs import replace

from graphx.core.engine import batches, set_ups
from graphx.core.engine.builds import command_of, describe_output, runs_build_tool, wrote_ignored_files
from graphx.core.engine.engine import Engine
from graphx.core.engine.lifecycle import fail, go_again, hold_up, reach, settled_by, succeed
from graphx.core.engine.messages import Ended
from graphx.core.engine.notes import Latest, Look
from graphx.core.engine.records import Attempt, Instance, NodeState
from graphx.core.engine.reliance import reliance_of
from graphx.core.engine.reviews import look_of
from graphx.core.engine.upstream import upstream
from graphx.core.kinds import KINDS
from graphx.core.kinds.commands import check_of
from graphx.core.kinds.merge import MergeState, source_of
from graphx.protocol import limits
from graphx.protocol.evidence import Evidence
from graphx.protocol.masks import first, last
from graphx.protocol.tasks import Staged
from graphx.protocol.values import Failure, JsonObject
from graphx.protocol.workspace import Clues, Revision, Traces, describe_paths

_NAMED_BUILDS = 5


def clues_for(engine: Engine, attempt: Attempt, *, unwatched: bool) -> Clues | None:
    """For those attempts that may leave files which are no part of the work."""
    if attempt.kind != "verifier":
        writes = attempt.kind == "agent" and attempt.side_effect != "none"
        return Clues(is_agent=True) if writes and engine.site(attempt.workspace).place.is_worktree else None
    task, state = (
        check_of(engine.records.instances[attempt.path]).task,
        engine.records.instances[attempt.owner].state,
    )
    remembered, changed, doubtful = map(
        frozenset[str], (engine.run.state.report_names, state.changed, state.doubtful)
    )
    command = " ".join([task.command_line, *task.env.values()])
    return Clues(command, remembered, changed, doubtful, attempt.state.issued_at, unwatched)


def set_reports_aside(engine: Engine, attempt: Attempt, traces: Traces) -> None:
    """From now on they are no part of the workspace's revisions, nor were they of the one that it checked."""
    site, state = engine.site(attempt.workspace), engine.run.state
    assert attempt.before
    if site.latest == attempt.before.tree:
        site.latest = traces.before
    site.place = replace(site.place, reports=traces.reports)
    attempt.before = Revision(traces.before, attempt.before.head)
    attempt.state.left = describe_paths(traces.left)
    if attempt.kind == "agent":
        site.left_out = tuple(dict.fromkeys((*traces.left, *site.left_out)))[: limits.REPORT_NAMES]
    state.report_names = tuple(dict.fromkeys((*traces.left, *state.report_names)))[: limits.REPORT_NAMES]


def record_verdict(engine: Engine, attempt: Attempt, passed: bool, value: JsonObject) -> None:
    """Put a verifier's verdict on record. One serves all that run the same command there, such as a map's."""
    verifier, owner, root = (
        engine.records.instances[attempt.path],
        engine.records.instances[attempt.owner],
        attempt.workspace,
    )
    state, tree = owner.state, _tree_of(engine, attempt)
    given_by = state.choice.given_by if state.choice and attempt.status == "resolved" else None
    remarks = _remarks(attempt, state, staged_for(engine, attempt), passed, value)
    verdict, note = "passed" if passed else "failed", "; ".join(remarks) or None
    row = Evidence(
        "", "verifier", verdict, root, tree, engine.records.stamp, attempt.id, attempt.input, given_by, note
    )
    state.changed, state.doubtful, state.noes = (), (), 0 if passed else state.noes
    for each in _alike(engine, owner, verifier, root) if passed else [verifier]:
        engine.records.add_evidence(replace(row, path=each.path))
        if owner is not verifier:
            each.state.latest = Latest(value, passed)


def _remarks(
    attempt: Attempt, tries: NodeState, staged: Staged | None, passed: bool, verdict: JsonObject
) -> Iterator[str]:
    if not passed:
        yield how_it_failed(verdict)
    if passed and tries.noes:
        yield f"flaky: it passed on try {tries.noes + 1}"
    if passed and staged and isinstance(tries, MergeState) and staged.tree in tries.refused:
        yield "flaky: in a batch, a check said no to the same files"
    if passed and tries.changed:
        yield f"it passed on its second try, after {describe_paths(tries.changed)} changed"
    if attempt.state.left:
        yield f"it left {attempt.state.left}, which is no part of the work"
    if staged and staged.of_set_up:
        yield f"an agent's edit to {describe_paths(staged.of_set_up)} was left behind, as the set-up made that"


def _tree_of(engine: Engine, attempt: Attempt) -> str:
    """A verdict in a merge's staging place is about the merged tree, whatever reports lie there."""
    staged = staged_for(engine, attempt)
    assert attempt.before
    return staged.tree if staged else attempt.before.tree


def staged_for(engine: Engine, attempt: Attempt) -> Staged | None:
    """The merge that an attempt checks, if it runs in a merge's staging place."""
    return (
        MergeState.of(engine.records.instances[attempt.owner]).staged
        if is_in_staging(engine, attempt)
        else None
    )


def is_in_staging(engine: Engine, attempt: Attempt) -> bool:
    return _is_staging_of(engine, engine.records.instances[attempt.owner], attempt.workspace)


def is_for_batch(engine: Engine, attempt: Attempt) -> bool:
    """Whether it builds or checks the files of several merges."""
    return bool((staged := staged_for(engine, attempt)) and staged.parts)


def _is_staging_of(engine: Engine, owner: Instance, root: str) -> bool:
    """Whether that workspace is where this node, a merge, is made and checked."""
    return owner.kind == "merge" and engine.site(root) is source_of(owner).staging


def _alike(engine: Engine, owner: Instance, verifier: Instance, root: str) -> list[Instance]:
    if owner is verifier:
        return [verifier]
    reliance, check = reliance_of(engine, owner), check_of(verifier)
    here = [each for each, place in reliance.verifiers if place == root or owner.kind == "merge"]
    if _is_staging_of(engine, owner, root):
        for rider in batches.riders_of(engine, MergeState.of(owner).staged):
            here += (each for each, _ in reliance_of(engine, rider).verifiers)
    return list(dict.fromkeys([verifier, *(each for each in here + reliance.due if check_of(each) == check)]))


def how_it_failed(verdict: JsonObject) -> str:
    return "timed out" if verdict["timedOut"] else f"exit code {verdict['exitCode']}"


def note_look(engine: Engine, attempt: Attempt) -> None:
    """Remember what a reader or a build saw. For most steps there is nothing to remember."""
    state = engine.records.instances[attempt.path].state
    if KINDS[attempt.kind].is_agent or attempt.state.outside or state.wrote:
        seen = attempt.before if attempt.side_effect == "none" else attempt.after
        state.look = Look(seen.tree if seen else "", attempt.state.outside, engine.records.now)


def record_review(engine: Engine, review: Instance, overturned: str | None = None) -> None:
    """A review goes on record when a guarded step relies on it."""
    if not KINDS[review.kind].is_agent:
        return
    root, tree = review.scope.site.place.root, look_of(review).tree
    if overturned or not engine.records.has_passed(review, root, tree):
        verdict = "failed" if overturned else "passed"
        engine.records.add_evidence(
            Evidence(review.path, "review", verdict, root, tree, engine.records.stamp, note=overturned)
        )


def override(engine: Engine, check: Instance, root: str, tree: str, given_by: str | None) -> None:
    """A person's word stands in for a verdict."""
    kind = "review" if KINDS[check.kind].is_agent else check.kind
    command = check_of(check).task.command_line if check.kind == "verifier" else None
    is_old = wrote_ignored_files(check) or engine.site(root).accepted_with_old_output == tree
    how = "though the files have changed" if is_old else "without a verdict"
    note = f"a person accepted it {how}"
    engine.records.add_evidence(
        Evidence(check.path, kind, "passed", root, tree, engine.records.stamp, None, command, given_by, note)
    )
    if check.kind != "verifier":
        check.state.look = Look(tree, engine.site(root).outside, engine.records.now)


def apply_resolution(engine: Engine, blocked: Instance) -> None:
    """Carry out a person's decision on a blocked node, where that reaches beyond the node's own record."""
    state, site, choice = blocked.state, blocked.scope.site, blocked.state.choice
    assert choice
    state.is_resolved, unproven = False, state.unproven
    start_afresh(blocked)
    if choice.action == "fail":
        return fail(engine, blocked, Failure("resolved", f"a person resolved it as failed: {blocked.reason}"))
    if choice.about == "branch":
        # The next measurement names the branch.
        site.branch = None
    elif settled_by(engine, blocked) or (unproven and blocked.kind == "verifier"):
        override(engine, blocked, site.place.root, site.latest or "", choice.given_by)
        return succeed(engine, blocked, {**(choice.output or {}), "revision": site.latest or ""})
    elif unproven and (check := reach(engine, unproven[0])):
        if choice.about == "stale_build":
            engine.site(unproven[1]).accepted_with_old_output = unproven[2]
            if blocked.kind == "terminal" and check.node.side_effect == "external":
                check.state.old_output = ()
        override(engine, check, *unproven[1:], choice.given_by)
    return engine.schedule.agenda.append(blocked)


def start_afresh(blocked: Instance) -> None:
    """Forget the troubles that blocked a node."""
    state, blocked.error, blocked.state.doubt = blocked.state, None, None
    state.unproven, state.changed, state.losses, state.noes, state.upsets = None, (), 0, 0, 0


def looked_again(engine: Engine, attempt: Attempt, passed: bool, value: JsonObject) -> None:
    """A check has given its verdict, or a review its answer, for the node that relies on it."""
    check, owner = engine.records.instances[attempt.path], engine.records.instances[attempt.owner]
    if check.kind != "verifier" and check.node.side_effect == "none":
        check.state.latest = Latest(value, True)
        note_look(engine, attempt)
        why = f"the files keep changing while {check.path} looks"
        is_upset = attempt.state.outside != engine.site(attempt.workspace).outside
        if is_upset and not may_go_on_after_upset(engine, owner, why):
            return None
    elif is_in_staging(engine, attempt) and engine.site(attempt.workspace).outside:
        return refuse_merge(engine, owner, f"they changed while {check.path} checked them")
    elif check.kind == "verifier":
        record_verdict(engine, attempt, passed, value)
    elif is_in_staging(engine, attempt):
        MergeState.of(owner).rebuilt += (check.path,)
    if not passed:
        return _no_longer_passes(engine, attempt, value)
    owner.seen = None
    return engine.schedule.agenda.append(owner)


def _no_longer_passes(engine: Engine, attempt: Attempt, verdict: JsonObject) -> None:
    owner, root, tree = engine.records.instances[attempt.owner], attempt.workspace, _tree_of(engine, attempt)
    log = last(verdict["log"], 500).strip()
    how = f"({how_it_failed(verdict)})" + (f":\n{log}" if log else "")
    if is_in_staging(engine, attempt):
        refuse_merge(engine, owner, f"{attempt.path} does not pass on them {how}")
    elif engine.records.places_passed(attempt.path, tree):
        owner.state.unproven = (attempt.path, root, tree)
        why = (
            f"the checkout differs from the worktree. {attempt.path} passed there on the same files, but fails "
            f"in {root}{_what_it_lacks(engine, engine.records.instances[attempt.path], root)}, and resume {how}"
        )
        hold_up(engine, owner, "stale_evidence", why, attempt.id)
    else:
        message = f"the files changed after {attempt.path} passed, and it no longer does {how}"
        fail(engine, owner, Failure("stale_evidence", message))


def _what_it_lacks(engine: Engine, verifier: Instance, root: str) -> str:
    """No merge brings what the worktree's commands built, or would have built had no agent done so."""
    home = verifier.scope.site
    if home.manifest_edited_at and home.place.root != root:
        set_up = set_ups.set_up_of(engine, home.place.root)
        how = f" (the set-up is `{first(command_of(set_up), 80)}`)" if set_up else ""
        install = f". The work changed a manifest, so install its packages there{how}"
    else:
        install = ""
    before = [each for each in upstream([verifier]) if each.scope.site is home and home.place.root != root]
    made = [
        f"{each.path} (`{first(command_of(each), 80)}`) "
        + (f"wrote {describe_output(each)}" if wrote_ignored_files(each) else "found its output up to date")
        for each in before
        if wrote_ignored_files(each) or runs_build_tool(each)
    ]
    if not made:
        return install or ", so look at what git ignores, such as dependencies or build output"
    return (
        f". In the worktree, {', and '.join(made[-_NAMED_BUILDS:])}. No merge brings what git ignores, so run "
        f"that in your checkout, or look at what else is ignored, such as dependencies{install}"
    )


def refuse_merge(engine: Engine, merge: Instance, why: str) -> None:
    staged, source = MergeState.of(merge).staged, source_of(merge)
    if staged and staged.parts:
        return batches.break_up(engine, merge)
    message = f"nothing was merged, and the worktree is kept in {source.place.root}. "
    if staged and staged.left_out:
        message += (
            f"An agent wrote {describe_paths(staged.left_out)}, which git ignores, so no merge has that. "
        )
    if source.left_out:
        message += (
            f"An agent compiled {describe_paths(source.left_out)}, which is left out unless it is staged. "
        )
    if staged and staged.uninstalled:
        message += (
            f"The work changed a manifest, so the checks went without {describe_paths(staged.uninstalled)}. "
        )
    if staged and staged.empty:
        message += f"No merge has the empty folder {describe_paths(staged.empty)}; put a file in it. "
    if staged and staged.unbuilt and MergeState.of(merge).rebuilt:
        message += f"The old {describe_paths(staged.unbuilt)} was left out, and the builds ran again. "
    elif staged and staged.unbuilt:
        message += f"No node builds {describe_paths(staged.unbuilt)}, so it was left out; add one that does. "
    message += f"The merged files were checked first, and {why}"
    fail(engine, merge, Failure("stale_evidence", message), {"files": [], "conflicts": []})


def disturbed(engine: Engine, attempt: Attempt, ended: Ended, failure: Failure) -> None:
    """The files changed under a node that only reads. Nobody can tell whether that was the node or a person."""
    instance, owner = engine.records.instances[attempt.path], engine.records.instances[attempt.owner]
    changed, owner.state.doubtful = ended.changed, ended.traces.doubtful if ended.traces else ()
    if is_in_staging(engine, attempt) and (owner.state.changed or instance.kind != "verifier"):
        return refuse_merge(engine, owner, f"{instance.path} changed {describe_paths(changed)}")
    if instance.kind == "verifier":
        # A formatter passes on its second try.
        is_excused, owner.state.changed = not owner.state.changed, changed
        if is_in_staging(engine, attempt):
            # So may a verifier whose report the merged files already had. That try starts from them afresh.
            MergeState.of(owner).staged = None
    else:
        is_excused = bool(changed) and _ran_beside_verifier(engine, attempt, changed)
    if not is_excused:
        owner.error = failure
        hold_up(engine, owner, "stale_evidence", f"{failure.message}, and then resume", attempt.id)
    elif may_go_on_after_upset(engine, owner, failure.message):
        go_again(engine, owner)
    return None


def _ran_beside_verifier(engine: Engine, attempt: Attempt, changed: tuple[str, ...]) -> bool:
    """Then what changed may be that verifier's report."""
    running = any(
        each.kind == "verifier" and each.workspace == attempt.workspace
        for each in engine.records.attempts.values()
    )
    return running or set(changed) <= set(engine.run.state.report_names)


def may_go_on_after_upset(engine: Engine, instance: Instance, why: str) -> bool:
    """Count one more change under a node's checks. After too many, the node waits for a person."""
    instance.state.upsets += 1
    if instance.state.upsets > limits.UPSETS:
        hold_up(engine, instance, "stale_evidence", f"{why}; resume when they are at rest")
    return instance.state.upsets <= limits.UPSETS
