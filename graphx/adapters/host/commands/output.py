"""A command's stdout and stderr, which go to files so that they need no host.

Stderr goes to the log, and so does a verifier's stdout. Stdout that is wanted as a value goes to
`<files>.stdout`. At the end it is copied to the log and becomes `<files>.<turn>.value`.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from typing import NamedTuple

from graphx.adapters.host.commands.journal import Journal, Status, open_to_append
from graphx.protocol.limits import LOG_TAIL_BYTES, MB, VALUE_BYTES
from graphx.protocol.tasks import CommandTask, Job
from graphx.protocol.values import Failure

# On Linux, `> /dev/stderr` opens the file behind the stream anew, and so empties it. A command that may do this
# writes to pipes instead, which `cat` empties into the files. For every command, that would double the cost.
_MAY_REOPEN = re.compile(r"/dev/(stdout|stderr|fd/)|/proc/self/fd/|\.sh\b|\b(bash|make)\b")
_RELAY = "cat && echo >&2"
_RELAY_SECONDS = 5.0


class Streams(NamedTuple):
    stdout: int
    # A path, since the supervisor has no standard descriptor to spare.
    stderr: str
    inherited: tuple[int, ...] = ()


class Output:
    def __init__(self, job: Job, task: CommandTask, journal: Journal) -> None:
        self._task = task
        self._journal = journal
        self._log = os.path.abspath(job.log)
        self._stdout = f"{job.files}.stdout"
        self._value = f"{journal.prefix}.value"
        # Gets a line from each relay that has copied everything.
        self._receipts = f"{journal.prefix}.relayed"
        self._relays: list[subprocess.Popen[bytes]] = []

    def connect(self, stack: ExitStack) -> Streams:
        """Open what the command writes to, until `stack` closes."""
        paths = [self._log, self._stdout] if self._task.wants_stdout else [self._log]
        files = [_closing(open_to_append(path), stack) for path in paths]
        if self._task.wants_stdout:
            # An earlier turn that was lost may have left some.
            os.ftruncate(files[-1], 0)
        run = self._task.run
        text = "\n".join([*([run] if isinstance(run, str) else run), *self._task.env.values()])
        if sys.platform != "linux" or not _MAY_REOPEN.search(text):
            return Streams(files[-1], self._log)
        pipes = [self._relay_to(file, stack) for file in files]
        return Streams(pipes[-1], f"/dev/fd/{pipes[0]}", (pipes[0],))

    def _relay_to(self, file: int, stack: ExitStack) -> int:
        source, sink = (_closing(end, stack) for end in os.pipe())
        receipts = _closing(open_to_append(self._receipts), stack)
        self._relays.append(
            subprocess.Popen(
                _RELAY,
                shell=True,
                stdin=source,
                stdout=file,
                stderr=receipts,
                cwd="/",
                env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
                start_new_session=True,
            )
        )
        return sink

    def size(self) -> int:
        return _size(self._log) + _size(self._stdout)

    def drain(self) -> bool:
        """Once nothing writes any more, wait for the relays, and say whether all output reached the files."""
        if not os.path.exists(self._receipts):
            return True
        deadline = time.monotonic() + _RELAY_SECONDS
        expected = b"\n" * (2 if self._task.wants_stdout else 1)
        while len(receipts := _read(self._receipts, 0, 16)) < len(expected) and time.monotonic() < deadline:
            time.sleep(0.001)
        for relay in self._relays:
            with suppress(subprocess.TimeoutExpired):
                relay.wait(max(0, deadline - time.monotonic()))
        return receipts == expected

    def finish(self, status: Status) -> str:
        """Make the log whole and return its tail. A host that is killed in here can be followed by another."""
        stderr_size = _size(self._log) if status.logged_at is None else status.logged_at
        if _size(self._stdout):
            self._journal.note(f"logged {stderr_size}")
            self._copy_to_log(stderr_size)
            os.replace(self._stdout, self._value)
        if _size(self._value) > VALUE_BYTES + 1:
            os.truncate(self._value, VALUE_BYTES + 1)
        # Stderr comes last, so that much stdout cannot crowd out the reason for a failure.
        stdout_size = _size(self._log) - stderr_size
        stderr = _tail(self._log, 0, stderr_size, LOG_TAIL_BYTES)
        stdout = _tail(self._log, stderr_size, stdout_size, LOG_TAIL_BYTES - len(stderr))
        return (stdout + stderr).decode(errors="replace")

    def _copy_to_log(self, offset: int) -> None:
        with open(self._stdout, "rb") as source, open(self._log, "r+b") as log:
            log.seek(offset)
            shutil.copyfileobj(source, log, MB)

    def value(self) -> str | Failure:
        size = _size(self._value)
        if size > VALUE_BYTES:
            problem = f"is larger than the limit of {VALUE_BYTES // MB} MB for a value"
        else:
            try:
                return _read(self._value, 0, size).decode()
            except UnicodeDecodeError as error:
                problem = f"is not UTF-8 text (see byte {error.start:,})"
        fix = "send it to a file or to stderr, and print only what later nodes need"
        return Failure("invalid_output", f"the command's stdout {problem}; {fix}")


def _closing(descriptor: int, stack: ExitStack) -> int:
    stack.callback(os.close, descriptor)
    return descriptor


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


def _read(path: str, offset: int, size: int) -> bytes:
    if size <= 0:
        return b""
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(size)


def _tail(path: str, offset: int, size: int, limit: int) -> bytes:
    if size <= limit:
        return _read(path, offset, size)
    # Begin at a whole character.
    return _read(path, offset + size - limit, limit).lstrip(bytes(range(0x80, 0xC0)))
