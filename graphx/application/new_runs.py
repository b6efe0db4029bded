"""Making the record of a new run from a workflow, its project's settings and its inputs."""

import os
import time
from typing import NamedTuple, Protocol

from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.core.closing import with_closing_nodes
from graphx.core.engine.changes import timestamp
from graphx.core.engine.leases import overlap
from graphx.core.engine.records import Run, RunState
from graphx.core.engine.site import Site
from graphx.core.fields import check_fields
from graphx.core.ir import Workflow, digest
from graphx.core.project import project_inputs, with_project
from graphx.protocol.branches import Branch
from graphx.protocol.errors import GraphXError
from graphx.protocol.paths import true_path
from graphx.protocol.project import Project
from graphx.protocol.requests import Start
from graphx.protocol.workspace import Place
lazy from graphx.application.host import providers_of
lazy from graphx.core.engine import steps


class Runnable(Protocol):
    """A workflow, the folder that its `call`s are relative to, and its file if it has one."""

    @property
    def workflow(self) -> Workflow: ...
    @property
    def base(self) -> str: ...
    @property
    def source(self) -> str | None: ...


class Frozen(NamedTuple):
    workflow: Workflow
    base: str
    source: str | None


def in_project(runnable: Runnable, project: Project | None, *, on_branch: bool) -> Runnable:
    return Frozen(with_project(runnable.workflow, project, on_branch=on_branch), runnable.base, runnable.source)


def for_branch(workflow: Workflow, run: Run, branch: Branch) -> Workflow:
    workflow = with_closing_nodes(workflow, branch)
    run.digest = digest(workflow)
    return workflow


def new_run(services: Services, runnable: Runnable, start: Start, rerun_of: str | None = None) -> Run:
    """A run that has been checked and not stored."""
    workflow, directory = runnable.workflow, true_path(start.directory)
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
