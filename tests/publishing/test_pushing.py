"""The push of a branch and of its receipt."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import graphx
from graphx.adapters.host.publishing.remotes import GitRemote
from graphx.adapters.host.workspace.repository import repository_at
from graphx.protocol.errors import GraphXError
from tests.branches.scenes import checked, install_hook, on_branch, own_state
from tests.publishing.scenes import NOTES, commit, publish, refs, rerun, script, start
from tests.receipts.scenes import make_key, sign_with
from tests.support.repository import git, write_files


@pytest.mark.slow
def test_the_hook_runs_on_the_pushed_files_and_a_rerun_finishes_once_it_agrees(local, github):
    hook = (
        'cat new.txt - > "$OUTSIDE/seen"; echo spoilt > README.md; git add .; echo No.; [ -e "$OUTSIDE/yes" ]'
    )
    install_hook(local.repository, "pre-push", hook)
    before = own_state(local.repository)
    report = publish(local, checked('echo new > new.txt; echo >> "$OUTSIDE/edits"; rm .git/hooks/pre-push'))
    assert report["error"]["code"] == "push_failed"
    assert all(each in report["error"]["message"] for each in ("No.", f"`graphx rerun {report['run']}`"))
    assert (refs(github.bare), github.pulls()) == (["refs/heads/main"], [])

    (local.outside / "yes").touch()
    again, landed = rerun(local, report), report["branch"]["commit"]
    assert (again["outcome"], again["branch"]["commit"]) == ("success", landed)
    assert (
        local.outside / "seen"
    ).read_text() == f"new\nrefs/heads/topic {landed} refs/heads/topic {'0' * 40}\n"
    assert [each["headRefOid"] for each in github.pulls()] == [landed]
    assert git(local.repository, "rev-parse", "origin/topic").strip() == landed
    assert (own_state(local.repository), (local.outside / "edits").read_text()) == (before, "\n")
    assert not list(local.product.home.glob("worktrees/*/*"))


@pytest.mark.slow
def test_a_name_that_is_taken_meanwhile_is_not_forced_and_a_rerun_takes_another(local, github):
    run = start(local)
    commit(local.repository, "theirs")
    git(local.repository, "push", "--quiet", str(github.bare), "main:topic")
    report = local.follow(run)
    assert (report["error"]["code"], "--branch NAME" in report["error"]["message"]) == ("branch_taken", True)
    with pytest.raises(GraphXError, match="already exists"):
        rerun(local, report)
    assert rerun(local, report, branch="other")["outcome"] == "success"
    assert git(github.bare, "rev-parse", "topic") == git(local.repository, "rev-parse", "main")
    assert [each["headRefName"] for each in github.pulls()] == ["other"]


@pytest.mark.slow
def test_the_branch_is_published_though_the_remote_refuses_notes(local, github):
    script(github.bare / "hooks" / "pre-receive", "! grep -q refs/notes")
    report = publish(local)
    assert (report["outcome"], len(github.pulls())) == ("success", 1)
    assert "note did not reach the remote" in report["branch"]["remarks"][0]
    assert "pre-receive hook declined" in str(local.product.sql("SELECT value FROM v_nodes"))


def test_notes_that_are_sent_at_once_all_arrive_beside_those_of_others(local, github):
    git(github.bare, "notes", NOTES, "add", "--message=theirs", "main")
    commits = []
    for name in "abcde":
        commit(local.repository, name)
        git(local.repository, "notes", NOTES, "add", "--message", name)
        commits.append(git(local.repository, "rev-parse", "HEAD").strip())
    remote = GitRemote(repository_at(os.fsencode(local.repository)), "origin")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(remote.send_note, commits[:4]))
    remote.send_note(commits[0])
    notes = (line.split()[0] for line in git(github.bare, "notes", NOTES, "list").splitlines())
    assert sorted(git(github.bare, "show", each).strip() for each in notes) == [*"abcd", "theirs"]
    assert git(github.bare, "rev-list", "--count", "refs/notes/graphx") == "5\n"


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--skip-repo",)])
def test_files_in_git_lfs_are_uploaded_with_or_without_its_hook(local, github, options):
    git(local.repository, "lfs", "install", "--local", *options)
    git(local.repository, "config", "lfs.url", f"file://{github.bare}")
    report = publish(local, checked("echo '*.bin filter=lfs -text' > .gitattributes; echo large > a.bin"))
    assert report["outcome"] == "success", report["error"]
    assert git(github.bare, "show", "topic:a.bin").startswith("version ")
    assert [each.read_text() for each in github.bare.glob("lfs/objects/*/*/*")] == ["large\n"]


@pytest.mark.slow
def test_the_hook_has_what_was_set_up_and_a_fresh_clone_verifies_the_branch(local, github):
    product = local.product
    write_files(local.repository, {".graphx/config.toml": 'setup = "mkdir tools; echo linted > tools/lint"\n'})
    install_hook(local.repository, "pre-push", "cat tools/lint && git branch --show-current")
    commit(local.repository, "unpushed")
    done = product.cli("run", product.workflow(checked("echo new > new.txt")), "--pr", "--base=main")
    ((run,),), (pull,) = product.sql("SELECT run FROM v_runs"), github.pulls()
    assert "1 earlier commit" in done.stderr
    assert f"linted\n{pull['headRefName']}\n" in product.cli("logs", run, "push-branch").stdout
    git(local.outside, "clone", "--quiet", "--branch", pull["headRefName"], str(github.bare), "clone")
    git(local.outside / "clone", "fetch", "--quiet", "origin", "refs/notes/graphx:refs/notes/graphx")
    assert "is verified" in product.cli("verify", "HEAD", cwd=local.outside / "clone").stdout


@pytest.mark.slow
def test_a_receipt_that_is_signed_later_is_published_and_read_where_notes_have_diverged(local, github):
    private = on_branch(local, checked("touch private"), "private")["branch"]["commit"]
    run, (key, signers) = publish(local)["run"], make_key(local)
    git(local.outside, "clone", "--quiet", "--branch=topic", str(github.bare), "clone")
    git(clone := local.outside / "clone", "fetch", "--quiet", "origin", "refs/notes/*:refs/notes/*")
    sign_with(local, key)
    local.product.cli("receipt", run, "--push")
    assert graphx.verify("topic", directory=github.bare, allowed_signers=signers)
    assert private not in git(github.bare, "notes", NOTES, "list")

    assert not graphx.verify("topic", directory=clone, allowed_signers=signers)
    git(clone, *graphx.verify("origin/main", directory=clone).fix.split("`")[1].split()[1:])
    assert graphx.verify("topic", directory=clone, allowed_signers=signers)


def test_a_note_replaces_the_remotes_at_any_depth_only_when_asked(local, github):
    head = git(local.repository, "rev-parse", "HEAD").strip()
    remote = GitRemote(repository_at(os.fsencode(local.repository)), "origin")
    git(local.repository, "notes", NOTES, "add", "--message=new")
    old = "".join(f"M 100644 inline {head[:2]}/{name}\ndata 4\nold\n" for name in (head[2:], "0" * 38))
    stream = f"commit refs/notes/graphx\ncommitter a <a@example.com> 0 +0000\ndata 0\n{old}"
    subprocess.run(["git", "fast-import", "--quiet"], cwd=github.bare, input=stream.encode(), check=True)
    for replaces, text in ((False, "old\n"), (True, "new\n"), (True, "new\n")):
        remote.send_note(head, replaces=replaces)
        assert git(github.bare, "notes", NOTES, "show", head) == text
    assert len(git(github.bare, "notes", NOTES, "list").splitlines()) == 2
    assert git(github.bare, "rev-list", "--count", "refs/notes/graphx") == "2\n"
