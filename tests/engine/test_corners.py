"""Rare inputs and orders of events, each of which could break a guarantee or leave a run stuck for good."""

import os

import pytest

from graphx.adapters.files.workflows import load_workflow
from graphx.core.engine import reliance, steps
from graphx.core.engine.changes import Stored
from graphx.core.engine.engine import HostState
from graphx.core.engine.leases import LeaseTable
from graphx.core.engine.messages import Ended, Measured, Prepared
from graphx.core.engine.records import Run, RunState
from graphx.core.engine.site import Site
from graphx.protocol.decisions import Answer, Cancel, Resolve
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Limited, Stopped
from graphx.protocol.requests import Rerun
from graphx.protocol.workspace import Place, Revision
from tests.support.product import kill
from tests.support.repository import write_files
from tests.support.waiting import wait_for

DONE = "  done: {type: terminal, outcome: success, needs: [%s]}\n"


def run_nodes(local, *lines, top=""):
    last = lines[-1].partition(":")[0]
    return local.run(top + "nodes:\n" + "".join(f"  {line}\n" for line in lines) + DONE % last)


@pytest.mark.parametrize("wait", ["needs: [ok]", "after: [ok]", "env: {NOTE: '{{ ok.passed }}'}"])
def test_an_approval_named_from_inside_a_block_expires(local, wait):
    ship = f"{{type: command, sideEffect: external, {wait}, run: 'touch $OUTSIDE/shipped'}}"
    parked = run_nodes(
        local, "ok: {type: approval, prompt: Ship?}", f"each: {{type: map, over: [1], nodes: {{ship: {ship}}}}}"
    )
    write_files(local.repository, {"unseen.txt": "x"})
    assert local.decide(parked["run"], Answer("ok", True))["status"] == "waiting"
    assert not (local.outside / "shipped").exists()
    assert local.decide(parked["run"], Answer("ok", True))["outcome"] == "success"


APPROVED_WITHIN = """
nodes:
  work:
    type: worktree
    nodes:
      edit: {type: command, run: 'touch new.txt'}
      ok: {type: approval, needs: [edit], prompt: Good?}
  land: {type: merge, from: work}
  later: {type: command, needs: [land], run: '%s'}
  done: {type: terminal, outcome: success, needs: [later, work.ok]}
"""


@pytest.mark.parametrize(("later", "status"), [("true", "succeeded"), ("touch unseen.txt", "waiting")])
def test_an_approval_in_a_merged_worktree_must_hold_in_the_target(local, later, status):
    run = local.run(APPROVED_WITHIN % later)["run"]
    assert local.decide(run, Answer("work/ok", True))["status"] == status


def test_a_rerun_needs_no_checkout_for_an_approval_in_a_merged_worktree(local):
    run = local.decide(local.run(APPROVED_WITHIN % "true")["run"], Answer("work/ok", True))["run"]
    assert local.follow(local.client.rerun(Rerun(run)))["outcome"] == "success"


def test_a_malformed_protect_glob_fails_the_node_before_it_starts(local):
    report = run_nodes(
        local,
        "glob: {type: command, run: [printf, '!']}",
        "edit: {type: command, protect: ['{{ glob.stdout }}'], run: 'touch new.txt'}",
    )
    assert (report["status"], report["error"]["code"]) == ("failed", "expression")
    assert not (local.repository / "new.txt").exists()


def test_no_attempt_starts_on_a_tree_that_could_not_be_restored(local):
    write_files(local.repository, {".gitignore": "*.log\n"})
    spoil = "[ -d README.md ] || { rm README.md; mkdir README.md; touch README.md/in-the-way.log; exit 1; }"
    retry = "{maxAttempts: 3, restore: true}"
    report = run_nodes(local, f"edit: {{type: command, retry: {retry}, run: '{spoil}'}}")
    assert (report["status"], report["nodes"]["edit"]["attempts"]) == ("failed", 3)


def test_a_failed_machine_has_the_same_evidence_after_a_reload(local):
    parked = local.run("""
    nodes:
      walk:
        type: machine
        onFailure: continue
        start: tests
        maxSteps: 5
        nodes:
          tests: {type: verifier, run: '[ ! -e broken ] || exit 127', next: edit}
          edit: {type: command, run: 'touch broken', next: [{when: not edit.passed, to: end}, {to: tests}]}
      ok: {type: approval, always: [walk], prompt: Anyway?}
      done: {type: terminal, outcome: success, needs: [ok]}
    """)
    assert local.decide(parked["run"], Answer("ok", True))["outcome"] == "success"


def test_an_error_names_its_node_though_it_starts_with_the_same_letters(local):
    assert run_nodes(local, "ex: {type: command, run: 'exit 3'}")["error"]["message"] == "ex: exit code 3"


def test_stale_evidence_says_how_a_silent_check_failed(local):
    report = run_nodes(
        local,
        "tests: {type: verifier, run: '[ ! -e bad ] || exit 7'}",
        "edit: {type: command, needs: [tests], run: 'touch bad'}",
    )
    assert report["error"]["message"].endswith("it no longer does (exit code 7)")


def test_refreshing_many_checks_walks_the_graph_no_more_often_than_for_few(local, monkeypatch):
    walks, upstream = [], reliance.upstream
    monkeypatch.setattr(reliance, "upstream", lambda each: walks.append(each) or upstream(each))

    def count(items):
        walks.clear()
        tests = "{type: verifier, run: [echo, '{{ item }}']}"
        report = run_nodes(
            local,
            f"each: {{type: map, over: {list(range(items))}, nodes: {{tests: {tests}}}}}",
            f"edit: {{type: command, needs: [each], run: 'touch {items}'}}",
        )
        assert report["nodes"]["each[0]/tests"]["attempts"] == 2
        return len(walks)

    assert count(6) == count(1)


def test_a_diff_is_withheld_where_a_secret_cannot_be_masked(local):
    os.environ["TOKEN"] = "hunter2"
    run = run_nodes(local, "edit: {type: command, run: 'echo $TOKEN > leak'}", top="secrets: [TOKEN]\n")["run"]
    assert "+***" in local.diff(run)
    del os.environ["TOKEN"]
    hidden = local.diff(run)
    assert "hunter2" not in hidden and "leak" in hidden and "TOKEN" in hidden


def test_a_log_that_no_host_could_mask_is_shown_only_with_the_secret(local, product):
    text = "secrets: [TOKEN]\nnodes:\n  talk: {type: command, run: 'echo $TOKEN >&2; touch said; sleep 60'}\n"
    secret = {"TOKEN": "hunter2"}
    run, host = product.detach(text + DONE % "talk", env=secret)
    wait_for((product.repository / "said").exists, "the command to speak")
    kill(host)
    assert local.decide(run, Cancel())["status"] == "cancelled"
    with pytest.raises(GraphXError, match="set TOKEN"):
        local.client.log(run, "talk", 0, 100)
    os.environ.update(secret)
    assert local.client.log(run, "talk", 0, 100).text == "***\n"


def test_a_short_secret_does_not_garble_a_decision(local):
    os.environ["TOKEN"] = "a"
    parked = run_nodes(local, "edit: {type: command, run: 'kill -9 $$'}", top="secrets: [TOKEN]\n")
    assert local.decide(parked["run"], Resolve("edit", "accept"))["nodes"]["edit"]["attempts"] == 1


def test_a_router_that_exits_fails_its_machine_and_not_the_host(local):
    (local.outside / "routes.py").write_text("def leave(state):\n    raise SystemExit(9)\n")
    gate = "{type: gate, condition: 'true', next: {router: 'routes.py:leave', to: [end]}}"
    report = run_nodes(local, f"walk: {{type: machine, start: one, maxSteps: 2, nodes: {{one: {gate}}}}}")
    assert (report["status"], report["error"]["code"]) == ("failed", "exception")


class Engine:
    """The core alone, with one agent node, for facts that real parts do not give at will."""

    def __init__(self, product, side_effect, dispatch="host"):
        text = f"nodes:\n  ask: {{type: agent, sideEffect: {side_effect}, prompt: Go}}\n" + DONE % "ask"
        workflow = load_workflow(product.workflow(text), str(product.repository)).workflow
        run = Run("run", "", "", None, {}, dispatch, RunState(Site(Place("/work", "/work")), "", ""), "")
        self.engine = steps.load(Stored(workflow, run), HostState(), LeaseTable(run.id))
        self.tell()

    def tell(self, *facts):
        steps.step(self.engine, facts, 1.0)

    @property
    def attempt(self):
        return self.engine.records.attempt_of["ask"]


def test_an_external_agent_without_evidence_starts_though_the_tree_keeps_changing(product):
    engine = Engine(product, "external")
    engine.tell(Measured("ask", {"/work": Revision("one")}))
    engine.tell(Prepared(engine.attempt.id, Revision("two"), "thread"))
    assert engine.attempt.status == "active"


def test_a_limit_with_an_absurd_reset_time_is_still_a_wait(product):
    engine = Engine(product, "none")
    engine.tell(Prepared(engine.attempt.id, Revision("one"), "thread"))
    engine.tell(Ended(engine.attempt.id, Limited("slow down", 1e30), after=Revision("one")))
    assert engine.attempt.status == "limited"


def test_a_ticket_that_keeps_losing_its_read_lease_fails_in_the_end(product):
    engine = Engine(product, "none", "controller")
    while "ask" in engine.engine.records.attempt_of:
        engine.tell(Prepared(engine.attempt.id, Revision("one")))
        engine.engine.schedule.forfeited.append(engine.attempt)
        engine.engine.schedule.agenda.append(engine.engine.records.instances["ask"])
        engine.tell()
        engine.tell(Ended(engine.attempt.id, Stopped()))
    assert engine.engine.records.instances["ask"].error.code == "lost"
