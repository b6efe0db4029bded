import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from graphx.adapters.host.workspace import scan, stamps
from graphx.protocol.errors import GraphXError
from tests.support.repository import git, make_repository, write_files
from tests.workspace.conftest import let_stamps_settle, on_disk


def test_locate_gives_one_identity_through_links_and_subfolders(bench):
    repo = bench.repository({"src/deep/a": ""})
    (bench.folder / "alias").symlink_to(repo / "src")
    (repo / "src/.git").mkdir()
    git(repo, "worktree", "add", "--quiet", "--detach", str(bench.folder / "linked"))
    locate = bench.workspaces.locate
    assert locate(str(bench.folder / "alias/deep")) == locate(str(repo)) == str(repo)
    assert locate(str(bench.folder / "linked/src")) == str(bench.folder / "linked")
    assert locate(str(bench.folder / "user")) == str(bench.folder / "user")
    with pytest.raises(GraphXError, match="not a directory"):
        locate(str(repo / "src/deep/a"))


def test_head_follows_commits_branches_packed_refs_and_linked_worktrees(bench):
    root = bench.folder / "project"
    write_files(root, {"HEAD": "a file with an awkward name"})

    def head(folder=root):
        let_stamps_settle()
        return bench.measure(folder).head

    assert head() == ""
    git(root, "init", "--quiet", "--initial-branch=main")
    assert head() == "refs/heads/main"
    for after in (["pack-refs", "--all"], ["pack-refs", "--all"], ["status"]):
        git(root, "commit", "--quiet", "--allow-empty", "--message=More")
        git(root, *after)
        commit = git(root, "log", "-1", "--format=%H").strip()
        assert head() == f"{commit} refs/heads/main"
    git(root, "worktree", "add", "--quiet", "-b", "side", str(bench.folder / "linked"))
    assert head(bench.folder / "linked") == f"{commit} refs/heads/side"
    git(root, "checkout", "--quiet", "--detach")
    assert head() == commit


def test_revision_has_tracked_and_untracked_files_but_nothing_ignored(bench):
    repo = bench.repository({".gitignore": "*.log\nbuild/\n", "docs/a": "", "node_modules/vendored": ""})
    write_files(bench.folder / "user", {".config/git/ignore": "*.swp\n"})
    write_files(
        repo, dict.fromkeys(["new", "a.log", "forced.log", "build/kept", "build/out", "x.swp", "mine"], "")
    )
    write_files(repo, dict.fromkeys(["src/__pycache__/a.pyc", "node_modules/x/y", ".pytest_cache/v"], ""))
    write_files(repo, {".git/info/exclude": "mine\n"})
    git(repo, "add", "--force", "forced.log", "build/kept")
    make_repository(repo / "nested", {"inner.log": "", ".gitignore": "own\n"})
    write_files(repo, {"nested/own": ""})
    for empty in (".codex", "src/.git", "empty/too"):
        (repo / empty).mkdir(parents=True)
    os.mkfifo(repo / "fifo")
    with socket.socket(socket.AF_UNIX) as listener, pytest.MonkeyPatch.context() as patch:
        patch.chdir(repo)
        listener.bind("socket")

    assert bench.paths(bench.place(repo, "docs/**")) == [
        ".gitignore",
        "build/kept",
        "forced.log",
        "nested/.gitignore",
        "nested/inner.log",
        "new",
        "node_modules/vendored",
    ]


def test_each_source_of_ignore_rules_is_noticed_when_it_changes(bench):
    repo = bench.repository({"sub/.gitignore": "zz\n", "keep": ""})
    write_files(repo, dict.fromkeys(["sub/aa", "sub/bb", "sub/cc", "sub/dd"], ""))
    user = bench.folder / "user"
    write_files(user, {".gitconfig": "[include]\npath = more\n", "rules": "cc\n"})
    steps = [
        (lambda: write_files(repo, {"sub/.gitignore": "aa\n"}), "bb cc dd"),
        (lambda: write_files(repo, {".git/info/exclude": "bb\n"}), "cc dd"),
        (lambda: write_files(user, {"more": "[core]\nexcludesFile = ~/rules\n"}), "dd"),
        (lambda: write_files(user, {"rules": "DD\n"}), "cc dd"),
        (lambda: git(repo, "config", "core.ignoreCase", "true"), "cc"),
        (lambda: git(repo, "add", "--force", "sub/aa"), "aa cc"),
    ]
    git(repo, "config", "core.ignoreCase", "false")
    for change, expected in steps:
        let_stamps_settle()
        bench.measure(repo)
        change()
        assert bench.paths(repo)[2:] == [f"sub/{name}" for name in expected.split()]


def test_edit_that_keeps_size_and_time_is_seen(bench):
    repo = bench.repository({"a": "0"})
    let_stamps_settle()
    seen = {bench.measure(repo).tree}
    times = (repo / "a").stat()
    for digit in "123":
        (repo / "a").write_text(digit)
        os.utime(repo / "a", ns=(times.st_atime_ns, times.st_mtime_ns))
        seen.add(bench.measure(repo).tree)
    assert len(seen) == 4


def test_edits_within_one_tick_are_seen_even_if_no_time_moves(bench, monkeypatch):
    """As on a file system with coarse times, the stamp is blind to these edits."""
    root = bench.folder / "plain"
    write_files(root, {"a": "0"})
    frozen = root.stat().st_ctime_ns
    monkeypatch.setattr(time, "time_ns", lambda: frozen + 1_000_000)
    for module in (stamps, scan):
        monkeypatch.setattr(module, "stamped", lambda status: (status.st_ino, status.st_mode))
    seen = {bench.measure(root).tree}
    for files in ({"a": "1"}, {"a": "2"}, {"b": ""}):
        write_files(root, files)
        seen.add(bench.measure(root).tree)
    assert len(seen) == 4


def test_unchanged_tree_is_measured_without_git(bench, monkeypatch):
    repo = bench.repository({".gitignore": "*.log\n", "src/a": "a"})
    write_files(repo, {"src/x.log": ""})
    let_stamps_settle()
    first = bench.measure(repo)
    monkeypatch.setenv("PATH", "")
    assert bench.measure(repo) == first
    write_files(repo, {"src/a": "b"})
    assert bench.measure(repo) != first
    with pytest.raises(GraphXError) as raised:
        bench.workspaces.diff(bench.place(repo), first.tree, first.tree)
    assert raised.value.code == "git_missing"


def test_measuring_touches_nothing_and_runs_nothing_of_the_users(bench, monkeypatch):
    repo = bench.repository({".gitattributes": "* filter=spy\n", ".gitignore": "x\n"})
    spy = bench.folder / "spy"
    spy.write_text(f"#!/bin/sh\ntouch {bench.folder}/ran\n")
    spy.chmod(0o755)
    for key in ("filter.spy.clean", "filter.spy.smudge", "core.fsmonitor", "diff.external"):
        git(repo, "config", key, str(spy))
    write_files(repo, {"new": "n", "x": ""})
    other = bench.repository(name="other")
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"):
        monkeypatch.setenv(name, str(other / ".git"))
    before = on_disk(repo / ".git")

    first = bench.measure(repo)
    write_files(repo, {"new": "m"})
    second = bench.restore(repo, first)

    assert "+m" in bench.workspaces.diff(bench.place(repo), first.tree, second.tree)
    assert first.head.startswith(git(repo, "rev-parse", "HEAD").strip())
    assert on_disk(repo / ".git") == before
    assert not (bench.folder / "ran").exists()


def test_snapshots_outlive_the_repository_and_are_sound_git_objects(bench):
    repo = bench.repository({f"d{n % 3}/{n}": f"{n}\n" * n**2 for n in range(70)} | {"d0.x": "", "d0-": ""})
    first = bench.measure(repo)
    assert first.tree != bench.measure(bench.place(repo, "d1")).tree
    write_files(repo, {"d1/1": "changed\n", "large": os.urandom(2_500_000)})
    second, files = bench.measure(repo), on_disk(repo)
    shutil.rmtree(repo)

    assert bench.workspaces.changed(bench.place(repo), first.tree, second.tree) == ["d1/1", "large"]
    assert "-1\n+changed\n" in bench.workspaces.diff(bench.place(repo), first.tree, second.tree)
    (store,) = (bench.home / "snapshots").iterdir()
    git(store, "fsck", "--no-dangling", second.tree)
    repo.mkdir()
    bench.restore(repo, type(second)(second.tree))
    assert on_disk(repo) == files


def test_graphx_home_inside_the_workspace_is_left_out(bench):
    write_files(bench.folder, {"a": ""})
    assert bench.paths(bench.folder) == ["a"]


def test_saved_scan_serves_a_later_process_and_a_damaged_one_is_dropped(bench):
    repo = bench.repository({f"d/{n}": str(n) for n in range(80)})
    let_stamps_settle()
    first = bench.measure(repo)
    write_files(repo, {"d/7": "8"})
    second = bench.reopen().measure(bench.place(repo))
    assert bench.workspaces.changed(bench.place(repo), first.tree, second.tree) == ["d/7"]
    (saved,) = bench.home.glob("snapshots/*/scans/*")
    saved.write_bytes(saved.read_bytes().replace(b"100644 12", b"100755 12"))
    assert bench.reopen().measure(bench.place(repo)) == second


def test_threads_and_processes_agree(bench):
    repo = bench.repository({f"d/{n}": str(n) for n in range(80)})
    script = (
        "import sys; from graphx.adapters.host.workspace.snapshots import *;"
        "print(GitWorkspaces(sys.argv[1]).measure(Place(sys.argv[2], sys.argv[2])).tree, end='')"
    )

    def measure(number):
        if number % 2:
            return bench.measure(repo).tree
        return subprocess.check_output(
            [sys.executable, "-c", script, bench.home / "snapshots", repo], text=True
        )

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(measure, range(8)))) == 1
    assert len(bench.paths(repo)) == 80


def test_files_that_come_go_and_change_kind_during_scans_do_no_harm(bench):
    repo = bench.repository()
    first, done = bench.measure(repo), threading.Event()

    def churn():
        while not done.is_set():
            write_files(repo, {"x/y/z": "1", "w": "2"})
            shutil.rmtree(repo / "x")
            (repo / "w").rename(repo / "x")
            (repo / "w").symlink_to("x")
            (repo / "x").unlink()
            (repo / "w").unlink()

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        try:
            trees = {bench.measure(repo).tree for _ in range(200)}
        finally:
            done.set()
        churning.result()
    assert bench.measure(repo) == first
    assert all(bench.workspaces.diff(bench.place(repo), first.tree, tree) for tree in trees - {first.tree})


def test_prune_drops_only_old_snapshots_that_are_not_kept(bench):
    repo = bench.repository({"shared": "s"})
    place, revisions = bench.place(repo), []
    for _ in range(3):
        write_files(repo, {"data": os.urandom(100_000)})
        revisions.append(bench.measure(repo))
    kept, dropped, latest = revisions

    assert bench.workspaces.prune(str(repo), [], 0) == 0
    assert 190_000 < bench.workspaces.prune(str(repo), [kept.tree], time.time() + 1) < 250_000
    with pytest.raises(GraphXError) as raised:
        bench.workspaces.changed(place, kept.tree, dropped.tree)
    assert raised.value.code == "snapshot_missing"
    for revision in (kept, latest):
        bench.restore(repo, revision)
        assert bench.measure(repo) == revision
    assert bench.workspaces.prune(str(repo), [], time.time() + 1) > 190_000
    assert bench.paths(repo) == ["data", "shared"]


@pytest.mark.parametrize(
    ("present", "expected"),
    [
        ({"f": "a\nB\nc\n", "new": "1\n", "other": ""}, True),
        ({"f": "a\nB\nc\nd\n", "new": "1\n2\n"}, True),
        ({"f": "a\nB\nx\nc\n", "new": "1\n"}, True),
        ({"f": "a\nb\nc\n", "new": "1\n"}, False),
        ({"f": "a\nb\nB\nc\n", "new": "1\n"}, False),
        ({"f": "a\nZ\nc\n", "new": "1\n"}, False),
        ({"f": "a\nB\nc\n"}, False),
    ],
)
def test_contains_says_whether_an_edit_is_still_there(bench, present, expected):
    root, trees = bench.folder / "plain", []
    for files in ({"f": "a\nb\nc\n"}, {"f": "a\nB\nc\n", "new": "1\n"}, present):
        shutil.rmtree(root, ignore_errors=True)
        write_files(root, files)
        trees.append(bench.measure(root).tree)
    assert bench.workspaces.contains(bench.place(root), *trees) is expected
