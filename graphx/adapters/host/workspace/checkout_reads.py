"""Watching the user's differing code while a verifier runs in a worktree, and hiding it from a later try."""

import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from errno import ENOENT, ENOTDIR
from functools import cached_property
from itertools import islice

from graphx.adapters.host import landlock
from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.differing import DifferingCode
from graphx.adapters.host.workspace.disk import faults, read_if_present, shown
from graphx.adapters.host.workspace.git import as_fields, fields
from graphx.adapters.host.workspace.inotify import IN_ACCESS, IN_CLOSE_NOWRITE, IN_ISDIR, Inotify
from graphx.adapters.host.workspace.pointing import compared_with_twins
from graphx.adapters.host.workspace.site_hook import is_within
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import WATCHED_FOLDERS
from graphx.protocol.reads import CheckoutReads, Hiding
from graphx.protocol.tasks import Job

_DENIED = re.compile(rb"EACCES|permission denied|access ?denied", re.IGNORECASE)
_DENIALS = 100


class _FolderWatch:
    """Which files in some folders are read, and which of the folders are listed. It cannot tell by whom.

    Unlike a watch on each file, it also sees one that an editor has replaced since.
    """

    def __init__(self, top: bytes, folders: Collection[bytes]) -> None:
        if len(folders) > WATCHED_FOLDERS:
            raise OSError(f"it has over {WATCHED_FOLDERS:,} folders to watch")
        self._inotify = Inotify()
        self._folders: dict[int, bytes] = {}
        for folder in folders:
            try:
                self._folders[self._inotify.watch(top + folder, IN_ACCESS | IN_CLOSE_NOWRITE)] = folder
            except OSError as error:
                if error.errno not in (ENOENT, ENOTDIR) and os.access(top + folder, os.X_OK):
                    self._inotify.close()
                    raise

    def stop(self) -> set[bytes]:
        if (events := self._inotify.stop()) is None:
            raise OSError("more was read there than inotify can tell")
        # Every measurement opens every folder, but only a listing reads one.
        return {
            self._folders[watch] + name
            for watch, mask, name in events
            if (not mask & IN_ISDIR if name else mask & IN_ACCESS)
        }


class CheckoutWatcher:
    """For one turn of a verifier. If it was never begun, the turn ran while no host was watching."""

    def __init__(self, job: Job, compare: Callable[[], DifferingCode]) -> None:
        self._job, self._compare = job, compare
        self._watch: _FolderWatch | None = None
        self._unknown = "no host was watching"

    @cached_property
    def _code(self) -> DifferingCode:
        return self._compare()

    @cached_property
    def _meant(self) -> set[str]:
        return compared_with_twins(self._job)

    def _unmeant(self, paths: Collection[bytes]) -> list[bytes]:
        """As full paths, without those that the verifier names beside their twins."""
        full = (self._code.top + path for path in sorted(paths))
        return [path for path in full if not any(is_within(os.fsdecode(path), it) for it in self._meant)]

    def begin(self, hiding: Hiding) -> None:
        if hiding != "nothing" and landlock.is_available():
            with faults(f"hide {self._job.place.origin} from {self._job.path}"):
                hidden = {*self._code.files(), *(self._code.lacking if hiding == "names" else ())}
                write_durably(os.fsencode(self._job.hidden), as_fields(self._unmeant(hidden)))
        try:
            self._watch = _FolderWatch(self._code.top, self._code.folders()) if self._code else None
        except (OSError, GraphXError) as error:
            self._unknown = str(error)

    def stop(self) -> CheckoutReads:
        paths, unknown = list[bytes](), ""
        try:
            if self._watch:
                paths = self._unmeant(list(filter(self._code.matters, self._watch.stop())))
            elif self._code:
                unknown = self._unknown
        except (OSError, GraphXError) as error:
            unknown = str(error)
        was_hidden = os.path.exists(self._job.hidden)
        return CheckoutReads(
            tuple(map(shown, paths)), unknown, was_hidden, self._refused() if was_hidden else ()
        )

    def _refused(self) -> tuple[str, ...]:
        """A check may pass over what it cannot read, as `! grep -r TODO` does, but it seldom keeps quiet."""
        denials = b""
        with suppress(OSError), open(self._job.log, "rb") as log:
            denials = b"".join(islice(filter(_DENIED.search, log), _DENIALS))
        hidden = fields(read_if_present(os.fsencode(self._job.hidden))) if denials else []
        return tuple(shown(path) for path in hidden if path in denials)
