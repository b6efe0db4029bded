"""What GraphX says about runs, through every interface."""

from graphx.protocol.put_aside import PutAside
from graphx.protocol.statuses import AttemptStatus, AttentionKind, NodeStatus, RunStatus
from graphx.protocol.values import Failure, Json, JsonObject, Outcome, Record, Usage


class Attention(Record, frozen=True):
    """Something that a run needs from a person, with commands to paste."""

    kind: AttentionKind
    path: str | None
    message: str
    commands: tuple[str, ...]
    # What an answer or a resolution would be about. Sent back with it, they keep it from counting for another.
    tree: str | None = None
    attempt: str | None = None


class NodeReport(Record, frozen=True):
    type: str
    status: NodeStatus
    passed: bool | None
    attempts: int
    value: JsonObject | None
    error: Failure | None
    thread_id: str | None
    # Why it was skipped, or what it is waiting for.
    reason: str | None
    started_at: str | None
    ended_at: str | None


class RunSummary(Record, frozen=True):
    run: str
    workflow: str
    status: RunStatus
    outcome: Outcome | None
    host_alive: bool
    host_pid: int | None
    workspace: str
    usage: Usage
    created_at: str
    ended_at: str | None


class Report(RunSummary, frozen=True):
    output: Json
    error: Failure | None
    attention: tuple[Attention, ...]
    # How many nodes have each status.
    progress: dict[str, int]
    # Worktrees that outlived the run because they may hold work that is nowhere else, by node.
    worktrees: dict[str, str]
    # Files that the run saved when it took them away, each with the command that brings them back.
    put_aside: tuple[PutAside, ...]
    # Each check that said no, was switched off, or passed with something to remark, by path.
    checks: dict[str, str]
    nodes: dict[str, NodeReport]


class AttemptReport(Record, frozen=True):
    attempt: str
    path: str
    number: int
    status: AttemptStatus
    # The prompt or the command line.
    input: str | None
    thread_id: str | None
    error: Failure | None
    usage: Usage
    # Trees, for a node that is measured.
    before: str | None
    after: str | None
    started_at: str
    ended_at: str | None


class Ticket(Record, frozen=True):
    """A task for a controller to create."""

    ticket: str
    title: str
    prompt: str


class Contract(Record, frozen=True):
    """What a task that has bound a ticket is to do."""

    prompt: str
    output_schema: JsonObject | None
    workspace: str
    directory: str
    side_effect: str
