"""Whether what a function takes from another checkout is what its worktree has too.

A function's code lives in the user's checkout, and in a process that other worktrees share. Using a file from
there is harmless for as long as the worktree has the same, and gives a wrong result once it has not.
"""

import os
from contextlib import suppress
from functools import cached_property

from graphx.adapters.host.functions.reliance import Source, digest_of, users_file
from graphx.adapters.host.workspace.gitdirs import StartingPoint, start_of
from graphx.adapters.host.workspace.repository import repository_at
from graphx.adapters.host.workspace.site_hook import ROOTS, is_within
from graphx.protocol.tasks import Job
lazy from graphx.adapters.host.workspace.twins import Twins

# Those in which this process has called functions, which may have imported modules there.
_worktrees: set[str] = set()


class Differences:
    """Paths are real paths."""

    def __init__(self, job: Job) -> None:
        self._place, self._files = job.place, os.path.dirname(job.files)
        self._root = os.path.realpath(job.place.root)
        _worktrees.add(self._root)

    @cached_property
    def twins(self) -> Twins:
        return Twins(self._place)

    def is_in_checkout(self, path: str) -> bool:
        """GraphX's home, with the worktree and the attempt's files, may itself lie in the workspace."""
        is_ours = is_within(path, self._place.root) or is_within(path, self._files)
        return is_within(path, self._place.origin) and not is_ours

    def in_content(self, path: str) -> bool:
        return self._is_read_from_checkout(path) and self.is_stale(Source(path, digest_of(path)))

    def in_existence(self, path: str) -> bool:
        if not self._is_read_from_checkout(path):
            return False
        twin = self._root + path[len(self._place.origin) :]
        if all(ask(path) == ask(twin) for ask in (os.path.isfile, os.path.isdir)):
            return False
        # A folder with nothing but ignored files is no part of a revision.
        if os.path.isdir(path) != os.path.isdir(twin) and not (os.path.isfile(path) or os.path.isfile(twin)):
            return not self.twins.is_ignored(path) and bool(self.in_listing(path))
        return not self.twins.is_ignored(path)

    def in_listing(self, folder: str) -> str | None:
        """An entry that only one of a folder and its twin has."""
        if not self._is_read_from_checkout(folder):
            return None
        names = _names(folder) ^ _names(self._root + folder[len(self._place.origin) :])
        return next(filter(self.in_existence, (f"{folder}/{name}" for name in sorted(names))), None)

    def is_stale(self, source: Source) -> bool:
        tops = [top for top in (*_worktrees, self._place.origin) if is_within(source.path, top)]
        if not tops:
            return False
        inner = source.path[len(max(tops, key=len)) :]
        is_same = source.digest == digest_of(self._root + inner)
        return not is_same and not self.twins.is_ignored(self._place.origin + inner)

    def is_users_edit(self, path: str) -> bool:
        """Whether a file differs only by what the user has done in the checkout, and not by the work."""
        if not self.is_in_checkout(path):
            return False
        inner = path[len(self._place.origin) + 1 :]
        with suppress(OSError):
            made = os.stat(f"{self.twins.hook_folder}/{ROOTS}").st_ctime_ns
            return os.stat(f"{self._root}/{inner}").st_ctime_ns <= made
        # A run on a branch lacks what is uncommitted.
        worktree = repository_at(os.fsencode(self._root))
        tips = (start_of(worktree) or StartingPoint()).tips[-1:]
        return all(
            worktree.git.run("cat-file", "-e", b"%s:%s" % (tip, os.fsencode(inner)), allow=[1, 128])[0]
            for tip in tips
        )

    def _is_read_from_checkout(self, path: str) -> bool:
        # The run's other worktrees, which are no part of the checkout, lie beside this one.
        is_beside = is_within(self._root, self._place.origin) and is_within(path, os.path.dirname(self._root))
        return self.is_in_checkout(path) and not is_beside and bool(users_file(path))


def _names(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()
