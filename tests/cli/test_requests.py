"""A request that is made again, with `--request-id`."""

import json
import signal

import anyio
import pytest

import graphx
from graphx.application import branching
from graphx.protocol.branches import BranchRequest
from graphx.protocol.errors import GraphXError
from graphx.protocol.requests import Rerun
from tests.branches.scenes import subjects
from tests.recovery.scenes import EDIT, ledger, open_gate, wait_for_ledger
from tests.support.hosting import host_on_a_thread
from tests.support.product import kill

WORKFLOW = f"inputs: {{task: {{type: string, default: Edit a file}}}}\n{EDIT}"


def request(product, *arguments):
    workflow = product.outside / "workflow.yaml"
    workflow = workflow if workflow.exists() else product.workflow(WORKFLOW)
    return product.spawn("run", workflow, "--request-id", "issue-7", "--json", *arguments)


def ended(process):
    stdout, stderr = process.communicate(timeout=100)
    assert "Traceback" not in stderr, stderr
    return process.returncode, json.loads(stdout)


def watching(product):
    repeat = request(product)
    assert "already started" in repeat.stderr.readline()
    assert repeat.stderr.readline().startswith("Run ")
    return repeat


def worktrees(product):
    return [each.parent for each in product.home.rglob(".git") if "worktrees" in each.parts]


def test_ctrl_c_in_a_repeat_leaves_the_run_to_its_first_caller_and_a_later_repeat_reports_it(product):
    first = request(product)
    wait_for_ledger(product, "edit")
    repeat = watching(product)
    repeat.send_signal(signal.SIGINT)
    assert ended(repeat)[0] == 130

    open_gate(product, "edit")
    code, report = ended(first)
    assert (code, report["outcome"]) == (0, "success")
    code, again = ended(request(product))
    assert (code, again["run"], ledger(product)) == (0, report["run"], ["edit"])


@pytest.mark.slow
def test_a_repeat_finishes_the_run_of_a_caller_that_died(product):
    first = request(product)
    wait_for_ledger(product, "edit")
    kill(first.pid)
    first.communicate()
    repeat = watching(product)
    open_gate(product, "edit")

    assert (ended(repeat)[0], ledger(product)) == (0, ["edit"])


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [(), ("--branch", "topic")], ids=["checkout", "branch"])
def test_requests_at_one_instant_share_one_run(product, arguments):
    open_gate(product, "edit")
    results = [ended(each) for each in [request(product, *arguments) for _ in range(3)]]

    ((run,),) = product.sql("SELECT run FROM v_runs")
    assert [(code, report["run"]) for code, report in results] == [(0, run)] * 3
    assert (ledger(product), worktrees(product)) == (["edit"], [])
    assert not arguments or subjects(product.repository) == ["Edit a file"]


@pytest.mark.parametrize("step", ["plan_branch", "check_out"])
def test_a_request_that_is_overtaken_gets_the_others_run_and_leaves_no_worktree(local, monkeypatch, step):
    options, winners = {"request_id": "key", "branch": BranchRequest("topic")}, []

    def overtaken(*arguments):
        monkeypatch.undo()
        winners.append(local.start(WORKFLOW, **options))
        return getattr(branching, step)(*arguments)

    monkeypatch.setattr(branching, step, overtaken)

    assert [local.start(WORKFLOW, **options)] == winners
    assert [winners[0] in str(each) for each in worktrees(local.product)] == [True]


@pytest.mark.parametrize(
    "other",
    [
        {"inputs": {"task": "Another"}},
        {"branch": None},
        {"branch": BranchRequest("another")},
        {"branch": BranchRequest("topic", title="Another")},
    ],
)
def test_a_key_with_other_arguments_is_refused(local, other):
    options = {"request_id": "key", "branch": BranchRequest("topic")}
    run = local.start(WORKFLOW, **options)
    with pytest.raises(GraphXError, match=f"started run {run} with other arguments"):
        local.start(WORKFLOW, **options | other)

    assert len(worktrees(local.product)) == 1


def test_a_repeat_follows_the_latest_rerun_of_its_run(local):
    workflow = """
nodes:
  check: {type: verifier, run: "false"}
  done: {type: terminal, outcome: success, needs: [check]}
"""

    def ended_run(run):
        host_on_a_thread(local, run).join()
        return run

    first = ended_run(local.start(workflow, request_id="key"))
    child = ended_run(local.client.rerun(Rerun(first)))
    for parent in (child, first):
        latest = ended_run(local.client.rerun(Rerun(parent)))
        ended_run(local.start(workflow))
        assert local.start(workflow, request_id="key") == latest


def test_an_empty_key_is_refused(product):
    assert "it is empty" in product.cli("run", "review", "--request-id", "", code=2).stderr


def test_cancelling_a_repeat_in_the_library_leaves_the_run_going(local):
    run = local.start(WORKFLOW, request_id="key")
    host = host_on_a_thread(local, run)
    wait_for_ledger(local.product, "edit")
    workflow, options = local.outside / "workflow.yaml", {"directory": local.repository, "request_id": "key"}

    async def give_up():
        with anyio.CancelScope() as scope:
            await graphx.arun(workflow, on_event=lambda _: scope.cancel(), **options)
        return scope.cancelled_caught

    assert anyio.run(give_up)
    open_gate(local.product, "edit")
    report = graphx.run(workflow, **options)
    host.join()
    assert (report.run, report.outcome, ledger(local.product)) == (run, "success", ["edit"])
