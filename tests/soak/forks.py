"""A fork server: this process imports GraphX once, and each GraphX process is a fork of it. Linux only.

It has one thread, and no open database when it forks. It adopts orphans, so its descendants are exactly the
processes that a trial has started. A fork is the product with two wrappers: `Fuse` counts its commits and the
effects of its merges, and the detached host that it asks for is one more fork instead of a new interpreter.
"""

import contextlib
import ctypes
import gc
import importlib
import json
import mmap
import os
import pkgutil
import select
import signal
import socket
import sys
import traceback
from dataclasses import dataclass

import psutil

from graphx.adapters.host.presence import FileHosts
from graphx.adapters.store import sqlite, statements
from graphx.adapters.store.store import _Transaction
from graphx.interfaces import detached_host
from graphx.interfaces.cli.main import execute
from tests.soak.merging import IN_THE_HOST, watch_effects
from tests.support.product import is_alive

_PR_SET_CHILD_SUBREAPER = 36
_PACKAGES = ("adapters", "application", "core", "interfaces.cli", "interfaces.mcp")
_LIBRARIES = ("jsonschema_rs", "websockets.sync.client", "anyio._backends._asyncio", "rich.console")
_COUNTED = ("commits", *IN_THE_HOST)


def import_product():
    for name in _PACKAGES:
        package = importlib.import_module(f"graphx.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    for name in _LIBRARIES:
        importlib.import_module(name)
    for statement in vars(statements).values():
        if isinstance(statement, sqlite.Statement):
            assert statement._compiled
    gc.freeze()


class Fuse:
    """Shared by all forks. Whichever makes the Nth commit that changes a row signals itself.

    It can count the effects in one stage of a merge instead.
    """

    def __init__(self):
        self._cells = memoryview(mmap.mmap(-1, 16)).cast("i")

    def light(self, number, before=0, after=0, counting="commits"):
        """`before` and `after` are the signals for the two sides of that one, or 0 for none."""
        cells = self._cells
        cells[1], cells[2], cells[3], cells[0] = before, after, _COUNTED.index(counting), number

    @property
    def burnt(self):
        return self._cells[0] == 0

    def wrap_commits(self):
        leave, changes = _Transaction.__exit__, {}

        def counted(transaction, kind, error, trace):
            connection, before, after = transaction._opened.connection, 0, 0
            earlier, changes[connection] = changes.get(connection, 0), connection.total_changes
            # The store's write lock is held here, so only one process counts at a time.
            if error is None and changes[connection] != earlier:
                before, after = self._burn("commits")
            signal.raise_signal(before)
            leave(transaction, kind, error, trace)
            signal.raise_signal(after)

        _Transaction.__exit__ = counted

    def wrap_merges(self, repository):
        watch_effects(repository, lambda stage: signal.raise_signal(self._burn(stage)[0]))

    def _burn(self, what):
        """Count one, and give the signals for its two sides."""
        left, before, after, counting = self._cells
        if not left or _COUNTED[counting] != what:
            return 0, 0
        self._cells[0] = left - 1
        return (before, after) if left == 1 else (0, 0)


@dataclass
class Fork:
    pid: int
    role: str  # "host", "command line" or "MCP server"
    # As `Popen.returncode`.
    code: int | None = None
    stopped: bool = False


class Forks:
    def __init__(self, product):
        assert ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        self._product = product
        self._requests, self._asking = socket.socketpair(type=socket.SOCK_DGRAM)
        self.stderr = product.outside / "stderr"
        self.fuse = Fuse()
        self.live = {}

    def graphx(self, role, arguments, stdout, stdin=None):
        return self._fork(role, lambda: execute(arguments), self._product.repository, stdout, stdin)

    def tend(self):
        """Wait a moment, start a host if one is asked for, and return the forks that have died or stopped."""
        if select.select([self._requests], [], [], 0.003)[0]:
            message, (stdout,), _, _ = socket.recv_fds(self._requests, 4096, 1)
            run, directory = json.loads(message)
            self._fork("host", lambda: detached_host.main(str(self._product.home), run), directory, stdout)
            os.close(stdout)
        changed = []
        with contextlib.suppress(ChildProcessError):
            while (found := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                pid, status = found
                if fork := self.live.get(pid):
                    changed.append(fork)
                    fork.stopped = os.WIFSTOPPED(status)
                    if not fork.stopped:
                        fork.code = os.waitstatus_to_exitcode(status)
                        del self.live[pid]
        return changed

    def descendants(self):
        return list(filter(is_alive, psutil.Process().children(recursive=True)))

    def freeze(self):
        """Stop every descendant, even those that are born meanwhile, and return them."""
        frozen = set()
        while fresh := set(self.descendants()) - frozen:
            frozen |= fresh
            for process in fresh:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
        return frozen

    def close(self):
        self._requests.close()
        self._asking.close()

    def _fork(self, role, main, directory, stdout, stdin=None):
        if pid := os.fork():
            self.live[pid] = Fork(pid, role)
            return self.live[pid]
        code = 70
        try:
            self._become_graphx(directory, stdout, stdin)
            code = main() or 0
            sys.stdout.flush()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)

    def _become_graphx(self, directory, stdout, stdin):
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY) if stdin is None else stdin, 0)
        os.dup2(stdout, 1)
        os.dup2(os.open(self.stderr, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
        os.closerange(3, self._asking.fileno())
        os.closerange(self._asking.fileno() + 1, 1024)
        os.chdir(directory)
        os.environ.clear()
        os.environ.update(self._product.environment)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self.fuse.wrap_commits()
        self.fuse.wrap_merges(self._product.repository)
        FileHosts.launch = lambda _, run, directory: self._launch(run, directory)

    def _launch(self, run, directory):
        ours, theirs = os.pipe()
        socket.send_fds(self._asking, [json.dumps([run, directory]).encode()], [theirs])
        os.close(theirs)
        with open(ours, "rb") as stdout:
            stdout.read()
