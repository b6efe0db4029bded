"""Creating a run. Everything that can be refused is refused before anything is stored."""

import hashlib
from collections.abc import Callable
from heapq import nlargest
from typing import NamedTuple

import msgspec

from graphx.application import branching
from graphx.application.client.base import Verbs
from graphx.application.lookup import find_run
from graphx.application.new_runs import Runnable, for_branch, in_project, new_run
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.application.store import Reader, Writer
from graphx.application.worktrees import remove_if_merged
from graphx.core.engine.records import Earlier, Run
from graphx.core.ir import Workflow, walk
from graphx.core.kinds import KINDS
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import MB
from graphx.protocol.providers import DEFAULT_PROVIDER
from graphx.protocol.requests import Start
lazy from graphx.application.rerun_plans import family_of
lazy from graphx.application.sealing import Sealer
lazy from graphx.core.needs import needed_executors

_NAMED_FILES = 5


class _Request(NamedTuple):
    key: str
    fingerprint: str

    def latest_run(self, reader: Reader) -> str | None:
        """The run that an earlier request with this key started, or the latest rerun of that."""
        if not (earlier := reader.request(self.key)):
            return None
        fingerprint, first = earlier
        if fingerprint != self.fingerprint:
            cause = f"request {self.key!r} started run {first} with other arguments"
            raise GraphXError("request_conflict", cause, "use a new request id")
        _, relatives = family_of(reader, find_run(reader, first))
        return relatives[0].id


class Starting(Verbs):
    def start(self, runnable: Runnable, start: Start) -> str:
        """Store a new run, and return its id. It has no host yet: call `follow` or `detach` next."""
        Secrets(runnable.workflow.secrets, self._services.environment).require_for(start.inputs, "the inputs")
        services = self._services
        runnable = in_project(runnable, services.project(start.directory), on_branch=start.branch is not None)
        workflow = runnable.workflow
        run = new_run(services, runnable, start)
        request = None if start.request_id is None else _request(services, workflow, run, start)
        if earlier := self._earlier_run(request):
            return earlier
        try:
            return self._start_new(workflow, run, start, request)
        except GraphXError:
            # The same request may have been stored meanwhile, and have taken the branch.
            if earlier := self._earlier_run(request):
                return earlier
            raise

    def has_started(self, run: str) -> bool:
        """Whether this client stored the run, and not an earlier request. Ask before `follow` or `detach`."""
        return run in self._started

    def _earlier_run(self, request: _Request | None) -> str | None:
        if request is None:
            return None
        with self._services.store.read() as reader:
            return request.latest_run(reader)

    def _start_new(self, workflow: Workflow, run: Run, start: Start, request: _Request | None) -> str:
        services = self._services
        self._require_settings()
        run.state.large_files = _large_files(services, workflow, run)
        if start.branch is None:
            self._require_providers(workflow, run)
            return self._store(workflow, run, request)
        branch = branching.plan_branch(services, workflow, run, start.branch)
        workflow = for_branch(workflow, run, branch)
        self._require_providers(workflow, run)
        with services.hosts.starting(run.id):
            branching.check_out(services, workflow, run, branch)
            try:
                return self._store(workflow, run, request)
            finally:
                if run.id not in self._started:
                    remove_if_merged(services, run.state.site)
                    services.hosts.forget(run.id)

    def _require_settings(self) -> None:
        if slip := self._services.settings_slip():
            raise slip

    def _require_providers(self, workflow: Workflow, run: Run) -> None:
        executors = self._services.executors(run.id, workflow)
        by_controller = {DEFAULT_PROVIDER} if run.dispatch == "controller" else set[str]()
        for name in sorted({*needed_executors(workflow.graph, run.inputs)} - by_controller):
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
            if branch := run.state.site.destination:
                branching.require_unclaimed(writer, place, branch.name)
            for last in writer.runs(place.origin, 1):
                run.state.report_names = last.state.report_names
            if request and (stored := request.latest_run(writer) or run.id) == run.id:
                writer.remember_request(*request, run.id)
            return stored != run.id

        committer = self._committer(run.id)
        committer.create(workflow, run, earlier_results, is_repeat)
        if stored == run.id:
            self._started[run.id] = committer
        return stored


def _large_files(services: Services, workflow: Workflow, run: Run) -> tuple[str, ...]:
    working = (node for node in walk(workflow.graph) if KINDS[node.kind].executes)
    if not any(KINDS[node.kind].uses_workspace(node.side_effect) for node in working):
        return ()
    try:
        sizes = services.workspaces.large_files(run.state.site.place)
    except GraphXError:
        # The first node that needs the files says so.
        return ()
    return tuple(
        f"{path} ({sizes[path] // MB:,} MB)" for path in nlargest(_NAMED_FILES, sizes, sizes.__getitem__)
    )


def _request(services: Services, workflow: Workflow, run: Run, start: Start) -> _Request:
    assert start.request_id is not None
    inputs, state = run.inputs, run.state
    if workflow.secrets:
        inputs = Sealer(Secrets.of(services, workflow, run), workflow).json(inputs)
    # A file is known by its path, so that editing it does not turn a repeat into a conflict.
    payload = (run.source or run.digest, inputs, state.site.place.root, state.subdirectory, run.dispatch)
    encoded = msgspec.json.encode((*payload, start.branch) if start.branch else payload, order="sorted")
    return _Request(start.request_id, hashlib.sha256(encoded).hexdigest())
