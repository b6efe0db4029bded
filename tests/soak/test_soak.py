"""A small slice of `make soak`, and proof that its judge can fail."""

from functools import partial
from typing import NamedTuple
from unittest import mock

import pytest

from graphx.adapters.host.commands import pool
from graphx.adapters.host.publishing.remotes import GitRemote
from graphx.protocol.execution import Exited, Lost, Returned
from tests.soak import ledger
from tests.soak.campaign import Campaign
from tests.soak.killer import AFTER, BEFORE, LATER, Blow
from tests.soak.merging import CHECK, CLOSING_STAGES, PULL, STAGES
from tests.soak.trial import Plan, run_trial

SLICE = ("rivals", "codex", "mcp", "worktrees", "cancel", "controller", "functions")
MIDWAY = Blow(0, LATER, everything=True, midway=True)
_COMMANDS, _PUBLISHING = "graphx.adapters.host.commands", "graphx.adapters.host.publishing"
# A supervisor that takes the end of the command for the end of all its processes.
_CARELESS = pool.PROGRAM.replace(
    "supervisor.main()",
    "reap = supervisor._Turn._reap; "
    "supervisor._Turn._reap = lambda turn, child: reap(turn, child) or bool(turn._ending); supervisor.main()",
)


def _give_up(command):
    command._known_ending = Lost("nobody looked")
    return "ended"


def _always_pass(command, status):
    return Exited(0, command._journal.value())


async def _ask_twice(*arguments, **keys):
    from pydantic_ai.direct import model_request

    await model_request(*arguments, **keys)
    return await model_request(*arguments, **keys)


def _open_blindly(step):
    return Returned({"url": step._github.create("", f"{step._job.files}.printed").output.strip()})


def _send_in_two_pushes(remote, commit, send=GitRemote.send_note):
    send(remote, commit)
    again = remote._git("commit-tree", "-p", commit, "-m", "Again", f"{commit}^{{tree}}")
    remote.push_without_hooks(again, "refs/heads/topic")


class Sabotage(NamedTuple):
    """What is broken in the product, what takes its place, and what the judge must then find."""

    target: str
    replacement: object
    faults: set
    first: Blow | None = None
    scenario: str = "settlement"


SABOTAGE = {
    "replay": Sabotage("graphx.core.engine.verdicts._ambiguity", lambda *_: None, {ledger.REPEATED}, MIDWAY),
    "no quiescence": Sabotage(f"{_COMMANDS}.pool.PROGRAM", _CARELESS, {ledger.OVERLAP, ledger.LEFTOVER}),
    "wrong value": Sabotage(f"{_COMMANDS}.journal.Journal.value", lambda _: '{"token": ""}', {ledger.LOST}),
    "no collecting": Sabotage(
        f"{_COMMANDS}.executor._Command.probe", _give_up, {ledger.NEEDLESS}, Blow(3, AFTER)
    ),
    "asking twice": Sabotage(
        "graphx.adapters.host.llm.exchange.model_request", _ask_twice, {ledger.REPEATED}, scenario="llm"
    ),
    "landing on red": Sabotage(
        f"{_COMMANDS}.executor._Command._ending",
        _always_pass,
        {ledger.UNCHECKED, ledger.DOUBLED, ledger.BROKEN},
        scenario="refused-merge",
    ),
    "no looking": Sabotage(
        f"{_PUBLISHING}.steps.PullRequestExecution._act",
        _open_blindly,
        {ledger.REPUBLISHED},
        Blow(2, PULL),
        "bare-pull-request",
    ),
    "pushing again": Sabotage(
        f"{_PUBLISHING}.remotes.GitRemote.send_note",
        _send_in_two_pushes,
        {ledger.REPUBLISHED, ledger.LOST},
        scenario="bare-pull-request",
    ),
    "saving the index": Sabotage(
        f"{_PUBLISHING}.programs._UNATTENDED", {}, {ledger.DISTURBED}, scenario="bare-pull-request"
    ),
    "no tidying": Sabotage(
        "graphx.adapters.host.workspace.snapshots.GitWorkspaces.remove_staging",
        lambda *_: None,
        {ledger.LITTER},
        scenario="refused-merge",
    ),
}


def _sabotaged_trial(name, plan, model):
    with mock.patch(*SABOTAGE[name][:2]), mock.patch("tests.soak.trial._LAST_BREATH", 0.1):
        return run_trial(plan, model, keep=False)


@pytest.fixture(scope="module")
def campaign():
    with Campaign(workers=1) as campaign:
        yield campaign


def _failures(campaign, plans):
    outcomes = [future.result() for future in [campaign.submit(plan) for plan in plans]]
    return [each for each in outcomes if each.faults or not each.kills]


def test_a_few_kills_repeat_nothing_and_lose_nothing(campaign):
    firsts = [Blow(3, BEFORE), MIDWAY, Blow(4, AFTER)]
    plans = [
        Plan(name, f"slice {name}", kills=3, first=firsts[number % 3]) for number, name in enumerate(SLICE)
    ]
    assert _failures(campaign, plans) == []


@pytest.mark.slow
def test_kills_of_llm_and_acp_nodes_repeat_nothing_and_lose_nothing(campaign):
    firsts = (Blow(4, BEFORE), MIDWAY)
    plans = [Plan(name, f"slice {name}", kills=3, first=first) for name in ("llm", "acp") for first in firsts]
    assert _failures(campaign, plans) == []


@pytest.mark.slow
@pytest.mark.parametrize("stage", STAGES)
def test_a_merge_that_is_killed_at_a_stage_lands_once(campaign, stage):
    plans = [Plan("merge", stage, kills=1, first=Blow(1, stage, everything)) for everything in (False, True)]
    assert _failures(campaign, plans) == []


@pytest.mark.slow
@pytest.mark.parametrize("stage", CLOSING_STAGES)
def test_a_run_that_is_killed_on_its_way_to_a_pull_request_opens_one(campaign, stage):
    blows = (Blow(1, stage), Blow(1 + (stage != CHECK), stage, everything=True))
    assert _failures(campaign, [Plan("pull-request", stage, kills=1, first=blow) for blow in blows]) == []


@pytest.mark.parametrize("name", SABOTAGE)
@pytest.mark.slow
def test_the_judge_catches_a_broken_rule(campaign, name):
    *_, expected, first, scenario = SABOTAGE[name]
    plan = Plan(scenario, name, kills=1 if first else 0, first=first)
    outcome = campaign.submit(plan, partial(_sabotaged_trial, name)).result()
    assert {kind for kind, _ in outcome.faults} == expected
