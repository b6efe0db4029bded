"""The agent's process."""

import asyncio
import re
import signal
import subprocess
from collections import deque
from collections.abc import Callable
from typing import IO

from graphx.adapters.host.acp import opencode
from graphx.adapters.host.acp.dialect import dialect_of
from graphx.adapters.host.acp.exchange import agent_environment
from graphx.adapters.host.acp.opencode import ProjectConfig
from graphx.protocol.errors import GraphXError
from graphx.protocol.masks import last
from graphx.protocol.providers import provider_named
from graphx.protocol.tasks import AgentTask, Job

_LAST_WORDS = 10
_LAST_WORDS_SECONDS = 0.2
_EXIT_SECONDS = 1.0
# Claude Code's adapter prints a dozen of these for each session.
_TIMING = re.compile(r"\[session/\w+\] sessionId=\S+ phase=")


class AgentProcess:
    """Starts at once. asyncio's own processes are not seen to end while a child of theirs holds a pipe."""

    def __init__(self, job: Job, task: AgentTask) -> None:
        self.is_opencode = task.provider == "opencode"
        provider = provider_named(task.provider)
        command = provider.argv or task.command
        if not command:
            raise GraphXError(
                "cannot_start", f"{job.path}: `provider: acp` needs a `command` that starts the agent"
            )
        self.name = provider.title or f"the agent `{command[0]}`"
        self.dialect = dialect_of(job, task)
        self.environment = self.dialect.environment(agent_environment(job, task))
        if self.is_opencode:
            self.environment |= opencode.environment(job, task, self.environment)
        self._project_config = ProjectConfig(job) if self.is_opencode else None
        pipe = subprocess.PIPE
        try:
            command = [*command, *self.dialect.arguments()]
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=job.directory, env=self.environment
            )
        except (OSError, ValueError) as error:
            raise GraphXError(
                "cannot_start",
                f"{job.path}: cannot start {self.name}: {error}",
                "check `command`, `env` and PATH",
            ) from None
        self.pid = self._process.pid
        self._last_words: deque[str] = deque(maxlen=_LAST_WORDS)

    async def connect(
        self, on_stderr: Callable[[str], None]
    ) -> tuple[asyncio.StreamWriter, asyncio.StreamReader]:
        loop = asyncio.get_running_loop()
        stdout = await reader_of(self._process.stdout)
        protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
        self._stdin, _ = await loop.connect_write_pipe(lambda: protocol, self._process.stdin)
        self._listening = asyncio.create_task(self._listen(await reader_of(self._process.stderr), on_stderr))
        self.exited = asyncio.create_task(asyncio.to_thread(self._process.wait))
        return asyncio.StreamWriter(self._stdin, protocol, None, loop), stdout

    def end_start_up(self) -> None:
        """From here on, an edit of the project's configuration is the agent's own work."""
        if self._project_config:
            self._project_config.close()

    @property
    def was_killed(self) -> bool:
        """From outside, as opposed to a crash. A wrapper, such as a shell, turns a signal into an exit code."""
        signals = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)
        # OpenCode v2 exits with 1 when its server dies, and says how it died.
        last_words = self._last_words[-1] if self.is_opencode and self._last_words else ""
        return any(
            self._process.returncode in (-each, 128 + each) or f"(signal {each.name})" in last_words
            for each in signals
        )

    async def explain_silence(self) -> str:
        """Why the connection has closed."""
        await asyncio.wait([self.exited], timeout=_EXIT_SECONDS)
        await asyncio.wait([self._listening], timeout=_LAST_WORDS_SECONDS)
        code = self._process.returncode
        if code is None:
            cause = "closed its output"
        else:
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        words = last("\n".join(self._last_words), 2000)
        return f"{self.name} {cause}" + (f", saying: {words}" if words else "")

    async def close(self) -> None:
        """End its input, which is how an ACP agent is told to leave."""
        if not self._stdin.is_closing():
            self._stdin.abort()
        await asyncio.wait([self.exited], timeout=_EXIT_SECONDS)

    async def _listen(self, stderr: asyncio.StreamReader, on_stderr: Callable[[str], None]) -> None:
        while chunk := await stderr.read(64 * 1024):
            for line in filter(str.strip, chunk.decode(errors="replace").splitlines()):
                if _TIMING.match(line):
                    continue
                self._last_words.append(line)
                on_stderr(line)


async def reader_of(pipe: IO[bytes] | None) -> asyncio.StreamReader:
    reader = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
    return reader
