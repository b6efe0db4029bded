"""Creating a run: a new one, or a rerun that keeps what is still good of an earlier one.

Everything that can be refused is refused before anything is stored.
"""

import hashlib
import os
import shlex
import sys
import time
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from graphx.application import artifacts, branching, exposure
from graphx.application.client.base import Verbs
from graphx.application.lookup import find_instance, find_run
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.application.store import Reader, Writer
from graphx.application.worktrees import remove_if_merged
from graphx.core.closing import with_closing_nodes
from graphx.core.engine.changes import Stored, timestamp
from graphx.core.engine.leases import overlap
from graphx.core.engine.records import Earlier, Edit, Instance, Run, RunState, Site
from graphx.core.fields import check_fields
from graphx.core.ir import Graph, Workflow, digest, without_indices
from graphx.core.kinds.worktree import checkout_of, projects_copy
from graphx.core.project import project_inputs, with_project
from graphx.protocol.branches import Branch
from graphx.protocol.errors import GraphXError
from graphx.protocol.project import CONFIG, Project
from graphx.protocol.providers import DEFAULT_PROVIDER
from graphx.protocol.report import RerunPlan
from graphx.protocol.requests import Rerun, Start
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.values import Record
from graphx.protocol.workspace import Place, describe_paths

if TYPE_CHECKING:
    from graphx.core.engine.reuse import Reuse


class Runnable(Protocol):
    """A workflow, the folder that its `call`s are relative to, and its file if it has one."""

    @property
    def workflow(self) -> Workflow: ...
    @property
    def base(self) -> str: ...
    @property
    def source(self) -> str | None: ...


class _Frozen(NamedTuple):
    workflow: Workflow
    base: str
    source: str | None


class _Request(NamedTuple):
    key: str
    fingerprint: str

    def first_run(self, reader: Reader) -> str | None:
        """The run that an earlier request with this key started."""
        if (first := reader.request(self.key)) and first[0] != self.fingerprint:
            cause = f"request {self.key!r} started run {first[1]} with other arguments"
            raise GraphXError("request_conflict", cause, "use a new request id")
        return first and first[1]


class _Prepared(Record, frozen=True):
    old: Run
    workflow: Workflow
    run: Run
    plan: "Reuse"


class Starting(Verbs):
    def start(self, runnable: Runnable, start: Start) -> str:
        """Store a new run, and return its id. It has no host yet: call `follow` or `detach` next."""
        Secrets(runnable.workflow.secrets, self._services.environment).require_for(start.inputs, "the inputs")
        services = self._services
        runnable = _in_project(runnable, services.project(start.directory), on_branch=start.branch is not None)
        workflow = runnable.workflow
        run = _new_run(services, runnable, start)
        request = None if start.request_id is None else _request(services, workflow, run, start)
        if first := self._first_run(request):
            return first
        try:
            return self._start_new(workflow, run, start, request)
        except GraphXError:
            # The same request may have been stored meanwhile, and have taken the branch.
            if first := self._first_run(request):
                return first
            raise

    def has_started(self, run: str) -> bool:
        """Whether this client stored the run, and not an earlier request. Ask before `follow` or `detach`."""
        return run in self._started

    def _first_run(self, request: _Request | None) -> str | None:
        if request is None:
            return None
        with self._services.store.read() as reader:
            return request.first_run(reader)

    def _start_new(self, workflow: Workflow, run: Run, start: Start, request: _Request | None) -> str:
        services = self._services
        if start.branch is None:
            self._require_providers(workflow, run)
            return self._store(workflow, run, request)
        branch = branching.plan_branch(services, workflow, run, start.branch)
        workflow = _for_branch(workflow, run, branch)
        self._require_providers(workflow, run)
        branching.check_out(services, workflow, run, branch)
        try:
            return self._store(workflow, run, request)
        finally:
            if run.id not in self._started:
                remove_if_merged(services, run.state.site)
                services.hosts.forget(run.id)

    def rerun(self, rerun: Rerun, edited: Runnable | None = None) -> str:
        """As `start`. An `edited` workflow takes the place of the old run's frozen copy."""
        # It would carry a person's approvals into a new run.
        self.require_person("rerun")
        prepared = _prepare(self._services, rerun, edited)

        def refuse_repeats(reader: Reader) -> None:
            if external := _count_externals(reader, rerun, prepared):
                names = ", ".join(external[:5])
                why = "which has had its effect, or may yet in a rerun that is still open"
                cause = f"this would repeat {names}, {why}"
                raise GraphXError("repeats_external", cause, "pass --repeat-external if you mean that")

        def newest(reader: Reader) -> list[str]:
            return [each.id for each in reader.runs(prepared.old.state.site.place.origin, 1)]

        def admit(reader: Reader) -> None:
            # Counting reads whole runs, so other writers wait for it only if a relative may just have begun.
            if newest(reader) != counted_to:
                refuse_repeats(reader)
            exposure.inherit(self._services, prepared.old.id, prepared.run.id)

        with self._services.store.read() as reader:
            refuse_repeats(reader)
            counted_to = newest(reader)
        self._require_providers(prepared.workflow, prepared.run)
        if branch := (site := prepared.run.state.site).destination:
            site.destination = branching.with_remote(self._services, prepared.run, branch)
        if (site := prepared.run.state.site).destination and (copy := projects_copy(prepared.workflow)):
            self._services.workspaces.copy_into_branch(site.place, copy)
        try:
            artifacts.hand_on(self._services, prepared.old, prepared.run, prepared.plan.earlier)
            return self._store(prepared.workflow, prepared.run, None, prepared.plan.earlier, admit)
        finally:
            if prepared.run.id not in self._started:
                self._services.hosts.forget(prepared.run.id)

    def plan_rerun(self, rerun: Rerun, edited: Runnable | None = None) -> RerunPlan:
        prepared = _prepare(self._services, rerun, edited)
        with self._services.store.read() as reader:
            external = _count_externals(reader, rerun, prepared)
        plan = prepared.plan
        return RerunPlan(prepared.old.id, plan.kept, plan.redone, external, plan.refreshed)

    def _require_providers(self, workflow: Workflow, run: Run) -> None:
        from graphx.application.host import providers_of

        executors = self._services.executors(run.id, workflow)
        by_controller = {DEFAULT_PROVIDER} if run.dispatch == "controller" else set[str]()
        for name in sorted(providers_of(workflow) - by_controller):
            executors.get(name).check()

    def _store(
        self,
        workflow: Workflow,
        run: Run,
        request: _Request | None = None,
        earlier_results: dict[str, Earlier] | None = None,
        check: Callable[[Reader], None] = lambda _: None,
    ) -> str:
        """`check` may refuse the run, in the transaction that would store it."""
        place, stored = run.state.site.place, run.id

        def is_repeat(writer: Writer) -> bool:
            nonlocal stored
            self._refuse_own_workspace(writer, place.root)
            check(writer)
            for last in writer.runs(place.origin, 1):
                run.state.report_names = last.state.report_names
            if request and (stored := request.first_run(writer) or run.id) == run.id:
                writer.remember_request(*request, run.id)
            return stored != run.id

        committer = self._committer(run.id)
        committer.create(workflow, run, earlier_results, is_repeat)
        if stored == run.id:
            self._started[run.id] = committer
        return stored


def _request(services: Services, workflow: Workflow, run: Run, start: Start) -> _Request:
    from graphx.application.sealing import Sealer

    assert start.request_id is not None
    inputs, state = run.inputs, run.state
    if workflow.secrets:
        inputs = Sealer(Secrets.of(services, workflow, run), workflow).json(inputs)
    # A file is known by its path, so that editing it does not turn a repeat into a conflict.
    payload = (run.source or run.digest, inputs, state.site.place.root, state.subdirectory, run.dispatch)
    encoded = msgspec.json.encode((*payload, start.branch) if start.branch else payload, order="sorted")
    return _Request(start.request_id, hashlib.sha256(encoded).hexdigest())


def _in_project(runnable: Runnable, project: Project | None, *, on_branch: bool) -> Runnable:
    return _Frozen(
        with_project(runnable.workflow, project, on_branch=on_branch), runnable.base, runnable.source
    )


def _for_branch(workflow: Workflow, run: Run, branch: Branch) -> Workflow:
    workflow = with_closing_nodes(workflow, branch)
    run.digest = digest(workflow)
    return workflow


def _new_run(services: Services, runnable: Runnable, start: Start, rerun_of: str | None = None) -> Run:
    """A run that has been checked and not stored."""
    from graphx.application.host import providers_of
    from graphx.core.engine import steps

    workflow, directory = runnable.workflow, os.path.realpath(start.directory)
    with Secrets(workflow.secrets, services.environment).masking_errors():
        given = project_inputs(workflow.project, workflow.graph.fields) | start.inputs
        inputs = check_fields(workflow.graph.fields, given, "the inputs", code="invalid_input")
    root = services.workspaces.locate(directory)
    if overlap(root, services.home) and len(root) <= len(services.home):
        message = (
            f"the workspace {root} holds GraphX's own store, {services.home}; run it in a project's folder"
        )
        raise GraphXError("invalid_workspace", f"{message}, or set GRAPHX_HOME to a folder outside")
    subdirectory = "" if directory == root else os.path.relpath(directory, root)
    site = Site(Place(root, root, workflow.ignore))
    state = RunState(site, subdirectory, runnable.base, embedded=start.embedded, rerun_of=rerun_of)
    if start.own_models is not None and "llm" in providers_of(workflow):
        state.embedded, state.own_models = True, start.own_models
    created_at = timestamp(time.time())
    run = Run(
        os.urandom(6).hex(),
        workflow.name,
        digest(workflow),
        runnable.source,
        inputs,
        start.dispatch,
        state,
        created_at,
    )
    state.artifacts = services.hosts.artifacts(run.id)
    steps.configure(workflow, run)
    return run


def _count_externals(reader: Reader, rerun: Rerun, prepared: _Prepared) -> list[str]:
    """Tell the new run which external nodes any of its relatives began. Returns those that it would repeat."""
    state, externals = prepared.run.state, set(_externals(prepared.workflow.graph, ""))
    acted, kept = set(prepared.old.state.acted), prepared.plan.earlier
    open_to_others: set[str] = set()
    for relative in _relatives(reader, prepared.old, state) if externals else ():
        acted.update(
            relative.state.acted, (each.path for each in reader.instances(relative.id) if each.state.acted)
        )
        if relative.status not in RUN_ENDED:
            open_to_others = externals - {without_indices(path) for path in kept}
    state.acted = tuple(sorted(acted))
    state.may_repeat = state.acted if rerun.repeat_external else rerun.start_from
    repeated = {path for path in acted if without_indices(path) in externals and path not in kept}
    return [] if rerun.repeat_external else sorted((repeated | open_to_others) - set(rerun.start_from))


def _relatives(reader: Reader, old: Run, new: RunState) -> list[Run]:
    """The first run and all its reruns, through any chain."""
    runs = reader.runs(old.state.site.place.origin, sys.maxsize)
    first: dict[str, str] = {}
    for run in reversed(runs):
        parent = run.state.rerun_of
        first[run.id] = run.state.first_run or (first.get(parent, parent) if parent else run.id)
    new.first_run = first[old.id]
    return [run for run in runs if first[run.id] == new.first_run]


def _externals(graph: Graph, prefix: str) -> Iterator[str]:
    for node in graph.nodes:
        if node.side_effect == "external" and not node.closing:
            yield prefix + node.id
        if node.body:
            yield from _externals(node.body, f"{prefix}{node.id}/")


def _prepare(services: Services, rerun: Rerun, edited: Runnable | None) -> _Prepared:
    from graphx.core.engine import reuse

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

    runnable = edited or _Frozen(old.workflow, state.base, run.source)
    workspace, project = _Workspace(services, old), services.project(state.directory())
    # The settings may be what the old run failed for. But its own agent must not choose the tests.
    if project != old.workflow.project and not state.site.destination and workspace.run_edited(CONFIG):
        project = old.workflow.project
    runnable = _in_project(runnable, project, on_branch=bool(state.site.destination))
    workflow, base = runnable.workflow, runnable.base
    Secrets(workflow.secrets, services.environment).require_for(rerun.inputs, "the inputs")
    declared = {field.name for field in workflow.graph.fields}
    inputs = {name: value for name, value in run.inputs.items() if name in declared}
    for name, value in project_inputs(old.workflow.project, old.workflow.graph.fields).items():
        if inputs.get(name) == value and project_inputs(workflow.project, workflow.graph.fields):
            del inputs[name]
    inputs |= rerun.inputs
    executors = services.executors(run.id, workflow)
    again = _new_run(services, runnable, Start(inputs, state.directory()), run.id)
    branching.hand_on(services, run, again, rerun.branch)
    if branch := again.state.site.destination:
        workflow = _for_branch(workflow, again, branch)
    new = Stored(workflow, again)
    if edited is None:
        _refuse_forbidden_edits(old, rerun, workspace)

    def plan_from(old: Stored, also: Collection[str]) -> "Reuse":
        functions = partial(executors.function, base=base)
        return reuse.plan(old, new, functions, (*rerun.start_from, *also), workspace)

    plan = artifacts.plan_rerun(services, old, again, plan_from)

    # The new run goes on from what the old one last saw, so that a change since then is an outside change.
    site, was = new.run.state.site, state.site
    site.place = replace(site.place, reports=was.place.reports)
    site.latest, site.outside, site.edits = was.latest, was.outside, was.edits
    site.base = site.base or workspace.base()
    if any(map(checkout_of, plan.earlier.values())):
        site.branch = was.branch
    new.run.state.refreshed, new.run.state.first_run = tuple(plan.refreshed), state.first_run
    return _Prepared(run, workflow, new.run, plan)


def _with_true_text(services: Services, old: Stored, rerun: Rerun, workflow: Workflow) -> Stored:
    """A result that holds an earlier value of a secret is no result, so its node runs again."""
    if not old.workflow.secrets or old.run.status not in RUN_ENDED:
        return old
    from graphx.application.sealing import Sealer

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


def _refuse_forbidden_edits(old: Stored, rerun: Rerun, workspace: "_Workspace") -> None:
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

    def run_edited(self, ending: str) -> bool:
        changes = (self._workspaces.changed(self._site.place, each.before, each.after) for each in self._edits)
        return any(path.endswith(ending) for paths in changes for path in paths)

    def has_edit(self, result: Instance) -> bool:
        return result.state.edit is None or result.state.acted or self._has(result.state.edit)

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
