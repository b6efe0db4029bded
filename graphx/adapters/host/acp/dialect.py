"""How an agent's program is set up for a turn. ACP leaves that open, so each known program has a subclass."""

import shlex
from pathlib import Path

from graphx.adapters.host.acp.exchange import PERMISSIONS_OPTION
from graphx.adapters.host.asking import ASK_TOOL
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.values import Json, JsonObject
lazy from graphx.adapters.host.acp.claude import Claude
lazy from graphx.adapters.host.acp.gemini import Gemini


class Dialect:
    """For a program of which nothing is known."""

    # Whether it takes the node's `model` at its launch, and not as an option of the session.
    is_launched_with_model = False
    # Whether it drops a prompt that its model refused at once, and all of a turn that is cancelled.
    forgets = False
    ask_tool = ASK_TOOL

    def __init__(self, job: Job, task: AgentTask) -> None:
        self._job = job
        self._task = task
        self._is_confined = task.options.get(PERMISSIONS_OPTION) != "all"
        # Whether its commands are to run in its own sandbox, if it has one. A reader has no commands.
        self.is_sandboxed = not task.read_only and self._is_confined

    def arguments(self) -> list[str]:
        return []

    def environment(self, inherited: dict[str, str]) -> dict[str, str]:
        return inherited

    def session_meta(self) -> JsonObject:
        """The `_meta` of each request that opens a session."""
        return {}

    def mode(self) -> Json:
        return self._task.options.get("mode")

    def grants(self, kind: str | None, tool: str | None) -> bool:
        """Whether a call that the general rules refuse is in order here. `tool` is the tool's own name."""
        return False

    def directory_of(self, session: str) -> str | None:
        """Where an earlier session ran, for a program that lists none."""
        # ACP's rule is that a fork works in the directory it is given.
        return self._job.directory

    def opened(self, session: str) -> None:
        """The session is ready for the prompt."""

    def tidy(self) -> None:
        """Called once the attempt has no process left, by any host."""

    def _require_sandbox(self, name: str, missing: list[str]) -> None:
        if missing:
            raise GraphXError(
                "cannot_start",
                f"{self._job.path}: the sandbox of {name} needs {' and '.join(missing)}",
                "install that, or give the node `options: {permissions: all}` to run its commands without one",
            )

    def _script(self, name: str, text: str) -> Path:
        script = Path(f"{self._job.files}.shell", name).absolute()
        script.parent.mkdir(0o700, exist_ok=True)
        script.write_text(text)
        script.chmod(0o700)
        return script

    @property
    def _unset_secrets(self) -> str:
        return f"unset {shlex.join(self._task.withheld)}"

    @property
    def _other_folders(self) -> list[str]:
        """What it works on beside its directory."""
        folders = (self._job.place.root, self._job.artifacts)
        return [each for each in folders if each and each != self._job.directory]


def dialect_of(job: Job, task: AgentTask) -> Dialect:
    if task.provider == "claude":
        return Claude(job, task)
    if task.provider == "gemini":
        return Gemini(job, task)
    return Dialect(job, task)
