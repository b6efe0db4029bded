"""The shape of a workflow file. docs/workflows.md explains every key.

These models check structure. A key marked `Value` may hold templates, so the compiler checks it against the
JSON Schema that the mark carries. A model is built only when a file first uses its kind.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, SkipValidation
from pydantic.alias_generators import to_camel

from graphx.protocol.limits import PARALLEL
from graphx.protocol.values import JsonObject, Outcome, SideEffect

RETRY_CODES = (
    "timeout", "exit_code", "provider", "invalid_output", "cannot_start", "exception", "cleanup", "lost",
    "protected_path", "undeclared_mutation", "output_limit", "interrupted", "merge_conflict", "commit_refused",
    "git_failed", "workspace_changed", "workspace_error",
)  # fmt: skip


class Written:
    """Marks a key that the compiler checks. Editors are shown `schema`."""

    def __init__(self, schema: JsonObject) -> None:
        self.schema = schema

    def __get_pydantic_json_schema__(self, *_: object) -> JsonObject:
        return dict(self.schema)


class Value(Written):
    """Marks a key that is evaluated when its node starts. `schema` describes the result."""

    def __get_pydantic_json_schema__(self, *_: object) -> JsonObject:
        return _or_template(self.schema)


def _or_template(schema: JsonObject) -> JsonObject:
    if "format" in schema:
        return {"type": ["string", "number"], "description": "Seconds, or text such as 90s, 30m or 1h."}
    if "string" in schema.get("type", ()) and "enum" not in schema:
        return {"type": ["string", "number", "boolean"]}
    written = dict(schema)
    if "properties" in schema:
        written["properties"] = {key: _or_template(part) for key, part in schema["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            written[key] = _or_template(schema[key])
    return {"anyOf": [written, {"type": "string", "pattern": r"\{[{%]"}]} if schema else {}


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
_EXPRESSION: JsonObject = {"type": ["string", "boolean"], "description": "An expression, without {{ }}."}
_FIELD: JsonObject = {"type": ["string", "object"], "description": "A JSON Schema, or the name of a type."}

Text = Annotated[Any, Value(TEXT)]
Name = Annotated[Any, Value({**NAME, "type": ["string", "null"]})]
Names = Annotated[Any, Value(_list(NAME))]
Flag = Annotated[Any, Value(FLAG)]
Mapping = Annotated[Any, Value(OBJECT)]
Env = Annotated[Any, Value({**OBJECT, "additionalProperties": TEXT})]
Width = Annotated[Any, Value({**COUNT, "maximum": PARALLEL})]
Condition = Annotated[Any, Written(_EXPRESSION)]
Label = Annotated[Any, Written({"type": ["string", "number"]})]
Run = Annotated[Any, Written({"anyOf": [{"type": ["string", "boolean"]}, _or_template(ARGV)["anyOf"][0]]})]
Fields = Annotated[dict[str, Any], Written({**OBJECT, "additionalProperties": _FIELD})]


def _key(name: str) -> str:
    return to_camel(name.rstrip("_"))


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True, alias_generator=_key)


# Each node is checked by itself, against its model in KINDS, so that one fault hides no other.
Nodes = dict[str, Any]


class Route(Shape):
    to: str
    when: Condition = None


class Router(Shape):
    router: str
    to: list[str]


class NodeShape(Shape):
    type: str
    description: Label = None
    needs: list[str] = []
    after: list[str] = []
    always: list[str] = []
    when: Condition = None
    on_failure: Literal["stop", "continue"] = "stop"
    # Only in a machine.
    next: SkipValidation[str | list[Route] | Router] = ""
    patch: dict[str, Any] = {}


class Attempts(Shape):
    timeout: Annotated[Any, Value(TIME_LIMIT)] = None
    retry: Annotated[Any, Value(RETRY)] = None


class AgentSet(Attempts):
    """Keys that agents share."""

    prompt: Text = None
    prompt_file: str = ""
    output: Fields = {}
    side_effect: SideEffect = "workspaceMutation"
    provider: Literal["codex", "opencode", "acp"] = "codex"
    command: Annotated[Any, Value(ARGV)] = None
    model: Name = None
    effort: Name = None
    files: Names = None
    env: Env = None
    network: Flag = None
    protect: Names = None
    options: Mapping = None


class Agent(AgentSet, NodeShape):
    agent: str = "default"
    continue_from: str = ""


class Process(Attempts, NodeShape):
    run: Run
    env: Env = None
    stdin: Text = None
    cwd: Name = None


class Command(Process):
    output: Fields = {}
    side_effect: SideEffect = "workspaceMutation"
    protect: Names = None


class Verifier(Process):
    pass_exit_codes: Annotated[Any, Value(_list({"type": "integer", "minimum": 0, "maximum": 255}, 1))] = None
    settles: str = ""
    expires: bool = True


class Gate(NodeShape):
    condition: Condition


class Approval(NodeShape):
    prompt: Text = None
    output: Fields = {}
    expires: bool = True


class Terminal(NodeShape):
    outcome: Outcome
    output: Mapping = None


class Function(Attempts, NodeShape):
    call: str
    with_: Mapping = None
    output: Fields = {}
    side_effect: SideEffect = "workspaceMutation"


class Llm(Attempts, NodeShape):
    model: Annotated[Any, Value(NAME)]
    system: Text = None
    prompt: Text = None
    messages: Annotated[Any, Value(_list(_MESSAGE, 1))] = None
    tools: Annotated[Any, Value(_list(_TOOL))] = None
    output: Fields = {}


class Merge(Attempts, NodeShape):
    from_: str
    commit: Name = None
    on_conflict: Annotated[Any, Value({"type": "string", "enum": ["fail", "markers"]})] = None
    hooks: Flag = None


class Block(NodeShape):
    nodes: Nodes


class Loop(Block):
    max: Annotated[Any, Value(COUNT)]
    until: Condition = None


class Map(Block):
    over: Annotated[Any, Written({"type": ["string", "array"], "description": "A list, or an expression."})]
    as_: str = "item"
    max_parallel: Width = None
    sequential: Flag = None


class Worktree(Block):
    copy_: Names = None
    as_before: Names = None


class Machine(Block):
    start: str
    max_steps: Annotated[Any, Value({**COUNT, "minimum": 0})]
    state: Fields = {}
    with_: Mapping = None


class SubWorkflow(NodeShape):
    uses: str
    with_: Mapping = None


class Workspace(Shape):
    ignore: list[str] = []


class WorkflowFile(Shape):
    """A GraphX workflow."""

    version: Literal[1]
    name: Label
    description: Label = None
    inputs: Fields = {}
    nodes: Nodes
    max_parallel: Width = None
    agents: dict[str, SkipValidation[AgentSet]] = {}
    workspace: SkipValidation[Workspace] | None = None
    secrets: list[str] = []
    budget: Annotated[Any, Value(_record(tokens=COUNT, time=TIME_LIMIT))] = None


KINDS: dict[str, type[NodeShape]] = {
    "agent": Agent, "command": Command, "verifier": Verifier, "gate": Gate, "approval": Approval,
    "terminal": Terminal, "function": Function, "llm": Llm, "merge": Merge, "loop": Loop, "map": Map,
    "worktree": Worktree, "machine": Machine, "workflow": SubWorkflow,
}  # fmt: skip
