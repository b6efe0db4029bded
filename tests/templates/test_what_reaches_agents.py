"""Whose work a change is, and what later threads hear of earlier ones."""

from pathlib import Path

import pytest

from graphx.adapters.files.workflows import TEMPLATES
from graphx.protocol.branches import BranchRequest
from graphx.protocol.decisions import Cancel, Tell
from graphx.protocol.requests import Rerun
from tests.support.scripted_model import HttpError, ask_user, steps

pytestmark = pytest.mark.slow

APPROVED = {"findings": [], "summary": "Fine.", "approved": True}
ASKER = "work[1]/implement"


def test_a_persons_edit_during_a_wait_is_not_the_work(local, template, model):
    asks = steps(ask_user("Which?"))
    model.script = lambda it: APPROVED if it.schema else "No." if "this one" in it.prompt else asks(it)
    run = template("review", task="Build it")["run"]
    (local.repository / "notes.txt").write_text("mine\n")

    report = local.decide(run, Tell(ASKER, "this one"))

    assert (report["outcome"], report["output"].get("reason")) == ("failure", "The agent changed nothing.")
    assert "notes.txt" not in model.requests[-1].prompt


def test_a_rerun_hears_of_the_edit_and_the_words_and_so_does_each_round(local, template, model):
    model.script = steps("echo a > half.txt", ask_user("Which?"))
    run = template("review", task="Build it")["run"]
    local.decide(run, Tell(ASKER, "this {{ one }}"))
    local.decide(run, Cancel())
    model.requests.clear()
    verdicts = iter([False, False, True])
    model.script = lambda it: APPROVED | {"approved": next(verdicts)} if it.schema else "Done."

    again = local.client.rerun(Rerun(run))
    local.client.follow(again)

    prompts = [each.prompt for each in model.requests]
    assert ["left changes in half.txt" in each for each in prompts] == [True] + [False] * 5
    # Counted over each request's whole thread, which a later round continues.
    assert ["".join(each.prompts).count("this {{ one }}") for each in model.requests] == [1] * 6


def test_on_a_branch_it_is_reviewed_but_is_still_not_the_work(local, template, model):
    asks = steps(ask_user("Which?"))
    model.script = lambda it: APPROVED if it.schema else "No." if "this one" in it.prompt else asks(it)
    run = local.start(
        (TEMPLATES / "review.yaml").read_text(), {"task": "Build it"}, branch=BranchRequest("work")
    )
    local.client.follow(run)
    ((worktree,),) = local.product.sql("SELECT workspace FROM attempts WHERE status = 'waiting'")
    Path(worktree, "notes.txt").write_text("mine\n")

    report = local.decide(run, Tell(ASKER, "this one"))

    assert report["output"].get("reason") == "The agent changed nothing."
    assert "break nothing:\n- notes.txt" in model.requests[-1].prompt


@pytest.mark.parametrize("restore", [False, True])
def test_a_retry_hears_of_an_edit_that_was_not_restored(local, template, model, restore):
    edits = steps("echo a > half.txt")
    model.script = lambda it: (
        edits(it) if len(model.requests) == 1 else HttpError(400, "no") if it.step else {"said": 1}
    )
    report = local.run(f"""
        nodes:
          work: {{type: agent, prompt: Go, output: {{said: integer}},
            retry: {{maxAttempts: 2, restore: {restore}}}}}
          done: {{type: terminal, outcome: success, needs: [work], output: {{sum: "{{{{ work.said + 1 }}}}"}}}}
    """)

    assert (report["output"], model.requests[0].prompt) == ({"sum": 2}, "Go")
    assert ("left changes in half.txt" in model.requests[-1].prompt) != restore
