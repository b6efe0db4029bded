"""Opens the session of a turn: a new one, a continuation of an earlier task, or the attempt's own again.

It then sets the model, effort, mode and other options to values that the agent offers.
"""

import asyncio
from importlib.metadata import version
from pathlib import Path

from acp import PROTOCOL_VERSION, schema
from acp.client.connection import ClientSideConnection

from graphx.adapters.host.acp import opencode
from graphx.adapters.host.acp.client import AcpTranscript, AgentCalls
from graphx.adapters.host.acp.dialect import Dialect
from graphx.adapters.host.acp.exchange import PERMISSIONS_OPTION
from graphx.adapters.host.asking import ASK_SERVER, ask_command
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.values import Json, JsonObject

type SessionOffer = (
    schema.NewSessionResponse
    | schema.ForkSessionResponse
    | schema.ResumeSessionResponse
    | schema.LoadSessionResponse
)
type Option = schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean

# ACP leaves an option's id to the agent, and tells its meaning by a category.
_CATEGORIES = {"mode": "mode", "model": "model", "effort": "thought_level"}
_LISTED = 60


class AgentSession:
    id: str
    agent_version = ""
    model: str | None = None

    def __init__(
        self, connection: ClientSideConnection, client: AgentCalls, job: Job, task: AgentTask, dialect: Dialect
    ) -> None:
        self._connection = connection
        self._client = client
        self._job = job
        self._task = task
        self._dialect = dialect
        program, *arguments = ask_command(job, dialect.ask_tool)
        asking = schema.McpServerStdio(name=ASK_SERVER, command=program, args=arguments, env=[])
        # The library sends the keys that it does not know as `_meta`.
        self._setup: JsonObject = {"mcp_servers": [asking] if task.may_ask else [], **dialect.session_meta()}
        self._can_load = False
        self._can = schema.SessionCapabilities()

    async def open(self, history: Path) -> None:
        """If an earlier task cannot be forked, its conversation is written to `history` instead."""
        await self._greet()
        if self._task.may_ask and self._can.resume is None and not self._can_load:
            raise self._unable("cannot reopen a session, so it could not be given an answer", "take `ask` out")
        if self._job.handle is not None:
            self.id = self._job.handle
            offer = await self._reopen()
        else:
            offer = await self._create(history)
            self.id = offer.session_id
            if self._can.title is not None:
                await self._connection.set_session_title(session_id=self.id, title=self._task.title)
        options = SessionOptions(self._connection, self._job, self.id, offer)
        await options.apply(self._task, self._dialect)
        self.model = options.model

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

    async def _reopen(self) -> SessionOffer:
        here = self._job.directory
        if self._can.resume is not None:
            return await self._connection.resume_session(session_id=self.id, cwd=here, **self._setup)
        if self._can_load:
            return await self._connection.load_session(session_id=self.id, cwd=here, **self._setup)
        raise self._unable(
            "cannot reopen a session, as is needed for a repair, for guidance and after a limit",
            "give the node a `retry`, which starts a new one",
        )

    async def _create(self, history: Path) -> schema.NewSessionResponse | schema.ForkSessionResponse:
        here, earlier = self._job.directory, self._task.fork_of
        if earlier is not None:
            there = await self._directory_of(earlier)
            # OpenCode ties a fork to its directory, so a worktree's work would land in another checkout.
            if self._can.fork is not None and there and Path(there).resolve() == Path(here).resolve():
                return await self._connection.fork_session(session_id=earlier, cwd=here, **self._setup)
            await self._replay(earlier, there or here, history)
        return await self._connection.new_session(cwd=here, **self._setup)

    async def _directory_of(self, session: str) -> str | None:
        if self._can.list is None:
            return self._dialect.directory_of(session)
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
            transcript = AcpTranscript(file, lambda _: None)
            self._client.listeners = [transcript.add]
            await self._connection.load_session(session_id=session, cwd=directory, mcp_servers=[])
            # The library hands over updates in tasks of their own, which the reply can overtake.
            await asyncio.sleep(0)
            self._client.listeners = []
            transcript.end_line()

    def _unable(self, cause: str, fix: str) -> GraphXError:
        return GraphXError("provider", f"{self._job.path}: the agent {cause}", fix)


class SessionOptions:
    def __init__(self, connection: ClientSideConnection, job: Job, session: str, offer: SessionOffer) -> None:
        self._connection = connection
        self._job = job
        self._session = session
        self._options: list[Option] = list(offer.config_options or ())
        self._modes = offer.modes

    @property
    def model(self) -> str | None:
        option = self._find("model")
        return option and str(option.current_value)

    async def apply(self, task: AgentTask, dialect: Dialect) -> None:
        others = {key: value for key, value in task.options.items() if key not in ("mode", PERMISSIONS_OPTION)}
        mode = self._opencode_mode(task) if task.provider == "opencode" else dialect.mode()
        model = None if dialect.is_launched_with_model else task.model
        # In this order, since a mode may bring a model, and each model has efforts and options of its own.
        for name, value in (("mode", mode), ("model", model), ("effort", task.effort)):
            if value is not None:
                await self._set(name, self._find(name), value)
        for name, value in others.items():
            known = {
                option.id: option for option in self._options if option not in map(self._find, _CATEGORIES)
            }
            if name not in known:
                raise self._refusal(f"`options` has no key {name!r}", ["mode", PERMISSIONS_OPTION, *known])
            await self._set(name, known[name], value)

    def _opencode_mode(self, task: AgentTask) -> Json:
        """A session remembers its last mode, which need not suit this turn."""
        choices = _choices(self._find("mode"))
        if task.read_only:
            mode = opencode.reader_mode(task)
            # Giving rules to an agent that does not exist makes one, which has no description.
            described = [choice.value for choice in choices if choice.description]
            if mode not in described and self._job.handle is None:
                raise self._refusal(f"OpenCode has no agent {mode!r} with a `description`", described)
            return mode
        # OpenCode lists its default first.
        return task.options.get("mode", choices[0].value if choices else None)

    def _find(self, name: str) -> Option | None:
        by_meaning = (option for option in self._options if option.category == _CATEGORIES[name])
        return next(by_meaning, None) or next((option for option in self._options if option.id == name), None)

    async def _set(self, name: str, option: Option | None, value: Json) -> None:
        if option is None:
            # Modes came to ACP before options did, and some agents have only them.
            modes = self._modes.available_modes if name == "mode" and self._modes else []
            self._require(name, value, [mode.id for mode in modes])
            await self._connection.set_session_mode(session_id=self._session, mode_id=value)
            return
        is_switch = isinstance(option, schema.SessionConfigOptionBoolean)
        self._require(
            name, value, [True, False] if is_switch else [choice.value for choice in _choices(option)]
        )
        # Even if it is the current value, which may only stand for a default that the mode overrides.
        reply = await self._connection.set_config_option(
            config_id=option.id, session_id=self._session, value=value
        )
        self._options = list(reply.config_options)

    def _require(self, name: str, value: Json, offered: list[Json]) -> None:
        if not isinstance(value, str | bool) or value not in offered:
            raise self._refusal(f"the agent offers no {name} {value!r}", offered)

    def _refusal(self, cause: str, offered: list[Json]) -> GraphXError:
        more = f" and {len(offered) - _LISTED} more" if len(offered) > _LISTED else ""
        fix = f"use one of: {', '.join(map(str, offered[:_LISTED]))}{more}" if offered else "leave that key out"
        return GraphXError("invalid_option", f"{self._job.path}: {cause}", fix)


def _choices(option: Option | None) -> list[schema.SessionConfigSelectOption]:
    if not isinstance(option, schema.SessionConfigOptionSelect):
        return []
    return [
        choice
        for entry in option.options
        for choice in (entry.options if isinstance(entry, schema.SessionConfigSelectGroup) else [entry])
    ]
