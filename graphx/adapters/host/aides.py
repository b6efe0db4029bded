"""A run's aides: detached processes beside its host, one of each role, each with a lock like a host's."""

import os
from collections.abc import Sequence

from graphx.adapters.host.presence import FileHostLock, FileHosts, start_detached


class FileAides:
    """`command` starts one when the home, a run's id and a role are added to it."""

    def __init__(self, home: str, command: Sequence[str] = ()) -> None:
        self._home, self._command, self._locks = home, command, FileHosts(home)

    def claim(self, run: str, role: str) -> FileHostLock | None:
        return self._locks.claim(f"{run}/{role}")

    def wake(self, run: str, role: str) -> None:
        self._locks.wake(f"{run}/{role}")

    def summon(self, run: str, role: str) -> None:
        if self._locks.pid(f"{run}/{role}"):
            return self.wake(run, role)
        # One at a time, as `makedirs` gives its mode only to the last folder.
        for folder in (self._locks.files(run), self._locks.files(f"{run}/{role}")):
            os.makedirs(folder, 0o700, exist_ok=True)
        log = f"{self._locks.files(run)}/{role}/log"
        return start_detached([*self._command, self._home, run, role], "/", log, wait=False)
