"""What a check's verdict means: for the check, and for the node that had it look again."""

from collections.abc import Iterator

from msgspec.structs import replace

from graphx.core.engine.builds import command_of, describe_output, runs_build_tool, wrote_ignored_files
from graphx.core.engine.lifecycle import fail, go_again, hold_up, reach, settled_by, succeed
from graphx.core.engine.messages import Ended
from graphx.core.engine.records import Attempt, Instance, InstanceMemo, Latest, Look
from graphx.core.engine.reliance import reliance_of
from graphx.core.engine.reviews import look_of
from graphx.core.engine.state import RunState
from graphx.core.engine.upstream import upstream
from graphx.core.kinds import KINDS
from graphx.core.kinds.commands import check_of
from graphx.core.kinds.merge import MergeMemo, source_of
from graphx.protocol import limits
from graphx.protocol.evidence import Evidence
from graphx.protocol.masks import first, last
from graphx.protocol.tasks import Staged
from graphx.protocol.values import Failure, JsonObject
from graphx.protocol.workspace import Clues, Revision, Traces, describe_paths

_NAMED_BUILDS = 5


def clues_for(state: RunState, attempt: Attempt, *, unwatched: bool) -> Clues:
    task, memo = (
        check_of(state.records.instances[attempt.path]).task,
        state.records.instances[attempt.owner].memo,
    )
    remembered, changed, doubtful = map(
        frozenset[str], (state.run.memo.report_names, memo.changed, memo.doubtful)
    )
    command = " ".join([task.command_line, *task.env.values()])
    return Clues(command, remembered, changed, doubtful, attempt.memo.issued_at, unwatched)


def set_reports_aside(state: RunState, attempt: Attempt, traces: Traces) -> None:
    """From now on they are no part of the workspace's revisions, nor were they of the one that it checked."""
    site, memo = state.site(attempt.workspace), state.run.memo
    assert attempt.before
    if site.latest == attempt.before.tree:
        site.latest = traces.before
    site.place = replace(site.place, reports=traces.reports)
    attempt.before = Revision(traces.before, attempt.before.head)
    attempt.memo.left = describe_paths(traces.left)
    memo.report_names = tuple(dict.fromkeys((*traces.left, *memo.report_names)))[: limits.REPORT_NAMES]


def record_verdict(state: RunState, attempt: Attempt, passed: bool, value: JsonObject) -> None:
    """Put a verifier's verdict on record. One serves all that run the same command there, such as a map's."""
    verifier, owner, root = (
        state.records.instances[attempt.path],
        state.records.instances[attempt.owner],
        attempt.workspace,
    )
    memo, tree = owner.memo, _tree_of(state, attempt)
    given_by = memo.choice.given_by if memo.choice and attempt.status == "resolved" else None
    verdict, note = "passed" if passed else "failed", "; ".join(_remarks(attempt, memo, passed, value)) or None
    row = Evidence(
        "", "verifier", verdict, root, tree, state.records.stamp, attempt.id, attempt.input, given_by, note
    )
    memo.changed, memo.doubtful, memo.noes = (), (), 0 if passed else memo.noes
    for each in _alike(state, owner, verifier, root) if passed else [verifier]:
        state.records.add_evidence(replace(row, path=each.path))
        if owner is not verifier:
            each.memo.latest = Latest(value, passed)


def _remarks(attempt: Attempt, tries: InstanceMemo, passed: bool, verdict: JsonObject) -> Iterator[str]:
    if not passed:
        yield how_it_failed(verdict)
    if passed and tries.noes:
        yield f"flaky: it passed on try {tries.noes + 1}"
    if passed and tries.changed:
        yield f"it passed on its second try, after {describe_paths(tries.changed)} changed"
    if attempt.memo.left:
        yield f"it left {attempt.memo.left}, which is no part of the work"


def _tree_of(state: RunState, attempt: Attempt) -> str:
    """A verdict in a merge's staging place is about the merged tree, whatever reports lie there."""
    staged = staged_for(state, attempt)
    assert attempt.before
    return staged.tree if staged else attempt.before.tree


def staged_for(state: RunState, attempt: Attempt) -> Staged | None:
    """The merge that an attempt checks, if it runs in a merge's staging place."""
    return (
        MergeMemo.of(state.records.instances[attempt.owner]).staged if is_in_staging(state, attempt) else None
    )


def is_in_staging(state: RunState, attempt: Attempt) -> bool:
    owner = state.records.instances[attempt.owner]
    return owner.kind == "merge" and state.site(attempt.workspace) is source_of(owner).staging


def _alike(state: RunState, owner: Instance, verifier: Instance, root: str) -> list[Instance]:
    if owner is verifier:
        return [verifier]
    reliance, check = reliance_of(state, owner), check_of(verifier)
    here = [each for each, place in reliance.verifiers if place == root or owner.kind == "merge"]
    return list(dict.fromkeys([verifier, *(each for each in here + reliance.due if check_of(each) == check)]))


def how_it_failed(verdict: JsonObject) -> str:
    return "timed out" if verdict["timedOut"] else f"exit code {verdict['exitCode']}"


def note_look(state: RunState, attempt: Attempt) -> None:
    """Remember what a reader or a build saw. For most steps there is nothing to remember."""
    memo = state.records.instances[attempt.path].memo
    if KINDS[attempt.kind].is_agent or attempt.memo.outside or memo.wrote:
        seen = attempt.before if attempt.side_effect == "none" else attempt.after
        memo.look = Look(seen.tree if seen else "", attempt.memo.outside, state.records.now)


def record_review(state: RunState, review: Instance, overturned: str | None = None) -> None:
    """A review goes on record when a guarded step relies on it."""
    if not KINDS[review.kind].is_agent:
        return
    root, tree = review.scope.site.place.root, look_of(review).tree
    if overturned or not state.records.has_passed(review, root, tree):
        verdict = "failed" if overturned else "passed"
        state.records.add_evidence(
            Evidence(review.path, "review", verdict, root, tree, state.records.stamp, note=overturned)
        )


def override(state: RunState, check: Instance, root: str, tree: str, given_by: str | None) -> None:
    """A person's word stands in for a verdict."""
    kind = "review" if KINDS[check.kind].is_agent else check.kind
    command = check_of(check).task.command_line if check.kind == "verifier" else None
    how = "though the files have changed" if wrote_ignored_files(check) else "without a verdict"
    note = f"a person accepted it {how}"
    state.records.add_evidence(
        Evidence(check.path, kind, "passed", root, tree, state.records.stamp, None, command, given_by, note)
    )
    if check.kind != "verifier":
        check.memo.look = Look(tree, state.site(root).outside, state.records.now)


def apply_resolution(state: RunState, blocked: Instance) -> None:
    """Carry out a person's decision on a blocked node, where that reaches beyond the node's own record."""
    memo, site, choice = blocked.memo, blocked.scope.site, blocked.memo.choice
    assert choice
    memo.is_resolved, unproven = False, memo.unproven
    start_afresh(blocked)
    if choice.action == "fail":
        return fail(state, blocked, Failure("resolved", f"a person resolved it as failed: {blocked.reason}"))
    if choice.about == "branch":
        # The next measurement names the branch.
        site.branch = None
    elif settled_by(state, blocked):
        override(state, blocked, site.place.root, site.latest or "", choice.given_by)
        return succeed(state, blocked, {**(choice.output or {}), "revision": site.latest or ""})
    elif unproven and (check := reach(state, unproven[0])):
        override(state, check, *unproven[1:], choice.given_by)
    return state.schedule.agenda.append(blocked)


def start_afresh(blocked: Instance) -> None:
    """Forget the troubles that blocked a node."""
    memo, blocked.error = blocked.memo, None
    memo.unproven, memo.changed, memo.losses, memo.noes, memo.upsets = None, (), 0, 0, 0


def looked_again(state: RunState, attempt: Attempt, passed: bool, value: JsonObject) -> None:
    """A check has given its verdict, or a review its answer, for the node that relies on it."""
    check, owner = state.records.instances[attempt.path], state.records.instances[attempt.owner]
    if check.kind != "verifier" and check.node.side_effect == "none":
        check.memo.latest = Latest(value, True)
        note_look(state, attempt)
        why = f"the files keep changing while {check.path} looks"
        is_upset = attempt.memo.outside != state.site(attempt.workspace).outside
        if is_upset and not may_go_on_after_upset(state, owner, why):
            return None
    elif is_in_staging(state, attempt) and state.site(attempt.workspace).outside:
        return refuse_merge(state, owner, f"they changed while {check.path} checked them")
    elif check.kind == "verifier":
        record_verdict(state, attempt, passed, value)
    else:
        MergeMemo.of(owner).rebuilt += (check.path,)
    if not passed:
        return _no_longer_passes(state, attempt, value)
    owner.seen = None
    return state.schedule.agenda.append(owner)


def _no_longer_passes(state: RunState, attempt: Attempt, verdict: JsonObject) -> None:
    owner, root, tree = state.records.instances[attempt.owner], attempt.workspace, _tree_of(state, attempt)
    log = last(verdict["log"], 500).strip()
    how = f"({how_it_failed(verdict)})" + (f":\n{log}" if log else "")
    if is_in_staging(state, attempt):
        refuse_merge(state, owner, f"{attempt.path} does not pass on them {how}")
    elif state.records.places_passed(attempt.path, tree):
        owner.memo.unproven = (attempt.path, root, tree)
        why = (
            f"the checkout differs from the worktree. {attempt.path} passed there on the same files, but fails "
            f"in {root}{_what_it_lacks(state.records.instances[attempt.path], root)}, and resume {how}"
        )
        hold_up(state, owner, "stale_evidence", why, attempt.id)
    else:
        message = f"the files changed after {attempt.path} passed, and it no longer does {how}"
        fail(state, owner, Failure("stale_evidence", message))


def _what_it_lacks(verifier: Instance, root: str) -> str:
    """No merge brings what the worktree's commands built, or would have built had no agent done so."""
    home = verifier.scope.site
    before = [each for each in upstream([verifier]) if each.scope.site is home and home.place.root != root]
    made = [
        f"{each.path} (`{first(command_of(each), 80)}`) "
        + (f"wrote {describe_output(each)}" if wrote_ignored_files(each) else "found its output up to date")
        for each in before
        if wrote_ignored_files(each) or runs_build_tool(each)
    ]
    if not made:
        return ", so look at what git ignores, such as dependencies or build output"
    return (
        f". In the worktree, {', and '.join(made[-_NAMED_BUILDS:])}. No merge brings what git ignores, so run "
        "that in your checkout, or look at what else is ignored, such as dependencies"
    )


def refuse_merge(state: RunState, merge: Instance, why: str) -> None:
    staged, source = MergeMemo.of(merge).staged, source_of(merge)
    message = f"nothing was merged, and the worktree is kept in {source.place.root}. "
    if staged and staged.left_out:
        message += (
            f"An agent wrote {describe_paths(staged.left_out)}, which git ignores, so no merge has that. "
        )
    if staged and staged.unbuilt:
        message += f"No node builds {describe_paths(staged.unbuilt)}, so it was left out; add one that does. "
    message += f"The merged files were checked first, and {why}"
    fail(state, merge, Failure("stale_evidence", message), {"files": [], "conflicts": []})


def disturbed(state: RunState, attempt: Attempt, ended: Ended, failure: Failure) -> None:
    """The files changed under a node that only reads. Nobody can tell whether that was the node or a person."""
    instance, owner = state.records.instances[attempt.path], state.records.instances[attempt.owner]
    changed, owner.memo.doubtful = ended.changed, ended.traces.doubtful if ended.traces else ()
    if is_in_staging(state, attempt) and (owner.memo.changed or instance.kind != "verifier"):
        return refuse_merge(state, owner, f"{instance.path} changed {describe_paths(changed)}")
    if instance.kind == "verifier":
        # A formatter passes on its second try.
        is_excused, owner.memo.changed = not owner.memo.changed, changed
        if is_in_staging(state, attempt):
            # So may a verifier whose report the merged files already had. That try starts from them afresh.
            MergeMemo.of(owner).staged = None
    else:
        is_excused = bool(changed) and _ran_beside_verifier(state, attempt, changed)
    if not is_excused:
        owner.error = failure
        hold_up(state, owner, "stale_evidence", f"{failure.message}, and then resume", attempt.id)
    elif may_go_on_after_upset(state, owner, failure.message):
        go_again(state, owner)
    return None


def _ran_beside_verifier(state: RunState, attempt: Attempt, changed: tuple[str, ...]) -> bool:
    """Then what changed may be that verifier's report."""
    running = any(
        each.kind == "verifier" and each.workspace == attempt.workspace
        for each in state.records.attempts.values()
    )
    return running or set(changed) <= set(state.run.memo.report_names)


def may_go_on_after_upset(state: RunState, instance: Instance, why: str) -> bool:
    """Count one more change under a node's checks. After too many, the node waits for a person."""
    instance.memo.upsets += 1
    if instance.memo.upsets > limits.UPSETS:
        hold_up(state, instance, "stale_evidence", f"{why}; resume when they are at rest")
    return instance.memo.upsets <= limits.UPSETS
