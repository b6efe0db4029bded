"""The commits that the work begins on are published only if they already are, or if the user names them."""

import pytest

from graphx.protocol.errors import GraphXError
from tests.branches.scenes import checked, subjects
from tests.publishing.scenes import ADDS_A_FILE, commit, publish, refs, rerun, start
from tests.support.github import HOST
from tests.support.repository import git


def move_on(bare, branch):
    """Someone else's push."""
    theirs = git(bare, "commit-tree", "-p", branch, "-m", f"theirs on {branch}", f"{branch}^{{tree}}").strip()
    git(bare, "update-ref", f"refs/heads/{branch}", theirs)


@pytest.mark.parametrize("was_pushed", [False, True])
def test_commits_that_the_remote_lacks_stop_the_run_whatever_was_last_fetched(local, github, was_pushed):
    commit(local.repository, "private")
    if was_pushed:
        git(local.repository, "update-ref", "refs/remotes/origin/main", "main")
    move_on(github.bare, "main")
    before = refs(local.repository)
    with pytest.raises(GraphXError) as raised:
        start(local)
    error, head = raised.value, git(local.repository, "rev-parse", "HEAD")
    assert (error.code, f"{head[:12]} private" in error.cause) == ("unpushed_base", True)
    assert all(each in error.fix for each in ("`--base origin/main`", "`--base main`", "push them"))
    assert (local.product.sql("SELECT * FROM v_runs"), refs(local.repository)) == ([], before)


@pytest.mark.slow
@pytest.mark.parametrize(("base", "earlier"), [("origin/main", []), ("main", ["private"])])
def test_a_named_base_leaves_them_out_or_includes_them_also_in_a_rerun(local, github, base, earlier):
    commit(local.repository, "private")
    report = publish(local, checked("touch new.txt", 'test -e "$OUTSIDE/yes"'), base=base)
    (local.outside / "yes").touch()
    assert rerun(local, report)["outcome"] == "success"
    assert subjects(github.bare) == [*earlier, "Add a thing"]


@pytest.mark.slow
@pytest.mark.parametrize("ref", ["heads/main", "heads/other", "pull/1/merge"])
def test_a_base_that_was_published_since_the_last_fetch_goes_on(local, github, ref):
    commit(local.repository, "public")
    git(local.repository, "push", "--quiet", str(github.bare), f"main:refs/{ref}")
    if ref.startswith("heads/"):
        move_on(github.bare, ref.removeprefix("heads/"))
    report = publish(local)
    assert (report["outcome"], bool(report["branch"]["remarks"])) == ("success", ref != "heads/main")


@pytest.mark.slow
def test_a_base_that_only_the_upstream_of_a_fork_has_goes_on(local, github):
    commit(local.repository, "public")
    github.host(local.repository, "project/app", "upstream")
    git(local.repository, "config", "branch.main.remote", "upstream")
    assert publish(local)["outcome"] == "success"


@pytest.mark.slow
@pytest.mark.parametrize("depth", [1, 2])
def test_a_shallow_detached_checkout_goes_on_until_it_has_a_commit_of_its_own(local, github, depth):
    for name in "abc":
        commit(local.repository, name)
    git(local.repository, "push", "--quiet", str(github.bare), "main")
    git(local.outside, "init", "--quiet", clone := local.outside / "ci")
    git(clone, "remote", "add", "origin", f"git@{HOST}:acme/app.git")
    git(clone, "fetch", "--quiet", f"--depth={depth}", f"file://{github.bare}", "main")
    git(clone, "checkout", "--quiet", "--detach", "FETCH_HEAD")
    git(clone, "config", "user.name", "CI")
    git(clone, "config", "user.email", "ci@example.com")
    move_on(github.bare, "main")
    run = ("run", local.product.workflow(ADDS_A_FILE), "--pr")
    local.product.cli(*run, cwd=clone)
    commit(clone, "private")
    assert "private" in local.product.cli(*run, cwd=clone, code=2).stderr
    assert len(github.pulls()) == 1
