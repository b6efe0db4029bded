"""What JSON-RPC and each version of MCP ask of a server, apart from any tool."""

import json
from contextlib import closing

import pytest

from tests.mcp.client import Client

PING = {"jsonrpc": "2.0", "method": "ping"}


def test_an_unknown_tool_is_an_error_of_the_protocol_with_a_hint(client):
    error = client.reply_to(client.send("tools/call", name="graphx_stat"))["error"]

    assert error["code"] == -32602 and "did you mean `graphx_sta" in error["message"]


@pytest.mark.parametrize(
    ("line", "code"),
    [("not json", -32700), ("7", -32600), ('{"id": 1}', -32600), (json.dumps([PING | {"id": 0}]), -32600)],
    ids=["not JSON", "no object", "no method", "a batch in a version without them"],
)
def test_a_line_that_is_no_message_gets_an_error_and_a_blank_one_nothing(client, line, code):
    client.write(f" \n{line}")

    assert client.reply_to(None)["error"]["code"] == code
    assert client.request("ping") == {}


def test_a_batch_gets_one_array_of_replies_in_the_version_that_has_batches(shared, start):
    run = start("""
        nodes:
          hold: {type: command, run: "until [ -e go ]; do sleep 0.02; done"}
          done: {type: terminal, outcome: success, needs: [hold]}
    """)
    call = {"jsonrpc": "2.0", "method": "tools/call"}
    status = call | {"id": "b", "params": {"name": "graphx_status", "arguments": {"run": run}}}
    wait = call | {"id": "c", "params": {"name": "graphx_next", "arguments": {"run": run}}}
    notice = {"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}
    with closing(Client(shared, "2025-03-26")) as client:
        client.write(json.dumps([notice]))
        client.write(json.dumps([PING | {"id": "a"}, notice, 5, status, wait]))
        assert client.request("ping") == {}
        client.notify("notifications/cancelled", requestId="c")

        replies = {each["id"]: each for each in client.reply_to("batch")}
        client.write("[]")

        assert replies.keys() == {"a", "b", None} and replies[None]["error"]["code"] == -32600
        assert replies["b"]["result"]["structuredContent"]["run"] == run
        assert client.reply_to(None)["error"]["code"] == -32600
