"""Asking a person, and knowing when what they approved is no longer what is there."""

import hashlib

from graphx.core.engine import present
from graphx.core.engine.changes import Records
from graphx.core.engine.records import Instance, Need, Site
from graphx.core.engine.reliance import reliance_of
from graphx.core.engine.state import RunState
from graphx.core.engine.upstream import upstream
from graphx.core.expressions.evaluate import as_text, evaluate
from graphx.core.kinds.deciding import ApprovalMemo
from graphx.core.kinds.merge import source_of
from graphx.protocol.evidence import Evidence

_CHANGED = "The files have changed since you were asked."


def shown_tree(approval: Instance) -> str:
    """Names what an approval is about: the tree, or a digest of several."""
    trees = [tree for _, tree in sorted((ApprovalMemo.of(approval).about or {}).items())]
    return trees[0] if len(trees) == 1 else hashlib.sha1(" ".join(trees).encode()).hexdigest()


def ask(state: RunState, approval: Instance) -> None:
    memo, reliance, prompt = (
        ApprovalMemo.of(approval),
        reliance_of(state, approval),
        approval.node.params.get("prompt"),
    )
    assert approval.seen is not None
    memo.about = memo.outside = None
    for root in reliance.subjects:
        _show(state, approval, root, approval.seen[root].tree)
    text = f"Approve {approval.path}?"
    memo.prompt = (
        text if prompt is None else as_text(evaluate(prompt, present.lookup_now(state, approval.scope)))
    )
    message = memo.prompt if memo.answer is None else f"{_CHANGED} {memo.prompt}"
    state.release(approval)
    state.move(approval, "waiting", message)
    state.records.set_need(approval, Need("approval", message))


def ask_again(state: RunState, approval: Instance, root: str, tree: str) -> None:
    """For an approval that has ended. It counts for nothing until it is given again."""
    _show(state, approval, root, tree)
    memo = ApprovalMemo.of(approval)
    memo.asked_again = memo.withdrawn = True
    message = f"{_CHANGED} {memo.prompt}"
    state.records.set_need(approval, Need("approval", message))
    state.records.emit("node.waiting", approval.path, None, message)


def _show(state: RunState, approval: Instance, root: str, tree: str) -> None:
    memo = ApprovalMemo.of(approval)
    memo.about = {**(memo.about or {}), root: tree}
    memo.extends_to = None
    memo.outside = {**(memo.outside or {}), root: state.site(root).outside}


def has_expired(state: RunState, approval: Instance, root: str, tree: str, *, named: bool = False) -> bool:
    """An outside change expires an approval. For a step that names it, so do the run's own edits."""
    memo, site = ApprovalMemo.of(approval), state.site(root)
    shown = _covered(memo, root)
    if shown is None and named:
        return (memo.landed or {}).get(root) != _changes_but_merges(site)
    return shown != tree and (named or site.outside != (memo.outside or {}).get(root, 0))


def _covered(memo: ApprovalMemo, root: str) -> str | None:
    return (memo.extends_to or {}).get(root) or (memo.about or {}).get(root)


def _changes_but_merges(site: Site) -> int:
    return site.outside + site.edits


def record_answer(records: Records, approval: Instance, approve: bool, note: str, given_by: str | None) -> None:
    verdict = "passed" if approve else "failed"
    for root, tree in (ApprovalMemo.of(approval).about or {}).items():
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


def extend(state: RunState, merge: Instance, before: str, after: str) -> None:
    """Whoever approved a merge, or its worktree, also approved the result."""
    if not state.checks.approvals:
        return
    source, target = source_of(merge).place.root, merge.scope.site
    root, named = target.place.root, [each for each, _ in reliance_of(state, merge).named]
    if root in state.worktrees and not any(place == source for _, place in reliance_of(state, merge).approvals):
        # What nobody saw come into the inner worktree is still to be seen when the outer one is merged.
        target.outside += source_of(merge).outside
    for approval in upstream([merge]):
        memo = approval.memo
        if not (isinstance(memo, ApprovalMemo) and approval.passed and memo.about):
            continue
        if source in memo.about or source in (memo.landed or ()):
            memo.landed = {**(memo.landed or {}), root: _changes_but_merges(target)}
        if approval in named and _covered(memo, root) == before:
            memo.extends_to = {**(memo.extends_to or {}), root: after}
