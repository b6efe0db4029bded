"""Reading an attempt's log while it grows."""

import os
from collections.abc import Iterator

from graphx.application import inspecting
from graphx.application.services import Services
from graphx.protocol.limits import MB


class Tail:
    """Gives each part of one attempt's log once."""

    def __init__(self, services: Services, run: str, path: str, number: int) -> None:
        self._services, self._run, self._path, self.number = services, run, path, number
        with services.store.read() as reader:
            attempt = next(each for each in reader.attempts(run, path) if each.number == number)
        self._log = f"{services.hosts.files(run)}/{attempt.serial}.log"
        self._offset = self._given = self._repeated = 0
        self._inode = self._present_inode()
        self.live = True

    def read(self) -> Iterator[str]:
        """What has been written since the last call."""
        while True:
            page = inspecting.log(self._services, self._run, self._path, self._offset, MB, self.number)
            # If the workflow has secrets, a masked copy takes the log's place at the end, with other offsets.
            if (inode := self._present_inode()) != self._inode:
                self._inode, self._offset, self._repeated = inode, 0, self._given
                continue
            text, self._repeated = page.text[self._repeated :], max(0, self._repeated - len(page.text))
            is_last = page.offset - self._offset < MB // 2
            self._offset, self._given, self.live = page.offset, self._given + len(text), page.live
            yield text
            if is_last:
                return

    def _present_inode(self) -> int:
        try:
            return os.stat(self._log).st_ino
        except FileNotFoundError:
            return 0
