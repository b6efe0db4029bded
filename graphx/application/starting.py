"""Creating a run. Everything that can be refused is refused before anything is stored."""

import hashlib
import os
import time
from collections.abc import Callable

import msgspec

from graphx.application.callers import PERSON, Caller, refuse_own_workspace
from graphx.application.committer import Committer
from graphx.application.host import providers_of
from graphx.application.sealing import Sealer
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.application.store import Reader, Writer
from graphx.core.engine import steps
from graphx.core.engine.leases import overlap
from graphx.core.engine.recording import timestamp
from graphx.core.engine.records import Earlier, Run, RunMemo, Site
from graphx.core.fields import check_fields
from graphx.core.ir import Workflow, digest
from graphx.protocol.errors import GraphXError
from graphx.protocol.providers import DEFAULT_PROVIDER
from graphx.protocol.values import Dispatch, JsonObject, Record
from graphx.protocol.workspace import Place


class Start(Record, frozen=True):
    workflow: Workflow
    inputs: JsonObject
    # Where the run is started, and the folder that `call` is relative to.
    directory: str
    base: str
    source: str | None = None
    dispatch: Dispatch = "host"
    # The workflow calls Python objects that only the calling program has.
    embedded: bool = False
    rerun_of: str | None = None
    own_models: tuple[str, ...] | None = None


class Started(Record, frozen=True):
    """A run with no host yet. `committer` spares a host in this process from loading it again."""

    run: str
    committer: Committer | None


def new_run(services: Services, start: Start) -> Run:
    """A run that has been checked and not stored."""
    workflow, directory = start.workflow, os.path.realpath(start.directory)
    with Secrets(workflow.secrets, services.environment).masking_errors():
        inputs = check_fields(workflow.graph.fields, start.inputs, "the inputs", code="invalid_input")
    root = services.workspaces.locate(directory)
    if overlap(root, services.home) and len(root) <= len(services.home):
        message = (
            f"the workspace {root} holds GraphX's own store, {services.home}; run it in a project's folder"
        )
        raise GraphXError("invalid_workspace", f"{message}, or set GRAPHX_HOME to a folder outside")
    subdirectory = "" if directory == root else os.path.relpath(directory, root)
    site = Site(Place(root, root, workflow.ignore))
    memo = RunMemo(site, subdirectory, start.base, embedded=start.embedded, rerun_of=start.rerun_of)
    memo.own_models = start.own_models
    created_at = timestamp(time.time())
    run = Run(
        os.urandom(6).hex(),
        workflow.name,
        digest(workflow),
        start.source,
        inputs,
        start.dispatch,
        memo,
        created_at,
    )
    steps.configure(workflow, run)
    return run


def start_run(
    services: Services, start: Start, *, caller: Caller = PERSON, request_id: str | None = None
) -> Started:
    """Store a new run. A repeated `request_id` gives the first one's run."""
    Secrets(start.workflow.secrets, services.environment).require_for(start.inputs, "the inputs")
    return store_run(services, start, new_run(services, start), caller, request_id)


def store_run(
    services: Services,
    start: Start,
    run: Run,
    caller: Caller,
    request_id: str | None = None,
    earlier_results: dict[str, Earlier] | None = None,
    check: Callable[[Reader], None] = lambda _: None,
) -> Started:
    """`check` may refuse the run, in the transaction that would store it."""
    workspace, executors = run.memo.site.place.root, services.executors(run.id)
    by_controller = {DEFAULT_PROVIDER} if start.dispatch == "controller" else set[str]()
    for name in sorted(providers_of(start.workflow) - by_controller):
        executors.get(name).check()
    earlier: list[str] = []

    def is_repeat(writer: Writer) -> bool:
        refuse_own_workspace(services, writer, caller, workspace)
        check(writer)
        for last in writer.runs(workspace, 1):
            run.memo.report_names = last.memo.report_names
        if request_id is None:
            return False
        inputs = run.inputs
        if start.workflow.secrets:
            inputs = Sealer(Secrets.of(services, start.workflow, run), start.workflow).json(inputs)
        # A file is known by its path, so that editing it does not turn a repeat into a conflict.
        payload = (run.source or run.digest, inputs, workspace, run.memo.subdirectory, run.dispatch)
        fingerprint = hashlib.sha256(msgspec.json.encode(payload, order="sorted")).hexdigest()
        first = writer.request(request_id)
        if first is None:
            writer.remember_request(request_id, fingerprint, run.id)
            return False
        if first[0] != fingerprint:
            message = f"request {request_id!r} started run {first[1]} with other arguments; use a new requestId"
            raise GraphXError("request_conflict", message)
        earlier.append(first[1])
        return True

    committer = Committer(services, run.id)
    committer.create(start.workflow, run, earlier_results, is_repeat)
    return Started(earlier[0], None) if earlier else Started(run.id, committer)
