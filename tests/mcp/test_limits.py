"""Results keep their size at any size of graph or value, and no message can crash or hang the server."""

import json
import random

import pytest

from graphx.protocol.limits import MCP_MESSAGE_BYTES
from tests.mcp.client import size


def pages(client, **arguments):
    offset = 0
    while offset is not None:
        page = client.call("status", **arguments, offset=offset)
        assert size(page) <= 20_000
        yield page
        offset = page.get("nextOffset")


def text_of(client, **arguments):
    return "".join(page["text"] for page in pages(client, **arguments))


def test_a_wide_run_has_a_short_progress_view_and_a_report_that_pages_every_node(shared, client, start):
    question = "Größe, 大きさ? " * 400
    run = start(
        f"""
        inputs: {{all: array}}
        nodes:
          each:
            type: map
            over: inputs.all
            maxParallel: 300
            nodes:
              fine: {{type: gate, condition: index >= 0}}
              ask: {{type: approval, prompt: "{question}"}}
          done: {{type: terminal, outcome: success, needs: [each]}}
        """,
        inputs={"all": list(range(300))},
    )
    shared.wait_for_run(run, "waiting")

    view = client.call("next", run=run)
    paths = [path for page in pages(client, run=run) for path in page["nodes"]]

    assert size(view) < 2000
    first = view["attention"][0]
    assert first["commands"][0] == f"graphx approve {run} 'each[0]/ask' --tree {first['tree'][:12]}"
    assert len(view["attention"]) + view["more"]["attention"] == 300
    assert len(paths) == len(set(paths)) == 602
    assert text_of(client, run=run, path="each[7]/ask", part="message") == question


def test_large_values_logs_and_diffs_are_marked_and_can_be_read_whole(client, start):
    text = "".join(f'{number} "é\x01\\ 𝄞\n' for number in range(8000))
    run = start(
        """
        inputs: {text: string}
        nodes:
          copy: {type: command, run: [tee, copy.txt], stdin: "{{ inputs.text }}"}
          done: {type: terminal, outcome: success, output: {text: "{{ copy.stdout }}"}}
        """,
        inputs={"text": text.strip()},
    )
    text = text.strip()

    view = client.call("next", run=run)
    (report,), (node,) = pages(client, run=run), pages(client, run=run, path="copy")

    assert size(view) < 2000 and view["omitted"] == report["omitted"] == ["output"]
    assert (report["nodes"]["copy"]["value"], report["nodes"]["copy"]["omitted"]) == ({}, ["stdout"])
    assert node["partial"] == ["value", "log", "diff"] and text[-100:] in node["log"]
    assert json.loads(text_of(client, run=run, part="value")) == {"text": text}
    assert json.loads(text_of(client, run=run, path="copy", part="value")) == {"stdout": text}
    assert text in text_of(client, run=run, path="copy", part="log")
    assert text.replace("\n", "\n+") in text_of(client, run=run, path="copy", part="diff")
    assert f"`{run}`, success" in text_of(client, run=run, part="receipt")


def test_many_tickets_come_a_few_at_a_time(client, start):
    run = start(
        """
        inputs: {all: array}
        nodes:
          each_of_these_has_a_rather_long_name:
            type: map
            over: inputs.all
            maxParallel: 9
            nodes:
              look: {type: agent, sideEffect: none, prompt: Look.}
          done: {type: terminal, outcome: success, needs: [each_of_these_has_a_rather_long_name]}
        """,
        inputs={"all": list(range(9))},
        dispatch="controller",
    )
    tickets = []
    while len(tickets) < 9:
        view = client.call("next", run=run)
        assert size(view) < 2000
        for task in view["tasks"]:
            client.call("bind", ticket=task["ticket"], thread=f"{task['ticket']:-<36}")
            tickets.append(task["ticket"])

    assert len(set(tickets)) == 9
    assert len(client.call("next", run=run, waitSeconds=0)["threads"]) == 9
    assert client.call("cancel", run=run)["status"] == "cancelled"


def test_a_message_past_the_limit_is_refused_by_its_id_and_the_server_goes_on(client):
    params = {"name": "graphx_validate", "arguments": {"id": 7, "workflow": "x" * MCP_MESSAGE_BYTES}}
    request = {"jsonrpc": "2.0", "method": "tools/call", "params": params}

    client.write(json.dumps({"id": "first", **request}))
    client.write(json.dumps({**request, "id": -2}))

    for number in ("first", -2):
        assert "larger than 32 MB" in client.reply_to(number)["error"]["message"]
    assert client.call("list")["workflows"] == []


@pytest.mark.slow
def test_fuzzed_arguments_get_an_answer_or_a_coded_error(client, start, workspace):
    run = start("""
        nodes:
          ask: {type: approval, output: {count: integer}}
          done: {type: terminal, outcome: success, needs: [ask]}
    """)
    client.call("next", run=run)
    deep = 1
    for _ in range(100):
        deep = {"count": [deep]} if _ % 2 else {"count": deep}
    odd = [None, True, 0, -1, 1.5, 10**30, 1e308, float("nan"), "", " ", "\0", "é𝄞", "x" * 5000, "x" * 300]
    odd += ["-", "{", "a\nb", "{}", "%", "~nobody", "[]", f"{run}-{10**30}", [], [1], ["a"], {}, deep]
    odd += [{"count": 10**400}, {"count": float("inf")}, {"\0": "\0"}]
    usual = {
        "run": run, "path": "ask", "ticket": f"{run}-1", "threadId": "t", "action": "accept", "part": "log",
        "workflow": "review", "approve": True, "output": {}, "waitSeconds": 0,
    }  # fmt: skip
    tools, chance, codes = client.request("tools/list")["tools"], random.Random(4), set()

    # One at a time, with the tools that change the run last.
    for tool in tools:
        name, schema = tool["name"].removeprefix("graphx_"), tool["inputSchema"]
        for key in schema["properties"]:
            for value in chance.sample(odd, 2) if name == "cancel" else odd:
                arguments = {each: usual[each] for each in schema["properties"] if each in usual}
                arguments |= {"workspace": str(workspace)} if "workspace" in schema["properties"] else {}
                result = client.attempt(name, **arguments | {key: value})
                assert size(result["structuredContent"]) < 24_000
                if result["isError"]:
                    error = result["structuredContent"]["error"]
                    assert error["code"] != "internal", (name, key, value, error)
                    codes.add(error["code"])

    assert {"invalid_arguments", "unknown_run", "unknown_node", "unknown_ticket", "invalid_input"} <= codes
    for line in ("", "not json", "[]", '{"id": 1}', "[" * 10_000, '"\\ud800"'):
        client.write(line)
    assert client.call("status", run=run)["run"] == run
    assert "Traceback" not in client.errors()
