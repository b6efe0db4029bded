"""What JSON-RPC asks for and the SDK leaves out: batches, and errors for lines that are no message."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from mcp_types import (
    INVALID_REQUEST,
    PARSE_ERROR,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCResponse,
    RequestId,
)
from pydantic import RootModel

from graphx.protocol.values import Json

# No version of MCP before it or after it has them.
_WITH_BATCHES = "2025-03-26"
_NO_MESSAGE = "this is no JSON-RPC message"


@dataclass(eq=False)
class _Batch:
    awaited: list[RequestId]
    replies: list[JSONRPCMessage]


def refusal(code: int, message: str, request: RequestId | None = None) -> JSONRPCError:
    return JSONRPCError(jsonrpc="2.0", id=request, error=ErrorData(code=code, message=message))


class Framing:
    """Stands between the wire and the server, which sees and sends only single messages."""

    def __init__(self, write: Callable[[Any], Awaitable[None]]) -> None:
        self._write = write
        self._version: Json = None
        self._batches: list[_Batch] = []

    async def unpack(self, line: str) -> list[str]:
        """The messages in a line. What is none is answered here."""
        try:
            value = json.loads(line)
        except json.JSONDecodeError as error:
            if line.strip():
                await self._write(refusal(PARSE_ERROR, f"this line is not JSON: {error}"))
            return []
        except ValueError, RecursionError:
            # Too deep or too long a number for Python. The SDK answers that.
            return [line]
        if _is_message(value):
            await self._note_cancel(value)
            return [line]
        if value.__class__ is not list or not value:
            await self._write(refusal(INVALID_REQUEST, _NO_MESSAGE))
        elif self._version != _WITH_BATCHES:
            cause = f"only MCP {_WITH_BATCHES} has batches; send each message on a line of its own"
            await self._write(refusal(INVALID_REQUEST, cause))
        else:
            return await self._open_batch(value)
        return []

    async def send(self, message: JSONRPCMessage) -> None:
        if isinstance(message, JSONRPCResponse) and "serverInfo" in message.result:
            self._version = message.result.get("protocolVersion")
        is_reply = isinstance(message, JSONRPCResponse | JSONRPCError)
        if not (is_reply and await self._settle(message.id, message)):
            await self._write(message)

    async def _open_batch(self, members: list[Json]) -> list[str]:
        messages = [each for each in members if _is_message(each)]
        awaited = [each["id"] for each in messages if "method" in each and type(each.get("id")) in (int, str)]
        batch = _Batch(awaited, [refusal(INVALID_REQUEST, _NO_MESSAGE)] * (len(members) - len(messages)))
        self._batches.append(batch)
        await self._close_if_whole(batch)
        for message in messages:
            await self._note_cancel(message)
        return list(map(json.dumps, messages))

    async def _note_cancel(self, message: Json) -> None:
        """A cancelled request gets no reply, so its batch must not wait for one."""
        params = message.get("params")
        if message.get("method") == "notifications/cancelled" and params.__class__ is dict:
            await self._settle(params.get("requestId"))

    async def _settle(self, request: RequestId | None, *replies: JSONRPCMessage) -> bool:
        """Says whether the request belongs to a batch."""
        batch = next((each for each in self._batches if request in each.awaited), None)
        if batch is None or request is None:
            return False
        batch.awaited.remove(request)
        batch.replies += replies
        await self._close_if_whole(batch)
        return True

    async def _close_if_whole(self, batch: _Batch) -> None:
        if not batch.awaited:
            self._batches.remove(batch)
            if batch.replies:
                await self._write(RootModel[list[JSONRPCMessage]](batch.replies))


def _is_message(value: Json) -> bool:
    return value.__class__ is dict and any(key in value for key in ("method", "result", "error"))
