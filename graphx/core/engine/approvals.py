"""Asking a person, and knowing when what they approved is no longer what is there."""

from graphx.core.engine import present, timeouts
from graphx.core.engine.changes import Records
from graphx.core.engine.choices import checked_choices
from graphx.core.engine.engine import Engine
from graphx.core.engine.notes import AttentionRequest
from graphx.core.engine.params import params_of
from graphx.core.engine.records import Instance
from graphx.core.engine.reliance import reliance_of
from graphx.core.engine.site import Site
from graphx.core.engine.upstream import upstream
from graphx.core.expressions.evaluate import as_text, evaluate
from graphx.core.kinds.deciding import ApprovalState
from graphx.core.kinds.merge import source_of
from graphx.protocol.changes import name_of_trees
from graphx.protocol.evidence import Evidence
from graphx.protocol.values import Failure

_CHANGED = "The files have changed since you were asked."


def shown_tree(approval: Instance) -> str:
    """Names what an approval is about."""
    return name_of_trees(ApprovalState.of(approval).about or {})


def ask(engine: Engine, approval: Instance) -> None:
    state, prompt = ApprovalState.of(approval), approval.node.params.get("prompt")
    assert approval.seen is not None
    # First, as this may be broken off for a router, and the last answer must not then count for the new files.
    state.prompt = (
        f"Approve {approval.path}?"
        if prompt is None
        else as_text(evaluate(prompt, present.lookup_now(engine, approval.scope)))
    )
    if choices := approval.node.params.get("choices"):
        evaluated = evaluate(choices, present.lookup_now(engine, approval.scope))
        state.choices = checked_choices(approval.node.output or (), evaluated)
    state.about = state.outside = None
    for root in reliance_of(engine, approval).subjects:
        _show(engine, approval, root, approval.seen[root].tree)
    message = state.prompt if state.answer is None else f"{_CHANGED} {state.prompt}"
    engine.release(approval)
    engine.move(approval, "waiting", message)
    _await_answer(engine, approval, message)


def ask_again(engine: Engine, approval: Instance, root: str, tree: str) -> None:
    """For an approval that has ended. It counts for nothing until it is given again."""
    _show(engine, approval, root, tree)
    state = ApprovalState.of(approval)
    state.asked_again = state.withdrawn = True
    message = f"{_CHANGED} {state.prompt}"
    _await_answer(engine, approval, message)
    engine.records.emit("node.waiting", approval.path, None, message)


def not_given_again(approval: Instance) -> Failure:
    """For a step that relied on it."""
    timed_out = ApprovalState.of(approval).timed_out
    what = timeouts.NOBODY_ANSWERED if timed_out else "it was rejected"
    code = "unanswered" if timed_out and params_of(approval).get("onTimeout") == "fail" else "stale_evidence"
    return Failure(code, f"the files changed after {approval.path} passed, and {what} when asked again")


def _await_answer(engine: Engine, approval: Instance, message: str) -> None:
    """Each time that it asks, the person has the whole `timeout`."""
    keys = params_of(approval) if "timeout" in approval.node.params else None
    deadline = timeouts.deadline_from(engine.records, keys, "reject")
    ApprovalState.of(approval).askings += 1
    engine.records.set_attention(approval, AttentionRequest("approval", message, deadline=deadline))


def _show(engine: Engine, approval: Instance, root: str, tree: str) -> None:
    state = ApprovalState.of(approval)
    state.about = {**(state.about or {}), root: tree}
    state.extends_to = None
    state.outside = {**(state.outside or {}), root: engine.site(root).outside}


def has_expired(engine: Engine, approval: Instance, root: str, tree: str, *, named: bool = False) -> bool:
    """An outside change expires an approval. For a step that names it, so do the run's own edits."""
    state, site = ApprovalState.of(approval), engine.site(root)
    shown = _covered(state, root)
    if shown is None and named:
        return (state.landed or {}).get(root) != _changes_but_merges(site)
    return shown != tree and (named or site.outside != (state.outside or {}).get(root, 0))


def _covered(state: ApprovalState, root: str) -> str | None:
    return (state.extends_to or {}).get(root) or (state.about or {}).get(root)


def _changes_but_merges(site: Site) -> int:
    return site.outside + site.edits


def record_answer(records: Records, approval: Instance, approve: bool, note: str, given_by: str | None) -> None:
    verdict = "passed" if approve else "failed"
    for root, tree in (ApprovalState.of(approval).about or {}).items():
        records.add_evidence(
            Evidence(
                approval.path,
                "approval",
                verdict,
                root,
                tree,
                records.stamp,
                None,
                None,
                given_by,
                note or None,
            )
        )


def extend(engine: Engine, merge: Instance, before: str, after: str) -> None:
    """Whoever approved a merge, or its worktree, also approved the result."""
    if not engine.checks.approvals:
        return
    source, target = source_of(merge).place.root, merge.scope.site
    root, named = target.place.root, [each for each, _ in reliance_of(engine, merge).named]
    if root in engine.worktrees and not any(
        place == source for _, place in reliance_of(engine, merge).approvals
    ):
        # What nobody saw come into the inner worktree is still to be seen when the outer one is merged.
        target.outside += source_of(merge).outside
    for approval in upstream([merge]):
        state = approval.state
        if not (isinstance(state, ApprovalState) and approval.passed and state.about):
            continue
        if source in state.about or source in (state.landed or ()):
            state.landed = {**(state.landed or {}), root: _changes_but_merges(target)}
        if approval in named and _covered(state, root) == before:
            state.extends_to = {**(state.extends_to or {}), root: after}
