"""What OpenCode tells or does only outside ACP: titles, waits for a limit, and v1's true usage.

Each `opencode acp` has a private server, so none of this reaches the user's background service.
"""

import asyncio
import base64
import json
import subprocess
import time
from collections.abc import Callable, Generator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import quote, urlencode

import psutil
from acp import schema

from graphx.adapters.host.acp import opencode, replays
from graphx.adapters.host.acp.agent import AgentProcess
from graphx.adapters.host.acp.client import AgentCalls
from graphx.adapters.host.acp.endings import fields, is_limit, read_usage
from graphx.adapters.host.acp.exchange import Exchange
from graphx.adapters.host.durable import write_durably
from graphx.protocol.execution import Limited
from graphx.protocol.tasks import Job
from graphx.protocol.values import Json, JsonObject, Usage

_API_ERRORS = (OSError, HTTPException, ValueError, KeyError, psutil.Error, subprocess.SubprocessError)
_API_SECONDS = 20
_WATCH_SECONDS = 0.5
# OpenCode may sit out a short wait itself. A wait of over a minute is one that the provider asked for.
_SHORT_WAIT, _LONG_WAIT = 5.0, 60.0
_NO_PLUGIN = (
    "OpenCode did not load GraphX's plugin, so this session gets no sub-agents; "
    f"allow {opencode.PLUGIN} in your `plugin.use` policies"
)


class AgentExtras:
    """What GraphX does for an agent beside ACP. For any agent but OpenCode, that is nothing."""

    def __init__(
        self,
        job: Job,
        agent: AgentProcess,
        client: AgentCalls,
        session: str,
        on_limit: Callable[[Limited], None],
    ) -> None:
        self._job = job
        self._agent = agent
        self._client = client
        self._session = session
        self._on_limit = on_limit
        self.on_usage: Callable[[Usage], None] = lambda _: None

    async def prepare(self, title: str | None) -> None:
        """`title` is given for a new session."""

    def begin(self) -> None:
        """The turn is about to begin."""

    def before_prompt(self) -> None:
        """A turn has more than one if the agent gives up after a refusal."""

    def notice(self, update: object) -> None:
        """Sees each update during the turn."""

    async def end(self, in_order: bool) -> Usage | None:
        """Returns the turn's usage, if it knows better than ACP."""


class _OpenCode(AgentExtras):
    def _on_retry(self, cause: str, time_of_retry: float) -> None:
        """Inside OpenCode, the wait for a limit to reset would use up the node's timeout."""
        if time_of_retry - time.time() > (_SHORT_WAIT if is_limit(cause) else _LONG_WAIT):
            self._on_limit(Limited(f"OpenCode: {cause}", time_of_retry))

    @contextmanager
    def _if_api_answers(self) -> Generator[None]:
        try:
            yield
        except _API_ERRORS as error:
            self._client.transcript.note("warning", f"OpenCode's API did not answer: {error}")


class OpenCodeV2(_OpenCode):
    _database: Path | None = None
    _has_warned = False
    _spent_before: Usage | None = None

    async def prepare(self, title: str | None) -> None:
        changes: JsonObject = {} if title is None else {"title": title}
        if opencode.lacks_plugin(self._agent.environment):
            self._client.transcript.note("warning", _NO_PLUGIN)
            # A session's own rules outrank those of the configuration and of its agent.
            changes["permissions"] = [{"action": "subagent", "resource": "*", "effect": "deny"}]
        if not changes:
            return
        # v2 keeps the password of its server to itself, so a second private one writes to the same database.
        request = ["PATCH", f"/api/session/{quote(self._session)}", "--data", json.dumps(changes)]
        with self._if_api_answers():
            await asyncio.to_thread(
                subprocess.run,
                ["opencode", "api", "--standalone", *request],
                cwd=self._job.directory,
                env=self._agent.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                timeout=_API_SECONDS,
                check=True,
            )

    def begin(self) -> None:
        write_durably(bytes(Exchange(self._job).unfinished), self._session.encode())
        self._watching = asyncio.create_task(self._watch())

    def before_prompt(self) -> None:
        self._forbid_replay()
        self._spent_before = self._spent_before or self._spent()

    def notice(self, update: object) -> None:
        meta = update.field_meta if isinstance(update, schema.SessionInfoUpdate) else None
        if retry := fields(fields(meta).get("opencode/retry")):
            error = fields(retry.get("error"))
            cause = f"{error.get('message')} ({error.get('type')})"
            self._client.transcript.announce("retrying", cause)
            self._on_retry(cause, datetime.fromisoformat(retry["nextRetryAt"]).timestamp())

    async def end(self, in_order: bool) -> None:
        self._watching.cancel()
        self._forbid_replay()
        if in_order:
            Exchange(self._job).unfinished.unlink(missing_ok=True)

    async def _watch(self) -> None:
        """For a count that OpenCode has set back, and for sub-agents that could not be denied."""
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            await asyncio.to_thread(self._forbid_replay)
            if self._spent_before and (spent := await asyncio.to_thread(self._spent)):
                self.on_usage(spent.since(self._spent_before))

    def _spent(self) -> Usage | None:
        with suppress(*replays.ERRORS):
            return self._database and replays.spent_in(self._database, self._session)
        return None

    def _forbid_replay(self) -> None:
        try:
            self._database = self._database or replays.database_of(
                psutil.Process(self._agent.pid), self._session
            )
            replays.forbid_replay(self._database, self._session)
        except replays.ERRORS as error:
            if not self._has_warned:
                self._has_warned = True
                self._client.transcript.note("warning", f"OpenCode's service may resume this session: {error}")


class OpenCodeV1(_OpenCode):
    """Talks to the HTTP server inside v1's `opencode acp`."""

    _spent_before: Usage | None = None

    async def prepare(self, title: str | None) -> None:
        with self._if_api_answers():
            self._address = _listening_address(psutil.Process(self._agent.pid))
            self._spent_before = await self._spent()
            if title is not None:
                await self._call("PATCH", f"/session/{quote(self._session)}", {"title": title})

    def begin(self) -> None:
        self._watching = asyncio.create_task(self._watch())

    async def end(self, in_order: bool) -> Usage | None:
        """Through ACP, v1 reports the usage of only the last model call in a turn."""
        self._watching.cancel()
        if self._spent_before is not None and in_order:
            with self._if_api_answers():
                return (await self._spent()).since(self._spent_before)
        return None

    async def _watch(self) -> None:
        """Through ACP, v1 tells neither of a wait to retry nor of a sub-agent's request for permission."""
        logged: set[float] = set()
        while self._spent_before is not None:
            await asyncio.sleep(_WATCH_SECONDS)
            with suppress(*_API_ERRORS):
                for status in map(fields, fields(await self._call("GET", "/session/status")).values()):
                    if status["type"] == "retry" and status["next"] not in logged:
                        logged.add(status["next"])
                        self._client.transcript.announce("retrying", status["message"])
                        self._on_retry(status["message"], status["next"] / 1000)
                for request in await self._call("GET", "/permission"):
                    if request["sessionID"] != self._session:
                        await self._answer_sub_agent(request)
                self.on_usage((await self._spent()).since(self._spent_before))

    async def _answer_sub_agent(self, request: Json) -> None:
        kind = "edit" if request["permission"] == "edit" else "other"
        # The patterns of an edit are paths from the top of the repository.
        paths = [str(Path(self._job.place.root, pattern)) for pattern in request["patterns"]]
        title = f"by a sub-agent: {request['permission']} {' '.join(request['patterns'])}"
        reply = "once" if self._client.decide(kind, title, paths) else "reject"
        await self._call("POST", f"/permission/{quote(request['id'])}/reply", {"reply": reply})

    async def _spent(self) -> Usage:
        tokens = (await self._call("GET", f"/session/{quote(self._session)}"))["tokens"]
        counts = {
            "inputTokens": tokens["input"],
            "outputTokens": tokens["output"],
            "thoughtTokens": tokens["reasoning"],
            "cachedReadTokens": tokens["cache"]["read"],
            "cachedWriteTokens": tokens["cache"]["write"],
        }
        return read_usage(counts | {"totalTokens": sum(counts.values())})

    async def _call(self, method: str, path: str, body: Json = None) -> Json:
        variables = self._agent.environment
        login = base64.b64encode(f"{variables[opencode.USERNAME]}:{variables[opencode.PASSWORD]}".encode())
        headers = {"authorization": f"Basic {login.decode()}", "content-type": "application/json"}
        target = f"{path}?{urlencode({'directory': self._job.directory})}"

        def call() -> Json:
            with closing(HTTPConnection(*self._address, timeout=_API_SECONDS)) as connection:
                connection.request(method, target, body and json.dumps(body), headers)
                response = connection.getresponse()
                if response.status != 200:
                    raise HTTPException(f"{method} {path} answered {response.status}")
                return json.load(response)

        return await asyncio.to_thread(call)


def extras_for(agent: AgentProcess, version: str) -> type[AgentExtras]:
    if not agent.is_opencode:
        return AgentExtras
    return OpenCodeV1 if version.startswith("1.") else OpenCodeV2


def _listening_address(launched: psutil.Process) -> tuple[str, int]:
    # `opencode` may be a wrapper around the real program.
    for process in (launched, *launched.children(recursive=True)):
        for connection in process.net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN and connection.laddr:
                host = connection.laddr.ip
                return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), connection.laddr.port
    raise OSError("it listens on no port")
