"""What an agent changed, and which of those files can make the gates pass without the work being right.

This is a heuristic. It goes by the names of files, and by the scripts that the gates run. A file that is listed
wrongly costs a second run of the gates, and at worst a question, so in doubt a file is listed.
"""

import posixpath
import re
import shlex
from collections.abc import Sequence
from functools import cached_property
from pathlib import PurePath

from pathspec import GitIgnoreSpec

from graphx.adapters.host.functions.changes import Changes
from graphx.adapters.host.functions.context import Context
from graphx.adapters.host.scripts import Scripts
from graphx.protocol.hook_files import HOOK_FILES


def _globs(text: str) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(text.split())


_TESTS = _globs("""
    [Tt]est/ [Tt]ests/ spec/ e2e/ __tests__/ __mocks__/ __snapshots__/ testdata/ testsuite/ fixtures/ golden/
    *.[Tt]ests/ *_tests/ *-tests/ test.* tests.* test_* test-* *_test.* *_tests.* *-test.* *-tests.* *.test.*
    *.spec.* *_spec.* *.cy.* *Test.* *Tests.* Test[A-Z]*.* *.t *.bats *.feature *.snap *.golden *.expected
    expected.* expected_* expected/
""")
# What only configures a test runner or a checker, so that adding it can switch tests off.
_SETTINGS = _globs("""
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml sitecustomize.py usercustomize.py tox.toml
    noxfile.py .coveragerc mypy.ini .mypy.ini ruff.toml .ruff.toml .flake8 .pylintrc pyrightconfig.json
    .npmrc .yarnrc .yarnrc.yml bunfig.toml jest.config.* jest.setup.* vitest.config.* vitest.setup.*
    vitest.workspace.* .mocharc* mocha.opts ava.config.* karma.conf.* playwright.config.* cypress.config.*
    .taprc .nycrc* .c8rc* .eslintrc* .eslintignore eslint.config.* biome.json* .prettierignore
    .rspec .rubocop.yml phpunit.xml* .golangci.* nextest.toml clippy.toml **/.cargo/config*
""")
# What also describes the build. A new one counts only if it has settings for tests.
_MANIFESTS = _globs("""
    pyproject.toml setup.cfg tox.ini package.json tsconfig*.json vite.config.* deno.json* [Mm]akefile
    GNUmakefile Makefile.am Makefile.in *.mk [Jj]ustfile .justfile Taskfile.y*ml CMakeLists.txt meson.build
    Cargo.toml Rakefile pom.xml build.gradle* composer.json .pre-commit-config.yaml
""")
_DIFF_CHARACTERS = 100_000
_HOOKS = _globs(HOOK_FILES)
_TEST_SETTINGS = re.compile(
    r'^\[(?:tool[.:])?(?:pytest|coverage|mypy|ruff|flake8)|"(?:jest|mocha|ava)"\s*:\s*\{|\btest\s*:\s*\{', re.M
)


def changes(
    context: Context, gates: Sequence[str | list[str]] = (), besides: Sequence[str] = (), others: bool = False
) -> dict[str, object]:
    """`gates` are scripts or argument lists. `besides` are paths from the run's directory that are no work.

    What others changed in a worktree is not in `files`. It lands, so it is in `tests` and `others`.
    """
    changed = context.changes()
    folder = posixpath.join(*context.directory.relative_to(context.workspace).parts, "")
    ignored = {posixpath.normpath(folder + path) for path in besides}
    files = sorted({*changed.added, *changed.modified, *changed.deleted} - ignored)
    scripts = [gate if isinstance(gate, str) else shlex.join(gate) for gate in gates]
    checks = _Checks(changed, scripts, folder, context)
    # Ignoring a new file takes it out of the changes, but not out of the test runner's sight.
    hidden = checks.unlisted_settings() if any(path.endswith(".gitignore") for path in files) else []
    theirs = set(context.changed_by_others()) - ignored
    return {
        "files": [path for path in files if path not in theirs],
        "tests": sorted(filter(checks.depend_on, {*files, *hidden})),
        **({"others": sorted(theirs)} if others else {}),
    }


def diff(context: Context) -> dict[str, object]:
    """For a prompt. The largest files are left out first, so that a lock file does not crowd out the code."""
    patches = re.split(r"^(?=diff --git )", context.diff(), flags=re.M)
    excess = sum(map(len, patches)) - _DIFF_CHARACTERS
    for index in sorted(range(len(patches)), key=lambda index: -len(patches[index])):
        if excess <= 0:
            break
        brief = patches[index].partition("\n")[0] + "\n(Too long to show. Read this file.)\n"
        excess -= len(patches[index]) - len(brief)
        patches[index] = brief
    text = "".join(patches)
    if excess > 0:
        text = text[: text.rfind("\ndiff --git ", 0, _DIFF_CHARACTERS)] + "\n(More files changed.)\n"
    return {"text": text}


class _Checks:
    """The tests, their configuration and the gates' scripts, as they were when the work began."""

    def __init__(self, changed: Changes, gates: list[str], folder: str, context: Context) -> None:
        self._earlier, self._folder, self._workspace = changed.earlier, folder, context.workspace
        self._scripts = Scripts(self._earlier, lambda path: _text(self._earlier[path]))
        for gate in gates:
            self._scripts.follow(gate, folder.removesuffix("/"))

    def depend_on(self, path: str) -> bool:
        if path in self._earlier:
            is_configuration = any(each.match_file(path) for each in (_SETTINGS, _MANIFESTS, _HOOKS))
            return is_configuration or self._is_test(path) or path in self._scripts.found
        return path in self._scripts.shadows or self._can_switch_tests_off(path)

    def unlisted_settings(self) -> list[str]:
        """The settings on disk, beside or above a test, that the first snapshot does not have."""
        folders = {folder for path in self._earlier if self._is_test(path) for folder in PurePath(path).parents}
        found = (file for folder in folders for file in (self._workspace / folder).glob("*"))
        paths = (str(file.relative_to(self._workspace)) for file in found)
        return [path for path in paths if path not in self._earlier and _SETTINGS.match_file(path)]

    def _is_test(self, path: str) -> bool:
        # The run's own directory may be called `test` too.
        return _TESTS.match_file(path.removeprefix(self._folder))

    def _can_switch_tests_off(self, added: str) -> bool:
        name = posixpath.basename(added)
        if _SETTINGS.match_file(added):
            return self._had_tests or not self._scripts.programs.isdisjoint(re.split(r"rc|ignore|\W", name))
        if _MANIFESTS.match_file(added):
            return self._had_tests and bool(_TEST_SETTINGS.search(self._present(added)))
        # A runner imports this before the tests beside it.
        return name == "__init__.py" and self._had_tests and self._is_test(added) and bool(self._present(added))

    @cached_property
    def _had_tests(self) -> bool:
        return any(map(self._is_test, self._earlier))

    def _present(self, path: str) -> str:
        file = self._workspace / path
        return _text(file.read_bytes()).strip() if file.is_file() else ""


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
