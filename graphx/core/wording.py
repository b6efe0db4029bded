"""How a message shows a value, and what a word that we do not know was meant to be."""

import json
from typing import cast

from graphx.core.suggest import closest, suggest
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Json, JsonObject

# What other workflow languages call our keys, in lower case and without separators.
_OTHER_NAMES = {
    "needs": "dependson depends dependencies requires deps",
    "when": "if condition",
    "condition": "check expression expr test",
    "run": "command cmd script shell args argv exec",
    "nodes": "steps jobs tasks body stages do",
    "type": "kind",
    "output": "outputs outputschema schema returns",
    "max": "maxrounds maxiterations maxattempts rounds times limit",
    "over": "items foreach in for",
    "with": "args arguments inputs input params",
    "cwd": "workingdirectory workdir dir directory",
    "env": "environment",
    "prompt": "message instructions question task",
    "retry": "retries maxattempts attempts",
    "maxAttempts": "attempts max retries count",
    "factor": "backoff multiplier",
    "maxParallel": "concurrency parallel parallelism",
    "onFailure": "continueonerror onerror allowfailure",
    "timeout": "timeoutminutes timeoutseconds",
    "outcome": "status result",
    "inputs": "params parameters variables vars",
    "uses": "workflow file",
    "command": "shell script bash exec run cmd",
    "verifier": "check test verify",
    "terminal": "end finish exit",
    "map": "foreach parallel fanout",
    "approval": "human approve",
    "workspaceMutation": "write mutation mutate workspace",
    "none": "read readonly",
}


def as_mapping(value: Json) -> JsonObject | None:
    return cast(JsonObject, value) if isinstance(value, dict) else None


def as_list(value: Json) -> list[Json] | None:
    return cast(list[Json], value) if isinstance(value, list) else None


def shown(value: Json) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else text[:59] + "…"


def _our_name(word: str, known: list[str]) -> str | None:
    plain = word.lower().replace("_", "").replace("-", "")
    return next((name for name in known if plain in _OTHER_NAMES.get(name, "").split()), None)


def meant(word: str, known: list[str]) -> str | None:
    return _our_name(word, known) or closest(word, known)


def correction(word: str, known: list[str]) -> str:
    return suggest(_our_name(word, known) or word, known, "remove it", quote='"')


def changed_secrets(names: tuple[str, ...]) -> GraphXError:
    return GraphXError(
        "secrets",
        f"{', '.join(names)} has changed, and this run's data or output may hold the earlier value",
        "set that value again and resume, or cancel the run and rerun it",
    )
