"""Which merges land together: those that wait in one line, have nothing left to see to, and are set up alike.

The one that has the lease leads, and the others ride with it. They stay queued until its landing has written
all of them at once. A batch that does not pass is nobody's no: its merges become suspects, and are tried by
halves until one stands alone.
"""

from itertools import islice

from msgspec import json

from graphx.core.engine import approvals, builds, reviews, set_ups
from graphx.core.engine.engine import Engine
from graphx.core.engine.lifecycle import go_again
from graphx.core.engine.params import params_of
from graphx.core.engine.records import Instance
from graphx.core.engine.reliance import reliance_of
from graphx.core.kinds.commands import check_of
from graphx.core.kinds.deciding import ApprovalState
from graphx.core.kinds.merge import MergeState, commit_of, source_of
from graphx.protocol.limits import BATCHED_MERGES
from graphx.protocol.tasks import Staged


def choose_riders(engine: Engine, leader: Instance) -> tuple[str, ...]:
    waiting = _waiting(engine, leader)
    if not waiting or not _may_share(engine, leader):
        return ()
    is_suspect, kind = MergeState.of(leader).is_suspect, _set_up_of(engine, leader)
    riders = [
        each
        for each in waiting
        if MergeState.of(each).is_suspect == is_suspect
        and not MergeState.of(each).was_left_off
        and each.scope.site is leader.scope.site
        and _is_ready(engine, each)
        and _set_up_of(engine, each) == kind
    ]
    size = (len(riders) + 1) // 2 if is_suspect else BATCHED_MERGES
    return tuple(each.path for each in riders[: max(size - 1, 0)])


def riders_of(engine: Engine, staged: Staged | None) -> list[Instance]:
    """Those that still wait for it."""
    found = (engine.records.instances.get(part.path) for part in (staged.parts[1:] if staged else ()))
    return [each for each in found if each and not each.ended]


def is_whole(engine: Engine, staged: Staged) -> bool:
    """Whether every rider may still land as it was staged."""
    riders = riders_of(engine, staged)
    return [(each.path, source_of(each).latest) for each in riders if _is_ready(engine, each)] == [
        (part.path, part.tip) for part in staged.parts[1:]
    ]


def is_landing(engine: Engine, merge: Instance) -> bool:
    """Whether another's attempt is writing its change, or may have. Then it must not end first."""
    return any(merge in riders_of(engine, each.state.staged) for each in engine.records.attempts.values())


def break_up(engine: Engine, leader: Instance, *, said_no: bool = False) -> None:
    """The fault lies in this batch, so all who are not in it are cleared."""
    state = MergeState.of(leader)
    members = {leader, *riders_of(engine, state.staged)}
    for each in {*members, *_waiting(engine, leader)}:
        if MergeState.of(each).is_suspect != (each in members):
            MergeState.of(each).is_suspect = each in members
    if said_no and state.staged:
        for each in members:
            MergeState.of(each).refused += (state.staged.tree,)
    state.staged, state.changed, state.doubtful, state.doubt, state.noes = None, (), (), None, 0
    go_again(engine, leader)


def _waiting(engine: Engine, leader: Instance) -> list[Instance]:
    """A look at the whole of a long line would make each merge's cost grow with it."""
    line = engine.schedule.lines.get(leader.scope.site.place.root, ())
    return [each for each in islice(line, 2 * BATCHED_MERGES) if each.kind == "merge" and each is not leader]


def _may_share(engine: Engine, merge: Instance) -> bool:
    """A verifier that settles a merge must find the files as that merge left them."""
    if engine.run.state.paused or merge.node.closing or merge.node.id in merge.scope.links.settlers:
        return False
    reliance = reliance_of(engine, merge)
    return bool(reliance.verifiers) and not (reliance.due or source_of(merge).outside)


def _is_ready(engine: Engine, merge: Instance) -> bool:
    """Whether `guards` would let it go as the files were last seen, and its checks can run in any checkout."""
    if merge.status != "queued" or merge.scope.failed or merge.state.restore or not _may_share(engine, merge):
        return False
    reliance, own = reliance_of(engine, merge), json.encode(source_of(merge).place.root)[1:-1]
    trees = {root: engine.site(root).latest or "" for root in reliance.roots}
    return (
        all(engine.records.has_passed(each, root, trees[root]) for each, root in reliance.verifiers)
        and not any(own in json.encode(check_of(each).task) for each, _ in reliance.verifiers)
        and not any(reviews.is_stale(engine, each, trees[root]) for each, root in reliance.reviews)
        and not any(reviews.overturned(engine, each) for each in reliance.conditions)
        and not any(
            each.attention
            or ApprovalState.of(each).withdrawn
            or approvals.has_expired(engine, each, root, trees[root], named=is_named)
            for held, is_named in ((reliance.named, True), (reliance.approvals, False))
            for each, root in held
        )
    )


def _set_up_of(engine: Engine, merge: Instance) -> object:
    """Equal for two merges if the ignored files, the builds and the approvals of one serve both."""
    reliance, root, target = (
        reliance_of(engine, merge),
        source_of(merge).place.root,
        merge.scope.site.place.root,
    )
    makers = [
        each
        for each in reliance.programs
        if builds.role_of(each) != "neither" or builds.wrote_ignored_files(each)
    ]
    return (
        commit_of(merge) is None,
        params_of(merge).get("hooks", True),
        [
            each and params_of(each)
            for each in (engine.worktrees[root], set_ups.set_up_of(engine, root), *makers)
        ],
        builds.unbuilt([each for each, _ in reliance.verifiers]),
        {each for each, place in reliance.named if place == target},
    )
