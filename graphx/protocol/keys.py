"""The kinds of node, and the JSON Schema of each key that is evaluated when its node starts.

The compiler holds constants to these, and the engine the values of templates. They are kept apart from the
models of the workflow file, because the engine does not import pydantic.
"""

from typing import Literal

from graphx.protocol.limits import BUDGET_USD, LEAST_USD, PARALLEL
from graphx.protocol.providers import PROVIDERS
from graphx.protocol.values import JsonObject

type Kind = Literal[
    "agent", "command", "verifier", "gate", "approval", "terminal", "function", "llm", "merge",
    "loop", "map", "worktree", "machine", "workflow", "closing",
]  # fmt: skip

RETRY_CODES = (
    "timeout", "idle_timeout", "exit_code", "provider", "invalid_output", "cannot_start", "exception",
    "cleanup", "lost", "protected_path", "undeclared_mutation", "output_limit", "interrupted",
    "merge_conflict", "commit_refused", "git_failed", "workspace_changed", "workspace_error",
)  # fmt: skip


def _record(*required: str, **properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "required": [*required], "additionalProperties": False}


def _list(items: JsonObject, least: int = 0) -> JsonObject:
    return {"type": "array", "items": items, "minItems": least}


# Any value fits, and is rendered as text.
TEXT: JsonObject = {"type": "string"}
NAME: JsonObject = {"type": "string", "minLength": 1}
OBJECT: JsonObject = {"type": "object"}
# A JSON Schema, which is never a template.
SCHEMA: JsonObject = {"type": "object"}
COUNT: JsonObject = {"type": "integer", "minimum": 1}
DELAY: JsonObject = {"type": ["string", "number"], "format": "duration"}
TIME_LIMIT: JsonObject = {**DELAY, "exclusiveMinimum": 0}
_DOLLARS: JsonObject = {"type": "number", "minimum": LEAST_USD, "maximum": BUDGET_USD}
FLAG: JsonObject = {"type": "boolean"}
ARGV = _list(TEXT, 1)
RETRY = _record(
    maxAttempts=COUNT,
    delay=DELAY,
    factor={"type": "number", "minimum": 1},
    maxDelay=DELAY,
    jitter={"type": ["number", "boolean"], "minimum": 0, "maximum": 1},
    on=_list({"type": "string", "enum": [*RETRY_CODES]}),
    restore=FLAG,
)
_ROLE: JsonObject = {"type": "string", "enum": ["user", "assistant", "tool"]}
_MESSAGE = {**_record("role", role=_ROLE, content=TEXT), "additionalProperties": True}
_TOOL = _record("name", name=NAME, description=TEXT, parameters=SCHEMA)
_ASK: JsonObject = {
    **_record("timeout", timeout=TIME_LIMIT, onTimeout={"type": "string", "enum": ["continue", "fail"]}),
    "type": ["boolean", "object"],
}
OPTIONAL_NAME: JsonObject = {**NAME, "type": ["string", "null"]}
NAMES = _list(NAME)
ENV: JsonObject = {**OBJECT, "additionalProperties": TEXT}

# Keys that take any value as text, such as `prompt`, are not here.
SCHEMAS: dict[str, JsonObject] = {
    "timeout": TIME_LIMIT,
    "idleTimeout": TIME_LIMIT,
    "retry": RETRY,
    "provider": {"type": "string", "enum": [*PROVIDERS]},
    "command": ARGV,
    "model": OPTIONAL_NAME,
    "effort": OPTIONAL_NAME,
    "files": NAMES,
    "env": ENV,
    "network": FLAG,
    "ask": _ASK,
    "onTimeout": {"type": "string", "enum": ["reject", "fail"]},
    "protect": NAMES,
    "options": OBJECT,
    "cwd": OPTIONAL_NAME,
    "passExitCodes": _list({"type": "integer", "minimum": 0, "maximum": 255}, 1),
    "output": OBJECT,
    "with": OBJECT,
    "messages": _list(_MESSAGE, 1),
    "tools": _list(_TOOL),
    "commit": OPTIONAL_NAME,
    "onConflict": {"type": "string", "enum": ["fail", "markers"]},
    "hooks": FLAG,
    "max": COUNT,
    "patience": COUNT,
    "maxParallel": {**COUNT, "maximum": PARALLEL},
    "sequential": FLAG,
    "copy": NAMES,
    "asBefore": NAMES,
    "maxSteps": {**COUNT, "minimum": 0},
    "budget": _record(tokens=COUNT, usd=_DOLLARS, time=TIME_LIMIT),
}


# Where a kind has a schema of its own for a key. A block's `with` is held to the fields that it fills instead.
_OWN_SCHEMAS: dict[tuple[Kind | None, str], JsonObject | None] = {
    ("llm", "model"): NAME,
    ("machine", "with"): None,
    ("workflow", "with"): None,
}


def schema_of(kind: Kind | None, key: str) -> JsonObject | None:
    return _OWN_SCHEMAS.get((kind, key), SCHEMAS.get(key))
