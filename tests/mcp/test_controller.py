"""Controller mode, with this test as the controller and as each task."""

from textwrap import dedent

import pytest

from graphx.protocol.limits import MCP_CONTRACT_BYTES
from tests.support.product import kill
from tests.support.waiting import wait_for


def one_agent(keys=""):
    return f"""
        nodes:
          work: {{type: agent, prompt: Count., output: {{count: integer}}, {keys}}}
          done: {{type: terminal, outcome: success, output: {{count: "{{{{ work.count }}}}"}}}}
    """


class Task:
    """The ticket that a run offers next, and a thread that takes it."""

    def __init__(self, client, run):
        self.client, self.run = client, run
        (self.offer,) = client.call("next", run=run, thread="controller")["tasks"]
        self.ticket = self.offer["ticket"]
        self.thread = f"thread-of-{self.ticket}"
        self.own = {"ticket": self.ticket, "thread": self.thread}

    def bind(self):
        return self.client.call("bind", **self.own)

    def submit(self, count=3):
        return self.client.call("submit", **self.own, output={"count": count})

    def end(self):
        return self.client.call("next", run=self.run, thread="controller", ended=[self.thread])


@pytest.fixture
def offered(client, start):
    return lambda keys="": Task(client, start(one_agent(keys), dispatch="controller"))


def leases(shared, run):
    return [path for (path,) in shared.sql("SELECT path FROM v_leases WHERE run = ? AND mode = 'write'", run)]


def test_one_task_binds_and_its_result_counts_only_when_it_has_ended(shared, client, offered, workspace):
    task = offered()
    run, ticket = task.run, task.ticket
    assert task.offer["title"] == f"GraphX · {run} · work · attempt 1" and ticket in task.offer["prompt"]
    assert client.call("next", run=run, thread="controller", ended=["died-unbound"])["tasks"] == [task.offer]
    assert client.refusal("bind", ticket=ticket, thread="helper", parent="controller")["code"] == "sub_agent"
    assert client.refusal("bind", ticket=ticket)["code"] == "invalid_input"
    assert client.refusal("submit", **task.own, output={"count": 1})["code"] == "not_bound"

    bound = task.bind()

    contract = bound["contract"]
    assert (contract["prompt"], contract["workspace"]) == ("Count.", str(workspace))
    assert (contract["sideEffect"], contract["outputSchema"]["required"]) == ("workspaceMutation", ["count"])
    assert client.call("bind", ticket=ticket, threadId=task.thread) == bound
    duplicate = client.refusal("bind", ticket=ticket, thread="duplicate", threadId=task.thread)
    assert duplicate["code"] == "already_bound" and "Stop now" in duplicate["message"]
    invalid = client.refusal("submit", **task.own, output={"count": "three"})
    assert invalid["code"] == "invalid_output" and "count" in invalid["message"]
    accepted = task.submit()
    assert accepted["accepted"] is True and task.submit() == accepted
    assert client.refusal("submit", **task.own, output={"count": 4})["code"] == "already_decided"

    view = client.call("next", run=run, thread="controller", ended=["duplicate"])
    assert (view["status"], view["threads"]) == ("running", [{"threadId": task.thread, "submitted": True}])
    assert leases(shared, run) == ["work"]
    assert task.end()["output"] == {"count": 3}
    assert leases(shared, run) == [] and task.submit() == accepted and task.end()["outcome"] == "success"
    assert client.call("status", run=run)["nodes"]["work"]["threadId"] == task.thread


def test_a_controller_cannot_bind_its_own_ticket_and_cancel_revokes_it(client, offered):
    task = offered()

    assert client.refusal("bind", ticket=task.ticket, thread="controller")["code"] == "forbidden"

    assert client.call("cancel", run=task.run)["status"] == "cancelled"
    assert client.refusal("bind", **task.own)["code"] == "ticket_revoked"


def test_a_bound_task_and_its_sub_agents_at_any_depth_cannot_decide(shared, client, offered, workspace):
    task = offered()
    task.bind()
    again = {"workflow": f"version: 1\nname: again\n{dedent(one_agent())}", "workspace": str(workspace)}

    for caller in (
        {"thread": task.thread},
        {"thread": "child", "parent": task.thread},
        {"thread": "grandchild", "parent": "child", "root": task.thread},
    ):
        assert client.refusal("cancel", run=task.run, **caller)["code"] == "forbidden"
        assert client.refusal("next", run=task.run, ended=[task.thread], **caller)["code"] == "forbidden"
        assert client.refusal("start", **again, dispatch="controller", **caller)["code"] == "forbidden"
        assert client.call("status", run=task.run, **caller)["status"] == "running"
    from_its_shell = shared.json("cancel", task.run, env={"CODEX_THREAD_ID": task.thread}, code=2)
    assert from_its_shell["error"]["code"] == "forbidden"

    client.call("submit", **task.own, error="no such thing")
    failed = task.end()
    assert (failed["status"], failed["outcome"]) == ("failed", None)
    assert "no such thing" in failed["error"]["message"]


def test_the_host_killed_when_offered_bound_and_submitted_loses_and_repeats_nothing(
    client, start_detached, workspace
):
    task = Task(client, start_detached(one_agent(), dispatch="controller"))

    def kill_host():
        kill(client.call("status", run=task.run)["hostPid"])
        # Its lock lasts until its last thread has gone, which may be after it shows as dead.
        wait_for(lambda: not client.call("status", run=task.run)["hostAlive"])

    kill_host()
    assert client.call("next", run=task.run, waitSeconds=0)["tasks"] == [task.offer]
    kill_host()
    task.bind()
    (workspace / "edit.txt").write_text("kept\n")
    kill_host()
    task.submit()
    assert client.call("next", run=task.run)["threads"] == [{"threadId": task.thread, "submitted": True}]
    kill_host()

    assert task.end()["output"] == {"count": 3}
    node = client.call("status", run=task.run, path="work")
    assert node["attempts"] == 1 and "+kept" in node["diff"]


def test_a_writer_that_ends_without_submitting_is_ambiguous_until_restored(shared, client, offered, workspace):
    task = offered()
    task.bind()
    (workspace / "half.txt").write_text("half\n")

    view = task.end()

    assert (view["status"], view["attention"][0]["path"], view["tasks"]) == ("ambiguous", "work", [])
    assert leases(shared, task.run) == ["work"]
    assert client.refusal("submit", **task.own, output={"count": 1})["code"] == "already_decided"
    client.call("resolve", run=task.run, path="work", action="restore")
    second = Task(client, task.run)
    assert second.offer["title"].endswith("attempt 2") and not (workspace / "half.txt").exists()
    assert client.refusal("bind", ticket=second.ticket, thread=task.thread)["code"] == "already_bound"
    second.bind()
    second.submit(5)
    assert second.end()["output"] == {"count": 5}


def test_a_reader_that_ends_without_submitting_is_offered_afresh(client, offered):
    task = offered("sideEffect: none")
    task.bind()

    (again,) = task.end()["tasks"]

    assert again["ticket"] != task.ticket
    assert client.call("cancel", run=task.run)["status"] == "cancelled"


def test_cancelling_a_bound_writer_is_ambiguous_and_the_run_ends_once_resolved(shared, client, offered):
    task = offered()
    task.bind()

    view = client.call("cancel", run=task.run)

    assert view["status"] == "ambiguous" and task.thread in view["attention"][0]["message"]
    assert leases(shared, task.run) == ["work"]
    assert client.refusal("submit", **task.own, output={"count": 1})["code"] == "ticket_revoked"
    client.call("resolve", run=task.run, path="work", action="fail")
    assert client.call("next", run=task.run)["status"] == "cancelled"
    assert leases(shared, task.run) == []


def test_a_bound_writer_that_times_out_is_ambiguous_and_can_be_accepted(shared, client, offered):
    task = offered("timeout: 0.1")
    task.bind()

    view = client.call("next", run=task.run)

    assert view["status"] == "ambiguous" and "timed out" in view["attention"][0]["message"]
    assert leases(shared, task.run) == ["work"]
    assert client.refusal("resolve", run=task.run, path="work", action="accept")["code"] == "invalid_input"
    client.call("resolve", run=task.run, path="work", action="accept", output={"count": 9})
    assert client.call("next", run=task.run)["output"] == {"count": 9}


def test_the_host_dispatches_a_prompt_too_large_for_a_contract(client, start):
    run = start(one_agent().replace("Count.", "x" * MCP_CONTRACT_BYTES), dispatch="controller")

    view = client.call("next", run=run)

    # This store's hosts have no Codex, which only they need.
    assert view["tasks"] == [] and "no `codex` on PATH" in view["error"]["message"]


def test_a_controllers_task_cannot_be_told_anything(client, offered):
    task = offered()
    task.bind()
    refusal = client.refusal("tell", run=task.run, path="work", text="Count twice.", thread="controller")
    assert "controller's own task" in str(refusal)
