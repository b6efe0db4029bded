"""Runs on a branch, started over MCP."""

import pytest

from tests.branches.scenes import checked, files_on, own_state, subjects
from tests.examples.conftest import github
from tests.mcp.client import Client
from tests.support.repository import git, write_files

__all__ = ["github"]

WORKFLOW = f"version: 1\nname: test\n{checked('echo new > new.txt', 'test -e new.txt')}"


def test_a_run_lands_on_its_branch_from_its_base_with_its_title(client, workspace):
    git(workspace, "tag", "older")
    git(workspace, "commit", "--quiet", "--allow-empty", "--message", "Later")
    write_files(workspace, {"draft.txt": "mine"})
    before = own_state(workspace)
    options = {"branch": "topic", "base": "older", "title": "Add the file", "requestId": "on-a-branch"}

    started = client.call("start", workflow=WORKFLOW, workspace=str(workspace), **options)
    ended = client.call("next", run=started["run"])

    assert started["branch"] == "topic"
    commit = git(workspace, "rev-parse", "topic").strip()
    assert ended["branch"] == {"name": "topic", "commit": commit, "url": None}
    assert git(workspace, "rev-parse", "topic^") == git(workspace, "rev-parse", "older")
    assert (subjects(workspace), own_state(workspace)) == (["Add the file"], before)
    assert files_on(workspace).keys() & {"new.txt", "draft.txt"} == {"new.txt"}
    assert "draft.txt" in started["next"]
    assert client.call("status", run=started["run"])["branch"]["commit"] == ended["branch"]["commit"]
    assert client.call("start", workflow=WORKFLOW, workspace=str(workspace), **options)["run"] == started["run"]


def test_a_base_without_a_branch_is_refused(client, workspace):
    error = client.refusal("start", workflow=WORKFLOW, workspace=str(workspace), base="main")
    assert error["code"] == "invalid_branch"


@pytest.mark.slow
def test_pr_names_a_branch_and_gives_the_pull_requests_address(product, github):
    remote, client = github.host(product.repository), Client(product)
    try:
        started = client.call("start", workflow=WORKFLOW, pr=True, title="Add the file")
        ended = client.call("next", run=started["run"])
    finally:
        client.close()

    (pull,) = github.pulls()
    assert (pull["headRefName"], pull["title"]) == (started["branch"], "Add the file")
    assert ended["branch"]["url"] == pull["url"]
    assert files_on(remote, started["branch"])["new.txt"] == "new\n"
