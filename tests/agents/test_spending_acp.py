"""Budgets and costs on the real Claude Code, Gemini CLI and OpenCode."""

import threading

import pytest

from tests.support.opencode import VERSIONS, opencode_environment
from tests.support.scripted_model import TOTAL_TOKENS, Shell
from tests.support.vendors import VENDORS, vendors_environment


@pytest.mark.slow
@pytest.mark.parametrize("program", [*VENDORS, *VERSIONS])
def test_a_budget_interrupts_a_turn_which_goes_on_in_its_session(product, model, program):
    home, release, answered = product.folder / "user", threading.Event(), []
    if program in VENDORS:
        product.environment |= vendors_environment(home, model)
        keys = f"provider: {program}"
    else:
        product.environment |= opencode_environment(program, home, model)
        product.home.mkdir(exist_ok=True)
        (product.home / "config.toml").write_text("[prices]\nplain = {input = 1, output = 2}\n")
        keys = "provider: opencode"

    def script(request):
        goes_on = any("budget interrupted" in each for each in request.prompts)
        if not goes_on and answered:
            release.wait()
            return "too late"
        answered.append(request)
        return "done" if goes_on else Shell("echo step >> work.txt")

    model.script = script
    text = f"""
    budget: {{tokens: 100}}
    nodes:
      work: {{type: agent, prompt: Work, {keys}}}
      done: {{type: terminal, outcome: success, needs: [work]}}
    """
    try:
        blocked = product.run(text, code=4)
    finally:
        release.set()
    assert blocked["attention"][0]["kind"] == "budget"
    report = product.json("resume", blocked["run"], "--tokens", 9000)
    assert report["nodes"]["work"]["attempts"] == 1 and len(answered[-1].prompts) > 1
    assert report["usage"]["totalTokens"] == len(answered) * TOTAL_TOKENS
    assert report["usage"]["estimatedUsd"] > 0
