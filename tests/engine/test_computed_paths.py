"""Old output that no command names is not tested or shipped either, and an agent's leftovers block nothing."""

import sys

import pytest

from graphx.protocol.decisions import Cancel, Resolve, Resume
from graphx.protocol.requests import Rerun
from tests.engine.test_old_builds import built_project, command, make, merged  # noqa: F401
from tests.engine.test_old_output import EDIT, in_place, needs, project  # noqa: F401
from tests.support.product import kill, wait_for
from tests.support.repository import write_files

pytestmark = pytest.mark.slow

BUNDLE = "cp main bundle.js"
BREAK = "sleep 0.02; echo false > main"
FILES = {
    ".git/info/exclude": "bundle.js\n*.gen.json\n*.db\n*.tsbuildinfo\n.coverage.*\n.state/\n",
    "use.sh": "sh $(echo sj.eldnub | rev)\n",
    "send.py": "print(open('dliub'[::-1] + '/app').readlines()[-1])\n",
    "db.py": "import sqlite3\nwith sqlite3.connect('test.db') as db:\n"
    "    db.execute('create table if not exists t(a)').execute('insert into t values (1)')\n",
}
SEND_COMPUTED = f"{sys.executable} send.py"


@pytest.fixture(autouse=True)
def files(local, project):  # noqa: F811
    write_files(local.repository, FILES)


@pytest.mark.parametrize(
    ("first", "tests"),
    [
        (BUNDLE, "sh use.sh"),
        ("for n in $(seq 30); do cp main $n.gen.json; done", "sh 9.gen.json"),
        (BUNDLE, "grep -rq true . && sh use.sh"),
    ],
)
def test_no_success_rests_on_any_old_file_that_an_agent_made(local, agent, first, tests):
    assert needs(in_place(local, agent(f"{first}; {BREAK}"), tests=tests)) == ["stale_build"]


def test_what_an_agent_left_by_running_the_tests_blocks_nothing(local, agent, ledger):
    leave = f"{sys.executable} db.py; mkdir .state; touch other.db a.tsbuildinfo .coverage.1 .state/last"
    tests = f"{sys.executable} db.py && cat a.tsbuildinfo .coverage.1 .state/last data/rows"
    steps = agent(f"{leave}; for n in $(seq 30); do touch data/$n.log; done; {EDIT}")
    report = in_place(local, steps, tests=tests, ship=f"{sys.executable} -V")
    assert (report["outcome"], ledger()[0]) == ("success", "Python")


@pytest.mark.parametrize(
    ("ship", "blocks"),
    [
        ("cat $(echo sj.eldnub | rev)", True),
        (f"{sys.executable} -V", True),
        ("git status && cat main", False),
    ],
)
def test_an_agents_old_output_holds_up_a_node_that_may_read_it(local, agent, ledger, ship, blocks):
    report = in_place(local, agent(f"{BUNDLE}; {BREAK}"), ship=ship)
    assert (needs(report), ledger()) == ((["stale_build"], []) if blocks else ([], ["false"]))


@pytest.mark.parametrize("then", ["true", "rm -r $(echo dliub | rev)"])
def test_a_run_that_shipped_old_output_succeeds_only_on_a_persons_word(local, agent, ledger, then):
    run = in_place(local, agent(EDIT), ship=f"{{ {SEND_COMPUTED}; {then}; }}")["run"]
    (need,) = local.decide(run, Resume())["attention"]
    assert (need["kind"], "n2 opened build/app" in need["message"]) == ("stale_build", True)
    assert (local.decide(run, Resolve("n3", "accept"))["outcome"], ledger()) == ("success", ["true"])


def test_a_rerun_does_not_forget_that_old_output_was_shipped(local, agent, ledger):
    run = in_place(local, agent(EDIT), ship=SEND_COMPUTED)["run"]
    local.decide(run, Cancel())
    again = local.follow(local.client.rerun(Rerun(run)))
    assert (needs(again), ledger()) == (["stale_build"], ["true"])


@pytest.mark.parametrize(("edit", "blocks"), [(BREAK, ["stale_build"]), ("sh format.sh", [])])
def test_a_commands_edit_outdates_a_build_unless_it_formats(local, edit, blocks):
    write_files(local.repository, {"format.sh": EDIT})
    steps = command("make -sB"), command(edit)
    assert needs(in_place(local, *steps, tests="sh run-tests.sh")) == blocks


@pytest.mark.parametrize(
    ("keys", "run", "blocks", "times"),
    [
        ("type: verifier", "sh hidden.sh", ["stale_build"], 3),
        ("type: verifier", "true", [], 2),
        ("type: command, sideEffect: external", SEND_COMPUTED, ["stale_build"], 1),
        ("type: command, sideEffect: external", "git status", [], 1),
    ],
)
def test_no_success_rests_on_what_ran_while_the_host_was_dead(local, agent, ledger, keys, run, blocks, times):
    wait = "echo ran >> $OUTSIDE/ledger; while [ ! -e $OUTSIDE/go ]; do sleep 0.05; done"
    started, host = local.product.detach(f"""
    nodes:
      edit: {{{agent(EDIT)}}}
      it: {{{keys}, needs: [edit], run: '{wait}; {run}'}}
      done: {{type: terminal, outcome: success, needs: [it]}}
    """)
    wait_for(ledger)
    kill(host)
    (local.outside / "go").touch()
    report = local.product.json("resume", started, code=None)
    assert (needs(report), len(ledger())) == (blocks, times)


def test_a_type_check_does_not_vouch_for_old_output(local, agent):
    files = {"tsconfig.json": '{"compilerOptions": {"noEmit": true}}', "tools/tsc": "#!/bin/sh\n"}
    write_files(local.repository, files)
    (local.repository / "tools/tsc").chmod(0o755)
    assert needs(in_place(local, agent(EDIT), tests="tools/tsc && sh hidden.sh")) == ["stale_build"]


def test_a_file_that_a_command_adds_after_a_build_does_not_outdate_it(local, ledger):
    steps = command("make -sB"), command("sleep 0.02; tar cf app.tar build")
    assert in_place(local, *steps, tests="sh run-tests.sh", ship="tail -1 build/app")["outcome"] == "success"


def test_a_merged_verifier_does_not_pass_a_later_edit_on_the_checkouts_old_build(local, agent):
    text = merged(agent(EDIT), command("make"), tests="sh hidden.sh")
    report = local.run(
        text.replace("needs: [land]", "needs: [later]") + f"  later: {{{agent(BREAK)}, needs: [land]}}"
    )
    assert needs(report) == ["stale_build"]
    make(local)
    assert local.decide(report["run"], Resume())["outcome"] != "success"
