"""An `llm` node's keys as a pydantic-ai request, and the response as the node's value."""

import re
from contextlib import nullcontext
from typing import Any

import msgspec
from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from graphx.adapters.host.functions.results import plain
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Returned
from graphx.protocol.masks import first
from graphx.protocol.tasks import LlmTask
from graphx.protocol.values import Json, JsonObject, Usage

# The tool by which a model gives structured output, if that is its way.
_OUTPUT_TOOL = "final_result"
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


class _Call(msgspec.Struct):
    id: str
    name: str
    arguments: dict[str, Any] = {}


class _Message(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    role: str
    content: Any = ""
    tool_calls: list[_Call] = []
    tool_call_id: str | None = None
    name: str | None = None


def messages(task: LlmTask) -> list[ModelMessage]:
    history: list[ModelMessage] = []
    asking: list[ModelRequestPart] = [SystemPromptPart(task.system)] if task.system else []
    # The name of each tool call that has no result yet, by id.
    unanswered: dict[str, str] = {}
    for number, fields in enumerate(task.messages, 1):
        try:
            message = msgspec.convert(fields, _Message)
        except msgspec.ValidationError as error:
            keys = "role, content, toolCalls (id, name, arguments) and toolCallId"
            raise _unsendable(number, f"is malformed ({error})", f"its keys are {keys}") from None
        content = message.content
        text = content if isinstance(content, str) else msgspec.json.encode(content).decode()
        if message.role == "user":
            asking.append(UserPromptPart(text))
        elif message.role == "tool":
            call = message.tool_call_id or next(iter(unanswered), "")
            if call not in unanswered:
                fix = "put an assistant message with `toolCalls` before it, and name one in `toolCallId`"
                raise _unsendable(number, "answers no tool call", fix)
            asking.append(ToolReturnPart(unanswered.pop(call), text, call))
        elif message.role == "assistant":
            calls = [ToolCallPart(call.name, call.arguments, call.id) for call in message.tool_calls]
            unanswered |= {call.id: call.name for call in message.tool_calls}
            history += [ModelRequest(asking)] if asking else []
            history.append(ModelResponse([TextPart(text), *calls] if text else calls))
            asking = []
        else:
            raise _unsendable(number, f"has the role {message.role!r}", "use user, assistant or tool")
    return [*history, ModelRequest(asking)] if asking else history


def _unsendable(number: int, cause: str, fix: str) -> GraphXError:
    return GraphXError("cannot_start", f"message {number} {cause}", fix)


async def send(
    model: Model, history: list[ModelMessage], task: LlmTask, *, is_own: bool, loop_lasts: bool
) -> ModelResponse:
    tools = [
        ToolDefinition(
            name=tool["name"],
            description=tool.get("description"),
            parameters_json_schema=tool.get("parameters") or {"type": "object", "properties": {}},
        )
        for tool in task.tools
    ]
    parameters = ModelRequestParameters(function_tools=tools)
    if task.output_schema is not None:
        description = "Give the final answer."
        output_tool = ToolDefinition(
            name=_OUTPUT_TOOL, description=description, parameters_json_schema=task.output_schema, kind="output"
        )
        # "auto" lets each model use the way that it is best at.
        parameters = ModelRequestParameters(
            function_tools=tools,
            output_mode="auto",
            output_object=OutputObjectDefinition(task.output_schema, _OUTPUT_TOOL),
            output_tools=[output_tool],
        )
    # Retrying is the workflow's decision.
    settings: ModelSettings = {"max_retries": 0}
    if not is_own:
        # As an agent of pydantic-ai does with a model that it does not enter: it may come from another loop.
        model._refresh_http_client()  # pyright: ignore[reportPrivateUsage]
        if not loop_lasts and model.provider and hasattr(model.provider.client, "default_headers"):
            # A connection that stayed in the caller's pool would outlive its loop, and fail the next request.
            own = model.settings
            headers = own["extra_headers"] if own and "extra_headers" in own else {}
            settings["extra_headers"] = {**headers, "Connection": "close"}
    # Leaving a model closes its client, which is for whoever made it to do.
    async with model if is_own else nullcontext():
        return await model_request(model, history, model_settings=settings, model_request_parameters=parameters)


def usage(response: ModelResponse) -> Usage:
    spent = response.usage
    return Usage(
        spent.input_tokens,
        spent.cache_read_tokens,
        spent.output_tokens,
        spent.total_tokens,
        spent.cache_write_tokens,
    )


def answer(task: LlmTask, response: ModelResponse) -> Returned:
    # Only text can be used in part. A provider may close the braces of a call that it cut short.
    if response.finish_reason == "length" and (task.output_schema is not None or response.tool_calls):
        raise GraphXError("invalid_output", "the model's answer was cut at its token limit", "ask for less")
    if task.output_schema is not None:
        return Returned(plain(_output(response)))
    calls = [
        {"id": call.tool_call_id, "name": call.tool_name, "arguments": _arguments(call)}
        for call in response.tool_calls
    ]
    # Some APIs call it a plain stop when the model calls a tool, so the calls themselves decide.
    reason = "tool_call" if calls else "length" if response.finish_reason == "length" else "stop"
    value = {
        "text": response.text or "",
        "toolCalls": calls,
        "finishReason": reason,
        "usage": usage(response).counts(),
    }
    return Returned(plain(value))


def _output(response: ModelResponse) -> Json:
    for call in response.tool_calls:
        if call.tool_name == _OUTPUT_TOOL:
            return _arguments(call)
    if response.tool_calls:
        problem = f"the model called {response.tool_calls[0].tool_name} instead of answering"
        raise GraphXError("invalid_output", problem, "a node without `output` reports tool calls")
    text = (response.text or "").strip()
    fenced = _FENCED.fullmatch(text)
    return _object(fenced[1] if fenced else text, "the model's answer")


def _arguments(call: ToolCallPart) -> JsonObject:
    text = call.args if call.args and isinstance(call.args, str) else call.args_as_json_str()
    return _object(text, f"what the model passed to {call.tool_name}")


def _object(text: str, what: str) -> JsonObject:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except msgspec.DecodeError, RecursionError, UnicodeError:
        fix = "add a `retry` or use another model"
        raise GraphXError("invalid_output", f"{what} is not a JSON object: {first(text, 200)!r}", fix) from None
