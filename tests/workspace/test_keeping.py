"""Removing worktrees, pruning and recovering, when they are cut short or meet other people's files."""

import os
import resource
import shutil

import pytest

from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import staging_of
from tests.support.repository import git, make_repository, write_files
from tests.workspace.conftest import on_disk

FAR_FUTURE = 2**40


def code_of(call, *arguments):
    with pytest.raises(GraphXError) as raised:
        call(*arguments)
    return raised.value.code


@pytest.mark.parametrize("is_linked", [False, True])
def test_worktree_is_unreachable_and_not_removed_until_its_repository_is_back(bench, is_linked):
    repo = bench.repository()
    work = bench.checkout(repo)
    place = bench.worktree(work)
    if is_linked:
        shutil.rmtree(work)
        git(repo, "worktree", "add", "--quiet", "--detach", str(work))
    revision = bench.measure(place)
    away = repo.rename(repo.with_name("away"))

    assert code_of(bench.measure, repo) == code_of(bench.measure, place) == "workspace_unreachable"
    make_repository(repo, {"other": ""})
    git(repo, "worktree", "add", "--quiet", "--detach", str(bench.folder / work.name))
    assert code_of(bench.workspaces.remove_worktree, place) == "workspace_unreachable"

    shutil.rmtree(repo)
    away.rename(repo)
    assert bench.measure(place) == revision


def test_removal_that_was_cut_short_is_finished_and_keeps_what_it_saved(bench, monkeypatch):
    work = bench.checkout(bench.repository({".gitignore": "*.out\n", "a": ""}))
    place, workspaces = bench.worktree(work), bench.workspaces
    write_files(work, {"a.out": "built"})
    os.mkdir(staging_of(place).root)

    def delete_some(pool, objects, worktree, folder):
        for name in (b"/a", b"/a.out"):
            os.unlink(folder + name)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(workspaces.pool), "take_in", delete_some)
        workspaces.remove_worktree(place)

    assert workspaces.reason_to_keep(place, ()) is None
    workspaces.remove_worktree(place)
    assert os.listdir(work.parent) == []
    assert workspaces.put_aside(place, workspaces.saved_from(place), None) == ["a.out"]


def test_prune_without_room_frees_what_it_can_and_the_next_one_finishes(bench):
    repo = bench.repository()
    write_files(repo, {"kept": os.urandom(200_000)})
    kept = bench.measure(repo)
    write_files(repo, {"dropped": os.urandom(400_000)})
    bench.measure(repo)
    (store,) = bench.home.glob("snapshots/*")

    def size():
        return sum(path.stat().st_size for path in store.rglob("*") if path.is_file())

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        code = code_of(bench.workspaces.prune, str(repo), [kept.tree], FAR_FUTURE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (code, os.listdir(store / "objects/pack")) == ("git_failed", [])
    assert size() < 250_000

    bench.workspaces.prune(str(repo), [kept.tree], FAR_FUTURE)
    assert os.listdir(store / "objects") == ["pack"]
    (repo / "kept").unlink()
    bench.restore(repo, kept)
    assert bench.measure(repo) == kept


def test_prune_clears_what_a_killed_git_or_prune_left_though_no_snapshot_is_stale(bench):
    repo = bench.repository()
    kept = bench.measure(repo).tree
    (store,) = bench.home.glob("snapshots/*")
    write_files(store, {"objects/pack/tmp_pack_x": "12345"})
    (store / "tmp").rmdir()

    assert bench.workspaces.prune(str(repo), [kept], FAR_FUTURE) == 5
    write_files(repo, {"new": ""})
    assert bench.measure(repo).tree != kept


def test_files_that_are_brought_back_merge_or_go_beside_and_overwrite_nothing(bench):
    lines = "1\n2\n3\n4\n5\n"
    repo = bench.repository({"merges": lines, "clashes": "1\n", "deleted": "1\n"})
    restored = bench.measure(repo)
    write_files(
        repo, {"merges": "saved\n" + lines, "clashes": "saved\n", "dir/new": "saved\n", "a/b": "saved\n"}
    )
    (repo / "deleted").unlink()
    saved = bench.restore(repo, restored)
    write_files(repo, {"merges": lines + "mine\n", "clashes": "mine\n", "clashes.recovered": "mine\n"})
    (bench.folder / "elsewhere").mkdir()
    (repo / "a").symlink_to("../elsewhere")

    for _ in range(2):
        recovered = bench.workspaces.bring_back(bench.place(repo), saved.tree, restored.tree)

        assert recovered.beside == {"a/b": "a.recovered/b", "clashes": "clashes.recovered-2"}
        assert {path: content for path, (_, content) in on_disk(repo).items()} == {
            "merges": f"saved\n{lines}mine\n".encode(),
            "clashes": b"mine\n",
            "clashes.recovered": b"mine\n",
            "clashes.recovered-2": b"saved\n",
            "deleted": b"1\n",
            "dir/new": b"saved\n",
            "a": "../elsewhere",
            "a.recovered/b": b"saved\n",
        }
    assert os.listdir(bench.folder / "elsewhere") == []
