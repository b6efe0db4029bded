"""`protect` covers what a node commits or stages, as well as the files on disk."""

import json

import pytest

from graphx.protocol.errors import GraphXError
from graphx.protocol.requests import Rerun
from tests.support.repository import git, write_files

GIT = "git -c user.name=a -c user.email=a@b"
COMMIT = f"{GIT} commit -qm mine"


def protected(script):
    retry = {"maxAttempts": 2, "restore": True}
    it = {"type": "command", "protect": ["tests/**"], "retry": retry, "run": script}
    done = {"type": "terminal", "outcome": "success", "needs": ["it"]}
    return f"nodes: {json.dumps({'it': it, 'done': done})}"


@pytest.fixture(autouse=True)
def committed_test(local):
    write_files(local.repository, {"tests/a": "strict\n", ".gitattributes": "tests/crlf text\n"})
    git(local.repository, "add", "--all")
    git(local.repository, "commit", "--quiet", "--message", "tests")


@pytest.mark.parametrize(
    ("script", "path"),
    [
        (f"echo lax > tests/a; {COMMIT} -a; echo strict > tests/a", "tests/a"),
        (f"echo lax > tests/a; {COMMIT} -a; git checkout -q HEAD~ -- tests", "tests/a"),
        (f"git rm -q --cached tests/a; {COMMIT}", "tests/a"),
        (f"echo x > tests/new; git add tests; {COMMIT}; rm tests/new", "tests/new"),
        ("echo lax > tests/a; git add tests; echo strict > tests/a", "tests/a"),
        # A restore would leave it staged, for the second attempt to commit.
        ("echo lax > tests/a; git add tests", "tests/a"),
    ],
)
def test_change_that_is_committed_or_staged_fails_for_good_whatever_is_on_disk(local, script, path):
    it = local.run(protected(script))["nodes"]["it"]

    assert (it["error"]["code"], it["attempts"]) == ("protected_path", 1)
    assert f"committed or staged a change to {path}," in it["error"]["message"]


@pytest.mark.parametrize(
    "script", [f"echo x > code; git add -A; {COMMIT}", COMMIT, "git add -N .", "git reset -q"]
)
def test_node_may_commit_or_stage_the_users_own_edits_unchanged(local, script):
    write_files(local.repository, {"tests/a": "staged\n"})
    git(local.repository, "add", "tests")
    write_files(local.repository, {"tests/a": "unstaged\n", "tests/crlf": "a\r\nb\r\n"})

    assert local.run(protected(script))["outcome"] == "success"


def test_rerun_is_refused_until_the_forbidden_commit_is_gone(local):
    script = f"[ -e $OUTSIDE/good ] || {{ echo lax > tests/a; {COMMIT} -a; echo strict > tests/a; }}"
    run = local.run(protected(script))["run"]
    (local.outside / "good").touch()

    with pytest.raises(GraphXError, match="tests/a still has the change"):
        local.client.rerun(Rerun(run))
    git(local.repository, "reset", "--quiet", "HEAD~")

    assert local.follow(local.client.rerun(Rerun(run)))["outcome"] == "success"
