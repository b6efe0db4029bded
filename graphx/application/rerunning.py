"""A new run that keeps what is still good of an earlier one."""

from functools import cached_property

from graphx.application.callers import PERSON, Caller, refuse_attempts
from graphx.application.lookup import find_instance, find_run
from graphx.application.services import Services
from graphx.application.starting import Start, Started, new_run, start_run
from graphx.core.engine import reuse
from graphx.core.engine.records import Instance, Site
from graphx.core.engine.state import Hosting, Stored
from graphx.core.ir import Workflow
from graphx.protocol.errors import GraphXError
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.values import JsonObject, Record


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


def plan_rerun(services: Services, rerun: Rerun) -> RerunPlan:
    return _plan(services, rerun)[0]


def start_rerun(services: Services, rerun: Rerun, caller: Caller = PERSON) -> Started:
    with services.store.read() as reader:
        # It would carry a person's approvals into a new run.
        refuse_attempts(services, reader, caller, "rerun")
    plan, start, instances = _plan(services, rerun)
    if plan.external:
        message = f"this would repeat {', '.join(plan.external[:5])}, which had an effect outside the workspace"
        raise GraphXError("repeats_external", f"{message}; pass --repeat-external if you mean that")
    return start_run(services, start, caller=caller, kept=instances)


def _plan(services: Services, rerun: Rerun) -> tuple[RerunPlan, Start, list[Instance]]:
    with services.store.read() as reader:
        old = reader.stored(find_run(reader, rerun.run).id)
        for path in rerun.start_from:
            find_instance(reader, old.run.id, path)
    run, memo = old.run, old.run.memo
    if run.status not in RUN_ENDED:
        raise GraphXError("not_ended", f"run {run.id} is {run.status}; resume it, or cancel it first")
    if memo.embedded:
        raise GraphXError(
            "missing_callable", f"run {run.id} was built from Python callables; run its program again"
        )

    workflow, base, source = rerun.workflow or (old.workflow, memo.base, run.source)
    declared = {field.name for field in workflow.graph.fields}
    inputs = {name: value for name, value in run.inputs.items() if name in declared} | rerun.inputs
    directory = memo.directory()
    start = Start(workflow, inputs, directory, base, source, rerun_of=run.id)
    executors = services.executors(run.id)
    hosting = Hosting(function=lambda call: executors.function(call, base))
    new = Stored(workflow, new_run(services, start))
    plan = reuse.plan(old, new, hosting, rerun.start_from, _Workspace(services, old))

    acted = {each.path for each in old.instances if each.memo.acted}
    unasked = [] if rerun.repeat_external else [path for path in plan.redone if path in acted]
    external = [path for path in unasked if path not in rerun.start_from]
    return RerunPlan(run.id, plan.kept, plan.redone, external), start, plan.instances


class _Workspace:
    def __init__(self, services: Services, old: Stored) -> None:
        self._workspaces, self._site = services.workspaces, old.run.memo.site
        edits = [each.memo.edit for each in old.instances if each.memo.edit]
        self._edits = sorted(
            (each for each in edits if each.root == self._site.place.root), key=lambda each: each.at
        )

    @cached_property
    def _present(self) -> str:
        return self._workspaces.measure(self._site.place).tree

    def has_edit(self, result: Instance) -> bool:
        edit, place, changed = result.memo.edit, self._site.place, self._workspaces.changed
        if edit is None or self._workspaces.contains(place, edit.before, edit.after, self._present):
            return True
        # Later nodes may have built on it. It stands if the last of them left its files as they are now.
        paths = set(changed(place, edit.before, edit.after))
        later = (each for each in reversed(self._edits) if each.at >= edit.at and each != edit)
        last = next(
            (each for each in later if not paths.isdisjoint(changed(place, each.before, each.after))), None
        )
        return last is not None and paths.isdisjoint(changed(place, last.after, self._present))

    def has_checkout(self, site: Site) -> bool:
        try:
            return self._workspaces.measure(site.place).tree == site.latest
        except GraphXError:
            return False
