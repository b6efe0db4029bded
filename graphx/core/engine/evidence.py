"""Evidence belongs to a revision: which checks a node relies on, and what to do about those that are stale."""

from graphx.core.engine.jobs import check_of, source_of
from graphx.core.engine.lifecycle import fail
from graphx.core.engine.records import Instance, Need
from graphx.core.engine.scope import follow, inside
from graphx.core.engine.state import RunState
from graphx.protocol.values import Failure

# A check, and the root of the workspace in which it must hold.
type Reliance = tuple[Instance, str]


def relies_on_evidence(instance: Instance) -> bool:
    node = instance.node
    return node.kind == "merge" or node.outcome == "success" or node.side_effect == "external"


def _waited_for(instance: Instance) -> list[Instance]:
    """A wait for a node inside a block is a wait for the whole block."""
    return [target for wait in instance.node.waits if (target := instance.scope.find(wait.path[0]))]


def _upstream(instance: Instance) -> list[Instance]:
    """All that an instance depends on, through any chain, and the parts of those that are blocks."""
    pending: list[Instance] = []
    current = instance
    while current.path:
        block = current.scope.block
        pending += _waited_for(current) + (inside(block) if block.kind == "machine" else [])
        # A sub-workflow's outcome vouches for its own checks only.
        if block.kind == "workflow" and instance.kind == "terminal":
            break
        current = block
    found: dict[Instance, None] = {}
    while pending:
        each = pending.pop()
        if each not in found and each.ended:
            found[each] = None
            pending += _waited_for(each) + inside(each)
    return sorted(found, key=lambda each: (each.ended_at or "", each.path))


def _merged_into(upstream: list[Instance]) -> dict[str, str]:
    merges = [each for each in upstream if each.kind == "merge" and each.passed]
    return {source_of(merge).place.root: merge.scope.site.place.root for merge in merges}


def verifiers_for(state: RunState, instance: Instance) -> list[Reliance]:
    """A merge relies on its worktree's verifiers. Once merged, they must hold in the target."""
    if not state.has_evidence:
        return []
    # All that is upstream has ended, so one walk serves however many verifiers must run again.
    if instance not in state.reliances:
        state.reliances[instance] = _find_verifiers(state, instance)
    return state.reliances[instance]


def _find_verifiers(state: RunState, instance: Instance) -> list[Reliance]:
    upstream, own = _upstream(instance), instance.scope.site.place.root
    merged_into = _merged_into(upstream)
    source = source_of(instance).place.root if instance.kind == "merge" else None
    relied: list[Reliance] = []
    for verifier in upstream:
        if verifier.kind == "verifier" and verifier.passed and verifier.node.expires:
            root = verifier.scope.site.place.root
            while root in merged_into and root != source:
                root = merged_into[root]
            worktree = state.worktrees.get(root)
            abandoned = root != own and worktree is not None and worktree.passed is False
            if root == source if source else not abandoned:
                relied.append((verifier, root))
    return relied


def approvals_for(instance: Instance) -> list[Reliance]:
    """The approvals that a node names itself, each with the workspace that the node acts on."""
    wanted = [source_of(instance).place.root] if instance.kind == "merge" else []
    wanted.append(instance.scope.site.place.root)
    named = dict.fromkeys(follow(instance.scope, wait.path)[0] for wait in instance.node.waits)
    return [
        (each, next((root for root in wanted if root in about), each.scope.site.place.root))
        for each in named
        if each and each.passed and (about := each.memo.about)
    ]


def subjects_of(approval: Instance) -> list[str]:
    """An approval is about its own workspace, and the worktrees upstream that are still to be merged."""
    upstream = _upstream(approval)
    merged_into = _merged_into(upstream)
    roots = [each.memo.site.place.root for each in upstream if each.memo.site and each.passed]
    return [approval.scope.site.place.root, *(root for root in roots if root not in merged_into)]


def record_pass(state: RunState, consumer: Instance, verifier: Instance, root: str, tree: str) -> None:
    """One verdict serves every verifier that runs the same command there, such as a map's."""
    check = check_of(verifier)
    for other, place in verifiers_for(state, consumer):
        if place == root and tree not in other.memo.holds and check_of(other) == check:
            other.memo.holds += (tree,)
            state.touch(other)


def ask_again(state: RunState, approval: Instance, root: str, tree: str) -> None:
    memo = approval.memo
    # It is about the new tree from now on, so it counts for nothing until it is given again.
    memo.about, memo.asked_again, memo.withdrawn = {**(memo.about or {}), root: tree}, True, True
    message = f"The files changed after this was approved. {memo.prompt}"
    state.set_need(approval, Need("approval", message))
    state.touch(approval)
    state.emit("node.waiting", approval.path, None, message)


def carry_approvals(state: RunState, merge: Instance, before: str, after: str) -> None:
    """Whoever approved a merge, or its worktree from within, approved the tree that it makes."""
    if not state.has_evidence:
        return
    source, target = source_of(merge), merge.scope.site.place.root
    named = {approval for approval, _ in approvals_for(merge)}
    within = f"{state.worktrees[source.place.root].path}/"
    for each in _upstream(merge):
        about = each.memo.about
        if about and (
            about.get(source.place.root) == source.merged
            if each.path.startswith(within)
            else each in named and about.get(target) == before
        ):
            about[target] = after
            state.touch(each)


def fail_stale(state: RunState, consumer: Instance, check: str, what: str) -> None:
    fail(state, consumer, Failure("stale_evidence", f"the files changed after {check} passed, and {what}"))
