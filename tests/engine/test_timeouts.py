"""Nobody's silence is a yes, and a person chooses only among what was offered."""

import shutil
import time
from contextlib import suppress

import psutil
import pytest

from graphx.protocol.decisions import Answer
from graphx.protocol.errors import GraphXError, InvalidWorkflow
from tests.support.product import kill
from tests.support.repository import write_files
from tests.support.waiting import wait_for

SHIPPING = """
nodes:
  edit: {type: command, run: 'echo new > new.txt'}
  ok: {type: approval, needs: [edit], %s}
  hold: {type: approval, needs: [ok], expires: false}
  ship: {type: command, sideEffect: external, needs: [ok, hold], run: 'echo shipped > $OUTSIDE/ledger'}
  done: {type: terminal, outcome: success, needs: [ship]}
  declined: {type: terminal, outcome: failure, when: 'not ok.passed'}
"""


@pytest.fixture
def later(monkeypatch):
    """Moves this process's wall clock, as a machine's sleep does. A timer's own clock stays behind."""

    def move(seconds):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return move


def refusal(local, run, decision):
    with pytest.raises(GraphXError) as raised:
        local.client.decide(run, decision)
    return raised.value


@pytest.mark.parametrize(
    ("then", "outcome", "error"), [("reject", "failure", None), ("fail", None, "unanswered")]
)
def test_a_late_yes_is_refused_before_and_after_any_host_has_seen_the_time(local, later, then, outcome, error):
    waiting = local.run(SHIPPING % f"timeout: 30m, onTimeout: {then}")
    run, (need,) = waiting["run"], waiting["attention"]
    assert (waiting["status"], waiting["hostAlive"]) == ("waiting", False)
    assert need["deadline"] and "With no answer by" in need["message"]
    later(1801)
    assert refusal(local, run, Answer("ok", True)).code == "too_late"
    (need,) = local.report(run)["attention"]
    assert need["kind"] == "host" and "The time to answer ok has run out" in need["message"]

    report = local.follow(run)
    assert (report["outcome"], (report["nodes"]["ok"]["error"] or {}).get("code")) == (outcome, error)
    assert report["checks"] == {"ok": "nobody answered within 30m"}
    assert local.product.sql("SELECT verdict, given_by FROM v_evidence WHERE path = 'ok'") == [("failed", None)]
    assert "**not answered in time**" in local.client.receipt(run).markdown()
    assert {refusal(local, run, Answer("ok", yes)).code for yes in (True, False)} == {"too_late"}
    assert not (local.outside / "ledger").exists()


def test_an_approval_that_is_asked_again_has_its_whole_time_and_no_more(local, later):
    run = local.run(SHIPPING % "timeout: 30m")["run"]
    later(1700)
    local.decide(run, Answer("ok", True))
    write_files(local.repository, {"unseen.txt": "x"})
    later(1700)
    local.decide(run, Answer("hold", True))
    later(1700)
    assert [each["path"] for each in local.follow(run)["attention"]] == ["ok"]
    later(101)
    assert refusal(local, run, Answer("ok", True)).code == "too_late"
    report = local.follow(run)
    assert "nobody answered in time when asked again" in report["nodes"]["ship"]["error"]["message"]
    assert report["status"] == "failed" and not (local.outside / "ledger").exists()


@pytest.mark.slow
def test_a_timeout_fires_by_itself_and_an_answer_sends_the_timer_away(product):
    run = product.run(SHIPPING % "timeout: 2s", code=4)["run"]
    product.wait_for_run(run, "failed")
    assert "ran out" in product.cli("approve", run, "ok", code=2).stderr

    run = product.run(SHIPPING % "timeout: 1h", code=4)["run"]
    product.cli("approve", run, "ok")
    wait_for(lambda: not product.processes(), "the timer to leave")

    run = product.run(SHIPPING % "timeout: 1h", code=4)["run"]
    kill(*product.processes())
    product.cli("resume", run, code=4)
    assert any("timer" in each.cmdline() for each in product.processes())


@pytest.mark.slow
def test_a_timer_does_not_outlive_its_home(product):
    run = product.run(SHIPPING % "timeout: 1h", code=4)["run"]

    def is_alone_and_has_read_the_store():
        # A host may start a second timer before the first has its lock. One of them then leaves.
        processes = product.processes()
        with suppress(psutil.NoSuchProcess):
            return len(processes) == 1 and any(it.path.endswith("-shm") for it in processes[0].open_files())

    wait_for(is_alone_and_has_read_the_store, "the timer")
    shutil.rmtree(product.home)
    wait_for(lambda: not product.processes(), "the timer to leave")
    assert not (product.home / "runs" / run).exists()


@pytest.mark.parametrize(
    ("node", "said"),
    [
        ("type: approval, timeout: 1h, onTimeout: approve", "a timeout never approves"),
        ("type: approval, onTimeout: fail", "has onTimeout but no timeout"),
        ("type: approval, timeout: 0", "more than zero"),
        ("type: agent, prompt: p, ask: {onTimeout: fail}", 'ask has no "timeout"'),
        ("type: agent, prompt: p, ask: {timeout: 1h, onTimeout: reject}", "one of continue, fail"),
        ("type: approval, output: {x: {enum: '{{ plan.count }}'}}", "list"),
        ("type: approval, output: {x: {type: integer, enum: '{{ plan.names }}'}}", "enum of x"),
    ],
)
def test_validate_says_what_is_wrong(local, node, said):
    plan = "{type: command, run: x, output: {count: integer, names: {type: array, items: string}}}"
    text = (
        f"nodes:\n  plan: {plan}\n  it: {{{node}}}\n  done: {{type: terminal, outcome: success, needs: [it]}}"
    )
    with pytest.raises(InvalidWorkflow) as raised:
        local.start(text)
    assert said in raised.value.message


CHOOSING = """
inputs: {offer: string}
secrets: [TOKEN]
nodes:
  plan: {type: command, sideEffect: none, run: [echo, '{{ inputs.offer }}'], output: {targets: {}}}
  pick:
    type: approval
    output:
      target: {enum: '{{ plan.targets }}', default: gone}
  done: {type: terminal, outcome: success, needs: [pick], output: {target: '{{ pick.target }}'}}
"""
TOKEN = "tok-5f1c9a7e3b2d"


@pytest.fixture
def offer(local, monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    return lambda targets: local.run(CHOOSING, {"offer": f'{{"targets": {targets}}}'})


def test_choices_from_an_earlier_node_are_offered_and_enforced(local, offer):
    report = offer(f'["eu", "us east; $(x)", "eu", "{TOKEN}"]')
    run, (need,) = report["run"], report["attention"]
    assert need["choices"] == {"target": ["eu", "us east; $(x)", "***"]}
    assert local.client.fields_to_ask(run, "pick")[0].schema == {
        "type": "string",
        "enum": need["choices"]["target"],
    }
    flags = [each.partition(" -i ")[2] for each in need["commands"] if " approve " in each]
    assert flags == ["target=<value>", "target=eu", "target='us east; $(x)'"]
    assert TOKEN not in str(local.product.sql("SELECT * FROM nodes"))

    assert "`target` is missing" in refusal(local, run, Answer("pick", True)).message
    assert "eu" in refusal(local, run, Answer("pick", True, fields={"target": "mars"})).message
    assert local.decide(run, Answer("pick", True, fields={"target": "eu"}))["output"] == {"target": "eu"}


@pytest.mark.parametrize(
    ("targets", "said"), [("[]", "an empty list"), ('"eu"', "a list"), ("[1]", "do not fit")]
)
def test_choices_that_nobody_could_take_fail_the_approval(offer, targets, said):
    error = offer(targets)["nodes"]["pick"]["error"]
    assert error["code"] == "expression" and "`target`" in error["message"] and said in error["message"]
