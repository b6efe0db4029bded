"""A checkout that draws on the pool is the same as one that does not."""

import os
import random
import shutil
import stat
import time
from contextlib import suppress
from pathlib import Path

import pytest

from graphx.adapters.host.workspace import pool
from tests.support.repository import git, write_files
from tests.workspace.conftest import let_stamps_settle

TRACKED = {f"src/{folder}/{name}.py": f"{folder} {name}\n" for folder in "abc" for name in "xyz"}
PACKAGES = {f"node_modules/{package}/lib/{name}.js": f"{package} {name}\n" for package in "pq" for name in "xy"}
COPY = ["node_modules", ".env"]


@pytest.fixture
def repo(bench, monkeypatch):
    root = bench.repository(TRACKED | {".gitignore": "node_modules\n.env\nout\n"})
    write_files(root, PACKAGES | {".env": "KEY=1\n"})
    let_stamps_settle()
    # A checkout this small is made within one tick, and then none of its stamps could be relied on.
    survey = bench.workspaces.survey
    monkeypatch.setattr(bench.workspaces, "survey", lambda *given: let_stamps_settle() or survey(*given))
    return root


def described(root):
    """All that a program could tell about a checkout, but for times and inode numbers."""
    found = {}
    for path in (each for each in root.rglob("*") if ".git" not in each.parts):
        status = path.lstat()
        content = None if path.is_dir() else path.read_bytes()
        links = status.st_nlink if stat.S_ISREG(status.st_mode) else None
        found[str(path.relative_to(root))] = (status.st_mode, content, links, attributes(path))
    return found, git(root, "status", "--porcelain", "--ignored"), sorted(os.listdir(root / ".git"))


def attributes(path):
    return os.listxattr(path, follow_symlinks=False) if hasattr(os, "listxattr") else []


def inodes(root, paths):
    return {path: (root / path).stat().st_ino for path in paths}


def pooled(bench):
    return sorted((bench.home / "snapshots/pool").glob("*"))


def pooled_inodes(bench, paths):
    return inodes(pooled(bench)[-1] / "files", paths)


def remove(bench, work):
    bench.workspaces.remove_worktree(bench.worktree(work))


def meddle(rng, root, outside):
    """One thing that a node might do, with care to leave no trace where it can."""
    file = rng.choice(sorted(each for each in root.rglob("*.[pj][ys]") if ".git" not in each.parts))
    status, elsewhere = file.stat(), outside / str(rng.getrandbits(48))

    def rewrite():
        file.write_bytes(b"!" * status.st_size)
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    def mark():
        with suppress(AttributeError, OSError):
            os.setxattr(rng.choice([file, file.parent]), "user.mark", b"1")

    def swap_folder_for_link():
        file.parent.rename(elsewhere)
        file.parent.symlink_to(elsewhere)

    rng.choice(
        [
            rewrite,
            mark,
            swap_folder_for_link,
            file.unlink,
            lambda: file.chmod(0o755),
            lambda: file.parent.chmod(0o2700),
            lambda: os.link(file, elsewhere),
            lambda: file.with_name("new.js").write_text("new"),
            lambda: file.with_name("empty").mkdir(exist_ok=True),
            lambda: write_files(root, {"out/built": "old", ".env": "KEY=2\n", ".git/hooks/pre-commit": "no"}),
        ]
    )()


@pytest.mark.parametrize("seed", range(3))
def test_nothing_that_was_done_in_a_checkout_reaches_a_later_one(bench, repo, seed):
    rng, outside = random.Random(seed), bench.folder / "outside"
    outside.mkdir()
    for _ in range(3):
        bench.workspaces.empty_pool()
        used = bench.checkout(repo, COPY)
        for _ in range(5):
            meddle(rng, used, outside)
        remove(bench, used)
        left_outside = sorted(outside.rglob("*"))
        write_files(repo, {rng.choice([*TRACKED, *PACKAGES]): f"the user's {rng.random()}\n"})
        copy = rng.choice([COPY, COPY, ["node_modules/p"], []])
        assert pooled(bench)

        warm, fresh = bench.checkout(repo, copy), bench.checkout(repo, copy)

        assert not pooled(bench) and described(warm) == described(fresh)
        assert sorted(outside.rglob("*")) == left_outside


def test_files_and_packages_are_moved_and_not_written_again_even_for_staging(bench, repo):
    first = bench.checkout(repo, COPY)
    bench.stage(repo, first)
    remove(bench, first)
    assert len(pooled(bench)) == 2 and not list(pooled(bench)[0].rglob(".env"))
    paths, began = [*TRACKED, *PACKAGES], time.time() - 0.02

    spare, work = pooled_inodes(bench, paths), bench.checkout(repo, COPY)
    assert inodes(work, paths) == spare
    spare, staging = pooled_inodes(bench, paths), bench.stage(repo, work)
    assert inodes(staging, paths) == spare

    # Or else `make` would take a copied build for up to date.
    assert all((staging / path).stat().st_mtime > began for path in TRACKED)
    assert all((staging / path).stat().st_mtime == (repo / path).stat().st_mtime for path in PACKAGES)


def test_a_package_that_a_node_changed_reaches_its_staging_and_not_the_pool(bench, repo):
    remove(bench, bench.checkout(repo, COPY))
    work, (path, *_) = bench.checkout(repo, COPY), PACKAGES
    remove(bench, bench.checkout(repo, COPY))
    (work / path).write_text("installed by the set-up")
    assert (bench.stage(repo, work) / path).read_text() == "installed by the set-up"
    remove(bench, work)
    assert not any((each / "files" / path).exists() for each in pooled(bench))


@pytest.mark.parametrize(
    "damage", [shutil.rmtree, lambda files: write_files(files, dict.fromkeys(TRACKED, "!"))]
)
def test_a_damaged_pool_costs_only_time(bench, repo, damage):
    remove(bench, bench.checkout(repo))
    damage(pooled(bench)[0] / "files")
    work = bench.checkout(repo)
    assert {path: (work / path).read_text() for path in TRACKED} == TRACKED


@pytest.mark.parametrize(("limit", "value", "left"), [("POOLED_CHECKOUTS", 2, 2), ("POOLED_BYTES", 100, 1)])
def test_the_pool_is_bounded(bench, repo, monkeypatch, limit, value, left):
    monkeypatch.setattr(pool, limit, value)
    for work in [bench.checkout(repo) for _ in range(3)]:
        remove(bench, work)
    assert len(pooled(bench)) == left


def test_gc_empties_the_pool(local):
    write_files(local.repository, {f"many/{number}": "" for number in range(5000)})
    local.run("""
        nodes:
          work: {type: worktree, nodes: {edit: {type: command, run: touch new}}}
          land: {type: merge, from: work}
          done: {type: terminal, outcome: success, needs: [land]}
    """)
    folder = Path(local.product.home, "snapshots/pool")
    assert list(folder.iterdir())
    local.client.gc(86400)
    assert not list(folder.iterdir())


def test_a_file_that_is_still_open_for_writing_is_not_reused(bench, repo):
    earlier = bench.checkout(repo, COPY)
    paths = ("src/a/x.py", "node_modules/p/lib/x.js")
    with open(earlier / paths[0], "a") as source, open(earlier / paths[1], "a") as package:
        remove(bench, earlier)
        later = bench.checkout(repo, COPY)
        source.write("late")
        package.write("late")
    assert [(later / path).read_text() for path in paths] == ["a x\n", "p x\n"]
