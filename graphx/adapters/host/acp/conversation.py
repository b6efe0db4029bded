"""One turn with an agent over ACP: open the session, send the prompt, and say how it ended."""

import asyncio
import json
import mimetypes
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TextIO, cast

import acp
from acp import RequestError, schema
from pydantic import ValidationError

from graphx.adapters.host.acp import endings
from graphx.adapters.host.acp.agent import AgentProcess
from graphx.adapters.host.acp.client import AcpTranscript, AgentCalls, Permissions
from graphx.adapters.host.acp.endings import provider_failure
from graphx.adapters.host.acp.exchange import Exchange, TurnEnding, TurnResult, Used, withheld_from_program
from graphx.adapters.host.acp.extras import extras_for
from graphx.adapters.host.acp.metering import UsageMeter
from graphx.adapters.host.acp.session import AgentSession
from graphx.adapters.host.acp.steering import Steering
from graphx.adapters.host.asking import question_of
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Answered, Failed, Lost
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.values import NO_USAGE, Usage

# Some agents end their turn when a permission is refused. They are told to go on this many times.
_NUDGES = 3
_LAST_REPLY_SECONDS = 0.5

# Any other file goes without a type, as guesses are often wrong for source code: `.ts` is a video.
_MEDIA = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")

_AFTER_REFUSAL = (
    "That permission was refused, and no person is here to grant it. Finish the task without it, "
    "and answer as you were first asked to."
)


class Conversation:
    def __init__(
        self, job: Job, task: AgentTask, agent: AgentProcess, log: TextIO, on_activity: Callable[[str], None]
    ) -> None:
        self._job = job
        self._task = task
        self._agent = agent
        self._explain = partial(endings.with_withheld_keys, withheld=withheld_from_program(task))
        self._exchange = Exchange(job)
        self._history = self._exchange.history
        self._transcript = AcpTranscript(log, on_activity)
        self._client = AgentCalls(self._transcript, Permissions(job, task, agent.dialect))
        self.steering = Steering(self._exchange, self._transcript.steered)
        self._attachments = attachments_of(job, task)
        self._meter = UsageMeter(is_new_session=job.handle is None and task.fork_of is None)
        self.on_usage: Callable[[Used], None] = lambda _: None
        self._told = NO_USAGE
        # Set to the turn's ending when GraphX cuts it short.
        self._cut: asyncio.Future[TurnEnding] = asyncio.get_running_loop().create_future()

    async def open(self) -> str:
        """Make the session ready, with no model call, and return its id."""
        job = self._job
        stdin, stdout = await self._agent.connect(partial(self._transcript.note, "stderr"))
        client = cast("acp.Client", self._client)
        observers = [self._meter.observe, self._notice, self.steering.observe]
        self._connection = acp.connect_to_agent(client, stdin, stdout, observers=observers)
        session = AgentSession(self._connection, self._client, job, self._task, self._agent.dialect)
        try:
            await self._while_alive(session.open(self._history))
        except ConnectionError:
            cause = self._explain(await self._agent.explain_silence(), at_start=True)
            raise GraphXError("cannot_start", f"{job.path}: before it opened a session, {cause}") from None
        except (RequestError, ValidationError) as error:
            cause = endings.describe(error) if isinstance(error, RequestError) else str(error)
            cause = self._explain(cause, at_start=True)
            raise GraphXError(
                "provider", f"{job.path}: {self._agent.name} opened no session: {cause}"
            ) from None
        self._session, self._model = session.id, session.model or self._task.model
        extras = extras_for(self._agent, session.agent_version)
        self._extras = extras(job, self._agent, self._client, session.id, self.cut)
        self._agent.dialect.opened(session.id)
        await self._extras.prepare(None if job.handle else self._task.title)
        self._transcript.note("session", f"{session.id}, turn {job.turn}")
        return session.id

    def _notice(self, _: object) -> None:
        """Any message is a sign of life, though the log may have nothing to say of it."""
        if self._client.working:
            with suppress(OSError):
                os.utime(self._job.log)
            self._tell_usage(self._meter.usage)

    def _tell_usage(self, usage: Usage) -> None:
        if usage.total_tokens > self._told.total_tokens:
            self._told = usage
            self.on_usage(Used(usage, self._meter.model or self._model, self._meter.shares))

    def cut(self, ending: TurnEnding) -> None:
        if not self._cut.done():
            self._cut.set_result(ending)

    async def run(self) -> TurnResult:
        self._client.listeners = [self._transcript.add, self._extras.notice]
        self._client.working = True
        self._meter.begin()
        self._extras.on_usage = self._tell_usage
        self._extras.begin()
        talking = asyncio.create_task(self._talk())
        steering = asyncio.create_task(self.steering.serve(self._connection, self._session))
        await asyncio.wait([talking, self._cut], return_when=asyncio.FIRST_COMPLETED)
        steering.cancel()
        self._client.working = False
        ending = (talking if talking.done() else self._cut).result()
        if isinstance(ending, Failed) and ending.failure.code == "provider":
            ending = provider_failure(self._explain(ending.failure.message))
        if not talking.done() and not self._agent.dialect.forgets:
            with suppress(ConnectionError, TimeoutError):
                async with asyncio.timeout(limits.ACP_CANCEL_SECONDS):
                    await self._connection.cancel(session_id=self._session)
                    await asyncio.wait([talking])
        self._transcript.note("end", endings.summary(ending))
        in_order = talking.done() and not self._agent.exited.done()
        in_order = in_order and not any(isinstance(one, Lost) for one in (ending, talking.result()))
        return TurnResult(
            ending,
            await self._extras.end(in_order) or self._meter.usage,
            self._meter.model or self._model,
            self._meter.shares,
        )

    async def _talk(self) -> TurnEnding:
        name = self._agent.name
        history = self._history.read_text(encoding="utf-8") if self._history.exists() else ""
        self._history.unlink(missing_ok=True)
        text, attachments = _prompt_text(self._task, history), self._attachments
        if unheard := self._exchange.unheard():
            text = f"{unheard}\n\n{text}"
        for _ in range(1 + _NUDGES):
            refusals = self._client.refusals
            self._extras.before_prompt()
            self._transcript.prompted(text)
            content = [schema.TextContentBlock(type="text", text=text), *attachments]
            try:
                reply = await self._while_alive(self._connection.prompt(self._session, list(content)))
            except RequestError as error:
                if self._agent.dialect.forgets and self._transcript.is_silent:
                    self._exchange.note_unheard(text)
                return endings.from_error(name, error)
            except ValidationError as error:
                return provider_failure(f"{name} ended its turn with a reply that is not ACP: {error}")
            except ConnectionError:
                cause = f"during its turn, {await self._agent.explain_silence()}"
                return Lost(cause) if self._agent.was_killed else provider_failure(cause)
            gave_up = self._client.refusals > refusals and not self._transcript.spoke_last
            # One that has asked is right to stop.
            gave_up = gave_up and not question_of(self._job)
            if reply.stop_reason in endings.UNFINISHED:
                return provider_failure(f"{name}: {endings.UNFINISHED[reply.stop_reason]}")
            if reply.stop_reason == "end_turn" and not gave_up:
                return Answered(self._transcript.answer)
            if self._cut.done():
                return self._cut.result()
            if not gave_up:
                return Lost(f"something other than GraphX cancelled the turn of {name}")
            text, attachments = _AFTER_REFUSAL, []
        return provider_failure(
            f"{name} cannot go on without a permission that GraphX refuses (see the log); allow it "
            "in the agent's own settings, or give the node `options: {permissions: all}`"
        )

    async def _while_alive[T](self, call: Awaitable[T]) -> T:
        """A child of a dead agent may hold the connection open."""
        pending = asyncio.ensure_future(call)
        try:
            await asyncio.wait([pending, self._agent.exited], return_when=asyncio.FIRST_COMPLETED)
            return await asyncio.wait_for(pending, _LAST_REPLY_SECONDS)
        except TimeoutError:
            raise ConnectionError from None
        finally:
            pending.cancel()


def _prompt_text(task: AgentTask, history: str) -> str:
    parts = [task.prompt]
    if history:
        parts.insert(0, f"This task continues an earlier conversation:\n\n<earlier>\n{history}</earlier>")
    elif task.prompt.lstrip().startswith(("/", "$")):
        # Agents take that for one of their commands.
        parts.insert(0, "Your task:")
    if task.output_schema is not None:
        parts.append(
            "End your turn with a message that is one JSON object and nothing else. "
            f"It must match this JSON Schema:\n{json.dumps(task.output_schema, ensure_ascii=False)}"
        )
    return "\n\n".join(parts)


def attachments_of(job: Job, task: AgentTask) -> list[schema.ResourceContentBlock]:
    """Links, which every ACP agent must accept."""
    links: list[schema.ResourceContentBlock] = []
    for name in task.files:
        path = Path(job.directory, name)
        if not path.exists():
            raise GraphXError("cannot_start", f"{job.path}: `files` names {path}, which does not exist")
        kind = mimetypes.guess_type(path.name)[0]
        media = kind if kind in _MEDIA else None
        links.append(
            schema.ResourceContentBlock(
                type="resource_link", uri=path.as_uri(), name=path.name, mime_type=media
            )
        )
    return links
