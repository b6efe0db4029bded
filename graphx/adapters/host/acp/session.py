"""Opens the session of a turn: a new one, a continuation of an earlier task, or the attempt's own again."""

import asyncio
from importlib.metadata import version
from pathlib import Path

from acp import PROTOCOL_VERSION, schema
from acp.client.connection import ClientSideConnection

from graphx.adapters.host.acp.client import Client
from graphx.adapters.host.acp.settings import Offer, Settings
from graphx.adapters.host.acp.transcript import Transcript
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import AgentTask, Job


class Session:
    id: str
    agent_version = ""

    def __init__(self, connection: ClientSideConnection, client: Client, job: Job, task: AgentTask) -> None:
        self._connection = connection
        self._client = client
        self._job = job
        self._task = task
        self._can_load = False
        self._can = schema.SessionCapabilities()

    async def open(self, history: Path) -> None:
        """If an earlier task cannot be forked, its conversation is written to `history` instead."""
        await self._greet()
        if self._job.handle is not None:
            self.id = self._job.handle
            offer = await self._reopen()
        else:
            offer = await self._create(history)
            self.id = offer.session_id
            if self._can.title is not None:
                await self._connection.set_session_title(session_id=self.id, title=self._task.title)
        await Settings(self._connection, self._job, self.id, offer).apply(self._task)

    async def _greet(self) -> None:
        switches = schema.SessionConfigOptionsCapabilities(boolean=schema.BooleanConfigOptionCapabilities())
        reply = await self._connection.initialize(
            protocol_version=PROTOCOL_VERSION,
            client_capabilities=schema.ClientCapabilities(
                session=schema.ClientSessionCapabilities(config_options=switches)
            ),
            client_info=schema.Implementation(
                name="graphx", title="GraphX", version=version("graphx-executor")
            ),
        )
        if reply.protocol_version != PROTOCOL_VERSION:
            raise self._unable(
                f"speaks version {reply.protocol_version} of ACP and GraphX speaks {PROTOCOL_VERSION}",
                "use a release of it that does too",
            )
        capabilities = reply.agent_capabilities or schema.AgentCapabilities()
        self._can_load = bool(capabilities.load_session)
        self._can = capabilities.session_capabilities or self._can
        self.agent_version = reply.agent_info.version if reply.agent_info else ""

    async def _reopen(self) -> Offer:
        here = self._job.directory
        if self._can.resume is not None:
            return await self._connection.resume_session(session_id=self.id, cwd=here, mcp_servers=[])
        if self._can_load:
            return await self._connection.load_session(session_id=self.id, cwd=here, mcp_servers=[])
        raise self._unable(
            "cannot reopen a session, as is needed to repair an answer or to go on after a limit",
            "give the node a `retry`, which starts a new one",
        )

    async def _create(self, history: Path) -> schema.NewSessionResponse | schema.ForkSessionResponse:
        here, earlier = self._job.directory, self._task.fork_of
        if earlier is not None:
            there = await self._directory_of(earlier)
            # OpenCode ties a fork to its directory, so a worktree's work would land in another checkout.
            if self._can.fork is not None and there and Path(there).resolve() == Path(here).resolve():
                return await self._connection.fork_session(session_id=earlier, cwd=here, mcp_servers=[])
            await self._replay(earlier, there or here, history)
        return await self._connection.new_session(cwd=here, mcp_servers=[])

    async def _directory_of(self, session: str) -> str | None:
        if self._can.list is None:
            # Such an agent has only ACP's rule to go by, that a fork works in the directory it is given.
            return self._job.directory
        cursor = None
        while True:
            page = await self._connection.list_sessions(cursor=cursor)
            found = next((listed.cwd for listed in page.sessions if listed.session_id == session), None)
            if found or not page.sessions or page.next_cursor in (None, cursor):
                return found
            cursor = page.next_cursor

    async def _replay(self, session: str, directory: str, history: Path) -> None:
        if not self._can_load:
            raise self._unable(
                "can neither fork the earlier session here nor load it", "take `continueFrom` out"
            )
        with history.open("w", encoding="utf-8", errors="replace") as file:
            transcript = Transcript(file, lambda _: None)
            self._client.listeners = [transcript.add]
            await self._connection.load_session(session_id=session, cwd=directory, mcp_servers=[])
            # The library hands over updates in tasks of their own, which the reply can overtake.
            await asyncio.sleep(0)
            self._client.listeners = []
            transcript.end_line()

    def _unable(self, cause: str, fix: str) -> GraphXError:
        return GraphXError("provider", f"{self._job.path}: the agent {cause}; {fix}")
