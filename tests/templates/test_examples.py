"""The ways in which the examples must not succeed, on the real Codex."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agents import leap_year
from tests.support.product import BIN
from tests.support.scripted_model import steps

EXAMPLE = Path(__file__).parents[2] / "examples" / "plan_implement_review"


@pytest.mark.slow
def test_an_issue_is_not_fixed_by_changing_nothing(product, codex, model):
    model.script = lambda request: {"verdict": "fix", "reason": "It is."} if request.schema else "I cannot."
    report = product.json("run", leap_year.WORKFLOW, "-i", "issue=A bug", "-i", 'test_command=["true"]', code=1)
    assert report["nodes"]["no_change"]["status"] == "succeeded"


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        [BIN / "graphx", "run", EXAMPLE / "workflow.yaml", "-i", "task=Add it", "--json"],
        [sys.executable, EXAMPLE / "workflow.py", "Add it"],
    ],
    ids=["yaml", "python"],
)
def test_the_machine_does_not_succeed_on_a_review_of_other_files(product, codex, model, command):
    stray = product.repository / "stray"

    def script(request):
        if request.prompt.startswith("Review"):
            verdict = "revise" if stray.exists() else "approve"
            stray.touch()
            return {"verdict": verdict, "comment": "Looked."}
        return {"steps": "Do it."} if request.schema else steps("touch work")(request)

    model.script = script
    done = subprocess.run(command, cwd=product.repository, env=product.environment, capture_output=True)
    report = json.loads(done.stdout)
    assert (report["outcome"], (report["error"] or {}).get("code")) == (None, "stale_evidence")
