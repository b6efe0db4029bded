"""Dollars outside the command line: an `llm` node's cost, a new total, and the receipt."""

import pytest
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

import graphx

TWO_CALLS = """
budget: {usd: 0.1}
nodes:
  one: {type: llm, model: house, prompt: One}
  two: {type: llm, model: house, prompt: Two, needs: [one]}
  done: {type: terminal, outcome: success, needs: [two]}
"""


def answer(*_):
    return ModelResponse([TextPart("ok")], usage=RequestUsage(input_tokens=1000, output_tokens=100))


@pytest.mark.slow
def test_llm_nodes_spend_dollars_until_the_library_gives_more_and_the_receipt_says_so(product):
    product.home.mkdir(0o700, exist_ok=True)
    (product.home / "config.toml").write_text("[prices]\nhouse = {input = 100, output = 1000}\n")
    options = {"home": product.home, "models": {"house": FunctionModel(answer)}}
    workflow = graphx.load(product.workflow(TWO_CALLS))
    blocked = graphx.run(workflow, directory=product.repository, **options)
    assert (blocked.attention[0].kind, blocked.usage.estimated_usd) == ("budget", pytest.approx(0.2))
    for bad in (0, -1, float("nan"), float("inf"), True, "5"):
        with pytest.raises(graphx.GraphXError, match="`usd` is out of range"):
            graphx.resume(blocked, workflow, usd=bad, **options)
    report = graphx.resume(blocked, workflow, usd=1, **options)
    assert (report.outcome, report.usage.estimated_usd) == ("success", pytest.approx(0.4))
    assert "est. $0.40" in product.cli("receipt", report.run).stdout
