"""What an agent says and does in a turn: the attempt's log, and the lines of activity."""

import json
import os
from contextlib import suppress

from graphx.adapters.host.codex.steering import is_guidance
from graphx.adapters.host.codex.thread import CodexTurn
from graphx.adapters.host.turns import TurnFolder, append
from graphx.protocol.execution import OnActivity
from graphx.protocol.masks import first
from graphx.protocol.values import JsonObject

_ACTIVITY_CHARACTERS = 160


class CodexTranscript:
    """The turn's events say what has been logged, so a later host adds only what the log lacks."""

    def __init__(self, log: str, folder: TurnFolder, on_activity: OnActivity) -> None:
        self._log = log
        self._folder = folder
        self._on_activity = on_activity
        self._logged: set[str] | None = None

    def write(self, label: str, text: str) -> None:
        # A full disk must not cost the result of a turn.
        with suppress(OSError):
            append(self._log, f"[{label}] {text.rstrip()}\n".encode(errors="replace"))

    def show_life(self) -> None:
        with suppress(OSError):
            os.utime(self._log)

    def take(self, turn: CodexTurn) -> None:
        news, turn.news = turn.news, []
        for item, complete in news:
            if (opening := _opening(item, complete)) and self._is_new(f"began {item.get('id', item)}"):
                self.write(*opening)
                self._show(*opening)
            if complete and (result := _result(item)) and self._is_new(f"ended {item['id']}"):
                self.write(*result)

    def _is_new(self, entry: str) -> bool:
        if self._logged is None:
            self._logged = set(self._folder.lines("events"))
        if entry in self._logged:
            return False
        self._logged.add(entry)
        with suppress(OSError):
            self._folder.record(entry)
        return True

    def _show(self, label: str, text: str) -> None:
        line = text if label == "agent" else f"{label}: {text}"
        start = first(line.strip(), _ACTIVITY_CHARACTERS)
        self._on_activity(" ".join("".join(one if one.isprintable() else " " for one in start).split()))


def _opening(item: JsonObject, complete: bool) -> tuple[str, str] | None:
    match item["type"]:
        case "agentMessage" if complete and item["text"].strip():
            return "agent", item["text"]
        case "userMessage" if is_guidance(item.get("clientId")):
            return "guidance", item["content"][0]["text"]
        case "reasoning" if complete and item.get("summary"):
            return "thinking", "\n".join(item["summary"])
        case "commandExecution":
            return "command", item["command"]
        case "fileChange":
            return "edit", ", ".join(change["path"] for change in item["changes"])
        case "mcpToolCall":
            return (
                "tool",
                f"{item['server']}.{item['tool']} {json.dumps(item['arguments'], ensure_ascii=False)}",
            )
        case "webSearch" if complete:
            return "search", item["query"]
        case "subAgentActivity":
            return "sub-agent", f"{item['agentPath']} {item['kind']}"
        case "retry":
            return "retry", item["message"]
        case _:
            return None


def _result(item: JsonObject) -> tuple[str, str] | None:
    match item["type"]:
        case "commandExecution":
            code = item.get("exitCode")
            return item["status"] if code is None else f"exit {code}", item.get("aggregatedOutput") or ""
        case "fileChange":
            return item["status"], "\n".join(change["diff"] for change in item["changes"])
        case "mcpToolCall":
            return item["status"], json.dumps(item.get("error") or item.get("result"), ensure_ascii=False)
        case _:
            return None
