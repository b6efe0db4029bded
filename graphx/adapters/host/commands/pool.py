"""The host's side of its supervisors. Starting one costs as much as twenty commands, so they are reused."""

import os
import socket
import subprocess
import sys
import threading
import weakref
from contextlib import suppress

from graphx.adapters.host.commands.supervisor import READY, Request
from graphx.adapters.host.processes.stopping import system

# Imported, since a script would be compiled at each start.
PROGRAM = "import sys; sys.path += sys.argv[1:]; import supervisor; supervisor.main()"
# Its own folder, and the one that holds GraphX.
_IMPORT_PATH = [os.path.dirname(__file__), __file__.rpartition("/graphx/")[0]]

# A function node that forks must not take a supervisor's end of the socket with it.
_spawning = threading.Lock()
os.register_at_fork(
    before=_spawning.acquire, after_in_parent=_spawning.release, after_in_child=_spawning.release
)


class Supervisor:
    def __init__(self) -> None:
        self.since = system.now()
        self.last_words = b""
        with _spawning:
            self._socket, theirs = socket.socketpair()
            with theirs:
                theirs.setblocking(True)
                self.process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", PROGRAM, *_IMPORT_PATH],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=theirs.fileno(),
                    cwd="/",
                    start_new_session=True,
                )
        # Whatever default timeout a function node has set.
        self._socket.setblocking(True)

    def send(self, request: Request) -> None:
        request.since = (self.since.boot, self.since.pid_space, self.since.forks)
        # If it has died, `await_turn` says so.
        with suppress(ConnectionError):
            self._socket.sendall(request.encode())

    def await_turn(self) -> bool:
        """Wait until it is ready for another command, or has ended, and say whether it is ready."""
        with suppress(ConnectionError):
            while said := self._socket.recv(4096):
                if said.endswith(READY):
                    return True
                self.last_words = (self.last_words + said)[-4096:]
        return False

    def dismiss(self) -> None:
        self.process.kill()
        self.process.wait()
        self._socket.close()


class Pool:
    """Idle supervisors. They also end by themselves, soon, and at once if the host dies."""

    def __init__(self) -> None:
        self._idle: list[Supervisor] = []
        weakref.finalize(self, _dismiss, self._idle)

    def take(self) -> Supervisor:
        with suppress(IndexError):
            while (supervisor := self._idle.pop()).process.poll() is not None:
                supervisor.dismiss()
            return supervisor
        return Supervisor()

    def give_back(self, supervisor: Supervisor) -> None:
        self._idle.append(supervisor)

    def close(self) -> None:
        _dismiss(self._idle)


def _dismiss(idle: list[Supervisor]) -> None:
    with suppress(IndexError):
        while True:
            idle.pop().dismiss()
