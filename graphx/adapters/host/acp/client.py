"""GraphX's side of the calls that an agent makes: it logs what the agent reports, and answers its requests
for permission, since no person is there to ask. The agent is offered no file system and no terminal.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

from acp import schema

from graphx.adapters.host.acp.dialect import Dialect
from graphx.adapters.host.acp.endings import fields
from graphx.adapters.host.acp.exchange import PERMISSIONS_OPTION
from graphx.adapters.host.asking import ASK_SERVER
from graphx.protocol.errors import GraphXError
from graphx.protocol.masks import first, last
from graphx.protocol.tasks import AgentTask, Job

_ACTIVITY_CHARACTERS = 160
_TOOL_OUTPUT_CHARACTERS = 4000
# OpenCode v2 sends its sub-agents' messages as the session's own, with this mark.
_SUB_AGENT = "opencode/child-session"

type ToolReport = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate

_LEVELS = ("workspace", "all")
_LOOKS = ("read", "search")
_CHANGES = ("edit", "delete", "move")
# ACP does not say whose tool a call is for. These are the ways in which agents spell it in the title.
_SERVER = ASK_SERVER.replace("-", "[-_]")
_ASKING = re.compile(rf"(mcp[\W_]*)?{_SERVER}[\W_]+ask_user|ask_user(\w* \({_SERVER}( MCP Server)?\))?", re.I)


class AcpTranscript:
    def __init__(self, log: TextIO, on_activity: Callable[[str], None]) -> None:
        self._log = log
        self._on_activity = on_activity
        self._tools: dict[str, schema.ToolCallUpdate] = {}
        self._announced: set[str] = set()
        # Whose line of the log is still open, and how it began.
        self._speaker: str | None = None
        self._opening = ""
        self._answer: list[str] = []
        self._answer_id: str | None = None
        # False once a tool call or a refusal has followed the agent's last message.
        self.spoke_last = False

    @property
    def answer(self) -> str:
        """The agent's last message."""
        return "".join(self._answer)

    @property
    def is_silent(self) -> bool:
        """Whether the model has neither answered nor called a tool."""
        return not self._answer and not self._tools

    def note(self, label: str, text: str) -> None:
        self.end_line()
        self._write(f"[{label}] {text}\n")

    def announce(self, label: str, text: str) -> None:
        self.note(label, text)
        self._show(f"{label}: {text}")

    def prompted(self, text: str) -> None:
        self.note("prompt", text)
        self._answer, self.spoke_last = [], False

    def steered(self, text: str) -> None:
        """What it says next is a new message."""
        self.note("guidance", text)
        self.spoke_last = False

    def end_line(self) -> None:
        if self._speaker:
            self._write("\n")
        if self._speaker == "agent":
            self._show(self._opening)
        self._speaker, self._opening = None, ""

    def add(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                meta = update.field_meta or {}
                if _SUB_AGENT in meta or fields(meta.get("claudeCode")).get("parentToolUseId"):
                    self._say("sub-agent", text)
                else:
                    # Gemini CLI begins its message again after a broken stream.
                    self.spoke_last &= not meta.get("reset")
                    self._add_to_answer(update.message_id, text)
            case schema.UserMessageChunk(content=schema.TextContentBlock(text=text)):
                self._say("user", text)
            case schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)):
                self._say("thinking", text)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._use_tool(update)
            case schema.AgentPlanUpdate():
                self.note("plan", "; ".join(f"{entry.content} ({entry.status})" for entry in update.entries))
            case _:
                pass

    def tool(self, report: ToolReport) -> schema.ToolCallUpdate:
        """All that is known of a tool call. Each report need only carry what has changed."""
        if report.tool_call_id not in self._tools:
            self._tools[report.tool_call_id] = schema.ToolCallUpdate(tool_call_id=report.tool_call_id)
            self.spoke_last = False
        known = self._tools[report.tool_call_id]
        for field in ("name", "title", "kind", "status", "content", "locations"):
            if (value := getattr(report, field)) is not None:
                setattr(known, field, value)
        return known

    def _add_to_answer(self, message_id: str | None, text: str) -> None:
        # Message ids are optional, so a tool call also parts two messages.
        if not self.spoke_last or message_id != self._answer_id:
            if not text.strip():
                return
            self.end_line()
            self._answer, self._answer_id, self.spoke_last = [], message_id, True
        self._answer.append(text)
        self._say("agent", text)

    def _say(self, speaker: str, text: str) -> None:
        if self._speaker != speaker:
            self.end_line()
            self._speaker = speaker
            self._write(f"[{speaker}] ")
        self._opening = first(self._opening + text, _ACTIVITY_CHARACTERS)
        self._write(text)

    def _use_tool(self, report: ToolReport) -> None:
        call = self.tool(report)
        # A pending call has no arguments yet, so its title says little.
        if call.status not in (None, "pending") and call.tool_call_id not in self._announced:
            self._announced.add(call.tool_call_id)
            self.announce(call.kind or "tool", call.title or call.tool_call_id)
        if report.status in ("completed", "failed"):
            self.note(report.status, _output(call))
            call.content = None

    def _write(self, text: str) -> None:
        self._log.write(text)
        self._log.flush()

    def _show(self, text: str) -> None:
        if words := "".join(c if c.isprintable() else " " for c in first(text, _ACTIVITY_CHARACTERS)).split():
            self._on_activity(" ".join(words))


def _output(call: schema.ToolCallUpdate) -> str:
    parts: list[str] = []
    for item in call.content or ():
        match item:
            case schema.FileEditToolCallContent(path=path):
                parts.append(f"changed {path}")
            case schema.ContentToolCallContent(content=schema.TextContentBlock(text=text)):
                parts.append(text.rstrip())
            case _:
                pass
    text = "\n".join(parts)
    left_out = len(text) - _TOOL_OUTPUT_CHARACTERS
    return text if left_out <= 0 else f"({left_out} characters left out) {last(text, _TOOL_OUTPUT_CHARACTERS)}"


class Permissions:
    def __init__(self, job: Job, task: AgentTask, dialect: Dialect) -> None:
        level = task.options.get(PERMISSIONS_OPTION, "workspace")
        if level not in _LEVELS:
            raise GraphXError(
                "invalid_option",
                f"{job.path}: options.{PERMISSIONS_OPTION} is {level!r}",
                f"use one of: {', '.join(_LEVELS)}",
            )
        self._everything = level == "all"
        self._task = task
        self._dialect = dialect
        self._root = Path(job.place.root).resolve()
        self._directory = job.directory
        self._artifacts = job.artifacts and Path(job.artifacts).resolve()

    def grant(self, kind: str | None, paths: Sequence[str], title: str, tool: str | None) -> bool:
        """`kind` is an ACP tool kind, and `paths` are those that the call says it touches."""
        if self._task.may_ask and kind in (None, "other", "read") and not paths and _ASKING.fullmatch(title):
            return True
        if self._dialect.grants(kind, tool):
            return True
        if kind == "think" or (kind == "fetch" and self._task.network):
            return True
        if kind in _LOOKS + _CHANGES and paths and all(map(self._is_artifact, paths)):
            return True
        if self._task.read_only and kind not in _LOOKS:
            return False
        if self._everything:
            return True
        # Nothing shows what a command or an unknown tool will touch.
        return (
            kind in _LOOKS + _CHANGES
            and bool(paths)
            and all(self._is_ordinary(path) or self._is_artifact(path) for path in paths)
        )

    def _is_artifact(self, path: str) -> bool:
        real = Path(self._directory, path).resolve()
        return not path.startswith("~") and self._artifacts in (real, *real.parents)

    def _is_ordinary(self, path: str) -> bool:
        """Inside the workspace once links are followed, and neither git's own data nor a file of secrets."""
        real = Path(self._directory, path).resolve()
        if path.startswith("~") or not real.is_relative_to(self._root):
            return False
        # macOS ignores letter case.
        parts = [part.lower() for part in real.relative_to(self._root).parts]
        return not any(part in (".git", ".env") or part.startswith(".env.") for part in parts)


class AgentCalls:
    def __init__(self, transcript: AcpTranscript, permissions: Permissions) -> None:
        self.transcript = transcript
        self._permissions = permissions
        # Nobody listens before the prompt, when updates are the replay of earlier turns.
        self.listeners: list[Callable[[object], None]] = []
        self.working = False
        self.refusals = 0

    async def session_update(self, session_id: str, update: object, **_: object) -> None:
        for listener in self.listeners:
            listener(update)

    async def ext_notification(self, method: str, params: object) -> None:
        """Those that matter are read as raw messages."""

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: object,
    ) -> schema.RequestPermissionResponse:
        call = self.transcript.tool(tool_call)
        paths = [location.path for location in call.locations or ()]
        paths += [item.path for item in call.content or () if isinstance(item, schema.FileEditToolCallContent)]
        # Never "always", which an agent may save in the user's settings.
        offered = {option.kind: option.option_id for option in options}
        title = call.title or call.tool_call_id
        allowed = "allow_once" in offered and self.decide(call.kind, title, paths, call.name)
        choice = offered.get("allow_once" if allowed else "reject_once")
        if choice is None or not self.working:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=choice)
        )

    def decide(self, kind: str | None, title: str, paths: list[str], tool: str | None = None) -> bool:
        allowed = self.working and self._permissions.grant(kind, paths, title, tool)
        if not allowed:
            self.refusals += 1
            self.transcript.spoke_last = False
        self.transcript.announce("allowed" if allowed else "refused", f"{kind or 'tool'} {title}")
        return allowed
