"""Revisions beside `git status`, and a worktree with its merge."""

import itertools
import os
import time
from functools import partial

from benchmarks.measuring import (
    ROUNDS,
    duration,
    medians,
    overhead,
    process_seconds,
    row,
    scratch_product,
    seconds,
)
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.protocol.workspace import Place
from tests.support.repository import make_repository

MERGE = """
nodes:
  work: {type: worktree, nodes: {edit: {type: command, run: 'date > d0/f0.txt'}}}
  land: {type: merge, from: work}
  done: {type: terminal, outcome: success, needs: [land]}
"""
_edits = itertools.count()


def after_edit(root, measure):
    (root / "d0" / "f1.txt").write_text(f"edit {next(_edits)}\n")
    return measure()


def workspaces():
    for size in (1000, 50_000):
        with scratch_product() as product:
            files = {f"d{n // 100}/f{n % 100}.txt": f"file {n}\n" * 20 for n in range(size)}
            root = make_repository(product.folder / "large", files)
            # Neither git nor GraphX trusts the time of a file that has only just been written.
            time.sleep(2)
            os.sync()
            status = partial(
                process_seconds, ["git", "status", "--porcelain"], cwd=root, env=product.environment
            )
            own = partial(
                seconds, GitWorkspaces(f"{product.home}/snapshots").measure, Place(str(root), str(root))
            )
            first, _ = own(), status()
            entrants = {
                "GraphX": partial(after_edit, root, own),
                "`git status`": partial(after_edit, root, status),
            }
            overhead(f"A revision of {size:,} files after an edit", medians(entrants, 4 * ROUNDS + 1), "1.5x")
            row(f"The first snapshot of {size:,} files", duration(first), "", "")
            if size > 1000:
                whole = seconds(product.run, MERGE, cwd=root)
                took = "(julianday(ended_at) - julianday(started_at)) * 86400"
                parts = dict(product.sql(f"SELECT type, {took} FROM v_attempts"))
                said = f"checkout {duration(parts['worktree'])}; merge {duration(parts['merge'])}"
                row(f"A worktree of {size:,} files", f"{said}; whole run {duration(whole)}", "", "")
