"""Reading `.graphx/config.toml`, showing it, and proposing it."""

import pytest

from graphx.adapters.files.project import read_project
from graphx.adapters.files.starter import create_starter
from graphx.adapters.files.workflows import load_workflow
from graphx.core.ir import as_written, digest
from graphx.core.project import with_project
from graphx.protocol.errors import GraphXError
from graphx.protocol.project import CONFIG, Project
from tests.support.repository import write_files


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("setup = npm ci", "not TOML"),
        ('set_up = "a"', 'did you mean "setup"'),
        ("[project]\ntest = 1", "under no heading"),
        ("test = 3", "must be text, or a list"),
        ('copy = ".env"', 'write copy = [".env"]'),
        ('copy = ["../.env"]', "not in the project"),
        ('setup = ["npm ci", "make"]', "with && between"),
    ],
)
def test_a_fault_is_named_with_its_line_and_its_fix(tmp_path, line, said):
    write_files(tmp_path, {CONFIG: f"# Ours\n\n{line}\n"})
    with pytest.raises(GraphXError) as caught:
        read_project(str(tmp_path))
    assert "config.toml:3: " in caught.value.cause and said in caught.value.message


def test_the_users_own_settings_are_no_projects(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_files(tmp_path, {CONFIG: "max_agents = 2\n"})
    assert read_project(str(tmp_path)) is None


def test_an_empty_git_folder_above_is_not_the_top_of_the_project(tmp_path):
    write_files(tmp_path, {f"app/{CONFIG}": 'copy = [".env"]'})
    (tmp_path / ".git").mkdir()
    assert read_project(str(tmp_path / "app")).copy == (".env",)


def test_the_settings_are_frozen_only_into_a_workflow_that_uses_them_and_come_out_again(tmp_path):
    project = Project("make deps", "make test", (".env",))
    spec, research = (load_workflow(name, str(tmp_path)).workflow for name in ("spec", "research"))
    frozen = with_project(spec, project, on_branch=True)
    assert digest(frozen) != digest(spec) == digest(as_written(frozen))
    assert with_project(research, project) == research


def test_validate_shows_the_set_up_and_the_default_test(product):
    write_files(product.repository, {CONFIG: 'setup = ["make", "deps"]\ntest = "make check"\n'})
    described = product.json("validate", "spec")
    set_ups = [each["path"] for each in described["executes"] if each["runs"] == "make deps"]
    assert set_ups == ["set-up (on a branch)", "work/set-up", "work/phases/split/half/set-up"]
    assert described["inputs"]["test_command"]["default"] == "make check"


PACKAGE = {"package.json": '{"scripts": {"test": "node --test"}}'}
VENV = "python3 -m venv .venv && .venv/bin/python -m pip install"


@pytest.mark.parametrize(
    ("files", "setup", "test"),
    [
        ({}, "", ""),
        ({"uv.lock": 'name = "pytest"', "requirements.txt": ""}, "uv sync --frozen", "uv run --frozen pytest"),
        (
            {"poetry.lock": 'name = "pytest"'},
            "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction",
            "poetry run pytest",
        ),
        (
            {"Pipfile.lock": '"pytest": {}'},
            "PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev",
            "pipenv run python -m pytest",
        ),
        ({"requirements.txt": "pytest==8"}, f"{VENV} -r requirements.txt", ".venv/bin/python -m pytest"),
        ({"package-lock.json": "", **PACKAGE}, "npm ci", "npm test"),
        ({"package-lock.json": "", "package.json": '{"scripts": {}}'}, "npm ci", ""),
        ({"pnpm-lock.yaml": "", **PACKAGE}, "pnpm install --frozen-lockfile", "pnpm test"),
        ({"yarn.lock": "", **PACKAGE}, "yarn install --frozen-lockfile", "yarn test"),
        ({"yarn.lock": "__metadata:\n", **PACKAGE}, "yarn install --immutable", "yarn test"),
        ({"bun.lock": ""}, "bun install --frozen-lockfile", "bun test"),
        ({"Gemfile.lock": "", "spec/a": ""}, "BUNDLE_FROZEN=true bundle install", "bundle exec rspec"),
        ({"Cargo.lock": "", "Makefile": "test: all\n"}, "cargo fetch --locked", "make test"),
        ({"Makefile": "setup:\ntest:\n"}, "make setup", "make test"),
        (
            {"go.sum": "", "package-lock.json": "", **PACKAGE},
            "npm ci && go mod download",
            "npm test && go test ./...",
        ),
    ],
)
def test_init_proposes_frozen_installs_from_the_lock_files(tmp_path, files, setup, test):
    write_files(tmp_path, files)
    create_starter(str(tmp_path), "fix")
    assert read_project(str(tmp_path)) == Project(setup, test)
    fields = load_workflow("fix", str(tmp_path)).workflow.graph.fields
    assert fields[1].schema["default"] == (test or "make test")


PLAIN = {"requirements.txt": "six", "tests/test_a.py": "def test_a(): assert 1\n"}
CASE = {"tests/test_b.py": "import unittest\nclass B(unittest.TestCase):\n    def test_b(self): pass\n"}
SIX = {"requirements.txt": "six"}
UNITTEST = ".venv/bin/python -m unittest discover"


@pytest.mark.parametrize(
    ("files", "test"),
    [
        (SIX, ""),
        (PLAIN, ""),
        (PLAIN | CASE, ""),
        (SIX | CASE | {"pytest.ini": ""}, ""),
        (SIX | CASE | {"pyproject.toml": "[tool.pytest.ini_options]"}, ""),
        (SIX | CASE | {"tests/test_c.py": "class TestC:\n    def test_c(self): pass\n"}, ""),
        (SIX | CASE | {"tests/deep/test_c.py": CASE["tests/test_b.py"]}, ""),
        (SIX | CASE, f"{UNITTEST} -s tests"),
        (SIX | CASE | {"tests/__init__.py": ""}, UNITTEST),
        (PLAIN | {"package-lock.json": "", **PACKAGE}, ""),
        (PLAIN | {"requirements/tests.txt": "pytest"}, ".venv/bin/python -m pytest"),
    ],
)
def test_init_proposes_unittest_only_where_it_would_run_all_the_tests(tmp_path, files, test):
    write_files(tmp_path, files)
    create_starter(str(tmp_path), "fix")
    assert read_project(str(tmp_path)).test == test


@pytest.mark.parametrize(
    ("names", "installed"),
    [("base docs tests", "base tests"), ("dev docs tests", "dev"), ("prod", "prod")],
)
def test_init_installs_what_the_tests_need_from_a_folder_of_requirements(tmp_path, names, installed):
    files = {f"requirements/{name}.txt": "" for name in names.split()}
    write_files(tmp_path, files | ({"requirements/dev.txt": "pytest"} if "dev" in names else {}))
    create_starter(str(tmp_path), "fix")
    listed = [f"-r requirements/{name}.txt" for name in installed.split()]
    assert read_project(str(tmp_path)).setup == " ".join([VENV, *listed])


def test_init_says_what_it_could_not_propose_and_copies_only_what_git_ignores(product):
    write_files(product.repository, {".env": "", ".env.local": "", ".gitignore": ".env.local\n"})
    said = " ".join(product.cli("init").stdout.split())
    assert "no `setup` and no `test`" in said
    assert read_project(str(product.repository)) == Project(copy=(".env.local",))


def test_init_neither_overwrites_nor_hides_the_settings_that_are_there(tmp_path):
    write_files(tmp_path, {CONFIG: 'test = "mine"', ".git/HEAD": "", "uv.lock": "", "app/uv.lock": ""})
    for folder in (tmp_path, tmp_path / "app"):
        create_starter(str(folder), "fix")
        assert read_project(str(folder)).test == "mine"
