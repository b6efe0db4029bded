"""Reading objects through one `git cat-file`."""

import tempfile
from collections import deque
from collections.abc import Generator
from contextlib import ExitStack
from subprocess import Popen

from graphx.adapters.host.workspace.disk import chunks, shown
from graphx.adapters.host.workspace.git import Git
from graphx.protocol.errors import GraphXError

# For fewer objects than this, asking one at a time is quicker than starting another git.
_MANY = 100


class ObjectReader:
    def __init__(self, git: Git, cleanup: ExitStack) -> None:
        self._git = git
        self._cleanup = cleanup
        # None while an object is being read, so a git that was left halfway through one is never asked again.
        self._idle: Popen[bytes] | None = None
        self._expected: deque[bytes] = deque()

    def expect(self, oids: list[bytes]) -> None:
        if len(oids) >= _MANY:
            with tempfile.TemporaryFile(dir=self._git.directory + b"/tmp") as request:
                request.writelines(oid.hex().encode() + b"\n" for oid in oids)
                request.seek(0)
                process = self._git.start("cat-file", "--batch", "--buffer", stdin=request)
            self._idle, self._expected = self._cleanup.enter_context(process), deque(oids)

    def stream(self, oid: bytes) -> Generator[bytes]:
        process, self._idle = self._idle, None
        name = oid.hex().encode()
        if process and self._expected and self._expected[0] == oid:
            self._expected.popleft()
        else:
            self._expected.clear()
            if not (process and process.stdin):
                process = self._cleanup.enter_context(self._git.start("cat-file", "--batch"))
            assert process.stdin
            process.stdin.write(name + b"\n")
            process.stdin.flush()
        assert process.stdout
        header = process.stdout.readline().split()
        if found := len(header) == 3 and header[0] == name:
            yield from chunks(process.stdout, int(header[2]))
        if not found or process.stdout.read(1) != b"\n":
            raise GraphXError(
                "snapshot_missing",
                f"object {oid.hex()} in {shown(self._git.directory)} is missing or damaged",
                "move that folder away and start a new run",
            )
        self._idle = process
