"""The `.graphx/config.toml` that `graphx init` proposes, from the lock files of a project."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from graphx.adapters.files.documents import read_text
from graphx.protocol.errors import GraphXError
from graphx.protocol.project import Project

# In each group the first lock file that is there counts. No install may rewrite it.
_PYTHON = {
    "uv.lock": ("uv sync --frozen", "uv run --frozen "),
    "poetry.lock": ("poetry install --no-interaction", "poetry run "),
    "Pipfile.lock": ("pipenv sync --dev", "pipenv run "),
}
_REQUIREMENTS = ("requirements.txt", "requirements-dev.txt", "dev-requirements.txt", "requirements-test.txt")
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
    # A project's own target knows better than a guess, but would not use what the set-up installs in a venv.
    if not (test and any(_python(folder))) and _has_target(folder, "test"):
        test = "make test"
    if not setup and _has_target(folder, "setup"):
        setup = "make setup"
    return Project(setup, test, tuple(name for name in (".env", ".env.local") if (folder / name).is_file()))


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
    elif listed := [name for name in ("requirements.lock", *_REQUIREMENTS) if (folder / name).is_file()]:
        listed = listed[:1] if listed[0] == "requirements.lock" else listed
        files = shlex.join(word for name in listed for word in ("-r", name))
        setup, runner = f"python3 -m venv .venv && .venv/bin/python -m pip install {files}", ".venv/bin/"
    else:
        return
    # Where nothing installs pytest, it could not run.
    if any(re.search(r"\bpytest\b", _text(folder / name)) for name in listed):
        yield setup, runner + ("python -m pytest" if runner.endswith("/") else "pytest")
    else:
        has_folder = (folder / "tests").is_dir() and not (folder / "tests/__init__.py").exists()
        yield setup, f"{runner}python -m unittest discover" + " -s tests" * has_folder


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
