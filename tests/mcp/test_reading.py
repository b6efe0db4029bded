"""What a controller and its tasks call reads only the open part of a run."""

from unittest import mock

from graphx.adapters.store import rows
from graphx.adapters.store.session import StoreSession
from graphx.interfaces.mcp import catalogue, tools
from graphx.protocol.requests import Caller
from tests.support.hosting import host_on_a_thread
from tests.support.waiting import wait_for

AFTER_A_LOOP = """
nodes:
  count:
    type: loop
    max: 30
    nodes: {enough: {type: gate, condition: round == 30}}
  work: {type: agent, prompt: Look, sideEffect: none, needs: [count]}
  done: {type: terminal, outcome: success, needs: [work]}
"""
WHOLE_RUN = ("stored", "instances", "attempts", "evidence")


def test_next_bind_and_submit_read_no_node_that_has_ended(local):
    run = local.start(AFTER_A_LOOP, dispatch="controller")
    host = host_on_a_thread(local, run)
    wait_for(lambda: any(each.status == "offered" for each in local.client.attempts(run)), "the ticket")

    def call(thread, tool, **arguments):
        client = local.client.on_behalf_of(Caller(thread, is_program=True))
        return tools.perform(client, catalogue.read_arguments(f"graphx_{tool}", arguments))

    with (
        mock.patch.object(rows, "read_node", wraps=rows.read_node) as read,
        mock.patch.multiple(StoreSession, **dict.fromkeys(WHOLE_RUN, mock.DEFAULT)) as whole,
    ):
        ticket = call("controller", "next", run=run)["tasks"][0]["ticket"]
        call("task", "bind", ticket=ticket)
        call("task", "submit", ticket=ticket, output="seen")
        assert call("controller", "next", run=run)["threads"] == [{"threadId": "task", "submitted": True}]
    assert [name for name, reader in whole.items() if reader.called] == []
    assert {each.args[0].path for each in read.call_args_list} == {"work"}
    call("controller", "next", run=run, ended=["task"], waitSeconds=0)
    host.join()
    assert local.report(run)["outcome"] == "success"


def test_next_names_the_folder_of_a_runs_artifacts(local):
    report = local.run("""
    nodes:
      write: {type: command, run: 'touch "$GRAPHX_ARTIFACTS/notes.md"'}
      done: {type: terminal, outcome: success, needs: [write]}
    """)

    view = tools.perform(local.client, catalogue.read_arguments("graphx_next", {"run": report["run"]}))

    assert view["artifacts"] == report["artifacts"]
