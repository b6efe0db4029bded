"""The `.graphx/config.toml` that `graphx init` proposes, from the lock files of a project."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from graphx.adapters.files.documents import read_text
from graphx.protocol.errors import GraphXError
from graphx.protocol.project import CONFIG, Project

# In each group the first lock file that is there counts. No install may rewrite it.
_PYTHON = {
    "uv.lock": ("uv sync --frozen", "uv run --frozen "),
    # Outside the worktree, an environment would keep dropped packages and outlast the run.
    "poetry.lock": ("POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction", "poetry run "),
    "Pipfile.lock": ("PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev", "pipenv run "),
}
_REQUIREMENTS = ("requirements.txt", "requirements-dev.txt", "dev-requirements.txt", "requirements-test.txt")
# In `requirements/`: of each group, the first that is there.
_BY_PURPOSE = (("base", "common", "main", "prod", "production"), ("test", "tests", "testing"), ("dev", "local"))
_PYTEST_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py")
# Its import, a test outside a class, or a test class with no base.
_PYTEST_STYLE = re.compile(
    r"^((import|from) pytest|(async )?def test|class Test\w*(\((object)?\))?:)", re.MULTILINE
)
_NODE = {
    "pnpm-lock.yaml": ("pnpm install --frozen-lockfile", "pnpm test"),
    "yarn.lock": ("yarn install --frozen-lockfile", "yarn test"),
    "bun.lock": ("bun install --frozen-lockfile", "bun run test"),
    "bun.lockb": ("bun install --frozen-lockfile", "bun run test"),
    "package-lock.json": ("npm ci", "npm test"),
    "npm-shrinkwrap.json": ("npm ci", "npm test"),
}
_ABOUT = {
    "setup": (
        "Makes a fresh checkout usable. It runs in each new worktree, before anything else.",
        "make deps",
    ),
    "copy": ("Files that git ignores and that each worktree needs.", [".env"]),
    "test": ("The tests, for workflows that are given no test_command.", "make test"),
}


def propose(folder: Path) -> Project:
    found = [*_python(folder), *_node(folder), *_others(folder)]
    setup, test = (" && ".join(filter(None, (each[at] for each in found))) for at in (0, 1))
    # The tests of another language alone would pass whatever became of the Python code.
    if _test_files(folder) and any(not runner for _, runner in _python(folder)):
        test = ""
    # A project's own target knows better than a guess, but would not use what the set-up installs in a venv.
    if not (test and any(_python(folder))) and _has_target(folder, "test"):
        test = "make test"
    if not setup and _has_target(folder, "setup"):
        setup = "make setup"
    return Project(setup, test, tuple(name for name in (".env", ".env.local") if _is_ignored(folder, name)))


def what_is_missing(project: Project) -> str:
    keys = " and ".join(f"no `{key}`" for key in ("setup", "test") if not getattr(project, key))
    return keys and f"The project's files gave {keys} to propose; write what it needs in {CONFIG}."


def as_toml(project: Project) -> str:
    """A key with no value is shown as a comment."""
    parts: list[str] = []
    for key, (about, example) in _ABOUT.items():
        value = getattr(project, key)
        parts.append(f"# {about}\n{'' if value else '# '}{key} = {json.dumps(value or example)}\n")
    return "\n".join(parts)


def _python(folder: Path) -> Iterator[tuple[str, str]]:
    if lock := next((name for name in _PYTHON if (folder / name).is_file()), None):
        setup, runner = _PYTHON[lock]
        listed = [lock]
    elif listed := _requirements(folder):
        files = shlex.join(word for name in listed for word in ("-r", name))
        setup, runner = f"python3 -m venv .venv && .venv/bin/python -m pip install {files}", ".venv/bin/"
    else:
        return
    # Where nothing installs pytest, it could not run.
    if _lists_pytest(folder, listed):
        # pip and pipenv do not install the project, which only `python -m` then finds.
        yield setup, runner + ("pytest" if lock in ("uv.lock", "poetry.lock") else "python -m pytest")
    else:
        yield setup, (command := _unittest(folder)) and runner + command


def _requirements(folder: Path) -> list[str]:
    def present(names: Iterable[str]) -> list[str]:
        return [name for name in names if (folder / name).is_file()]

    base, test, dev = (present(f"requirements/{name}.txt" for name in group)[:1] for group in _BY_PURPOSE)
    # Two files that both pin the test tools may disagree.
    more = dev if _lists_pytest(folder, dev) else test or dev
    return present(["requirements.lock"]) or [*(present(_REQUIREMENTS) or base), *more]


def _lists_pytest(folder: Path, names: Iterable[str]) -> bool:
    return any(re.search(r"^[^#\n]*\bpytest\b", _text(folder / name), re.MULTILINE) for name in names)


def _test_files(folder: Path) -> list[Path]:
    places = ("", "tests/**/", "test/**/")
    return [
        path for place in places for name in ("test*.py", "*_test.py") for path in folder.glob(place + name)
    ]


def _unittest(folder: Path) -> str:
    """Empty unless it would run all the tests: it passes over what it cannot find, and before 3.12 says OK."""
    texts = {path: _text(path) for path in _test_files(folder)}
    cases = [path for path, text in texts.items() if re.search(r"\bdef test", text)]
    if (
        not any("TestCase" in texts[path] for path in cases)
        or any(map(_PYTEST_STYLE.search, texts.values()))
        or any((folder / place / name).exists() for place in ("", "tests") for name in _PYTEST_FILES)
        or any(re.search(r"\[(tool[.:])?pytest", _text(folder / name)) for name in _PYTEST_SETTINGS)
    ):
        return ""
    for start in ("", "tests", "test"):
        if all(_is_discovered(path, folder / start) for path in cases):
            return "python -m unittest discover" + (start and f" -s {start}")
    return ""


def _is_discovered(path: Path, start: Path) -> bool:
    if not (path.name.startswith("test") and path.is_relative_to(start)):
        return False
    return all((start / each / "__init__.py").exists() for each in path.relative_to(start).parents[:-1])


def _node(folder: Path) -> Iterator[tuple[str, str]]:
    if lock := next((name for name in _NODE if (folder / name).is_file()), None):
        setup, test = _NODE[lock]
        # Yarn 2 and later.
        if lock == "yarn.lock" and "__metadata:" in _text(folder / lock):
            setup = "yarn install --immutable"
        # `npm init` writes a script that only fails.
        has_script = re.search(r'"test"\s*:\s*"(?!echo \\"Error: no test)', _text(folder / "package.json"))
        yield setup, test if has_script else "bun test" if lock.startswith("bun") else ""


def _others(folder: Path) -> Iterator[tuple[str, str]]:
    if (folder / "Cargo.lock").is_file():
        yield "cargo fetch --locked", "cargo test --locked"
    if (folder / "go.mod").is_file() or (folder / "go.sum").is_file():
        yield "go mod download", "go test ./..."
    if (folder / "Gemfile.lock").is_file():
        test = "rspec" if (folder / "spec").is_dir() else "rake test"
        yield "BUNDLE_FROZEN=true bundle install", f"bundle exec {test}"


def _is_ignored(folder: Path, name: str) -> bool:
    """`copy` brings no other file."""
    if not ((folder / name).is_file() and shutil.which("git")):
        return False
    command = ["git", "check-ignore", "--quiet", name]
    return not subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode


def _has_target(folder: Path, name: str) -> bool:
    texts = (_text(folder / each) for each in ("GNUmakefile", "makefile", "Makefile"))
    return any(
        re.search(rf"^(?:[\w.-]+ +)*{name}(?: +[\w.-]+)* *:(?!:?=)", text, re.MULTILINE) for text in texts
    )


def _text(path: Path) -> str:
    """Empty if it cannot be read. A lock file may be too large for `read_text`."""
    with suppress(GraphXError):
        return read_text(path)
    return path.read_text(errors="replace") if path.is_file() and os.access(path, os.R_OK) else ""
