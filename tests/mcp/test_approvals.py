"""An approval goes to the person in a form, on the old protocol and the new."""

from contextlib import closing

import pytest

from graphx.protocol.decisions import Answer
from graphx.wiring import open_client
from tests.mcp.client import NEW, OLD, Client

SHIP = r"""
    nodes:
      edit: {type: command, run: "printf 'new line\\033[2K\\n' > notes.txt"}
      ship:
        type: approval
        needs: [edit]
        prompt: Ship it?
        output:
          channel: {enum: [beta, stable]}
          share: {type: integer, default: 10}
          loud: {type: boolean, default: false}
      done:
        type: terminal
        outcome: success
        needs: [ship]
        output: {answer: "{{ [ship.channel, ship.share, ship.loud, ship.note] }}"}
      held_back: {type: terminal, outcome: failure, when: not ship.passed}
"""


@pytest.fixture(scope="module", params=[OLD, NEW])
def with_forms(request, shared):
    client = Client(shared, request.param, forms=True)
    yield client
    client.close()


@pytest.fixture
def waiting(client, start):
    run = start(SHIP)
    view = client.call("next", run=run)
    assert (view["status"], view["attention"][0]["kind"]) == ("waiting", "approval")
    return {"run": run, "path": "ship"}


def fill(**content):
    return lambda _: {"action": "accept", "content": content}


def test_only_a_filled_form_decides_and_it_shows_the_diff(with_forms, waiting):
    for reply in (
        {"action": "decline"},
        {"action": "cancel", "content": {"decision": "approve"}},
        {"action": "accept"},
        {"action": "accept", "content": {}},
    ):
        with_forms.on_form = lambda _, reply=reply: reply
        error = with_forms.refusal("answer", **waiting, approve=True, fields={"channel": "beta"})
        assert error["code"] == "not_answered" and f"graphx approve {waiting['run']} ship" in error["message"]
    with_forms.on_form = fill(decision="approve")
    assert "`channel` is missing" in with_forms.refusal("answer", **waiting)["message"]
    assert with_forms.call("status", run=waiting["run"])["status"] == "waiting"

    forms, person = [], fill(decision="approve", channel="stable", share="25", note="go")
    with_forms.on_form = lambda form: forms.append(form) or person(form)
    assert with_forms.call("answer", **waiting, approve=False, fields={"channel": "beta"})["approved"] is True

    assert with_forms.call("next", run=waiting["run"])["output"] == {"answer": ["stable", 25, False, "go"]}
    assert with_forms.call("answer", **waiting)["approved"] is True
    assert with_forms.refusal("answer", **waiting, approve=False)["code"] == "already_decided"
    (form,) = forms
    assert "Ship it?" in form["message"] and "+new line\\x1b[2K" in form["message"]
    assert form["requestedSchema"]["required"] == ["decision"]
    assert "default" not in form["requestedSchema"]["properties"]["decision"]


def test_the_persons_no_outranks_the_models_yes(with_forms, waiting):
    with_forms.on_form = fill(decision="reject")

    assert with_forms.call("answer", **waiting, approve=True)["approved"] is False

    assert with_forms.call("next", run=waiting["run"])["outcome"] == "failure"


def test_a_long_diff_leaves_room_for_the_choices_in_codexs_terminal(with_forms, client, start):
    run = start(SHIP.replace("printf", "seq 300 > numbers; printf"))
    client.call("next", run=run)
    messages = []
    with_forms.on_form = lambda form: messages.append(form["message"]) or {"action": "decline"}

    for caller in ({"thread": "codex"}, {}):
        with_forms.refusal("answer", run=run, path="ship", **caller)

    short, whole = messages
    assert short.count("\n") < 24 and short.endswith(f"more lines. See all with: graphx diff {run} ship")
    assert whole.endswith("+299\n+300")


def test_without_forms_the_call_carries_the_decision_and_an_answer_is_final(client, waiting):
    answer = waiting | {"approve": True, "note": "ok", "fields": {"channel": "beta"}}
    assert client.refusal("answer", **waiting)["code"] == "invalid_arguments"

    client.call("answer", **answer)

    assert client.call("next", run=waiting["run"])["output"] == {"answer": ["beta", 10, False, "ok"]}
    assert client.call("answer", **answer)["status"] == "succeeded"
    assert client.refusal("answer", **answer | {"approve": False})["code"] == "already_decided"


def test_a_form_that_is_asked_again_shows_the_new_diff_and_the_earlier_fields(with_forms, waiting, workspace):
    (workspace / "notes.txt").write_text("other\n")
    with_forms.on_form = fill(decision="approve", channel="stable", share="25")
    assert "asked again" in with_forms.call("answer", **waiting)["next"]

    forms, person = [], fill(decision="approve", share="30")
    with_forms.on_form = lambda form: forms.append(form) or person(form)
    assert with_forms.call("answer", **waiting)["approved"] is True

    assert "+other" in forms[0]["message"]
    assert forms[0]["requestedSchema"]["properties"]["share"]["default"] == "25"
    assert with_forms.call("next", run=waiting["run"])["output"] == {"answer": ["stable", 30, False, ""]}


def test_a_call_repeated_before_the_host_has_looked_is_no_error(with_forms, client, start):
    for each in (with_forms, client):
        run = start(SHIP)
        client.call("next", run=run)
        with closing(open_client()) as person:
            # No host is started for it.
            person.decide(run, Answer("ship", True, fields={"channel": "beta"}))

        assert each.call("answer", run=run, path="ship", approve=True)["approved"] is True
        assert client.call("next", run=run)["outcome"] == "success"
