"""The tokens that `gh auth login` has stored."""

import os

import pytest

from tests.branches.scenes import checked, subjects
from tests.publishing.scenes import publish, put_on_path, refs, rerun
from tests.support.github import HOST, TOKEN

ACTIVE, IDLE, ELSEWHERE = f"active-{TOKEN}", "gho_made0up0idle", "gho_made0up0elsewhere"


@pytest.fixture(autouse=True)
def logins(github):
    """A variable has another token, which gh prefers."""
    (github.folder / "gh" / "hosts.yml").write_text(
        f"{HOST}: {{user: me, oauth_token: {ACTIVE}, users: {{me: {{oauth_token: {ACTIVE}}}, "
        f"idle: {{oauth_token: {IDLE}}}}}}}\n"
        f"other.invalid: {{user: me, oauth_token: {ELSEWHERE}, users: {{me: , 007: }}}}\n"
    )


def assert_refused(local, github, report, token):
    assert (refs(github.bare), github.pulls()) == (["refs/heads/main"], [])
    assert report["error"]["code"] == "secret_in_work"
    assert "token that gh has stored" in report["error"]["message"]
    own = (each for each in local.product.home.rglob("*") if each.is_file())
    kept = (each for each in own if not {"worktrees", "snapshots"} & set(each.parts))
    assert token not in str(report) and not [each for each in kept if token.encode() in each.read_bytes()]


def test_a_branch_that_holds_the_token_of_an_idle_account_is_not_pushed(local, github):
    report = publish(local, checked('grep -o "gho_[a-z0]*idle" "$GH_CONFIG_DIR/hosts.yml" > new.txt'))
    assert_refused(local, github, report, IDLE)


@pytest.mark.slow
def test_a_token_that_only_gh_can_read_is_asked_for_by_account(local, github):
    """Stands in for a keyring."""
    asked = '[ "$*$GH_ENTERPRISE_TOKEN" = "auth token --hostname other.invalid --user 007" ]'
    put_on_path(local, "gh", f'{asked} && exec echo gho_in0keyring\nPATH="{os.environ["PATH"]}" exec gh "$@"')
    report = publish(local, checked("printf gho_in0%s keyring > new.txt"))
    assert_refused(local, github, report, "gho_in0keyring")


@pytest.mark.slow
def test_stored_tokens_are_masked_in_the_title_the_text_the_subject_and_the_name(local, github):
    task = f"Use {IDLE} {ELSEWHERE}\n\nand {ACTIVE}"
    name = publish(local, name=None, inputs={"task": task})["branch"]["name"]
    (pull,) = github.pulls()
    assert [pull["title"]] == subjects(github.bare, name) == ["Use *** ***"]
    assert "made0up" not in name + pull["body"] and "active-" not in pull["body"]


@pytest.mark.slow
def test_a_reruns_title_is_masked_and_a_name_that_holds_a_token_is_not_pushed(local, github):
    report = publish(local, checked("touch new.txt", 'test -e "$OUTSIDE/yes"'), name=IDLE)
    (local.outside / "yes").touch()
    report = rerun(local, report, title=f"Use {IDLE}")
    assert (report["error"]["code"], refs(github.bare)) == ("push_failed", ["refs/heads/main"])
    assert rerun(local, report, branch="topic")["outcome"] == "success"
    assert subjects(github.bare) == ["Use ***"]
