"""Which entries of a directory belong to a revision."""

import os
from hashlib import sha1
from typing import NamedTuple

from graphx.adapters.host.durable import PARTIAL
from graphx.adapters.host.workspace.disk import read_if_present
from graphx.adapters.host.workspace.patterns import patterns
from graphx.adapters.host.workspace.repository import Repository, TrackedFiles, repository_at
from graphx.adapters.host.workspace.stamps import stamp_of

# Left out wherever they are, unless git tracks them.
CACHES = frozenset(
    b"__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .venv .coverage "
    b"node_modules .eslintcache .parcel-cache .turbo .nyc_output .gradle .DS_Store".split()
)
NEVER = (b".git", PARTIAL)
IGNORE_FILE = b".gitignore"


class Checkout:
    """A repository within a workspace, as one scan sees it. `prefix` is its path, with a closing slash."""

    def __init__(self, repository: Repository, prefix: bytes) -> None:
        settings = repository.settings()
        self.repository = repository
        self.prefix = prefix
        self.ignore_case = settings.ignore_case
        self.excludes = repository.excludes(settings)
        self.index_stamp = stamp_of(repository.index)
        self._tracked: TrackedFiles | None = None

    def tracks(self, path: bytes) -> bool:
        if self._tracked is None:
            self._tracked = self.repository.tracked()
        return path[len(self.prefix) :] in self._tracked


class Rules(NamedTuple):
    """The rules in force in one directory. Paths are relative to the workspace."""

    root: bytes
    # `workspace.ignore`, and GraphX's own folders. These hold for tracked files too.
    globs: bytes
    private: tuple[bytes, ...]
    checkout: Checkout
    # The gitignore texts, strongest first, each with the length of its directory's prefix.
    layers: tuple[tuple[int, bytes], ...]
    # Equal keys mean equal rules.
    key: bytes
    # Inside an ignored directory only tracked files count.
    tracked_only: bool = False

    @staticmethod
    def of(repository: Repository, globs: bytes, private: tuple[bytes, ...], prefix: bytes = b"") -> Rules:
        checkout = Checkout(repository, prefix)
        root = repository.root[: -len(prefix)] if prefix else repository.root
        key = sha1(repr((globs, private, prefix, checkout.ignore_case, checkout.excludes)).encode()).digest()
        return Rules(root, globs, private, checkout, ((len(prefix), checkout.excludes),), key)

    def enter(self, prefix: bytes, *, has_git: bool = True, has_ignore_file: bool = True) -> Rules:
        """The rules inside a directory. A nested repository follows its own."""
        rules = self
        if has_git and prefix and (nested := repository_at(self.root + b"/" + prefix[:-1])).is_git:
            rules = Rules.of(nested, self.globs, self.private, prefix)
        if has_ignore_file and (
            text := read_if_present(self.root + b"/" + prefix + IGNORE_FILE, os.O_NOFOLLOW)
        ):
            key = sha1(rules.key + prefix + b"\0" + text).digest()
            rules = rules._replace(layers=((len(prefix), text), *rules.layers), key=key)
        return rules

    def shut(self) -> Rules:
        return self._replace(tracked_only=True, key=self.key + b"!")

    def bars(self, path: bytes, name: bytes, is_directory: bool) -> bool:
        """Whether an entry is left out even if git tracks it."""
        if name in NEVER or path in self.private:
            return True
        return bool(self.globs and patterns(self.globs).verdict(path, name, is_directory))

    def ignores(self, path: bytes, name: bytes, is_directory: bool) -> bool:
        """Whether an entry is left out unless git tracks it."""
        if self.tracked_only or name in CACHES:
            return True
        for start, text in self.layers:
            verdict = patterns(text, self.checkout.ignore_case).verdict(path[start:], name, is_directory)
            if verdict is not None:
                return verdict
        return False


class Ignored:
    """Tells whether the rules now on disk ignore a file, whether or not it exists or is tracked."""

    def __init__(self, rules: Rules) -> None:
        self._inside: dict[bytes, Rules | None] = {b"": rules.enter(b"")}

    def __call__(self, path: bytes, is_directory: bool = False) -> bool:
        folder, _, name = path.rpartition(b"/")
        rules = self._rules(folder)
        return rules is None or rules.bars(path, name, is_directory) or rules.ignores(path, name, is_directory)

    def _rules(self, folder: bytes) -> Rules | None:
        if folder not in self._inside:
            outer = None if self(folder, True) else self._rules(folder.rpartition(b"/")[0])
            self._inside[folder] = outer and outer.enter(folder + b"/")
        return self._inside[folder]
