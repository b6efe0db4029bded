"""The shape of a workflow file. docs/workflows.md explains every key.

These models check structure. A key marked `Value` may hold templates, so the compiler checks it against the
JSON Schema that the mark carries. A model is built only when a file first uses its kind.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, SkipValidation
from pydantic.alias_generators import to_camel

from graphx.protocol.keys import ARGV, NAME, OBJECT, SCHEMAS, TEXT, Kind
from graphx.protocol.providers import DEFAULT_PROVIDER
from graphx.protocol.values import JsonObject, Outcome, SideEffect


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


_EXPRESSION: JsonObject = {"type": ["string", "boolean"], "description": "An expression, without {{ }}."}
_FIELD: JsonObject = {"type": ["string", "object"], "description": "A JSON Schema, or the name of a type."}

Text = Annotated[Any, Value(TEXT)]
Condition = Annotated[Any, Written(_EXPRESSION)]
Label = Annotated[Any, Written({"type": ["string", "number"]})]
Run = Annotated[Any, Written({"anyOf": [{"type": ["string", "boolean"]}, _or_template(ARGV)["anyOf"][0]]})]
_WHOLE: JsonObject = {"required": ["properties"], "description": "One JSON Schema for all the fields."}
Fields = Annotated[dict[str, Any], Written({**OBJECT, "anyOf": [{"additionalProperties": _FIELD}, _WHOLE]})]


def _key(name: str) -> str:
    return to_camel(name.rstrip("_"))


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True, alias_generator=_key)


# Each node is checked by itself, against its model in SHAPES, so that one fault hides no other.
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
    timeout: Annotated[Any, Value(SCHEMAS["timeout"])] = None
    retry: Annotated[Any, Value(SCHEMAS["retry"])] = None


class AgentSet(Attempts):
    """Keys that agents share."""

    prompt: Text = None
    prompt_file: str = ""
    output: Fields = {}
    side_effect: SideEffect = "workspaceMutation"
    provider: Annotated[Any, Value(SCHEMAS["provider"])] = DEFAULT_PROVIDER
    command: Annotated[Any, Value(SCHEMAS["command"])] = None
    model: Annotated[Any, Value(SCHEMAS["model"])] = None
    effort: Annotated[Any, Value(SCHEMAS["effort"])] = None
    files: Annotated[Any, Value(SCHEMAS["files"])] = None
    env: Annotated[Any, Value(SCHEMAS["env"])] = None
    network: Annotated[Any, Value(SCHEMAS["network"])] = None
    ask: Annotated[Any, Value(SCHEMAS["ask"])] = None
    protect: Annotated[Any, Value(SCHEMAS["protect"])] = None
    options: Annotated[Any, Value(SCHEMAS["options"])] = None
    idle_timeout: Annotated[Any, Value(SCHEMAS["idleTimeout"])] = None


class Agent(AgentSet, NodeShape):
    agent: str = "default"
    continue_from: str = ""


class Process(Attempts, NodeShape):
    run: Run
    env: Annotated[Any, Value(SCHEMAS["env"])] = None
    stdin: Text = None
    cwd: Annotated[Any, Value(SCHEMAS["cwd"])] = None


class Command(Process):
    idle_timeout: Annotated[Any, Value(SCHEMAS["idleTimeout"])] = None
    output: Fields = {}
    side_effect: SideEffect = "workspaceMutation"
    protect: Annotated[Any, Value(SCHEMAS["protect"])] = None


class Verifier(Process):
    pass_exit_codes: Annotated[Any, Value(SCHEMAS["passExitCodes"])] = None
    settles: str = ""
    expires: bool = True


class Gate(NodeShape):
    condition: Condition


class Approval(NodeShape):
    prompt: Text = None
    output: Fields = {}
    expires: bool = True
    timeout: Annotated[Any, Value(SCHEMAS["timeout"])] = None
    on_timeout: Annotated[Any, Value(SCHEMAS["onTimeout"])] = None


class Terminal(NodeShape):
    outcome: Outcome
    output: Annotated[Any, Value(SCHEMAS["output"])] = None


class Function(Attempts, NodeShape):
    call: str
    with_: Annotated[Any, Value(SCHEMAS["with"])] = None
    output: Fields = {}
    side_effect: SideEffect = "workspaceMutation"


class Llm(Attempts, NodeShape):
    model: Annotated[Any, Value(NAME)]
    system: Text = None
    prompt: Text = None
    messages: Annotated[Any, Value(SCHEMAS["messages"])] = None
    tools: Annotated[Any, Value(SCHEMAS["tools"])] = None
    output: Fields = {}


class Merge(Attempts, NodeShape):
    from_: str
    commit: Annotated[Any, Value(SCHEMAS["commit"])] = None
    on_conflict: Annotated[Any, Value(SCHEMAS["onConflict"])] = None
    hooks: Annotated[Any, Value(SCHEMAS["hooks"])] = None


class Block(NodeShape):
    nodes: Nodes


class Loop(Block):
    max: Annotated[Any, Value(SCHEMAS["max"])]
    until: Condition = None
    patience: Annotated[Any, Value(SCHEMAS["patience"])] = None


class Map(Block):
    over: Annotated[Any, Written({"type": ["string", "array"], "description": "A list, or an expression."})]
    as_: str = "item"
    max_parallel: Annotated[Any, Value(SCHEMAS["maxParallel"])] = None
    sequential: Annotated[Any, Value(SCHEMAS["sequential"])] = None


class Worktree(Block):
    setup: Run = None
    copy_: Annotated[Any, Value(SCHEMAS["copy"])] = None
    as_before: Annotated[Any, Value(SCHEMAS["asBefore"])] = None


class Machine(Block):
    start: str
    max_steps: Annotated[Any, Value(SCHEMAS["maxSteps"])]
    state: Fields = {}
    with_: Annotated[Any, Value(SCHEMAS["with"])] = None


class SubWorkflow(NodeShape):
    uses: str
    with_: Annotated[Any, Value(SCHEMAS["with"])] = None


class Workspace(Shape):
    ignore: list[str] = []


class WorkflowFile(Shape):
    """A GraphX workflow."""

    version: Literal[1]
    name: Label
    description: Label = None
    inputs: Fields = {}
    nodes: Nodes
    max_parallel: Annotated[Any, Value(SCHEMAS["maxParallel"])] = None
    agents: dict[str, SkipValidation[AgentSet]] = {}
    workspace: SkipValidation[Workspace] | None = None
    secrets: list[str] = []
    budget: Annotated[Any, Value(SCHEMAS["budget"])] = None


SHAPES: dict[Kind, type[NodeShape]] = {
    "agent": Agent, "command": Command, "verifier": Verifier, "gate": Gate, "approval": Approval,
    "terminal": Terminal, "function": Function, "llm": Llm, "merge": Merge, "loop": Loop, "map": Map,
    "worktree": Worktree, "machine": Machine, "workflow": SubWorkflow,
}  # fmt: skip
