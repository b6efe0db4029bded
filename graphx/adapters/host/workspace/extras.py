"""Files that a worktree needs although they are no part of a revision."""

import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Sequence

from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.git import fields
from graphx.adapters.host.workspace.patterns import patterns
from graphx.adapters.host.workspace.rules import CACHES, IGNORE_FILE, Ignored
from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.surveyor import Survey
from graphx.protocol.errors import GraphXError


def copy_patterns(copy: Sequence[str]) -> bytes:
    for pattern in copy:
        if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
            raise GraphXError(
                "invalid_copy",
                f"`copy` names {pattern}, outside the workspace",
                "use a path relative to its top",
            )
    return os.fsencode("\n".join(each[1:] if each.startswith("./") else each for each in copy))


def copy_as_it_is(original: bytes, copy: bytes) -> None:
    shutil.copy2(original, copy, follow_symlinks=False)


class Extras:
    """Copies from a workspace to a worktree. A link is copied as a link and never followed."""

    def __init__(
        self,
        objects: Objects,
        source: Survey,
        worktree: bytes,
        leave_out: Collection[bytes] = (),
        copy: Callable[[bytes, bytes], None] = copy_as_it_is,
    ) -> None:
        self._source, self._copy = source, copy
        self._files = Files(objects, source.rules.root)
        self._placed = Files(objects, worktree)
        self._is_ignored = Ignored(source.rules)
        self._from, self._to = source.rules.root + b"/", worktree + b"/"
        self._leave_out = frozenset(leave_out)
        # The files and links that were copied, each with the full path of its original.
        self.brought: dict[bytes, bytes] = {}

    def bring_ignore_files(self, folders: Iterable[bytes]) -> None:
        """A .gitignore may ignore itself, and the worktree must still ignore what the workspace does."""
        self.bring_ignored(os.path.join(folder, IGNORE_FILE) for folder in folders)

    def bring_ignored(self, paths: Iterable[bytes]) -> None:
        for path in paths:
            if self._files.status(path) and self._is_ignored(path):
                self._bring(path)

    def bring_tracked(self) -> None:
        """What git would otherwise call deleted: files under `workspace.ignore`, and empty submodules."""
        for prefix, repository in self._source.repositories.items():
            if repository.is_git and (
                self._source.rules.globs or os.path.exists(repository.root + b"/.gitmodules")
            ):
                for path in fields(repository.git("ls-files", "-z")):
                    if self._files.is_folder(prefix + path) or self._is_ignored(prefix + path):
                        self._bring(prefix + path)

    def bring_matching(self, text: bytes, prefix: bytes = b"", inside_match: bool = False) -> None:
        """Only what is ignored: the snapshot alone says which other files there are."""
        entries = list(os.scandir(self._from + prefix))
        if inside_match and not entries:
            self._bring(prefix[:-1])
        for entry in entries:
            path, is_directory = prefix + entry.name, entry.is_dir(follow_symlinks=False)
            # A clone among ignored files, as CMake and pip make them, comes whole.
            is_foreign_git = entry.name == b".git" and (prefix in self._source.repositories or not is_directory)
            if is_foreign_git or path in self._source.rules.private or path in self._leave_out:
                continue
            verdict = patterns(text).verdict(path, entry.name, is_directory)
            wanted = inside_match if verdict is None else verdict
            if wanted and self._is_ignored(path, is_directory):
                self._bring(path)
            is_searched = entry.name not in CACHES or entry.name in text
            if is_directory and (wanted or is_searched) and os.access(entry.path, os.R_OK | os.X_OK):
                self.bring_matching(text, path + b"/", wanted)

    def _bring(self, path: bytes) -> None:
        if path in self._leave_out or os.path.lexists(self._to + path):
            return
        if not (status := self._files.status(path)):
            return
        if folder := path.rpartition(b"/")[0]:
            self._bring(folder)
            # The snapshot may have a file or a link where the source has this directory.
            if not self._placed.is_folder(folder) or os.path.lexists(self._to + path):
                return
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(self._to + path)
            os.chmod(self._to + path, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
            self.bring_ignore_files([path])
        elif stat.S_ISLNK(status.st_mode) or (
            stat.S_ISREG(status.st_mode) and os.access(self._from + path, os.R_OK)
        ):
            self._copy(self._from + path, self._to + path)
            self.brought[path] = self._from + path
