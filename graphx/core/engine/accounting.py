"""Recording what a turn did and spent, whatever its verdict will be."""

from msgspec.structs import replace

from graphx.core.engine import builds, checks, shipping, spending
from graphx.core.engine.engine import Engine
from graphx.core.engine.lifecycle import note_edit
from graphx.core.engine.messages import Ended
from graphx.core.engine.notes import Edit
from graphx.core.engine.records import Attempt, Instance
from graphx.core.engine.scope import outwards
from graphx.core.kinds import KINDS
from graphx.core.kinds.agent import AgentState
from graphx.core.kinds.blocks import LoopState, SubWorkflowState
from graphx.protocol.project import is_manifest
from graphx.protocol.workspace import Revision

# Enough of the ignored files that a node wrote to name them, and for a rerun to see that they are gone.
_IGNORED_NAMES = 10


def account(engine: Engine, attempt: Attempt, ended: Ended) -> None:
    if ended.traces and ended.traces.left:
        checks.set_reports_aside(engine, attempt, ended.traces)
    attempt.state.heard += ended.heard
    if ended.after and attempt.status == "waiting":
        note_wait(engine, attempt, ended.after)
    elif ended.after:
        # What changes while an ambiguous node waits is not that node's doing.
        is_own = attempt.side_effect != "none" and not (
            attempt.status == "ambiguous" and attempt.after and not ended.saved
        )
        engine.observe(attempt.workspace, ended.after, explained=is_own and not ended.changed_later)
        attempt.after = ended.after
        if attempt.side_effect != "none":
            _note_changes(engine, attempt, ended)
        elif attempt.kind == "verifier":
            _note_written(engine, engine.records.instances[attempt.path], ended.wrote)
    shipping.note_old_output(engine, attempt, ended)
    if ended.model:
        attempt.state.model, attempt.state.model_reported = ended.model, True
    spending.count_end(engine, attempt, ended)


def note_wait(engine: Engine, attempt: Attempt, files: Revision) -> None:
    """What has changed while an attempt waited between two turns is not its doing."""
    engine.observe(attempt.workspace, files, explained=False)
    if attempt.after and attempt.after != files:
        attempt.state.gaps += ((attempt.after, files),)
        # A reader gives up its lease, so the run's own nodes may have been at work.
        if attempt.side_effect != "none" and attempt.after.tree != files.tree:
            _note_gap(engine.records.instances[attempt.path], attempt.after.tree, files.tree)
    attempt.after = files


def _note_gap(instance: Instance, left: str, found: str) -> None:
    """Tell all that measure work from a tree of their own."""
    site = instance.scope.site
    site.gaps += ((left, found),)
    for state in (each.state for each in outwards(instance) if each.scope.site is site):
        if isinstance(state, SubWorkflowState) and state.base:
            state.gaps += ((left, found),)
        elif isinstance(state, LoopState) and (state.tree or site.base) == left:
            state.tree = found


def rebase(engine: Engine, attempt: Attempt, baseline: Revision, files: Revision) -> None:
    """After a wait in which others changed the files, `baseline` and `files` differ only by its own work."""
    state = engine.records.instances[attempt.path].state
    if state.edit and attempt.baseline and state.edit.before == attempt.baseline.tree:
        state.edit = replace(state.edit, before=baseline.tree, after=files.tree)
    attempt.state.rebased = baseline


def _note_changes(engine: Engine, attempt: Attempt, ended: Ended) -> None:
    instance, site = engine.records.instances[attempt.path], engine.site(attempt.workspace)
    before, after, earlier = attempt.baseline, attempt.after, instance.state.edit
    if before is None or after is None:
        return
    if instance.is_set_up:
        # What could not be set aside, such as a submodule's files, is where the work begins.
        site.base, before = after.tree if site.base == before.tree else site.base, after
    if earlier or before != after:
        first = earlier.before if earlier else before.tree
        has_manifest = bool(earlier and earlier.has_manifest) or any(map(is_manifest, ended.changed))
        note_edit(
            engine, instance, Edit(attempt.workspace, first, after.tree, engine.records.now, has_manifest)
        )
    if isinstance(instance.state, AgentState):
        instance.state.note_files(ended.changed, is_as_found=before.tree == after.tree)
    site.agent_wrote_ignored |= ended.installed
    if before != after or ended.wrote:
        kind = KINDS[attempt.kind]
        site.edits += before.tree != after.tree and kind.runs_work
        site.branch = site.branch if before.branch == after.branch else after.branch
        site.agent_wrote_ignored |= bool(ended.wrote) and kind.is_agent
        if ended.wrote:
            # The ignored files were listed afresh after each wait.
            waited = instance.state.wrote if attempt.state.follow_up else ()
            _note_written(engine, instance, tuple(dict.fromkeys((*waited, *ended.wrote))))
            builds.note_writer(instance, ended.wrote)
        if before.tree != after.tree and kind.is_program and builds.patches(instance):
            site.patched_at = engine.records.now


def _note_written(engine: Engine, instance: Instance, wrote: tuple[str, ...]) -> None:
    if wrote or instance.state.wrote:
        instance.state.wrote, instance.state.wrote_count = shipping.sample(wrote, _IGNORED_NAMES), len(wrote)


def put_aside(engine: Engine, attempt: Attempt, saved: Revision, in_its_place: Revision | None) -> None:
    attempt.state.saved, attempt.state.restored = saved.tree, in_its_place and in_its_place.tree
    note_put_aside(engine, attempt)


def note_put_aside(engine: Engine, attempt: Attempt) -> None:
    if attempt.id not in engine.run.state.put_aside:
        engine.run.state.put_aside += (attempt.id,)
