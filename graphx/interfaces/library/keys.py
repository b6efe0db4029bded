"""The keys of a workflow file as typed keyword arguments: in snake case, with `_` after a Python keyword."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, NotRequired, Protocol, TypedDict

from graphx.interfaces.library.fields import Fields
from graphx.protocol.providers import ProviderName
from graphx.protocol.values import SideEffect

type Duration = float | timedelta | str
# Wherever `str` stands beside another type, it is a template that gives that type.
type Values = Mapping[str, Any] | str
type Texts = Sequence[str] | str


class Block(Protocol):
    @property
    def id(self) -> str: ...


type Node = str | Block


@dataclass(frozen=True)
class Router:
    """A function from a machine's state to one of `to`: ids of its nodes, or `end`."""

    route: Callable[[Any], str] | str
    to: Sequence[Node]


class Route(TypedDict):
    to: Node
    when: NotRequired[str]


class Retry(TypedDict, total=False):
    max_attempts: int | str
    delay: Duration
    factor: float | str
    max_delay: Duration
    jitter: float | str
    on: Texts
    restore: bool | str


class Ask(TypedDict):
    timeout: Duration
    on_timeout: NotRequired[Literal["continue", "fail"] | str]


class Budget(TypedDict, total=False):
    tokens: int | str
    usd: float | str
    time: Duration


class AnyNode(TypedDict, total=False):
    description: str
    on_failure: Literal["stop", "continue"]


class NodeKeys(AnyNode, total=False):
    # Outside a machine.
    needs: Sequence[Node] | Node
    after: Sequence[Node] | Node
    always: Sequence[Node] | Node
    when: str | bool
    # Inside one. A bare function is a router whose return annotation is a `Literal` of its destinations.
    next: Node | Sequence[Route] | Router | Callable[[Any], str]
    patch: Mapping[str, Any]


class Attempts(TypedDict, total=False):
    timeout: Duration
    retry: Retry | str


class StepKeys(AnyNode, Attempts, total=False):
    with_: Mapping[str, Any]
    side_effect: SideEffect


class AgentSet(Attempts, total=False):
    prompt: str
    prompt_file: str
    output: Fields
    side_effect: SideEffect
    provider: ProviderName | str
    command: Texts
    model: str
    effort: str
    files: Texts
    env: Values
    network: bool | str
    ask: bool | Ask | str
    protect: Texts
    options: Values
    idle_timeout: Duration


class AgentKeys(NodeKeys, AgentSet, total=False):
    agent: str
    continue_from: str


class ProcessKeys(NodeKeys, Attempts, total=False):
    env: Values
    stdin: str
    cwd: str


class CommandKeys(ProcessKeys, total=False):
    idle_timeout: Duration
    output: Fields
    side_effect: SideEffect
    protect: Texts


class VerifierKeys(ProcessKeys, total=False):
    pass_exit_codes: Sequence[int] | str
    settles: str
    expires: bool


class ApprovalKeys(NodeKeys, total=False):
    prompt: str
    output: Fields
    expires: bool
    timeout: Duration
    on_timeout: Literal["reject", "fail"] | str


class TerminalKeys(NodeKeys, total=False):
    output: Values


class FunctionKeys(NodeKeys, Attempts, total=False):
    with_: Values
    output: Fields
    side_effect: SideEffect


class LlmKeys(NodeKeys, Attempts, total=False):
    system: str
    prompt: str
    messages: Sequence[Mapping[str, Any]] | str
    tools: Sequence[Mapping[str, Any]] | str
    output: Fields


class MergeKeys(NodeKeys, Attempts, total=False):
    commit: str
    on_conflict: Literal["fail", "markers"] | str
    hooks: bool | str


class LoopKeys(NodeKeys, total=False):
    until: str
    patience: int | str


class MapKeys(NodeKeys, total=False):
    as_: str
    max_parallel: int | str
    sequential: bool | str


class WorktreeKeys(NodeKeys, total=False):
    setup: Sequence[str] | str
    copy: Texts
    as_before: Texts


class SubWorkflowKeys(NodeKeys, total=False):
    with_: Values


class MachineKeys(SubWorkflowKeys, total=False):
    start: Node


class WorkspaceKeys(TypedDict, total=False):
    ignore: Sequence[str]


class WorkflowKeys(TypedDict, total=False):
    description: str
    inputs: Fields
    max_parallel: int | str
    agents: Mapping[str, AgentSet]
    workspace: WorkspaceKeys
    secrets: Sequence[str]
    budget: Budget | str
