"""The SDK's stdio transport, with a limit on the size of a message and with `Framing`."""

import os
import re
from collections import deque

import anyio
import anyio.to_thread
import msgspec
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp_types import INVALID_REQUEST, RequestId

from graphx.interfaces.mcp.framing import Framing, refusal
from graphx.protocol.limits import MB, MCP_MESSAGE_BYTES

# Clients put a request's id before or after its params, so it can be found without parsing those.
_ID = rb'"id"\s*:\s*(-?[1-9][0-9]{0,17}|0|"[ !#-\[\]-~]*")'
_LEADING_ID, _TRAILING_ID = re.compile(rb"^\s*\{[^{]*?" + _ID), re.compile(_ID + rb"[^}]*\}\s*$")
_EDGE = 256


class _Lines(anyio.AsyncFile[str]):
    framing: Framing

    def __init__(self) -> None:
        # A private copy of stdin, so that no child process can read from the client.
        super().__init__(open(os.dup(0)))  # noqa: SIM115
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        self._wire = open(self.wrapped.fileno(), "rb", closefd=False)  # noqa: SIM115
        self._unpacked: deque[str] = deque()

    async def readline(self) -> str:
        while not self._unpacked:
            line = await anyio.to_thread.run_sync(self._read)
            if not isinstance(line, str):
                cause = f"the message is larger than {MCP_MESSAGE_BYTES // MB} MB; put the data in a file"
                await self.framing.send(refusal(INVALID_REQUEST, cause, line[0]))
            elif line:
                self._unpacked.extend(await self.framing.unpack(line))
            else:
                return ""
        return self._unpacked.popleft()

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
    to_client, from_server = anyio.create_memory_object_stream[SessionMessage]()
    async with stdio_server(lines) as (incoming, outgoing), anyio.create_task_group() as tasks:
        lines.framing = Framing(lambda message: outgoing.send(SessionMessage(message)))

        async def relay() -> None:
            async with outgoing, from_server:
                async for each in from_server:
                    await lines.framing.send(each.message)

        tasks.start_soon(relay)
        async with to_client:
            await server.run(incoming, to_client, server.create_initialization_options())
