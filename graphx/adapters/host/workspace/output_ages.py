"""Which ignored files are output, and which of those are older than an edit."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property

from graphx.adapters.host.workspace.builds import is_program
from graphx.adapters.host.workspace.calls import followed
from graphx.adapters.host.workspace.ignored import outside_tagged_caches
from graphx.adapters.host.workspace.surveyor import Survey
from graphx.protocol.output import OutputCheck, build_folder_of, in_build_folder, is_leftover, is_product
from graphx.protocol.tasks import CommandTask

TESTS = re.compile(r"(^|[/_.-])(conftest|tests?|specs?)[/_.-]")
_PROSE = re.compile(r"\.(md|rst|adoc)$|(^|/)(README|CHANGE(S|LOG)|NEWS|LICENSE|\.gitignore)[^/]*$")
_NOT_COMPILED = re.compile(r"\.(sh|bats|py|txt|json|ya?ml|expected|golden)$")
_DATABASE = re.compile(r"\.(db|sqlite3?|duckdb|rdb)$")
_INTERMEDIATE = re.compile(r"(^|/)(obj|bin)/")


def is_among(path: str, globs: Collection[str]) -> bool:
    return any(fnmatchcase(path, glob) or fnmatchcase(path, glob + "/*") for glob in globs)


class Output:
    def __init__(self, survey: Survey, root: str, check: OutputCheck, edited: Collection[str]) -> None:
        self._root, self._check = root, check
        self._ignored = survey.ignored_files()
        ignored = ((os.fsdecode(path), status) for path, status in self._ignored.items())
        self._times = {path: status.st_ctime for path, status in ignored if self._is_output(path)}
        edits = {path: self._edited_at(path) for path in edited} if self._times else {}
        self._last_edit = max(edits.values(), default=0.0)
        self._last_edit_of_code = max((at for path, at in edits.items() if is_source(path)), default=0.0)
        patched = (path for path in edits if check.patched_at and is_source(path))
        tracked = (path for path in patched if survey.rules.checkout.tracks(os.fsencode(path)))
        self._last_patch = min(max(map(edits.__getitem__, tracked), default=0.0), check.patched_at)
        self.old = set(filter(self._is_old, self._times))

    def old_among(self, name: str) -> list[str]:
        """What a path or a glob covers. A folder may keep leftovers, so one new file speaks for all.

        Whoever names a folder of sources, or `*.js`, does not mean the output that lies further down.
        """
        is_output_folder = in_build_folder(name) or self._check.writer_of(name) == "build"
        within = (path for path in self._times if is_output_folder or path.count("/") == name.count("/"))
        covered = [path for path in within if is_among(path, [name])]
        return covered if self.old.issuperset(covered) else []

    @property
    def watched(self) -> set[str]:
        """Only a build opens what a compiler left on its way."""
        return {path for path in self.old if not path.endswith((".d", ".o"))}

    @property
    def of_the_run(self) -> set[str]:
        """The old output that the run's own nodes wrote."""
        return {path for path in self.watched if self._check.writer_of(path)}

    def left_by_agents(self) -> set[str]:
        """The old output that an agent may have built to be shipped. A database is its tests' more likely."""
        left = {path for path in self.watched if self._check.writer_of(path) == "agent"}
        folders = {build_folder_of(path) for path in self._times.keys() - self.old} - {None}
        return {path for path in left if build_folder_of(path) not in folders and not _DATABASE.search(path)}

    def is_a_tools(self, path: str) -> bool:
        """Whether a build tool that opens it has most likely made it, and so knows that it is up to date."""
        return in_build_folder(path) or bool(_INTERMEDIATE.search(path)) or is_program(f"{self._root}/{path}")

    def not_rewritten(self, opened: Collection[str], since: float) -> set[str]:
        """Those of the old files that a command opened which it left as they were, or deleted."""
        kept = {path for path in opened if path in self.old and self._times[path] < since}
        return kept.union(path for path in opened if not os.path.lexists(f"{self._root}/{path}"))

    def __bool__(self) -> bool:
        return bool(self._times)

    def has_any(self, paths: Collection[str]) -> bool:
        return not self._times.keys().isdisjoint(paths)

    def _is_output(self, path: str) -> bool:
        writer = self._check.writer_of(path)
        if writer == "set-up" or not is_product(path):
            return False
        if writer == "build" or in_build_folder(path):
            return True
        if writer == "agent" and not is_leftover(path) and os.fsencode(path) in self._outside_caches:
            return True
        return (writer == "agent" and is_program(f"{self._root}/{path}")) or path in self._made_by_make

    @cached_property
    def _outside_caches(self) -> Collection[bytes]:
        return outside_tagged_caches(self._ignored)

    @cached_property
    def _made_by_make(self) -> set[str]:
        return followed(CommandTask("make"), self._root, self._root).targets

    def _is_old(self, path: str) -> bool:
        edit = self._last_edit
        if self._check.writer_of(path) == "build":
            edit = max(min(edit, self._check.reworked_at), self._last_patch)
        if self._times[path] >= edit or is_among(path, self._check.current):
            return False
        return self._times[path] < self._last_edit_of_code or not is_program(f"{self._root}/{path}")

    def _edited_at(self, path: str) -> float:
        with suppress(OSError):
            return os.lstat(f"{self._root}/{path}").st_ctime
        # It was deleted, which changed its folder.
        return min(self._edited_at(os.path.dirname(path)), self._check.edited_at) if path else 0.0


def is_source(path: str) -> bool:
    """No program is made from prose, or from a test that is not compiled."""
    return not (_PROSE.search(path) or (TESTS.search(path) and _NOT_COMPILED.search(path)))
