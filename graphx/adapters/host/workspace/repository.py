"""What GraphX reads from a user's repository. Git is asked again only when a file behind its answer changes."""

import os
import time
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from graphx.adapters.host.workspace.disk import read_if_present
from graphx.adapters.host.workspace.git import Git, fields
from graphx.adapters.host.workspace.stamps import UNSURE, stamp_of

# These say where git reads its configuration.
_SETUP_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class GitAnswer[T]:
    """Remembers what `ask` gave, until one of the files that it named changes."""

    def __init__(self, ask: Callable[[], tuple[T, list[bytes]]]) -> None:
        self._ask = ask
        self._known: tuple[T, list[bytes], list[int]] | None = None

    def __call__(self) -> T:
        if (known := self._known) and known[2] == [stamp_of(path) for path in known[1]]:
            return known[0]
        since = time.time_ns()
        value, sources = self._ask()
        stamps = [stamp_of(path, since) for path in sources]
        self._known = None if UNSURE in stamps else (value, sources, stamps)
        return value


class Head(NamedTuple):
    """Either part is empty where it does not exist: before the first commit, or when detached."""

    commit: str = ""
    branch: str = ""

    def __str__(self) -> str:
        return f"{self.commit} {os.fsencode(self.branch).decode(errors='backslashreplace')}".strip()


class GitSettings(NamedTuple):
    excludes_file: bytes
    ignore_case: bool


class TrackedFiles:
    """The paths in an index and the directories above them. Git's sorted listing is searched as it is."""

    def __init__(self, listing: bytes, ignore_case: bool) -> None:
        self._ignore_case = ignore_case
        self._listing = b"\0".join([*sorted(fields(listing.lower())), b""]) if ignore_case else listing

    def __contains__(self, path: bytes) -> bool:
        path = path.lower() if self._ignore_case else path
        return self._has_prefix(path + b"\0") or self._has_prefix(path + b"/")

    def _has_prefix(self, prefix: bytes) -> bool:
        listing = self._listing

        def line_at(offset: int) -> bytes:
            start = listing.rfind(b"\0", 0, offset) + 1
            return listing[start : listing.index(b"\0", start) + 1]

        return listing.startswith(prefix, bisect_left(range(len(listing)), prefix, key=line_at))


class Repository:
    """A checkout at `root`, or a plain directory if `directory` is None."""

    def __init__(self, root: bytes, directory: bytes | None) -> None:
        self.root = root
        self.is_git = directory is not None
        self.directory = directory or os.fsencode(os.devnull)
        shared = read_if_present(self.directory + b"/commondir").rstrip(b"\r\n")
        self.common = os.path.normpath(os.path.join(self.directory, shared))
        self.index = self.directory + b"/index"
        self.git = Git(self.directory, root)
        self.head = GitAnswer(self._head)
        self.settings = GitAnswer(self._settings)
        self.tracked = GitAnswer(self._tracked)

    def excludes(self, settings: GitSettings) -> bytes:
        """The rules that apply below every .gitignore file, weakest first."""
        sources = (settings.excludes_file, self.common + b"/info/exclude")
        return b"\n".join(read_if_present(path) for path in sources)

    def _head(self) -> tuple[Head, list[bytes]]:
        if not self.is_git:
            return Head(), []
        unborn, output = self.git.run("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--", allow=[128])
        if unborn:
            commit, branch = b"", self.git("symbolic-ref", "--quiet", "HEAD", allow=[1, 128]).strip()
        else:
            commit, branch = output.split(b"\n")[:2]
        branch = branch if branch.startswith(b"refs/") else b""
        sources = [self.directory + b"/HEAD", self.common + b"/packed-refs"]
        sources += {folder + b"/reftable/tables.list" for folder in (self.directory, self.common)}
        if branch:
            sources.append(self.common + b"/" + branch)
        return Head(commit.decode(), os.fsdecode(branch)), sources

    def _settings(self) -> tuple[GitSettings, list[bytes]]:
        home = os.path.expanduser(b"~")
        xdg = (os.environb.get(b"XDG_CONFIG_HOME") or home + b"/.config") + b"/git"
        sources = {home + b"/.gitconfig", xdg + b"/config", self.common + b"/config"}
        sources.add(self.directory + b"/config.worktree")
        sources.update(filter(None, map(os.environb.get, (b"GIT_CONFIG_GLOBAL", b"GIT_CONFIG_SYSTEM"))))
        values = {b"core.excludesfile": xdg + b"/ignore", b"core.ignorecase": b"false"}
        listing = fields(self.git("config", "--list", "--show-origin", "-z"))
        for origin, setting in zip(listing[::2], listing[1::2], strict=True):
            key, has_value, value = setting.partition(b"\n")
            values[key] = value if has_value else b"true"
            if origin.startswith(b"file:"):
                file = os.path.join(self.root, origin.removeprefix(b"file:"))
                sources.add(file)
                if key.startswith(b"include"):
                    sources.add(os.path.join(os.path.dirname(file), os.path.expanduser(value)))
                if key.startswith(b"includeif.onbranch"):
                    sources.add(self.directory + b"/HEAD")
        excludes_file = os.path.join(self.root, os.path.expanduser(values[b"core.excludesfile"]))
        ignore_case = values[b"core.ignorecase"].lower() not in (b"false", b"no", b"off", b"0", b"")
        return GitSettings(excludes_file, ignore_case), list(sources)

    def _tracked(self) -> tuple[TrackedFiles, list[bytes]]:
        listing = self.git("ls-files", "-z") if self.is_git else b""
        return TrackedFiles(listing, self.settings().ignore_case), [self.index, self.common + b"/config"]


def left_out_by_sparse(repository: Repository) -> set[bytes]:
    """The tracked paths, relative to the repository, that are absent only because its checkout is sparse."""
    if not repository.is_git:
        return set()
    skipped = (line[2:] for line in fields(repository.git("ls-files", "-t", "-z")) if line.startswith(b"S "))
    return {path for path in skipped if not os.path.lexists(repository.root + b"/" + path)}


def matches_index(repository: Repository) -> bool:
    """Whether each tracked file is on disk as a freshly refreshed index has it. Git skips a flagged file."""
    is_flagged = any(not line.startswith(b"H ") for line in fields(repository.git("ls-files", "-v", "-z")))
    return not (is_flagged or repository.git("diff-files", "--name-only", "--ignore-submodules=untracked"))


def git_directory(root: bytes) -> bytes | None:
    """The git directory of a checkout at exactly `root`. An empty `.git`, as sandboxes leave, is none."""
    directory = os.path.join(root, b".git")
    if not os.path.isdir(directory):
        pointer = read_if_present(directory)
        if not pointer.startswith(b"gitdir: "):
            return None
        directory = os.path.normpath(os.path.join(root, pointer.removeprefix(b"gitdir: ").rstrip(b"\r\n")))
    has_objects = os.path.isdir(directory + b"/objects") or os.path.isfile(directory + b"/commondir")
    return directory if has_objects and os.path.lexists(directory + b"/HEAD") else None


@lru_cache(maxsize=256)
def _repository(root: bytes, directory: bytes | None, _setup: tuple[str | None, ...]) -> Repository:
    return Repository(root, directory)


def repository_at(root: bytes) -> Repository:
    return _repository(root, git_directory(root), tuple(map(os.getenv, _SETUP_VARIABLES)))
