import os
import shutil

import msgspec
import pytest

from graphx.protocol.workspace import Clues
from tests.support.repository import git, make_repository, write_files
from tests.workspace.conftest import on_disk
from tests.workspace.merging import lines, merge


def test_merge_brings_edits_additions_deletions_modes_and_swaps(bench):
    repo = bench.repository({"edit": "1\n", "gone/x": "x", "tool": "t", "file": "f", "folder/x": "y"})
    work = bench.checkout(repo)
    shutil.rmtree(work / "gone")
    shutil.rmtree(work / "folder")
    (work / "file").unlink()
    write_files(work, {"edit": "2\r\n", "new/deep/n": b"\0\1", "file/x": "1", "folder": "2"})
    (work / "tool").chmod(0o700)
    (work / "link").symlink_to("edit")
    index = (repo / ".git/index").read_bytes()

    result = bench.merge(repo, work)

    assert result["files"] == "edit file file/x folder folder/x gone/x link new/deep/n tool".split()  # noqa: SIM905
    assert bench.measure(repo).tree == bench.measure(bench.worktree(work)).tree
    assert not (repo / "gone").exists()
    assert (repo / ".git/index").read_bytes() == index
    assert bench.merge(repo, work) == {"files": [], "conflicts": []}


def test_merge_combines_with_uncommitted_work_in_the_same_file(bench):
    repo = bench.repository({"f": lines()})
    work = bench.checkout(repo)
    write_files(work, {"f": lines(l1="agent")})
    write_files(repo, {"f": lines(l15="user")})
    (repo / "f").chmod(0o600)
    assert bench.merge(repo, work) == {"files": ["f"], "conflicts": []}
    assert on_disk(repo) == {"f": (0o100600, lines(l1="agent", l15="user").encode())}


@pytest.mark.parametrize("renamer", ["workspace", "worktree"])
def test_edit_follows_a_renamed_file(bench, renamer):
    repo = bench.repository({"old": lines()})
    work = bench.checkout(repo)
    moves, edits = (repo, work) if renamer == "workspace" else (work, repo)
    (moves / "old").rename(moves / "new")
    write_files(edits, {"old": lines(l3="edited")})
    assert bench.merge(repo, work)["conflicts"] == []
    assert {path: content for path, (_, content) in on_disk(repo).items()} == {
        "new": lines(l3="edited").encode()
    }


def conflicting(bench):
    repo = bench.repository({"text": "1\n", "binary": b"\0a", "deleted": "d\n", ".gitignore": ""})
    work = bench.checkout(repo)
    write_files(work, {"text": "agent\n", "binary": b"\0b", "clean": "c", "cache": "agent", "kind/x": "x"})
    (work / "deleted").unlink()
    write_files(repo, {"text": "user\n", "binary": b"\0c", "deleted": "user\n", "kind": "file"})
    write_files(repo, {".gitignore": "cache\n", "cache": "ignored"})
    return repo, work, ["binary", "cache", "deleted", "kind/x", "text"]


def test_conflict_changes_nothing(bench):
    repo, work, conflicts = conflicting(bench)
    files, revision = on_disk(repo), bench.measure(repo)
    assert merge(bench, repo, work, commit="Merge") == {"files": [], "conflicts": conflicts}
    assert (on_disk(repo), bench.measure(repo)) == (files, revision)


def test_markers_keep_both_sides_and_make_no_commit(bench):
    repo, work, conflicts = conflicting(bench)
    files, head = on_disk(repo), bench.measure(repo).head
    assert merge(bench, repo, work, markers=True, commit="M") == {
        "files": ["clean", "text"],
        "conflicts": conflicts,
    }
    assert (repo / "text").read_text() == "<<<<<<< workspace\nuser\n=======\nagent\n>>>>>>> worktree\n"
    assert {path for path, file in on_disk(repo).items() if files.get(path) != file} == {"clean", "text"}
    assert bench.measure(repo).head == head


def test_file_that_the_worktree_only_ignored_is_not_deleted(bench):
    repo = bench.repository()
    write_files(repo, {"notes": "the user's"})
    work = bench.checkout(repo)
    write_files(work, {".gitignore": "notes\n"})
    assert bench.merge(repo, work)["files"] == [".gitignore"]
    assert (repo / "notes").exists()


def test_file_that_became_a_verifiers_report_is_not_deleted(bench):
    repo = bench.repository()
    write_files(repo, {"junit.xml": "the user's"})
    work = bench.checkout(repo)
    source, base = bench.bases[str(work)]
    write_files(work, {"junit.xml": "a report"})
    traces = bench.workspaces.traces(
        source, base, base, bench.measure(source).tree, Clues(remembered=frozenset(["junit.xml"]))
    )
    bench.bases[str(work)] = (msgspec.structs.replace(source, reports=traces.reports), base)
    assert bench.merge(repo, work)["files"] == []
    assert (repo / "junit.xml").read_text() == "the user's"


def test_copied_secret_that_the_worktree_stopped_ignoring_is_not_committed(bench):
    repo = bench.repository({".gitignore": ".env\n"})
    write_files(repo, {".env": "secret"})
    work = bench.checkout(repo, [".env"])
    write_files(work, {".gitignore": ""})
    assert merge(bench, repo, work, commit="M") == {"files": [".gitignore"], "conflicts": []}
    assert git(repo, "ls-tree", "--name-only", "HEAD") == ".gitignore\n"


def test_merge_never_writes_through_a_link(bench):
    repo = bench.repository({".gitignore": ""})
    work = bench.checkout(repo)
    write_files(work, {"out/file": "agent"})
    write_files(repo, {".gitignore": "out\n"})
    (bench.folder / "outside").mkdir()
    (repo / "out").symlink_to(bench.folder / "outside")
    assert bench.merge(repo, work, markers=True)["conflicts"] == ["out/file"]
    assert os.listdir(bench.folder / "outside") == []


def test_commit_leaves_staged_unstaged_and_untracked_work_even_in_the_same_file(bench):
    repo = bench.repository({"f": lines(), "other": "1\n", "gone": "x\n"})
    git(repo, "config", "user.name", "Owner")
    git(repo, "config", "user.email", "owner@graphx.invalid")
    write_files(repo, {"f": lines(l8="staged"), "other": "staged\n"})
    git(repo, "add", "--all")
    write_files(repo, {"f": lines(l8="staged", l16="unstaged"), "untracked": "u"})
    work = bench.checkout(repo)
    write_files(work, {"f": lines(l1="agent", l8="staged", l16="unstaged"), "new file": "n\n"})
    (work / "gone").unlink()

    assert merge(bench, repo, work, commit="--Fix $(it)")["files"] == ["f", "gone", "new file"]

    assert git(repo, "log", "-1", "--format=%an %s", "main") == "Owner --Fix $(it)\n"
    assert git(repo, "show", "--format=", "--name-status") == "M\tf\nD\tgone\nA\tnew file\n"
    assert git(repo, "show", "HEAD:f") == lines(l1="agent")
    assert git(repo, "show", ":f") == lines(l1="agent", l8="staged")
    assert (repo / "f").read_text() == lines(l1="agent", l8="staged", l16="unstaged")
    assert git(repo, "status", "--short") == "MM f\nM  other\n?? untracked\n"
    assert not [name for name in os.listdir(repo / ".git") if "graphx" in name or "lock" in name]


def test_commit_stores_files_as_git_add_would(bench):
    repo = bench.repository({".gitattributes": "*.txt text eol=crlf\n*.big filter=shout\n", "a.txt": b"1\r\n"})
    git(repo, "config", "filter.shout.clean", "tr a-z A-Z")
    work = bench.checkout(repo)
    write_files(work, {"a.txt": b"1\r\n2\r\n", "b.big": "quiet\n"})
    merge(bench, repo, work, commit="M")
    assert (git(repo, "cat-file", "-s", "HEAD:a.txt"), git(repo, "show", "HEAD:b.big")) == ("4\n", "QUIET\n")
    assert ((repo / "a.txt").read_bytes(), (repo / "b.big").read_text()) == (b"1\r\n2\r\n", "quiet\n")
    assert git(repo, "status", "--short") == ""


def test_commit_can_be_the_first_and_can_swap_a_file_for_a_directory(bench):
    root = bench.folder / "fresh"
    write_files(root, {"mine": "m"})
    git(root, "init", "--quiet")
    work = bench.checkout(root)
    write_files(work, {"a": "a"})
    merge(bench, root, work, commit="First")
    work = bench.checkout(root)
    (work / "a").unlink()
    write_files(work, {"a/b": "b"})
    merge(bench, root, work, commit="Second")
    assert git(root, "log", "--format=%s", "--name-only", "--no-renames").split() == [
        "Second",
        "a",
        "a/b",
        "First",
        "a",
    ]
    assert git(root, "status", "--short") == "?? mine\n"


@pytest.mark.parametrize("cause", ["uncommitted work", "nested repository", "in progress", "not a git repo"])
def test_commit_that_cannot_be_made_alone_fails_and_changes_nothing(bench, cause):
    repo = bench.repository({"f": "1\n"})
    if cause == "uncommitted work":
        write_files(repo, {"f": "user\n"})
    elif cause == "nested repository":
        make_repository(repo / "inner")
    elif cause == "in progress":
        write_files(repo, {".git/MERGE_HEAD": git(repo, "rev-parse", "HEAD")})
    else:
        shutil.rmtree(repo / ".git")
    work = bench.checkout(repo)
    write_files(work, {"f": "agent\n", "inner/new": "n"})
    before = bench.measure(repo)

    failure = merge(bench, repo, work, commit="M").failure

    assert failure.code == "commit_refused"
    assert cause in failure.message
    assert bench.measure(repo) == before


def test_merge_is_undone_if_the_branch_is_locked_by_someone_else(bench):
    repo = bench.repository()
    write_files(repo, {".git/refs/heads/main.lock": ""})
    os.utime(repo / ".git/refs/heads/main.lock", (1, 1))
    work = bench.checkout(repo)
    write_files(work, {"README.md": "new\n", "a/b": "b"})
    before = bench.measure(repo)
    assert merge(bench, repo, work, commit="M").failure.code == "git_failed"
    assert bench.measure(repo) == before
    assert [path.name for path in (repo / ".git").rglob("*.lock")] == ["main.lock"]
    assert git(repo, "status", "--short") == ""
