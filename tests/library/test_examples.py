"""The example machine on the real Codex, with a scripted model."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.codex import CodexHome
from tests.support.product import BIN, kill
from tests.support.scripted_model import ScriptedModel, Shell

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "plan_implement_review"
REVIEWS = [("revise", "add a test"), ("replan", "wrong file"), ("approve", "good")]


class Team:
    """Sends the work back to each step once. The second implementation waits until it is let go."""

    def __init__(self):
        self.turns, self.reached, self.go = [], threading.Event(), threading.Event()

    def __call__(self, request):
        role = request.prompt.split()[0]
        if request.step == 0:
            self.turns.append(role)
        number = self.turns.count(role)
        if role == "Plan":
            return {"steps": f"plan {number}"}
        if role == "Review":
            return dict(zip(("verdict", "comment"), REVIEWS[number - 1], strict=True))
        if request.step == 0 and number == 2:
            self.reached.set()
            self.go.wait(60)
            return Shell("echo once >> work.txt")
        return "done"


@pytest.mark.parametrize(
    ("start", "resume"),
    [
        (
            [BIN / "graphx", "run", EXAMPLE / "workflow.yaml", "-i", "task=Add it"],
            [BIN / "graphx", "resume", "--json"],
        ),
        (
            [sys.executable, EXAMPLE / "workflow.py", "Add it"],
            [sys.executable, EXAMPLE / "workflow.py", "--resume"],
        ),
    ],
    ids=["yaml", "python"],
)
@pytest.mark.slow
def test_the_machine_routes_back_to_both_steps_and_survives_a_kill(product, start, resume):
    team = Team()
    with ScriptedModel(team) as model, CodexHome(product.folder / "user", model) as codex:
        options = {"env": product.environment | codex.environment, "stdin": subprocess.DEVNULL}
        host = subprocess.Popen(start, stdout=subprocess.DEVNULL, **options)
        assert team.reached.wait(60)
        kill(host.pid)
        host.wait()
        team.go.set()
        [(run,)] = product.sql("SELECT run FROM v_runs")
        report = json.loads(subprocess.check_output([*resume, run], **options))

    feedback = [comment for _, comment in REVIEWS]
    state = {"task": "Add it", "plan": "plan 2", "verdict": "approve", "feedback": feedback, "reviews": 3}
    assert (report["outcome"], report["output"]) == ("success", state)
    assert team.turns == ["Plan", "Implement", "Review", "Implement", "Review", "Plan", "Implement", "Review"]
    assert (product.repository / "work.txt").read_text() == "once\n"
    replanning = next(each.prompt for each in reversed(model.requests) if each.prompt.startswith("Plan"))
    assert "plan 1" in replanning and '["add a test","wrong file"]' in replanning.replace('", "', '","')
