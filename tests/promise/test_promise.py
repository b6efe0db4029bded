import io
import os
import subprocess
import tarfile
from collections import Counter

import pytest

from tests.promise.trials import PRESENT, play

SEEDS = int(os.environ.get("PROMISE_SEEDS", "20"))
KNOWN_SEEDS = {
    107: "the user creates a file while a check runs; fails without the judge's exemption for reports",
    128: "the same, with a file that breaks the check",
    480: "the user edits a worktree that was made after the approval",
    955: "the user creates a file in a worktree while a check runs there",
}
RELEASED = "83ee890"
GUARDED_STEPS = ("landing", "shipment", "success")
OCCASIONS = ("after a check", "after an approval", "after an outside edit", "in a rerun")


@pytest.mark.timeout(120 + 10 * SEEDS)
@pytest.mark.slow
def test_random_runs_among_outside_edits_keep_the_promise(tmp_path):
    trials = list(play(PRESENT, tmp_path, sorted({*range(SEEDS), *KNOWN_SEEDS})))

    complaints = {trial.seed: trial.complaints for trial in trials if trial.complaints}
    assert not complaints, "`python -m tests.promise SEED` shows a seed's workflow and ledger"

    trials_that_reached = Counter(what for trial in trials for what in +trial.reached)
    wanted = {f"{step} {occasion}": SEEDS // 20 for step in GUARDED_STEPS for occasion in OCCASIONS}
    wanted |= dict.fromkeys(GUARDED_STEPS, SEEDS // 4)
    wanted |= dict.fromkeys(("healthy run", "approval asked again"), SEEDS // 10)
    wanted["build shipped in a rerun after an outside edit"] = SEEDS // 20
    assert not Counter(wanted) - trials_that_reached, f"too few trials got that far: {trials_that_reached}"


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_judge_finds_each_kind_of_false_success_in_the_released_commit(tmp_path):
    missing = {
        ("guard skipped", "shipment"),
        ("another checkout tested", "landing"),
        ("edit unseen", "shipment"),
        ("stale build", "shipment"),
    }
    for trial in play(unpack_released(tmp_path / "released"), tmp_path, range(150)):
        missing -= {(complaint.kind, complaint.at) for complaint in trial.complaints}
        if not missing:
            break
    assert not missing


def unpack_released(folder):
    command = ["git", "archive", RELEASED, "graphx", "migrations", "schemas", "skills"]
    archive = subprocess.run(command, cwd=PRESENT, capture_output=True)
    assert archive.returncode == 0, (
        f"git cannot read the released commit {RELEASED}; in a shallow clone, run `git fetch --unshallow`\n"
        + archive.stderr.decode()
    )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder
