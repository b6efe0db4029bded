"""Working out what a rerun keeps, does again and must not repeat. Nothing here writes."""

import shlex
import sys
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import cached_property, partial
from itertools import pairwise

from msgspec.structs import replace

from graphx.application import artifacts, branching
from graphx.application.lookup import find_instance, find_run
from graphx.application.new_runs import Frozen, Runnable, for_branch, in_project, new_run
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.application.store import Reader
from graphx.core.engine import reuse
from graphx.core.engine.changes import Stored
from graphx.core.engine.notes import Edit
from graphx.core.engine.records import Earlier, Instance, Run
from graphx.core.engine.site import Site
from graphx.core.ir import Graph, Workflow, without_indices
from graphx.core.kinds.agent import AgentState
from graphx.core.kinds.worktree import checkout_of
from graphx.core.project import project_inputs
from graphx.protocol.errors import GraphXError
from graphx.protocol.project import CONFIG
from graphx.protocol.requests import Rerun, Start
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.values import Record
from graphx.protocol.workspace import describe_paths
lazy from graphx.application.sealing import Sealer


class Prepared(Record, frozen=True):
    old: Run
    workflow: Workflow
    run: Run
    plan: reuse.Reuse
    # For the agents that run again: what they were told, and what they left in the files.
    handed_on: dict[str, Earlier]


def count_externals(reader: Reader, rerun: Rerun, prepared: Prepared) -> list[str]:
    """Tell the new run which external nodes any of its relatives began. Returns those that it would repeat."""
    state, externals = prepared.run.state, set(_externals(prepared.workflow.graph, ""))
    acted, kept = set(prepared.old.state.acted), prepared.plan.earlier
    open_to_others: set[str] = set()
    state.first_run, relatives = family_of(reader, prepared.old) if externals else (state.first_run, [])
    for relative in relatives:
        acted.update(
            relative.state.acted, (each.path for each in reader.instances(relative.id) if each.state.acted)
        )
        if relative.status not in RUN_ENDED:
            open_to_others = externals - {without_indices(path) for path in kept}
    state.acted = tuple(sorted(acted))
    state.may_repeat = state.acted if rerun.repeat_external else rerun.start_from
    repeated = {path for path in acted if without_indices(path) in externals and path not in kept}
    return [] if rerun.repeat_external else sorted((repeated | open_to_others) - set(rerun.start_from))


def family_of(reader: Reader, old: Run) -> tuple[str, list[Run]]:
    """The first run's id; and that run with all its reruns, through any chain, newest first."""
    runs = reader.runs(old.state.site.place.origin, sys.maxsize)
    first: dict[str, str] = {}
    for run in reversed(runs):
        parent = run.state.rerun_of
        first[run.id] = run.state.first_run or (first.get(parent, parent) if parent else run.id)
    return first[old.id], [run for run in runs if first[run.id] == first[old.id]]


def _externals(graph: Graph, prefix: str) -> Iterator[str]:
    for node in graph.nodes:
        if node.side_effect == "external" and not node.closing:
            yield prefix + node.id
        if node.body:
            yield from _externals(node.body, f"{prefix}{node.id}/")


def prepare(services: Services, rerun: Rerun, edited: Runnable | None) -> Prepared:
    with services.store.read() as reader:
        old = reader.stored(find_run(reader, rerun.run).id)
        for path in rerun.start_from:
            find_instance(reader, old.run.id, path)
    old = _with_true_text(services, old, rerun, edited.workflow if edited else old.workflow)
    run, state = old.run, old.run.state
    if run.status not in RUN_ENDED:
        raise GraphXError("not_ended", f"run {run.id} is {run.status}", "resume it, or cancel it first")
    if state.embedded:
        raise GraphXError(
            "missing_callable", f"run {run.id} was built from Python callables", "run its program again"
        )

    runnable = edited or Frozen(old.workflow, state.base, run.source)
    workspace, project = _Workspace(services, old), services.project(state.directory())
    # The settings may be what the old run failed for. But its own agent must not choose the tests.
    if project != old.workflow.project and not state.site.destination and workspace.run_edited(CONFIG):
        project = old.workflow.project
    runnable = in_project(runnable, project, on_branch=bool(state.site.destination))
    workflow, base = runnable.workflow, runnable.base
    Secrets(workflow.secrets, services.environment).require_for(rerun.inputs, "the inputs")
    declared = {field.name for field in workflow.graph.fields}
    inputs = {name: value for name, value in run.inputs.items() if name in declared}
    for name, value in project_inputs(old.workflow.project, old.workflow.graph.fields).items():
        if inputs.get(name) == value and project_inputs(workflow.project, workflow.graph.fields):
            del inputs[name]
    inputs |= rerun.inputs
    executors = services.executors(run.id, workflow)
    again = new_run(services, runnable, Start(inputs, state.directory()), run.id)
    branching.hand_on(services, run, again, rerun.branch)
    if rerun.title is not None:
        branching.retitle(services, workflow, again, rerun.title)
    if branch := again.state.site.destination:
        workflow = for_branch(workflow, again, branch)
    new = Stored(workflow, again)
    if edited is None:
        _refuse_forbidden_edits(old, rerun, workspace)

    def plan_from(old: Stored, also: Collection[str]) -> reuse.Reuse:
        functions = partial(executors.function, base=base)
        return reuse.plan(old, new, functions, (*rerun.start_from, *also), workspace)

    plan = artifacts.plan_rerun(services, old, again, plan_from)

    # The new run goes on from what the old one last saw, so that a change since then is an outside change.
    site, was = new.run.state.site, state.site
    site.place = replace(site.place, reports=was.place.reports)
    site.latest, site.outside, site.edits = was.latest, was.outside, was.edits
    site.writers, site.patched_at = was.writers, was.patched_at
    site.base = site.base or workspace.base()
    site.gaps = was.gaps if site.base and site.place.root == was.place.root else ()
    if any(map(checkout_of, plan.earlier.values())):
        site.branch = was.branch
    new.run.state.refreshed, new.run.state.first_run = tuple(plan.refreshed), state.first_run
    in_place = site.place.root == was.place.root
    handed_on = dict(_handed_on(old, workflow, plan, workspace if in_place else None))
    return Prepared(run, workflow, new.run, plan, handed_on)


def _handed_on(
    old: Stored, workflow: Workflow, plan: reuse.Reuse, workspace: _Workspace | None
) -> Iterator[tuple[str, Earlier]]:
    states = {path: each.state for path, each in old.earlier.items() if not each.is_result}
    for each in old.instances:
        state, passed_over = each.state, states.get(each.path)
        if not isinstance(state, AgentState):
            continue
        # The old run may have ended before the node had what the run before it left.
        if isinstance(passed_over, AgentState) and not state.has_taken_over:
            state = replace(passed_over, said=passed_over.said + state.said)
        states[each.path] = state
    agents = set(_agents(workflow.graph, ""))
    for path, state in states.items():
        if isinstance(state, AgentState) and path not in plan.earlier and without_indices(path) in agents:
            files = workspace.still_changed(state) if workspace else ()
            if files or state.said:
                left = AgentState(said=state.said, half_done=files, keys=state.keys)
                yield path, Earlier("", "cancelled", None, None, None, None, left)


def _agents(graph: Graph, prefix: str) -> Iterator[str]:
    for node in graph.nodes:
        if node.kind == "agent":
            yield prefix + node.id
        if node.body:
            yield from _agents(node.body, f"{prefix}{node.id}/")


def _with_true_text(services: Services, old: Stored, rerun: Rerun, workflow: Workflow) -> Stored:
    """A result that holds an earlier value of a secret is no result, so its node runs again."""
    if not old.workflow.secrets or old.run.status not in RUN_ENDED:
        return old
    secrets = Secrets.of(services, old.workflow, old.run)
    opened, lost = Sealer(secrets, old.workflow).open(old, every_value=True)
    for field in old.workflow.graph.fields:
        if field.name in rerun.inputs or all(each.name != field.name for each in workflow.graph.fields):
            lost.pop(f"inputs.{field.name}", None)
    for part, names in lost.items():
        if unset := ", ".join(sorted(names.intersection(secrets.missing))):
            raise GraphXError(
                "secrets", f"{part} of run {old.run.id} holds {unset}, which is not set", "set it"
            )
        if part.startswith("inputs."):
            cause = f"{part} of run {old.run.id} holds an earlier value of {', '.join(sorted(names))}"
            raise GraphXError("secrets", cause, "give that input again with -i")
    for each in opened.instances:
        if each.path in lost:
            each.passed = None
    return opened


def _refuse_forbidden_edits(old: Stored, rerun: Rerun, workspace: _Workspace) -> None:
    """The node would start from its forbidden change, and so get away with it."""
    for each in old.instances:
        is_refused = each.error and each.error.code == "protected_path" and each.path not in rerun.start_from
        if is_refused and (paths := workspace.still_forbidden(each)):
            cause = f"{describe_paths(paths)} still has the change that {each.path} was not allowed to make"
            fix = f"put it back, or accept it with --from {shlex.quote(each.path)}"
            raise GraphXError("protected_path", cause, fix)


class _Workspace:
    def __init__(self, services: Services, old: Stored) -> None:
        self._workspaces, self._site = services.workspaces, old.run.state.site
        self._old = old
        edits = [each.state.edit for each in old.instances if each.state.edit]
        self._edits = sorted(
            (each for each in edits if each.root == self._site.place.root), key=lambda each: each.at
        )

    @cached_property
    def _present(self) -> str:
        return self._workspaces.measure(self._site.place).tree

    def base(self) -> str | None:
        """The new run's diffs, and so its approvals, cover the old run's edits that the files still have."""
        return next(
            (edit.before for edit in self._edits if edit.before != edit.after and self._has(edit)), None
        )

    def has_changed(self, built: list[str]) -> bool:
        place, ended_at = self._site.place, self._old.run.ended_at
        if self._site.latest is None or ended_at is None:
            return False
        since = datetime.fromisoformat(ended_at).timestamp()
        return self._present != self._site.latest or self._workspaces.ignored_changed_since(place, since, built)

    def still_changed(self, agent: AgentState) -> tuple[str, ...]:
        """Those of an agent's files that nobody has put back. A worktree starts afresh."""
        place, edit = self._site.place, agent.edit
        before = edit.before if edit and not agent.has_taken_over else self._site.base
        if not agent.half_done or not before or (edit and edit.root != place.root):
            return ()
        changed = set(self._workspaces.changed(place, before, self._present))
        return tuple(path for path in agent.half_done if path in changed)

    def run_edited(self, ending: str) -> bool:
        changes = (self._workspaces.changed(self._site.place, each.before, each.after) for each in self._edits)
        return any(path.endswith(ending) for paths in changes for path in paths)

    def has_edit(self, result: Instance) -> bool:
        if (edit := result.state.edit) is None or result.state.acted or self._has(edit):
            return True
        # A person goes into the run's own worktree to fix the work, and the node would undo that.
        return bool(self._site.destination) and not self._is_gone(edit)

    def _is_gone(self, edit: Edit) -> bool:
        """Whether each of its files is back as it was before it, or before an earlier edit."""
        changed = partial(self._workspaces.changed, self._site.place)
        left = set(changed(edit.before, edit.after))
        for tree in {edit.before, *(each.before for each in self._edits if each.at < edit.at)}:
            left.intersection_update(changed(tree, self._present))
        return not left

    @cached_property
    def _untouched(self) -> set[Edit]:
        """The edits whose files nobody but the run's later nodes has changed since, which as a rule is all."""
        place, edits = self._site.place, self._edits
        gaps = [(edit.after, later.before) for edit, later in pairwise(edits)]
        gaps += [(last.after, self._present) for last in edits[-1:]]
        open_gaps = [gap for gap in gaps if gap[0] != gap[1]]
        by_others = dict(zip(open_gaps, self._workspaces.changed_each(place, open_gaps), strict=True))
        in_doubt = max((at + 1 for at, gap in enumerate(gaps) if gap in by_others), default=0)
        own = self._workspaces.changed_each(place, ((each.before, each.after) for each in edits[:in_doubt]))
        untouched, since = set(edits[in_doubt:]), set[str]()
        for at in reversed(range(in_doubt)):
            since.update(by_others.get(gaps[at], ()))
            if since.isdisjoint(own[at]):
                untouched.add(edits[at])
        return untouched

    def _has(self, edit: Edit) -> bool:
        if edit in self._untouched:
            return True
        place, changed = self._site.place, self._workspaces.changed
        paths = set(changed(place, edit.before, edit.after))
        if paths.isdisjoint(changed(place, edit.after, self._present)):
            return True
        if self._workspaces.contains(place, edit.before, edit.after, self._present):
            return True
        # Later nodes may have built on it. It stands if the last of them left its files as they are now.
        later = (each for each in reversed(self._edits) if each.at >= edit.at and each != edit)
        last = next(
            (each for each in later if not paths.isdisjoint(changed(place, each.before, each.after))), None
        )
        return last is not None and paths.isdisjoint(changed(place, last.after, self._present))

    def still_forbidden(self, instance: Instance) -> list[str]:
        """The protected paths that are as the node left them, on disk or in git. A worktree starts afresh."""
        place, edit, forbidden = self._site.place, instance.state.edit, instance.state.forbidden
        if (in_git := instance.state.forbidden_in_git) and in_git[0] == place.root:
            self._workspaces.measure(place)
            if committed := self._workspaces.protected_changes(place, in_git[1]):
                return committed
        if edit is None or edit.root != place.root:
            return []
        changed = self._workspaces.changed
        standing = set(changed(place, edit.before, edit.after)) - set(changed(place, edit.after, self._present))
        return [path for path in forbidden if path in standing]

    def has_checkout(self, site: Site) -> bool:
        try:
            return self._workspaces.measure(site.place).tree == site.latest
        except GraphXError:
            return False
