"""A rerun adds to a branch that has landed, and whose push failed."""

from pathlib import Path

import pytest

from tests.branches.scenes import checked, files_on, install_hook, subjects
from tests.branches.test_branches import TO_UPPER_CASE
from tests.publishing.scenes import publish, rerun
from tests.receipts.scenes import make_key, sign_with
from tests.support.repository import git, write_files

pytestmark = pytest.mark.slow


def commit(worktree, files, *options):
    write_files(worktree, files)
    git(worktree, "add", *files)
    git(worktree, "commit", "-qn", "--author=Ann <ann@example.com>", *options)


@pytest.mark.parametrize(("ids", "amends"), [("kept", False), ("fixed", True), ("signed", False)])
def test_new_commits_stay_separate_and_none_comes_twice(local, github, ids, amends):
    repository, fixed = local.repository, str.upper if ids == "fixed" else str
    if ids == "fixed":
        install_hook(repository, "pre-commit", TO_UPPER_CASE)
    if ids == "signed":
        sign_with(local, make_key(local)[0])
        git(repository, "config", "commit.gpgSign", "true")
    install_hook(repository, "pre-push", 'test -e "$OUTSIDE/yes"')
    report = publish(
        local, checked("echo a > a; git add a; git commit --no-gpg-sign -qnm First; echo b > b; echo c > c")
    )
    worktree, landed = Path(report["branch"]["worktree"]), report["branch"]["commit"]
    if amends:
        git(worktree, "commit", "-qn", "--amend", "--reset-author", "-m", "First, reworded")
    commit(worktree, {"b": "b\n"}, "-m", "Landed already")
    commit(worktree, {"d": "d\n"}, "-m", "Second")
    commit(worktree, {"README.md": "more\n"}, "-m", "Third")
    write_files(worktree, {"e": "e\n"})
    report = rerun(local, report, title="The rest")
    assert subjects(repository) == ["First", "Add a thing", "Second", "Third", "The rest"]
    added = git(repository, "log", "--reverse", "--format=%an", "--name-only", f"{landed}..topic^")
    assert added.split() == ["Ann", "d", "Ann", "README.md"]

    commit(worktree, {"f": "f\n"}, "-m", "Fourth")
    (local.outside / "yes").touch()
    assert rerun(local, report)["outcome"] == "success"
    assert subjects(repository)[4:] == ["The rest", "Fourth"]
    expected = {name: fixed(f"{name}\n") for name in "abcdef"} | {"README.md": fixed("more\n")}
    assert files_on(repository) == files_on(github.bare) == expected


def test_a_side_branch_does_not_bring_the_unfixed_twin_of_a_landed_commit(local, github):
    install_hook(local.repository, "pre-commit", TO_UPPER_CASE)
    install_hook(local.repository, "pre-push", "false")
    report = publish(local, checked("echo a > a; git add a; git commit -qnm First"))
    worktree = Path(report["branch"]["worktree"])
    git(worktree, "switch", "-qc", "side")
    commit(worktree, {"b": "b\n"}, "-m", "Side")
    git(worktree, "switch", "-q", "topic")
    git(worktree, "merge", "-q", "--no-ff", "-m", "Join", "side")
    rerun(local, report)
    assert subjects(local.repository) == ["First", "Join"] and files_on(local.repository)["b"] == "B\n"
