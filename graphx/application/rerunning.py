"""A new run that keeps what is still good of an earlier one."""

import shlex
import sys
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property

from msgspec.structs import replace

from graphx.application import exposure
from graphx.application.callers import PERSON, Caller, refuse_attempts
from graphx.application.lookup import find_instance, find_run
from graphx.application.sealing import Sealer
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.application.starting import Start, Started, new_run, store_run
from graphx.application.store import Reader
from graphx.core.engine import reuse
from graphx.core.engine.recording import Stored
from graphx.core.engine.records import Edit, Instance, Run, RunMemo, Site
from graphx.core.ir import Graph, Workflow, without_indices
from graphx.core.kinds.worktree import checkout_of
from graphx.protocol.errors import GraphXError
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.values import JsonObject, Record
from graphx.protocol.workspace import describe_paths


class Rerun(Record, frozen=True):
    run: str
    start_from: tuple[str, ...] = ()
    # In place of the frozen workflow: a compiled one, its `call` folder and its file.
    workflow: tuple[Workflow, str, str | None] | None = None
    # In place of the old inputs of the same names.
    inputs: JsonObject = {}
    repeat_external: bool = False


class RerunPlan(Record, frozen=True):
    rerun_of: str
    kept: list[str]
    redone: dict[str, str]
    # Nodes with an external effect that would run a second time, and that nobody asked for.
    external: list[str]
    # Those of `redone` that read the files again. What follows them is kept only if its keys stay the same.
    refreshed: list[str]


class _Prepared(Record, frozen=True):
    old: Run
    start: Start
    run: Run
    plan: reuse.Plan


def plan_rerun(services: Services, rerun: Rerun) -> RerunPlan:
    prepared = _prepare(services, rerun)
    with services.store.read() as reader:
        external = _count_externals(reader, rerun, prepared)
    plan = prepared.plan
    return RerunPlan(prepared.old.id, plan.kept, plan.redone, external, plan.refreshed)


def start_rerun(services: Services, rerun: Rerun, caller: Caller = PERSON) -> Started:
    with services.store.read() as reader:
        # It would carry a person's approvals into a new run.
        refuse_attempts(services, reader, caller, "rerun")
    prepared = _prepare(services, rerun)

    def refuse_repeats(reader: Reader) -> None:
        if external := _count_externals(reader, rerun, prepared):
            names = ", ".join(external[:5])
            message = (
                f"this would repeat {names}, which has had its effect, or may yet in a rerun that is still open"
            )
            raise GraphXError("repeats_external", f"{message}; pass --repeat-external if you mean that")

    def admit(reader: Reader) -> None:
        refuse_repeats(reader)
        exposure.inherit(services, prepared.old.id, prepared.run.id)

    return store_run(services, prepared.start, prepared.run, caller, None, prepared.plan.earlier, admit)


def _count_externals(reader: Reader, rerun: Rerun, prepared: _Prepared) -> list[str]:
    """Tell the new run which external nodes any of its relatives began. Returns those that it would repeat."""
    memo, externals = prepared.run.memo, set(_externals(prepared.start.workflow.graph, ""))
    acted, kept = set(prepared.old.memo.acted), prepared.plan.earlier
    open_to_others: set[str] = set()
    for relative in _relatives(reader, prepared.old, memo) if externals else ():
        acted.update(
            relative.memo.acted, (each.path for each in reader.instances(relative.id) if each.memo.acted)
        )
        if relative.status not in RUN_ENDED:
            open_to_others = externals - {without_indices(path) for path in kept}
    memo.acted = tuple(sorted(acted))
    memo.may_repeat = memo.acted if rerun.repeat_external else rerun.start_from
    repeated = {path for path in acted if without_indices(path) in externals and path not in kept}
    return [] if rerun.repeat_external else sorted((repeated | open_to_others) - set(rerun.start_from))


def _relatives(reader: Reader, old: Run, new: RunMemo) -> list[Run]:
    """The first run and all its reruns, through any chain."""
    runs = reader.runs(old.memo.site.place.root, sys.maxsize)
    first: dict[str, str] = {}
    for run in reversed(runs):
        parent = run.memo.rerun_of
        first[run.id] = run.memo.first_run or (first.get(parent, parent) if parent else run.id)
    new.first_run = first[old.id]
    return [run for run in runs if first[run.id] == new.first_run]


def _externals(graph: Graph, prefix: str) -> Iterator[str]:
    for node in graph.nodes:
        if node.side_effect == "external":
            yield prefix + node.id
        if node.body:
            yield from _externals(node.body, f"{prefix}{node.id}/")


def _prepare(services: Services, rerun: Rerun) -> _Prepared:
    with services.store.read() as reader:
        old = reader.stored(find_run(reader, rerun.run).id)
        for path in rerun.start_from:
            find_instance(reader, old.run.id, path)
    old = _with_true_text(services, old, rerun)
    run, memo = old.run, old.run.memo
    if run.status not in RUN_ENDED:
        raise GraphXError("not_ended", f"run {run.id} is {run.status}; resume it, or cancel it first")
    if memo.embedded:
        raise GraphXError(
            "missing_callable", f"run {run.id} was built from Python callables; run its program again"
        )

    workflow, base, source = rerun.workflow or (old.workflow, memo.base, run.source)
    Secrets(workflow.secrets, services.environment).require_for(rerun.inputs, "the inputs")
    declared = {field.name for field in workflow.graph.fields}
    inputs = {name: value for name, value in run.inputs.items() if name in declared} | rerun.inputs
    directory = memo.directory()
    start = Start(workflow, inputs, directory, base, source, rerun_of=run.id)
    executors = services.executors(run.id)
    new = Stored(workflow, new_run(services, start))
    workspace = _Workspace(services, old)
    if rerun.workflow is None:
        _refuse_forbidden_edits(old, rerun, workspace)
    plan = reuse.plan(old, new, lambda call: executors.function(call, base), rerun.start_from, workspace)

    # The new run goes on from what the old one last saw, so that a change since then is an outside change.
    site, was = new.run.memo.site, memo.site
    site.place = replace(site.place, reports=was.place.reports)
    site.latest, site.outside, site.edits, site.base = was.latest, was.outside, was.edits, workspace.base()
    if any(map(checkout_of, plan.earlier.values())):
        site.branch = was.branch
    new.run.memo.refreshed, new.run.memo.first_run = tuple(plan.refreshed), memo.first_run
    return _Prepared(run, start, new.run, plan)


def _with_true_text(services: Services, old: Stored, rerun: Rerun) -> Stored:
    """A result that holds an earlier value of a secret is no result, so its node runs again."""
    if not old.workflow.secrets or old.run.status not in RUN_ENDED:
        return old
    secrets = Secrets.of(services, old.workflow, old.run)
    workflow = rerun.workflow[0] if rerun.workflow else old.workflow
    opened, lost = Sealer(secrets, old.workflow).open(old, every_value=True)
    for field in old.workflow.graph.fields:
        if field.name in rerun.inputs or all(each.name != field.name for each in workflow.graph.fields):
            lost.pop(f"inputs.{field.name}", None)
    for part, names in lost.items():
        if unset := ", ".join(sorted(names.intersection(secrets.missing))):
            raise GraphXError("secrets", f"{part} of run {old.run.id} holds {unset}, which is not set; set it")
        if part.startswith("inputs."):
            message = f"{part} of run {old.run.id} holds an earlier value of {', '.join(sorted(names))}"
            raise GraphXError("secrets", f"{message}; give that input again with -i")
    for each in opened.instances:
        if each.path in lost:
            each.passed = None
    return opened


def _refuse_forbidden_edits(old: Stored, rerun: Rerun, workspace: "_Workspace") -> None:
    """The node would start from its forbidden change, and so get away with it."""
    for each in old.instances:
        is_refused = each.error and each.error.code == "protected_path" and each.path not in rerun.start_from
        if is_refused and (paths := workspace.still_forbidden(each)):
            message = f"{describe_paths(paths)} still has the change that {each.path} was not allowed to make"
            fix = f"put it back, or accept it with --from {shlex.quote(each.path)}"
            raise GraphXError("protected_path", f"{message}; {fix}")


class _Workspace:
    def __init__(self, services: Services, old: Stored) -> None:
        self._workspaces, self._site = services.workspaces, old.run.memo.site
        self._old = old
        edits = [each.memo.edit for each in old.instances if each.memo.edit]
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

    def has_edit(self, result: Instance) -> bool:
        return result.memo.edit is None or result.memo.acted or self._has(result.memo.edit)

    def _has(self, edit: Edit) -> bool:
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
        place, edit, forbidden = self._site.place, instance.memo.edit, instance.memo.forbidden
        if (in_git := instance.memo.forbidden_in_git) and in_git[0] == place.root:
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
