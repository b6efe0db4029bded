"""What OpenCode tells only through its own API, and not through ACP.

Each `opencode acp` has a private server, so none of this reaches the user's background service.
"""

import asyncio
import base64
import json
import subprocess
from http.client import HTTPConnection, HTTPException
from urllib.parse import quote, urlencode

import psutil

from graphx.adapters.host.acp import opencode
from graphx.adapters.host.acp.agent import AgentProcess
from graphx.adapters.host.acp.endings import fields, read_usage
from graphx.protocol.values import Json, Usage

# The turn goes on without whatever such an error hides.
API_ERRORS = (OSError, HTTPException, ValueError, psutil.Error, subprocess.SubprocessError)
_SECONDS = 20


async def name_in_v2(agent: AgentProcess, directory: str, session: str, title: str) -> None:
    """v2 keeps the password of its server to itself, so a second private one writes to the same database."""
    request = ["PATCH", f"/api/session/{quote(session)}", "--data", json.dumps({"title": title})]
    await asyncio.to_thread(
        subprocess.run,
        ["opencode", "api", "--standalone", *request],
        cwd=directory,
        env=agent.environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        timeout=_SECONDS,
        check=True,
    )


class ServerV1:
    """The HTTP server inside v1's `opencode acp`."""

    def __init__(self, agent: AgentProcess, directory: str, session: str) -> None:
        self._session = session
        self._query = urlencode({"directory": directory})
        login = f"{agent.environment[opencode.USERNAME]}:{agent.environment[opencode.PASSWORD]}".encode()
        self._headers = {"authorization": f"Basic {base64.b64encode(login).decode()}"}
        self._address = _listening_address(psutil.Process(agent.pid))

    async def name(self, title: str) -> None:
        await self._call("PATCH", f"/session/{quote(self._session)}", {"title": title})

    async def usage(self) -> Usage:
        """Of the whole session. Through ACP, v1 reports only the last model call of a turn."""
        tokens = fields(fields(await self._call("GET", f"/session/{quote(self._session)}")).get("tokens"))
        cache = fields(tokens.get("cache"))
        counts = {
            "inputTokens": tokens.get("input", 0),
            "outputTokens": tokens.get("output", 0),
            "thoughtTokens": tokens.get("reasoning", 0),
            "cachedReadTokens": cache.get("read", 0),
            "cachedWriteTokens": cache.get("write", 0),
        }
        return read_usage(counts | {"totalTokens": sum(counts.values())})

    async def retries(self) -> list[tuple[str, float]]:
        """The cause and the time of each model call that waits to be tried again, perhaps for hours."""
        statuses = map(fields, fields(await self._call("GET", "/session/status")).values())
        return [
            (status["message"], status["next"] / 1000) for status in statuses if status.get("type") == "retry"
        ]

    async def unheard_requests(self) -> list[tuple[str, str]]:
        """The id and the tool of each sub-agent's request for permission, which would wait for ever."""
        pending = map(fields, await self._call("GET", "/permission"))
        return [(one["id"], one["permission"]) for one in pending if one["sessionID"] != self._session]

    async def answer(self, request: str, allowed: bool) -> None:
        await self._call(
            "POST", f"/permission/{quote(request)}/reply", {"reply": "once" if allowed else "reject"}
        )

    async def _call(self, method: str, path: str, body: Json = None) -> Json:
        def call() -> Json:
            connection = HTTPConnection(*self._address, timeout=_SECONDS)
            try:
                headers = self._headers | {"content-type": "application/json"}
                connection.request(method, f"{path}?{self._query}", body and json.dumps(body), headers)
                response = connection.getresponse()
                if response.status != 200:
                    raise HTTPException(f"{method} {path} answered {response.status}")
                return json.load(response)
            finally:
                connection.close()

        return await asyncio.to_thread(call)


def _listening_address(launched: psutil.Process) -> tuple[str, int]:
    # `opencode` may be a wrapper around the real program.
    for process in (launched, *launched.children(recursive=True)):
        for connection in process.net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN and connection.laddr:
                host = connection.laddr.ip
                return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), connection.laddr.port
    raise OSError("it listens on no port")
