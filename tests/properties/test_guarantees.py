"""The guarantees hold in random runs, and the checks notice when a rule is broken."""

import os
import shutil
from collections import Counter

import pytest

from graphx.core.engine import admission, decisions, guards, leases, lifecycle, verdicts
from tests.properties.simulation import Simulation

SEEDS = int(os.environ.get("PROPERTY_SEEDS", "60"))

# These once found a fault.
KNOWN = (23, 83, 1169, 2877, 3041, 4063)


def play(tmp_path, empty_store, seed):
    home = tmp_path / str(seed)
    home.mkdir()
    shutil.copy(empty_store, home)
    try:
        return Simulation(home, seed).play()
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise
    finally:
        shutil.rmtree(home)


@pytest.mark.timeout(3600)
def test_the_guarantees_hold_after_every_step(tmp_path, empty_store):
    endings = Counter(
        status for seed in {*range(SEEDS), *KNOWN} for status in play(tmp_path, empty_store, seed)
    )
    assert endings.keys() == {"succeeded", "failed", "cancelled"}


BREAKS = {
    "take no lease": (admission, "claims_of", lambda engine, instance: [], "G5"),
    "let a dead host's mutation lease expire": (
        leases.LeaseTable,
        "_is_forfeit",
        lambda self, row: row.run != self.run,
        "G5|lease",
    ),
    "replay lost mutations": (verdicts, "_ambiguity", lambda *arguments: None, "G6"),
    "trust old verdicts": (guards, "_verifiers_hold", lambda *arguments: True, "G8"),
    "release before settling": (
        lifecycle,
        "_release_settled",
        lambda engine, ended: engine.release(ended),
        "settlement",
    ),
    "let anyone bind": (decisions, "_bind", lambda engine, bind: False, "G4"),
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_broken_rule_is_caught(tmp_path, empty_store, monkeypatch, name):
    *patch, complaint = BREAKS[name]
    monkeypatch.setattr(*patch)
    with pytest.raises(Exception, match=complaint):
        for seed in range(60):
            play(tmp_path, empty_store, seed)
