"""An undo of merges, worktrees and branches moves no branch of the user's, and leaves the index alone."""

from pathlib import Path

import pytest

from tests.branches.scenes import files_on, on_branch, own_state
from tests.support.repository import git
from tests.undo.scenes import LINES, TOUCH_ITEM, change, commit, files_in, in_turn, refusal, workflow, worktree

MERGE = {"type": "merge", "from": "work"}
TWO = {"one": change(3, "one"), "two": "touch two"}


def tip(repository, name="HEAD"):
    return git(repository, "rev-parse", name).strip()


@pytest.mark.parametrize("keys", [{}, {"commit": "Work"}])
def test_a_merge_goes_back_in_the_files_and_its_commit_stays(local, repository, keys):
    before = files_in(repository)
    run = local.run(workflow(work=worktree(**TWO), land=MERGE | keys))["run"]
    head, index = tip(repository), (repository / ".git" / "index").read_bytes()
    assert local.client.undo(run).commits == ((head,) if keys else ())
    assert files_in(repository) == before
    assert (tip(repository), (repository / ".git" / "index").read_bytes()) == (head, index)


def test_a_node_of_a_merged_worktree_goes_back_in_the_checkout(local, repository):
    run = local.run(workflow(work=worktree(**TWO), land=MERGE))["run"]
    assert local.client.undo(run, "work/one").files == ("text",)
    assert local.client.undo(run, "work").files == ("two",)
    assert git(repository, "status", "--porcelain") == ""


@pytest.mark.parametrize("is_on_branch", [False, True])
def test_the_rest_of_a_commit_goes_back_after_a_part_of_it(local, repository, is_on_branch):
    before, nodes = files_in(repository), {"one": "echo 1 > new", "two": "echo 2 >> new"}
    if is_on_branch:
        run, prefix = on_branch(local, workflow(**nodes))["run"], ""
        git(repository, "switch", "--quiet", "topic")
    else:
        run, prefix = local.run(workflow(work=worktree(**nodes), land=MERGE))["run"], "work/"
    undone = [local.client.undo(run, path) for path in (f"{prefix}two", None, f"{prefix}one")]
    assert [(each.files, each.conflicts) for each in undone] == [(("new",), ()), (("new",), ()), ((), ())]
    assert files_in(repository) == before


def test_an_item_with_a_worktree_and_its_merge_goes_back_once(local, repository):
    body = in_turn(work=worktree(edit=TOUCH_ITEM), land=MERGE)
    run = local.run(workflow(each={"type": "map", "over": ["a", "b"], "nodes": body}))["run"]
    assert [local.client.undo(run, path).files for path in ("each[0]", "each")] == [("a",), ("b",)]


def test_a_node_of_a_kept_worktree_goes_back_there(local, repository):
    report = local.run(workflow(work=worktree(**TWO), stop="false", land=MERGE))
    (kept,) = local.product.home.glob("worktrees/*/work")
    whole = local.client.undo(report["run"])
    assert whole.files == () and str(kept) in whole.notes[0]
    assert local.client.undo(report["run"], "work/two").files == (f"{kept}/two",)
    assert not (kept / "two").exists() and "one\n" in (kept / "text").read_text()


def test_a_runs_branch_goes_back_and_comes_again(local, repository):
    run = on_branch(local, workflow(**TWO))["run"]
    before, landed = own_state(repository), tip(repository, "topic")
    assert "git switch topic" in refusal(local.client.undo, run, "one").message
    assert local.client.undo(run, dry_run=True).branch and tip(repository, "topic") == landed
    for _ in range(2):
        local.client.undo(run)
        assert tip(repository, "topic") == tip(repository)
    git(repository, "gc", "--quiet", "--prune=now")
    local.client.undo(run, redo=True)
    assert "two" in files_on(repository) and own_state(repository) == before


@pytest.mark.parametrize("command", ["switch", "merge"])
def test_a_branch_that_the_checkout_has_stays_and_the_files_go_back(local, repository, command):
    before = files_in(repository)
    run = on_branch(local, workflow(**TWO))["run"]
    git(repository, command, "--quiet", "topic")
    landed = tip(repository)
    assert local.client.undo(run, "two").files == ("two",)
    assert local.client.undo(run).commits == (landed,)
    assert (files_in(repository), tip(repository), tip(repository, "topic")) == (before, landed, landed)


def test_a_branch_that_is_checked_out_elsewhere_or_has_moved_on_stays(local, repository):
    run = on_branch(local, workflow(**TWO))["run"]
    git(repository, "worktree", "add", "--quiet", str(elsewhere := local.outside / "elsewhere"), "topic")
    assert "is checked out" in refusal(local.client.undo, run).message
    commit(elsewhere, {"mine": "mine\n"})
    git(repository, "worktree", "remove", str(elsewhere))
    assert "no longer at" in refusal(local.client.undo, run).message
    assert {"mine", "two"} <= files_on(repository).keys()


def test_work_that_never_landed_goes_back_in_its_worktree(local, repository):
    report = on_branch(local, workflow(**TWO, stop="false"))
    before, kept = own_state(repository), Path(report["branch"]["worktree"])
    local.client.undo(report["run"])
    assert (kept / "text").read_text() == LINES and own_state(repository) == before


def test_a_branch_that_could_not_be_moved_is_moved_by_a_repeat(local, repository):
    run = on_branch(local, workflow(**TWO))["run"]
    (lock := repository / ".git/refs/heads/topic.lock").write_text("another git\n")
    assert "topic.lock" in refusal(local.client.undo, run).message
    lock.unlink()
    assert local.client.undo(run).branch
    assert tip(repository, "topic") == tip(repository)


def test_a_node_of_a_worktree_in_a_worktree_goes_back_in_the_checkout(local, repository):
    outer = worktree(work=worktree(**TWO), land=MERGE, three="touch three")
    run = local.run(workflow(outer=outer, finish={"type": "merge", "from": "outer"}))["run"]
    undone = [local.client.undo(run, path).files for path in ("outer/work/two", "outer")]
    assert undone == [("two",), ("text", "three")]


def squashed(local, repository):
    run = on_branch(local, workflow(**TWO))["run"]
    git(repository, "merge", "--quiet", "--squash", "topic")
    git(repository, "commit", "--quiet", "--message=Squashed")
    return run


def test_a_squashed_branch_goes_back_in_the_files(local, repository):
    before, run = files_in(repository), squashed(local, repository)
    git(repository, "branch", "--quiet", "-D", "topic")
    assert (local.client.undo(run).branch, files_in(repository)) == (None, before)


def test_an_undo_says_that_a_squash_which_was_edited_since_stays(local, repository):
    run = squashed(local, repository)
    commit(repository, {"text": "mine\n"})
    undone = local.client.undo(run)
    assert undone.branch and not undone.files and "git revert" in undone.notes[0]
