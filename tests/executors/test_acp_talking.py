"""Questions and guidance on the real Claude Code, Gemini CLI and OpenCode. The model is scripted."""

import json
import threading

import pytest

from tests.support.opencode import opencode_environment
from tests.support.product import kill
from tests.support.scripted_model import Call, ScriptedModel, Shell
from tests.support.vendors import VENDORS, vendors_environment
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

# Each program's keys, and what installs it.
PROGRAMS = {
    "claude": "provider: claude",
    "gemini": "provider: gemini",
    "v1": "provider: opencode",
    "v2": "provider: opencode",
    "plain": "provider: acp, command: [claude-agent-acp], options: {mode: default}",
}
FLOW = """
nodes:
  work: {type: agent, KEYS, sideEffect: none, ask: true, prompt: paint it}
  done: {type: terminal, outcome: success, needs: [work], output: {said: "{{ work.text }}"}}
"""


def install(product, model, program):
    home = product.folder / "user"
    is_opencode = program in ("v1", "v2")
    product.environment |= (
        opencode_environment(program, home, model) if is_opencode else vendors_environment(home, model)
    )


def times(request, words):
    return sum(message.text.count(words) for message in request.messages)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_reader_asks_everything_is_killed_and_it_hears_the_answer_and_guidance_once(product, program):
    working, told = threading.Event(), threading.Event()

    def script(request):
        if times(request, "add stripes"):
            return "teal with stripes"
        if times(request, "make it teal"):
            working.set()
            told.wait()
            return "teal"
        question = {"question": "Which colour?", "choices": ["red", "teal"]}
        tool = "ask_user_question" if program == "gemini" else "ask_user"
        return "I asked." if request.step else Call(tool, question, server="graphx-ask")

    with ScriptedModel(script) as model:
        install(product, model, program)
        try:
            waiting = product.run(FLOW.replace("KEYS", PROGRAMS[program]), code=None)
            assert [each["kind"] for each in waiting["attention"]] == ["question"], model.requests[-1].results
            assert "Which colour?" in waiting["attention"][0]["message"]
            kill(*product.processes())
            run = waiting["run"]
            host = product.json("tell", run, "work", "make it teal")["hostPid"]
            assert working.wait(120)
            product.cli("tell", run, "work", "add stripes")
            kill(host)
            follower = product.spawn("resume", run, "--json")
        finally:
            told.set()
        report = json.loads(follower.communicate()[0])

    assert report["output"] == {"said": "teal with stripes"}
    work, last = report["nodes"]["work"], model.requests[-1]
    assert (work["attempts"], work["threadId"]) == (1, waiting["nodes"]["work"]["threadId"])
    assert [times(last, each) for each in ("paint it", "make it teal", "add stripes")] == [1, 1, 1]


def test_guidance_reaches_the_running_turn_of_claude_once_though_its_host_is_killed(product):
    started, go = product.repository / "started", product.repository / "go"

    def script(request):
        if times(request, "add stripes"):
            return "striped"
        return "plain" if request.step else Shell("touch started; until [ -e go ]; do sleep 0.1; done")

    with ScriptedModel(script) as model:
        install(product, model, VENDORS[0])
        run, host = product.detach(FLOW.replace("KEYS, sideEffect: none", "provider: claude"))
        wait_for(started.exists, "the command", 120)
        product.cli("tell", run, "work", "add stripes")
        [inbox] = wait_for(lambda: list(product.home.rglob("inbox")), "the guidance to be posted")
        wait_for(lambda: "stripes" in inbox.read_text(), "the guidance")
        kill(host)
        follower = product.spawn("resume", run, "--json")
        wait_for(lambda: inbox.read_text().count("stripes") == 2, "the next host to post it again")
        go.touch()
        report = json.loads(follower.communicate()[0])

    assert report["output"] == {"said": "striped"}
    assert [times(each, "add stripes") for each in model.requests] == [0, 1]
    assert product.cli("logs", run, "work").stdout.count("[session]") == 1
