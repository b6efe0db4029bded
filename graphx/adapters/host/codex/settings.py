"""What a job asks of Codex, as the parameters of its thread and its turn.

An output schema is rewritten for OpenAI's strict mode, which wants a type on every schema, closed objects, and
every property required. The result may allow more than the original does, so the core checks each answer
against the original.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple, cast

import msgspec

from graphx.adapters.host.asking import ASK_SERVER, ask_command
from graphx.adapters.host.processes import ATTEMPT_VARIABLE
from graphx.adapters.host.workspace.gitdirs import own_git_directory
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import CODEX_INLINE_BYTES, CODEX_PROMPT_CHARACTERS
from graphx.protocol.masks import Mask
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.values import Json, JsonObject, Record

_IMAGES = {".png", ".jpg", ".jpeg", ".gif", ".webp"}
_DEFAULT_CONFIG = {
    # Otherwise Codex waits for an unreachable provider for ever.
    "features.unbounded_connection_retries": False,
}
# A shell snapshot and a login shell's profile would each bring back a variable that the policy leaves out.
_WITHHOLDING_CONFIG = {"features.shell_snapshot": False, "allow_login_shell": False}
# Codex does not tell a thread's settings, but it lists its MCP servers. So one that never starts marks ours.
MARKER_SERVER = "graphx-attempt"
_FORCED_CONFIG = {
    f"mcp_servers.{MARKER_SERVER}": {"command": "true", "enabled": False},
    # A goal makes Codex start turns of its own, after the attempt has ended.
    "features.goals": False,
}
_ASKING = {
    # Else a turn may begin without the tool.
    "required": True,
    "default_tools_approval_mode": "approve",
    # Else the model learns of the tool only if it searches, and in code mode need not see what it replies.
    "omit_tools_from": ["deferred", "code_mode"],
}
# GraphX sets these itself, so it could only ignore them.
_OWN_KEYS = ("sandbox_mode", "sandbox_workspace_write", "default_permissions", "approval_policy")

# For strict mode. A keyword that is in neither of the first two sets is left out, and the model
# is told of it in the prompt.
_KEPT = {"type", "enum", "description", "minimum", "maximum", "minItems", "maxItems"}
_NEEDLESS = {"title", "$schema", "$comment", "properties", "required", "additionalProperties", "items", "$defs"}
_SHAPING = {"allOf", "prefixItems", "patternProperties", "if", "$dynamicRef", "dependentSchemas"}
_TYPES: dict[type, str] = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_MOST_DEPTH = 10
_MOST_PROPERTIES = 5000
# Longer enums have a further limit, on their text.
_MOST_CHOICES = 250


class CodexOptions(Record, frozen=True, forbid_unknown_fields=True):
    """A node's `options`. `sandbox` and `writableRoots` are for the turns that may write."""

    sandbox: Literal["workspace-write", "danger-full-access"] = "workspace-write"
    writable_roots: tuple[str, ...] = ()
    config: JsonObject = {}


class CodexSettings:
    def __init__(self, job: Job, task: AgentTask) -> None:
        self._job = job
        self._task = task
        try:
            self._options = msgspec.convert(task.options, CodexOptions)
        except msgspec.ValidationError as error:
            fix = "Codex takes `sandbox` (workspace-write or danger-full-access), `writableRoots` and `config`"
            raise GraphXError("invalid_option", f"{job.path}: `options`: {error}", fix) from error
        for key in self._options.config:
            if key.split(".")[0] in _OWN_KEYS:
                fix = "use `sideEffect`, `network`, `options.sandbox` or `options.writableRoots`"
                raise GraphXError("invalid_option", f"{job.path}: `options.config` cannot set {key}", fix)
        self._strict = make_strict(task.output_schema) if task.output_schema is not None else None

    @property
    def names_provider(self) -> bool:
        return "model_provider" in self._options.config

    @property
    def _artifacts(self) -> list[str]:
        return [self._job.artifacts] if self._job.artifacts else []

    @property
    def _writes_only_artifacts(self) -> bool:
        return self._task.read_only and bool(self._artifacts)

    def thread(self, user_config: JsonObject) -> JsonObject:
        """For thread/start, fork and resume. Always read-only: else Codex marks the folder trusted for good."""
        config: JsonObject = {}
        withholding = _WITHHOLDING_CONFIG if self._task.withheld else {}
        for layer in (_DEFAULT_CONFIG, withholding, self._options.config, _FORCED_CONFIG):
            for key, value in layer.items():
                _merge(config, _nest(key.split("."), value))
        _merge(config, _without_graphx(user_config))
        if self._task.may_ask:
            program, *arguments = ask_command(self._job)
            _merge(config, {"mcp_servers": {ASK_SERVER: {"command": program, "args": arguments, **_ASKING}}})
            # Models prefer Codex's own tools for this, whose questions would reach nobody.
            _merge(config, {"tools": {"experimental_request_user_input": {"enabled": False}}})
        _merge(config, {"shell_environment_policy": self._environment(config, user_config)})
        return {
            **self._common(),
            "sandbox": "read-only",
            "model": self._task.model,
            "config": dict(_flatten(config)),
        }

    def turn(self, user_config: JsonObject, content: list[JsonObject]) -> JsonObject:
        return {
            **self._common(),
            # A turn has no workspace roots, so that only its policy says what it may write. That also sets it
            # apart from what the thread stores. Otherwise a daemon that restarts would go on with a cut turn by
            # itself, with none of the task's `env` or `config`.
            "environments": [
                {"environmentId": "local", "cwd": self._job.directory, "runtimeWorkspaceRoots": []}
            ],
            "input": content,
            "clientUserMessageId": message_id(self._job),
            "sandboxPolicy": self._sandbox(user_config),
            "model": self._task.model,
            "effort": self._task.effort,
            "outputSchema": self._strict.schema if self._strict else None,
        }

    def content(self) -> list[JsonObject]:
        """The prompt and its attachments."""
        parts = [self._task.prompt]
        images: list[JsonObject] = []
        room = CODEX_INLINE_BYTES
        mask = Mask.of({name: value for name in self._task.withheld if (value := os.environ.get(name))})
        for name in self._task.files:
            path = Path(self._job.directory, name)
            if not os.path.exists(path):
                raise GraphXError(
                    "cannot_start", f"{self._job.path}: `files` names {path}, which does not exist"
                )
            if path.suffix.lower() in _IMAGES:
                images.append({"type": "localImage", "path": str(path)})
            elif (text := _small_text(path, room)) is None:
                parts.append(f"Read this as part of the task: {path}")
            else:
                room -= len(text.encode())
                parts.append(f"<file path={json.dumps(str(path), ensure_ascii=False)}>\n{mask(text)}\n</file>")
        if self._strict and not self._strict.complete:
            schema = json.dumps(self._task.output_schema, ensure_ascii=False)
            parts.append(
                f"Make your last message one JSON object, alone, that matches this JSON Schema:\n{schema}"
            )
        text = "\n\n".join(parts)
        if len(text) > CODEX_PROMPT_CHARACTERS:
            raise GraphXError(
                "cannot_start",
                f"{self._job.path}: "
                f"the prompt has {len(text):,} characters and Codex takes {CODEX_PROMPT_CHARACTERS:,}",
                "put the bulk in a file and name it in `files`",
            )
        return [{"type": "text", "text": text}, *images]

    def _common(self) -> JsonObject:
        return {
            "cwd": self._job.directory,
            "runtimeWorkspaceRoots": [self._job.place.root],
            "approvalPolicy": "never",
            # Not a model that reviews, and may grant, on the user's behalf.
            "approvalsReviewer": "user",
        }

    def _sandbox(self, user_config: JsonObject) -> JsonObject:
        if self._writes_only_artifacts:
            return {
                "type": "workspaceWrite",
                "writableRoots": self._artifacts,
                "networkAccess": self._task.network,
                "excludeSlashTmp": True,
                "excludeTmpdirEnvVar": True,
            }
        if self._task.read_only:
            return {"type": "readOnly", "networkAccess": self._task.network}
        if self._options.sandbox == "danger-full-access":
            return {"type": "dangerFullAccess"}
        usual = _table(user_config, "sandbox_workspace_write")
        asked = [
            os.path.join(self._job.directory, os.path.expanduser(one)) for one in self._options.writable_roots
        ]
        return {
            "type": "workspaceWrite",
            "writableRoots": [
                self._job.place.root,
                # Codex keeps a root's `.git` read-only unless it is named too.
                *map(os.fsdecode, filter(None, [own_git_directory(self._job.place)])),
                *self._artifacts,
                *map(os.path.normpath, asked),
                *usual.get("writable_roots", ()),
            ],
            "networkAccess": self._task.network,
            "excludeSlashTmp": usual.get("exclude_slash_tmp", False),
            "excludeTmpdirEnvVar": usual.get("exclude_tmpdir_env_var", False),
        }

    def _environment(self, config: JsonObject, user_config: JsonObject) -> JsonObject:
        variables = {**self._job.variables, **self._task.env, ATTEMPT_VARIABLE: self._job.attempt}
        policy = _table(user_config, "shell_environment_policy") | _table(config, "shell_environment_policy")
        withheld, filters = self._task.withheld, _table(policy, "filters")
        # What the user's own policy sets comes after what is excluded.
        added: JsonObject = {
            "set": {name: "" for name in withheld if name in _table(policy, "set")} | variables
        }
        # Codex applies a list of allowed names last, to the variables that are set here too. It takes either
        # `filters` or the two lists.
        if filters:
            included = dict.fromkeys(variables if "include" in filters.values() else (), "include")
            return added | {"filters": included | dict.fromkeys(withheld, "exclude")}
        if allowed := policy.get("include_only"):
            added["include_only"] = [*allowed, *variables]
        if withheld:
            added["exclude"] = [*policy.get("exclude", ()), *withheld]
        return added


def message_id(job: Job) -> str:
    return f"graphx:{job.attempt}:{job.turn}"


def _small_text(path: Path, room: int) -> str | None:
    try:
        return path.read_text("utf-8-sig") if path.is_file() and path.stat().st_size <= room else None
    except OSError, UnicodeDecodeError:
        return None


def _without_graphx(user_config: JsonObject) -> JsonObject:
    """Switch off GraphX's server under any name, and its plugin. Naming one that is not there is an error."""
    servers = [
        name
        for name, server in _table(user_config, "mcp_servers").items()
        if name == "graphx" or _runs_graphx([server.get("command") or "", *(server.get("args") or ())])
    ]
    plugins = [name for name in _table(user_config, "plugins") if name.startswith("graphx@")]
    return {
        "mcp_servers": {name: {"enabled": False} for name in servers},
        "plugins": {name: {"enabled": False} for name in plugins},
    }


def _runs_graphx(command: list[str]) -> bool:
    return "mcp" in command and any(os.path.basename(word).split(".")[0] == "graphx" for word in command)


def _table(config: JsonObject, key: str) -> JsonObject:
    value = config.get(key)
    table = cast("JsonObject", value) if isinstance(value, dict) else {}
    return {name: entry for name, entry in table.items() if entry is not None}


def _nest(keys: list[str], value: Json) -> Json:
    return {keys[0]: _nest(keys[1:], value)} if keys else value


def _merge(into: JsonObject, other: JsonObject) -> None:
    for key, value in other.items():
        if isinstance(value, dict):
            into[key] = _table(into, key)
            _merge(into[key], cast("JsonObject", value))
        else:
            into[key] = value


def _flatten(config: JsonObject, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """Dotted keys, as a whole table would replace what the server's own command line has set in it."""
    for key, value in config.items():
        if isinstance(value, dict) and not any("." in name for name in cast("JsonObject", value)):
            yield from _flatten(cast("JsonObject", value), f"{prefix}{key}.")
        else:
            yield prefix + key, value


class Strict(NamedTuple):
    # None if strict mode cannot express the shape.
    schema: JsonObject | None
    # Whether it says all that the original does.
    complete: bool


class _Inexpressible(Exception):
    pass


def make_strict(schema: JsonObject) -> Strict:
    converter = _Converter(schema.get("$defs", {}))
    try:
        strict = converter.convert(schema, 1)
    except _Inexpressible:
        return Strict(None, complete=False)
    return Strict(strict, converter.complete) if strict.get("type") == "object" else Strict(None, False)


class _Converter:
    def __init__(self, definitions: JsonObject) -> None:
        self._definitions = definitions
        self._parts = 0
        self._choices = 0
        self.complete = True

    def convert(self, given: Json, depth: int) -> JsonObject:
        self._parts += 1
        if not isinstance(given, dict) or depth > _MOST_DEPTH or self._parts > _MOST_PROPERTIES:
            raise _Inexpressible
        schema = dict(cast("JsonObject", given))
        if _SHAPING & schema.keys():
            raise _Inexpressible
        if "$ref" in schema:
            # Written out in place. One that refers to itself runs into the limit on depth.
            target = self._definitions.get(schema.pop("$ref").removeprefix("#/$defs/"))
            return self._described(self.convert(target, depth + 1), schema)
        if branches := schema.pop("anyOf", None) or schema.pop("oneOf", None):
            return self._described({"anyOf": [self.convert(one, depth + 1) for one in branches]}, schema)
        if "const" in schema:
            schema["enum"] = [schema.pop("const")]
        if "enum" in schema:
            schema["type"] = self._type_of(schema["enum"])
            if not all(map(_is_plain, schema["enum"])):
                del schema["enum"]
                self.complete = False
        if "type" not in schema:
            raise _Inexpressible
        self.complete &= schema.keys() <= _KEPT | _NEEDLESS
        strict = {key: value for key, value in schema.items() if key in _KEPT}
        if "array" in _types(schema):
            strict["items"] = self.convert(schema.get("items"), depth + 1)
        if "object" in _types(schema):
            strict |= self._closed(schema, depth)
        return strict

    def _described(self, strict: JsonObject, siblings: JsonObject) -> JsonObject:
        if siblings.keys() & {"properties", "items", "required"}:
            raise _Inexpressible
        self.complete &= siblings.keys() <= {"description", "title"}
        return strict | {key: value for key, value in siblings.items() if key == "description"}

    def _type_of(self, choices: list[object]) -> Json:
        self._choices += len(choices)
        if not choices or self._choices > _MOST_CHOICES or any(type(one) not in _TYPES for one in choices):
            raise _Inexpressible
        names = list(dict.fromkeys(_TYPES[type(one)] for one in choices))
        return names[0] if len(names) == 1 else names

    def _closed(self, schema: JsonObject, depth: int) -> JsonObject:
        properties: JsonObject = schema.get("properties", {})
        required = set(schema.get("required", ()))
        # An object with no properties is a free mapping, unless it says otherwise.
        if schema.get("additionalProperties", not properties) is not False or required - properties.keys():
            raise _Inexpressible
        if not all(map(_is_plain, properties)):
            raise _Inexpressible
        strict = {name: self.convert(field, depth + 1) for name, field in properties.items()}
        for name in strict.keys() - required:
            strict[name] = {"anyOf": [strict[name], {"type": "null"}]}
        return {"properties": strict, "required": list(strict), "additionalProperties": False}


def _is_plain(literal: Json) -> bool:
    """Strict mode refuses a choice or a name that JSON must escape, as for a quote or a newline."""
    return "\\" not in json.dumps(literal, ensure_ascii=False)


def _types(schema: JsonObject) -> list[str]:
    return [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
