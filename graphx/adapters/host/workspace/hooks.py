"""Running a repository's commit hooks as `git commit` does, by githooks(5)."""

import os
import re
import stat
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import file_digest
from typing import NamedTuple

from graphx.adapters.host.workspace.disk import read_if_present, shown, write_file
from graphx.adapters.host.workspace.git import Argument, Stopper, as_fields, fields, start_program
from graphx.adapters.host.workspace.repository import Repository
from graphx.adapters.host.workspace.trees import Trees
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import CLEANUP_SECONDS

_BEFORE_COMMIT = (b"pre-commit", b"prepare-commit-msg", b"commit-msg")
# Hooks call the project's linters, which are installed here.
_TOOLS = (b"node_modules", b".venv")
_QUOTED_BYTES = 4000


class InstalledHooks(NamedTuple):
    """Where a repository keeps its hooks."""

    root: bytes
    folder: bytes

    @staticmethod
    def of(repository: Repository) -> InstalledHooks:
        with start_program(["rev-parse", "--git-path", "hooks"], repository.root, {}) as git:
            folder = git.communicate()[0].removesuffix(b"\n")
        return InstalledHooks(repository.root, os.path.normpath(os.path.join(repository.root, folder)))

    def has(self, name: bytes) -> bool:
        return os.access(self.folder + b"/" + name, os.X_OK)

    def guard_commits(self, trees: Trees, merged: bytes) -> bool:
        """A merge may bring the first hook to a folder that the repository tracks."""
        inside = os.path.relpath(self.folder, self.root)
        return any(self.has(name) or trees.at(merged, inside + b"/" + name) for name in _BEFORE_COMMIT)

    def ignored_needs(self, worktree: bytes) -> bytes:
        """Patterns for the ignored files that the hooks need, and that a worktree may lack."""
        tools = [name for name in _TOOLS if not os.path.lexists(worktree + b"/" + name)]
        paths = [os.path.relpath(self.folder, self.root), *tools]
        return b"\n".join(b"/" + re.sub(rb"[*?[\\]", rb"\\\g<0>", path) for path in paths)


class Hooks(NamedTuple):
    """The hooks of one checkout. What they print is added to the file `log`."""

    repository: Repository
    environment: Mapping[str, str]
    log: str
    # For a refusal: what they look at, and what to do about it.
    subject: str = "the merge"
    fix: str = "mend what it reports, or set `hooks: false` on the merge"
    message_fix: str = ""

    def before_commit(self, message: bytes) -> bytes:
        """Have the hooks look at the index and the message, and return the message as they leave it."""
        path = self.repository.directory + b"/COMMIT_EDITMSG"
        self._pre_commit()
        write_file(path, message)
        self._require("prepare-commit-msg", path, "message")
        self._require("commit-msg", path)
        return read_if_present(path)

    def after_commit(self, stopper: Stopper) -> None:
        """The commit stands whatever this hook does, and it is not waited for long."""
        with self._start("post-commit") as hook:
            try:
                hook.wait(CLEANUP_SECONDS)
            except subprocess.TimeoutExpired:
                stopper.end_processes()

    def _pre_commit(self) -> None:
        """Many fixers fail when they have fixed a file. A person would stage that, and commit again."""
        git = self.repository.git
        before = self._fingerprints(fields(git("diff", "--cached", "--name-only", "--no-renames", "-z")))
        try:
            self._require("pre-commit")
        except GraphXError:
            if not (fixed := [path for path, now in self._fingerprints(before).items() if now != before[path]]):
                raise
            git("update-index", "--add", "-z", "--stdin", stdin=as_fields(fixed))
            self._require("pre-commit")

    def _fingerprints(self, paths: Iterable[bytes]) -> dict[bytes, tuple[int, bytes]]:
        """By content, since a hook that stashes unstaged lines writes files without changing them."""
        found: dict[bytes, tuple[int, bytes]] = {}
        for path in paths:
            with suppress(OSError):
                if stat.S_ISREG(mode := os.lstat(name := self.repository.root + b"/" + path).st_mode):
                    with open(name, "rb") as file:
                        found[path] = mode, file_digest(file, "sha1").digest()
        return found

    def _require(self, name: str, *arguments: Argument) -> None:
        offset = os.path.getsize(self.log) if os.path.exists(self.log) else 0
        if code := self._start(name, *arguments).wait():
            with open(self.log, "rb") as log:
                if log.seek(max(offset, os.path.getsize(self.log) - _QUOTED_BYTES)) > offset:
                    # Part of a line may hold part of a secret, which no mask would match.
                    log.readline()
                words = shown(log.read()).strip()
            fix = self.message_fix if name == "commit-msg" and self.message_fix else self.fix
            raise GraphXError(
                "commit_refused",
                f"cannot commit {self.subject}: the {name} hook exited with {code}",
                f"{fix}{words and '. It said:\n' + words}",
            )

    def _start(self, name: str, *arguments: Argument) -> subprocess.Popen[bytes]:
        # No GIT_DIR, which would send a hook's tests to this repository when they run git in another.
        variables = {
            **self.environment,
            "GIT_INDEX_FILE": os.fsdecode(self.repository.index),
            "GIT_EDITOR": ":",
        }
        # Git calls a hook from the top of the checkout, and a shell believes PWD.
        variables["PWD"] = os.fsdecode(self.repository.root)
        command = ["hook", "run", "--ignore-missing", name, "--", *arguments]
        with open(self.log, "ab") as log:
            return start_program(command, self.repository.root, variables, output=log)


def post_commit_note(files: str, commit: str) -> bytes:
    """Staging leaves this file among the run's if the hook is due, and landing takes it away to run it once."""
    return os.fsencode(f"{os.path.dirname(files)}/{commit}.post-commit")
