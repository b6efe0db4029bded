"""Budgets, costs and silence, through the command line, on the real Codex."""

import json
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.executors.acp_agent import end, say
from tests.mcp.client import Client
from tests.support.codex import CODE_MODE_MODEL
from tests.support.product import kill
from tests.support.scripted_model import TOTAL_TOKENS, Call, Shell, steps
from tests.support.waiting import wait_for

DONE = "done: {type: terminal, outcome: success, needs: [work]}"
# 80 tokens of input, 20 cached and 10 of output, at $1.25, $0.125 and $10 for a million.
GPT_5_REQUEST = 0.0002025
ACP_AGENT = Path(__file__).parents[1] / "executors" / "acp_agent.py"


def workflow(budget, keys=""):
    return f"budget: {{{budget}}}\nnodes:\n  work: {{type: agent, prompt: Work, {keys}}}\n  {DONE}\n"


@pytest.fixture
def release(model):
    event = threading.Event()
    yield event
    event.set()


def stalls_after(count, release):
    """Each turn makes that many requests and then hangs, unless it goes on after an interruption."""

    def script(request):
        if "budget interrupted" not in request.prompt:
            if request.step < count:
                return Shell("echo step >> work.txt")
            release.wait()
        return "done"

    return script


def acp(product, *prompt):
    plan = json.dumps({"session/prompt": prompt})
    argv = [sys.executable, str(ACP_AGENT), str(product.outside / "journal"), plan.replace("}}", "} }")]
    return f"provider: acp, command: {json.dumps(argv)}"


def used(total):
    usage = {"inputTokens": total - 1, "outputTokens": 1, "totalTokens": total}
    return {"update": {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cumulativeUsage": usage}}


@pytest.mark.parametrize(
    ("budget", "more"),
    [
        ("tokens: 200", ("--tokens", 9000)),
        pytest.param("usd: 0.0004", ("--usd", 1), marks=pytest.mark.slow),
        pytest.param("time: 8s", ("--time", "1h"), marks=pytest.mark.slow),
    ],
)
def test_a_budget_interrupts_a_turn_which_goes_on_in_its_thread(product, codex, model, release, budget, more):
    model.script = stalls_after(2, release)
    blocked = product.run(workflow(budget, "model: gpt-5"), code=4)
    (need,) = blocked["attention"]
    assert need["kind"] == "budget" and more[0] in need["commands"][0]
    assert product.sql("SELECT status, tokens FROM v_attempts") == [("waiting", 2 * TOTAL_TOKENS)]
    assert product.attempt_processes() == []

    report = product.json("resume", blocked["run"], *more)
    assert report["nodes"]["work"]["attempts"] == 1 and len({each.thread for each in model.requests}) == 1
    assert (product.repository / "work.txt").read_text() == "step\n" * 2
    assert report["usage"]["estimatedUsd"] == pytest.approx(3 * GPT_5_REQUEST)
    assert product.sql("SELECT model, tokens, is_complete FROM v_costs") == [("gpt-5", 3 * TOTAL_TOKENS, 1)]
    assert "est. $0.00061" in product.cli("status", report["run"]).stdout


@pytest.mark.slow
def test_a_slip_in_the_settings_does_not_harm_a_running_turn(product, codex, model):
    def script(request):
        (product.home / "config.toml").write_text("[prices")
        return "done"

    model.script = script
    assert product.run(workflow("tokens: 9000", "model: gpt-5"))["usage"]["estimatedUsd"]
    (product.home / "config.toml").unlink()


@pytest.mark.slow
def test_turns_in_flight_spend_one_budget_together(product, codex, model, release):
    model.script = lambda request: Shell("true") if not request.step else release.wait() and "done"
    text = """
    budget: {tokens: 200}
    nodes:
      work: {type: map, over: [1, 2], nodes: {read: {type: agent, prompt: Read, sideEffect: none}}}
      done: {type: terminal, outcome: success, needs: [work]}
    """
    run = product.run(text, code=4)["run"]
    assert product.sql("SELECT status FROM v_attempts") == [("waiting",)] * 2
    assert product.json("cancel", run, code=None)["status"] == "cancelled"


@pytest.mark.slow
def test_usage_is_live_and_counted_once_by_a_host_that_returns(product, codex, model, release):
    hostless = threading.Event()

    def script(request):
        if request.step == 1 and len(request.prompts) == 1:
            hostless.wait()
        return stalls_after(3, release)(request)

    model.script = script
    run, host = product.detach(workflow("tokens: 300"))
    wait_for(lambda: product.json("status", run, code=None)["usage"]["totalTokens"] == TOTAL_TOKENS, "usage")
    kill(host)
    hostless.set()
    wait_for(lambda: len(model.requests) == 4, "the turn to pass its budget with no host")
    assert product.json("resume", run, code=4)["usage"]["totalTokens"] == 3 * TOTAL_TOKENS
    assert product.json("resume", run, "--tokens", 999)["usage"]["totalTokens"] == 4 * TOTAL_TOKENS


@pytest.mark.slow
@pytest.mark.parametrize(("keys", "commands"), [("", ()), ("sideEffect: external", ("sleep 0.5",) * 2)])
def test_a_last_or_external_turn_ends_and_the_run_says_that_it_overspent(product, codex, model, keys, commands):
    model.script = steps(*commands)
    report = product.run(workflow("tokens: 50", keys))
    said = f"The budget of 50 tokens was passed: the run has used {(len(commands) + 1) * TOTAL_TOKENS}."
    assert report["budget"]["remarks"] == [said] and said in product.cli("status", report["run"]).stdout


@pytest.mark.slow
def test_sub_agents_tokens_count_once(product, codex, model):
    spawn = Call("spawn_agent", {"task_name": "child", "message": "work"}, namespace="collaboration")

    def script(request):
        if request.thread != model.requests[0].thread:
            return "the child is done"
        if len(request.prompts) > 1:
            return {"ok": True}
        if request.step == 1:
            wait_for(lambda: len({each.thread for each in model.requests}) == 2, "the sub-agent")
        return steps(spawn, "sleep 1", answer="to be repaired")(request)

    model.script = script
    report = product.run(workflow("tokens: 9000", f"model: {CODE_MODE_MODEL}, output: {{ok: boolean}}"))
    assert report["usage"]["totalTokens"] == len(model.requests) * TOTAL_TOKENS


@pytest.mark.slow
def test_a_sub_workflow_has_its_own_budget(product, codex, model, release):
    model.script = stalls_after(1, release)
    inner = "inputs: {most: integer}\n" + workflow('tokens: "{{ inputs.most }}"')
    product.workflow(inner, "inner.yaml")
    text = f"nodes:\n  work: {{type: workflow, uses: ./inner.yaml, with: {{most: 100}}}}\n  {DONE}\n"
    blocked = product.run(text, code=4)
    assert "work has used 110" in blocked["attention"][0]["message"]
    budget = product.json("resume", blocked["run"], "--tokens", 150)["budget"]
    assert budget["tokens"] is None
    assert budget["remarks"] == ["The budget of 150 tokens was passed: work has used 220."]


@pytest.mark.slow
def test_a_model_with_no_price_is_not_free_and_waits_for_one(product, codex, model):
    text = workflow("usd: 1", "model: house-model")
    blocked = product.run(text, code=4)
    assert "No cost is known for house-model" in blocked["attention"][0]["message"]
    assert product.json("resume", blocked["run"], code=4) and model.requests == []
    unknown = product.json("resume", blocked["run"], "--usd", 1)
    assert unknown["usage"]["estimatedUsd"] is None and "house-model" in unknown["budget"]["remarks"][0]
    assert "cost unknown" in product.cli("status", unknown["run"]).stdout

    run = product.run(text, code=4)["run"]
    prices = "[prices]\nhouse-model = {input = 100, cached_input = 10, output = 1000}\n"
    (product.home / "config.toml").write_text(prices)
    assert product.json("resume", run)["usage"]["estimatedUsd"] == pytest.approx(0.0182)


@pytest.mark.slow
def test_an_acp_agent_that_tells_its_usage_is_interrupted(product):
    keys = acp(product, used(500), {"await": "session/cancel"}, end("cancelled"))
    blocked = product.run(workflow("tokens: 100", keys), code=4)
    assert product.sql("SELECT status, tokens FROM v_attempts") == [("waiting", 500)]
    assert blocked["attention"][0]["kind"] == "budget"


@pytest.mark.slow
def test_an_estimate_from_the_size_of_requests_interrupts_and_is_then_corrected(product):
    sizes = [{"update": {"sessionUpdate": "usage_update", "used": each, "size": 999}} for each in (50, 60, 70)]
    result = {"update": {"sessionUpdate": "tool_call_update", "toolCallId": "a", "status": "completed"}}
    told = end("cancelled", usage={"inputTokens": 100, "outputTokens": 5, "totalTokens": 105})
    keys = acp(product, *sizes[:2], result, sizes[2], {"await": "session/cancel"}, told)
    usage = product.run(workflow("tokens: 101", keys), code=4)["usage"]
    assert (usage["totalTokens"], usage["unreportedTurns"]) == (105, 0)


@pytest.mark.slow
def test_an_agent_that_tells_no_usage_is_not_free(product):
    keys = acp(product, say("done"), end())
    text = workflow("usd: 1", f"needs: [first], {keys}") + f"  first: {{type: agent, prompt: One, {keys}}}\n"
    blocked = product.run(text, code=4)
    assert "reports no usage" in blocked["attention"][0]["message"]
    assert product.json("resume", blocked["run"], "--usd", 1)["usage"]["unreportedTurns"] == 2


@pytest.mark.slow
def test_a_silent_turn_is_shown_ended_and_retried_but_a_noisy_command_is_no_silence(
    product, codex, model, release
):
    def script(request):
        if request.thread == model.requests[0].thread:
            release.wait()
        return steps("for i in $(seq 16); do echo $i; sleep 0.5; done")(request)

    model.script = script
    run, _ = product.detach(workflow("", "idleTimeout: 6s, retry: {maxAttempts: 2, on: [idle_timeout]}"))
    wait_for(lambda: "silent for" in product.cli("status", run, code=None).stdout, "the silence to show")
    assert product.json("resume", run)["outcome"] == "success"
    assert product.sql("SELECT error_code FROM v_attempts") == [("idle_timeout",), (None,)]


@pytest.mark.slow
def test_a_command_is_idle_only_when_it_prints_nothing_while_awake(product):
    run, _ = product.detach(f"""
    nodes:
      work:
        type: command
        run: for i in 1 2 3 4 5 6; do echo $i; sleep 0.5; done; touch "$OUTSIDE/quiet"; sleep 60
        idleTimeout: 2s
      {DONE}
    """)
    wait_for((product.outside / "quiet").exists, "the command to fall silent")
    processes = product.processes()
    for each in processes:
        each.suspend()
    time.sleep(2.5)
    for each in processes:
        each.resume()
    woke = time.monotonic()
    product.wait_for_node(run, "work", "failed")
    assert time.monotonic() - woke > 0.5
    assert product.sql("SELECT error_code FROM v_attempts") == [("idle_timeout",)]


@pytest.mark.slow
@pytest.mark.parametrize("usd", ["0", "-1", "nan", "inf"])
def test_resume_refuses_dollars_out_of_range(product, usd):
    assert "`usd` is out of range" in product.cli("resume", "1234", "--usd", usd, code=2).stderr


@pytest.mark.slow
def test_a_review_that_looks_again_is_interrupted_and_starts_afresh(product, codex, model, release):
    def script(request):
        if len(model.requests) == 3:
            release.wait()
        return Shell("true") if len(model.requests) == 2 else {"ok": True}

    model.script = script
    text = """
    budget: {tokens: 200}
    nodes:
      review: {type: agent, prompt: Review, sideEffect: none, output: {ok: boolean}}
      good: {type: gate, condition: review.ok}
      ask: {type: approval, needs: [good], expires: false}
      done: {type: terminal, outcome: success, needs: [ask]}
    """
    run = product.run(text, code=4)["run"]
    (product.repository / "later.txt").write_text("an outside change")
    product.cli("approve", run, "ask", code=None)
    assert [each["kind"] for each in product.json("resume", run, code=4)["attention"]] == ["budget"]
    release.set()
    assert product.json("resume", run, "--tokens", 9000)["outcome"] == "success"
    assert product.sql("SELECT status FROM v_attempts") == [("succeeded",), ("lost",), ("succeeded",)]


@pytest.mark.slow
def test_more_dollars_over_mcp(product, codex, model, release):
    model.script = stalls_after(1, release)
    run = product.run(workflow("usd: 0.0001", "model: gpt-5"), code=4)["run"]
    with closing(Client(product)) as client:
        for bad in (0, -1, 1e12, True, "$5"):
            assert "usd" in json.dumps(client.refusal("resume", run=run, usd=bad))
        client.call("resume", run=run, usd=1)
        product.wait_for_run(run, "succeeded")
        assert client.call("next", run=run)["cost"].startswith("est. $0.0004")
