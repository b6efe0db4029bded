"""The migration example, through the command line, on the real Codex."""

import threading

import pytest

from tests.support.product import kill
from tests.support.repository import git
from tests.support.scripted_model import HttpError
from tests.templates import migration


@pytest.mark.slow
def test_the_migration_survives_a_killed_host_and_pushes_the_packages_that_pass(product, codex, model):
    midway, go_on = threading.Event(), threading.Event()

    def script(request):
        number = migration.number_of(request)
        if number == 2 and len(request.prompts) == 2:
            midway.set()
            assert go_on.wait(60)
        if number == 4:
            return HttpError(400, "no such model")
        return migration.reply(request, {1: 1, 2: 2, 3: 99}[number])

    model.script = script
    app = migration.make_scratch(product.folder / "shop", 4, product.environment)
    origin = app.parent / "origin.git"
    started = product.json("run", migration.WORKFLOW, "-C", app, "--detach")
    assert midway.wait(60)
    kill(started["hostPid"])
    go_on.set()

    run = started["run"]
    assert [each["path"] for each in product.json("resume", run, code=4)["attention"]] == ["ship"]
    assert git(origin, "branch") == ""
    product.cli("approve", run, "ship")
    report = product.json("resume", run)

    subjects = git(origin, "log", "--format=%s", "migration").splitlines()
    assert sorted(subjects) == ["Add 4 packages", "Migrate shop01", "Migrate shop02"]
    summary, stubborn, broken = report["output"]["report"].splitlines()
    assert (summary, stubborn) == ("2 of 4 packages are merged.", "shop03 failed: price.py still uses legacy")
    assert broken.startswith("shop04 failed: ") and "no such model" in broken
    assert list(report["worktrees"]) == ["migrate[2]/work"]
    # Two requests for each of the six turns, and the one that was refused: nothing ran twice.
    assert len(model.requests) == 13
