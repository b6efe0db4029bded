"""Reads how a turn ended, and what it cost."""

import re
import time
from contextlib import suppress

import msgspec

from graphx.adapters.host.codex.thread import Thread, Turn
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Answered, Failed, Limited
from graphx.protocol.tasks import AgentTask
from graphx.protocol.values import Failure, JsonObject, Usage

# Codex's sandbox holds only its own shell and patches.
_UNCONFINED_ITEMS = {"mcpToolCall", "collabAgentToolCall", "subAgentActivity"}
_TRY_AGAIN = re.compile(r"try again in (\d+(?:\.\d+)?) ?(ms|s)")


def answered(task: AgentTask, turn: Turn) -> Answered:
    return Answered(turn.answer, sandboxed=task.read_only and not turn.kinds & _UNCONFINED_ITEMS)


def failed(thread: Thread, error: JsonObject) -> Failed | Limited:
    message = " ".join(filter(None, (error.get("message", "the turn failed"), error.get("additionalDetails"))))
    match error.get("codexErrorInfo"):
        # Spent credit has the code of a usage limit, but no wait brings it back.
        case "usageLimitExceeded" if not message.startswith("Quota exceeded"):
            return Limited(message, _reset_time(thread))
        case "rateLimitExceeded":
            return Limited(message, _retry_time(message))
        case "unauthorized":
            message += "; run `codex login`"
        case _ if _http_status(error) == 429:
            return Limited(message, _retry_time(message))
        case _ if _http_status(error) == 401:
            message += "; run `codex login`, or check the provider's key"
        case _:
            pass
    return Failed(Failure("provider", f"Codex: {message}"))


def spent_since(before: Usage, now: Usage) -> Usage:
    pairs = zip(msgspec.structs.astuple(before), msgspec.structs.astuple(now), strict=True)
    return Usage(*(max(0, late - early) for early, late in pairs))


def _http_status(error: JsonObject) -> int | None:
    """It lies one level down, under a name that tells which stage of the request failed."""
    with suppress(msgspec.ValidationError):
        for detail in msgspec.convert(error.get("codexErrorInfo"), dict[str, JsonObject]).values():
            return detail.get("httpStatusCode")
    return None


def _retry_time(message: str) -> float | None:
    found = _TRY_AGAIN.search(message)
    return time.time() + float(found[1]) / (1000 if found[2] == "ms" else 1) if found else None


def _reset_time(thread: Thread) -> float | None:
    if reset := _last_reset(thread.limits):
        return reset
    # No host heard the limits go by. Only a ChatGPT login can ask for them.
    with suppress(GraphXError):
        return _last_reset(thread.connection.call("account/rateLimits/read")["rateLimits"])
    return None


def _last_reset(limits: JsonObject) -> float | None:
    windows: list[JsonObject] = [limits.get(name) or {} for name in ("primary", "secondary")]
    spent = [window.get("resetsAt") for window in windows if window.get("usedPercent", 0) >= 100]
    return max(filter(None, spent), default=None)
