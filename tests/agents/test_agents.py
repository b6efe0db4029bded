"""Agent nodes, through the command line, on the real Codex."""

import time

from tests.support.product import kill
from tests.support.scripted_model import TOTAL_TOKENS, Shell, rate_limit, usage_limit
from tests.support.waiting import wait_for

LIMITED = "SELECT 1 FROM v_attempts WHERE status = 'limited'"
HOSTILE = 'it\'s "$(touch pwned)" `id`\n{{ inputs.x }} {% raw %} \\n é'


def test_an_agents_text_and_lists_reach_commands_and_prompts_unchanged(product, codex, model):
    model.script = lambda request: {"note": HOSTILE, "names": ["a b", "it's"]} if request.schema else "Read."
    report = product.run("""
    nodes:
      first: {type: agent, prompt: Speak, output: {note: string, names: {type: array, items: {type: string}}}}
      argv: {type: command, run: [printf, "%s|", "{{ first.note }}", "{{ first.names }}"]}
      script:
        type: command
        run: printf %s "$NOTE"; cat
        env: {NOTE: "{{ first.note }}"}
        stdin: "{{ first.note }}"
      second: {type: agent, prompt: "{{ first.note }} and {{ first.names }}"}
      done: {type: terminal, outcome: success, needs: [argv, script, second]}
    """)
    assert report["nodes"]["argv"]["value"]["stdout"] == f"{HOSTILE}|a b|it's|"
    assert report["nodes"]["script"]["value"]["stdout"] == HOSTILE * 2
    assert model.requests[-1].prompt == f"""{HOSTILE} and ["a b", "it's"]"""
    assert not (product.repository / "pwned").exists()


def test_a_usage_limit_is_waited_out_in_one_thread_and_attempt_even_if_the_host_dies(product, codex, model):
    resets, asked = [], []

    def script(request):
        asked.append(time.time())
        if len(asked) == 2:
            resets.append(int(time.time()) + 2)
            return usage_limit(resets[-1])
        return Shell("echo once >> ledger") if len(asked) == 1 else "Done."

    model.script = script
    run, host = product.detach("""
    nodes:
      work: {type: agent, prompt: Work}
      done: {type: terminal, outcome: success, needs: [work]}
    """)
    wait_for(lambda: product.sql(LIMITED))
    kill(host)
    assert product.sql("SELECT count(*) FROM v_leases WHERE mode = 'write'") == [(1,)]
    work = product.json("resume", run)["nodes"]["work"]
    assert (work["attempts"], work["value"]) == (1, {"text": "Done."})
    assert {request.thread for request in model.requests} == {work["threadId"]}
    assert asked[2] >= resets[0]
    assert (product.repository / "ledger").read_text() == "once\n"


def test_a_reviewer_that_hits_a_rate_limit_has_given_no_verdict(product, codex, model):
    model.script = lambda request: rate_limit(3600) if request.schema else "Done."
    run = product.json("run", "review", "-i", "task=Add it", "--detach")["run"]
    wait_for(lambda: product.sql(LIMITED))
    report = product.json("status", run)
    review = report["nodes"]["work[1]/review"]
    assert (report["outcome"], review["passed"], review["error"], review["attempts"]) == (None, None, None, 1)
    assert "limit" in review["reason"] and "work[2]/implement" not in report["nodes"]


def test_named_agents_set_the_model_and_continue_from_forks_the_last_round(product, codex, model):
    model.script = lambda request: f"Answer to {request.prompt}"
    report = product.run("""
    agents:
      default: {effort: low}
      critic: {model: critic-model, sideEffect: none}
    nodes:
      fix:
        type: loop
        max: 2
        until: round == 2
        nodes:
          implement: {type: agent, prompt: "round {{ round }}", continueFrom: previous.implement}
      judge: {type: agent, agent: critic, effort: high, prompt: judge, needs: [fix]}
      done: {type: terminal, outcome: success, needs: [judge]}
    """)
    first, second, judge = model.requests
    assert [each.prompts for each in model.requests] == [["round 1"], ["round 1", "round 2"], ["judge"]]
    assert first.thread != second.thread == report["nodes"]["fix[2]/implement"]["threadId"]
    assert (second.body["model"], second.body["reasoning"]["effort"]) == ("gpt-5.5", "low")
    assert (judge.body["model"], judge.body["reasoning"]["effort"]) == ("critic-model", "high")
    assert report["usage"]["totalTokens"] == 3 * TOTAL_TOKENS


def test_a_spent_token_budget_blocks_until_resume_raises_it(product, codex, model):
    workflow = """
    budget: {tokens: 100}
    nodes:
      one: {type: agent, prompt: One}
      two: {type: agent, prompt: Two, needs: [one]}
      done: {type: terminal, outcome: success, needs: [two]}
    """
    blocked = product.run(workflow, code=4)
    assert (blocked["status"], blocked["attention"][0]["kind"]) == ("blocked", "budget")
    assert product.json("resume", blocked["run"], code=4)["status"] == "blocked" and len(model.requests) == 1
    assert product.json("resume", blocked["run"], "--tokens", 1000)["outcome"] == "success"
    assert [request.prompt for request in model.requests] == ["One", "Two"]
