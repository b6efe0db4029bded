"""Time runs out at a prompt, in a form, in a program, in a case, and for a question of the real Codex."""

import os

import pytest

import graphx as library
from graphx.interfaces.web import cards
from tests.agents.conftest import codex, model
from tests.mcp.client import NEW, OLD, Client
from tests.support.scripted_model import ask_user, steps
from tests.support.waiting import wait_for

__all__ = ["codex", "model"]

CHOOSING = """
    nodes:
      plan: {type: command, run: [echo, '{"targets": ["eu", "us"]}'], output: {targets: {type: array}}}
      ok: {type: approval, timeout: %s, output: {target: {enum: "{{ plan.targets }}"}}}
      done: {type: terminal, outcome: success, needs: [ok]}
      declined: {type: terminal, outcome: failure, when: not ok.passed, output: {why: "{{ ok.note }}"}}
"""
ASKING = """
    nodes:
      work: {type: agent, prompt: Go, retry: {maxAttempts: 2}, ask: {timeout: 1s, onTimeout: %s}}
      done: {type: terminal, outcome: success, output: {said: "{{ work.text }}"}}
"""


@pytest.mark.slow
def test_an_open_prompt_is_broken_off_and_the_run_goes_on_in_view(product, terminal):
    screen = terminal("run", product.workflow(CHOOSING % "5s"))
    screen.answer("[yes/no/later]", "y\n")
    screen.expect("target (eu|us):")
    screen.expect("The time to answer ok has run out.")
    assert screen.exit_code() == 1 and "nobody answered within 5s" in screen.text


@pytest.mark.slow
@pytest.mark.parametrize("version", [OLD, NEW])
def test_a_form_offers_the_choices_and_a_late_yes_in_it_is_refused(product, version):
    client = Client(product, version, forms=True)
    run = product.run(CHOOSING % "6s", code=4)["run"]

    def slow_person(form):
        assert form["requestedSchema"]["properties"]["target"]["enum"] == ["eu", "us"]
        product.wait_for_run(run, "failed")
        return {"action": "accept", "content": {"decision": "approve", "target": "eu"}}

    client.on_form = slow_person
    assert client.refusal("answer", run=run, path="ok")["code"] == "too_late"
    client.close()


def test_the_page_is_given_the_choices_and_the_deadline(local):
    run = local.run(CHOOSING % "1h")["run"]
    need = cards.card(local.client, run, local.client.attention(run)[0])
    assert need["fields"][0]["choices"] == ["eu", "us"] and "With no answer by" in need["message"]


def test_a_run_that_only_its_program_can_host_times_out_when_that_resumes_it(local):
    flow = library.Builder("waits")
    flow.function("first", lambda: None, side_effect="none")
    flow.approval("ok", needs="first", timeout=0.3, on_timeout="fail")
    flow.terminal("done", "success", needs="ok")
    workflow = flow.build()
    report = library.run(workflow, directory=local.repository)
    wait_for(lambda: library.status(report).attention[0].kind == "host")
    with pytest.raises(library.GraphXError, match="ran out"):
        library.approve(report, "ok", workflow=workflow)
    assert library.resume(report, workflow).error.code == "unanswered"


def test_cases_can_leave_an_approval_or_a_question_unanswered(product, graphx):
    product.workflow(CHOOSING % "1ms", "choosing.yaml")
    product.workflow(ASKING % "fail", "asking.yaml")
    (product.outside / "choosing.test.yaml").write_text("""cases:
      - name: silence
        results: {plan: {targets: [eu]}, ok: {timedOut: true}}
        expect: {outcome: failure, terminal: declined}
      - name: in time
        results: {plan: {targets: [eu]}, ok: {passed: true, target: eu}}
        expect: {outcome: success}
    """)
    (product.outside / "asking.test.yaml").write_text("""cases:
      - {name: silence, results: {work: {ask: {question: Which}}}, expect: {outcome: none, error: unanswered}}
    """)
    graphx("test", product.outside)


@pytest.mark.slow
@pytest.mark.parametrize(("then", "status"), [("continue", "succeeded"), ("fail", "failed")])
def test_a_question_that_nobody_answers_ends_by_itself(product, local, codex, model, then, status):
    os.environ.update(codex.environment)
    product.environment.update(codex.environment)
    model.script = lambda it: it.prompts[-1] if len(it.prompts) > 1 else steps(ask_user("Which?"))(it)
    run = product.run(ASKING % then, code=None)["run"]
    product.wait_for_run(run, status)
    report = product.json("status", run)
    assert report["nodes"]["work"]["attempts"] == 1
    if then == "continue":
        assert "nobody answered within 1s" in report["output"]["said"]
    else:
        assert report["error"]["code"] == "unanswered"
    assert "ran out" in product.cli("tell", run, "work", "--question", "1", "this", code=2).stderr
