"""The commands that do not follow a run."""

import shlex
import subprocess
import threading

import click
import pytest
from click.shell_completion import BashComplete

from graphx.application.client.inspecting import Tail
from graphx.interfaces.cli import group
from graphx.protocol.masks import MASK
from tests.cli.workflows import APPROVAL, ambiguous_run, release, starts, wait_for_start

INPUTS = """
inputs:
  title: string
  count: {type: integer, default: 1}
  tags: {type: array, items: {type: string}, default: []}
nodes:
  done:
    type: terminal
    outcome: success
    output: {title: "{{ inputs.title }}", count: "{{ inputs.count }}", tags: "{{ inputs.tags }}"}
"""


TALKER = """
nodes:
  work:
    type: command
    run: BEFORE; touch $OUTSIDE/ledger; until [ -e $OUTSIDE/go ]; do sleep 0.02; done; AFTER
  done: {type: terminal, outcome: success, needs: [work]}
"""


def test_inputs_are_read_by_type_and_override_the_file(product, graphx):
    (product.outside / "inputs.yaml").write_text("count: 5\ntitle: old\n")
    values = ("--inputs", product.outside / "inputs.yaml", "-i", "title=@007=x", "-i", 'tags=["a"]')
    report = graphx("run", product.workflow(INPUTS), *values, "--json")
    assert report["output"] == {"title": "@007=x", "count": 5, "tags": ["a"]}


def test_bad_requests_exit_2_with_one_document_and_create_no_run(product, graphx):
    path, listing = product.workflow(INPUTS), product.outside / "list.json"
    listing.write_text("[1]")
    for arguments, code, words in [
        (("run", path), "invalid_input", "`title` is missing; add -i title=VALUE"),
        (("run", path, "-i", "titel=x"), "invalid_input", "did you mean `title`"),
        (("run", path, "-i", "title"), "invalid_input", "NAME=VALUE"),
        (("run", path, "-i", "title=x", "-i", "count=few"), "invalid_input", "`count` must be"),
        (("run", path, "-i", "title=\udcff"), "invalid_input", "Unicode"),
        (("run", path, "--inputs", listing), "invalid_input", "not a mapping"),
        (("run", path, "-C", "/no/such/folder"), "usage", "does not exist"),
        (("run", "nothing.yaml"), "invalid_workflow", "nothing.yaml"),
        (("run",), "usage", "WORKFLOW"),
        (("stats",), "usage", "Did you mean 'status'?"),
        (("-C", ".", "status"), "usage", "-C goes after the command"),
        (("test", "nothing"), "no_cases", "there is no file"),
        (("status",), "unknown_run", "no run in"),
        (("status", "abc"), "unknown_run", "graphx runs"),
        (("status", "\udcff"), "invalid_input", "Unicode"),
        (("resume", "abc", "--time", "soon"), "invalid_duration", "90s"),
        (("resolve", "abc", "x", "accept", "--output", "[]"), "invalid_input", "JSON object"),
    ]:
        error = graphx(*arguments, "--json", code=2)["error"]
        assert (error["code"], words in error["message"]) == (code, True), error
    assert graphx("runs", "--json") == []


def test_cases_give_a_router_the_model_that_a_run_would(product, graphx):
    (product.outside / "routes.py").write_text(
        "from dataclasses import dataclass\n"
        "@dataclass\n"
        "class State: ready: bool\n"
        "def route(state: State): return 'end' if state.ready else 'work'\n"
    )
    path = product.workflow("""
        nodes:
          walk:
            type: machine
            start: work
            maxSteps: 2
            state: {ready: {type: boolean, default: true}}
            nodes:
              work: {type: command, run: "true", next: {router: "routes.py:route", to: [work, end]}}
          done: {type: terminal, outcome: success, needs: [walk]}
    """)
    (product.outside / "workflow.test.yaml").write_text("cases: [{name: once, expect: {outcome: success}}]")
    assert graphx("test", path, "--json")["passed"]


def test_a_fault_in_a_case_says_what_belongs_there(product, graphx):
    path = product.workflow(APPROVAL)
    for case, fix in [
        ("expect: {outcome: succeeded}", "use success, failure or none"),
        ("expect: {outcome: none, paths: []}", "may have `terminal`"),
        ("expect: {outcome: none}, results: {ship: true}", "a mapping of its fields"),
        ("expect: {outcome: none}, input: {}", "may have `inputs`"),
    ]:
        (product.outside / "workflow.test.yaml").write_text(f"cases: [{{name: a, {case}}}]")
        assert fix in graphx("test", path, code=2).err


def test_a_rerun_is_offered_only_where_it_would_work(local, graphx):
    for embedded in (False, True):
        run = local.start(APPROVAL, embedded=embedded)
        assert (f"graphx rerun {run}" in graphx("cancel", run).out) is not embedded


def test_a_damaged_store_exits_3(product, graphx):
    (product.home / "graphx.db").write_bytes(b"not a database" * 100)
    assert graphx("runs", "--json", code=3)["error"]["code"].startswith("store")


def test_validate_lists_what_would_execute(product, graphx):
    path = product.workflow("""
        inputs: {target: string}
        nodes:
          fix:
            type: loop
            max: 2
            nodes:
              edit: {type: agent, prompt: Fix it, model: big}
              tests: {type: verifier, run: [pytest, "a b", "{{ inputs.target }}"]}
          push: {type: command, run: git push, sideEffect: external, needs: [fix]}
          done: {type: terminal, outcome: success, needs: [push]}
    """)
    found = graphx("validate", path, "--json")
    assert (found["valid"], found["problems"], found["inputs"]) == (True, [], {"target": {"type": "string"}})
    assert [tuple(each.values()) for each in found["executes"]] == [
        ("fix/edit", "agent", "workspaceMutation", "codex big"),
        ("fix/tests", "verifier", "none", "pytest 'a b' {{ inputs.target }}"),
        ("push", "command", "external", "git push"),
    ]
    assert found["digest"][:19] in graphx("validate", path).out


def test_validate_gives_each_problem_its_place(product, graphx):
    path = product.workflow("nodes:\n  done: {type: terminal, outcome: success, needs: [nowhere]}\n")
    found = graphx("validate", path, "--json", code=2)
    assert (found["valid"], found["problems"][0]["line"]) == (False, 4)
    assert graphx("run", path, "--json", code=2)["problems"] == found["problems"]
    assert graphx("validate", path, code=2).err.startswith(f"{path}:4:")


def test_a_relative_workflow_is_found_from_the_shell_or_from_the_directory(product, graphx):
    product.workflow(APPROVAL, "there.yaml")
    (product.repository / "here.yaml").write_text((product.outside / "there.yaml").read_text())
    for name in ("here.yaml", "there.yaml"):
        assert graphx("validate", name, "-C", product.outside, "--json")["valid"]


def test_the_command_that_status_offers_lets_the_run_go_on(product, local, graphx):
    run = local.run(APPROVAL)["run"]
    approve = next(line for line in graphx("status").out.splitlines() if "graphx approve" in line)
    *arguments, flag, blank = shlex.split(approve)[1:]
    assert (flag, blank) == ("-i", "count=<value>")
    assert "`count` is missing; add -i count=VALUE" in graphx(*arguments, code=2).err
    assert graphx(*arguments, "-i", "count=2", "--json")["nodes"]["ship"]["passed"]
    product.wait_for_run(run, "succeeded")
    assert graphx("status", run[:4], "--json")["output"] == {"count": 2}
    assert graphx("reject", run, "ship", "--json", code=2)["error"]["code"] == "already_decided"


def test_resolve_shows_a_refusal_and_waits_for_a_restore(product, local, graphx):
    run = ambiguous_run(local)
    git = {"cwd": product.repository, "check": True, "capture_output": True}
    subprocess.run(["git", "commit", "--allow-empty", "-m", "moved"], **git)
    assert graphx("resolve", run, "work", "restore", "--json", code=2)["error"]["code"] == "head_moved"
    subprocess.run(["git", "reset", "--soft", "HEAD~"], **git)
    release(product)
    assert graphx("resolve", run, "work", "restore", "--json")["nodes"]["work"]["status"] != "ambiguous"
    product.wait_for_run(run, "succeeded")
    assert starts(product) == 2


def test_runs_are_listed_newest_first_and_in_pages(product, local, graphx):
    ids = [local.run(INPUTS, {"title": "x"})["run"] for _ in range(3)]
    first = graphx("runs", "-n", 2)
    assert [line.split()[0] for line in first.out.splitlines()] == ["RUN", ids[2], ids[1]]
    assert f"--before {ids[1]}" in first.err
    assert [each["run"] for each in graphx("runs", "--before", ids[1], "--json")] == ids[:1]
    assert graphx("runs", "-C", product.outside, "--json") == []


def test_logs_follow_a_node_through_its_retry(product, local, graphx):
    run = local.start("""
        nodes:
          work:
            type: command
            retry: {maxAttempts: 2, delay: 0}
            run: |
              [ -e $OUTSIDE/ledger ] && echo second && exit
              echo first; touch $OUTSIDE/ledger; until [ -e $OUTSIDE/go ]; do sleep 0.02; done
              echo last words; exit 1
          done: {type: terminal, outcome: success, needs: [work]}
    """)
    host = threading.Thread(target=local.follow, args=[run])
    host.start()
    wait_for_start(product)
    with product.spawn("logs", run, "work", "--follow") as follower:
        first = follower.stdout.readline()
        release(product)
        assert (first, follower.stdout.read()) == ("first\n", "last words\nsecond\n")
    host.join()
    assert graphx("logs", run, "work", "--json")["log"] == "second\n"
    assert graphx("logs", run, "work", "--attempt", 1).out == "first\nlast words\n"
    assert "has had 2 attempts" in graphx("logs", run, "work", "--attempt", 3, code=2).err


def test_a_tail_gives_a_running_commands_streams_once(product, local):
    (product.outside / "before").write_bytes("out é".encode()[:-1])
    (product.outside / "after").write_bytes("é more\n".encode()[1:])
    run = local.start(
        TALKER.replace("BEFORE", "echo err >&2; cat $OUTSIDE/before").replace("AFTER", "cat $OUTSIDE/after")
    )
    assert tailed(local, run) == ("err\n", "out é more\n")


def test_a_tail_keeps_its_place_when_secrets_are_masked(local, monkeypatch):
    monkeypatch.setenv("TOKEN", "a-rather-long-secret-value")
    talker = TALKER.replace("BEFORE", "echo is $TOKEN.").replace("AFTER", "echo late >&2")
    before, after = tailed(local, local.start(f"secrets: [TOKEN]{talker}"))
    assert (before, after) == (f"is {MASK}.\n", "late\n")


def tailed(local, run):
    host = threading.Thread(target=local.follow, args=[run], daemon=True)
    host.start()
    wait_for_start(local.product)
    tail = Tail(local.services, run, "work", 1)
    before = "".join(tail.read())
    release(local.product)
    host.join()
    return before, "".join(tail.read())


def test_a_log_of_several_pages_comes_out_whole(local, graphx):
    text = "é€x" * 400_000
    (local.outside / "big").write_text(text)
    run = local.run("""
        nodes:
          check: {type: verifier, run: "cat $OUTSIDE/big"}
          done: {type: terminal, outcome: success, needs: [check]}
    """)["run"]
    assert graphx("logs", run, "check").out == text


def test_completion_offers_commands_runs_paths_workflows_and_inputs(product, local, graphx):
    def offered(*words):
        completions = BashComplete(group.graphx, {}, "graphx", "").get_completions(list(words[:-1]), words[-1])
        return [each.value for each in completions]

    folder = product.repository / ".graphx" / "workflows"
    folder.mkdir(parents=True)
    (folder / "zebra.yaml").write_text(f"version: 1\nname: zebra\n{INPUTS}")
    run = local.run(APPROVAL)["run"]
    assert offered("res") == ["resume", "resolve"]
    assert offered("status", "") == offered("cancel", run[:2]) == [run]
    assert offered("logs", run, "") == ["edit", "ship", "done", "refused"]
    assert offered("approve", run, "") == ["ship"]
    assert offered("logs", "nothing", "") == []
    assert offered("run", "ze") == ["zebra"]
    assert offered("run", "zebra", "-i", "t") == ["title=", "tags="]
    assert "_GRAPHX_COMPLETE" in graphx("completion", "zsh").out


@pytest.mark.parametrize("name", group.COMMANDS)
def test_every_command_has_help_with_examples(name):
    context = click.Context(group.graphx)
    command = group.graphx.get_command(context, name)
    assert f"graphx {name}" in command.get_help(click.Context(command)).partition("Examples:")[2]
