"""The detached process of one turn: `python -m graphx.adapters.host.acp.turn EVENTS_FD WAKE_FD`.

It reads the job from stdin, opens the session and reports its id. A second line says that the host has
committed that id. From then on it needs no host: it claims the turn, runs it, leaves the result in a file and
ends the attempt's other processes.
"""

import asyncio
import os
import resource
import signal
import sys
from collections.abc import Awaitable
from contextlib import suppress
from io import TextIOWrapper
from typing import cast

import msgspec
lazy import pydantic

from graphx.adapters.host.acp.agent import AgentProcess, reader_of
from graphx.adapters.host.acp.exchange import Activity, Exchange, NotOpened, Opened, Used
from graphx.adapters.host.processes.stopping import stop_attempt, system
from graphx.adapters.host.processes.table import Session
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Lost, Stopped
from graphx.protocol.masks import first
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.values import Failure
lazy from graphx.adapters.host.acp.conversation import Conversation

# So that an event fits the smallest pipe.
_MESSAGE_CHARACTERS = 2500


class TurnProcess:
    def __init__(self, job: Job, events: int, wake: int) -> None:
        self._job = job
        self._events = events
        self._wake = wake
        self._exchange = Exchange(job)

    async def serve(self) -> None:
        # This process leads a session, which also holds those that have dropped the attempt's mark.
        origin = Session(os.getpid(), system.now(), certain=True)
        # If it is killed, a later host knows them only by this.
        if brand := system.brand(self._job.attempt):
            limit, value = brand
            with suppress(ValueError):
                resource.setrlimit(limit, (value, resource.getrlimit(limit)[1]))
        try:
            await self._serve()
        except GraphXError as error:
            self._tell(NotOpened(Failure(error.code, first(error.message, _MESSAGE_CHARACTERS))))
        finally:
            stop_attempt(self._job.attempt, origin)

    async def _serve(self) -> None:
        job, task = self._job, self._job.task
        assert isinstance(task, AgentTask)
        agent = AgentProcess(job, task)
        # The slow imports come due here, while the agent starts. Of the protocol's hundreds of models,
        # which are the only ones in this process, a turn needs to build few.
        pydantic.BaseModel.model_config["defer_build"] = True
        conversation = Conversation(job, task, agent, sys.stdout, lambda line: self._tell(Activity(line)))
        conversation.on_usage = self._tell
        opening = asyncio.create_task(self._open(conversation.open()))
        loop = asyncio.get_running_loop()

        def cut(ending: Stopped | Lost) -> None:
            opening.cancel()
            conversation.cut(ending)

        def read_inbox() -> None:
            os.read(self._wake, 4096)
            if self._exchange.folder.is_asked_to_stop():
                cut(Stopped())
            else:
                conversation.steering.wake()

        loop.add_reader(self._wake, read_inbox)
        loop.add_signal_handler(signal.SIGTERM, cut, Lost("the process that drove the agent was terminated"))
        await asyncio.wait([opening])
        agent.end_start_up()
        if not opening.cancelled() and opening.result() and self._exchange.claim():
            self._exchange.write_result(await conversation.run())
            await agent.close()

    async def _open(self, opening: Awaitable[str]) -> bool:
        """Say whether the host wants the turn to begin. The end of stdin means that it has died."""
        word = asyncio.create_task((await reader_of(sys.stdin.buffer)).readline())
        session = asyncio.ensure_future(opening)
        await asyncio.wait([session, word], return_when=asyncio.FIRST_COMPLETED)
        if word.done():
            return False
        self._tell(Opened(session.result()))
        return bool(await word)

    def _tell(self, event: Opened | NotOpened | Activity | Used) -> None:
        # With no host to read it, the pipe fills up.
        with suppress(BlockingIOError):
            os.write(self._events, msgspec.json.encode(event) + b"\n")


def main() -> None:
    if line := sys.stdin.buffer.readline():
        cast("TextIOWrapper", sys.stdout).reconfigure(encoding="utf-8", errors="replace")
        turn = TurnProcess(msgspec.json.decode(line, type=Job), *map(int, sys.argv[1:]))
        asyncio.new_event_loop().run_until_complete(turn.serve())
        sys.stdout.flush()
        # Nothing is left to tidy, and the host waits for the pipes to close.
        os._exit(0)


if __name__ == "__main__":
    main()
