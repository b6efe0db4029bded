"""The git side of a worktree: a checkout for the workspace and for each repository nested in it."""

import os
import shutil
import stat
from contextlib import suppress

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.disk import locked, read_if_present
from graphx.adapters.host.workspace.git import Git, fields
from graphx.adapters.host.workspace.repository import Repository, repository_at
from graphx.adapters.host.workspace.store import Objects
from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import Place


class Checkouts:
    """Makes and removes the checkouts of one worktree. `name` is unique to it within the store."""

    def __init__(self, objects: Objects, place: Place, name: bytes) -> None:
        self._root = os.fsencode(os.path.realpath(place.root))
        if os.fsencode(os.path.realpath(place.origin) + "/").startswith(self._root.rstrip(b"/") + b"/"):
            raise GraphXError(
                "not_a_worktree", f"{place.root} holds the run's own workspace, so it is left alone"
            )
        # Lists the repositories that may know of this worktree, so they are found even if it has vanished.
        self._record = objects.store.folder + b"/checkouts/" + name
        self._reason = b"being made by GraphX " + name
        # Git fails on a half-made worktree while it adds another, so one is added or removed at a time.
        self._turn = objects.store.folder + b"/checkouts/lock"

    def add(self, prefix: bytes, source: Repository) -> Repository:
        """An empty checkout at `prefix`, with the HEAD and the index of `source`."""
        path = (self._root + b"/" + prefix)[:-1]
        os.makedirs(path, exist_ok=True)
        if commit := source.head().commit:
            self._link(path, source, commit)
        else:
            self._init(path, source)
        made = repository_at(path)
        if source.is_git:
            # The index says what is staged, and which ignored files are tracked.
            for name in os.listdir(source.directory):
                if name == b"index" or name.startswith(b"sharedindex."):
                    shutil.copy2(source.directory + b"/" + name, made.directory + b"/" + name)
        return made

    def _link(self, path: bytes, source: Repository, commit: str) -> None:
        write_durably(self._record, read_if_present(self._record) + source.common + b"\0")
        with locked(self._turn) as lock:
            options = ("--quiet", "--detach", "--no-checkout", "--lock", "--reason", self._reason)
            Git(source.directory, source.root, lock=lock)("worktree", "add", *options, path, commit)
            os.unlink(repository_at(path).directory + b"/locked")

    def _init(self, path: bytes, source: Repository) -> None:
        """With no commit to share, the checkout is a repository of its own that ignores the same files."""
        hashing = source.git("rev-parse", "--show-object-format").strip() if source.is_git else b"sha1"
        branch = source.head().branch.removeprefix("refs/heads/") or "main"
        settings = source.settings()
        with locked(self._turn) as lock:
            git = Git(path + b"/.git", path, lock=lock)
            git("init", "--quiet", "--template=", b"--object-format=" + hashing, f"--initial-branch={branch}")
            git("config", "core.ignoreCase", str(settings.ignore_case).lower())
        os.makedirs(git.directory + b"/info", exist_ok=True)
        with open(git.directory + b"/info/exclude", "wb") as file:
            file.write(source.excludes(settings))
        if os.path.exists(source.index):
            with open(git.directory + b"/objects/info/alternates", "wb") as file:
                file.write(source.common + b"/objects\n")

    def remove(self) -> None:
        """Unlike `git worktree prune`, this leaves the user's own worktrees alone."""
        with locked(self._turn):
            for common in set(fields(read_if_present(self._record))):
                with suppress(FileNotFoundError, NotADirectoryError):
                    for entry in os.scandir(common + b"/worktrees"):
                        if self._is_ours(entry.path):
                            shutil.rmtree(entry.path)
                with suppress(OSError):
                    os.rmdir(common + b"/worktrees")
        _delete(self._root)
        with suppress(FileNotFoundError):
            os.unlink(self._record)

    def _is_ours(self, folder: bytes) -> bool:
        checkout = os.path.join(folder, read_if_present(folder + b"/gitdir").rstrip(b"\n"))
        is_unfinished = read_if_present(folder + b"/locked").strip() == self._reason
        return is_unfinished or os.path.normpath(checkout).startswith(self._root + b"/")


def _delete(root: bytes) -> None:
    try:
        shutil.rmtree(root)
    except FileNotFoundError:
        pass
    except PermissionError:
        # Some tools, such as Go, make their directories read-only.
        os.chmod(root, stat.S_IRWXU)
        for folder, names, _ in os.walk(root):
            for name in names:
                if not os.path.islink(inner := folder + b"/" + name):
                    os.chmod(inner, stat.S_IRWXU)
        shutil.rmtree(root)
