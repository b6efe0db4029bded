"""A loop whose earlier rounds leave the host's memory behaves as one that keeps them."""

import pytest

from graphx.core.engine import forgetting
from graphx.core.engine.changes import Records

HELD = 5

COUNTING = """
nodes:
  spin:
    type: loop
    max: 60
    nodes:
      inner: {type: map, over: [1, 2], nodes: {h: {type: gate, condition: true}}}
      g: {type: gate, condition: round == 50 and (previous.inner.passed | d(false)), needs: [inner]}
  done: {type: terminal, outcome: success, needs: [spin], output: {rounds: "{{ spin.rounds }}"}}
"""
# Only the first round has a check, and a later one breaks what it checked.
CHECKED_EARLY = """
nodes:
  spin:
    type: loop
    max: 30
    until: tick.passed and (check.passed | d(true))
    nodes:
      make: {type: command, when: round == 1, run: touch good}
      check: {type: verifier, when: round == 1, run: test -e good, after: [make]}
      spoil: {type: command, when: round == 20, run: rm good}
      tick: {type: gate, condition: round == 30}
  done: {type: terminal, outcome: success, needs: [spin]}
"""
IDLE = """
nodes:
  spin: {type: loop, max: 100, patience: 23, nodes: {g: {type: gate, condition: false}}}
  done: {type: terminal, outcome: success, needs: [spin]}
"""


@pytest.fixture
def held(monkeypatch):
    """How many instances were in memory at each commit."""
    counts, take_changes = [], Records.take_changes
    monkeypatch.setattr(forgetting, "HELD_ROUNDS", HELD)
    monkeypatch.setattr(
        Records, "take_changes", lambda self: counts.append(len(self.instances)) or take_changes(self)
    )
    return counts


def test_only_the_latest_rounds_are_held_and_all_are_stored(local, held):
    report = local.run(COUNTING)
    assert report["output"] == {"rounds": 50}
    assert len(report["nodes"]) == 2 + 50 * 4
    assert max(held) <= 2 + HELD * 4


@pytest.mark.parametrize("text", [COUNTING, CHECKED_EARLY, IDLE], ids=["counting", "checked", "idle"])
def test_the_run_goes_as_if_nothing_were_forgotten(local, held, monkeypatch, text):
    def course():
        report = local.run(text)
        nodes = {path: (it["status"], it["passed"], it["attempts"]) for path, it in report["nodes"].items()}
        return report["status"], report["output"], nodes, len(report["checks"])

    forgetful, fewest = course(), max(held[:-3])
    monkeypatch.setattr(forgetting, "HELD_ROUNDS", 1000)
    assert course() == forgetful and fewest < max(held)
