"""Reading an attempt's log while it grows.

Two things happen to a log when its attempt ends. A command's stdout, until then in a file of its own, is copied
to the end of it. And if the workflow has secrets, a masked copy takes its place.
"""

import codecs
import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from graphx.application import inspecting
from graphx.application.lookup import find_run
from graphx.application.services import Services
from graphx.protocol.limits import MB


class Tail:
    """Gives each part of one attempt's output once."""

    def __init__(self, services: Services, run: str, path: str, number: int) -> None:
        self._services, self._run, self._path, self.number = services, run, path, number
        with services.store.read() as reader:
            attempt = next(each for each in reader.attempts(run, path) if each.number == number)
            has_secrets = bool(reader.workflow(find_run(reader, run).digest).secrets)
        self._files, self._turn = f"{services.hosts.files(run)}/{attempt.serial}", attempt.memo.turn
        # Only the log is masked, so with secrets stdout has to wait until it is there.
        self._reads_stdout = attempt.kind == "command" and not has_secrets
        self._stdout_bytes = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._offset = self._given = self._repeated = 0
        self._inode = self._stat("log").st_ino
        self.live = True

    def read(self) -> Iterator[str]:
        """What has been written since the last call."""
        yield from self._read_log()
        if self.live and self._reads_stdout and self._copied_at() is None:
            with contextlib.suppress(FileNotFoundError), open(f"{self._files}.stdout", "rb") as stdout:
                stdout.seek(self._stdout_bytes)
                while chunk := stdout.read(MB):
                    self._stdout_bytes += len(chunk)
                    yield self._decoder.decode(chunk)

    def last_words(self, size: int) -> str:
        """The end of whichever was written last."""
        log, apart = self._stat("log"), self._stat("stdout")
        if self._reads_stdout and apart.st_size and (not log.st_size or apart.st_mtime >= log.st_mtime):
            with open(f"{self._files}.stdout", "rb") as stdout:
                stdout.seek(max(0, stdout.seek(0, os.SEEK_END) - size))
                return stdout.read(size).decode(errors="replace")
        return inspecting.log(self._services, self._run, self._path, -size, size, self.number).text

    def _read_log(self) -> Iterator[str]:
        while True:
            page = self._page(MB)
            # Both are looked at after the read, which is good only if neither had happened by then.
            inode, copied_at = self._stat("log").st_ino, self._copied_at() if self._stdout_bytes else None
            if inode != self._inode:
                self._inode, self._offset, self._repeated = inode, 0, self._given
                continue
            if copied_at is not None:
                yield from self._skip_stdout(copied_at)
                continue
            text, self._repeated = page.text[self._repeated :], max(0, self._repeated - len(page.text))
            is_last = page.offset - self._offset < MB // 2
            self._offset, self._given, self.live = page.offset, self._given + len(text), page.live
            yield text
            if is_last:
                return

    def _skip_stdout(self, copied_at: int) -> Iterator[str]:
        while (page := self._page(min(MB, copied_at - self._offset))).offset > self._offset:
            self._offset = page.offset
            yield page.text
        self._offset = copied_at + self._stdout_bytes - len(self._decoder.getstate()[0])
        self._stdout_bytes = 0

    def _page(self, size: int) -> inspecting.LogPage:
        return inspecting.log(self._services, self._run, self._path, self._offset, size, self.number)

    def _copied_at(self) -> int | None:
        """Where stdout starts in the log, from the command's journal."""
        with contextlib.suppress(FileNotFoundError):
            journal = Path(f"{self._files}.{self._turn}.status").read_bytes()
            return next((int(at) for at in re.findall(rb"(?m)^logged (\d+)\n", journal)), None)
        return None

    def _stat(self, suffix: str) -> os.stat_result:
        try:
            return os.stat(f"{self._files}.{suffix}")
        except FileNotFoundError:
            return os.stat_result((0,) * 10)
