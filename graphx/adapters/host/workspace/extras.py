"""Files that a worktree needs although they are no part of a revision."""

import os
import shutil
import stat
from collections.abc import Iterable, Sequence

from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.git import fields
from graphx.adapters.host.workspace.patterns import patterns
from graphx.adapters.host.workspace.rules import CACHES, IGNORE_FILE
from graphx.adapters.host.workspace.snapshots import Measured
from graphx.adapters.host.workspace.store import Objects
from graphx.protocol.errors import GraphXError


def copy_patterns(copy: Sequence[str]) -> bytes:
    for pattern in copy:
        if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
            raise GraphXError(
                "invalid_copy", f"`copy` names {pattern}, outside the workspace; use a path relative to its top"
            )
    return os.fsencode("\n".join(each[1:] if each.startswith("./") else each for each in copy))


class Extras:
    """Copies from a workspace to its worktree. A link is copied as a link and never followed."""

    def __init__(self, objects: Objects, source: Measured, worktree: bytes) -> None:
        self._source = source
        self._files = Files(objects, source.rules.root)
        self._from, self._to = source.rules.root + b"/", worktree + b"/"

    def bring_ignore_files(self, folders: Iterable[bytes]) -> None:
        """A .gitignore may ignore itself, and the worktree must still ignore what the workspace does."""
        for folder in folders:
            self._bring(os.path.join(folder, IGNORE_FILE))

    def bring_tracked(self) -> None:
        """What git would otherwise call deleted: files under `workspace.ignore`, and empty submodules."""
        for prefix, repository in self._source.repositories.items():
            if repository.is_git and (
                self._source.rules.globs or os.path.exists(repository.root + b"/.gitmodules")
            ):
                for path in fields(repository.git("ls-files", "-z")):
                    self._bring(prefix + path)

    def bring_matching(self, text: bytes, prefix: bytes = b"", inside_match: bool = False) -> None:
        for entry in os.scandir(self._from + prefix):
            path, is_directory = prefix + entry.name, entry.is_dir(follow_symlinks=False)
            if entry.name == b".git" or path in self._source.rules.private:
                continue
            verdict = patterns(text).verdict(path, entry.name, is_directory)
            if wanted := inside_match if verdict is None else verdict:
                self._bring(path)
            is_searched = entry.name not in CACHES or entry.name in text
            if is_directory and (wanted or (is_searched and os.access(entry.path, os.R_OK | os.X_OK))):
                self.bring_matching(text, path + b"/", wanted)

    def _bring(self, path: bytes) -> None:
        if os.path.lexists(self._to + path) or not (status := self._files.status(path)):
            return
        self._bring(path.rpartition(b"/")[0])
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(self._to + path)
            os.chmod(self._to + path, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
            self.bring_ignore_files([path])
        elif (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)) and not os.path.lexists(
            self._to + path
        ):
            shutil.copy2(self._from + path, self._to + path, follow_symlinks=False)
