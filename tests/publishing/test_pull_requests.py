"""One pull request for a run and all its reruns, opened with the real gh."""

import os
import shutil
import threading

import pytest

from graphx.protocol.decisions import Resolve
from tests.branches.scenes import checked, own_state
from tests.publishing.scenes import ADDS_A_FILE, NOTES, commit, publish, put_on_path, refs, rerun
from tests.support.product import kill
from tests.support.repository import git
from tests.support.waiting import wait_for

CREATE = "PullRequestCreate"


def lose_the_answer(github):
    """GitHub opens the pull request, and from then on answers nothing."""
    github.after = lambda _: 502 if github.pulls() else None


def test_a_success_is_pushed_alone_and_gets_a_pull_request_with_its_receipt(local, github):
    git(local.repository, "tag", "--annotate", "--message=Mine", "private")
    git(local.repository, "config", "push.followTags", "true")
    # `git status` would now save the index.
    os.utime(local.repository / "README.md", (1, 1))
    before = own_state(local.repository)
    report = publish(local, inputs={"task": "Add a file\n\nFixes #12"})
    (pull,), branch = github.pulls(), report["branch"]
    assert (report["outcome"], branch["url"], branch["remarks"]) == ("success", pull["url"], ())
    assert (pull["title"], pull["baseRefName"], pull["headRefOid"]) == ("Add a file", "main", branch["commit"])
    assert "\nFixes #12\n" in pull["body"]
    assert branch["commit"][:12] in pull["body"]
    assert refs(github.bare) == ["refs/heads/main", "refs/heads/topic", "refs/notes/graphx"]
    show = ("notes", NOTES, "show", "topic")
    assert git(github.bare, *show) == git(local.repository, *show)
    assert own_state(local.repository) == before


@pytest.mark.parametrize("text", [checked("true"), checked("echo new > new.txt", "false")])
def test_a_run_that_changes_nothing_or_fails_publishes_nothing(local, github, text):
    report = publish(local, text)
    assert (report["error"], report["branch"]["url"]) == (None, None)
    assert (refs(github.bare), github.pulls()) == (["refs/heads/main"], [])


@pytest.mark.slow
def test_a_stand_in_for_gh_and_a_bare_remote_are_enough(local):
    put_on_path(local, "gh", '[ "$2" != create ] || echo https://example.invalid/pull/7')
    git(local.outside, "init", "--quiet", "--bare", "remote.git")
    git(local.repository, "remote", "add", "origin", "../outside/remote.git")
    branch = publish(local)["branch"]
    assert branch["url"] == "https://example.invalid/pull/7"
    assert git(local.outside / "remote.git", "rev-parse", "topic").strip() == branch["commit"]


@pytest.mark.slow
def test_a_fork_gets_the_branch_and_its_upstream_the_pull_request(local, github):
    upstream = github.host(local.repository, "project/app", "upstream")
    github.add("stranger:topic", "project/app")
    commit(local.repository, "unpushed")
    git(local.repository, "config", "branch.main.remote", "upstream")
    branch, pull = publish(local, base="main")["branch"], github.pulls()[1]
    assert (pull["into"], pull["headRepositoryOwner"]["login"]) == ("project/app", "acme")
    assert (branch["url"], refs(upstream)) == (pull["url"], ["refs/heads/main"])
    assert all("1 earlier commit" in each for each in (pull["body"], branch["remarks"][0]))


@pytest.mark.slow
def test_a_later_run_adds_to_an_open_pull_request_and_not_to_an_old_one_of_that_name(local, github):
    github.add("topic", state="MERGED", headRefOid=git(local.repository, "rev-parse", "main").strip())
    first = publish(local)["branch"]
    second = publish(local, checked("echo more > more.txt"), base="topic")["branch"]
    assert [first["url"], second["url"]] == [each["url"] for each in github.pulls()[1:]] * 2
    assert git(github.bare, "rev-list", "main..topic").split() == [second["commit"], first["commit"]]


@pytest.mark.slow
def test_a_refusal_fails_the_run_and_a_rerun_opens_the_pull_request(local, github):
    github.before = lambda operation: 502 if operation == CREATE else None
    report = publish(local)
    assert report["error"]["code"] == "gh_failed"
    assert all(each in report["error"]["message"] for each in ("502", f"`graphx rerun {report['run']}`"))
    github.before = lambda _: None
    assert [rerun(local, report)["branch"]["url"]] == [each["url"] for each in github.pulls()]


def test_a_pull_request_whose_answer_is_lost_is_found(local, github):
    github.after = lambda operation: 502 if operation == CREATE else None
    assert [publish(local)["branch"]["url"]] == [each["url"] for each in github.pulls()]


@pytest.mark.slow
@pytest.mark.parametrize("action", ["retry", "accept"])
def test_a_pull_request_that_cannot_be_looked_for_is_ambiguous(local, github, action):
    github.refuses_twins = False
    lose_the_answer(github)
    report = publish(local)
    assert [(each["kind"], each["path"]) for each in report["attention"]] == [("ambiguous", "pull-request")]
    github.after = lambda _: None
    report, (pull,) = local.decide(report["run"], Resolve("pull-request", action)), github.pulls()
    assert (report["outcome"], report["branch"]["url"]) == (
        "success",
        pull["url"] if action == "retry" else None,
    )


@pytest.mark.slow
@pytest.mark.parametrize("state", ["OPEN", "CLOSED", "MERGED"])
def test_a_rerun_opens_no_second_one_and_brings_back_no_deleted_branch(local, github, state):
    github.refuses_twins = False
    lose_the_answer(github)
    report = local.decide(publish(local)["run"], Resolve("pull-request", "fail"))
    github.after = lambda _: None
    # Somebody added a commit to it.
    theirs = git(github.bare, "commit-tree", "-p", "topic", "-m", "Theirs", "topic^{tree}").strip()
    git(
        github.bare,
        "update-ref",
        *(("refs/heads/topic", theirs) if state == "OPEN" else ("-d", "refs/heads/topic")),
    )
    github.change(1, state=state, headRefOid=theirs)
    before = git(github.bare, "for-each-ref")
    assert [rerun(local, report)["branch"]["url"]] == [each["url"] for each in github.pulls()]
    assert git(github.bare, "for-each-ref") == before


@pytest.mark.slow
def test_new_work_for_a_pull_request_that_is_merged_needs_another_branch(local, github):
    lose_the_answer(github)
    report = local.decide(publish(local)["run"], Resolve("pull-request", "fail"))
    github.after = lambda _: None
    github.change(1, state="MERGED")
    with open(f"{report['branch']['worktree']}/later.txt", "w") as file:
        file.write("later\n")
    error = rerun(local, report)["error"]
    assert (error["code"], "is merged" in error["message"], len(github.pulls())) == ("branch_taken", True, 1)


@pytest.mark.slow
def test_a_gh_that_outlives_its_host_is_waited_for(local, github):
    product, asked, may_answer = local.product, threading.Event(), threading.Event()
    github.refuses_twins = False
    github.before = lambda operation: operation == CREATE and (asked.set() or not may_answer.wait(100))
    run, host = product.detach(ADDS_A_FILE, "--pr")
    assert asked.wait(100)
    kill(host)
    product.cli("resume", run, "--detach")
    wait_for(lambda: local.report(run)["hostPid"], "a new host")
    may_answer.set()
    product.wait_for_run(run, "succeeded")
    (pull,) = github.pulls()
    assert f"Pull request: {pull['url']}" in product.cli("status", run).stdout


@pytest.mark.slow
def test_cancelling_ends_a_gh_that_hangs(local, github):
    put_on_path(
        local, "gh", f'[ "$2" != create ] || {{ : > "$OUTSIDE/hangs"; sleep 600; }}; {shutil.which("gh")} "$@"'
    )
    run, _ = local.product.detach(ADDS_A_FILE, "--pr")
    wait_for((local.outside / "hangs").exists, "gh to hang")
    local.product.cli("cancel", run, code=None)
    local.product.wait_for_node(run, "pull-request", "ambiguous")
    assert (local.product.attempt_processes(), github.pulls()) == ([], [])
