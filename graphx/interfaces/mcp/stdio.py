"""The SDK's stdio transport, with a limit on the size of a message."""

import os
import re
from collections.abc import Awaitable, Callable

import anyio
import anyio.to_thread
import msgspec
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp_types import INVALID_REQUEST, ErrorData, JSONRPCError, RequestId

from graphx.protocol.limits import MB, MCP_MESSAGE_BYTES

# Clients put a request's id before or after its params, so it can be found without parsing those.
_ID = rb'"id"\s*:\s*(-?[1-9][0-9]{0,17}|0|"[ !#-\[\]-~]*")'
_LEADING_ID, _TRAILING_ID = re.compile(rb"^\s*\{[^{]*?" + _ID), re.compile(_ID + rb"[^}]*\}\s*$")
_EDGE = 256


class _Lines(anyio.AsyncFile[str]):
    refuse: Callable[[RequestId | None], Awaitable[None]]

    def __init__(self) -> None:
        # A private copy of stdin, so that no child process can read from the client.
        super().__init__(open(os.dup(0)))  # noqa: SIM115
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        self._wire = open(self.wrapped.fileno(), "rb", closefd=False)  # noqa: SIM115

    async def readline(self) -> str:
        while not isinstance(line := await anyio.to_thread.run_sync(self._read), str):
            await self.refuse(line[0])
        return line

    def _read(self) -> str | tuple[RequestId | None]:
        """A line, or the id in one that was too long to keep."""
        line = self._wire.readline(MCP_MESSAGE_BYTES + 1)
        if len(line) <= MCP_MESSAGE_BYTES:
            return line.decode(errors="replace")
        start, end = line[:_EDGE], line[-_EDGE:]
        while not end.endswith(b"\n") and (line := self._wire.readline(MB)):
            end = (end + line)[-_EDGE:]
        found = _LEADING_ID.search(start) or _TRAILING_ID.search(end)
        return (found and msgspec.json.decode(found[1]),)


async def serve_stdio(server: Server) -> None:
    lines = _Lines()
    async with stdio_server(lines) as (incoming, outgoing):

        async def refuse(request: RequestId | None) -> None:
            message = f"the message is larger than {MCP_MESSAGE_BYTES // MB} MB; put the data in a file"
            error = ErrorData(code=INVALID_REQUEST, message=message)
            await outgoing.send(SessionMessage(JSONRPCError(jsonrpc="2.0", id=request, error=error)))

        lines.refuse = refuse
        await server.run(incoming, outgoing, server.create_initialization_options())
