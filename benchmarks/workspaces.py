"""Revisions beside `git status`."""

import itertools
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
from benchmarks.worktrees import large_repository
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.protocol.workspace import Place

_edits = itertools.count()


def after_edit(root, measure):
    (root / "d0" / "f1.txt").write_text(f"edit {next(_edits)}\n")
    return measure()


def workspaces():
    for size in (1000, 50_000):
        with scratch_product() as product:
            root = large_repository(product, size)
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
