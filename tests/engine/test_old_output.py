"""Old output is noticed whoever made it and however it is reached, and what does not use it goes on."""

import json
import py_compile
import sys

import pytest

from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.protocol.decisions import Resolve, Resume
from graphx.protocol.output import OutputCheck
from graphx.protocol.tasks import CommandTask, Job
from graphx.protocol.workspace import Place
from tests.engine.test_landing import commits
from tests.engine.test_old_builds import MAKEFILE, built_project, command, make, merged  # noqa: F401
from tests.engine.test_shipping import SEND
from tests.support.repository import git, write_files

pytestmark = pytest.mark.slow

# File times may be as coarse as the kernel's tick.
EDIT = "sleep 0.02; echo : > main"
GEN = command("sh gen.sh")
PROJECT = {
    ".gitignore": "build/\ndist/\nvendor/\ndata/\n.env\ntable.bin\n/tool\n",
    "Makefile": MAKEFILE
    + "test: build/app\n\tbuild/app\ncheck:\n\tsh run-tests.sh\ntool: main\n\tcp main tool\n"
    + "lint:\nship: lint\n\tcat build/app\ndist: main\n\tsh pack.sh\nupload: dist\n\tcat dist/old.whl\n",
    "pack.sh": "cat main > dist/old.whl\n",
    "build.sh": "false\n",
    "run-tests.sh": 'APP="$PWD/build/app"\n"$APP"\n',
    "hidden.sh": "$(echo dliub | rev)/app\n",
    "gen.sh": "cp main table.bin\n",
    "load.py": "open('table.bin')\n",
    "drive.py": "import os, subprocess\nsubprocess.run(os.path.join('build', 'app'), check=True)\n",
    "test_load.py": "import load, unittest\nclass Load(unittest.TestCase):\n    def test(self): pass\n",
}
UNUSED = {"dist/old.whl": "", "vendor/x/dist/x.js": "", "data/rows": "", ".env": "", "tool": "true"}


@pytest.fixture(autouse=True)
def project(local, built_project):  # noqa: F811
    write_files(local.repository, PROJECT | UNUSED)
    git(local.repository, "add", "--all")
    git(local.repository, "commit", "--quiet", "--amend", "--no-edit")


def in_place(local, *steps, tests="true", ship=None):
    steps += (f"type: verifier, run: '{tests}'",)
    steps += (f"type: command, sideEffect: external, run: '{ship} >> $OUTSIDE/ledger'",) if ship else ()
    steps += ("type: terminal, outcome: success",)
    nodes = (f"n{n}: {{{each}, needs: [{f'n{n - 1}' if n else ''}]}}" for n, each in enumerate(steps))
    return local.run(f"nodes: {{{', '.join(nodes)}}}")


def needs(report):
    return [each["kind"] for each in report["attention"]]


@pytest.mark.parametrize(
    "tests", ["sh run-tests.sh", "make check", "python3 drive.py", "sh tool", "sh hidden.sh"]
)
def test_no_success_rests_on_a_program_that_predates_the_run(local, agent, tests):
    assert needs(in_place(local, agent(EDIT), tests=tests)) == ["stale_build"]


def test_a_build_of_something_else_does_not_vouch_for_old_output(local, agent):
    write_files(local.repository, {"build-docs.sh": "cp main dist/manual.html\n"})
    report = in_place(local, agent(EDIT), command("sh build-docs.sh"), tests="sh run-tests.sh")
    assert needs(report) == ["stale_build"]


@pytest.mark.parametrize(("main", "outcome"), [(":", "success"), ("false", "failure")])
def test_a_build_after_the_tests_does_not_vouch_for_what_they_ran_on(local, agent, main, outcome):
    write_files(local.repository, {"build.sh": "make -s\n"})
    report = in_place(local, agent(f"sleep 0.02; echo {main} > main"), tests="sh run-tests.sh && sh build.sh")
    assert (report["outcome"] == "success") == (outcome == "success")


@pytest.mark.parametrize(("main", "outcome"), [(":", "success"), ("false", "failure")])
def test_a_verifier_of_an_agents_old_build_runs_again_once_that_is_built(local, agent, main, outcome):
    report = in_place(local, agent(f"make -sB; sleep 0.02; echo {main} > main"), tests="sh run-tests.sh")
    assert needs(local.decide(report["run"], Resume())) == ["stale_build"]
    make(local)
    assert (local.decide(report["run"], Resume())["outcome"] == "success") == (outcome == "success")


def test_an_agents_old_build_ships_only_on_a_persons_word(local, agent, ledger):
    report = in_place(local, agent("make -sB"), agent(EDIT), ship="tail -1 build/*")
    assert (needs(report), ledger()) == (["stale_build"], [])
    assert (local.decide(report["run"], Resolve("n3", "accept"))["outcome"], ledger()) == ("success", ["true"])


@pytest.mark.parametrize("use", [{"ship": SEND}, {"tests": "python3 -B -m unittest"}])
def test_a_command_that_wrote_output_is_a_build_whatever_its_name(local, agent, ledger, use):
    assert (needs(in_place(local, GEN, agent(EDIT), **use)), ledger()) == (["stale_build"], [])


def test_a_merge_makes_any_commands_output_again(local, agent):
    report = local.run(merged(GEN, agent("echo false > main"), tests="sh $(echo nib.elbat | rev)"))
    assert (report["error"]["code"], commits(local)) == ("stale_evidence", [])


@pytest.mark.parametrize(
    ("edit", "copy", "tests"),
    [
        ("echo false > main", "[build]", "sh hidden.sh"),
        ("make -s; echo false > main", "[]", "sh hidden.sh"),
        ("echo false > main", "[tool]", "sh tool"),
    ],
)
def test_no_merge_rests_on_a_program_that_predates_the_edit(local, agent, edit, copy, tests):
    report = local.run(merged(agent(edit), tests=tests, copy=copy))
    assert (report["error"]["code"], commits(local)) == ("stale_evidence", [])


def test_a_merge_keeps_the_copied_data_and_dependencies_that_its_tests_read(local, agent):
    tests = "cat data/rows .env vendor/x/dist/x.js && make test"
    report = local.run(merged(agent(EDIT), tests=tests, copy='["*"]'))
    assert (report["outcome"], commits(local)) == ("success", ["Land"])


@pytest.mark.parametrize(
    ("edit", "tests", "ship"),
    [
        (f"{EDIT}; make -s; sleep 0.02; echo more >> README.md", "sh run-tests.sh", "cat build/app"),
        ("echo x > other.c", "make test", "cat build/app"),
        (
            EDIT,
            "cat data/rows .env vendor/x/dist/x.js; ls --ignore dist *.whl . || :; rm -rf dist",
            "git status",
        ),
        (EDIT, "python3 -B -m compileall -q -x dist drive.py", "make -s && cat build/app"),
    ],
)
def test_what_builds_first_or_uses_no_output_goes_on(local, agent, edit, tests, ship):
    assert in_place(local, agent(edit), tests=tests, ship=ship)["outcome"] == "success"


def test_a_build_that_had_nothing_to_do_vouches_for_the_output(local, agent):
    report = in_place(local, agent("echo x > other.c"), command("make"), tests="sh run-tests.sh")
    assert report["outcome"] == "success"


def test_a_script_that_builds_for_itself_may_run_what_was_up_to_date(local, agent):
    write_files(local.repository, {"own.py": "from subprocess import run\nrun(['make'])\nrun('build/app')"})
    assert in_place(local, agent("echo x > other.c"), tests="python3 own.py")["outcome"] == "success"


def test_a_build_that_failed_vouches_for_nothing(local, agent):
    report = local.run(f"""
    nodes:
      edit: {{{agent(EDIT)}}}
      try: {{{command("sh build.sh")}, needs: [edit], onFailure: continue}}
      tests: {{type: verifier, run: sh run-tests.sh, always: [try]}}
      done: {{type: terminal, outcome: success, needs: [tests]}}
    """)
    assert needs(report) == ["stale_build"]


@pytest.mark.parametrize(("target", "blocks"), [("ship", ["stale_build"]), ("upload", [])])
def test_a_target_ships_old_output_only_if_it_needs_a_target_that_builds(local, agent, target, blocks):
    assert needs(in_place(local, agent(EDIT), ship=f"make -s {target}")) == blocks


def test_no_success_rests_on_an_old_module_that_python_has_cached(local, agent):
    write_files(local.repository, {"build/made.py": "", "use.py": "import build.made"})
    py_compile.compile(local.repository / "build/made.py")
    assert needs(in_place(local, agent(EDIT), tests=f"{sys.executable} -B use.py")) == ["stale_build"]


@pytest.mark.parametrize("tests", ["grep -rq true .", "python3 spells.py"])
def test_a_verifier_that_only_scans_or_mentions_old_output_goes_on(local, agent, tests):
    write_files(local.repository, {"spells.py": "print('build/app')"})
    assert in_place(local, agent(EDIT), tests=tests)["outcome"] == "success"


@pytest.mark.parametrize(
    ("edit", "build", "tests", "landed"),
    [
        ("echo false > main", "cp main dist/docs", "cat dist/docs && sh hidden.sh", []),
        ("echo x > other.c", "make", "sh hidden.sh", ["Land"]),
    ],
)
def test_a_merge_has_only_the_output_that_its_builds_make(local, agent, edit, build, tests, landed):
    local.run(merged(agent(edit), command(build), tests=tests, copy="[build, dist]"))
    assert commits(local) == landed


@pytest.mark.parametrize("step", ["seq 9 > data/rows", "head -c 9 /dev/zero | base64 > data/rows"])
def test_data_that_is_made_from_no_file_never_gets_old(local, agent, step):
    report = in_place(local, command(step), agent(EDIT), tests="cat data/rows", ship=SEND)
    assert report["outcome"] == "success"


@pytest.mark.parametrize("step", ["sort main > data/rows", "sort < main > data/rows"])
def test_data_that_is_made_from_a_file_blocks_and_names_the_way_out(local, agent, step):
    (need,) = in_place(local, command(step), agent(EDIT), tests="cat data/rows")["attention"]
    assert (need["kind"], "`setup_data`" in need["message"]) == ("stale_build", True)


def test_a_step_that_only_runs_git_and_prints_ships_no_build(local, agent):
    assert in_place(local, GEN, agent(EDIT), ship="set -e; git status && echo Pushed")["outcome"] == "success"


def test_data_that_a_set_up_brought_never_gets_old(local, agent):
    write_files(local.repository, {"download_data.sh": "echo 1 > data/rows"})
    report = in_place(local, command("sh download_data.sh"), agent(EDIT), tests="cat data/rows", ship=SEND)
    assert report["outcome"] == "success"


@pytest.mark.parametrize(
    ("run", "used"),
    [
        ("npm test", ["dist/old.whl"]),
        ("npm publish", ["dist/old.whl"]),
        ("node test/main.js", ["dist/old.whl"]),
        ("npm pack", ["dist/old.whl"]),
        ("npm pack --prefix built", []),
        ("npm pack --prefix listed", ["listed/dist/a.js"]),
        ("cc t.c -Lbuild -lold", ["build/libold.a"]),
        ("twine upload dist/*", ["dist/old.whl"]),
        ("aws s3 sync dist s3://bucket", ["dist/old.whl"]),
        ("cd build && ./app", ["build/app"]),
        ("cargo test && target/release/app", ["target/release/app"]),
        ("cargo test && target/debug/app", []),
        ("cargo test", []),
        ("npm run check", []),
        ("tsc --noEmit && npm test", ["dist/old.whl"]),
        ("npm run dist", []),
        ("python -m build && twine upload dist/*", []),
        ("cc -o build/app main.c && build/app", []),
        ("pytest -k build && ruff check . --exclude dist", []),
        ("gh pr create --title 'build: mend' --label build", []),
        ("git push origin build", []),
    ],
)
def test_a_command_uses_the_old_output_that_it_names_and_does_not_build(local, tmp_path, run, used):
    scripts = {"test": "node dist/old.whl", "check": "tsc && npm test", "dist": "true"}
    files = {"package.json": json.dumps({"main": "dist/old.whl", "scripts": scripts})}
    files |= {
        "test/main.js": "require('../')",
        "listed/package.json": json.dumps({"files": ["dist/**/*.js"]}),
        "built/package.json": json.dumps({"files": ["dist"], "scripts": {"prepack": "tsc"}}),
    }
    files |= dict.fromkeys(["listed/dist/a.js", "built/dist/a.js", "build/libold.a"], "")
    write_files(
        local.repository,
        files | {".git/info/exclude": "target", "target/debug/app": "", "target/release/app": ""},
    )
    root, workspaces = str(local.repository), GitWorkspaces(str(tmp_path / "snapshots"))
    place, built_at = Place(root, root), (local.repository / "target/release/app").stat().st_ctime
    base = workspaces.measure(place).tree
    while (local.repository / "main").stat().st_ctime <= built_at:
        write_files(local.repository, {"main": ":"})
    workspaces.measure(place)
    job = Job("run", "it", "run-1", 1, 1, CommandTask(run), "none", place, root, str(tmp_path / "1"))
    assert list(workspaces.old_output(job, OutputCheck(base, {}, (), (), 0, 0)).paths) == used
