"""Reads from an agent's replies how a turn ended, and how many tokens it spent."""

import json
import re
import time
from contextlib import suppress
from datetime import datetime
from http import HTTPStatus
from typing import cast

from acp import RequestError

from graphx.adapters.host.acp.exchange import TurnEnding
from graphx.protocol.execution import Answered, Failed, Limited, Lost, Stopped
from graphx.protocol.masks import first
from graphx.protocol.values import Failure, Json, JsonObject, Usage

_AUTH_REQUIRED = -32000
_QUOTA_EXCEEDED = -32003
# Most agents have no code for a limit. A bare "quota" is left out: spent credit does not come back by waiting.
_LIMIT = re.compile(
    r"(rate|usage|free|chatgpt)[ _-]?limit|usage exceeded|too[ _]many[ _]requests|resource[ _]exhausted"
    r"|exhausted your (daily quota|capacity)",
    re.I,
)
# As Gemini words it: "Your quota will reset after 1h2m3s", or "Please retry in 12.5s".
_WAIT = re.compile(r"(?:reset after|retry in) (?:(\d+)h)?(?:(\d+)m(?!s))?(?:(\d+(?:\.\d+)?)s)?")
_LOGIN = re.compile(
    r"auth|api[ _-]?key|credential|log(ged)?[ _-]?in|sign(ed)?[ _-]?in|forbidden|\b40[13]\b", re.I
)
_MODEL_KEY = re.compile(r"API_KEY$|AUTH_TOKEN$")

UNFINISHED = {
    "max_tokens": "the model reached its limit of output tokens; ask for a shorter answer",
    "max_turn_requests": "the agent reached its limit of model requests in one turn; split the task",
    "refusal": "the model refused to go on; reword the prompt",
}


def is_limit(text: str) -> bool:
    return _LIMIT.search(text) is not None


def describe(error: RequestError) -> str:
    details = f" {first(json.dumps(error.data, ensure_ascii=False), 1000)}" if error.data else ""
    fix = "; log in with the agent's own command line first" if error.code == _AUTH_REQUIRED else ""
    return f"{error}{details}{fix}"


def with_withheld_keys(message: str, withheld: tuple[str, ...], *, at_start: bool = False) -> str:
    """If the agent may have failed for want of a secret, add which, and how to hand it over."""
    named = [name for name in withheld if name in message]
    keys = [name for name in withheld if _MODEL_KEY.search(name)]
    suspects = named or ((keys or withheld) if _LOGIN.search(message) else keys if at_start else ())
    if not suspects:
        return message
    entries = ", ".join(f"{name}: ${name}" for name in suspects)
    return (
        f"{message}; GraphX withheld {', '.join(suspects)} as a secret, so if the agent needs that, "
        f"give the node `env: {{{entries}}}`"
    )


def provider_failure(message: str) -> Failed:
    return Failed(Failure("provider", message))


def from_error(agent: str, error: RequestError) -> TurnEnding:
    message = f"{agent}: {describe(error)}"
    if error.code in (_QUOTA_EXCEEDED, HTTPStatus.TOO_MANY_REQUESTS) or is_limit(describe(error)):
        return Limited(message, _reset_time(error))
    if fields(error.data).get("errorName") == "ServerUnavailable":
        return Lost(f"the server behind {agent} died during the turn")
    return provider_failure(message)


def _reset_time(error: RequestError) -> float | None:
    with suppress(TypeError, ValueError):
        return datetime.fromisoformat(fields(error.data).get("resetsAt", "")).timestamp()
    if (wait := _WAIT.search(str(error))) and any(wait.groups()):
        hours, minutes, seconds = map(float, wait.groups("0"))
        return time.time() + hours * 3600 + minutes * 60 + seconds
    return None


def summary(ending: TurnEnding) -> str:
    match ending:
        case Answered():
            return "answered"
        case Stopped():
            return "stopped"
        case Failed(failure=Failure(message=cause)) | Limited(message=cause) | Lost(reason=cause):
            return cause


def fields(value: Json) -> JsonObject:
    """For the parts of a message that ACP leaves free, which may hold anything."""
    return cast("JsonObject", value) if isinstance(value, dict) else {}


def read_usage(reported: Json) -> Usage:
    counts = {name: count for name, count in fields(reported).items() if isinstance(count, int)}
    sent, made, cached = (counts.get(name, 0) for name in ("inputTokens", "outputTokens", "cachedReadTokens"))
    total = counts.get("totalTokens", sent + made)
    if sent + made < total:
        # ACP counts cached and reasoning tokens within input and output. OpenCode counts them apart.
        sent += cached + counts.get("cachedWriteTokens", 0)
        made += counts.get("thoughtTokens", 0)
    return Usage(sent, cached, made, total, counts.get("cachedWriteTokens", 0))
