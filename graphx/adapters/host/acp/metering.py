"""How many tokens a turn has spent, from whichever of ACP's several ways its agent tells that."""

from typing import cast

from acp.connection import StreamEvent
from msgspec.structs import replace

from graphx.adapters.host.acp.endings import fields, read_usage
from graphx.protocol.spending import Share
from graphx.protocol.values import NO_USAGE, Json, JsonObject, Usage


class UsageMeter:
    """Reads raw messages, since the library drops `usage` from the reply to a prompt."""

    def __init__(self, is_new_session: bool) -> None:
        self._in_replies = NO_USAGE
        # Newer agents report a running total for the session instead.
        self._total = NO_USAGE if is_new_session else None
        self._total_before: Usage | None = None
        self._requests = _Requests()
        self._models: dict[str, Usage] = {}
        # As the agent's own updates name it. Its settings may have only an alias.
        self.model: str | None = None

    @property
    def usage(self) -> Usage:
        if self._in_replies != NO_USAGE:
            return self._in_replies
        if self._total and self._total_before and (told := self._total.since(self._total_before)) != NO_USAGE:
            return told
        return self._requests.usage

    @property
    def shares(self) -> tuple[Share, ...]:
        return tuple(Share(model, usage) for model, usage in self._models.items())

    def begin(self) -> None:
        self._total_before, self._requests = self._total, _Requests()

    def observe(self, event: StreamEvent) -> None:
        reply = fields(event.message.get("result"))
        update = fields(fields(event.message.get("params")).get("update"))
        if "stopReason" in reply:
            whole, rows = read_usage(reply.get("usage")), _by_model(reply)
            # The rows also have what sub-agents spent.
            together = sum(rows.values(), NO_USAGE)
            self._in_replies += together if together.total_tokens >= whole.total_tokens else whole
            for model, usage in rows.items():
                self._models[model] = self._models.get(model, NO_USAGE) + usage
        if update.get("cumulativeUsage"):
            self._total = read_usage(update["cumulativeUsage"])
        if update.get("sessionUpdate") == "usage_update" and isinstance(update.get("used"), int):
            self._requests.hear(update["used"])
            if isinstance(model := fields(update.get("_meta")).get("_claude/model"), str):
                self.model = model
        elif update.get("status") in ("completed", "failed"):
            self._requests.is_next_due = True


class _Requests:
    """An estimate from the size of the context, which each request reads whole.

    A request follows a tool's result. What the one before it had read is taken to be cached.
    """

    def __init__(self) -> None:
        self.is_next_due = False
        self._earlier, self._size_before, self._size = NO_USAGE, 0, 0

    @property
    def usage(self) -> Usage:
        size = self._size
        total = self._earlier + Usage(size, min(size, self._size_before), 0, size)
        return replace(total, unreported_turns=1) if total.total_tokens else NO_USAGE

    def hear(self, size: int) -> None:
        if self.is_next_due and size != self._size:
            self._earlier, self._size_before, self.is_next_due = self.usage, self._size, False
        self._size = max(size, 0)


def _by_model(reply: JsonObject) -> dict[str, Usage]:
    """Claude Code and Gemini CLI name their models here. Gemini's rows lack cached and thinking tokens."""
    listed: Json = fields(fields(reply.get("_meta")).get("quota")).get("model_usage")
    whole, rows = read_usage(reply.get("usage")), dict[str, Usage]()
    thoughts = fields(reply.get("usage")).get("thoughtTokens")
    for row in map(fields, cast("list[Json]", listed) if isinstance(listed, list) else []):
        counts = {name: count for name, count in fields(row.get("token_count")).items() if type(count) is int}
        if "input_tokens" in counts:
            sent = counts["input_tokens"]
            part = sent / max(whole.input_tokens, sent, 1)
            made = counts.get("output_tokens", 0) + round(part * (thoughts if type(thoughts) is int else 0))
            usage = Usage(sent, round(part * whole.cached_input_tokens), made, sent + made)
        else:
            usage = read_usage(counts | {"cachedReadTokens": counts.get("cachedInputTokens", 0)})
        if isinstance(model := row.get("model"), str) and usage.total_tokens:
            rows[model] = rows.get(model, NO_USAGE) + usage
    return rows
