"""A person fixes the work in the run's worktree after its push was refused, and reruns."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.branches.scenes import checked, files_on, install_hook, subjects
from tests.publishing.scenes import publish, rerun
from tests.support.github import TOKEN
from tests.support.repository import git

pytestmark = pytest.mark.slow

EDIT = 'echo ran >> "$OUTSIDE/edits"; echo new >> new.txt'
CHECK = 'ls *.txt | xargs >> "$OUTSIDE/checks"'
LEAK = f'{EDIT}; echo "$GH_ENTERPRISE_TOKEN" > debug.txt'


def lines(local, name):
    return (local.outside / name).read_text().splitlines()


def has_token(bare):
    return TOKEN.encode() in subprocess.check_output(
        ["git", "cat-file", "--batch", "--batch-all-objects"], cwd=bare
    )


@pytest.mark.parametrize(("deleted", "edits"), [(["extra.txt"], 1), (["extra.txt", "new.txt"], 2)])
def test_a_fix_stands_unless_the_whole_edit_is_gone(local, github, deleted, edits):
    install_hook(local.repository, "pre-push", '[ -e "$OUTSIDE/yes" ]')
    report = publish(local, checked(f"{EDIT}; echo x > extra.txt", CHECK))
    for name in deleted:
        Path(report["branch"]["worktree"], name).unlink()
    (local.outside / "yes").touch()
    assert rerun(local, report)["outcome"] == "success"
    pushed = files_on(github.bare)
    assert (len(lines(local, "edits")), pushed["new.txt"], "extra.txt" in pushed) == (
        edits,
        "new\n",
        edits == 2,
    )
    assert ("extra.txt" in lines(local, "checks")[-1]) == (edits == 2)


@pytest.mark.parametrize("commits", ["", "; git add -A; git commit -qm own"])
def test_the_advice_after_a_secret_leads_to_a_push_without_it(local, github, commits):
    report = publish(local, checked(LEAK + commits))
    assert report["error"]["code"] == "secret_in_work"
    worktree, reset = re.search(r"; in (\S+), run `git (.*?)`", report["error"]["message"]).groups()
    Path(worktree, "debug.txt").unlink()
    if commits:
        report = rerun(local, report)
        assert report["error"]["code"] == "secret_in_work" and not has_token(github.bare)
    git(worktree, *reset.split())
    assert rerun(local, report)["outcome"] == "success"
    assert files_on(github.bare)["new.txt"] == "new\n" and not has_token(github.bare)
    assert subjects(github.bare) == subjects(local.repository) == ["Add a thing"]


def test_what_was_pushed_before_a_secret_came_stays(local, github):
    install_hook(local.repository, "pre-push", '[ -e "$OUTSIDE/yes" ]')
    first = publish(local, checked(EDIT))
    (local.outside / "yes").touch()
    subprocess.run(["git", "push", "--quiet", "origin", "topic"], cwd=local.repository, check=True)
    (fix := Path(first["branch"]["worktree"], "fix.txt")).write_text(TOKEN)
    report = rerun(local, first)
    assert report["error"]["code"] == "secret_in_work"
    fix.write_text("clean")
    assert rerun(local, report)["outcome"] == "success"
    assert files_on(github.bare)["fix.txt"] == "clean" and not has_token(github.bare)
    assert git(github.bare, "rev-parse", "topic^").strip() == first["branch"]["commit"]


def test_a_secret_in_the_base_is_not_blamed_on_the_worktree(local, github):
    (local.repository / "old.txt").write_text(TOKEN)
    git(local.repository, "add", "old.txt")
    git(local.repository, "commit", "--quiet", "--message", "Old")
    error = publish(local, base="main")["error"]
    assert (error["code"], has_token(github.bare)) == ("push_failed", False) and "`--base`" in error["message"]
