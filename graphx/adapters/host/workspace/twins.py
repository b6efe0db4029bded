"""Paths into the checkouts that a worktree came from, and their twins in the worktree."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable
from functools import cache, cached_property

from graphx.adapters.host.workspace import site_hook
from graphx.adapters.host.workspace.builds import holds_code
from graphx.adapters.host.workspace.repository import repository_at
from graphx.adapters.host.workspace.rules import CACHES, Ignored, Rules
from graphx.adapters.host.workspace.site_hook import (
    CUT,
    ROOTS,
    SOURCES,
    is_in_environment,
    is_within,
    note_cut,
    records,
    twin_of,
)
from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import Place

# A path starts a word or follows a compiler's option, and ends at what usually separates paths.
_IN_TEXT = r"""(?:(?<![\w.~})-])|(?<=-[IL]))(%s)(?![\w.+@~-])(?=([^\s'"`:;,=)]*))"""
# Some kernels read no more of a script's first line.
_LONGEST_SHEBANG = 127


def own_folder(root: str) -> str:
    """Where a worktree keeps what redirects it: in its git directory, so that it is no part of any revision."""
    return os.fsdecode(repository_at(os.fsencode(root)).directory) + "/graphx"


class Twins:
    """`siblings` are the other worktrees from which this one has files."""

    def __init__(self, place: Place, siblings: Iterable[str] = ()) -> None:
        self.root, self.origin = place.root, place.origin
        self.folder = own_folder(place.root)
        self.hook_folder = self.folder + "/python"
        self._siblings = set(siblings) - {place.origin}
        self._globs = os.fsencode("\n".join(place.ignore))
        self._holds_code = cache(holds_code)
        # A tool may have recorded the name by which the shell reached the checkout.
        alias: str = os.environ.get("PWD", "")
        while len(alias) > 1 and os.path.realpath(alias) != self.origin:
            alias = os.path.dirname(alias)
        roots = {self.root, self.origin, *self._siblings, *([alias] if len(alias) > 1 else [])}
        self.roots = sorted(roots, key=len, reverse=True)
        self._in_text = re.compile(_IN_TEXT % "|".join(map(re.escape, self.roots)))

    def install_hook(self, sources: Iterable[str]) -> None:
        """Record the directories and modules of the revision. If it has Python code, add the site hook."""
        inherited = (records(f"{own_folder(root)}/python/{SOURCES}") for root in self._siblings)
        known = set(sources).union(*inherited)
        os.makedirs(self.hook_folder)
        for name, values in ((ROOTS, (self.origin, self.root)), (SOURCES, known)):
            with open(f"{self.hook_folder}/{name}", "wb") as file:
                file.writelines(os.fsencode(value) + b"\0" for value in values)
        if any(path.endswith(".py") for path in known):
            # The second is for a Python whose own `sitecustomize` comes first.
            for name in ("sitecustomize.py", "usercustomize.py"):
                shutil.copyfile(site_hook.__file__, f"{self.hook_folder}/{name}")

    def inner(self, path: str) -> str | None:
        """The part of a path below the checkout that it leads into, with its slash."""
        return next((path[len(root) :] for root in self.roots if is_within(path, root)), None)

    def of(self, path: str) -> str | None:
        """None if the path leads elsewhere, or to ignored files of the user's that the worktree lacks."""
        inner = self.inner(path)
        if inner is None:
            return None
        if any(is_within(path, root) for root in (self.root, *self._siblings)):
            return self.root + inner
        return twin_of(self.origin + inner, self.origin, self.root, self.hook_folder)

    def is_left_behind(self, path: str) -> bool:
        return self.inner(path) is not None and os.path.exists(path) and not self.of(path)

    def is_dependency(self, path: str) -> bool:
        """Whether a path in the checkout is among installed packages, which are not the project's own code."""
        names = (self.inner(path) or "").split("/")
        return not CACHES.isdisjoint(map(os.fsencode, names)) or is_in_environment(
            self.origin + "/".join(names), self.origin
        )

    def is_code(self, path: str) -> bool:
        """Whether a check that used this path would be testing another checkout.

        That is so for the files of a revision, and for ignored programs and builds. It is not so for ignored
        data and installed packages.
        """
        inner = self.inner(path)
        if inner is None or is_within(path, self.root) or ".git" in inner.split("/"):
            return False
        if not inner.strip("/"):
            return True
        # GraphX's home, with the run's other worktrees, may be in the checkout.
        is_other_worktree = is_within(self.root, self.origin) and is_within(path, os.path.dirname(self.root))
        if is_other_worktree or self.is_dependency(path):
            return False
        if not os.path.lexists(path):
            return bool(self.of(path))
        return not self.is_ignored(path) or self._holds_code(path)

    def is_ignored(self, path: str) -> bool:
        name = os.fsencode((self.inner(path) or "").strip("/"))
        return bool(name) and Ignored(self._rules)(name, os.path.isdir(path)) and not self.is_tracked(path)

    def is_tracked(self, path: str) -> bool:
        return self._rules.checkout.tracks(os.fsencode((self.inner(path) or "").strip("/")))

    @cached_property
    def _rules(self) -> Rules:
        return Rules.of(repository_at(os.fsencode(self.origin)), self._globs, ())

    def note_cut(self, path: str) -> None:
        """Remember that what led to the user's code at `path` now leads to nothing."""
        note_cut(self.hook_folder, self.origin + (self.inner(path) or ""))

    def still_cut(self) -> list[str]:
        return [path for path in records(f"{self.hook_folder}/{CUT}") if self.is_left_behind(path)]

    def leads_out(self, text: str) -> bool:
        return self.repointed(text) != text

    def named_in(self, text: str) -> list[str]:
        return [match[1] + match[2] for match in self._in_text.finditer(text)]

    def repointed(self, text: str) -> str:
        """Paths to the user's data stay. One to code that the worktree lacks is cut: it leads to nothing."""

        def replacement(match: re.Match[str]) -> str:
            top = match[2].lstrip("/").partition("/")[0]
            # With a checkout at /app, the route /app/login is no path.
            is_path = self.of(f"{match[1]}/{top}".rstrip("/")) or os.path.lexists(f"{match[1]}/{top}")
            path = match[1] + match[2]
            if not self.is_left_behind(path):
                return self.root if is_path else match[1]
            if not self.is_code(path):
                return match[1]
            self.note_cut(path)
            return self.root

        return self._in_text.sub(replacement, text) if any(root in text for root in self.roots) else text

    def refusal(self, what: str, path: str, fix: str) -> GraphXError:
        return GraphXError(
            "points_outside",
            f"{what} points to {path}, so work in a worktree would use that and not its own files",
            fix,
        )

    def copy_fix(self, path: str) -> str:
        return f"add `.{self.inner(path)}` to the worktree's `copy`"


def text_of(path: str) -> str:
    """Empty if it is no text file."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return ""
    # To close GraphX's store or its index would drop SQLite's locks, and the next client would delete its log.
    if os.path.exists(os.path.realpath(path).removesuffix("-shm") + "-shm"):
        return ""
    with open(path, "rb") as file:
        start = file.read(8000)
        data = b"" if b"\0" in start else start + file.read()
    return "" if b"\0" in data else os.fsdecode(data)


def runnable(script: str, interpreters: str) -> str:
    """A script of an environment that still works if the folder has a space or a long name."""
    # `venv` quotes the path in `activate` only if the old one needed that.
    bare = rf"(VIRTUAL_ENV[= ]|cygpath )({re.escape(interpreters)}[\w@%+=:,./-]*)"
    script = re.sub(bare, lambda found: found[1] + shlex.quote(found[2]), script)
    first, _, rest = script.partition("\n")
    if not first.startswith("#!" + interpreters) or "/python" not in first:
        return script
    if " " not in interpreters and len(os.fsencode(first)) <= _LONGEST_SHEBANG:
        return script
    name, _, options = first[2 + len(interpreters) :].partition(" ")
    # The shell runs the second line, and to Python it begins a string.
    return f"#!/bin/sh\n'''exec' {shlex.quote(interpreters + name)} {options} \"$0\" \"$@\"\n' '''\n{rest}"
