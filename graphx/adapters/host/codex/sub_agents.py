"""What a thread's sub-agents have spent. Codex leaves that out of the thread's own total."""

import json
from collections.abc import Callable
from contextlib import suppress

from graphx.adapters.host.codex.connection import Connection, Refused
from graphx.protocol.values import NO_USAGE, JsonObject, Usage

SUB_AGENT_ITEMS = {"collabAgentToolCall", "subAgentActivity"}
_COUNTS = ("inputtokens", "cachedinputtokens", "outputtokens", "totaltokens", "cachewriteinputtokens")


def read_usage(told: JsonObject) -> Usage:
    """A notification has the keys in camel case, and a thread's file in snake case."""
    counts = {name.replace("_", "").lower(): count for name, count in told.items()}
    # When the context overflows, Codex zeroes its counts and gives the window's size as their total.
    counts["totaltokens"] = counts.get("inputtokens", 0) + counts.get("outputtokens", 0)
    return Usage(*(counts.get(name, 0) for name in _COUNTS))


class SubAgents:
    def __init__(self, connection: Connection, descendants: Callable[[], list[JsonObject]]) -> None:
        self._connection, self._descendants = connection, descendants
        # By thread: the totals that this connection has heard, and the models of those that are sub-agents.
        self._heard: dict[str, Usage] = {}
        self._models: dict[str, str | None] = {}
        self._looked_up: set[str] | None = None

    def hear(self, method: str, params: JsonObject) -> None:
        """A message about any other thread."""
        if method == "thread/tokenUsage/updated":
            self._heard[params["threadId"]] = read_usage(params["tokenUsage"]["total"])

    def totals(self, catch_up: Callable[[], None]) -> dict[str, tuple[str | None, Usage]]:
        if self._looked_up is None or not self._heard.keys() <= self._looked_up:
            self._looked_up = set(self._heard)
            with suppress(Refused):
                self._survey()
            catch_up()
        return {child: (model, self._heard.get(child, NO_USAGE)) for child, model in self._models.items()}

    def _survey(self) -> None:
        for child in self._descendants():
            self._models[child["id"]] = child.get("model")
            if child["id"] in self._heard:
                continue
            if child["status"]["type"] == "notLoaded":
                # To load it would give it this connection's settings.
                self._heard[child["id"]] = _stored_total(child.get("path") or "")
            else:
                # That subscribes, and its total follows the first reply and comes before the second.
                self._connection.call("thread/resume", threadId=child["id"])
                self._connection.call("thread/resume", threadId=child["id"], excludeTurns=True)


def _stored_total(path: str) -> Usage:
    total = NO_USAGE
    with suppress(OSError), open(path, "rb") as file:
        for line in (line for line in file if b'"token_count"' in line):
            with suppress(ValueError, LookupError, TypeError):
                total = read_usage(json.loads(line)["payload"]["info"]["total_token_usage"])
    return total
