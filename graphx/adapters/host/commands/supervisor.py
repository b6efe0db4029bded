"""The process that runs commands for a host, one at a time, and outlives the host if it must.

Its standard descriptors are a socket to the host. It reads a request, carries it out, records it in the turn's
folder (`journal` lists the events), and sends READY once no process of the command is left. Commands run in its
session, which is therefore empty between them.

It starts without `site`, and a host waits for it. So it imports little, and the rest of GraphX only to stop
processes. A supervisor that runs through an upgrade takes those names from the new release, so they must stay.
"""

import _thread
import errno
import fcntl
import marshal
import os
import resource
import select
import sys
lazy import ctypes

from graphx.adapters.host.durable import sync
from graphx.adapters.host.turns import TurnFolder, write_all
from graphx.protocol.clock import awake

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal

    from graphx.adapters.host.landlock import Sandbox
else:
    # `signal` only adds enums, which would take a third of the start.
    import _signal as signal

SHELL = "/bin/sh"
READY = b"\0"

_HOST = 0
_HEADER_BYTES = 8
_CHUNK = 64 * 1024
_CHUNKS_IN_LARGEST_PIPE = 16
_IDLE_SECONDS = 2.0
# A host in another pid namespace cannot wake us.
_LONGEST_SLEEP = 1.0
# Long enough for a `tee` to pass on the last of an ended command's output.
_LINGER_SECONDS = 0.1
_PR_SET_CHILD_SUBREAPER = 36
_APPEND = os.O_RDWR | os.O_CREAT | os.O_APPEND


class Request:
    attempt: str
    # The job's, which name the turn's folder.
    files: str
    turn: int
    log: str
    program: bytes
    argv: list[bytes]
    environment: dict[bytes, bytes]
    directory: bytes
    stdin: bytes | None
    # In seconds awake, from the start of the command.
    timeout: float | None
    log_bytes: int
    tail_bytes: int
    # None if stdout is not wanted as a value.
    value_bytes: int | None
    # A resource limit, and the value of it that marks the attempt's processes.
    brand: tuple[int, int] | None
    # Where there is no brand: a descriptor for the command to inherit, and the name of its file.
    badge: tuple[int, str] | None = None
    # A `Moment` just before this supervisor was started.
    since: tuple[str, str, int]
    import_path: list[str]
    # The job's list of the paths that the command must not read, if it has one.
    hidden: str | None

    def encode(self) -> bytes:
        body = marshal.dumps(vars(self))
        return len(body).to_bytes(_HEADER_BYTES) + body

    @classmethod
    def receive(cls) -> Request:
        request = cls()
        vars(request).update(marshal.loads(_receive(int.from_bytes(_receive(_HEADER_BYTES)))))
        return request


def _receive(size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (chunk := os.read(_HOST, min(size - len(data), _CHUNK))):
            raise ConnectionResetError
        data += chunk
    return data


class _Stream:
    """One pipe from the command."""

    def __init__(self, room: int) -> None:
        # How much more of it belongs in the value.
        self.room = room
        self.unfinished_line = b""
        # Where its last bytes are in the log, as offsets and sizes. A copy of them would escape masking.
        self.spans: list[tuple[int, int]] = []
        self.spanned = 0


class _Turn:
    def __init__(self, request: Request, alarm: tuple[int, int], adopts: bool) -> None:
        self._request, self._alarm, self._adopts = request, alarm, adopts
        self._folder = TurnFolder(request.files, request.turn)
        self._files: list[int] = []
        self._streams: dict[int, _Stream] = {}
        self._value: int | None = None
        self._printed = 0
        self._ending: str | None = None
        # Why the output is not whole, which overrides the ending.
        self._fault: str | None = None
        self._stopping = False
        self._swept: bool | None = None
        self._sandbox: Sandbox | None = None

    def carry_out(self) -> bool:
        """Say whether no process is left."""
        request = self._request
        self._events = self._open(self._folder.file("events"))
        fcntl.flock(self._events, fcntl.LOCK_EX)
        write_all(self._events, "since {} {} {} {}\n".format(*request.since, os.getpid()).encode())
        if not self._folder.claim():
            return True
        try:
            child = self._start()
        except OSError as error:
            self._ending, clear = f"unstarted {error.errno}", True
        else:
            clear = self._attend(child)
        if self._sandbox:
            self._sandbox.tidy()
        spans = [number for stream in self._streams.values() for span in stream.spans for number in span]
        lines = [" ".join(map(str, ["tail", *spans])), f"ended {self._fault or self._ending}"]
        write_all(self._events, "\n".join([*lines, "clear\n" if clear else ""]).encode())
        return clear

    def close(self) -> None:
        while self._files:
            os.close(self._files.pop())

    def _open(self, path: str) -> int:
        self._files.append(os.open(path, _APPEND, 0o600))
        return self._files[-1]

    def _start(self) -> int:
        request = self._request
        self._log = self._open(request.log)
        self._log_size = os.fstat(self._log).st_size
        stdin = self._open(os.devnull if request.stdin is None else self._folder.file("stdin"))
        if request.stdin is not None:
            # A nameless file needs no feeding, and leaves no unmasked copy of the value behind.
            os.unlink(self._folder.file("stdin"))
            write_all(stdin, request.stdin)
            os.lseek(stdin, 0, os.SEEK_SET)
        # Pipes, since on Linux a program that opens /dev/stdout would empty a file.
        sinks: list[int] = []
        try:
            for room in [0] if request.value_bytes is None else [request.value_bytes + 1, 0]:
                source, sink = os.pipe()
                sinks.append(sink)
                self._files.append(source)
                os.set_blocking(source, False)
                self._streams[source] = _Stream(room)
            os.chdir(request.directory)
            descriptors = [stdin, sinks[0], sinks[-1]]
            if request.hidden is None:
                return _spawn(request, descriptors)
            from graphx.adapters.host.landlock import Sandbox

            self._sandbox = Sandbox(request.hidden, request.environment)
            return self._sandbox.run(lambda: _spawn(request, descriptors))
        finally:
            os.chdir("/")
            for sink in sinks:
                os.close(sink)

    def _attend(self, child: int) -> bool:
        """Pass on the output until the command and all that it started have ended, or cannot be stopped."""
        alarm, deadline = self._alarm[0], awake.now() + (self._request.timeout or float("inf"))
        sources = [*self._streams, alarm]
        while True:
            sleep = _LONGEST_SLEEP if self._stopping else min(_LONGEST_SLEEP, max(0, deadline - awake.now()))
            ready = select.select(sources, [], [], sleep)[0]
            for source in ready:
                if source == alarm:
                    os.read(alarm, _CHUNK)
                elif self._pump(source) == b"":
                    sources.remove(source)
            swept = self._swept
            childless = self._reap(child)
            if swept is not None or (childless and self._adopts and not self._stopping):
                break
            if not self._ending and (self._fault or awake.now() >= deadline or self._folder.is_asked_to_stop()):
                self._ending = "stopped 0"
                self._stop(linger=0)
            elif self._ending and not self._stopping:
                self._stop(_LINGER_SECONDS)
        for source, stream in self._streams.items():
            # A process that is not ours may hold the pipe, so its end is not waited for.
            for _ in range(_CHUNKS_IN_LARGEST_PIPE):
                if not self._pump(source):
                    break
            self._keep(stream, b"", last=True)
        return childless and swept is not False

    def _reap(self, child: int) -> bool:
        """Say whether no child is left. For a subreaper, that proves that no descendant is."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child and not self._ending:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self._ending = f"exit {code}" if code >= 0 else f"signal {-code}"
        except ChildProcessError:
            return True
        return False

    def _stop(self, linger: float) -> None:
        """On a thread, since a process may print as it ends."""

        def sweep() -> None:
            request, swept = self._request, False
            try:
                sys.path += [each for each in request.import_path if each not in sys.path]
                from graphx.adapters.host.processes import stop_attempt
                from graphx.adapters.host.processes.table import Moment, Session

                session = Session(os.getpid(), Moment(*request.since), certain=True)
                swept = stop_attempt(request.attempt, session, linger=linger, supervising=True)
            finally:
                self._swept = swept
                os.write(self._alarm[1], b"\0")

        self._stopping = True
        _thread.start_new_thread(sweep, ())

    def _pump(self, source: int) -> bytes | None:
        try:
            data = os.read(source, _CHUNK)
        except BlockingIOError:
            return None
        self._keep(self._streams[source], data)
        return data

    def _keep(self, stream: _Stream, data: bytes, last: bool = False) -> None:
        self._printed += len(data)
        if self._printed > self._request.log_bytes:
            self._fault = self._fault or "overflowed 0"
        if self._fault:
            return
        try:
            if data and stream.room > 0:
                self._value = self._value or self._open(self._folder.file("result"))
                write_all(self._value, data[: stream.room])
                stream.room -= len(data)
            data = stream.unfinished_line + data
            # Streams are joined by whole lines, so that neither splits a character or a secret of the other.
            end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
            if last or len(self._streams) == 1 or len(data) - end > _CHUNK:
                end = len(data)
            stream.unfinished_line = data[end:]
            if end:
                self._append(stream, data[:end])
        except OSError as error:
            self._fault = f"unkept {error.errno}"

    def _append(self, stream: _Stream, data: bytes) -> None:
        write_all(self._log, data)
        if len(self._streams) > 1:
            stream.spans.append((self._log_size, len(data)))
            stream.spanned += len(data)
            while stream.spanned - stream.spans[0][1] >= self._request.tail_bytes:
                stream.spanned -= stream.spans.pop(0)[1]
        self._log_size += len(data)


def _spawn(request: Request, descriptors: list[int]) -> int:
    def spawn(program: bytes | str, argv: list[bytes]) -> int:
        actions: list[tuple[object, ...]] = [
            (os.POSIX_SPAWN_DUP2, each, number) for number, each in enumerate(descriptors)
        ]
        if request.badge and request.badge[0] < resource.getrlimit(resource.RLIMIT_NOFILE)[0]:
            badge = TurnFolder(request.files, request.turn).file(request.badge[1])
            actions.append((os.POSIX_SPAWN_OPEN, request.badge[0], badge, os.O_RDONLY | os.O_CREAT, 0o600))
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        return os.posix_spawn(
            program, argv, request.environment, file_actions=actions, setsigdef=ignored_by_python
        )

    unbranded = _set_limit(*request.brand) if request.brand else None
    try:
        return spawn(request.program, request.argv)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        # As in a shell, text with no `#!` line is a shell script.
        with open(request.program, "rb") as file:
            if b"\0" in file.readline(128):
                raise
        return spawn(SHELL, [b"sh", b"--", request.program, *request.argv[1:]])
    finally:
        if request.brand and unbranded is not None:
            _set_limit(request.brand[0], unbranded)


def _set_limit(limit: int, value: int) -> int | None:
    """Give the old value, or None if the hard limit forbids the new one."""
    soft, hard = resource.getrlimit(limit)
    try:
        resource.setrlimit(limit, (value, hard))
    except ValueError:
        return None
    return soft


def _adopt_orphans() -> bool:
    if sys.platform != "linux":
        return False
    return ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0


def _catch_signals() -> tuple[int, int]:
    """Outlast what a command sends to its own group (`kill 0`). Give a pipe that each signal writes to."""
    alarm = os.pipe()
    os.set_blocking(alarm[1], False)
    signal.set_wakeup_fd(alarm[1], warn_on_full_buffer=False)
    fatal = [getattr(signal, f"SIG{name}") for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM")]
    # A command inherits no handler, but does inherit what the host ignores, as under `nohup`.
    heeded = [number for number in fatal if signal.getsignal(number) != signal.SIG_IGN]
    for number in (*heeded, signal.SIGCHLD, signal.SIGCONT):
        signal.signal(number, lambda _number, _frame: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    return alarm


def _sync_result(request: Request) -> None:
    """Make a result outlast a restart of the machine, as its host may not have committed it."""
    folder = TurnFolder(request.files, request.turn)
    if os.path.exists(request.log):
        sync(os.fsencode(request.log))
    folder.sync()
    folder.record("synced")
    sync(os.fsencode(folder.file("events")), device=True)


def main() -> None:
    alarm, adopts = _catch_signals(), _adopt_orphans()
    awake.watch()
    request = None
    try:
        while request is None or select.select([_HOST], [], [], _IDLE_SECONDS)[0]:
            request = Request.receive()
            turn = _Turn(request, alarm, adopts)
            if not turn.carry_out():
                break
            turn.close()
            os.write(_HOST, READY)
    except ConnectionError:
        if request:
            _sync_result(request)
    os._exit(0)
