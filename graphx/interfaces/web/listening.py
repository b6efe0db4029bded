"""The page's socket. It comes back to the same port, so that an address outlasts a restart."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from graphx.protocol.errors import GraphXError

LOOPBACK = "127.0.0.1"


def listen(home: str, port: int | None) -> socket.socket:
    try:
        listener = _where_it_was(Path(home, "ui-port")) if port is None else _bound(port)
    except OSError as error:
        cause = f"cannot listen on port {port or 0}: {os.strerror(error.errno or 0).lower()}"
        raise GraphXError("port_unavailable", cause, "pick another, or leave --port out") from None
    # Connections inherit this. Without it, each answer's body waits for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _where_it_was(memory: Path) -> socket.socket:
    with suppress(OSError, ValueError, OverflowError):
        port = int(memory.read_text())
        # Another page may have it for now, and that one's addresses are to last.
        with suppress(OSError):
            return _bound(port)
        return _bound(0)
    listener = _bound(0)
    with suppress(OSError):
        memory.write_text(f"{listener.getsockname()[1]}\n")
    return listener


def _bound(port: int) -> socket.socket:
    return socket.create_server((LOOPBACK, port))
