"""Guidance for a running turn. ACP has no call for that, but Claude Code adds one."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from acp import RequestError
from acp.client.connection import ClientSideConnection
from acp.connection import StreamEvent

from graphx.adapters.host.acp.endings import fields
from graphx.adapters.host.acp.exchange import Exchange
from graphx.protocol.talk import Guidance
from graphx.protocol.values import Json


class Steering:
    """Each number is sent once, by the turn's only process. It is heard when Claude Code echoes it."""

    def __init__(self, exchange: Exchange, on_heard: Callable[[str], None]) -> None:
        self._exchange = exchange
        self._on_heard = on_heard
        self._news = asyncio.Event()
        self._has_begun = asyncio.Event()
        self._taken: set[int] = set()
        self._queued: list[Guidance] = []

    def wake(self) -> None:
        self._news.set()

    async def serve(self, connection: ClientSideConnection, session: str) -> None:
        """Until it is cancelled, or the turn takes no more. The rest then begins the next turn, in order."""
        await self._has_begun.wait()
        with suppress(RequestError, ConnectionError):
            while True:
                self._news.clear()
                for each in self._exchange.guidance():
                    if each.number not in self._taken and not await self._send(connection, session, each):
                        return
                await self._news.wait()

    async def _send(self, connection: ClientSideConnection, session: str, guidance: Guidance) -> bool:
        self._taken.add(guidance.number)
        self._queued.append(guidance)
        request = {
            "sessionId": session,
            "prompt": [{"type": "text", "text": guidance.text}],
            # Otherwise it would begin a turn of its own if this one is over.
            "_meta": {"steering": {"idleBehavior": "promptRequired"}},
        }
        return fields(await connection.ext_method("session/steering", request)).get("outcome") == "injected"

    def observe(self, event: StreamEvent) -> None:
        echo = fields(fields(event.message.get("params")).get("message"))
        if event.message.get("method") != "_claude/sdkMessage" or not echo.get("isReplay"):
            return
        # The first is the echo of the prompt.
        self._has_begun.set()
        content: Json = fields(echo.get("message")).get("content")
        for text in [content] if isinstance(content, str) else [fields(it).get("text") for it in content or ()]:
            if heard := next((each for each in self._queued if each.text == text), None):
                self._queued.remove(heard)
                self._exchange.note_heard(heard.number)
                self._on_heard(heard.text)
