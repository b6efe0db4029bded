"""What GraphX says about runs, through every interface."""

from msgspec import UNSET, UnsetType

from graphx.protocol.branches import BranchReport
from graphx.protocol.put_aside import PutAside
from graphx.protocol.spending import Budget
from graphx.protocol.statuses import AttemptStatus, AttentionKind, NodeStatus, RunStatus
from graphx.protocol.talk import Question, Said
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
    # An agent's question, and its number among that node's questions.
    question: Question | None = None
    question_number: int | None = None
    # When the time for an answer runs out.
    deadline: str | None = None
    # What an approval offers for each field whose `enum` is a template.
    choices: JsonObject | None = None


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
    # Only of an agent whose `provider` is a template.
    provider: str | UnsetType = UNSET


class BudgetReport(Record, frozen=True):
    """The run's own totals, with `time` in seconds."""

    tokens: int | None
    usd: float | None
    time: float | None
    time_spent: float
    # Each budget that was passed, a sub-workflow's too, and what one in dollars could not count.
    remarks: tuple[str, ...]
    # New totals for the parts that are spent.
    suggested: Budget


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
    branch: BranchReport | None
    # The folder of its artifacts, unless that is empty.
    artifacts: str | None
    # How many nodes have each status.
    progress: dict[str, int]
    # Worktrees that outlived the run because they may hold work that is nowhere else, by node.
    worktrees: dict[str, str]
    # Files that the run saved when it took them away, each with the command that brings them back.
    put_aside: tuple[PutAside, ...]
    # Each check that said no, was switched off, or passed with something to remark, by path.
    checks: dict[str, str]
    # Whether earlier ones were left out, as they may be from a report that does not list every node.
    more_checks: bool
    budget: BudgetReport | None
    # For how many seconds each agent that is unusually quiet has given no sign of life, by path.
    silent: dict[str, float]
    nodes: dict[str, NodeReport]
    # Guidance that is not known to have reached its agent, by path. A turn says what it heard when it ends.
    unheard: dict[str, tuple[str, ...]] = {}


class RunDetails(RunSummary, frozen=True):
    """What is known of a run without reading any of its nodes."""

    digest: str
    # Where it was started.
    directory: str
    branch: BranchReport | None
    output: Json
    error: Failure | None
    # Nothing is in flight and nothing will be, until a person acts.
    idle: bool
    # What the run as a whole needs from a person, such as more budget.
    needs: AttentionKind | None
    cancelling: bool
    # Built from Python objects. Only its own program can host it, unless it is being cancelled.
    embedded: bool
    can_detach: bool
    # As given in `Start`.
    own_models: tuple[str, ...] | None
    # The `seq` of its latest event.
    last_event: int
    large_files: tuple[str, ...] = ()


class NodeOutline(Record, frozen=True):
    report: NodeReport
    # Its own, or those of all nodes within it.
    usage: Usage
    # It has ended, and does not change again without an event that names it or a node within it.
    at_rest: bool
    # A block: the numbers of the rounds, items or steps that were read, and how many others have each state.
    scopes: tuple[int, ...]
    omitted: dict[str, int]


class Outline(Record, frozen=True):
    """What it takes to draw a run as a tree. Its report lists the same `nodes`."""

    report: Report
    inputs: JsonObject
    nodes: dict[str, NodeOutline]


class NodeDetails(Record, frozen=True):
    report: NodeReport
    # An approval's question, and the note of its last answer.
    prompt: str
    note: str
    # What an agent has been told.
    said: tuple[Said, ...]
    # The run that holds the lease for which it waits.
    lease_holder: str | None
    # In a rerun: the run that its result was kept from.
    kept_from: str | None


class HeldLease(Record, frozen=True):
    workspace: str
    run: str
    path: str


class LogPage(Record, frozen=True):
    text: str
    # Where the next page starts, and whether the attempt may still write more.
    offset: int
    attempt: int
    live: bool


class RerunPlan(Record, frozen=True):
    rerun_of: str
    kept: list[str]
    redone: dict[str, str]
    # Nodes with an external effect that would run a second time, and that nobody asked for.
    external: list[str]
    # Those of `redone` that read the files again. What follows them is kept only if its keys stay the same.
    refreshed: list[str]


class Tidied(Record, frozen=True):
    removed: list[str]
    # Old runs that stay, with the worktrees that keep them.
    kept: dict[str, list[str]]
    snapshot_bytes: int
    # Why each of those worktrees cannot go.
    reasons: dict[str, str]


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


class AttemptResult(Record, frozen=True):
    """An attempt's own, whatever later ones said. A check that said no has still `succeeded`."""

    passed: bool | None
    value: JsonObject | None


class Ticket(Record, frozen=True):
    """A task for a controller to create."""

    ticket: str
    title: str
    prompt: str


class ControllerWork(Record, frozen=True):
    run: str
    tickets: tuple[Ticket, ...]
    # New tickets for which there was no room.
    more_tickets: int
    # Bound tasks whose end the controller has yet to report, and whether each has submitted.
    threads: dict[str, bool]


class Contract(Record, frozen=True):
    """What a task that has bound a ticket is to do."""

    prompt: str
    output_schema: JsonObject | None
    workspace: str
    directory: str
    side_effect: str
