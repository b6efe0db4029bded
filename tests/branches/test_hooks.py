"""Hooks that fix files, that refuse a title, and that the work itself changes."""

import json

import pytest

from graphx.protocol.errors import GraphXError
from tests.branches.scenes import branches, checked, files_on, install_hook, on_branch, subjects
from tests.branches.test_branches import ADD, commit, rerun
from tests.support.repository import git
from tests.workspace.merging import write_script

FIXER = "! grep -q new new.txt || { sed -i s/new/fixed/ new.txt; echo also >> README.md; exit 1; }"
NO_BAD = "! grep BAD README.md"


def test_what_a_failing_hook_fixed_in_the_commits_files_is_committed_and_checked(local):
    install_hook(local.repository, "pre-commit", FIXER)
    assert (
        on_branch(local, checked("echo new > new.txt", "grep new new.txt"))["error"]["code"] == "stale_evidence"
    )
    assert on_branch(local, ADD)["outcome"] == "success"
    assert files_on(local.repository) == {"README.md": "scratch\n", "new.txt": "fixed\n"}


@pytest.mark.parametrize(
    ("deed", "runs"), [("echo more >> new.txt", 2), ("touch new.txt", 1), ("rm new.txt", 1)]
)
def test_a_hook_that_keeps_failing_runs_again_only_after_a_fix(local, deed, runs):
    install_hook(local.repository, "pre-commit", f"echo ran >> $OUTSIDE/runs; {deed}; exit 1")
    assert on_branch(local, ADD)["error"]["code"] == "commit_refused"
    assert (local.outside / "runs").read_text() == "ran\n" * runs


def test_a_rerun_takes_another_title_for_a_hook_that_refused_the_first(local):
    install_hook(local.repository, "commit-msg", 'grep -q "^feat: " "$1"')
    refused = on_branch(local, checked("echo once >> new.txt"))
    assert f"`graphx rerun {refused['run']} --title TEXT`" in refused["error"]["message"]
    local.product.cli("rerun", refused["run"], "--title", "feat: a thing")
    assert (subjects(local.repository), files_on(local.repository)["new.txt"]) == (["feat: a thing"], "once\n")


def test_a_rerun_in_the_checkout_has_no_title(local):
    with pytest.raises(GraphXError, match="--branch"):
        rerun(local, local.run(ADD), title="Other")


def track_hook(repository, script, files=None):
    write_script(repository / "ci/guards/pre-commit", script)
    git(repository, "config", "core.hooksPath", "ci/guards")
    commit(repository, files or {})


@pytest.mark.parametrize(
    ("script", "files", "dodge"),
    [
        (NO_BAD, {}, "rm ci/guards/pre-commit"),
        (NO_BAD, {}, "chmod -x ci/guards/pre-commit; git commit -qam Off"),
        ("sh lefthook.yml", {"lefthook.yml": NO_BAD}, "echo true > lefthook.yml"),
        (
            f"! grep -q lint-staged package.json || {NO_BAD}",
            {"package.json": json.dumps({"lint-staged": {"*": "lint"}})},
            "echo {} > package.json",
        ),
    ],
)
def test_a_commit_must_pass_the_hooks_that_the_work_changed_as_they_were(local, script, files, dodge):
    track_hook(local.repository, script, files)
    report = on_branch(local, checked(f"{dodge}; echo BAD >> README.md"))
    assert (report["error"]["code"], branches(local.repository)) == ("commit_refused", ["main"])
    assert "as it was" in report["error"]["message"]
    assert on_branch(local, checked(f"{dodge}; echo good >> README.md"))["outcome"] == "success"
    assert git(local.repository, "diff", "--name-only", "main", "topic", ":!README.md")


def test_a_change_to_a_hook_that_the_user_has_made_too_is_accepted(local):
    track_hook(local.repository, NO_BAD)
    report = on_branch(local, checked("rm ci/guards/pre-commit; echo BAD >> README.md"))
    assert report["outcome"] is None
    (local.repository / "ci/guards/pre-commit").unlink()
    assert rerun(local, report)["outcome"] == "success"
