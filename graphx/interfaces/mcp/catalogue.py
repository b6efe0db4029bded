"""The tools and their arguments. Every model turn pays for these words, and start-up for these imports."""

import re
from typing import Annotated, Any, Literal

import msgspec
from mcp_types import Tool, ToolAnnotations
from msgspec import UNSET, Meta, UnsetType

from graphx.core.suggest import suggest
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Dispatch, JsonObject, Record, Resolution

# No path, id or key has a NUL, and the system calls that take them would not accept one.
_NAME = Meta(max_length=4096, pattern=r"^[^\u0000]*$")
Name = Annotated[str, _NAME]
Object = dict[str, Any]
Workflow = Annotated[str, Meta(description="A path, a name, or the workflow's text")]
Workspace = Annotated[str, _NAME, Meta(description="Default: the server's directory")]
ThreadId = Annotated[str, _NAME, Meta(description="Only for clients that send no _meta.threadId")]

# Codex runs a tool unasked if it only reads, or if it is neither destructive nor open to the world.
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_UNATTENDED = ToolAnnotations(destructive_hint=False, open_world_hint=False, idempotent_hint=True)
_ASKS = ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=True)


class Arguments(Record, frozen=True, forbid_unknown_fields=True):
    """A subclass's docstring is its tool's description."""


class List(Arguments, frozen=True):
    """List workflows and templates with their inputs, and recent runs."""

    workspace: Workspace = ""


class Validate(Arguments, frozen=True):
    """Check a workflow without running it. Returns its problems, or what it would execute."""

    workflow: Workflow
    workspace: Workspace = ""


class Start(Arguments, frozen=True):
    """Start a run of a workflow, outside the sandbox, and return at once. Then call graphx_next."""

    workflow: Workflow
    inputs: Object = {}
    workspace: Workspace = ""
    dispatch: Annotated[Dispatch, Meta(description="Default: host")] = "host"
    request_id: Annotated[Name, Meta(description="Any unique text; a repeat returns the same run")] = ""
    branch: Annotated[Name, Meta(description="Work in a worktree; success makes this branch")] = ""
    base: Annotated[Name, Meta(description="Of the branch. Default: HEAD")] = ""
    pr: Annotated[bool, Meta(description="Also push, and open a pull request")] = False
    title: Annotated[str, Meta(description="Of the commit and pull request")] = ""


class Next(Arguments, frozen=True):
    """Wait until a run ends, needs a person or has tasks to create. Do what `next` says."""

    run: Name
    wait_seconds: Annotated[float, Meta(ge=0, description="Leave out to wait long")] | UnsetType = UNSET
    ended: Annotated[tuple[Name, ...], Meta(description="Thread ids of tasks that have ended")] = ()


class Bind(Arguments, frozen=True):
    """For a worker task: take the ticket in your prompt and get its contract. On an error, stop."""

    ticket: Name
    thread_id: ThreadId = ""


class Submit(Arguments, frozen=True):
    """For a worker task: hand in `output`, or `error` if you cannot do the work. Then end your turn."""

    ticket: Name
    thread_id: ThreadId = ""
    output: Object | str | UnsetType = UNSET
    error: str | UnsetType = UNSET


class Status(Arguments, frozen=True):
    """Report on a run, or with `path` on one node: its value, log and diff. `part` pages one of them."""

    run: Name
    path: Name = ""
    part: Literal["value", "log", "diff", "message", "receipt"] | UnsetType = UNSET
    offset: Annotated[int, Meta(ge=0, le=2**53, description="The last page's nextOffset")] = 0


class Answer(Arguments, frozen=True):
    """Put a waiting approval to the person, in a form. Without forms, pass what the person decided."""

    run: Name
    path: Name
    approve: bool | UnsetType = UNSET
    note: str = ""
    fields: Object = {}
    tree: Annotated[Name, Meta(description="From attention")] | UnsetType = UNSET


class Tell(Arguments, frozen=True):
    """Put an agent's question to the person, in a form. Or pass their answer or guidance as `text`."""

    run: Name
    path: Name
    text: str | UnsetType = UNSET
    question: Annotated[int, Meta(ge=1, le=2**53, description="questionNumber, to answer")] | UnsetType = UNSET


class Resolve(Arguments, frozen=True):
    """Record the person's decision on an ambiguous or blocked node. `output` goes with accept."""

    run: Name
    path: Name
    action: Resolution
    output: Object | UnsetType = UNSET
    attempt: Annotated[Name, Meta(description="From attention")] | UnsetType = UNSET


class Pause(Arguments, frozen=True):
    """Start nothing new in a run until graphx_resume."""

    run: Name


class Resume(Arguments, frozen=True):
    """Go on with a paused or blocked run. `tokens`, `usd` and `time` (such as 2h) are new budget totals."""

    run: Name
    tokens: int | UnsetType = UNSET
    time: str | float | UnsetType = UNSET
    usd: float | UnsetType = UNSET


class Cancel(Arguments, frozen=True):
    """Stop all work of a run and end it."""

    run: Name


TOOLS: dict[str, tuple[type[Arguments], ToolAnnotations]] = {
    "graphx_list": (List, _READS),
    "graphx_validate": (Validate, _READS),
    "graphx_start": (Start, _ASKS),
    "graphx_next": (Next, _UNATTENDED),
    "graphx_bind": (Bind, _UNATTENDED),
    "graphx_submit": (Submit, _UNATTENDED),
    "graphx_status": (Status, _READS),
    "graphx_answer": (Answer, _ASKS),
    "graphx_tell": (Tell, _ASKS),
    "graphx_resolve": (Resolve, _ASKS),
    "graphx_pause": (Pause, _ASKS),
    "graphx_resume": (Resume, _ASKS),
    "graphx_cancel": (Cancel, _ASKS),
}


def list_tools() -> list[Tool]:
    return [
        Tool(name=name, description=shape.__doc__, input_schema=_input_schema(shape), annotations=annotations)
        for name, (shape, annotations) in TOOLS.items()
    ]


def _input_schema(shape: type[Arguments]) -> JsonObject:
    schema = msgspec.json.schema(shape)["$defs"][shape.__name__]
    properties = {name: _for_models(each) for name, each in schema["properties"].items()}
    return {
        "type": "object",
        "properties": properties,
        "required": schema["required"],
        "additionalProperties": False,
    }


def _for_models(schema: JsonObject) -> JsonObject:
    """Without defaults, bounds and patterns, which Codex drops anyway."""
    kept = {key: schema[key] for key in ("type", "enum", "anyOf", "description") if key in schema}
    if "items" in schema:
        kept["items"] = _for_models(schema["items"])
    return {"type": "string", **kept} if "enum" in kept else kept


def read_arguments(tool: str, given: JsonObject) -> Arguments:
    shape = TOOLS[tool][0]
    known = shape.__struct_encode_fields__
    for name in given:
        if name not in known:
            raise GraphXError(
                "invalid_arguments", f"{tool} has no argument {name!r:.80}", suggest(name, known, "")
            )
    try:
        # Models write null for an argument that they leave out.
        return msgspec.convert({name: value for name, value in given.items() if value is not None}, shape)
    except (msgspec.ValidationError, OverflowError) as error:
        cause = re.sub(r"matching regex '.*'", "without a NUL character", str(error))
        argument = cause.rpartition("`$.")[2].removesuffix("`")
        choices = _input_schema(shape)["properties"].get(argument, {}).get("enum")
        fix = f"use one of {', '.join(choices)}" if choices else f"it takes {', '.join(known)}"
        raise GraphXError("invalid_arguments", f"{tool}: {cause:.300}", fix) from None
