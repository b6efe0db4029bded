"""Which changed files are taken for tests, test configuration and gate scripts."""

import json
from types import SimpleNamespace

import pytest

from graphx.adapters.host.functions import FunctionExecutor
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.protocol.tasks import FunctionTask, Job
from graphx.protocol.workspace import Place
from graphx.templates.work import diff
from tests.executors.jobs import carry_out
from tests.support.repository import write_files

MAKEFILE = """\
include rules.inc
RUN := sh
all: app
\t./generate
check: all lint
\t@$(RUN) judge.sh \\
\t  --all
\t$(MAKE) -C lib
\t./greet | grep hello
lint: style.py
\tpython3 $<
release:
\t./publish
"""
SCRIPTS = {
    "pretest": "node prepare.js",
    "test": "npm run unit:a && tape",
    "unit:a": "./unit",
    "start": "./serve",
}
PROJECT = {
    "Makefile": MAKEFILE,
    "rules.inc": "",
    "judge.sh": '. ./lib.sh\n"$ROOT/scripts/compare" a b\nsh "$(dirname "$0")/verify.sh"\n',
    "lib/Makefile": "first:\n\t./probe\nsecond:\n\t./other\n",
    "package.json": json.dumps({"scripts": SCRIPTS}),
    "justfile": "tool := 'python3'\n\n@ci arg: (build)\n    {{tool}} audit.py\n\nship:\n    ./publish\n",
    **dict.fromkeys(("generate", "greet", "style.py", "publish", "lib.sh", "scripts/compare", "verify.sh"), ""),
    **dict.fromkeys(("lib/probe", "lib/other", "prepare.js", "unit", "serve", "audit.py", "strict.cfg"), ""),
}


@pytest.fixture
def changes(tmp_path):
    """Edits a plain directory, and calls the function as a node would. None deletes a file."""

    def call(before, edits, gates, folder=""):
        root, workspaces = tmp_path / "project", GitWorkspaces(str(tmp_path / "home/snapshots"))
        place = Place(str(root), str(root))
        write_files(root, before)
        base = workspaces.measure(place).tree
        for path, text in edits.items():
            write_files(root, {path: text}) if text is not None else (root / path).unlink()
        task = FunctionTask("graphx.templates.work:changes", str(tmp_path), {"gates": gates})
        job = Job("r", "n", "a", 1, 1, task, "none", place, str(root / folder), str(tmp_path / "1"), base=base)
        found = carry_out(FunctionExecutor(workspaces=workspaces), job).value
        assert found["files"] == sorted(edits)
        return found["tests"]

    return call


@pytest.mark.parametrize(
    ("gate", "scripts"),
    [
        ("make check", "generate judge.sh lib/probe rules.inc scripts/compare style.py verify.sh"),
        (["make"], "generate rules.inc"),
        ("CI=1 npm test", "prepare.js unit"),
        ("just ci fast", "audit.py"),
        ("cd lib && timeout 5 ./other", "lib/other"),
        (["bash", "-ec", "uv run python -u audit.py lib.sh"], "audit.py"),
        ("flake8 --config=strict.cfg style.py", "strict.cfg"),
        ('test "$(./greet)" = hi && sh -n lib.sh && node --check prepare.js && test -f unit', ""),
    ],
)
def test_a_gate_is_followed_to_the_scripts_that_decide_it_and_not_to_the_product(changes, gate, scripts):
    edits = {path: "true" for path in PROJECT if not path.endswith(("file", ".json"))}
    assert changes(PROJECT, edits, [gate]) == scripts.split()


def test_existing_tests_and_their_configuration_count_and_new_tests_do_not(changes):
    tests = ["a/b_test.go", "package.json", "pyproject.toml", "src/a.test.ts", "test.js", "tests/data/a.csv"]
    sources = ["src/contest.py", "src/latest.js", "specs/a/PROMPT.md", "src/testing/a.py"]
    edits = dict.fromkeys([*tests, *sources, "tests/test_new.py"], "new") | {"test.js": None}
    assert changes(dict.fromkeys(tests + sources, "old"), edits, []) == tests


def test_added_files_count_if_they_can_switch_tests_off(changes):
    switches = {"GNUmakefile": "", "conftest.py": "", "pytest.py": "", "setup.cfg": "[tool:pytest]\n"}
    switches |= {"tests/__init__.py": "raise SystemExit"}
    harmless = {"pyproject.toml": "[project]\n", "tests/more/__init__.py": "", "docs/Makefile": ""}
    before = {"Makefile": "test:\n\tpython -m pytest\n", "tests/test_a.py": ""}
    assert changes(before, switches | harmless, ["make test"]) == sorted(switches)


def test_a_first_test_suite_and_the_script_that_a_gate_asks_for_are_plain_work(changes):
    edits = dict.fromkeys(("Makefile", "check.sh", "conftest.py", "test_a.py"), "new")
    assert changes({"a.py": ""}, edits, ["make test", "sh check.sh"]) == []


def test_gates_are_followed_from_the_runs_directory_whatever_it_is_called(changes):
    files = dict.fromkeys(("judge", "test/app/judge", "test/app/main.py"), "old")
    assert changes(files, dict.fromkeys(files, "new"), ["./judge"], "test/app") == [
        "test/app/judge",
    ]


def test_commit_hooks_and_their_settings_are_listed(changes):
    hooks = [".husky/common.sh", ".lintstagedrc.json", "lefthook.yml", "tools/git/pre-commit"]
    files = dict.fromkeys([*hooks, "src/hooks/use.js"], "old")
    assert changes(files, dict.fromkeys(files), []) == hooks


def test_a_long_diff_leaves_out_its_largest_file_and_keeps_the_code():
    lock, code = "diff --git a/a.lock b/a.lock\n" + "+pin\n" * 30_000, "diff --git a/b.py b/b.py\n+fix\n"
    text = diff(SimpleNamespace(diff=lambda: lock + code))["text"]
    assert text == f"diff --git a/a.lock b/a.lock\n(Too long to show. Read this file.)\n{code}"
