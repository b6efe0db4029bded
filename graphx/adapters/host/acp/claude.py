"""How Claude Code is set up: its tools, its sandbox and its shell, laid over the user's own settings."""

import shlex
import shutil
import sys
import tempfile

from graphx.adapters.host.acp.dialect import Dialect
from graphx.adapters.host.asking import ASK_SERVER
from graphx.protocol.values import Json, JsonObject

_READING = ("Read", "Grep", "Glob")
_EDITING = ("Edit", "Write")
_WEB = ("WebFetch", "WebSearch")
# With these it would wait for a person, or go on working after the turn or somewhere else.
_ESCAPES = (
    "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "EnterWorktree", "ExitWorktree", "ScheduleWakeup",
    "CronCreate", "RemoteTrigger", "Monitor", "Workflow",
)  # fmt: skip
# It reads in the workspace without asking.
_PRIVATE = [f"Read(//**/{name})" for name in (".env", ".env.*", ".git")]
_ENV_FILE = "CLAUDE_ENV_FILE"
# Its sandbox keeps sockets in TMPDIR, and the whole path of one must fit about 100 bytes.
_SHORT_PATH = 40
_HOUR = str(3600 * 1000)
_DEFAULTS = {
    # Otherwise a command gets two minutes, and a test suite cannot be left to the background here.
    "BASH_DEFAULT_TIMEOUT_MS": str(600 * 1000),
    "BASH_MAX_TIMEOUT_MS": _HOUR,
}


def missing_for_sandbox(path: str | None = None) -> list[str]:
    """The packages that its sandbox lacks. That of macOS needs none."""
    needed = {"bwrap": "bubblewrap", "socat": "socat"} if sys.platform == "linux" else {}
    return [package for program, package in needed.items() if not shutil.which(program, path=path)]


class Claude(Dialect):
    # The session offers only aliases, such as `opus`.
    is_launched_with_model = True

    def environment(self, inherited: dict[str, str]) -> dict[str, str]:
        if self.is_sandboxed:
            self._require_sandbox("Claude Code", missing_for_sandbox(inherited.get("PATH")))
        # What it leaves to the background ends with the turn, whose answer would then be "I will report".
        added = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1", "CLAUDE_CODE_DISABLE_CRON": "1"}
        if self.is_sandboxed and sys.platform == "linux" and len(inherited.get("TMPDIR", "")) > _SHORT_PATH:
            added["TMPDIR"] = "/tmp"
        if self._task.read_only:
            added["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
        if self._task.model:
            # The adapter sets the user's own choice after the launch, unless this overrides it.
            added["ANTHROPIC_MODEL"] = self._task.model
        if self._task.withheld:
            # It runs this file before each command.
            own = f". {shlex.quote(inherited[_ENV_FILE])}\n" if inherited.get(_ENV_FILE) else ""
            added[_ENV_FILE] = str(self._script("claude.sh", f"{own}{self._unset_secrets}\n"))
        return _DEFAULTS | inherited | added

    def session_meta(self) -> JsonObject:
        task = self._task
        options: JsonObject = {
            "disallowedTools": [*_ESCAPES, *(() if task.network else _WEB)],
            "additionalDirectories": self._other_folders,
            # Otherwise `@path` in a diff or an answer attaches that file, and `/name` runs a command.
            "verbatimPrompts": True,
        }
        if task.read_only:
            editing = _EDITING if self._job.artifacts else ()
            options["tools"] = [*_READING, *editing, *(_WEB if task.network else ())]
            options["strictMcpConfig"] = True
            # The project's settings can name commands, and another agent may have written them.
            options["settingSources"] = ["user"]
            # Without those it reads CLAUDE.md only in these.
            options["additionalDirectories"] = [self._job.directory, *self._other_folders]
            # A rule to ask outranks the user's rules to allow, so each edit comes before GraphX.
            rules = {"ask": list(_EDITING), "deny": _PRIVATE if self._is_confined else []}
            options["settings"] = {"permissions": rules}
        elif self.is_sandboxed:
            # A rule to deny would also hide these from its commands, such as git and the project's tests.
            options["settings"] = {"sandbox": self._sandbox(), "permissions": {"ask": _PRIVATE}}
        if task.model:
            options["model"] = task.model
        # The echo of a user's message shows that the model has been given it.
        return {"claudeCode": {"options": options, "emitRawSDKMessages": [{"type": "user"}]}}

    def _sandbox(self) -> JsonObject:
        return {
            "enabled": True,
            "failIfUnavailable": True,
            "autoAllowBashIfSandboxed": True,
            "allowUnsandboxedCommands": False,
            "filesystem": {"allowWrite": [*self._other_folders, "/tmp", tempfile.gettempdir()]},
            # Tests often start a server of their own.
            "network": {"allowLocalBinding": True},
        }

    def mode(self) -> Json:
        """It starts in `auto` or in the user's own default, and in those it does not ask."""
        return "default" if self._task.read_only else self._task.options.get("mode", "default")

    def grants(self, kind: str | None, tool: str | None) -> bool:
        if tool == f"mcp__{ASK_SERVER}__{self.ask_tool}":
            return True
        if tool == "SandboxNetworkAccess":
            return self._task.network
        # It asks even about a sandboxed command if it cannot parse that.
        return self.is_sandboxed and tool in ("Bash", "Skill")
