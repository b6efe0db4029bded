"""One turn with an agent over ACP: open the session, send the prompt, and say how it ended."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Generator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TextIO, cast

import acp
from acp import RequestError, schema
from pydantic import ValidationError

from graphx.adapters.host.acp import endings, prompt
from graphx.adapters.host.acp.agent import AgentProcess
from graphx.adapters.host.acp.client import Client
from graphx.adapters.host.acp.endings import fields, provider_failure
from graphx.adapters.host.acp.exchange import Exchange, Result, TurnEnding
from graphx.adapters.host.acp.opencode_api import API_ERRORS, ServerV1, name_in_v2
from graphx.adapters.host.acp.permissions import Permissions
from graphx.adapters.host.acp.session import Session
from graphx.adapters.host.acp.transcript import Transcript
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Answered, Limited, Lost
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.values import NO_USAGE, JsonObject, Usage

# Some agents end their turn when a permission is refused. They are told to go on this many times.
_NUDGES = 3
# OpenCode may sit out a short wait itself. A wait of over a minute is one that the provider asked for.
_SHORT_WAIT, _LONG_WAIT = 5.0, 60.0
_WATCH_SECONDS = 0.5


class Conversation:
    def __init__(
        self, job: Job, task: AgentTask, agent: AgentProcess, log: TextIO, on_activity: Callable[[str], None]
    ) -> None:
        self._job = job
        self._task = task
        self._agent = agent
        self._history = Exchange(job).history
        self._transcript = Transcript(log, on_activity)
        self._client = Client(self._transcript, Permissions(job, task))
        self._attachments = prompt.attachments(job, task)
        self._server: ServerV1 | None = None
        self._spent_before = NO_USAGE
        # Set to the turn's ending when GraphX cuts it short.
        self._cut: asyncio.Future[TurnEnding] = asyncio.get_running_loop().create_future()

    async def open(self) -> str:
        """Make the session ready, with no model call, and return its id."""
        stdin, stdout = await self._agent.connect(self._transcript.aside)
        self._connection = acp.connect_to_agent(
            cast("acp.Client", self._client), stdin, stdout, observers=[self._client.observe]
        )
        self._session = Session(self._connection, self._client, self._job, self._task)
        place = f"{self._job.path}: "
        try:
            await self._while_alive(self._session.open(self._history))
        except ConnectionError:
            cause = await self._agent.explain_silence()
            raise GraphXError("cannot_start", f"{place}before it opened a session, {cause}") from None
        except (RequestError, ValidationError) as error:
            cause = endings.describe(error) if isinstance(error, RequestError) else str(error)
            raise GraphXError("provider", f"{place}{self._agent.name} opened no session: {cause}") from None
        if self._agent.is_opencode:
            await self._prepare_opencode()
        self._transcript.note("session", f"{self._session.id}, turn {self._job.turn}")
        return self._session.id

    def cut(self, ending: TurnEnding) -> None:
        if not self._cut.done():
            self._cut.set_result(ending)

    async def run(self) -> Result:
        self._client.listener, self._client.on_meta = self._transcript.add, self._read_v2_retry
        self._client.working = True
        watching = asyncio.create_task(self._watch_v1())
        talking = asyncio.create_task(self._talk())
        await asyncio.wait([talking, self._cut], return_when=asyncio.FIRST_COMPLETED)
        watching.cancel()
        self._client.working = False
        if talking.done():
            ending = talking.result()
        else:
            ending = self._cut.result()
            with suppress(ConnectionError, TimeoutError):
                async with asyncio.timeout(limits.ACP_CANCEL_SECONDS):
                    await self._connection.cancel(session_id=self._session.id)
                    await talking
        self._transcript.note("end", endings.summary(ending))
        return Result(ending, await self._usage())

    async def _talk(self) -> TurnEnding:
        history = self._history.read_text(encoding="utf-8") if self._history.exists() else ""
        self._history.unlink(missing_ok=True)
        text, attachments = prompt.prompt_text(self._task, history), self._attachments
        for _ in range(1 + _NUDGES):
            refusals = self._client.refusals
            self._transcript.prompted(text)
            content = [schema.TextContentBlock(type="text", text=text), *attachments]
            try:
                reply = await self._while_alive(self._connection.prompt(self._session.id, list(content)))
            except RequestError as error:
                return endings.from_error(self._agent.name, error)
            except ValidationError as error:
                return provider_failure(
                    f"{self._agent.name} ended its turn with a reply that is not ACP: {error}"
                )
            except ConnectionError:
                cause = f"during its turn, {await self._agent.explain_silence()}"
                return Lost(cause) if self._agent.was_killed else provider_failure(cause)
            gave_up = self._client.refusals > refusals and not self._transcript.spoke_last
            if reply.stop_reason == "end_turn" and not gave_up:
                return Answered(self._transcript.answer)
            if self._cut.done() or not gave_up:
                return provider_failure(f"{self._agent.name}: {endings.UNFINISHED[reply.stop_reason]}")
            text, attachments = prompt.AFTER_REFUSAL, []
        return provider_failure(
            f"{self._agent.name} cannot go on without a permission that GraphX refuses (see the log); allow it "
            "in the agent's own settings, or give the node `options: {permissions: all}`"
        )

    async def _while_alive[T](self, call: Awaitable[T]) -> T:
        """A child of a dead agent may hold the connection open."""
        pending = asyncio.ensure_future(call)
        try:
            await asyncio.wait([pending, self._agent.exited], return_when=asyncio.FIRST_COMPLETED)
            # Its last reply may still be in the pipe.
            return await asyncio.wait_for(pending, 0.5)
        except TimeoutError:
            raise ConnectionError from None
        finally:
            pending.cancel()

    async def _prepare_opencode(self) -> None:
        directory, session, is_new = self._job.directory, self._session.id, self._job.handle is None
        with self._if_api_answers():
            if self._session.agent_version.startswith("1."):
                server = ServerV1(self._agent, directory, session)
                self._spent_before = await server.usage()
                self._server = server
                if is_new:
                    await server.name(self._task.title)
            elif is_new:
                await name_in_v2(self._agent, directory, session, self._task.title)

    async def _watch_v1(self) -> None:
        while self._server:
            await asyncio.sleep(_WATCH_SECONDS)
            with suppress(*API_ERRORS):
                for cause, time_of_retry in await self._server.retries():
                    self._on_retry(cause, time_of_retry)
                for request, tool in await self._server.unheard_requests():
                    await self._server.answer(
                        request, self._client.decide("other", f"{tool} by a sub-agent", [])
                    )

    def _read_v2_retry(self, meta: JsonObject) -> None:
        if retry := fields(meta.get("opencode/retry")):
            error = fields(retry.get("error"))
            cause = f"{error.get('message')} ({error.get('type')})"
            self._transcript.announce("retrying", cause)
            self._on_retry(cause, datetime.fromisoformat(retry["nextRetryAt"]).timestamp())

    def _on_retry(self, cause: str, time_of_retry: float) -> None:
        """Inside OpenCode, the wait for a limit to reset would use up the node's timeout."""
        if time_of_retry - time.time() > (_SHORT_WAIT if endings.is_limit(cause) else _LONG_WAIT):
            self.cut(Limited(f"{self._agent.name}: {cause}", time_of_retry))

    async def _usage(self) -> Usage:
        if self._server:
            with self._if_api_answers():
                return endings.spent_between(self._spent_before, await self._server.usage())
        return self._client.usage

    @contextmanager
    def _if_api_answers(self) -> Generator[None]:
        try:
            yield
        except API_ERRORS as error:
            self._transcript.note("warning", f"OpenCode's API did not answer: {error}")
