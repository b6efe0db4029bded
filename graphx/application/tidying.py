"""`graphx gc`: forget old runs. Live, waiting, ambiguous and unmerged work is never touched.

Each step is worked out from what is there, so a `gc` that was cut short is finished by the next one.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache, partial

import msgspec

from graphx.application.callers import PERSON, refuse_attempts
from graphx.application.services import Services
from graphx.application.worktrees import reason_to_keep, remove_if_merged
from graphx.core.engine.recording import timestamp
from graphx.core.engine.records import Run, Site
from graphx.core.kinds.worktree import checkouts_among
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Record

_EVERY_RUN = 2**62
# A live host may have measured a snapshot this long ago, and not yet have committed it.
_UNCOMMITTED_SECONDS = 3600
_TREE = re.compile(rb'"([0-9a-f]{40})"')


class Tidied(Record, frozen=True):
    removed: list[str]
    # Old runs that stay, with the worktrees that keep them.
    kept: dict[str, list[str]]
    snapshot_bytes: int
    # Why each of those worktrees cannot go.
    reasons: dict[str, str]


def tidy(services: Services, age: float, *, dry_run: bool = False) -> Tidied:
    """Remove the runs that ended more than `age` seconds ago, with their logs, worktrees and snapshots."""
    cutoff = time.time() - age
    with services.store.read() as reader:
        refuse_attempts(services, reader, PERSON, "remove runs")
        runs = reader.runs(None, _EVERY_RUN)
    worktrees = _Worktrees(services, partial(reason_to_keep if dry_run else remove_if_merged, services))
    removed: list[str] = []
    kept: dict[str, list[str]] = {}
    # Newest first, so a rerun has its say about a worktree before the run that made it.
    for run in runs:
        if not run.ended_at or run.ended_at > timestamp(cutoff) or services.hosts.pid(run.id):
            worktrees.spare_for(run)
        elif roots := worktrees.clear(run):
            kept[run.id] = roots
            worktrees.spare_for(run)
        else:
            removed.append(run.id)
    if dry_run:
        return Tidied(removed, kept, 0, worktrees.reasons)
    for each in removed:
        # Its files go first: if this is cut short, the next `gc` still finds the run.
        services.hosts.forget(each)
    with services.store.write() as writer:
        writer.delete(removed)
    return Tidied(removed, kept, _prune(services, cutoff), worktrees.reasons)


class _Worktrees:
    """Decides once about each worktree, though a run and its reruns may share it."""

    def __init__(self, services: Services, remove: Callable[[Site], str | None]) -> None:
        self._services, self._remove = services, remove
        self._records = cache(partial(_records, services))
        self._reruns: list[Run] = []
        self._decided: set[str] = set()
        self.reasons: dict[str, str] = {}

    def spare_for(self, run: Run) -> None:
        if run.memo.rerun_of:
            self._reruns.append(run)

    def clear(self, run: Run) -> list[str]:
        """Remove those of a run that can go, and return the others."""
        with self._services.store.read() as reader:
            sites = checkouts_among(reversed(reader.current_instances(run.id)))
        for site in sites:
            root = site.place.root
            if root not in self._decided and (reason := self._taken_over(site) or self._remove(site)):
                self.reasons[root] = reason
            self._decided.add(root)
        return [site.place.root for site in sites if site.place.root in self.reasons]

    def _taken_over(self, site: Site) -> str | None:
        root, origin = site.place.root, site.place.origin
        for run in self._reruns if os.path.isdir(root) else ():
            if run.memo.site.place.origin == origin and msgspec.json.encode(root) in self._records(run):
                return f"run {run.id} has taken it over"
        return None


def _prune(services: Services, cutoff: float) -> int:
    """One store that cannot be pruned, as on a full disk, does not keep the others from making room."""
    runs_of: dict[str, list[Run]] = defaultdict(list)
    with services.store.read() as reader:
        for run in reader.runs(None, _EVERY_RUN):
            runs_of[run.memo.site.place.origin].append(run)
    steps = [partial(services.workspaces.prune_others, runs_of, cutoff)]
    steps += (partial(_prune_workspace, services, origin, runs, cutoff) for origin, runs in runs_of.items())
    freed, errors = 0, list[GraphXError]()
    for step in steps:
        try:
            freed += step()
        except GraphXError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return freed


def _prune_workspace(services: Services, origin: str, runs: list[Run], cutoff: float) -> int:
    keep = {tree.decode() for run in runs for tree in _TREE.findall(_records(services, run))}
    return services.workspaces.prune(origin, keep, min([cutoff, *_unrecorded_since(services, runs)]))


def _unrecorded_since(services: Services, runs: list[Run]) -> Iterator[float]:
    """The times since which these runs may have made snapshots that the store does not name."""
    for run in runs:
        if not run.ended_at:
            if services.hosts.pid(run.id):
                yield time.time() - _UNCOMMITTED_SECONDS
            with services.store.read() as reader:
                merges = [each for each in reader.open_attempts(run.id) if each.kind == "merge"]
            # A merge names its trees in its journal. File times can lag the clock by two seconds.
            yield from (datetime.fromisoformat(each.reserved_at).timestamp() - 2 for each in merges)


def _records(services: Services, run: Run) -> bytes:
    """All that the engine remembers of a run, as JSON. Any snapshot or worktree that it names may be needed."""
    with services.store.read() as reader:
        memos = [each.memo for each in (run, *reader.instances(run.id), *reader.earlier(run.id).values())]
        attempts = [(each.before, each.after, each.memo) for each in reader.attempts(run.id)]
        return msgspec.json.encode((memos, attempts, reader.evidence(run.id)))
