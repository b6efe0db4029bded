"""Why a request gave no answer, in the provider's own words, without the keys that it may have echoed."""

import os
import re
import time

from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, ModelQuotaExceededError, ModelRateLimitError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model

from graphx.protocol.execution import Failed, Limited
from graphx.protocol.masks import first
from graphx.protocol.values import Failure

_MESSAGE_CHARACTERS = 4000
_SHORTEST_KEY = 4
_KEY_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# OpenAI's and Anthropic's keys, even in part; an Authorization header; a password or key in a URL.
_KEY_SHAPE = re.compile(r"\bsk-[\w*.-]{4,}|(?<=Bearer )[\w.~+/=-]{8,}|(?<=://)[^/@\s]+(?=@)|(?<=key=)[\w-]+")
# A request that is over the whole limit by itself, or a quota of nothing.
_NEVER_FITS = re.compile(r"request too large|\blimit: 0(?![.,]?\d)", re.IGNORECASE)
# What some OpenAI-compatible servers call a normal end. pydantic-ai does not know these.
_NORMAL_ENDS = {"stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_use", "tool_call", "tool_calls"}
# Cortex gives no reason for Claude. OpenRouter always gives one, but pydantic-ai may not keep it.
_NO_REASON_KEPT = ("snowflake", "openrouter")


def unavailable(name: str, error: Exception) -> Failed:
    fix = "write `model` as provider:name, and give the host that provider's key"
    return Failed(Failure("cannot_start", f"cannot use the model {name!r}: {_without_keys(str(error))}; {fix}"))


def refused(name: str, model: Model, error: BaseException) -> Failed | Limited:
    said = f"{type(error).__name__}: {error}"
    if error.__cause__ and not isinstance(error, ModelHTTPError):
        # "Connection error" alone does not say what went wrong.
        cause = error.__cause__.__cause__ or error.__cause__
        said += f" ({type(cause).__name__}: {cause})"
    message = f"{name}: {_without_keys(said, model)}"
    too_many = isinstance(error, ModelRateLimitError) or getattr(error, "status_code", None) == 429
    if too_many and _NEVER_FITS.search(said):
        return Failed(Failure("provider", f"{message}; no wait helps, so send less or raise the limit"))
    # Spent credit is a 429 too, but no wait brings it back.
    if too_many and isinstance(error, ModelAPIError) and not isinstance(error, ModelQuotaExceededError):
        return Limited(message, None if error.retry_after is None else time.time() + error.retry_after)
    return Failed(Failure("provider", message))


def unfinished(name: str, model: Model, response: ModelResponse) -> Failed | None:
    """pydantic-ai raises nothing for a refusal or for an answer that broke off. It returns what there is."""
    details = response.provider_details or {}
    reason = details.get("finish_reason") or details.get("block_reason")
    said = ": ".join(str(each) for each in (reason, details.get("refusal")) if each)
    if response.finish_reason == "content_filter":
        problem, fix = "the model refused, or a filter stopped its answer", "change the prompt or the model"
    elif not _has_finished(model, response, reason):
        problem, fix = "the answer ended before the model had finished", "add a `retry`, or check the provider"
    else:
        return None
    because = _without_keys(said, model) or "the provider gave no reason"
    return Failed(Failure("provider", f"{name}: {problem} ({because}); {fix}"))


def _has_finished(model: Model, response: ModelResponse, reason: object) -> bool:
    if response.state != "complete" or response.finish_reason == "error":
        return False
    if reason:
        return bool(response.finish_reason) or str(reason).lower() in _NORMAL_ENDS
    if hasattr(model, "_missing_finish_reason"):
        # A Chat Completions model makes up a "stop" when the server sent no reason.
        return response.provider_name in _NO_REASON_KEPT
    # A model that lives in this process, such as a test's, has no address and need give no reason.
    return bool(response.finish_reason) or response.provider_url is None


def _without_keys(text: str, model: Model | None = None) -> str:
    client = model.provider.client if model and model.provider else None
    keys = [getattr(client, attribute, None) for attribute in ("api_key", "auth_token")]
    keys += [value for name, value in os.environ.items() if _KEY_VARIABLE.search(name)]
    for key in sorted((key for key in keys if isinstance(key, str)), key=len, reverse=True):
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(key, "***")
    return first(_KEY_SHAPE.sub("***", text), _MESSAGE_CHARACTERS).encode(errors="backslashreplace").decode()
