"""Permissions do not bind root, so under root these tests take the rights of `nobody`."""

import os
import pwd
import tempfile
from pathlib import Path

import pytest

import graphx.adapters.host.workspace.recovery
import graphx.adapters.host.workspace.restore  # noqa: F401  (`nobody` may be unable to read the source)
from graphx.protocol.errors import GraphXError
from tests.support.repository import write_files
from tests.workspace.conftest import Bench


@pytest.fixture
def bench(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setenv("HOME", folder + "/user")
        user = os.geteuid()
        if user == 0:
            os.chown(folder, nobody := pwd.getpwnam("nobody").pw_uid, -1)
            os.seteuid(nobody)
        try:
            yield Bench(Path(folder).resolve())
        finally:
            os.seteuid(user)


def test_unreadable_files_count_but_are_never_replaced_or_deleted(bench):
    root = bench.folder / "plain"
    write_files(root, {"a": "1"})
    first = bench.measure(root)
    write_files(root, {"locked": "l", "volume/data": "d", "listed/data": "d"})
    for name, mode in (("locked", 0), ("volume", 0), ("listed", 0o400)):
        (root / name).chmod(mode)
    second = bench.measure(root)
    assert bench.workspaces.changed(bench.place(root), first.tree, second.tree) == [
        "listed",
        "locked",
        "volume",
    ]

    bench.restore(root, first)
    assert bench.measure(root) == second
    (root / "a").chmod(0)
    with pytest.raises(GraphXError) as raised:
        bench.restore(root, first)
    assert raised.value.code == "restore_blocked"


def test_read_only_directories_are_restored_and_removed(bench):
    root = bench.folder / "plain"
    write_files(root, {"frozen/a": "1"})
    (root / "frozen").chmod(0o555)
    revision = bench.measure(root)
    write_files(root, {"frozen/a": "2"})
    bench.restore(root, revision)
    assert bench.measure(root) == revision
    work = bench.checkout(root)
    bench.workspaces.remove_worktree(bench.worktree(work))
    assert not work.exists()


def with_unreadable_key(bench, mode):
    root = bench.folder / "plain"
    write_files(root, {".gitignore": "key\n", "key": "secret"})
    (root / "key").chmod(mode)
    return root, bench.place(root), bench.workspaces


def test_an_unreadable_ignored_file_that_a_check_deletes_comes_back(bench):
    root, place, workspaces = with_unreadable_key(bench, 0)
    workspaces.back_up_ignored(place, "check", ["*"])
    workspaces.put_ignored_aside(place, "check", tree := bench.measure(root).tree)
    assert workspaces.displaced_by(place, "check") is None

    (root / "key").unlink()
    workspaces.put_ignored_aside(place, "check", tree)
    workspaces.forget_ignored(place, str(bench.folder / "files"), "check")

    assert workspaces.bring_back(place, *workspaces.displaced_by(place, "check")).files == ("key",)
    assert (root / "key").stat().st_mode & 0o777 == 0
    (root / "key").chmod(0o600)
    assert (root / "key").read_text() == "secret"


def test_a_check_does_not_start_beside_a_file_that_it_could_overwrite_and_nobody_can_read(bench):
    _, place, workspaces = with_unreadable_key(bench, 0o200)
    with pytest.raises(GraphXError, match="could destroy key"):
        workspaces.back_up_ignored(place, "check", ["*"])
