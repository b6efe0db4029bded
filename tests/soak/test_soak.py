"""A small slice of `make soak`, and proof that its judge can fail."""

from functools import partial
from unittest import mock

import pytest

from graphx.adapters.host.commands import pool
from graphx.protocol.execution import Lost
from tests.soak import ledger
from tests.soak.campaign import Campaign
from tests.soak.killer import AFTER, BEFORE, LATER, Blow
from tests.soak.trial import Plan, run_trial

SLICE = ("rivals", "codex", "mcp", "worktrees", "cancel", "controller", "functions", "llm", "acp")
MIDWAY = Blow(0, LATER, everything=True, midway=True)
_COMMANDS = "graphx.adapters.host.commands"
# A supervisor that takes the end of the command for the end of all its processes.
_CARELESS = pool.PROGRAM.replace(
    "supervisor.main()",
    "reap = supervisor._Turn._reap; "
    "supervisor._Turn._reap = lambda turn, child: reap(turn, child) or bool(turn._ending); supervisor.main()",
)


def _give_up(command):
    command._known_ending = Lost("nobody looked")
    return "ended"


# What is broken in the product, what takes its place, the first kill, and what the judge must then find.
SABOTAGE = {
    "replay": ("graphx.core.engine.verdicts._doubt", lambda *_: None, MIDWAY, {ledger.REPEATED}),
    "no quiescence": (f"{_COMMANDS}.pool.PROGRAM", _CARELESS, None, {ledger.OVERLAP, ledger.LEFTOVER}),
    "wrong value": (f"{_COMMANDS}.journal.Journal.value", lambda _: '{"token": ""}', None, {ledger.LOST}),
    "no collecting": (f"{_COMMANDS}.executor._Command.probe", _give_up, Blow(3, AFTER), {ledger.NEEDLESS}),
}


def _sabotaged_trial(name, plan, model):
    with mock.patch(*SABOTAGE[name][:2]), mock.patch("tests.soak.trial._LAST_BREATH", 0.1):
        return run_trial(plan, model, keep=False)


@pytest.fixture(scope="module")
def campaign():
    with Campaign(workers=1) as campaign:
        yield campaign


def test_a_few_kills_repeat_nothing_and_lose_nothing(campaign):
    firsts = [Blow(3, BEFORE), MIDWAY, Blow(4, AFTER)]
    plans = [
        Plan(name, f"slice {name}", kills=3, first=firsts[number % 3]) for number, name in enumerate(SLICE)
    ]
    outcomes = [future.result() for future in [campaign.submit(plan) for plan in plans]]
    assert [each for each in outcomes if each.faults or not each.kills] == []


@pytest.mark.parametrize("name", SABOTAGE)
@pytest.mark.slow
def test_the_judge_catches_a_broken_rule(campaign, name):
    *_, first, expected = SABOTAGE[name]
    plan = Plan("settlement", name, kills=1 if first else 0, first=first)
    outcome = campaign.submit(plan, partial(_sabotaged_trial, name)).result()
    assert {kind for kind, _ in outcome.faults} == expected
