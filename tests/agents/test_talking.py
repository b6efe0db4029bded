"""Questions and guidance in whole runs, through the command line, on the real Codex."""

import threading
from pathlib import Path

import pytest

from tests.secrets.conftest import TOKEN, left_behind
from tests.support.codex import CodexHome
from tests.support.product import kill
from tests.support.scripted_model import ask_user, steps
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

WORK = """
nodes:
  work: {type: agent, prompt: Paint, ask: true, output: {colour: string}, timeout: 2m}
  done: {type: terminal, outcome: success, needs: [work]}
"""


@pytest.fixture(params=["calls", "code mode"])
def codex(request, product, model):
    with CodexHome(product.folder / "user", model, code_mode=request.param == "code mode") as codex:
        product.environment |= codex.environment
        yield codex


def test_a_thread_that_may_ask_is_whole_after_its_private_server_was_stopped(product, codex, model):
    model.script = steps("echo red >> wall", answer={"colour": "red"})
    thread = product.run(WORK)["nodes"]["work"]["threadId"]
    assert not codex.private_servers()
    (turn,) = codex.client().read(thread)["turns"]
    assert turn["status"] == "completed" and "red" in turn["items"][-1]["text"]


def test_an_agent_asks_every_process_is_killed_and_the_answer_goes_on_in_its_thread(product, codex, model):
    host_is_dead = threading.Event()

    def script(request):
        if len(request.prompts) > 1:
            colour = request.prompt.split()[-1]
            return steps(f"echo {colour} >> wall", answer={"colour": colour})(request)
        if request.step == 1:
            host_is_dead.wait(60)
        return steps("echo primer >> wall", ask_user("Which colour?", "red", "blue"), answer="No idea.")(
            request
        )

    model.script = script
    run, host = product.detach(WORK)
    wait_for(lambda: len(model.requests) == 2)
    kill(host)
    host_is_dead.set()
    wait_for(lambda: any("task_complete" in each.read_text() for each in codex.codex_home.rglob("rollout-*")))
    kill(*codex.processes())

    [need] = product.json("resume", run, code=None)["attention"]
    assert (need["kind"], need["question"]) == (
        "question",
        {"text": "Which colour?", "choices": ["red", "blue"]},
    )
    wait_for(lambda: not codex.processes(), "the end of every process")
    product.cli("tell", run, "work", "blue", code=None)
    work = product.json("resume", run)["nodes"]["work"]
    assert (work["attempts"], work["value"]) == (1, {"colour": "blue"})
    assert {request.thread for request in model.requests} == {work["threadId"]}
    assert len(model.requests[-1].prompts) == 2
    assert (product.repository / "wall").read_text() == "primer\nblue\n"


def test_guidance_reaches_a_running_turn_once_though_the_host_dies(product, codex, model):
    release = threading.Event()
    model.script = lambda request: release.wait(60) and {"colour": request.prompt.split()[-1]}
    run, host = product.detach(WORK)
    wait_for(lambda: model.requests)
    inbox = Path(product.home, "runs", run, "1.1", "inbox")
    product.cli("tell", run, "work", "Make it green")
    wait_for(lambda: inbox.exists() and "steer 1" in inbox.read_text())
    # The first has been accepted once the second is noted.
    product.cli("tell", run, "work", "No, teal")
    wait_for(lambda: "steer 2" in inbox.read_text())
    kill(host)
    product.cli("resume", run, "--detach")
    release.set()
    product.wait_for_run(run, "succeeded")
    work = product.json("status", run)["nodes"]["work"]
    assert (work["attempts"], work["value"]) == (1, {"colour": "teal"})
    assert [each.split()[-1] for each in model.requests[-1].prompts] == ["Paint", "green", "teal"]


def test_a_secret_in_a_question_or_an_answer_is_not_stored_or_shown(product, codex, model):
    product.environment["TOKEN"] = TOKEN
    first = steps(ask_user(f"Is {TOKEN} right?", TOKEN), answer={"colour": ""})
    model.script = lambda request: {"colour": "red"} if request.prompts[1:] else first(request)
    report = product.run(f"secrets: [TOKEN]{WORK}", code=None)
    assert report["attention"][0]["question"] == {"text": "Is *** right?", "choices": ["***"]}
    assert TOKEN not in left_behind(product) + str(report)
    product.cli("tell", report["run"], "work", f"Yes, {TOKEN}", code=None)
    assert product.json("resume", report["run"])["outcome"] == "success"
    assert TOKEN not in left_behind(product)
    assert model.requests[-1].prompt.endswith("Yes, ***")
