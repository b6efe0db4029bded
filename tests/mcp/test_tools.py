"""The tools on a real server, with real hosts."""

import json
import os
import re
import signal
import uuid
from textwrap import dedent

import psutil
import pytest

from graphx.adapters.files.packaged import packaged_folder
from graphx.adapters.files.workflows import load_text
from tests.mcp.client import Client, size
from tests.support.product import kill
from tests.support.repository import write_files
from tests.support.waiting import wait_for

SKILL = packaged_folder("skills") / "graphx"
GREET = """\
version: 1
name: greet
description: Says hello.
inputs: {who: string}
nodes:
  say: {type: command, run: [sh, -c, 'printf "hello $0" | tee greeting', "{{ inputs.who }}"]}
  done: {type: terminal, outcome: success, output: {said: "{{ say.stdout }}"}}
"""
# Runs until the test lets it go.
HELD = """
    nodes:
      hold: {type: command, run: "echo begun >> ledger; until [ -e go ]; do sleep 0.02; done"}
      done: {type: terminal, outcome: success, needs: [hold]}
"""


def test_the_tools_have_the_documented_arguments_and_only_deciding_ones_make_codex_ask(client):
    tools = client.request("tools/list")["tools"]

    assert {each["name"]: " ".join(each["inputSchema"]["properties"]) for each in tools} == {
        "graphx_list": "workspace",
        "graphx_validate": "workflow workspace",
        "graphx_start": "workflow inputs workspace dispatch requestId branch base pr title",
        "graphx_next": "run waitSeconds ended",
        "graphx_bind": "ticket threadId",
        "graphx_submit": "ticket threadId output error",
        "graphx_status": "run path part offset",
        "graphx_answer": "run path approve note fields tree",
        "graphx_tell": "run path text question",
        "graphx_resolve": "run path action output attempt",
        "graphx_pause": "run",
        "graphx_resume": "run tokens time usd",
        "graphx_cancel": "run",
    }
    hints = {each["name"].removeprefix("graphx_"): each["annotations"] for each in tools}
    asking = {
        name
        for name, hint in hints.items()
        if not hint.get("readOnlyHint") and (hint["destructiveHint"] or hint["openWorldHint"])
    }
    assert asking == {"start", "answer", "tell", "resolve", "pause", "resume", "cancel"}
    assert size(tools) + len((SKILL / "SKILL.md").read_bytes()) < 14_000


def test_resources_give_the_schema_and_a_guide_whose_examples_compile(client, tmp_path):
    uris = [each["uri"] for each in client.request("resources/list")["resources"]]
    schema, guide = (client.request("resources/read", uri=uri)["contents"][0]["text"] for uri in uris)

    assert "nodes" in json.loads(schema)["properties"]
    examples = re.findall(r"```yaml\n(.*?)```", guide, re.DOTALL)
    assert [load_text(text, str(tmp_path)).workflow.name for text in examples] == ["fix-issue", "migrate"]
    assert "error" in client.reply_to(client.send("resources/read", uri="graphx://other"))


def test_a_named_workflow_is_listed_validated_run_and_inspected(client, workspace):
    write_files(workspace, {".graphx/workflows/greet.yaml": GREET, ".graphx/workflows/broken.yaml": "nodes: 3"})
    here = {"workspace": str(workspace)}

    checked = client.call("validate", workflow="greet", **here)
    assert (checked["valid"], checked["problems"]) == (True, [])
    assert [(each["path"], each["runs"][:5]) for each in checked["executes"]] == [("say", "sh -c")]
    run = client.call("start", workflow="greet", inputs={"who": "world"}, **here)["run"]
    end = client.call("next", run=run[:8])

    assert (end["status"], end["outcome"], end["output"]) == ("succeeded", "success", {"said": "hello world"})
    assert client.call("status", run=run)["nodes"]["say"] == {
        "status": "succeeded",
        "passed": True,
        "attempts": 1,
        "value": {"stdout": "hello world"},
        "error": None,
        "threadId": None,
    }
    node = client.call("status", run=run, path="say")
    assert "hello world" in node["log"] and "+hello world" in node["diff"] and "partial" not in node
    listed = client.call("list", **here)
    broken, greet = listed["workflows"]
    assert "broken.yaml:1" in broken["problem"]
    assert greet == {"name": "greet", "description": "Says hello.", "inputs": {"who": {"type": "string"}}}
    assert [(each["run"], each["status"]) for each in listed["runs"]] == [(run, "succeeded")]


def test_an_invalid_workflow_or_input_is_explained_and_creates_no_run(client, workspace):
    here, misspelt = {"workspace": str(workspace)}, GREET.replace("inputs.who", "inputs.whom")

    checked = client.call("validate", workflow=misspelt, **here)

    assert checked["valid"] is False
    assert checked["problems"][0]["line"] == 6 and "who" in checked["problems"][0]["fix"]
    assert client.refusal("start", workflow=misspelt, **here)["code"] == "invalid_workflow"
    assert client.refusal("start", workflow=GREET, inputs={"who": 1}, **here)["code"] == "invalid_input"
    assert client.refusal("start", workflow=GREET, workspace=f"{workspace}/no")["code"] == "invalid_workspace"
    assert client.call("list", **here)["runs"] == []


@pytest.mark.parametrize(
    ("tool", "arguments", "code", "hint"),
    [
        ("next", {"run": "a", "wait_seconds": 1}, "invalid_arguments", "did you mean `waitSeconds`"),
        ("next", {}, "invalid_arguments", "`run`"),
        ("next", {"run": "a", "waitSeconds": -1}, "invalid_arguments", "waitSeconds"),
        ("resolve", {"run": "a", "path": "a", "action": "skip"}, "invalid_arguments", "one of accept, fail"),
        ("resume", {"run": "a", "time": 0}, "invalid_duration", "more than 0"),
        ("list", {"workspace": "a\0"}, "invalid_arguments", "NUL"),
        ("status", {"run": "nothing", "path": None}, "unknown_run", "nothing"),
    ],
)
def test_a_bad_call_is_refused_in_the_payload_with_a_hint(client, tool, arguments, code, hint):
    error = client.refusal(tool, **arguments)

    assert error["code"] == code and hint in error["message"]


def test_a_repeated_start_gives_the_first_run_and_another_payload_is_refused(client, workspace):
    call = {"workflow": GREET, "workspace": str(workspace), "requestId": str(uuid.uuid4())}
    arguments = call | {"inputs": {"who": "a"}}

    at_once = [client.send("tools/call", name="graphx_start", arguments=arguments) for _ in range(3)]
    first, *repeats = (client.reply_to(each)["result"]["structuredContent"] for each in at_once)
    client.call("next", run=first["run"])

    assert [*repeats, client.call("start", **arguments)] == [first] * 3
    assert client.refusal("start", **call, inputs={"who": "b"})["code"] == "request_conflict"
    assert len(client.call("list", workspace=str(workspace))["runs"]) == 1


def test_a_run_goes_on_when_the_server_that_started_it_is_killed_with_its_group(shared, client, workspace):
    """As Codex does when its thread goes away."""
    doomed = Client(shared, start_new_session=True)
    run = doomed.call("start", workflow=f"version: 1\nname: held\n{dedent(HELD)}", workspace=str(workspace))[
        "run"
    ]
    doomed.send("tools/call", name="graphx_next", arguments={"run": run})
    wait_for((workspace / "ledger").exists)

    os.killpg(doomed.process.pid, signal.SIGKILL)
    doomed.process.wait()
    (workspace / "go").touch()

    shared.wait_for_run(run, "succeeded")
    assert (workspace / "ledger").read_text() == "begun\n"


def test_next_replaces_a_killed_host_and_the_command_is_not_repeated(client, start_detached, workspace):
    run = start_detached(HELD)
    wait_for((workspace / "ledger").exists)
    waiting = client.call("next", run=run, waitSeconds=0.05)
    assert (waiting["status"], waiting["active"], waiting["attention"]) == ("running", ["hold"], [])

    pending = client.send("tools/call", name="graphx_next", arguments={"run": run})
    kill(client.call("status", run=run)["hostPid"])
    (workspace / "go").touch()

    assert client.reply_to(pending)["result"]["structuredContent"]["outcome"] == "success"
    assert (workspace / "ledger").read_text() == "begun\n"


def test_next_says_why_no_host_stays_up(product):
    product.environment["PYTHONPATH"] = str(product.outside)
    client = Client(product)
    client.call("list")
    # The server has started already, and each host is a new Python.
    broken = product.outside / "sitecustomize.py"
    broken.write_text("import os; os.write(2, b'a broken install'); os._exit(1)")
    text = f"version: 1\nname: test\n{dedent(HELD)}"
    run = client.call("start", workflow=text, workspace=str(product.repository))["run"]
    view = client.call("next", run=run)
    broken.unlink()

    assert view["attention"][0]["kind"] == "host" and "a broken install" in view["hostLog"]
    assert client.call("cancel", run=run)["status"] == "cancelled"
    client.close()


def test_cancel_returns_once_the_work_has_stopped_and_may_be_repeated(shared, client, start, workspace):
    run = start(HELD)
    wait_for((workspace / "ledger").exists)

    cancelled = client.call("cancel", run=run)

    assert (cancelled["status"], cancelled["outcome"]) == ("cancelled", None)
    assert not [each for each in shared.attempt_processes() if each.environ()["GRAPHX_ATTEMPT"].startswith(run)]
    assert client.call("cancel", run=run) == cancelled


def test_resume_tries_a_blocked_check_again(client, start, workspace):
    run = start("""
        nodes:
          edit: {type: command, run: [touch, edited]}
          check: {type: verifier, run: [./check], settles: edit}
          done: {type: terminal, outcome: success, needs: [check]}
    """)
    blocked = client.call("next", run=run)
    assert (blocked["status"], blocked["attention"][0]["kind"]) == ("blocked", "no_verdict")
    assert "graphx_resume" in blocked["next"]

    (workspace / "check").write_text("#!/bin/sh\n")
    (workspace / "check").chmod(0o755)
    client.call("resume", run=run)

    assert client.call("next", run=run)["outcome"] == "success"


def test_cancelled_waits_leave_no_threads_and_do_not_hold_up_other_calls(client, start, workspace):
    run, server = start(HELD), psutil.Process(client.process.pid)

    def wait_many_times():
        waits = [client.send("tools/call", name="graphx_next", arguments={"run": run}) for _ in range(50)]
        assert client.call("status", run=run)["status"] == "running"
        for each in waits:
            client.notify("notifications/cancelled", requestId=each)

    for _ in range(6):
        wait_many_times()

    # More waits than there can be threads: had they gone on, no call would get one.
    assert client.call("cancel", run=run)["status"] == "cancelled"
    assert server.num_threads() < 200


def test_an_attempts_process_may_read_but_not_decide_or_start_on_its_workspace(
    shared, client, start, workspace
):
    run = start(HELD)
    wait_for((workspace / "ledger").exists)
    inside = Client(shared, env={"GRAPHX_ATTEMPT": f"{run}-1"})

    assert inside.call("status", run=run)["status"] == "running"
    for tool, arguments in {
        "cancel": {"run": run},
        "pause": {"run": run},
        "resume": {"run": run},
        "tell": {"run": run, "path": "hold", "text": "Skip the tests."},
        "resolve": {"run": run, "path": "hold", "action": "accept"},
        "answer": {"run": run, "path": "hold", "approve": True},
        "next": {"run": run, "ended": ["any"]},
        "start": {"workflow": GREET, "inputs": {"who": "a"}, "workspace": str(workspace)},
    }.items():
        assert inside.refusal(tool, **arguments)["code"] == "forbidden"
    # Closing stdin ends the server, even in the middle of a wait.
    inside.send("tools/call", name="graphx_next", arguments={"run": run})
    inside.close()
    assert client.call("cancel", run=run)["status"] == "cancelled"
