"""`merge`: brings a worktree's change into the workspace around it.

A first attempt may make the merge off to the side, and a later one lands it. `engine/merges.py` decides which.
"""

from typing import TYPE_CHECKING

from graphx.core.engine.params import optional_text, params_of
from graphx.core.engine.records import Attempt, Instance, NodeState
from graphx.core.engine.scope import follow
from graphx.core.engine.site import Site
from graphx.core.kinds.base import (
    STRING,
    ExecutingKind,
    Finished,
    Output,
    Result,
    array_of,
)
from graphx.core.kinds.worktree import checkout_of
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Returned
from graphx.protocol.tasks import (
    BatchStageTask,
    BranchStageTask,
    LandTask,
    MergeTask,
    Rider,
    Staged,
    StageTask,
    Task,
)
from graphx.protocol.values import Failure
from graphx.protocol.workspace import describe_paths

if TYPE_CHECKING:
    from graphx.core.engine.engine import Engine


class MergeState(NodeState):
    # What is ready to land, and the worktree's tree that it was made from.
    staged: Staged | None = None
    tip: str | None = None
    # The builds that have run again on it.
    rebuilt: tuple[str, ...] = ()
    # It was in the last batch that did not pass.
    is_suspect: bool = False
    # The trees of its batches to which a verifier said no.
    refused: tuple[str, ...] = ()
    # It did not fit a batch, and so takes its own turn.
    was_left_off: bool = False

    def forget_leased(self) -> None:
        self.staged = self.tip = None


class MergeKind(ExecutingKind):
    state = MergeState
    outputs = (Output("files", array_of(STRING), []), Output("conflicts", array_of(STRING), []))
    side_effect = "workspaceMutation"
    is_guarded, runs_work = True, False

    def task(self, engine: Engine, instance: Instance, attempt: Attempt) -> Task:
        params, source, state = params_of(instance), source_of(instance), attempt.state
        assert source.base and state.tip
        merge = (source.place, source.base, state.tip, commit_of(instance), _leaves_markers(instance))
        branch = source.destination
        if attempt.is_staging:
            staging = (*merge, params.get("hooks", True), state.checkout, state.unbuilt)
            if branch:
                return BranchStageTask(*staging, branch=branch)
            keeps_commits = engine.run.state.site.destination is not None
            waiting = filter(None, map(engine.records.instances.get, state.riders))
            if riders := tuple(_as_rider(each) for each in waiting if not each.ended):
                return BatchStageTask(*staging, keeps_commits, riders=riders)
            return StageTask(*staging, keeps_commits)
        return LandTask(branch, state.staged) if branch and state.staged else MergeTask(*merge, state.staged)

    def is_interruptible(self, attempt: Attempt) -> bool:
        # Staging runs hooks and a signer, which may take any time.
        return attempt.is_staging

    def result(self, instance: Instance, attempt: Attempt, ending: Finished, log_path: str) -> Result:
        if not isinstance(ending, Returned):
            return super().result(instance, attempt, ending, log_path)
        value, conflicts = ending.value, ending.value["conflicts"]
        if not conflicts or _leaves_markers(instance):
            return Result(value)
        fix = "Merge the worktree by hand, or set `onConflict: markers`"
        failure = Failure(
            "merge_conflict", f"conflicts in {describe_paths(conflicts)}; nothing was changed. {fix}"
        )
        return Result(
            {"files": [], "conflicts": list(conflicts)} if attempt.is_staging else value, failure=failure
        )


def source_of(merge: Instance) -> Site:
    """The worktree that it is from."""
    if merge.node.target is None:
        return merge.scope.site
    worktree, _ = follow(merge.scope, tuple(merge.node.target.split(".")))
    if worktree is None or (site := checkout_of(worktree)) is None:
        raise GraphXError("workspace_missing", f"the worktree {merge.node.target} was never checked out")
    return site


def commit_of(merge: Instance) -> str | None:
    branch = merge.scope.site.destination if merge.node.closing else None
    return branch.title if branch else optional_text(params_of(merge), "commit")


def _as_rider(merge: Instance) -> Rider:
    source = source_of(merge)
    assert source.base and source.latest
    return Rider(merge.path, source.place, source.base, source.latest, commit_of(merge))


def _leaves_markers(merge: Instance) -> bool:
    return params_of(merge).get("onConflict") == "markers"
