"""Which checks a node relies on, and in which workspace each must hold.

All that is upstream of a node has ended, so this is worked out once, however many checks must look again.
"""

from msgspec import Struct

from graphx.core.engine import reviews
from graphx.core.engine.builds import can_run_again, runs_build_tool, wrote_ignored_files
from graphx.core.engine.engine import Engine
from graphx.core.engine.records import Instance
from graphx.core.engine.scope import follow, history, outwards
from graphx.core.engine.upstream import all_before, upstream, waited_for
from graphx.core.kinds import KINDS
from graphx.core.kinds.deciding import ApprovalState
from graphx.core.kinds.merge import source_of
from graphx.core.kinds.worktree import checkout_of

# A check, and the root of the workspace in which it must hold.
type Held = tuple[Instance, str]


class Reliance(Struct):
    verifiers: list[Held] = []
    # A merge: verifiers of earlier merges that left markers, which must hold on what this one makes.
    due: list[Instance] = []
    # Approvals that the node names itself, and the latest on each path that leads to it.
    named: list[Held] = []
    approvals: list[Held] = []
    reviews: list[Held] = []
    conditions: list[reviews.Condition] = []
    # The builds that an external node may ship, or that the verifiers of another step may have tested.
    builds: list[Instance] = []
    # An external node: those of the worktrees that were merged before it.
    merged_builds: list[Instance] = []
    # A merge: the worktree's commands and functions that those verifiers came after, oldest first.
    programs: list[Instance] = []
    # An approval: the workspaces that it is about.
    subjects: list[str] = []

    @property
    def roots(self) -> list[str]:
        held = (*self.verifiers, *self.named, *self.approvals, *self.reviews)
        return list(dict.fromkeys([*self.subjects, *(root for _, root in held), *map(_root, self.builds)]))


_NOTHING = Reliance()


def is_guarded(instance: Instance) -> bool:
    node = instance.node
    # What a closing node ships is the commit that has landed.
    ships_files = node.side_effect == "external" and not node.closing
    return KINDS[node.kind].is_guarded or node.outcome == "success" or ships_files


def writes(instance: Instance) -> bool:
    """A checkout takes the files on to nodes that may."""
    return instance.node.side_effect != "none" or instance.kind == "worktree"


def reliance_of(engine: Engine, instance: Instance) -> Reliance:
    if not engine.checks.any and instance.node.side_effect != "external":
        return _NOTHING
    if instance not in engine.schedule.reliances:
        if instance.kind == "approval":
            engine.schedule.reliances[instance] = _of_approval(engine, instance)
        elif is_guarded(instance):
            engine.schedule.reliances[instance] = _of_guarded_step(engine, instance)
        elif _may_follow_expired_approval(engine, instance):
            engine.schedule.reliances[instance] = _of_writer(instance)
        else:
            return _NOTHING
    return engine.schedule.reliances[instance]


def guards_edits(approval: Instance) -> bool:
    """Any other approval is only a question."""
    state = ApprovalState.of(approval)
    if state.guards is None:
        changes = map(_has_changed_files, all_before(approval, upstream([approval])))
        state.guards = approval.node.expires and any(changes)
    return state.guards


def _has_changed_files(instance: Instance) -> bool:
    return instance.has_edited or bool(instance.state.wrote)


def _root(instance: Instance) -> str:
    return instance.scope.site.place.root


def _merges(before: list[Instance]) -> dict[str, Instance]:
    """By the root of their worktree."""
    return {source_of(each).place.root: each for each in before if each.kind == "merge" and each.passed}


def _unmerged(before: list[Instance]) -> list[str]:
    merges = _merges(before)
    roots = [site.place.root for each in before if each.passed and (site := checkout_of(each))]
    return [root for root in roots if root not in merges]


def _verifiers(before: list[Instance], source: str | None = None) -> list[tuple[Instance, str, bool]]:
    """Each passed verifier, where merges short of `source` have taken it, and whether one left markers."""
    merges = _merges(before)
    found: list[tuple[Instance, str, bool]] = []
    for verifier in before:
        if verifier.kind == "verifier" and verifier.passed and verifier.node.expires:
            root, markers = _root(verifier), False
            while root != source and (merge := merges.get(root)):
                root, markers = _root(merge), markers or bool((merge.value or {}).get("conflicts"))
            found.append((verifier, root, markers))
    return found


def _of_approval(engine: Engine, approval: Instance) -> Reliance:
    """An approval of worktrees is about them alone, unless its own workspace was edited beside them."""
    before, own = upstream([approval]), _root(approval)
    unmerged = _unmerged(before)
    edits = [each for each in history(before) if each.has_edited]
    edited = {_root(each) for each in edits}
    to_merge = {node.target.rpartition(".")[2] for node in engine.checks.merges if node.target}
    if subjects := [root for root in unmerged if root in edited and engine.worktrees[root].node.id in to_merge]:
        checked_out = set(history(upstream(engine.worktrees[root] for root in subjects)))
        if any(_root(each) == own and each not in checked_out for each in edits):
            subjects.insert(0, own)
    else:
        subjects = [own, *unmerged]
    if not guards_edits(approval):
        # A question may come while the work is half done. Only the verdicts that it cites must be true.
        cited = set(history(waited_for(approval)))
        before = [each for each in before if each.kind != "verifier" or each in cited]
    verifiers = [(each, root) for each, root, _ in _verifiers(before) if root in subjects]
    return Reliance(verifiers, subjects=subjects)


def _may_follow_expired_approval(engine: Engine, instance: Instance) -> bool:
    is_writer = writes(instance) and not instance.node.closing
    return engine.checks.approvals and is_writer and instance.scope.site.outside > 0


def _of_writer(writer: Instance) -> Reliance:
    own = _root(writer)
    approvals = _latest_approvals(all_before(writer, upstream([writer])), [own])
    verifiers = _verifiers(upstream(each for each, _ in approvals))
    return Reliance([(each, root) for each, root, _ in verifiers if root == own], approvals=approvals)


def _of_guarded_step(engine: Engine, step: Instance) -> Reliance:
    source = source_of(step).place.root if step.kind == "merge" else None
    if step.node.closing:
        # The landing relies on all that its success did.
        step = next(each for each in waited_for(step) if each.passed)
    # Failure terminals are decided first, so what they read guards a success too.
    rivals = [each for each in step.scope.instances.values() if each.node.outcome == "failure"]
    rivals = rivals if step.kind == "terminal" else []
    before, own = upstream([step, *rivals]), _root(step)
    roots = list(dict.fromkeys([source, own])) if source else [own, *_unmerged(before)]
    reliance = Reliance()
    if engine.checks.approvals:
        reliance.named, reliance.approvals = _named_approvals(step, roots), _approvals_of(step, before, roots)

    for verifier, root, markers in _verifiers(before, source):
        worktree = engine.worktrees.get(root)
        abandoned = root != own and worktree is not None and worktree.passed is False
        if root == source if source else not abandoned:
            reliance.verifiers.append((verifier, root))
        elif source and root == own and markers:
            reliance.due.append(verifier)

    if step.node.side_effect == "external":
        reliance.builds = [each for each in before if wrote_ignored_files(each) and _root(each) == own]
        merged, programs = (
            _merges(before),
            (each for each in before if wrote_ignored_files(each) or runs_build_tool(each)),
        )
        reliance.merged_builds = [each for each in programs if _root(each) in merged]
    elif source or any(map(wrote_ignored_files, before)):
        verifiers = [each for each, _ in reliance.verifiers]
        tested = set(upstream(verifiers))
        here = [each for each in before if each in tested and _root(each) == roots[0]]
        reliance.programs = [each for each in here if source and KINDS[each.kind].is_program]
        reliance.builds = [
            each for each in here if (can_run_again(each) if source else wrote_ignored_files(each))
        ]
    if engine.checks.reviews:
        around = [step] if step.kind == "terminal" else list(outwards(step))
        declined = [each for each in rivals if each.state.switched_off and not each.state.off_by_other]
        reliance.conditions = [
            *reviews.conditions_among([*before, *around[1:]]),
            *reviews.whens_of(around, was=True),
            *reviews.whens_of(declined, was=False),
        ]
        read = reviews.readers_behind(reliance.conditions)
        reliance.reviews = [(review, _root(review)) for review in read if _root(review) in roots]
    return reliance


def _approvals_of(step: Instance, before: list[Instance], roots: list[str]) -> list[Held]:
    """In a worktree with no approval of its own, whoever approved around it must see its outside changes."""
    around = list(dict.fromkeys(_root(each) for each in outwards(step)))
    latest = _latest_approvals(all_before(step, before), list(dict.fromkeys([*roots, *around])))
    held = [(each, root) for each, root in latest if root in roots]
    chain = list(dict.fromkeys([roots[0], *around]))
    nearest = next((root for root in chain if any(place == root for _, place in latest)), None)
    if nearest != roots[0]:
        held += [(each, roots[0]) for each, root in latest if root == nearest]
    return held


def _about(approval: Instance) -> dict[str, str]:
    return ApprovalState.of(approval).about or {}


def _named_approvals(step: Instance, roots: list[str]) -> list[Held]:
    """Each with the first of the workspaces at hand that it is about, or that its worktree was merged into."""
    held: list[Held] = []
    for each in dict.fromkeys(follow(step.scope, wait.path)[0] for wait in step.node.waits):
        if each and each.kind == "approval" and each.passed and each.node.expires:
            known = [
                root for root in roots if root in _about(each) or root in (ApprovalState.of(each).landed or ())
            ]
            held += [(each, root) for root in (known[:1] if step.kind == "merge" else known)]
    return held


def _latest_approvals(before: list[Instance], roots: list[str]) -> list[Held]:
    """Whoever was asked later saw all that came before, as did whoever answered for a map's last item."""
    given: dict[str, dict[int, Instance]] = {root: {} for root in roots}
    for approval in before:
        if approval.kind == "approval" and approval.passed and guards_edits(approval):
            for root in given.keys() & _about(approval).keys():
                twin = given[root].get(id(approval.node))
                if twin is None or _outside(approval, root) >= _outside(twin, root):
                    given[root][id(approval.node)] = approval
    held: list[Held] = []
    for root, approvals in given.items():
        earlier = set(upstream(approvals.values())) if len(approvals) > 1 else set[Instance]()
        held += [(each, root) for each in approvals.values() if each not in earlier]
    return held


def _outside(approval: Instance, root: str) -> int:
    return (ApprovalState.of(approval).outside or {}).get(root, 0)
