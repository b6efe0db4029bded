"""A receipt names the model that the real Codex used, also after a rerun."""

import pytest

from tests.support.scripted_model import TOTAL_TOKENS, Shell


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


@pytest.mark.slow
def test_a_reruns_receipt_has_the_earlier_turns_whose_edits_it_went_on_from(product, codex, model):
    model.script = lambda request: "Done." if request.step else Shell("echo more >> new.txt")
    text = """
    nodes:
      work:
        type: loop
        max: 2
        nodes:
          edit: {type: agent, prompt: Work}
          check: {type: verifier, run: "test -e $OUTSIDE/ok", settles: edit}
      done: {type: terminal, outcome: success, needs: [work]}
    """
    first = product.json("run", product.workflow(text), "--branch", "topic", code=3)["run"]
    (product.outside / "ok").touch()
    said = product.json("receipt", product.json("rerun", first)["run"])["predicate"]
    assert [each["attempts"] for each in said["agents"] if each["keptFrom"] == first] == [2]
    assert said["usage"]["totalTokens"] == TOTAL_TOKENS * len(model.requests)
