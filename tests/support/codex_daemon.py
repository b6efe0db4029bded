"""Codex's real daemon, for a process whose network namespace has only loopback.

The daemon starts an updater that asks the internet for releases, and that outlives `daemon stop`.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
from contextlib import suppress

import psutil

from tests.support.codex import BINARY

_SET_FLAGS, _UP = 0x8914, 1


def without_network(*arguments):
    """The command that runs Python with these arguments in a network namespace of its own."""
    return ["unshare", "--map-root-user", "--net", sys.executable, *map(str, arguments)]


def raise_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "start this through `without_network`"
    with socket.socket() as link:
        fcntl.ioctl(link, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


class Daemon:
    """`codex` is a fresh CodexHome. The first start copies Codex, 400 MB, into it."""

    def __init__(self, codex):
        raise_loopback()
        self._codex = codex
        self.folder = codex.codex_home / "app-server-daemon"
        self.folder.mkdir(mode=0o700)
        self.set_grace(1)

    def set_grace(self, seconds):
        """How long it waits for running turns before it cuts them off."""
        settings = {"shutdownGraceSeconds": seconds, "updater": {"autoUpdateEnabled": False}}
        (self.folder / "settings.json").write_text(json.dumps(settings))

    def do(self, verb):
        done = subprocess.run(
            [BINARY, "app-server", "daemon", verb],
            env=self._codex.environment,
            cwd=self._codex.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def __enter__(self):
        return self

    def __exit__(self, *_):
        ours = self._codex.processes()
        # The updater first, which could start the server again.
        for file in sorted(self.folder.glob("*.pid"), key=lambda file: "updater" not in file.name):
            with suppress(psutil.Error, ValueError, FileNotFoundError):
                if (process := psutil.Process(json.loads(file.read_text())["pid"])) in ours:
                    process.kill()
