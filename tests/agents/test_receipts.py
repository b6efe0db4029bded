"""A receipt names the model that the real Codex used, also after a rerun."""

from tests.support.scripted_model import TOTAL_TOKENS


def test_a_receipt_has_the_default_model_and_the_tokens_of_a_kept_agent(product, codex, model):
    model.script = lambda request: "Done."
    text = """
    nodes:
      work: {type: agent, prompt: Work in private}
      late: {type: command, run: "! mkdir $OUTSIDE/once", needs: [work]}
      done: {type: terminal, outcome: success, needs: [late]}
    """
    first = product.run(text, code=3)["run"]
    statement = product.json("receipt", product.json("rerun", first)["run"])
    (agent,) = statement["predicate"]["agents"]
    assert (agent["provider"], agent["model"]) == ("codex", model.requests[0].body["model"])
    assert (agent["modelReported"], agent["keptFrom"]) == (True, first)
    assert statement["predicate"]["usage"]["totalTokens"] == TOTAL_TOKENS and "private" not in str(statement)
