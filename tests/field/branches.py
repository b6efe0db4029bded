"""`make field`: three runs on branches overlap on each real project, while the user breaks the same files."""

import json
import threading

import pytest

from tests.branches.scenes import own_state
from tests.field.checkouts import agent
from tests.recovery.scenes import finish
from tests.support.repository import git, write_files

pytestmark = pytest.mark.timeout(600)

TASKS = {"one": ["alpha"], "two": ["beta"], "both": ["alpha", "beta"]}


def test_three_runs_reach_verified_branches_while_the_user_edits_the_same_files(product, checkout, model):
    project = checkout.project
    settings = {"setup": project.setup, "copy": [] if project.setup else project.copy, "test": project.suite}
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items() if value)
    write_files(checkout.top, {".graphx/config.toml": "".join(lines)})
    good, all_at_work, edited = (
        agent(project),
        threading.Barrier(len(TASKS) + 1, timeout=400),
        threading.Event(),
    )

    def script(request):
        if not request.schema and not request.step:
            all_at_work.wait()
            assert edited.wait(60)
        return good(request)

    model.script = script
    tasks = {name: f"task=Add <your_share>{' and '.join(names)}</your_share>" for name, names in TASKS.items()}
    hosts = [
        product.spawn("run", "review", "-i", task, "--branch", name, "--json", cwd=checkout.top)
        for name, task in tasks.items()
    ]
    all_at_work.wait()
    for command in (*(each.build for each in project.features.values()), project.break_it):
        assert checkout.passes(command)
    before = own_state(checkout.top)
    edited.set()
    assert [finish(host)["outcome"] for host in hosts] == ["success"] * len(TASKS)
    assert own_state(checkout.top) == before and not checkout.passes(project.suite)

    for name, built in TASKS.items():
        product.cli("verify", name, cwd=checkout.top)
        assert git(checkout.top, "rev-parse", f"{name}^").strip() == checkout.published
        assert not git(checkout.top, "diff", "--name-only", "--diff-filter=AD", checkout.published, name)
        git(checkout.top, "switch", "--quiet", "--discard-changes", name)
        assert [each for each, feature in project.features.items() if checkout.passes(feature.probe)] == built
        assert checkout.passes(project.suite) and checkout.passes_original_suite()
    git(checkout.top, "switch", "--quiet", "--discard-changes", "main")
    git(checkout.top, "clean", "--quiet", "--force", "-d", ".graphx")
