"""Worktrees and landing, beside git and npm by hand."""

import itertools
import os
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

from benchmarks.measuring import duration, medians, overhead, process_seconds, row, scratch_product, seconds
from tests.support.batches import new_files, suite_runs, together
from tests.support.repository import git, make_repository, write_files

MERGE = """
nodes:
  work: {type: worktree, nodes: {edit: {type: command, run: 'date +%N > d0/f0.txt'}}}
  land: {type: merge, from: work}
  done: {type: terminal, outcome: success, needs: [land]}
"""
BY_HAND = """
git worktree add -q --detach "$1"
(cd "$1"; date +%N > d0/f0.txt; git commit -qam Edit)
git worktree remove "$1"
"""
READY = """
nodes:
  work: {type: worktree, copy: [node_modules], nodes: {ready: {type: verifier, run: test -d node_modules}}}
  done: {type: terminal, outcome: success, needs: [work]}
"""
# The project's own test tools: a real tree of packages, with a lock file.
PACKAGES = Path(__file__).parents[1] / "tools"
INSTALL = ("npm", "ci", "--silent", "--no-audit", "--no-fund", "--prefer-offline", "--ignore-scripts")
_numbers = itertools.count()


def large_repository(product, size):
    files = {f"d{n // 100}/f{n % 100}.txt": f"file {n}\n" * 20 for n in range(size)}
    root = make_repository(product.folder / "large", files)
    git(root, "config", "gc.auto", "0")
    settle()
    return root


def settle():
    """Neither git nor GraphX trusts the time of a file that has only just been written."""
    time.sleep(2)
    os.sync()


def synced(measure):
    """What one entrant left unwritten must not be charged to the next."""
    os.sync()
    return measure()


def whole_runs():
    with scratch_product() as product:
        root = large_repository(product, 50_000)
        by_hand = ["sh", "-ec", BY_HAND, "sh", product.folder / "by-hand"]
        entrants = {
            "GraphX": partial(synced, partial(seconds, product.run, MERGE, cwd=root)),
            "git by hand": partial(
                synced, partial(process_seconds, by_hand, cwd=root, env=product.environment)
            ),
        }
        first, later = entrants["GraphX"](), medians(entrants)
        overhead("A whole run with a worktree and its merge, 50,000 files", later, "0.5x")
        overhead("The first such run", later | {"GraphX": first}, "2x")


def dependencies():
    with scratch_product() as product:
        manifests = {name: (PACKAGES / name).read_text() for name in ("package.json", "package-lock.json")}
        root = make_repository(product.folder / "app", manifests | {".gitignore": "node_modules\n"})
        subprocess.run(INSTALL, cwd=root, check=True)
        sizes = [each.lstat().st_size for each in (root / "node_modules").rglob("*") if not each.is_dir()]
        settle()

        def install():
            write_files(folder := product.folder / f"fresh-{next(_numbers)}", manifests)
            took = process_seconds(INSTALL, cwd=folder)
            shutil.rmtree(folder)
            return took

        def ready():
            run = product.run(READY, cwd=root)["run"]
            took = "(julianday(ended_at) - julianday(started_at)) * 86400"
            return product.sql(f"SELECT {took} FROM v_attempts WHERE run = ? AND type = 'worktree'", run)[0][0]

        first = ready()
        times = medians({"GraphX": partial(synced, ready), "`npm ci`": partial(synced, install)})
        what = f"A worktree with {sum(sizes) / 1e6:.0f} MB of packages in {len(sizes):,} files, ready to test"
        overhead(what, times, "0.25x")
        row("The first such worktree", duration(first), "", "")


def landing():
    for label, bads, goal in (("all green", [24], "3"), ("one bad", [1, 8, 16, 23], "12")):
        counts = []
        for bad in bads:
            with scratch_product() as product:
                product.run(together(new_files(24), f"! [ -e {bad}.txt -a -e 0.txt ]"))
                assert len(list(product.repository.glob("[0-9]*.txt"))) == 24 - (bad < 24)
                counts.append(len(suite_runs(product)))
        row(f"Runs of the suite to land 24 changes, {label}", max(counts), "a serial queue 25", "", goal)


def worktrees():
    whole_runs()
    dependencies()
    landing()
