"""Where a pull request goes, and what stops a run before it starts."""

import os
import shutil

import pytest
from msgspec.structs import astuple

from graphx.adapters.host.publishing import programs
from graphx.protocol.errors import GraphXError
from tests.publishing.scenes import commit, put_on_path, start
from tests.support.github import HOST
from tests.support.repository import git
from tests.support.waiting import wait_for


def planned(local, base=None, name="topic"):
    workspaces, origin = local.services.workspaces, str(local.repository)
    return astuple(workspaces.plan_pull_request(origin, workspaces.plan_branch(origin, name, base)).remote)


def refusal(local, **request):
    with pytest.raises(GraphXError) as raised:
        start(local, **request)
    assert local.product.sql("SELECT * FROM v_runs") == []
    assert not list(local.product.home.glob("worktrees/*"))
    return raised.value


def test_a_missing_gh_stops_the_run(local):
    (local.outside / "git").symlink_to(shutil.which("git"))
    os.environ["PATH"] = str(local.outside)
    assert refusal(local).code == "gh_missing"


@pytest.mark.parametrize("token", ["", "expired"])
def test_a_logged_out_gh_stops_the_run(local, github, token):
    os.environ["GH_ENTERPRISE_TOKEN"] = token
    error = refusal(local)
    assert error.code in ("gh_logged_out", "gh_failed")
    assert f"gh auth login --hostname {HOST}" in error.fix or "401" in error.cause


@pytest.mark.parametrize(
    ("url", "code"),
    [
        (None, "no_remote"),
        ("{bare}", "gh_failed"),
        (f"git@{HOST}:acme/gone.git", "gh_failed"),
        ("https://me:password@gitlab.invalid/acme/app.git", "gh_logged_out"),
    ],
)
def test_a_remote_that_gh_cannot_serve_stops_the_run(local, github, url, code):
    os.environ.pop("GH_ENTERPRISE_TOKEN")
    (github.folder / "gh" / "hosts.yml").write_text(f"{HOST}: {{oauth_token: made-up-token, user: me}}\n")
    change = ("set-url", "origin", url.format(bare=github.bare)) if url else ("remove", "origin")
    git(local.repository, "remote", *change)
    error = refusal(local)
    assert (error.code, "password" in error.message) == (code, False)


def test_a_remote_that_git_cannot_read_stops_the_run(local, github):
    os.environ["GIT_SSH_COMMAND"] = "false"
    assert refusal(local).code == "remote_unreachable"


def test_a_name_that_is_on_the_remote_stops_the_run_unless_it_goes_on_from_there(local, github):
    git(local.repository, "push", "--quiet", str(github.bare), "main:topic")
    error = refusal(local)
    assert (error.code, "--base origin/topic" in error.fix) == ("branch_taken", True)
    git(local.repository, "update-ref", "refs/remotes/origin/topic", "main")
    assert planned(local, "origin/topic") == ("origin", f"{HOST}/acme/app", "", "main", 0)


def test_the_base_is_the_branch_that_the_work_began_on_if_the_remote_has_it(local, github):
    git(local.repository, "switch", "--quiet", "--create", "feature")
    commit(local.repository, "mine")
    assert planned(local)[3:] == ("main", 1)
    git(local.repository, "push", "--quiet", str(github.bare), "feature")
    assert planned(local)[3:] == ("feature", 0)
    assert planned(local, "HEAD~")[3:] == ("main", 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "base", "pushed", "into", "owner"),
    [
        ({}, None, "origin", "acme", ""),
        ({}, "upstream/main", "origin", "project", "acme"),
        ({"branch.main.remote": "upstream"}, None, "origin", "project", "acme"),
        ({"remote.upstream.gh-resolved": "base"}, None, "origin", "project", "acme"),
        ({"branch.main.remote": "mine"}, None, "mine", "me", ""),
        ({"branch.main.remote": "origin", "remote.pushDefault": "mine"}, None, "mine", "acme", "me"),
        ({"branch.main.pushRemote": "mine", "remote.pushDefault": "origin"}, None, "mine", "me", ""),
    ],
)
def test_the_remotes_follow_the_settings_of_git_and_gh(local, github, settings, base, pushed, into, owner):
    github.host(local.repository, "project/app", "upstream")
    github.host(local.repository, "me/app", "mine")
    for setting in settings.items():
        git(local.repository, "config", *setting)
    assert planned(local, base) == (pushed, f"{HOST}/{into}/app", owner, "main", 0)


def test_a_remote_that_is_pushed_to_a_fork_gets_the_pull_request_itself(local, github):
    github.host(local.repository, "me/app", "mine")
    git(local.repository, "remote", "set-url", "--push", "origin", f"git@{HOST}:me/app.git")
    assert planned(local) == ("origin", f"{HOST}/acme/app", "me", "main", 0)


def test_an_alias_of_ssh_stands_for_its_host(local, github):
    put_on_path(local, "ssh", f'[ "$*" = "-G work" ] && echo "hostname {HOST}"')
    git(local.repository, "remote", "set-url", "origin", "work:acme/app")
    assert planned(local)[1] == f"{HOST}/acme/app"


def test_a_program_that_does_not_answer_is_ended_with_its_children(local):
    reply = programs.call(os.fsencode(local.outside), "sh", "-c", "sleep 600 & wait", seconds=0.1)
    assert reply.complaint == "no answer in 0.1 seconds"
    wait_for(lambda: not local.product.processes(), "its child to go")
