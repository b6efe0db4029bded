"""Which of some files are opened during a while, as Linux's inotify tells.

Access times would do on other systems too, but to reset one changes the time by which a file's age is told.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from glob import escape, glob

from graphx.adapters.host.workspace.inotify import IN_ONESHOT, IN_OPEN, Inotify


class OpenedFiles:
    """Watches from when it is made. It cannot tell which process opened a file."""

    def __init__(self, root: str, paths: Iterable[str]) -> None:
        self._paths: defaultdict[int, list[str]] = defaultdict(list)
        self._inotify = Inotify()
        try:
            for path in paths:
                for file in filter(_can_be_read, _with_bytecode(f"{root}/{path}")):
                    self._paths[self._inotify.watch(os.fsencode(file), IN_OPEN | IN_ONESHOT)].append(path)
        except OSError:
            self._inotify.close()
            raise

    def stop(self) -> frozenset[str] | None:
        """The files that were opened, or None if there were too many to tell."""
        if (events := self._inotify.stop()) is None:
            return None
        return frozenset(path for each in events if each.mask & IN_OPEN for path in self._paths[each.watch])


def _can_be_read(file: str) -> bool:
    return os.path.isfile(file) and os.access(file, os.R_OK)


def _with_bytecode(file: str) -> list[str]:
    """Python opens a module's cached bytecode in place of its source."""
    folder, name = os.path.split(escape(file))
    return [file, *glob(f"{folder}/__pycache__/{name[:-3]}.*.pyc")] if name.endswith(".py") else [file]
