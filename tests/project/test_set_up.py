"""A project's set-up runs first in every worktree, and is no part of the work."""

import json
import socket
from pathlib import Path

import pytest

import graphx
from graphx.adapters.host.workspace.ports import first_port
from graphx.protocol.branches import BranchRequest
from graphx.protocol.requests import Rerun
from tests.branches.scenes import branches, checked, files_on, install_hook, on_branch, subjects
from tests.recovery.scenes import gated, ledger, open_gate, start, wait_for_ledger
from tests.support.product import kill
from tests.support.repository import git, make_repository, write_files
from tests.support.scripted_model import steps

DONE = {"type": "terminal", "outcome": "success"}
LITTER = "echo pinned >> README.md; mkdir -p x.egg-info gen; echo 1 > x.egg-info/A; echo 1 > 'gen/b [1]'"


def setup(script, more=""):
    return f"setup = {json.dumps(script)}\n{more}"


def in_worktree(body, **keys):
    nodes = {
        "work": {"type": "worktree", "nodes": body, **keys},
        "land": {"type": "merge", "from": "work"},
        "done": DONE | {"needs": ["land"], "output": {"files": "{{ land.files }}"}},
    }
    return f"nodes: {json.dumps(nodes)}\n"


def edit_and_check(edit, check):
    return {
        "edit": {"type": "command", "run": edit},
        "check": {"type": "verifier", "run": check, "needs": ["edit"]},
    }


def commit(repository, files):
    write_files(repository, files)
    git(repository, "add", *files)
    git(repository, "commit", "--quiet", "--message=More")


def rerun(local, report):
    return local.follow(local.client.rerun(Rerun(report["run"])))


def test_what_a_set_up_writes_serves_the_checks_of_a_branch_and_is_not_committed(local, configure):
    configure(setup(f"{LITTER}; echo x >> {local.outside}/runs; cp .env env.bak", 'copy = [".env"]'))
    write_files(local.repository, {".env": "A=1\n", ".git/info/exclude": ".env\n"})
    install_hook(local.repository, "pre-commit", "test -e x.egg-info/A")
    report = on_branch(local, checked("echo new > gen/own", "test -e x.egg-info/A -a -e env.bak -a -e .env"))
    assert report["outcome"] == "success", report["error"]
    assert files_on(local.repository) == {"README.md": "scratch\n", "gen/own": "new\n"}
    # At first, after the edit as it wrote output, and for the landing.
    assert (local.outside / "runs").read_text() == "x\n" * 3
    assert report["branch"]["worktree"] is None


def test_a_set_up_that_edits_the_ignore_rules_and_deletes_files_leaves_no_work(local, configure):
    commit(local.repository, {".gitignore": "a\n", "docs/page": "1\n"})
    configure(setup("echo b >> .gitignore; touch b; rm -r docs"))
    report = on_branch(local, checked("true", "test -e b -a -e docs/page"))
    assert (report["outcome"], branches(local.repository)) == ("success", ["main"])


def test_a_merge_checks_with_the_venv_of_the_set_up_and_brings_only_the_work(local, configure):
    configure(setup(f"{LITTER}; python3 -m venv --without-pip .venv"))
    check = "test -e x.egg-info/A && .venv/bin/python -c 'import os, sys; assert os.getcwd() in sys.prefix'"
    write_files(local.repository, {".graphx/own": "", ".git/info/exclude": "own\n"})
    # The hook changes the merged files, so they are checked in a checkout of their own.
    script = f"test -e .graphx/own && exit; pwd >> $OUTSIDE/places; {check}"
    text = in_worktree(edit_and_check("echo 1 > new", script)).replace('"from"', '"commit": "New", "from"')
    install_hook(local.repository, "pre-commit", "echo 2 >> new; git add new")
    report = local.run(text)
    assert report["output"] == {"files": ["new"]}, report
    assert ".merged" in (local.outside / "places").read_text()
    assert git(local.repository, "status", "--short") == "?? .graphx/\n"


@pytest.mark.parametrize(
    ("own", "ran"), [("echo own > mark", "own"), (["sh", "-c", "echo {{ 1 + 1 }} > mark"], "2"), ("", "")]
)
def test_a_worktrees_own_set_up_takes_the_place_of_the_projects(local, configure, own, ran):
    configure(setup("echo project > mark"))
    local.run(in_worktree({"edit": {"type": "command", "run": "cat mark > seen || :"}}, setup=own))
    assert (local.repository / "seen").read_text().strip() == ran


def test_the_library_builds_a_worktree_with_a_set_up(local):
    flow = graphx.Builder("built")
    flow.worktree("work", setup=["touch", "mark"]).verifier("check", "test -e mark")
    flow.terminal("done", "success", needs=["work"])
    assert graphx.run(flow.build(), directory=local.repository).outcome == "success"


def test_nested_worktrees_are_each_set_up_and_one_that_checks_as_before_is_not(local, configure):
    configure(setup(f"basename $PWD | tee mark >> {local.outside}/runs"))
    again = {"check": {"type": "verifier", "run": "test -e mark", "expires": False}}
    body = {
        "inner": {"type": "worktree", "nodes": {"edit": {"type": "command", "run": "cp mark new"}}},
        "join": {"type": "merge", "from": "inner"},
        "old": {"type": "worktree", "needs": ["join"], "asBefore": ["new"], "copy": ["*"], "nodes": again},
    }
    assert local.run(in_worktree(body))["output"] == {"files": ["new"]}
    assert (local.outside / "runs").read_text().split() == ["work", "work-inner"]


def test_from_a_subdirectory_the_settings_apply_where_they_lie(local, configure):
    commit(local.repository, {"app/src/a": "1\n", ".gitignore": ".env\n"})
    write_files(local.repository, {"app/.env": "1\n", ".env": "2\n"})
    configure(setup("touch mark", 'copy = [".env"]\ntest = ["test", "-e", "mark"]'), "app")
    text = checked("test -e ../.env -a ! -e ../../.env && touch new", ["sh", "-c", "{{ inputs.test_command }}"])
    text = text.replace("inputs: {", "inputs: {test_command: {type: string, default: ''}, ")
    report = local.run(text, directory=local.repository / "app/src", branch=BranchRequest("topic"))
    assert "app/src/new" in files_on(local.repository) and report["branch"]["commit"]
    assert subjects(local.repository) == ["Add a thing"]


def test_a_failed_set_up_stops_all_and_a_rerun_takes_the_mended_settings(local, configure):
    configure(setup("cat .env"))
    write_files(local.repository, {".env": "1\n", ".git/info/exclude": ".env\n"})
    tidy = f'"tidy": {{"type": "command", "run": "touch {local.outside}/ran", "always": ["edit"]}}, "check"'
    report = on_branch(local, checked("cp mark new").replace('"check"', tidy, 1))
    assert report["error"]["message"].startswith("set-up: exit code 1") and not (local.outside / "ran").exists()
    configure(setup("cp .env mark", 'copy = [".env"]'))
    assert rerun(local, report)["outcome"] == "success"
    assert files_on(local.repository) == {"README.md": "scratch\n", "new": "1\n"}


def test_a_rerun_sets_a_worktree_up_as_the_settings_now_say(local, configure):
    configure(setup("false"))
    report = local.run(in_worktree({"edit": {"type": "command", "run": "cp mark new"}}))
    assert report["status"] == "failed"
    configure(setup("touch mark"))
    assert rerun(local, report)["output"] == {"files": ["new"]}


@pytest.mark.parametrize("first", ["", "echo first >> $LOG"])
def test_a_rerun_keeps_the_work_of_a_branch_and_sets_up_again_only_after_a_change(local, configure, first):
    log = local.outside / "log"
    configure(setup(first.replace("$LOG", str(log))))
    report = on_branch(local, checked(f"echo edit >> {log}; touch new", "test -e mark"))
    report = rerun(local, report)
    assert report["outcome"] == "failure"
    configure(setup(f"echo second >> {log}; touch mark"))
    assert rerun(local, report)["outcome"] == "success"
    # The last is for the landing.
    assert log.read_text().split() == ["first"] * bool(first) + ["edit", "second", "second"]
    assert set(files_on(local.repository)) == {"README.md", "new"}


def test_a_set_up_that_outlives_its_host_runs_once_and_the_ports_stay(product):
    port = f"echo $GRAPHX_PORT >> {product.outside}/ports"
    # It runs again for the edit, and only then is `new` there.
    script = f"{port}; {LITTER}; test -e new && exit; {gated('set-up')}"
    write_files(product.repository, {".graphx/config.toml": setup(script)})
    run, host = start(product, checked(f"{port}; touch new"), "--branch", "topic")
    wait_for_ledger(product, "set-up")
    kill(host.pid)
    host.communicate()
    write_files(product.repository, {".graphx/config.toml": "no longer TOML"})
    open_gate(product, "set-up")
    assert product.json("resume", run)["outcome"] == "success"
    assert files_on(product.repository) == {"README.md": "scratch\n", "new": ""}
    first, *later = (product.outside / "ports").read_text().split()
    assert later == [first] * 3 and ledger(product) == ["set-up"]


def test_each_worktree_has_ports_of_its_own_which_its_hooks_and_checks_share(local):
    note = f"echo $GRAPHX_PORT >> {local.outside}/ports"
    install_hook(local.repository, "pre-commit", note)
    inner = {"type": "worktree", "nodes": {"look": {"type": "command", "run": note}}}
    text = checked(f"{note}; touch new", needs=["inner"]).replace(
        '{"edit"', f'{{"inner": {json.dumps(inner)}, "edit"', 1
    )
    assert on_branch(local, text)["outcome"] == "success"
    *ports, hook = map(int, (local.outside / "ports").read_text().split())
    assert hook in ports and abs(ports[0] - ports[1]) >= 10


def test_ports_that_are_claimed_or_in_use_are_passed_over_until_their_worktree_is_gone(tmp_path, monkeypatch):
    monkeypatch.setattr("zlib.crc32", lambda _: 0)
    claims, roots = bytes(tmp_path / "ports"), [tmp_path / name for name in "abcd"]
    for root in roots:
        root.mkdir()
    first = first_port(claims, str(roots[0]))
    assert first_port(claims, str(roots[1])) > first
    roots[0].rmdir()
    with socket.create_server(("127.0.0.1", first + 9)):
        assert first_port(claims, str(roots[2])) != first
    assert first_port(claims, str(roots[3])) == first


def implemented(gate, **more):
    return {
        "implement": {"type": "agent", "prompt": "Do it."},
        "gate": {"type": "verifier", "run": gate, "needs": ["implement"]},
        **more,
    }


@pytest.mark.parametrize(
    "gate",
    ["cd . && no-such-tool -q", ["sh", "-c", "no-such-tool"], [".venv/bin/no-such-tool"], "out/no-such-tool"],
)
def test_a_gate_without_its_program_stops_the_run_before_any_agent(local, configure, agent, gate):
    configure(setup("true"))
    write_files(local.repository, {"out/no-such-tool": "", ".git/info/exclude": "out\n"})
    report = local.run(in_worktree(implemented(gate)))
    assert (
        report["error"]["code"] == "cannot_start"
        and "no-such-tool, which is missing" in report["error"]["message"]
    )
    assert not agent.requests


def test_a_program_of_the_set_up_a_script_to_write_and_an_optional_gate_are_not_missing(
    local, configure, agent
):
    configure(setup("mkdir -p node_modules/.bin; ln -s /bin/sh node_modules/.bin/tool"))
    agent.script = steps("echo $GRAPHX_PORT > port; printf '#!/bin/sh\\n' > check; chmod +x check")
    gate = {"type": "verifier", "needs": ["implement"]}
    nodes = implemented(
        "./check",
        tool=gate | {"run": "node_modules/.bin/tool -c 'grep -x $GRAPHX_PORT port'"},
        optional=gate | {"run": "no-such-tool", "when": "implement.text == 'lint'"},
        excused=gate | {"run": "no-such-tool || true"},
        done=DONE | {"needs": ["gate", "tool", "excused"], "after": ["optional"]},
    )
    assert on_branch(local, f"nodes: {json.dumps(nodes)}")["outcome"] == "success"
    assert set(files_on(local.repository)) == {"README.md", "check", "port"}


def template(name):
    return (Path(graphx.__file__).parent / f"templates/{name}.yaml").read_text()


def test_review_stops_for_a_missing_test_program_and_a_rerun_takes_the_mended_test(local, configure, agent):
    configure('test = ["no-such-tool", "-q"]')
    report = local.run(template("review"), {"task": "Add it"})
    assert report["error"]["code"] == "cannot_start" and not agent.requests
    configure('test = ["test", "-e", "new"]')
    edit = steps("touch new")
    agent.script = lambda each: {"findings": [], "summary": "", "approved": True} if each.schema else edit(each)
    assert rerun(local, report)["output"]["checked"] is True


def test_a_spec_with_no_gates_is_held_to_the_projects_test(local, configure, agent):
    configure(setup(LITTER, 'test = "test -e new"'))
    write_files(local.repository, {"specs/a/PROMPT.md": "Add it.\n"})
    agent.script = steps("touch new")
    output = local.run(template("spec"), {"name": "a"})["output"]
    assert (output["gates"], output["files"], output["checked"]) == (["test -e new"], ["new"], True)


@pytest.mark.parametrize(("given", "outcome"), [({}, "failure"), ({"test_command": ""}, "success")])
def test_a_used_template_takes_the_projects_test_unless_it_is_given_none(
    local, configure, agent, given, outcome
):
    configure('test = "false"')
    agent.script = steps()
    nodes = {
        "steps": {"type": "workflow", "uses": "sequential", "with": {"prompts": ["Go"], **given}},
        "done": DONE | {"needs": ["steps"]},
        "bad": {"type": "terminal", "outcome": "failure", "when": "not steps.passed"},
    }
    assert local.run(f"nodes: {json.dumps(nodes)}")["outcome"] == outcome


def test_a_rerun_does_not_take_a_test_that_the_run_itself_wrote(local, configure):
    configure('test = "false"')
    text = checked("echo 'test = [\"true\"]' > .graphx/config.toml", ["sh", "-c", "{{ inputs.test_command }}"])
    report = local.run(text.replace("inputs: {", "inputs: {test_command: {type: string, default: ''}, "))
    assert (report["outcome"], rerun(local, report)["outcome"]) == ("failure", "failure")


def test_a_submodule_that_the_set_up_checks_out_is_no_part_of_the_work(local, configure):
    library = make_repository(local.outside / "library")
    git(local.repository, "-c", "protocol.file.allow=always", "submodule", "add", str(library), "lib")
    git(local.repository, "commit", "--quiet", "--message=Library")
    git(local.repository, "submodule", "deinit", "--force", "lib")
    configure(setup("git -c protocol.file.allow=always submodule update --init"))
    report = local.run(in_worktree({"edit": {"type": "command", "run": "cp lib/README.md new"}}))
    assert report["output"] == {"files": ["new"]}
