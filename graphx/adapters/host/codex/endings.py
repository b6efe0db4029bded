"""What a Codex turn that has ended gave: its answer, a limit to wait for, or an error."""

import re
import time
from contextlib import suppress

import msgspec

from graphx.adapters.host.codex.connection import DRAINING
from graphx.adapters.host.codex.sub_agents import SUB_AGENT_ITEMS
from graphx.adapters.host.codex.thread import CodexTurn, Thread
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Answered, Failed, Limited
from graphx.protocol.tasks import AgentTask
from graphx.protocol.values import Failure, JsonObject

# Codex's sandbox holds only its own shell and patches.
_UNCONFINED_ITEMS = {"mcpToolCall", *SUB_AGENT_ITEMS}
_TRY_AGAIN = re.compile(r"try again in (\d+(?:\.\d+)?) ?(ms|s)")


def answer_of(task: AgentTask, turn: CodexTurn) -> Answered:
    parts = _answer_parts(turn)
    if task.output_schema is None:
        text = "\n\n".join(parts)
    else:
        # A schema shapes each message, so each may be a whole object. Otherwise they are pieces of one.
        text = parts[-1] if parts and _is_object(parts[-1]) else "".join(parts)
    return Answered(text, sandboxed=task.read_only and not turn.kinds & _UNCONFINED_ITEMS)


def _answer_parts(turn: CodexTurn) -> list[str]:
    """The last answer, after the partial answers that lead up to it. Some models name no phases."""
    partial: list[str] = []
    answer: list[str] = []
    for message in turn.messages.values():
        said = [message["text"]] if message["text"].strip() else []
        phase = message.get("phase")
        if phase == "partial_answer":
            answer = partial = partial + said
        elif phase == "final_answer":
            answer, partial = partial + said, []
        elif phase is None and said:
            answer = partial + said
    return answer


def _is_object(text: str) -> bool:
    with suppress(msgspec.DecodeError):
        return isinstance(msgspec.json.decode(text), dict)
    return False


def failure_of(thread: Thread, error: JsonObject) -> Failed | Limited:
    message = " ".join(filter(None, (error.get("message", "the turn failed"), error.get("additionalDetails"))))
    match error.get("codexErrorInfo"):
        # Spent credit, a spend cap and a plan without Codex have this code too, but no wait mends them.
        case "usageLimitExceeded" if "usage limit" in message.lower():
            return Limited(message, _reset_time(thread))
        case "serverOverloaded" | "flexUnavailable" | "policyCapacityUnavailable":
            return Limited(message)
        case _ if DRAINING in message:
            return Limited(message)
        # It is larger than a whole minute's allowance.
        case _ if "Request too large" in message:
            pass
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
