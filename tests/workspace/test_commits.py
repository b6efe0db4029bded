"""Merges and their commits in repositories that are set up in less usual ways."""

import os
import shutil
import subprocess

import pytest

from graphx.adapters.host.workspace.executor import WorkspaceExecutor
from graphx.adapters.host.workspace.worktrees import CheckoutExecution
from tests.support.repository import git, make_repository, write_files
from tests.workspace.conftest import execute, on_disk
from tests.workspace.merging import lines, merge, write_script

FOLDERS = {"a/x": "x\n", "b/y": lines(), "b/z": "z\n"}
NOTHING = {"files": [], "conflicts": []}


def committed(repo):
    return git(repo, "show", "--format=", "--name-status", "--no-renames")


def with_submodule(bench, *, checked_out=True):
    library, repo = make_repository(bench.folder / "library", {"code": "1\n"}), bench.repository()
    submodule(repo, "add", library, "sub")
    git(repo, "commit", "--quiet", "--message=Add")
    if not checked_out:
        submodule(repo, "deinit", "sub")
    return repo, bench.checkout(repo)


def submodule(root, *arguments):
    git(root, "-c", "protocol.file.allow=always", "submodule", "--quiet", *arguments)


@pytest.mark.parametrize("commit", [None, "M"])
@pytest.mark.parametrize("change", ["move", "add", "remove"])
def test_changed_submodule_pointer_refuses_the_merge(bench, change, commit):
    repo, work = with_submodule(bench)
    if change == "move":
        git(work / "sub", "commit", "--quiet", "--allow-empty", "--message=Next")
    elif change == "add":
        submodule(work, "add", bench.folder / "library", "sub2")
    else:
        git(work, "rm", "--quiet", "--force", "sub")
    before = bench.measure(repo)
    failure = (merge(bench, repo, work, commit=commit) if commit else bench.merge(repo, work)).failure
    assert (failure.code, "pointer of the submodule sub" in failure.message) == ("submodule_changed", True)
    assert bench.measure(repo) == before


def test_submodule_that_the_workspace_moved_likewise_lets_the_merge_through(bench):
    repo, work = with_submodule(bench)
    write_files(work, {"sub/code": "2\n", "new": "n"})
    git(work / "sub", "commit", "--quiet", "--all", "--message=Next")
    git(repo / "sub", "pull", "--quiet", work / "sub", "HEAD")
    assert bench.merge(repo, work) == {"files": ["new"], "conflicts": []}


def test_submodule_checked_out_only_in_the_worktree_is_no_edit_until_it_is_edited(bench):
    repo, work = with_submodule(bench, checked_out=False)
    submodule(work, "update", "--init")
    write_files(work, {"new": "n"})
    assert merge(bench, repo, work, commit="M", checkout=True)["files"] == ["new"]
    write_files(work, {"sub/code": "2\n"})
    assert bench.merge(repo, work).failure.code == "submodule_changed"
    assert os.listdir(repo / "sub") == []


def test_submodule_put_away_in_the_worktree_is_not_deleted(bench):
    repo, work = with_submodule(bench)
    submodule(work, "deinit", "--force", "sub")
    assert bench.merge(repo, work) == NOTHING


def test_narrowing_a_worktree_deletes_nothing_and_keeps_what_was_committed_there(bench):
    repo = bench.repository(FOLDERS)
    work = bench.checkout(repo)
    write_files(work, {"b/y": lines(l1="agent")})
    git(work, "commit", "--quiet", "--all", "--message=Edit")
    git(work, "sparse-checkout", "set", "a")
    write_files(work, {"a/x": "new\n"})
    assert merge(bench, repo, work, commit="M", checkout=True)["files"] == ["a/x", "b/y"]
    assert committed(repo) == "M\ta/x\nM\tb/y\n"
    assert git(repo, "status", "--short") == ""


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_widening_a_worktree_is_no_edit_but_what_it_then_edits_is(bench, index):
    repo = bench.repository(FOLDERS | {"b/same": "s\n"})
    git(repo, "sparse-checkout", "set", index, "a")
    work = bench.checkout(repo)
    git(work, "sparse-checkout", "disable")
    assert merge(bench, repo, work, commit="M") == NOTHING
    write_files(work, {"b/y": lines(l1="agent")})
    (work / "b/z").unlink()
    assert bench.merge(repo, work)["conflicts"] == ["b/z"]
    merge(bench, repo, work, commit="M", checkout=True)
    assert committed(repo) == "M\tb/y\nD\tb/z\n"
    assert on_disk(repo).keys() == {"a/x", "b/y"}
    assert git(repo, "status", "--short") == ""


def test_edit_of_a_file_that_the_workspace_has_since_left_out_is_no_conflict(bench):
    repo = bench.repository(FOLDERS)
    work = bench.checkout(repo)
    git(repo, "sparse-checkout", "set", "a")
    write_files(work, {"b/y": lines(l1="agent")})
    assert merge(bench, repo, work, commit="M") == {"files": ["b/y"], "conflicts": []}
    assert git(repo, "show", "HEAD:b/y") == lines(l1="agent")


@pytest.mark.parametrize(("flag", "tag"), [("--skip-worktree", "S"), ("--assume-unchanged", "h")])
def test_flag_that_hides_a_local_password_stays(bench, flag, tag):
    repo = bench.repository({"config": lines()})
    git(repo, "update-index", flag, "config")
    write_files(repo, {"config": lines(l15="password")})
    write_script(repo / ".git/hooks/pre-commit", "git add --all")
    work = bench.checkout(repo)
    write_files(work, {"config": lines(l1="agent", l15="password")})
    merge(bench, repo, work, commit="M")
    git(repo, "commit", "--quiet", "--all", "--allow-empty", "--no-verify", "--message=Next")
    assert git(repo, "ls-files", "-v") == f"{tag} config\n"
    assert git(repo, "show", "HEAD:config") == lines(l1="agent")
    assert (repo / "config").read_text() == lines(l1="agent", l15="password")


def test_repository_of_another_user_is_refused_until_it_is_called_safe(bench, monkeypatch):
    repo = bench.repository({"f": "1\n", ".gitattributes": "f filter=mark\n"})
    work = bench.checkout(repo)
    write_files(work, {"f": "2\n"})
    git(repo, "config", "filter.mark.clean", f"touch {bench.folder}/ran; cat")
    if os.geteuid() == 0:
        os.chown(repo, 12345, 12345)
    else:
        # Only root can give a folder away. Git has a switch for this, and both must see another owner.
        real = shutil.which("git")
        write_script(bench.folder / "bin/git", f'GIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec {real} "$@"')
        monkeypatch.setenv("PATH", f"{bench.folder}/bin:{os.environ['PATH']}")
        monkeypatch.setattr(os, "geteuid", lambda: 12345)
    before, index = bench.measure(repo), (repo / ".git/index").read_bytes()

    assert merge(bench, repo, work, commit="M").failure.code == "unsafe_repository"
    assert (
        execute(WorkspaceExecutor(CheckoutExecution, bench.workspaces), bench.checkout_job(repo)).failure.code
        == "unsafe_repository"
    )
    assert (bench.measure(repo), (repo / ".git/index").read_bytes()) == (before, index)
    assert not (bench.folder / "ran").exists()

    write_files(bench.folder, {"user/.gitconfig": "[safe]\ndirectory = *\n"})
    assert merge(bench, repo, work, commit="M")["files"] == ["f"]


def test_split_index_that_expires_at_once_survives(bench):
    repo = bench.repository({"f": "1\n", "staged": "1\n"})
    git(repo, "config", "core.splitIndex", "true")
    git(repo, "config", "splitIndex.sharedIndexExpire", "now")
    write_files(repo, {"staged": "2\n"})
    git(repo, "add", "staged")
    write_script(repo / ".git/hooks/pre-commit", "git add f")
    work = bench.checkout(repo)
    write_files(work, {"f": "2\n"})
    merge(bench, repo, work, commit="M", checkout=True)
    assert (committed(repo), git(repo, "status", "--short")) == ("M\tf\n", "M  staged\n")


@pytest.mark.parametrize("renamer", ["workspace", "worktree"])
def test_folder_has_one_spelling_where_case_is_ignored(bench, renamer):
    repo = bench.repository({"A/old": "o\n", "A/edit": "1\n"})
    git(repo, "config", "core.ignoreCase", "true")
    if renamer == "workspace":
        (repo / "A").rename(repo / "a")
    work = bench.checkout(repo)
    if renamer == "worktree":
        (work / "A").rename(work / "a")
    write_files(work, {"a/new": "n\n", "a/edit": "2\n"})
    merge(bench, repo, work, commit="M")
    folder = "A" if renamer == "workspace" else "a"
    paths = [f"{folder}/{name}" for name in ("edit", "new", "old")]
    assert git(repo, "ls-tree", "-r", "--name-only", "HEAD").split() == git(repo, "ls-files").split() == paths
    assert git(repo, "show", f"HEAD:{folder}/edit") == "2\n"


def test_partial_clone_commits_while_its_remote_is_away(bench):
    remote, repo = bench.repository(FOLDERS, "remote"), bench.folder / "clone"
    git(remote, "config", "uploadpack.allowFilter", "true")
    git(bench.folder, "clone", "--quiet", "--filter=blob:none", "--sparse", f"file://{remote}", repo)
    git(repo, "sparse-checkout", "set", "a")
    shutil.rmtree(remote)
    write_script(repo / ".git/hooks/pre-commit", "git diff --cached --check")
    work = bench.checkout(repo)
    write_files(work, {"a/x": "new\n"})
    assert merge(bench, repo, work, commit="M", checkout=True)["files"] == ["a/x"]
    assert committed(repo) == "M\ta/x\n"


@pytest.mark.parametrize("way", ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_COUNT", "name only"])
def test_identity_is_found_as_in_the_users_shell(bench, monkeypatch, way):
    repo = bench.repository()
    work = bench.checkout(repo)
    write_files(work, {"new": "n"})
    git(repo, "config", "user.useConfigOnly", "true")
    if way == "name only":
        git(repo, "config", "user.name", "Owner")
    elif way == "GIT_CONFIG_COUNT":
        monkeypatch.setenv(way, "2")
        for number, (key, value) in enumerate([("user.name", "Owner"), ("user.email", "o@graphx.invalid")]):
            monkeypatch.setenv(f"GIT_CONFIG_KEY_{number}", key)
            monkeypatch.setenv(f"GIT_CONFIG_VALUE_{number}", value)
    else:
        write_files(bench.folder, {"config": "[user]\nname = Owner\nemail = o@graphx.invalid\n"})
        monkeypatch.setenv(way, str(bench.folder / "config"))
    merge(bench, repo, work, commit="M")
    email = "graphx@localhost" if way == "name only" else "o@graphx.invalid"
    assert git(repo, "log", "-1", "--format=%an %cn %ae") == f"Owner Owner {email}\n"


def test_commit_is_signed_if_the_repository_says_so(bench):
    repo, key = bench.repository(), bench.folder / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    for setting in (("gpg.format", "ssh"), ("user.signingKey", key), ("commit.gpgSign", "true")):
        git(repo, "config", *setting)
    work = bench.checkout(repo)
    write_files(work, {"new": "n"})
    merge(bench, repo, work, commit="M")
    assert "BEGIN SSH SIGNATURE" in git(repo, "cat-file", "commit", "HEAD")


def test_filter_that_is_a_script_in_the_checkout_still_cleans(bench):
    repo = bench.repository({".gitattributes": "*.conf filter=hide\n"})
    write_script(repo / "tools/hide", "sed s/password/hidden/")
    git(repo, "config", "filter.hide.clean", "./tools/hide")
    work = bench.checkout(repo)
    write_files(work, {"tools/db.conf": "password\n"})
    merge(bench, repo, work, commit="M")
    assert git(repo, "show", "HEAD:tools/db.conf") == "hidden\n"


def test_what_the_workspace_already_has_of_the_work_is_committed_too(bench):
    text = [f"{number}\n" for number in range(30)]

    def edited(*numbers):
        return "".join("edited\n" if number in numbers else line for number, line in enumerate(text))

    repo = bench.repository({"text": edited(), "gone": "x\n"})
    work = bench.checkout(repo)
    write_files(work, {"text": edited(1, 10), "new": "n\n"})
    write_files(repo, {"text": edited(1, 20), "new": "n\n"})
    for root in (work, repo):
        os.unlink(root / "gone")
    merge(bench, repo, work, commit="M")
    assert git(repo, "ls-tree", "--name-only", "HEAD").split() == ["new", "text"]
    assert git(repo, "show", "HEAD:text") == edited(1, 10)
    assert (git(repo, "status", "--short"), (repo / "text").read_text()) == (" M text\n", edited(1, 10, 20))
