"""What a node must see to before it goes ahead, under the leases that it holds.

A merge, an external node and a success terminal are guarded steps. At one, its checks have passed on exactly
those files, and whoever approved saw everything but the run's own later edits. Each function here either finds
that so, or starts one thing that may make it so and returns False; the node comes back when that has ended.

Machines go before people, so that nobody is asked to approve files that fail.
"""

from typing import assert_never

from graphx.core.engine import approvals, attempts, builds, checks, merges, present, reviews, shipping
from graphx.core.engine.admission import enqueue
from graphx.core.engine.engine import Engine
from graphx.core.engine.lifecycle import fail, hold_up, reach, succeed
from graphx.core.engine.messages import Measure
from graphx.core.engine.records import Instance
from graphx.core.engine.reliance import Held, guards_edits, is_guarded, reliance_of, writes
from graphx.core.kinds import DECIDING, KINDS
from graphx.core.kinds.commands import VerifierState
from graphx.core.kinds.deciding import ApprovalState
from graphx.protocol.output import IF_IT_IS_DATA, OldOutput
from graphx.protocol.values import Failure
from graphx.protocol.workspace import Revision

type Seen = dict[str, Revision]


def has_checks(engine: Engine, instance: Instance) -> bool:
    """Whether it may have something to see to first."""
    return is_guarded(instance) or (
        engine.checks.approvals and (instance.kind == "approval" or writes(instance))
    )


def execute(engine: Engine, instance: Instance) -> None:
    """Take an admitted node as far as its checks allow."""
    if instance.kind in DECIDING:
        return _decide(engine, instance)
    if has_checks(engine, instance):
        seen = _survey(engine, instance)
        may_go = _guarded_step_may_go if is_guarded(instance) else _writer_may_go
        if seen is None or not may_go(engine, instance, seen):
            return None
        if instance.kind == "merge":
            return merges.advance(engine, instance, seen)
    return attempts.reserve(engine, instance, instance, instance.scope.site.place.root)


def _decide(engine: Engine, instance: Instance) -> None:
    if (seen := _survey(engine, instance)) is None:
        return
    match name := DECIDING[instance.kind].name:
        case "approval":
            _ask_or_pass(engine, instance, seen)
        case "terminal":
            if _guarded_step_may_go(engine, instance, seen):
                succeed(engine, instance, present.output_now(engine, instance))
        case "gate":
            raise AssertionError("a gate is decided as it begins")
        case _:
            assert_never(name)


def awaits_approval(engine: Engine, instance: Instance) -> bool:
    reliance = reliance_of(engine, instance)
    return any(approval.attention for approval, _ in reliance.named + reliance.approvals)


def _survey(engine: Engine, instance: Instance) -> Seen | None:
    """The present revision of each workspace that the node holds. Without them, order a measurement."""
    if instance.seen is None:
        held = [lease.workspace for lease in engine.leases.of(instance.path) if lease.mode != "agent"]
        roots = list(dict.fromkeys([*held, *reliance_of(engine, instance).roots]))
        if not all(root in engine.schedule.fresh for root in roots):
            engine.host.busy[instance.path] = None
            engine.records.order(Measure(instance.path, tuple(engine.site(root).place for root in roots)))
            return None
        instance.seen = {root: engine.schedule.fresh[root] for root in roots}
    return instance.seen


def _ask_or_pass(engine: Engine, approval: Instance, seen: Seen) -> None:
    """An approval comes here to be asked, and again with a yes, which holds only for what was shown."""
    state, reliance = ApprovalState.of(approval), reliance_of(engine, approval)
    subjects = reliance.subjects if guards_edits(approval) else ()
    if state.answer is not None and not any(
        approvals.has_expired(engine, approval, root, seen[root].tree) for root in subjects
    ):
        value, state.answer = state.answer, None
        succeed(engine, approval, value)
    elif _verifiers_hold(engine, approval, reliance.verifiers, seen):
        approvals.ask(engine, approval)


def _writer_may_go(engine: Engine, writer: Instance, seen: Seen) -> bool:
    # Clearing up after a failure waits for nobody.
    if writer.scope.failed:
        return True
    if _expired(engine, writer, seen) and not _verifiers_hold(
        engine, writer, reliance_of(engine, writer).verifiers, seen
    ):
        return False
    return _approvals_hold(engine, writer, seen)


def _guarded_step_may_go(engine: Engine, step: Instance, seen: Seen) -> bool:
    """A merge that rides in a batch never comes here, so a guard for merges also belongs in `batches.py`."""
    return (
        (step.kind != "merge" or merges.is_on_its_branch(engine, step, seen))
        and _builds_are_fresh(engine, step, seen)
        and _verifiers_hold(engine, step, reliance_of(engine, step).verifiers, seen)
        and _ships_no_old_build(engine, step, seen)
        and _tested_no_old_build(engine, step, seen)
        and _shipped_no_old_build(engine, step)
        and _reviews_hold(engine, step, seen)
        and _approvals_hold(engine, step, seen)
    )


def _builds_are_fresh(engine: Engine, step: Instance, seen: Seen) -> bool:
    """A mutation is never repeated unasked, so a person chooses between the old build and a rerun."""
    site = step.scope.site
    root = site.place.root
    for build in reliance_of(engine, step).builds if step.kind != "merge" else ():
        look, tree = reviews.look_of(build), seen[root].tree
        # What the run has since built on may be a set-up, which `shipping` tells from a build.
        built_on_at = site.edited_at if step.kind == "terminal" else site.agent_edited_at
        if look.outside != site.outside and look.tree != tree and built_on_at <= look.at:
            step.state.unproven = (build.path, root, tree)
            why = f"{build.path} wrote {builds.describe_output(build)} before the files changed from outside"
            hold_up(
                engine, step, "stale_build", f"{why}; cancel and rerun to build again, or accept the old build"
            )
            return False
    return True


def _ships_no_old_build(engine: Engine, step: Instance, seen: Seen) -> bool:
    root = step.scope.site.place.root
    if root not in seen or not (build := shipping.outdated_build(engine, step, seen[root].tree)):
        return True
    step.state.unproven = (build.path, root, seen[root].tree)
    why = f"{build.path} wrote {builds.describe_output(build)} before the run edited the files"
    fix = f"add a build after the edit, or accept to go on with that output as it then is. {IF_IT_IS_DATA}"
    hold_up(engine, step, "stale_build", f"{why}, and no node has built again; {fix}")
    return False


def _tested_no_old_build(engine: Engine, step: Instance, seen: Seen) -> bool:
    """A verifier that ran on old output runs once more first, as a node or a person may have built since."""
    for verifier, root in reliance_of(engine, step).verifiers if step.kind != "merge" else ():
        state, site = VerifierState.of(verifier), engine.site(root)
        if state.ran_in != root or site.accepted_with_old_output == seen[root].tree:
            continue
        if state.ran_for != step.path:
            attempts.check_again(engine, verifier, step, root)
            return False
        state.ran_for, step.state.unproven = None, (verifier.path, root, seen[root].tree)
        why = f"{verifier.path} ran on {OldOutput(state.old_output).describe()}"
        fix = f"build again and resume, or accept that verdict. {IF_IT_IS_DATA}"
        hold_up(engine, step, "stale_build", f"{why}; {fix}")
        return False
    return True


def _shipped_no_old_build(engine: Engine, step: Instance) -> bool:
    """Nothing takes back an external effect, so only a person's word lets the run succeed."""
    is_outcome = step.node.outcome == "success" and not step.scope.block.path
    for path in engine.run.state.shipped_old if is_outcome else ():
        if (node := reach(engine, path)) and node.state.old_output:
            site, old = node.scope.site, OldOutput(node.state.old_output).describe()
            step.state.unproven = (path, site.place.root, site.latest or "")
            how = "ran while no host watched it, and may have opened" if node.state.was_unwatched else "opened"
            fix = f"accept if what it sent is good, or cancel, build again and rerun with `--from {path}`"
            hold_up(engine, step, "stale_build", f"{path} {how} {old}; {fix}")
            return False
    return True


def _verifiers_hold(engine: Engine, step: Instance, verifiers: list[Held], seen: Seen) -> bool:
    for verifier, root in verifiers:
        if not engine.records.has_passed(verifier, root, seen[root].tree):
            attempts.check_again(engine, verifier, step, root)
            return False
    return True


def _reviews_hold(engine: Engine, step: Instance, seen: Seen) -> bool:
    reliance = reliance_of(engine, step)
    for review, root in reliance.reviews:
        if reviews.is_stale(engine, review, seen[root].tree):
            if not KINDS[review.kind].is_agent or any(
                lease.mode == "agent" for lease in engine.leases.of(step.path)
            ):
                attempts.check_again(engine, review, step, root)
            else:
                # A request for leases is granted whole, so it asks for all of them anew.
                step.needs_agent = True
                engine.release(step)
                enqueue(engine, step)
            return False
    if step.needs_agent and not KINDS[step.kind].is_agent:
        step.needs_agent = False
        engine.release(step, "agent")
    for condition in reliance.conditions:
        if how := reviews.overturned(engine, condition):
            for review in condition.reads:
                checks.record_review(engine, review, how)
            fail(engine, step, Failure("stale_evidence", how))
            return False
    for review, _ in reliance.reviews:
        checks.record_review(engine, review)
    return True


def _expired(engine: Engine, step: Instance, seen: Seen) -> list[Held]:
    reliance = reliance_of(engine, step)
    return [
        (approval, root)
        for held, named in ((reliance.named, True), (reliance.approvals, False))
        for approval, root in held
        if approvals.has_expired(engine, approval, root, seen[root].tree, named=named)
    ]


def _approvals_hold(engine: Engine, step: Instance, seen: Seen) -> bool:
    reliance = reliance_of(engine, step)
    relied = list(dict.fromkeys(approval for approval, _ in reliance.named + reliance.approvals))
    for approval in relied:
        if ApprovalState.of(approval).withdrawn and not approval.attention:
            fail(engine, step, approvals.not_given_again(approval))
            return False
    for approval, root in dict.fromkeys(_expired(engine, step, seen)):
        approvals.ask_again(engine, approval, root, seen[root].tree)
    if asked := [approval.path for approval in relied if approval.attention]:
        # Its keys may read the note of the next answer.
        step.params = None
        engine.release(step)
        engine.move(step, "waiting", f"waiting for {', '.join(asked)} to be approved again")
    return not asked
