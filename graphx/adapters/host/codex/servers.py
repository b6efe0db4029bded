"""The user's Codex: where it is, the app-servers that a run may use, and what `graphx doctor` asks about it.

A run uses the user's shared daemon or a private server. The private one listens in the run's folder, and is
found by that path in its command line. So it needs no pid file, which could be missing or stale.
"""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

lazy import psutil
lazy from psutil import Process

from graphx.adapters.host.codex.connection import Connection, Refused, Server, Unreachable
from graphx.adapters.host.processes import ATTEMPT_VARIABLE
from graphx.adapters.host.processes.stopping import system
from graphx.protocol.clock import awake
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import STOP_GRACE_SECONDS
from graphx.protocol.masks import last
from graphx.protocol.values import Record

_START_SECONDS = 60
_EXIT_SECONDS = 0.1
_PAUSE = 0.005

OLDEST_VERSION = (0, 173, 0)
HOW_TO_INSTALL = "install the latest with `npm install -g @openai/codex`"


def find_codex() -> str:
    program = shutil.which("codex")
    if program is None:
        raise GraphXError(
            "missing_program", "there is no `codex` on PATH", f"{HOW_TO_INSTALL}, then `codex login`"
        )
    return os.path.abspath(program)


def codex_home() -> str:
    return os.path.abspath(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))


def daemon_socket() -> str:
    return os.path.join(codex_home(), "app-server-control", "app-server-control.sock")


class Servers:
    def __init__(self, folder: str) -> None:
        self._folder = Path(os.path.realpath(folder))
        self._socket = str(self._folder / "codex.sock")
        self._arguments = ["app-server", "--listen", f"unix://{self._socket}"]
        # Made before the first server and never removed: without it there is none to look for.
        self._log = self._folder / "codex-server.log"
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._logged_in: set[Server] = set()

    def connect(self) -> Connection:
        return next(self.connections())

    def connections(self, first: str | None = None) -> Iterator[Connection]:
        """A connection to each server that runs, best first. If none takes work, the private one is started."""
        found = False
        for path in dict.fromkeys(filter(None, (first, daemon_socket(), self._socket))):
            if connection := _try(path):
                yield connection
                found = found or path == self._socket or not connection.is_draining
        if not found:
            with self._lock:
                connection = _try(self._socket) or self._start()
            yield connection

    def require_login(self, connection: Connection) -> None:
        """Without this, a turn would retry for a while and then fail with a bare 401."""
        if connection.server not in self._logged_in:
            state = connection.call("account/read", refreshToken=False)
            if state["requiresOpenaiAuth"] and state.get("account") is None:
                raise GraphXError("codex_logged_out", "Codex is not logged in", "run `codex login`")
            self._logged_in.add(connection.server)

    def stop(self) -> bool:
        """End the private server, whichever host started it, and say whether it is gone."""
        if not self._log.exists():
            return True
        with self._lock:
            servers = self._find()
            helpers: list[Process] = []
            for server in servers:
                with suppress(psutil.Error):
                    helpers += server.children(recursive=True)
                    server.terminate()
            # Codex waits two seconds for a thread's MCP server, even if that has ended at once.
            waited_for = [each for each in helpers if each not in servers]
            _ends_within(waited_for or servers, STOP_GRACE_SECONDS)
            _ends_within(servers, _EXIT_SECONDS)
            for process in servers + helpers:
                # psutil refuses to signal a pid that has passed to another process.
                with suppress(psutil.Error):
                    process.kill()
            gone = _ends_within(servers + helpers, STOP_GRACE_SECONDS)
            if gone and self._child:
                self._child.poll()
            return gone

    def _find(self) -> list[Process]:
        """More than one if `codex` is a launcher, as npm's is."""
        found: list[Process] = []
        for pid in psutil.pids():
            # On macOS, psutil 7.2.2 raises SystemError where it means AccessDenied.
            with suppress(psutil.Error, OSError, SystemError):
                process = psutil.Process(pid)
                if process.cmdline()[-3:] == self._arguments and process.uids().real == os.getuid():
                    found.append(process)
        return found

    def _start(self) -> Connection:
        environment = {name: value for name, value in os.environ.items() if name != ATTEMPT_VARIABLE}
        if environment.get("CODEX_HOME"):
            environment["CODEX_HOME"] = codex_home()
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._log.open("ab") as log:
                self._child = subprocess.Popen(
                    [find_codex(), *self._arguments],
                    cwd=self._folder,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
        except OSError as error:
            raise GraphXError("cannot_start", f"cannot start Codex's app-server: {error}") from error
        deadline = awake.now() + _START_SECONDS
        while True:
            # Ours exits if a dead host's server, still starting, gets the socket first. That one will do.
            over = self._child.poll() is not None or awake.now() > deadline
            if connection := _try(self._socket):
                return connection
            if self._child.returncode == -signal.SIGKILL:
                raise Unreachable("it was killed as it started")
            if over:
                said = last(self._log.read_text(errors="replace").strip(), 600) or "it printed nothing"
                fix = f"mend what it names, or {HOW_TO_INSTALL}"
                raise GraphXError("cannot_start", f"Codex's app-server did not start: {said}", fix)
            time.sleep(_PAUSE)


def _try(path: str) -> Connection | None:
    try:
        return Connection(path) if os.path.exists(path) else None
    except Unreachable, Refused:
        return None


def _ends_within(processes: list[Process], seconds: float) -> bool:
    deadline = awake.now() + seconds
    # psutil counts a zombie as running.
    while any(process.is_running() and system.describe(process.pid) for process in processes):
        if awake.now() > deadline:
            return False
        time.sleep(_PAUSE)
    return True


class Diagnosis(Record, frozen=True):
    """Codex is ready for a run if there is no `problem`. Facts beyond a problem keep their default."""

    program: str | None = None
    version: str | None = None
    daemon: bool = False
    # True also if the configured provider needs no login.
    logged_in: bool = False
    problem: GraphXError | None = None


def diagnose() -> Diagnosis:
    """Calls no model, and leaves no thread or process behind."""
    program = version = None
    daemon = False
    with tempfile.TemporaryDirectory(prefix="graphx-") as folder:
        servers = Servers(folder)
        try:
            program = find_codex()
            version = _version(program)
            if tuple(map(int, version.split("."))) < OLDEST_VERSION:
                oldest = ".".join(map(str, OLDEST_VERSION))
                raise GraphXError("codex_too_old", f"Codex {version} is older than {oldest}", HOW_TO_INSTALL)
            with closing(servers.connect()) as connection:
                daemon = connection.server.socket == daemon_socket()
                connection.call("config/read", includeLayers=False)
                servers.require_login(connection)
        except GraphXError as error:
            return Diagnosis(program, version, daemon, problem=error)
        finally:
            servers.stop()
    return Diagnosis(program, version, daemon, logged_in=True)


def _version(program: str) -> str:
    try:
        said = subprocess.check_output(
            [program, "--version"], stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, timeout=20
        ).decode(errors="replace")
    except (OSError, subprocess.SubprocessError) as error:
        raise GraphXError("cannot_start", f"{program} does not run: {error}", HOW_TO_INSTALL) from error
    if found := re.search(r"^codex\S* (\d+\.\d+\.\d+)", said, re.MULTILINE):
        return found[1]
    raise GraphXError("cannot_start", f"{program} does not name its version as Codex does", HOW_TO_INSTALL)
