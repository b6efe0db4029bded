"""Who may have a branch and a worktree, and what a start that comes to nothing leaves."""

import pytest

from graphx.adapters.host.presence import FileHosts
from graphx.application import branching
from graphx.protocol.branches import BranchRequest
from graphx.protocol.errors import GraphXError
from graphx.protocol.requests import Rerun
from tests.branches.scenes import checked, on_branch
from tests.recovery.scenes import gated, wait_for_ledger
from tests.support.product import kill
from tests.support.repository import git, write_files

ADD = checked("touch new")


def refusal(start, *arguments, **keys):
    with pytest.raises(GraphXError) as caught:
        start(*arguments, **keys)
    assert caught.value.code == "branch_taken"
    return caught.value.message


def test_another_name_for_the_checked_out_branch_is_refused(local):
    git(local.repository, "symbolic-ref", "refs/heads/master", "refs/heads/main")
    assert "another name" in refusal(local.start, ADD, branch=BranchRequest("master"))


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize(
    "deed",
    [("-c", "sequence.editor=echo break >", "rebase", "-i", "HEAD"), ("bisect", "start", "HEAD", "HEAD~2")],
)
def test_a_branch_that_is_being_rebased_or_bisected_is_refused(local, deed, linked):
    checkout = local.outside / "linked" if linked else local.repository
    git(
        local.repository,
        *(("worktree", "add", "-qb", "topic", str(checkout)) if linked else ("switch", "-qc", "topic")),
    )
    for message in "12":
        git(checkout, "commit", "--allow-empty", "-qm", message)
    git(checkout, *deed)
    assert git(checkout, "branch", "--show-current") == ""
    assert "is checked out" in refusal(local.start, ADD, branch=BranchRequest("topic", "topic"))


def test_of_two_starts_that_overlap_only_one_gets_the_branch(local, monkeypatch):
    check_out, first = branching.check_out, []

    def overtaken(*arguments):
        monkeypatch.setattr(branching, "check_out", check_out)
        first.append(local.start(ADD, branch=BranchRequest("topic")))
        check_out(*arguments)

    monkeypatch.setattr(branching, "check_out", overtaken)
    message = refusal(local.start, ADD, branch=BranchRequest("topic"))
    assert first[0] in message
    assert [each.name for each in local.product.home.glob("worktrees/*")] == first


def test_a_rerun_takes_neither_the_worktree_nor_the_branch_of_an_open_run(local):
    failed = on_branch(local, checked("touch new", "false"))["run"]
    other = local.start(ADD, branch=BranchRequest("other"))
    assert other in refusal(local.client.rerun, Rerun(failed, branch="other"))
    first = local.client.rerun(Rerun(failed))
    for name in (None, "third"):
        assert first in refusal(local.client.rerun, Rerun(failed, branch=name))


def test_gc_removes_the_worktree_of_a_start_once_that_was_killed(local):
    product, repository = local.product, local.repository
    write_files(repository, {".gitattributes": "README.md filter=slow\n"})
    git(repository, "add", "--all")
    git(repository, "commit", "-qm", "Filter")
    git(repository, "config", "filter.slow.smudge", f"{gated('checkout')}; cat")
    starter = product.spawn("run", product.workflow(ADD), "--branch", "topic")
    wait_for_ledger(product, "checkout")
    # The rest of `gc` would wait for the checkout to end.
    FileHosts(str(product.home)).forget_killed_starts(lambda _: False)
    assert list(product.home.glob("worktrees/*/*/.git"))
    kill(*product.processes())
    starter.communicate()
    local.client.gc(0)
    assert not list(product.home.glob("worktrees/*"))


def test_an_existing_branch_at_the_base_moves_only_if_the_base_names_it(local):
    git(local.repository, "switch", "--quiet", "--create", "mine")
    with pytest.raises(GraphXError, match="--base main"):
        on_branch(local, checked("touch new"), "main")
    assert on_branch(local, checked("touch new"), "main", base="main")["branch"]["commit"]
