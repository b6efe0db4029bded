"""One connection to a Codex app-server: JSON-RPC in WebSocket frames, over a Unix socket."""

import itertools
import json
import os
import socket
import sys
import time
from collections import deque
from contextlib import ExitStack, suppress

import msgspec
lazy from websockets.exceptions import WebSocketException
lazy from websockets.sync.client import unix_connect

from graphx.adapters.host.processes.stopping import system
from graphx.protocol.clock import awake
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Json, JsonObject, Record

_HANDSHAKE_SECONDS = 10
# Starting a thread may wait 30 seconds for the user's MCP servers.
_CALL_SECONDS = 60
# The server had no room for the request, and did nothing with it.
_OVERLOADED = -32001
DRAINING = "Server is draining"
# Deltas are wanted, though only as signs of life.
_UNWANTED = [
    "thread/started",
    "thread/status/changed",
    "turn/diff/updated",
]


class Unreachable(GraphXError):
    """The connection could not be made or has broken. That says nothing about the server's turns."""

    def __init__(self, cause: str) -> None:
        super().__init__("provider", f"Codex's app-server does not answer: {cause}")


class Refused(GraphXError):
    """The server answered a request with an error."""

    def __init__(self, method: str, cause: str) -> None:
        super().__init__("provider", f"Codex refused {method}: {cause}")


class Draining(Refused):
    """The server takes no new work, and ends once its turns have. Its updater makes the daemon do this."""


class Server(Record, frozen=True):
    """One app-server process, told apart from any later one with its socket or its pid."""

    socket: str
    boot: str
    # Zero if the process cannot be seen from here, as from inside a container.
    pid: int = 0
    started: float = 0

    @property
    def is_dead(self) -> bool:
        return self.boot != system.now().boot or (self.pid != 0 and self != _describe(self.socket, self.pid))

    @property
    def is_gone(self) -> bool:
        """It is dead, and no other has taken its place, which might go on with its turns."""
        if not self.is_dead:
            return False
        with socket.socket(socket.AF_UNIX) as link, suppress(OSError):
            link.connect(os.path.realpath(self.socket))
            return False
        return True


def _describe(path: str, pid: int) -> Server:
    process = system.describe(pid) if pid else None
    boot = system.now().boot
    return Server(path, boot, pid, process.started) if process else Server(path, boot)


def _peer_pid(link: socket.socket) -> int:
    if sys.platform == "linux":
        return int.from_bytes(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)[:4], sys.byteorder)
    sol_local, local_peerpid = 0, 2
    return link.getsockopt(sol_local, local_peerpid)


class Connection:
    """For one thread of the host at a time, except `close`."""

    def __init__(self, path: str) -> None:
        self._breaks = (OSError, WebSocketException)
        self._numbers = itertools.count(1)
        self._waiting = deque[JsonObject]()
        self._open = ExitStack()
        self.is_draining = False
        with ExitStack() as opened:
            try:
                link = opened.enter_context(socket.socket(socket.AF_UNIX))
                link.settimeout(_HANDSHAKE_SECONDS)
                # Codex makes `path` a link to a socket whose own path is short enough to connect to.
                link.connect(os.path.realpath(path))
                link.settimeout(None)
                self.server = _describe(path, _peer_pid(link))
                self._frames = opened.enter_context(
                    unix_connect(
                        sock=link,
                        compression=None,
                        open_timeout=_HANDSHAKE_SECONDS,
                        close_timeout=1,
                        ping_interval=None,
                        max_size=None,
                        max_queue=None,
                    )
                )
            except self._breaks as error:
                raise Unreachable(f"{path}: {error}") from error
            about = {"name": "graphx", "title": "GraphX", "version": "1"}
            wishes = {"experimentalApi": True, "optOutNotificationMethods": _UNWANTED}
            self.call("initialize", clientInfo=about, capabilities=wishes)
            self._send({"method": "initialized"})
            self._open = opened.pop_all()

    def call(self, method: str, /, **params: Json) -> JsonObject:
        number = next(self._numbers)
        request = {"id": number, "method": method, "params": params or None}
        deadline = awake.now() + _CALL_SECONDS
        self._send(request)
        while message := self._receive(_CALL_SECONDS):
            if "method" in message:
                self._waiting.append(message)
            elif message.get("id") == number:
                if "error" not in message:
                    return message["result"]
                if DRAINING in message["error"]["message"]:
                    self.is_draining = True
                    raise Draining(method, message["error"]["message"])
                if message["error"]["code"] != _OVERLOADED:
                    raise Refused(method, message["error"]["message"])
                if awake.now() > deadline:
                    break
                time.sleep(0.1)
                self._send(request)
        raise Unreachable(f"no reply to {method} in {_CALL_SECONDS} seconds")

    def listen(self, seconds: float | None) -> JsonObject | None:
        """The server's next notification or request, or None if there is none in time."""
        return self._waiting.popleft() if self._waiting else self._receive(seconds)

    def deny(self, request: JsonObject) -> None:
        """Codex takes an error for a no, whatever it asked."""
        self._send({"id": request["id"], "error": {"code": -32601, "message": "no person attends this task"}})

    def close(self) -> None:
        self._open.close()

    def _send(self, message: JsonObject) -> None:
        try:
            # A lone surrogate would make the server drop the message without a reply.
            self._frames.send(json.dumps(message, ensure_ascii=False).encode(errors="replace"), text=True)
        except self._breaks as error:
            raise Unreachable(f"the connection broke ({error})") from error

    def _receive(self, seconds: float | None) -> JsonObject | None:
        began = awake.now()
        while True:
            left = seconds and max(0.0, began + seconds - awake.now())
            try:
                return msgspec.json.decode(self._frames.recv(left, decode=False))
            except TimeoutError:
                # The wait may have run out during a sleep.
                if not left:
                    return None
            except self._breaks as error:
                raise Unreachable(f"the connection broke ({error})") from error
