import os

import pytest

from graphx.adapters.host.workspace.checkouts import holds_git_work, moved_submodules
from graphx.adapters.host.workspace.repository import left_out_by_sparse, repository_at
from graphx.adapters.host.workspace.snapshots import key_of
from graphx.protocol.workspace import Place
from tests.support.repository import git, write_files
from tests.workspace.conftest import on_disk
from tests.workspace.merging import merge

FROM_FILES = ("-c", "protocol.file.allow=always")


def with_submodules(bench):
    library = bench.repository({"lib.py": "1\n"}, "library")
    repo = bench.repository({"a/x": "x\n", "b/y": "y\n"})
    for name in ("sub", "unused"):
        git(repo, *FROM_FILES, "submodule", "--quiet", "add", str(library), name)
    git(repo, "commit", "--quiet", "--message=Submodules")
    git(repo, "submodule", "--quiet", "deinit", "unused")
    return repo


def commit(root, files):
    write_files(root, files)
    git(root, "add", "--all")
    git(root, "commit", "--quiet", "--message=Work")
    return git(root, "rev-parse", "HEAD").strip()


def test_git_commands_in_a_worktree_leave_the_users_git_directory_as_it_was(bench):
    repo = with_submodules(bench)
    before = on_disk(repo / ".git")
    work = bench.checkout(repo)
    for root, command in [
        (work, "-c protocol.file.allow=always submodule update --init"),
        (work, "submodule sync"),
        (work, "lfs install --local"),
        (work, "config core.hooksPath .husky"),
        (work, "remote add fork ../fork"),
        (work, "switch --create topic"),
        (work / "sub", "remote set-url origin elsewhere"),
        (work, "submodule deinit --force sub"),
        (work, "sparse-checkout set a"),
        (work, "gc --prune=now"),
    ]:
        git(root, *command.split())
    assert (work / "unused/lib.py").exists()
    assert on_disk(repo / ".git") == before
    assert git(repo, "status", "--short") == ""


def test_worktree_has_the_users_refs_remotes_hooks_and_settings(bench):
    upstream = bench.repository(name="upstream")
    git(bench.folder, "clone", "--quiet", "upstream", "repo")
    repo = bench.folder / "repo"
    git(repo, "remote", "set-url", "origin", "../upstream")
    git(repo, "tag", "--annotate", "--message=One", "v1")
    commit(repo, {"new": "n\n"})
    git(repo, "config", 'odd.sub "sec\\tion.key', ' a "b" \\ #c\nd')
    write_files(repo / ".git", {"info/exclude": "*.log\n", "hooks/pre-push": "#!/bin/sh\ntouch pushed.log\n"})
    (repo / ".git/hooks/pre-push").chmod(0o755)
    settings = {".gitconfig": f'[includeIf "gitdir:{repo}/"]\npath = work', "work": "[user]\nemail = me@work"}
    write_files(os.environ["HOME"], settings)
    outer = bench.checkout(repo)
    made = commit(outer, {"outer": "o\n"})
    work = bench.checkout(bench.worktree(outer))
    bench.workspaces.remove_worktree(bench.worktree(outer))

    for command in ("log main", "diff origin/main main", "describe main", "log origin", "status --short"):
        assert git(work, *command.split()) == git(repo, *command.split())
    assert git(work, "config", 'odd.sub "sec\\tion.key') == ' a "b" \\ #c\nd\n'
    assert git(work, "config", "user.email") == "me@work\n"
    git(work, "push", "--quiet", "origin", "HEAD:refs/heads/topic")
    assert git(upstream, "rev-parse", "topic").strip() == made
    assert ((work / "pushed.log").exists(), git(work, "status", "--short")) == (True, "")


def test_linked_hooks_run_in_a_worktree_whether_or_not_their_scripts_are_tracked(bench):
    repo = bench.repository({".gitignore": "/local\n*.log\n", "tracked": ""})
    write_files(repo, {name: f"#!/bin/sh\ntouch {name}.log\n" for name in ("tracked", "local")})
    for name, hook in (("tracked", "pre-commit"), ("local", "commit-msg")):
        (repo / name).chmod(0o755)
        (repo / ".git/hooks" / hook).symlink_to(f"../../{name}")
    work = bench.checkout(repo)
    commit(work, {"tracked": "#!/bin/sh\ntouch edited.log\n"})
    assert {path.name for path in work.glob("*.log")} == {"edited.log", "local.log"}


def test_worktree_is_merged_after_the_user_has_pruned_the_commit_that_it_began_on(bench):
    repo = bench.repository()
    commit(repo, {"second": ""})
    work = bench.checkout(repo)
    write_files(work, {"new": "n\n"})
    for command in ("commit --amend -m Reworded", "reflog expire --expire=now --all", "gc --prune=now"):
        git(repo, *command.split())
    assert merge(bench, repo, work, commit="Merge")["files"] == ["new"]


def test_worktree_of_a_partial_clone_fetches_what_it_lacks(bench):
    upstream = bench.repository({"a": "old\n"}, "upstream")
    commit(upstream, {"a": "new\n"})
    git(upstream, "config", "uploadpack.allowFilter", "true")
    git(bench.folder, "clone", "--quiet", "--filter=blob:none", upstream.as_uri(), "repo")
    assert git(bench.checkout(bench.folder / "repo"), "show", "HEAD~:a") == "old\n"


@pytest.mark.parametrize(("setup", "name"), [("crypt init", "git-crypt"), ("lfs install --local", "lfs")])
def test_filters_work_in_a_worktree_as_in_the_users_checkout(bench, setup, name):
    repo = bench.repository()
    git(repo, *setup.split())
    commit(
        repo,
        {".gitattributes": f"secret filter={name} diff={name}\n", "secret": "the first of the passwords\n"},
    )
    work = bench.checkout(repo)
    assert git(work, "status", "--short") == ""
    for root in (repo, work):
        write_files(root, {"secret": "the second of the passwords\n"})
    assert git(work, "diff") == git(repo, "diff") != ""
    git(work, "restore", "secret")
    assert (work / "secret").read_text() == "the first of the passwords\n"


@pytest.mark.parametrize(
    ("commands", "holds"),
    [
        (["commit -am Detached"], False),
        (["branch empty"], False),
        (["stash"], True),
        (["switch -c topic", "commit -am Topic"], True),
        (["switch main", "commit -am Main", "switch --detach"], True),
        (["switch -c topic", "commit -am Topic", "push {repo} topic"], False),
        (["-C sub switch -c topic", "-C sub commit --allow-empty -m Topic"], True),
    ],
)
def test_worktree_holds_git_work_only_if_removing_it_would_lose_some(bench, commands, holds):
    repo = with_submodules(bench) if "sub" in commands[0] else bench.repository({"a/x": "x\n"})
    git(repo, "switch", "--quiet", "--create", "dropped-later")
    commit(repo, {"mine": ""})
    git(repo, "switch", "--quiet", "main")
    work = bench.checkout(repo)
    git(repo, "branch", "-D", "dropped-later")
    write_files(work, {"a/x": "edited\n"})
    for command in commands:
        git(work, *command.format(repo=repo).split())
    assert holds_git_work(bench.worktree(work)) is holds


def test_only_a_submodule_that_the_worktree_moved_counts_as_moved(bench):
    repo = with_submodules(bench)
    commit(repo / "sub", {"lib.py": "the user's, not yet staged\n"})
    work = bench.checkout(repo)
    git(work, *FROM_FILES, "submodule", "update", "--init", "unused")
    assert moved_submodules(bench.worktree(work)) == {}
    moved = commit(work / "sub", {"lib.py": "2\n"})
    git(work, "rm", "--force", "unused")
    assert moved_submodules(bench.worktree(work)) == {b"sub": moved, b"unused": ""}


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_files_that_a_sparse_checkout_leaves_out_are_told_from_deleted_ones(bench, index):
    repo = bench.repository({"a/x": "", "a/deleted": "", "b/deep/y": "", "c/z": ""})
    git(repo, "sparse-checkout", "set", index, "a", "c")
    work = bench.checkout(repo)
    (work / "a/deleted").unlink()
    assert left_out_by_sparse(repository_at(bytes(work))) == {b"b/deep/y"}
    git(work, "sparse-checkout", "set", "a", "b")
    assert left_out_by_sparse(repository_at(bytes(work))) == {b"c/z"}
    assert left_out_by_sparse(repository_at(bytes(repo))) == {b"b/deep/y"}


def test_linked_worktree_of_an_earlier_release_is_merged_and_removed(bench):
    repo = bench.repository()
    work = bench.home / "worktrees/old"
    git(repo, "worktree", "add", "--quiet", "--detach", str(work))
    place = Place(str(work), str(repo))
    bench.bases[place.root] = (place, bench.measure(place).tree)
    store = bench.home / "snapshots" / key_of(place.origin).decode()
    write_files(store, {f"checkouts/{key_of(place.root).decode()}": f"{repo}/.git\0"})
    write_files(work, {"new": "n\n"})
    git(work, "branch", "shared")

    assert merge(bench, repo, work, commit="Merge")["files"] == ["new"]
    assert not holds_git_work(place)
    bench.workspaces.remove_worktree(place)
    assert (work.exists(), (repo / ".git/worktrees").exists()) == (False, False)
