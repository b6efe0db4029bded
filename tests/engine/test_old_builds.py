"""Output that is older than the files is neither tested for a merge or a success, nor shipped."""

import subprocess

import pytest

from graphx.protocol.decisions import Answer, Resolve, Resume
from tests.engine.test_landing import commits
from tests.support.repository import git, write_files

pytestmark = pytest.mark.slow

MAKEFILE = "build/app: lib main\n\tmkdir -p build; cat lib main > $@; chmod +x $@\n"
LAND = "land: {type: merge, from: work, after: [ok], commit: Land}"


def make(local):
    subprocess.run(["make", "-sB"], cwd=local.repository, check=True)


@pytest.fixture(autouse=True)
def built_project(local):
    files = {".gitignore": "build/\ndeps/\n", "Makefile": MAKEFILE, "lib": "#!/bin/sh\n", "main": "true\n"}
    write_files(local.repository, files)
    git(local.repository, "add", "--all")
    git(local.repository, "commit", "--quiet", "--amend", "--no-edit")
    make(local)


def merged(*steps, tests="build/app", copy="[]", ask=False, ship=None):
    nodes = "".join(f"n{n}: {{{each}, needs: [{f'n{n - 1}' if n else ''}]}}, " for n, each in enumerate(steps))
    shipping = f"ship: {{type: command, sideEffect: external, needs: [land], run: '{ship}'}}" if ship else ""
    return f"""
    nodes:
      work:
        type: worktree
        copy: {copy}
        nodes: {{{nodes} tests: {{type: verifier, needs: [n{len(steps) - 1}], run: '{tests}'}}}}
      ok: {{type: approval, needs: [work], when: {str(ask).lower()}}}
      {LAND}
      {shipping}
      done: {{type: terminal, outcome: success, needs: [{"ship" if ship else "land"}]}}
    """


def command(run):
    return f"type: command, run: '{run}'"


@pytest.mark.parametrize(("theirs", "landed"), [("exit 1", []), ("true", ["Land"])])
def test_a_build_that_also_edits_runs_again_and_its_second_edit_is_put_back(local, theirs, landed):
    run = local.run(merged(command("echo : > main"), command("make && echo x >> stamp"), ask=True))["run"]
    write_files(local.repository, {"lib": f"#!/bin/sh\n{theirs}\n"})
    report = local.decide(run, Answer("ok", True))
    assert (report["outcome"] == "success", commits(local)) == (bool(landed), landed)
    assert {each["path"] for each in report["putAside"]} <= {"work"}
    assert not landed or git(local.repository, "show", "HEAD:stamp") == "x\n"


@pytest.mark.parametrize(("main", "landed"), [("false", []), (":", ["Land"])])
@pytest.mark.parametrize("by_agent", [True, False])
def test_a_build_that_an_edit_followed_runs_again_for_the_merge(local, agent, by_agent, main, landed):
    report = local.run(merged(command("make"), (agent if by_agent else command)(f"echo {main} > main")))
    assert (report["outcome"] == "success", commits(local)) == (bool(landed), landed)


def test_a_set_up_that_an_edit_followed_does_not_run_again(local, agent, ledger):
    set_up = command("echo install >> $OUTSIDE/ledger; mkdir deps; touch deps/a")
    report = local.run(merged(set_up, agent("echo : > main"), tests="true || cat deps/a"))
    assert (report["outcome"], ledger()) == ("success", ["install"])


@pytest.mark.parametrize(
    ("main", "tests", "landed"), [("false", "build/app", []), (":", "make && build/app", ["Land"])]
)
def test_a_copied_program_that_no_node_builds_proves_nothing(local, main, tests, landed):
    report = local.run(merged(command(f"echo {main} > main"), tests=tests, copy="[build]"))
    assert commits(local) == landed
    assert landed or "No node builds build/app" in report["error"]["message"]


@pytest.mark.parametrize(("tests", "needs"), [("build/app", ["stale_build"]), ("make && build/app", [])])
def test_no_success_rests_on_a_test_of_a_build_that_an_agents_edit_followed(local, agent, tests, needs):
    report = local.run(f"""
    nodes:
      first: {{type: command, run: make -B}}
      edit: {{{agent("echo : > main")}, needs: [first]}}
      tests: {{type: verifier, needs: [edit], run: '{tests}'}}
      done: {{type: terminal, outcome: success, needs: [tests]}}
    """)
    assert [each["kind"] for each in report["attention"]] == needs
    assert not needs or local.decide(report["run"], Resolve("done", "accept"))["outcome"] == "success"


def shipped(tests="build/app"):
    ship = "tail -1 build/app >> $OUTSIDE/ledger"
    return merged(command("echo new=1 > main"), command("make"), tests=tests, ship=ship)


def test_the_checkouts_older_build_is_not_shipped_until_it_is_built_there(local, ledger):
    run = local.run(shipped())["run"]
    (need,) = local.decide(run, Resume())["attention"]
    assert (need["kind"], "run `make` in" in need["message"], ledger()) == ("stale_build", True, [])
    make(local)
    assert (local.decide(run, Resume())["outcome"], ledger()) == ("success", ["new=1"])


def test_the_checkouts_older_build_is_shipped_on_a_persons_word(local, ledger):
    run = local.run(shipped())["run"]
    assert (local.decide(run, Resolve("ship", "accept"))["outcome"], ledger()) == ("success", ["true"])


def test_a_merged_verifier_that_builds_in_the_checkout_lets_it_ship(local, ledger):
    assert (local.run(shipped('sh -c "make -s" && build/app'))["outcome"], ledger()) == ("success", ["new=1"])


def test_the_checkouts_older_build_is_not_shipped_though_the_agent_built_first(local, agent, ledger):
    steps = agent("echo : > main; make -s"), command("make")
    report = local.run(merged(*steps, ship="tail -1 build/app >> $OUTSIDE/ledger"))
    assert ([each["kind"] for each in report["attention"]], ledger()) == (["stale_build"], [])


MAKE = "{type: command, run: [\"{{ NAME | default('true') }}\", app]}"


@pytest.mark.parametrize(
    "block",
    [
        "{{type: map, over: [make], nodes: {{it: {}}}}}".format(MAKE.replace("NAME", "item")),
        "{{type: loop, max: 1, nodes: {{it: {}}}}}".format(MAKE.replace("NAME", "['make'][round - 1]")),
    ],
    ids=["map", "loop"],
)
def test_a_later_host_knows_a_build_by_the_variables_that_it_ran_with(local, agent, ledger, block):
    write_files(local.repository, {".gitignore": "app\n", "Makefile": "app: README.md\n\tcp README.md app\n"})
    parked = local.run(f"""
    nodes:
      first: {block}
      edit: {{{agent("echo new > README.md; echo ok")}, needs: [first]}}
      ok: {{type: approval, needs: [edit]}}
      ship: {{type: command, sideEffect: external, needs: [ok], run: 'cat ap? > $OUTSIDE/ledger'}}
      done: {{type: terminal, outcome: success, needs: [ship]}}
    """)
    report = local.decide(parked["run"], Answer("ok", True))
    assert ([each["kind"] for each in report["attention"]], ledger()) == (["stale_build"], [])
