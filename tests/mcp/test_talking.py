"""Questions, guidance, pauses and usage limits over MCP. The agent is the real Codex, on a scripted model."""

import time
from contextlib import closing

import pytest

from tests.agents import conftest
from tests.mcp.client import NEW, OLD, Client, size
from tests.mcp.test_approvals import fill
from tests.support.scripted_model import ask_user, usage_limit
from tests.support.waiting import wait_for

codex, model = conftest.codex, conftest.model
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("codex")]

ASKS = """
    nodes:
      work: {type: agent, prompt: Add a store., ask: true}
      done: {type: terminal, outcome: success, needs: [work]}
"""


def asking(*questions):
    """The script that asks one of these in each turn, and is then done."""

    def script(request):
        turn = len(request.prompts) - 1
        return questions[turn] if turn < len(questions) and not request.step else "Done."

    return script


@pytest.mark.parametrize("version", [OLD, NEW])
def test_only_a_filled_form_answers_and_a_repeated_call_adds_nothing(product, model, version):
    model.script = asking(ask_user("Which store?\x1b[2K", "SQLite", "Post\x07gres"), ask_user("Its name?"))
    with closing(Client(product, version, forms=True)) as client:
        run = client.call("start", workflow=product.workflow(ASKS))["run"]
        view, node = client.call("next", run=run), {"run": run, "path": "work"}
        (need,) = view["attention"]
        assert (need["kind"], need["questionNumber"], need["choices"][0]) == ("question", 1, "SQLite")
        assert "Which store?" in need["message"] and "never you" in view["next"]
        first = node | {"question": 1, "text": "the model's guess"}

        for reply in ({"action": "decline"}, {"action": "accept", "content": {}}):
            client.on_form = lambda _, reply=reply: reply
            error = client.refusal("tell", **first)
            assert error["code"] == "not_answered" and f"graphx tell {run} work" in error["message"]
        assert "pass 1 as `question`" in client.refusal("tell", **node, text="a guess")["message"]
        assert client.refusal("tell", **node, question=2)["code"] == "not_waiting"
        forms, person = [], fill(choice="Post\\x07gres", answer="version 17")
        client.on_form = lambda form: forms.append(form) or person(form)
        assert client.call("tell", **first)["told"] == "answer"
        assert client.call("next", run=run)["attention"][0]["questionNumber"] == 2
        assert client.call("tell", **first)["told"] == "repeat"
        person = fill(answer="shop")
        client.call("tell", **node)

        assert client.call("next", run=run)["outcome"] == "success"
        assert client.call("tell", **node)["told"] == "repeat"
    with_choices, without = forms
    assert "Which store?\\x1b[2K" in with_choices["message"]
    assert with_choices["requestedSchema"]["properties"]["answer"]["default"] == "the model's guess"
    assert without["requestedSchema"]["required"] == ["answer"]
    _, one, two = model.requests[-1].prompts
    assert "Post\x07gres\n\nversion 17" in one and "guess" not in one and "shop" in two


@pytest.mark.parametrize("version", [OLD, NEW])
def test_a_reply_to_a_question_that_was_answered_meanwhile_is_refused_not_dropped(product, model, version):
    model.script = asking(ask_user("Which store?"))
    with closing(Client(product, version, forms=True)) as client:
        run = client.call("start", workflow=product.workflow(ASKS))["run"]
        client.call("next", run=run)
        client.on_form = lambda form: product.cli("tell", run, "work", "SQLite") and fill(answer="Redis")(form)

        assert client.refusal("tell", run=run, path="work", question=1)["code"] == "already_decided"

        assert client.call("next", run=run)["outcome"] == "success"
    assert "Redis" not in "".join(model.requests[-1].prompts)


def test_without_forms_the_call_carries_the_answer_and_a_repeat_answers_no_other_question(product, model):
    choices = [f"{number} {'é' * 90}" for number in range(8)]
    model.script = asking(ask_user("Drop it? " * 200, *choices), ask_user("And the backups?"))
    with closing(Client(product)) as client:
        run = client.call("start", workflow=product.workflow(ASKS))["run"]
        view, node = client.call("next", run=run), {"run": run, "path": "work"}
        assert size(view) < 2000 and view["attention"][0]["omitted"] == ["choices"]
        assert choices[-1] in client.call("status", **node, part="message")["text"]
        assert "ask the person, never answer" in client.refusal("tell", **node, question=1)["message"]

        assert client.call("tell", **node, text="yes")["told"] == "answer"
        client.call("next", run=run)

        for repeat in ({}, {"question": 1}):
            view = client.call("tell", **node, text="yes", **repeat)
            assert (view["told"], view["attention"][0]["questionNumber"]) == ("repeat", 2)
        client.call("tell", **node, text="yes", question=2)
        assert client.call("next", run=run)["outcome"] == "success"


def test_guidance_is_heard_once_and_a_pause_holds_the_next_node_until_resume(product, model):
    workflow = product.workflow("""
        nodes:
          work: {type: agent, prompt: Work.}
          after: {type: command, run: [touch, after], needs: [work]}
          done: {type: terminal, outcome: success, needs: [after]}
    """)
    told = []
    model.script = lambda _: wait_for(lambda: told) and "Done."
    with closing(Client(product, forms=True)) as client:
        run = client.call("start", workflow=workflow)["run"]
        wait_for(lambda: model.requests)
        results = [client.call("tell", run=run, path="work", text="Use tabs.")["told"] for _ in range(2)]
        views = [client.call("pause", run=run) for _ in range(2)]
        told.append(True)
        product.wait_for_run(run, "waiting")

        for view in (*views, client.call("next", run=run)):
            assert view["attention"][0]["kind"] == "paused" and "graphx_resume" in view["next"]
        assert results == ["guidance", "repeat"] and not (product.repository / "after").exists()
        client.call("resume", run=run)
        assert client.call("next", run=run)["outcome"] == "success"
    assert "".join(model.requests[-1].prompts).count("Use tabs.") == 1


def test_a_wait_for_a_usage_limit_is_named_with_its_end(product, model):
    model.script = lambda _: usage_limit(time.time() + 3600)
    with closing(Client(product)) as client:
        run = client.call("start", workflow=product.workflow(ASKS))["run"]
        wait_for(lambda: product.sql("SELECT 1 FROM v_attempts WHERE status = 'limited'"))

        view = client.call("next", run=run, waitSeconds=0)

        assert view["waits"]["work"].startswith("waiting until 20") and "limit" in view["waits"]["work"]
        assert "active" not in view and "`waits`" in view["next"]
        client.call("cancel", run=run)
