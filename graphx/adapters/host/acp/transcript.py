"""What an agent says and does in a turn: the log, the activity lines and its last message."""

from collections.abc import Callable
from typing import TextIO

from acp import schema

_ACTIVITY_CHARACTERS = 160
_TOOL_OUTPUT_CHARACTERS = 4000
# OpenCode v2 sends its sub-agents' messages as the session's own, with this mark.
_SUB_AGENT = "opencode/child-session"

type ToolReport = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate


class Transcript:
    def __init__(self, log: TextIO, on_activity: Callable[[str], None]) -> None:
        self._log = log
        self._on_activity = on_activity
        self._tools: dict[str, schema.ToolCallUpdate] = {}
        self._announced: set[str] = set()
        # Who is speaking, and in which message. None after anything that is not a message.
        self._speaker: tuple[str, str | None] | None = None
        self._chunks: list[str] = []
        self._answer: list[str] = []

    @property
    def answer(self) -> str:
        """The agent's last message."""
        return "".join(self._answer)

    @property
    def spoke_last(self) -> bool:
        return self._speaker is not None and self._chunks is self._answer

    def note(self, label: str, text: str) -> None:
        self.end_message()
        self._log.write(f"[{label}] {text}\n")
        self._log.flush()

    def announce(self, label: str, text: str) -> None:
        self.note(label, text)
        self._show(f"{label}: {text}")

    def aside(self, line: str) -> None:
        """Log a line of the agent's stderr, which may come in the middle of a message."""
        self._log.write(f"{'\n' if self._speaker else ''}[stderr] {line}\n")
        self._log.flush()

    def prompted(self, text: str) -> None:
        self.note("prompt", text)
        self._answer = []

    def end_message(self) -> None:
        if self._speaker:
            self._log.write("\n")
            self._log.flush()
            if self._speaker[0] == "agent":
                self._show("".join(self._chunks))
        self._speaker = None

    def add(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk():
                self._say("sub-agent" if _SUB_AGENT in (update.field_meta or {}) else "agent", update)
            case schema.UserMessageChunk():
                self._say("user", update)
            case schema.AgentThoughtChunk():
                self._say("thinking", update)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._use_tool(update)
            case schema.AgentPlanUpdate():
                self.note("plan", "; ".join(f"{entry.content} ({entry.status})" for entry in update.entries))
            case _:
                pass

    def tool(self, report: ToolReport) -> schema.ToolCallUpdate:
        """All that is known of a tool call. Each report need only carry what has changed."""
        known = self._tools.setdefault(
            report.tool_call_id, schema.ToolCallUpdate(tool_call_id=report.tool_call_id)
        )
        for field in ("title", "kind", "status", "content", "locations"):
            if (value := getattr(report, field)) is not None:
                setattr(known, field, value)
        return known

    def _say(self, speaker: str, chunk: schema.ContentChunk) -> None:
        if not isinstance(chunk.content, schema.TextContentBlock) or not chunk.content.text:
            return
        if self._speaker != (speaker, chunk.message_id):
            self.end_message()
            self._speaker, self._chunks = (speaker, chunk.message_id), []
            self._log.write(f"[{speaker}] ")
        self._chunks.append(chunk.content.text)
        if speaker == "agent" and chunk.content.text.strip():
            self._answer = self._chunks
        self._log.write(chunk.content.text)
        self._log.flush()

    def _use_tool(self, report: ToolReport) -> None:
        if isinstance(report, schema.ToolCallStart):
            self.end_message()
        call = self.tool(report)
        # A pending call has no arguments yet, so its title says little.
        if call.status not in (None, "pending") and call.tool_call_id not in self._announced:
            self._announced.add(call.tool_call_id)
            self.announce(call.kind or "tool", call.title or call.tool_call_id)
        if call.status in ("completed", "failed"):
            del self._tools[call.tool_call_id]
            self.note(call.status, _output(call))

    def _show(self, text: str) -> None:
        words = "".join(c if c.isprintable() else " " for c in text.strip()[:_ACTIVITY_CHARACTERS]).split()
        if words:
            self._on_activity(" ".join(words))


def _output(call: schema.ToolCallUpdate) -> str:
    parts: list[str] = []
    for item in call.content or ():
        if isinstance(item, schema.FileEditToolCallContent):
            parts.append(f"changed {item.path}")
        elif isinstance(item, schema.ContentToolCallContent) and isinstance(
            item.content, schema.TextContentBlock
        ):
            parts.append(item.content.text.rstrip())
    text = "\n".join(parts)
    left_out = len(text) - _TOOL_OUTPUT_CHARACTERS
    return text if left_out <= 0 else f"({left_out} characters left out) {text[left_out:]}"
