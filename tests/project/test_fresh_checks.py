"""A check says what a fresh clone would: an earlier set-up does not count, nor what git cannot hold."""

import json

import pytest

from tests.branches.scenes import branches, checked, files_on, on_branch
from tests.project.test_set_up import DONE, commit, edit_and_check, in_worktree, rerun, setup
from tests.recovery.scenes import gated, open_gate, start, wait_for_ledger
from tests.support.product import kill
from tests.support.repository import git, write_files
from tests.support.scripted_model import steps

# Neither can run twice on what it made.
BUILD = "mkdir dist && cp src dist/out"
INSTALL = "mkdir node_modules && for each in $(cat package.json); do touch node_modules/$each; done"
FILES = {".gitignore": "dist\nnode_modules\n.env\n", "src": "good\n", "package.json": "a b\n", "list": "a\n"}


@pytest.fixture(autouse=True)
def project(local):
    commit(local.repository, FILES)
    write_files(local.repository, {".env": "SECRET=1\n"})


def by_agent(agent, script, check="true"):
    agent.script = steps(script)
    nodes = edit_and_check("", check) | {"edit": {"type": "agent", "prompt": "Do it."}}
    return f"nodes: {json.dumps(nodes | {'done': DONE | {'needs': ['check']}})}"


@pytest.mark.parametrize(
    ("script", "edit", "check", "outcome"),
    [
        (BUILD, "echo bad > src", "grep good dist/out", "failure"),
        (BUILD, "echo better > src", "grep better dist/out", "success"),
        (INSTALL, "echo a > package.json", "test -e node_modules/b", "failure"),
        (INSTALL, "echo a b c > package.json", "test -e node_modules/c", "success"),
    ],
)
def test_a_verifier_sees_what_the_set_up_makes_of_the_edit(local, configure, script, edit, check, outcome):
    configure(setup(script))
    assert on_branch(local, checked(edit, check))["outcome"] == outcome
    assert ("topic" in branches(local.repository)) == (outcome == "success")


@pytest.mark.parametrize("lands_on_branch", [True, False])
@pytest.mark.parametrize("edit", ["echo b > list", "rm list", "echo b > list; touch node_modules/a"])
def test_nothing_lands_that_passes_only_with_an_earlier_install(local, configure, edit, lands_on_branch):
    configure(setup("cat list && " + INSTALL.replace("package.json", "list")))
    check = "test -e node_modules/a"
    if lands_on_branch:
        report = on_branch(local, checked(edit, check))
    else:
        report = local.run(in_worktree(edit_and_check(edit, check)))
    assert report["error"]["code"] == "stale_evidence"
    assert branches(local.repository) == ["main"] and (local.repository / "list").read_text() == "a\n"


def test_a_set_up_that_fails_on_the_edit_is_the_verifiers_no_and_the_next_round_may_mend_it(local, configure):
    configure(setup("! grep broken package.json"))
    edit = "test -e new && echo a > package.json || { touch new; echo broken > package.json; }"
    rounds = {
        "type": "loop",
        "max": 2,
        "until": "check.passed",
        "nodes": edit_and_check(edit, "true"),
    }
    report = on_branch(local, f"nodes: {json.dumps({'rounds': rounds, 'done': DONE | {'needs': ['rounds']}})}")
    assert report["outcome"] == "success", report["error"]
    assert "set-up" in report["checks"]["rounds[1]/check"]
    assert files_on(local.repository)["package.json"] == "a\n"


def test_parallel_verifiers_share_one_set_up_and_an_edit_of_the_code_needs_none(local, configure):
    configure(setup(f"echo $PWD >> {local.outside}/runs; {INSTALL}"))
    check = {"type": "verifier", "run": "test -e node_modules/c"}
    nodes = edit_and_check("echo c > package.json", check["run"]) | {
        "other": check | {"needs": ["edit"]},
        "more": {"type": "command", "run": "echo more > src", "needs": ["check", "other"]},
        "last": check | {"needs": ["more"]},
        "done": DONE | {"needs": ["last"]},
    }
    assert on_branch(local, f"nodes: {json.dumps(nodes)}")["outcome"] == "success"
    assert [each.endswith(".merged") for each in (local.outside / "runs").read_text().split()] == [0, 0, 1]


def test_a_rerun_sets_up_for_the_edit_that_it_keeps(local, configure):
    configure(setup(f"test ! -e {local.outside}/down -o ! -e new && {INSTALL}"))
    (local.outside / "down").touch()
    report = on_branch(local, checked("echo c > package.json; touch new", "test -e node_modules/c"))
    assert report["outcome"] == "failure"
    (local.outside / "down").unlink()
    assert rerun(local, report)["outcome"] == "success"


def test_packages_that_were_copied_or_that_another_node_installed_stay(local, configure):
    write_files(local.repository, {"web/node_modules/own": ""})
    configure(setup("true", 'copy = ["web/node_modules"]'))
    assert on_branch(local, checked("echo c > package.json", "test -e web/node_modules/own"))["branch"][
        "commit"
    ]
    text = checked("echo c > package.json", "test -e node_modules/tool", needs=["tool"])
    tool = {"type": "command", "run": "install -D /dev/null node_modules/tool"}
    assert on_branch(local, text.replace('{"edit"', f'{{"tool": {json.dumps(tool)}, "edit"', 1), "b")["branch"][
        "commit"
    ]


@pytest.mark.parametrize("rule", ["", "logs"])
def test_an_empty_folder_does_not_count_in_the_check_of_a_commit(local, rule):
    report = on_branch(local, checked(f"mkdir -p logs/old; echo {rule} >> .gitignore", "test -d logs"))
    assert "logs" in report["error"]["message"] and branches(local.repository) == ["main"]


def test_an_empty_folder_that_a_step_only_prepares_is_made_again(local):
    text = checked("touch new", "test -d scratch", needs=["room"])
    text = text.replace('{"edit"', '{"room": {"type": "command", "run": "mkdir scratch"}, "edit"', 1)
    assert on_branch(local, text)["outcome"] == "success"


def test_what_was_copied_or_installed_stays_out_when_the_ignore_rules_go(local, configure):
    configure(setup(f"{BUILD}; {INSTALL}", 'copy = [".env"]'))
    edit = "echo > .gitignore; git add -A; git commit -qm All"
    assert on_branch(local, checked(edit))["outcome"] == "success"
    assert set(files_on(local.repository)) == {"README.md", *FILES}
    text = in_worktree({"edit": {"type": "command", "run": edit}}).replace('"from"', '"commit": "All", "from"')
    assert local.run(text)["output"] == {"files": [".gitignore"]}
    assert set(git(local.repository, "ls-files").split()) == {"README.md", *FILES}


@pytest.mark.parametrize(
    "edit",
    ["echo '!.env' > .gitignore", "git add -f .env; git commit -qm A; git rm -q .env; git commit -qm B"],
)
def test_work_that_holds_a_copied_file_does_not_land(local, configure, edit):
    configure('copy = [".env"]')
    report = on_branch(local, checked(edit))
    assert ".env" in report["error"]["message"] and branches(local.repository) == ["main"]


def test_an_agents_edit_lands_in_a_lock_file_of_the_set_up_and_is_reported_in_another(local, configure, agent):
    configure(setup("for each in uv.lock yarn.lock notes; do test -e $each || echo 1 > $each; done"))
    report = on_branch(local, by_agent(agent, "echo 2 >> uv.lock; echo 2 >> notes", "grep 2 uv.lock"))
    files = files_on(local.repository)
    assert files["uv.lock"] == "1\n2\n" and not {"yarn.lock", "notes"} & files.keys()
    assert "notes" in report["checks"]["check"]


@pytest.mark.slow
def test_a_second_set_up_that_outlives_its_host_still_serves_its_verifier(product):
    script = f"{INSTALL}; test ! -e new -o -e {product.outside}/again && exit; touch {product.outside}/again"
    commit(product.repository, FILES | {".graphx/config.toml": setup(f"{script}; {gated('again')}")})
    text = checked("echo c > package.json; touch new", "test -e node_modules/c")
    run, host = start(product, text, "--branch", "topic")
    wait_for_ledger(product, "again")
    kill(host.pid)
    host.communicate()
    open_gate(product, "again")
    assert product.json("resume", run)["outcome"] == "success"


@pytest.mark.parametrize("source", ["copy", "command"])
@pytest.mark.parametrize("package", ["a", "b"])
def test_a_dropped_package_does_not_count_though_others_put_packages_there(local, configure, source, package):
    write_files(local.repository, {"node_modules/b": ""})
    configure(setup(INSTALL.replace("mkdir", "mkdir -p"), 'copy = ["node_modules"]' * (source == "copy")))
    text = checked("echo a > package.json", f"test -e node_modules/{package}", needs=["tool"])
    tool = {"type": "command", "run": "install -D /dev/null node_modules/tool" if source != "copy" else "true"}
    report = on_branch(local, text.replace('{"edit"', f'{{"tool": {json.dumps(tool)}, "edit"', 1))
    assert ("topic" in branches(local.repository)) == (package == "a"), report["error"]
