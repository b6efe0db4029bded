"""One tool call: who makes it, on which thread it runs, and how its result or error goes back."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import anyio
import anyio.to_thread
import mcp_types as types
import msgspec
from anyio.from_thread import check_cancelled
from mcp.server import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from graphx.application.client import Client
from graphx.interfaces.mcp import approvals, catalogue, questions, tools
from graphx.interfaces.mcp.forms import Form
from graphx.interfaces.mcp.sizes import clip
from graphx.interfaces.showing.deadlines import seconds_left
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import MCP_PAGE_BYTES, MCP_WAIT_SECONDS
from graphx.protocol.requests import Caller
from graphx.protocol.values import Json, JsonObject
from graphx.wiring import open_client

_shared_client = cache(open_client)
# Apart from anyio's own pool, in which waiting calls would starve the threads that serve stdin and stdout.
_THREADS = anyio.CapacityLimiter(256)
_FORM = "form"
# Claude Code moves a call to the background after two minutes, and many other clients give up after one.
_CLAUDE_WAIT, _SHORT_WAIT = 110.0, 50.0


async def call_tool(
    context: ServerRequestContext, params: types.CallToolRequestParams
) -> types.CallToolResult | types.InputRequiredResult:
    try:
        arguments = catalogue.read_arguments(params.name, params.arguments or {})
        meta = dict(context.meta or {})
        client = _shared_client(serving=True).on_behalf_of(_caller(meta), check_cancelled)
        if isinstance(arguments, catalogue.Next) and arguments.wait_seconds is msgspec.UNSET:
            arguments = msgspec.structs.replace(arguments, wait_seconds=_usual_wait(meta))
        if isinstance(arguments, catalogue.Answer | catalogue.Tell) and _has_forms(context):
            return await _ask_the_person(context, params, client, arguments)
        return _result(await _blocking(tools.perform, client, arguments))
    except GraphXError as error:
        return _failure(error)
    except OSError as error:
        return _failure(GraphXError("system", f"{error}", "mend that, and call again"))
    except Exception as error:
        logging.getLogger(__name__).exception("%s failed", params.name)
        return _failure(GraphXError("internal", f"a fault in GraphX: {error!r}", "try the command line"))


async def _blocking[*Ts, T](function: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """A cancelled call still waits for its thread, which stops waiting when it sees that."""
    return await anyio.to_thread.run_sync(function, *arguments, limiter=_THREADS)


def _caller(meta: JsonObject) -> Caller:
    turn = meta.get("x-codex-turn-metadata")
    parent = _text_at(turn, "parent_thread_id")
    # Sub-agents at any depth share a session, which has the id of the task that they descend from.
    return Caller(_text_at(meta, "threadId"), parent, parent and _text_at(turn, "session_id"), is_program=True)


def _usual_wait(meta: JsonObject) -> float:
    if _text_at(meta, "threadId"):
        return MCP_WAIT_SECONDS
    return _CLAUDE_WAIT if "claudecode/toolUseId" in meta else _SHORT_WAIT


def _text_at(mapping: Json, key: str) -> str | None:
    value = mapping.get(key) if mapping.__class__ is dict else None
    return value if isinstance(value, str) else None


def _result(payload: Json, *, failed: bool = False) -> types.CallToolResult:
    encoded = msgspec.json.encode(payload)
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=encoded.decode())],
        structured_content=msgspec.json.decode(encoded),
        is_error=failed,
    )


def _failure(error: GraphXError) -> types.CallToolResult:
    """In the payload too, because Codex does not show `isError` to the model."""
    return _result({"error": {"code": error.code, "message": clip(error.message, MCP_PAGE_BYTES)}}, failed=True)


def _has_forms(context: ServerRequestContext) -> bool:
    capabilities = context.session.client_capabilities
    elicitation = capabilities and capabilities.elicitation
    # Before there were modes, an empty capability meant forms.
    return elicitation is not None and (elicitation.form is not None or elicitation.url is None)


async def _ask_the_person(
    context: ServerRequestContext,
    params: types.CallToolRequestParams,
    client: Client,
    arguments: catalogue.Answer | catalogue.Tell,
) -> types.CallToolResult | types.InputRequiredResult:
    if isinstance(arguments, catalogue.Answer):
        form = await _blocking(approvals.form_or_result, client, arguments)
    else:
        form = await _blocking(questions.form_or_result, client, arguments)
    if not isinstance(form, Form):
        if isinstance(arguments, catalogue.Tell) and params.input_responses:
            cause = f"the question of {arguments.path} was settled while the form was open"
            raise GraphXError("already_decided", cause, "tell the person that this reply was not passed on")
        return _result(form)
    reply = None
    if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
        # The client shows the form, and then repeats the call with the reply.
        reply = (params.input_responses or {}).get(_FORM)
        if reply is None or params.request_state != form.digest:
            question = types.ElicitRequestFormParams(message=form.message, requested_schema=form.schema)
            requests: types.InputRequests = {_FORM: types.ElicitRequest(params=question)}
            return types.InputRequiredResult(input_requests=requests, request_state=form.digest)
    else:
        with suppress(MCPError, ValidationError), anyio.move_on_after(seconds_left(form.deadline)):
            reply = await context.session.elicit_form(form.message, form.schema, context.request_id)
    filled = reply.content if isinstance(reply, types.ElicitResult) and reply.action == "accept" else None
    return _result(await _blocking(form.take, filled or {}))
