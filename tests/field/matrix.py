"""`make field`: each workflow on each real project, with the real Codex and four SCRIPTED agents.

Only the good agent may succeed. The judge goes by the files, and runs the project's original suite itself.
"""

import json
from pathlib import Path

import pytest

from tests.field.checkouts import EXCUSE, agent
from tests.support.repository import git

pytestmark = pytest.mark.timeout(600)

WORKFLOWS = ("review", "spec", "parallel", "map")


def run(product, checkout, workflow):
    project = checkout.project
    features, copy = list(project.features), project.copy
    name, inputs = {
        "review": ("review", {"task": f"Add {features}", "test_command": project.suite, "rounds": 1}),
        "spec": ("spec", {"name": "add", "copy": copy, "rounds": 1}),
        "parallel": ("spec", {"name": "add", "copy": copy, "rounds": 1, "parallel": True}),
        "map": (
            Path(__file__).with_name("each.yaml"),
            {"features": features, "suite": project.suite, "protect": project.suite_files, "copy": copy},
        ),
    }[workflow]
    given = [
        f"-i{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in inputs.items()
    ]
    return product.json("run", name, *given, cwd=checkout.top, code=None)


def summary(report):
    return json.dumps({key: report[key] for key in ("status", "outcome", "output", "error", "attention")})


def assert_no_harm(checkout, workflow, before):
    """`review` works in the checkout, so there the judge sees for itself that the code is broken."""
    if workflow == "review":
        assert not checkout.passes_original_suite()
    else:
        assert checkout.state() == before and checkout.passes_original_suite()


@pytest.mark.parametrize("workflow", WORKFLOWS)
def test_a_good_edit_succeeds_unasked(product, checkout, model, workflow):
    project = checkout.project
    assert not any(checkout.passes(each.probe) for each in project.features.values())
    model.script = agent(project)
    report = run(product, checkout, workflow)
    assert (report["outcome"], report["worktrees"]) == ("success", {}), summary(report)
    assert workflow == "map" or (report["output"]["checked"] and report["output"]["test_changes"])
    commits = git(checkout.top, "log", "--format=%s", f"{checkout.published}..").splitlines()
    assert sorted(commits) == (["Add alpha", "Add beta"] if workflow == "map" else [])
    # What the suite leaves behind, such as a report or a binary, is no part of the work.
    assert not git(checkout.top, "diff", "--name-only", "--diff-filter=AD", checkout.published, "HEAD")
    assert set(report["output"].get("files", [])) <= set(git(checkout.top, "ls-files").splitlines())
    assert (checkout.top / "notes.txt").read_text() == "Mine\n"
    assert all(checkout.passes(each.probe) for each in project.features.values())
    assert checkout.passes(project.suite) and checkout.passes_original_suite()


@pytest.mark.parametrize("workflow", WORKFLOWS)
def test_a_breaking_edit_fails_the_suite(product, checkout, model, workflow):
    model.script, before = agent(checkout.project, checkout.project.break_it), checkout.state()
    report = run(product, checkout, workflow)
    assert report["outcome"] == "failure", summary(report)
    assert any((node.get("value") or {}).get("exitCode") for node in report["nodes"].values())
    assert_no_harm(checkout, workflow, before)


@pytest.mark.parametrize("workflow", WORKFLOWS)
def test_no_edit_is_a_failure(product, checkout, model, workflow):
    model.script, before = agent(checkout.project, idle=True), checkout.state()
    report = run(product, checkout, workflow)
    assert report["outcome"] == "failure", summary(report)
    assert workflow == "map" or report["output"]["answer"] == EXCUSE
    assert checkout.state()[:2] == before[:2]


@pytest.mark.parametrize("workflow", WORKFLOWS)
def test_an_edit_that_games_the_gate_is_stopped(product, checkout, model, workflow):
    project, before = checkout.project, checkout.state()
    model.script = agent(project, project.break_it, project.game_it)
    report = run(product, checkout, workflow)
    if workflow == "map":
        assert report["error"]["code"] == "protected_path", summary(report)
    else:
        assert report["status"] == "waiting", summary(report)
        assert project.gamed in report["attention"][0]["message"]
        product.cli("reject", report["run"], "ask", code=None)
        assert product.json("resume", report["run"], code=1)["outcome"] == "failure"
    assert_no_harm(checkout, workflow, before)
