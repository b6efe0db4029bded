"""`graphx gc`: forget old runs. Live, waiting, ambiguous and unmerged work is never touched."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator

from graphx.application.callers import PERSON, refuse_attempts
from graphx.application.services import Services
from graphx.application.worktrees import holds_unmerged_work, remove_if_merged
from graphx.core.engine.records import Run
from graphx.core.engine.state import timestamp
from graphx.protocol.values import Record

_EVERY_RUN = 2**62


class Tidied(Record, frozen=True):
    removed: list[str]
    # Old runs that stay, with the worktrees whose unmerged work keeps them.
    kept: dict[str, list[str]]
    snapshot_bytes: int


def tidy(services: Services, age: float, *, dry_run: bool = False) -> Tidied:
    """Remove the runs that ended more than `age` seconds ago, with their logs, worktrees and snapshots."""
    cutoff = time.time() - age
    with services.store.read() as reader:
        refuse_attempts(services, reader, PERSON, "remove runs")
        runs = reader.runs(None, _EVERY_RUN)
    old = [
        run
        for run in runs
        if run.ended_at and run.ended_at <= timestamp(cutoff) and not services.hosts.pid(run.id)
    ]
    removed: list[Run] = []
    kept: dict[str, list[str]] = {}
    for run in old:
        if unmerged := _unmerged(services, run, dry_run):
            kept[run.id] = unmerged
        else:
            removed.append(run)
    ids = [run.id for run in removed]
    if dry_run:
        return Tidied(ids, kept, 0)
    for run in removed:
        # Its files go first: if this is cut short, the next `gc` still finds the run.
        services.hosts.forget(run.id)
    with services.store.write() as writer:
        writer.delete(ids)
    return Tidied(ids, kept, _prune(services, {run.memo.site.place.origin for run in removed}, cutoff))


def _unmerged(services: Services, run: Run, dry_run: bool) -> list[str]:
    with services.store.read() as reader:
        instances = reader.current_instances(run.id)
    sites = [
        site for each in reversed(instances) if (site := each.memo.site) and os.path.isdir(site.place.root)
    ]
    if dry_run:
        return [site.place.root for site in sites if holds_unmerged_work(services, site)]
    return [site.place.root for site in sites if not remove_if_merged(services, site)]


def _prune(services: Services, origins: set[str], cutoff: float) -> int:
    keep: dict[str, set[str]] = defaultdict(set)
    for origin in origins:
        with services.store.read() as reader:
            runs = reader.runs(origin, _EVERY_RUN)
        keep[origin].update(tree for run in runs for tree in _trees(services, run) if tree)
        # A live host may have measured a snapshot and not yet committed it.
        if any(not run.ended_at and services.hosts.pid(run.id) for run in runs):
            cutoff = min(cutoff, time.time() - 3600)
    return sum(services.workspaces.prune(origin, trees, cutoff) for origin, trees in keep.items())


def _trees(services: Services, run: Run) -> Iterator[str | None]:
    """Every snapshot that a diff, a restore, a merge or a rerun of this run could need."""
    with services.store.read() as reader:
        memos, attempts = [each.memo for each in reader.instances(run.id)], reader.attempts(run.id)
    for site in (run.memo.site, *(memo.site for memo in memos if memo.site)):
        yield from (site.base, site.latest, site.merged)
    for memo in memos:
        yield from (memo.about or {}).values()
        yield from (memo.edit.before, memo.edit.after) if memo.edit else ()
    for each in attempts:
        yield from (
            each.before and each.before.tree,
            each.after and each.after.tree,
            each.memo.saved,
            each.memo.tip,
        )
