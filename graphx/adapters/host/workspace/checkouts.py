"""The git side of a worktree: a checkout for the workspace and for each repository nested in it."""

import os
import re
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress

from msgspec import structs

from graphx.adapters.host.workspace.disk import read_if_present
from graphx.adapters.host.workspace.git import fields
from graphx.adapters.host.workspace.gitdirs import (
    HEAD_LOG,
    StartingPoint,
    make_git_directory,
    record_start,
    start_of,
)
from graphx.adapters.host.workspace.repository import Repository, git_directory, repository_at
from graphx.adapters.host.workspace.store import Objects
from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import Place

# A line of HEAD's reflog for `git checkout` or `git switch`, with the commits before and after.
_SWITCH = re.compile(rb"^(\w+) (\w+) [^\t\n]*\tcheckout: ", re.MULTILINE)


class Checkouts:
    """Makes and removes the checkouts of one worktree. `name` is unique to it within the store."""

    def __init__(self, objects: Objects, place: Place, name: bytes) -> None:
        self._root = os.fsencode(os.path.realpath(place.root))
        if os.fsencode(os.path.realpath(place.origin) + "/").startswith(self._root.rstrip(b"/") + b"/"):
            raise GraphXError(
                "not_a_worktree", f"{place.root} holds the run's own workspace, so it is left alone"
            )
        # An earlier release made linked worktrees. This lists the repositories that may know of such a one.
        self._record = objects.store.folder + b"/checkouts/" + name
        self._reason = b"being made by GraphX " + name

    def add(self, prefix: bytes, source: Repository, commit: str | None = None) -> Repository:
        """An empty checkout at `prefix`, with the HEAD and the index of `source`, or else of `commit`."""
        path = (self._root + b"/" + prefix)[:-1]
        os.makedirs(path, exist_ok=True)
        make_git_directory(path, source, commit or source.head().commit)
        made = repository_at(path)
        if commit:
            # Unlike a new index, this remembers what a sparse checkout leaves out.
            made.git("read-tree", "--reset", "-i", commit)
        return made

    def record(self, nested: Iterable[bytes]) -> None:
        """Note, once the files are there, which repositories and submodules the worktree begins with."""
        top = repository_at(self._root)
        start = structs.replace(
            start_of(top) or StartingPoint(), nested=tuple(nested), submodules=_submodules(top)
        )
        record_start(top.directory, start)

    def remove(self) -> None:
        """Unlike `git worktree prune`, this leaves the user's own worktrees alone."""
        for common in set(fields(read_if_present(self._record))):
            with suppress(FileNotFoundError, NotADirectoryError):
                for entry in os.scandir(common + b"/worktrees"):
                    if self._is_ours(entry.path):
                        shutil.rmtree(entry.path)
            with suppress(OSError):
                os.rmdir(common + b"/worktrees")
        delete_folder(self._root)
        with suppress(FileNotFoundError):
            os.unlink(self._record)

    def _is_ours(self, folder: bytes) -> bool:
        checkout = os.path.join(folder, read_if_present(folder + b"/gitdir").rstrip(b"\n"))
        is_unfinished = read_if_present(folder + b"/locked").strip() == self._reason
        return is_unfinished or os.path.normpath(checkout).startswith(self._root + b"/")


def moved_submodules(place: Place) -> dict[bytes, str]:
    """The submodules, at any depth, that a worktree added or took to another commit. A removed one has ""."""
    top = repository_at(os.fsencode(place.root))
    start = start_of(top)
    before, now = start.submodules if start else _submodules(top, as_staged=True), _submodules(top)
    removed = dict.fromkeys(before.keys() - now.keys(), "")
    return removed | {path: commit for path, commit in now.items() if commit != before.get(path)}


def holds_git_work(place: Place, folders: Iterable[bytes] = ()) -> bool:
    """Whether removing a worktree would destroy a stash or commits, in it or in a clone at one of `folders`."""
    top = repository_at(os.fsencode(place.root))
    try:
        nested = {prefix[:-1] for prefix in (start_of(top) or StartingPoint()).nested} | _submodules(top).keys()
        nested |= {path for path in folders if git_directory(top.root + b"/" + path)}
        return any(map(_has_own_commits, [top, *(repository_at(top.root + b"/" + path) for path in nested)]))
    except GraphXError:
        # Git cannot tell, as when the repository that lent its objects has moved.
        return True


def _has_own_commits(repository: Repository) -> bool:
    # The refs of a linked worktree outlive it.
    if not repository.is_git or repository.common != repository.directory:
        return False
    start = start_of(repository) or StartingPoint()
    # Commits on the branch that it began on are its ordinary work, like those on a detached HEAD.
    made = (b"--exclude=" + start.branch, "--glob=refs/heads", "--tags", "--glob=refs/stas[h]")
    elsewhere = ("--not", "--remotes", "--alternate-refs")
    known = b"".join(b"^%s\n" % tip for tip in start.tips)
    search = ("rev-list", "-1", "--ignore-missing", "--stdin")
    if repository.git(*search, *made, *elsewhere, stdin=known):
        return True
    # An amend, a rebase or a reset replaces commits on purpose, but a checkout only leaves them behind.
    switches = _SWITCH.findall(read_if_present(repository.directory + HEAD_LOG))
    left = b"".join(old + b"\n" for old, new in switches if old != new)
    return bool(left and repository.git(*search, *elsewhere, "HEAD", stdin=known + left))


def _submodules(repository: Repository, *, as_staged: bool = False) -> dict[bytes, str]:
    """The commit that each has checked out, or else the one that the index names."""
    found: dict[bytes, str] = {}
    if repository.is_git and os.path.exists(repository.root + b"/.gitmodules"):
        for line in fields(repository.git("ls-files", "--stage", "-z")):
            if line.startswith(b"160000 "):
                columns, _, path = line.partition(b"\t")
                inner = repository_at(repository.root + b"/" + path)
                found[path] = ("" if as_staged else inner.head().commit) or columns.split()[1].decode()
                below = _submodules(inner, as_staged=as_staged)
                found |= {path + b"/" + name: commit for name, commit in below.items()}
    return found


def delete_folder(root: bytes) -> None:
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
