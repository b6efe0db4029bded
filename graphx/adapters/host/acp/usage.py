"""Counts the tokens of a turn, from whichever reports an agent gives."""

import msgspec
from acp.connection import StreamEvent

from graphx.adapters.host.acp.endings import fields
from graphx.protocol.values import NO_USAGE, Json, Usage


class Meter:
    """Reads raw messages, since the library drops `usage` from the reply to a prompt."""

    def __init__(self, is_new_session: bool) -> None:
        self._in_replies = NO_USAGE
        # Newer agents report a running total for the session instead.
        self._total = NO_USAGE if is_new_session else None
        self._total_before: Usage | None = None

    @property
    def usage(self) -> Usage:
        if self._in_replies != NO_USAGE or self._total is None or self._total_before is None:
            return self._in_replies
        return spent_between(self._total_before, self._total)

    def begin(self) -> None:
        self._total_before = self._total

    def observe(self, event: StreamEvent) -> None:
        reply = fields(event.message.get("result"))
        update = fields(fields(event.message.get("params")).get("update"))
        if "stopReason" in reply:
            self._in_replies += read_usage(reply.get("usage"))
        elif update.get("cumulativeUsage"):
            self._total = read_usage(update["cumulativeUsage"])


def read_usage(reported: Json) -> Usage:
    counts = {name: count for name, count in fields(reported).items() if isinstance(count, int)}
    sent, made, cached = (counts.get(name, 0) for name in ("inputTokens", "outputTokens", "cachedReadTokens"))
    total = counts.get("totalTokens", sent + made)
    if sent + made < total:
        # ACP counts cached and reasoning tokens within input and output. OpenCode counts them apart.
        sent += cached + counts.get("cachedWriteTokens", 0)
        made += counts.get("thoughtTokens", 0)
    return Usage(sent, cached, made, total)


def spent_between(before: Usage, after: Usage) -> Usage:
    pairs = zip(msgspec.structs.astuple(before), msgspec.structs.astuple(after), strict=True)
    return Usage(*(max(0, late - early) for early, late in pairs))
