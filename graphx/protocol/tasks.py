"""What an executor is asked to do: a node's keys, fully rendered."""

import shlex

from graphx.protocol.branches import Branch, Work
from graphx.protocol.providers import DEFAULT_PROVIDER
from graphx.protocol.talk import Guidance
from graphx.protocol.values import JsonObject, Record, SideEffect
from graphx.protocol.workspace import Place, Revision

ARTIFACTS_VARIABLE = "GRAPHX_ARTIFACTS"


class CommandTask(Record, frozen=True, tag="command"):
    """A command or a verifier. `run` is argv, or a shell script if it is text."""

    run: tuple[str, ...] | str
    env: dict[str, str] = {}
    stdin: str | None = None
    cwd: str | None = None
    # False for a verifier, whose stdout and stderr only make up its log.
    wants_stdout: bool = True

    @property
    def command_line(self) -> str:
        return self.run if isinstance(self.run, str) else shlex.join(self.run)


class AgentTask(Record, frozen=True, tag="agent"):
    """One turn of an agent: the node's prompt first, then any repair or continuation in the same task."""

    prompt: str
    title: str
    provider: str = DEFAULT_PROVIDER
    # The agent must end its turn with one JSON object of this schema. None asks for plain text.
    output_schema: JsonObject | None = None
    read_only: bool = False
    command: tuple[str, ...] = ()
    model: str | None = None
    effort: str | None = None
    files: tuple[str, ...] = ()
    env: dict[str, str] = {}
    network: bool = False
    options: JsonObject = {}
    # The handle of an earlier task of the same provider, whose conversation this one starts from.
    fork_of: str | None = None
    # Variables that its commands must not inherit. The provider's own program may still need one as its key.
    withheld: tuple[str, ...] = ()
    # Whether it has the tool `ask_user`.
    may_ask: bool = False
    # Only in an order to steer.
    guidance: tuple[Guidance, ...] = ()


class FunctionTask(Record, frozen=True, tag="function"):
    """`call` is `pkg.module:name`, `file.py:name` (both found from `base`), or a registered callable's name."""

    call: str
    base: str
    arguments: JsonObject = {}


class LlmTask(Record, frozen=True, tag="llm"):
    model: str
    # Each has `role` (user, assistant or tool) and `content`. A node's `prompt` is one user message.
    messages: tuple[JsonObject, ...]
    system: str | None = None
    # Each has `name`, `description` and `parameters` (a JSON Schema). Calls are reported, not executed.
    tools: tuple[JsonObject, ...] = ()
    output_schema: JsonObject | None = None


class CheckoutTask(Record, frozen=True, tag="checkout"):
    """Make `worktree` a checkout of the job's workspace: its HEAD and uncommitted work.

    The paths in `as_before` are as the job's `base` has them, or absent. Returns `{"tree": ...}` if there are
    any, and else None.
    """

    worktree: Place
    copy: tuple[str, ...] = ()
    as_before: tuple[str, ...] = ()
    # The commands of its body that are known before it starts, each with its node's path.
    commands: tuple[tuple[str, CommandTask], ...] = ()
    # The job's workspace is a run's own worktree, which must first get `copy` from the user's checkout.
    copies_late: bool = False


class Gates(Record, frozen=True):
    """The verifiers that are sure to run in a workspace, and the commands that may. Each has its path."""

    place: Place
    directory: str
    commands: tuple[tuple[str, CommandTask], ...]


class StageTask(Record, frozen=True, tag="stage"):
    """Make a merge off to the side, changing neither workspace. Returns a `Staged`, as JSON.

    With `checkout` and no conflict, `staging_of(source)` is then a checkout of the merged tree and its commit.
    It has the ignored files of `source`, less those that agents wrote, and less the old output that no other
    node wrote: the paths in `unbuilt`, and with "*" among them every program in a build folder.
    """

    source: Place
    base: str
    tip: str
    commit: str | None = None
    markers: bool = False
    hooks: bool = True
    checkout: bool = False
    unbuilt: tuple[str, ...] = ()
    # The commits made in `source` stay separate, even without `commit`, which then has only what they lack.
    keeps_commits: bool = False


class BranchStageTask(StageTask, frozen=True, kw_only=True, tag="stage_branch"):
    """As `StageTask`, for the job's own worktree and a branch of the user's repository.

    The worktree's commits stay separate, and one more has whatever they lack. Returns no commit if the branch
    would have nothing new.
    """

    branch: Branch


class Rider(Record, frozen=True):
    """Another merge into the same workspace, by its node's path."""

    path: str
    source: Place
    base: str
    tip: str
    commit: str | None = None


class BatchStageTask(StageTask, frozen=True, kw_only=True, tag="stage_batch"):
    """As `StageTask`, with those of the `riders` that fit merged on top in turn, each with its own commit."""

    riders: tuple[Rider, ...]


class Part(Record, frozen=True):
    """What one merge of a batch brings, and the workspace as it would be with no later one."""

    path: str
    tip: str
    after: Revision
    files: tuple[str, ...]


class Staged(Record, frozen=True):
    """A merge that is ready to land on `onto`. With conflicts it has no commit."""

    onto: Revision
    tree: str
    files: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    commit: str | None = None
    # The first of the ignored files that agents wrote, which the merge leaves behind.
    left_out: tuple[str, ...] = ()
    # The paths of the other nodes that wrote any of them, before or after the agent.
    also_written_by: tuple[str, ...] = ()
    # The first of the old output that was left out.
    unbuilt: tuple[str, ...] = ()
    # With `workspace.ignore`: its checkout had all tracked files as the commit has them, measured or not.
    is_pristine: bool = False
    # The first of the folders with no file, which its checkout goes without.
    empty: tuple[str, ...] = ()
    # Those of `left_out` that the set-up made, and that git would not have ignored.
    of_set_up: tuple[str, ...] = ()
    # The first of the installed packages that its checkout goes without, as the work changed a manifest.
    uninstalled: tuple[str, ...] = ()
    # For a branch: what `commit` was made from.
    work: Work | None = None
    # For a batch of two or more: all its merges in order. The other fields are about the whole.
    parts: tuple[Part, ...] = ()
    # The riders that did not fit.
    left_off: tuple[str, ...] = ()

    @property
    def lacks_files(self) -> bool:
        return bool(self.left_out or self.unbuilt or self.uninstalled)


class MergeTask(Record, frozen=True, tag="merge"):
    """Bring the change from tree `base` to tree `tip` of `source` into the job's workspace.

    Returns `{"files": [...], "conflicts": [...]}`. With conflicts and no `markers`, nothing is changed.
    A `staged` merge lands exactly as it was staged, or fails with `workspace_changed`. Only such a merge
    makes a commit.
    """

    source: Place
    base: str
    tip: str
    commit: str | None = None
    markers: bool = False
    staged: Staged | None = None


class LandTask(Record, frozen=True, tag="land"):
    """Move a branch of the user's repository to the staged commit. Returns the same fields as a merge."""

    branch: Branch
    staged: Staged


class ClosingTask(Record, frozen=True, tag="closing"):
    """Keep the receipt of the run's commit as a git note. The host does this itself."""


class PushTask(Record, frozen=True, tag="push"):
    """Push the branch's commit and its note. Returns `remote`, and `noteError`, which may be empty."""

    branch: Branch
    # The variables whose values no commit may carry to the remote.
    secrets: tuple[str, ...] = ()


class PullRequestTask(Record, frozen=True, tag="pull_request"):
    """Open the branch's pull request, unless it has one. Returns `url`."""

    branch: Branch
    # The run's task, and the output of its success. The host makes `body` of these and the receipt.
    asked: str
    output: JsonObject
    body: str = ""


type Task = (
    CommandTask
    | AgentTask
    | FunctionTask
    | LlmTask
    | CheckoutTask
    | StageTask
    | BatchStageTask
    | BranchStageTask
    | MergeTask
    | LandTask
    | ClosingTask
    | PushTask
    | PullRequestTask
)


class Job(Record, frozen=True):
    """One turn of one attempt. If it outlives its host, it is stored, and a later host gets the stored one."""

    run: str
    path: str
    # Unique everywhere. Every process of the attempt has it as GRAPHX_ATTEMPT.
    attempt: str
    # The node's attempts, counted from 1.
    number: int
    # From 1. A turn starts at most once, so claims and message ids are per turn.
    turn: int
    task: Task
    side_effect: SideEffect
    place: Place
    # Where the work runs: the directory in which the run was started, or its twin in a worktree.
    directory: str
    # A path prefix in an existing private folder, for the attempt's own files. `<files>.log` is its log.
    files: str
    # The agent's task id, once it is bound.
    handle: str | None = None
    before: Revision | None = None
    # Seconds since the epoch: when the turn was committed, and when it will be stopped.
    issued_at: float = 0.0
    deadline: float | None = None
    # The tree on which the nearest enclosing worktree or workflow began its work, if it has been measured.
    base: str | None = None
    # Only as it is stored: the node's evaluated keys, by which a later host judges and retries the turn.
    keys: JsonObject | None = None
    # The run's folder of artifacts, if it has one. Even a read-only task may write there.
    artifacts: str = ""
    # What others have changed since `base` while a mutation waited, as pairs of trees.
    gaps: tuple[tuple[str, str], ...] = ()

    @property
    def variables(self) -> dict[str, str]:
        """What its programs are told of the run."""
        return {ARTIFACTS_VARIABLE: self.artifacts} if self.artifacts else {}

    @property
    def log(self) -> str:
        return f"{self.files}.log"

    @property
    def hidden(self) -> str:
        """If this file exists, it lists the full paths that a command must not read, each closed by a NUL."""
        return f"{self.files}.hidden"

    @property
    def outlives_host(self) -> bool:
        return isinstance(self.task, CommandTask | AgentTask)
