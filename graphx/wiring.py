"""Puts the adapters behind the ports. Each executor is imported only by a run that uses it."""

import os
import sys
from collections.abc import Callable, Mapping
from contextvars import Context
from importlib import import_module
from typing import Any
lazy import logging

lazy from anyio.from_thread import BlockingPortal

from graphx.adapters.files.project import read_project
from graphx.adapters.files.settings import Notify, Settings, home_folder, read_settings
from graphx.adapters.host.aides import FileAides
from graphx.adapters.host.logs import FileLogs
from graphx.adapters.host.presence import FileHosts
from graphx.adapters.host.workspace.executor import WorkspaceExecutor
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.store import locks
from graphx.adapters.store.machine import network_kind as network_kind
from graphx.adapters.store.store import SqliteStore
from graphx.application.client import Client
from graphx.application.services import Services, Tracer
from graphx.core.ir import Workflow, walk
from graphx.core.kinds import KINDS
from graphx.protocol.artifacts import Artifacts
from graphx.protocol.branches import Publisher
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Executor
from graphx.protocol.limits import SERVER_LOCK_SECONDS
from graphx.protocol.providers import provider_named
from graphx.protocol.spending import Prices
from graphx.protocol.values import Json, Record
lazy from graphx.adapters.host.artifacts import FileArtifacts
lazy from graphx.adapters.host.commands import CommandExecutor
lazy from graphx.adapters.host.functions import FunctionExecutor
lazy from graphx.adapters.host.llm import LlmExecutor
lazy from graphx.adapters.host.notifying import FileNotifier
lazy from graphx.adapters.host.pointed import PointedExecutor
lazy from graphx.adapters.host.publishing.publisher import GitPublisher
lazy from graphx.adapters.host.publishing.steps import PullRequestExecution, PushExecution
lazy from graphx.adapters.host.workspace.batch_staging import BatchStageExecution
lazy from graphx.adapters.host.workspace.branch_landing import LandExecution
lazy from graphx.adapters.host.workspace.branch_staging import BranchStageExecution
lazy from graphx.adapters.host.workspace.merges import MergeExecution
lazy from graphx.adapters.host.workspace.notary import GitNotary
lazy from graphx.adapters.host.workspace.staging import StageExecution
lazy from graphx.adapters.host.workspace.worktrees import CheckoutExecution
lazy from graphx.adapters.prices import ListPrices
lazy from graphx.protocol.notices import Notifier
lazy from graphx.protocol.receipts import Notary

# -P keeps the user's directory off the import path.
_HOST_COMMAND = (sys.executable, "-P", "-m", "graphx.interfaces.detached_host")
_AIDE_COMMAND = (sys.executable, "-P", "-m", "graphx.interfaces.detached_aide")

# For the main thread of an interface that opens its clients on other threads.
ctrl_z_deferred = locks.ctrl_z_deferred


class Embedding(Record, frozen=True):
    """What a program that hosts a run lends to it."""

    callables: Mapping[str, Callable[..., Any]] = {}
    models: Any = None
    portal: "BlockingPortal | None" = None  # noqa: UP037 - unquoted, the record would load anyio
    variables: Context | None = None


def open_client(
    home: str | None = None, embedding: Embedding | None = None, *, serving: bool = False, warns: bool = True
) -> Client:
    """Nothing is created on disk until it is needed.

    A client that is `serving` has no terminal on which to say that it waits for another process. So after
    a while its call fails, with an error that names that process.

    A slip in the user's settings refuses only new runs. A client that `warns` logs it.
    """
    services = open_services(home, embedding, SERVER_LOCK_SECONDS if serving else None)
    if warns and (slip := services.settings_slip()):
        logging.getLogger("graphx").warning("graphx: going on without some settings. %s", slip.message)
    return Client(services)


def open_services(
    home: str | None = None, embedding: Embedding | None = None, patience: float | None = None
) -> Services:
    home = home_folder(home)
    hosts, workspaces = FileHosts(home, _HOST_COMMAND), GitWorkspaces(f"{home}/snapshots")
    settings = read_settings(home)
    return Services(
        home=home,
        store=SqliteStore(home, patience),
        hosts=hosts,
        aides=FileAides(home, _AIDE_COMMAND),
        logs=FileLogs(),
        workspaces=workspaces,
        executors=lambda run, workflow: _Executors(
            hosts.files(run), workflow, workspaces, embedding or Embedding()
        ),
        artifacts=_artifacts,
        environment=os.environ,
        max_agents=settings.max_agents,
        notary=lambda: _notary(workspaces),
        publisher=_publisher,
        notifier=lambda: _notifier(home, settings.notify),
        prices=lambda: _prices(settings),
        settings_slip=lambda: read_settings(home).slip,
        tracer=_tracer,
        project=read_project,
    )


def resolve_function(call: str, base: str) -> Callable[..., Json]:
    """A router or a reducer, called as a host would call it."""
    return FunctionExecutor(in_worktrees=False).by_position(call, base)


def wants_tracing(environment: Mapping[str, str]) -> bool:
    endpoint = environment.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or environment.get(
        "OTEL_EXPORTER_OTLP_ENDPOINT"
    )
    disabled = environment.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    exporters = environment.get("OTEL_TRACES_EXPORTER", "").lower().replace(",", " ").split() or ["otlp"]
    return bool(endpoint) and not disabled and not {"otlp", "otlp_proto_http"}.isdisjoint(exporters)


def open_tracer() -> Tracer:
    try:
        from graphx.adapters.telemetry import Telemetry
    except ImportError:
        cause = "an OTLP endpoint is set, and the SDK is missing"
        raise GraphXError("missing_extra", cause, "install GraphX's `otel` extra") from None
    return Telemetry()


def _notary(workspaces: GitWorkspaces) -> Notary:
    return GitNotary(workspaces)


def _notifier(home: str, notify: Notify) -> Notifier | None:
    if not (notify.command or notify.urls):
        return None
    return FileNotifier(home, notify.command, notify.urls, notify.timeout)


def _prices(settings: Settings) -> Prices:
    return ListPrices(settings.prices, only_own=settings.may_lack_prices)


def _publisher() -> Publisher:
    return GitPublisher()


def _artifacts(folder: str) -> Artifacts:
    return FileArtifacts(folder)


def _tracer() -> Tracer | None:
    if not wants_tracing(os.environ):
        return None
    try:
        return open_tracer()
    except GraphXError:
        # The variables may be meant for other programs. `graphx doctor` says what is wrong.
        return None


def _has_function_in_worktree(workflow: Workflow) -> bool:
    bodies = [node.body for node in walk(workflow.graph) if node.kind == "worktree" and node.body]
    if any(node.closing for node in workflow.graph.nodes):
        bodies = [workflow.graph]
    return any(KINDS[node.kind].calls_python for body in bodies for node in walk(body))


class _Executors:
    def __init__(
        self, folder: str, workflow: Workflow, workspaces: GitWorkspaces, embedding: Embedding
    ) -> None:
        self._workflow = workflow
        self._folder, self._workspaces, self._embedding = folder, workspaces, embedding
        self._made: dict[str, Executor] = {}
        self._functions: FunctionExecutor | None = None

    def get(self, name: str) -> Executor:
        if name not in self._made:
            self._made[name] = self._make(name)
        return self._made[name]

    def function(self, call: str, base: str) -> Callable[..., Json]:
        return self._function_executor().by_position(call, base)

    def _function_executor(self) -> FunctionExecutor:
        if self._functions is None:
            lent, in_worktrees = self._embedding, _has_function_in_worktree(self._workflow)
            self._functions = FunctionExecutor(
                lent.callables,
                lent.portal,
                self._workspaces,
                variables=lent.variables,
                in_worktrees=in_worktrees,
            )
        return self._functions

    def _make(self, name: str) -> Executor:
        match name:
            case "command":
                return PointedExecutor(CommandExecutor())
            case "function":
                return self._function_executor()
            case "llm":
                return LlmExecutor(self._embedding.models, self._embedding.portal, self._embedding.variables)
            case "checkout":
                return WorkspaceExecutor(CheckoutExecution, self._workspaces)
            case "stage":
                return WorkspaceExecutor(StageExecution, self._workspaces)
            case "stage_batch":
                return WorkspaceExecutor(BatchStageExecution, self._workspaces)
            case "stage_branch":
                return WorkspaceExecutor(BranchStageExecution, self._workspaces)
            case "land":
                return WorkspaceExecutor(LandExecution, self._workspaces)
            case "push":
                return WorkspaceExecutor(PushExecution, self._workspaces)
            case "pull_request":
                return WorkspaceExecutor(PullRequestExecution, self._workspaces)
            case "merge":
                return WorkspaceExecutor(MergeExecution, self._workspaces)
            case _:
                provider = provider_named(name)
                adapter = import_module(f"graphx.adapters.host.{provider.adapter}.executor")
                return adapter.create_executor(provider, self._folder)
