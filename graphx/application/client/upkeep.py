"""Bringing back files that a run put aside, forgetting old runs, and checking the store.

`gc` never touches live, waiting, ambiguous or unmerged work. Each of its steps is worked out from what is
there, so one that was cut short is finished by the next.
"""

import os
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

import msgspec

from graphx.application.client.base import Verbs
from graphx.application.lookup import find_instance, find_run, standing
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.application.worktrees import reason_to_keep, remove_if_merged, worktrees_of
from graphx.core.engine.changes import timestamp
from graphx.core.engine.records import Attempt, Run
from graphx.core.engine.site import Site
from graphx.protocol.errors import GraphXError
from graphx.protocol.project import SET_UP
from graphx.protocol.put_aside import PutAside, Recovered
from graphx.protocol.report import HeldLease, Tidied
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.undo import StandingUndo, Undone
from graphx.protocol.workspace import delivery_of, during_set_up
lazy from graphx.application.footprint import trees_left_ambiguous
lazy from graphx.application.undo_journal import entries_of
lazy from graphx.application.undoing import undo

_NAMED_FILES = 5
_EVERY_RUN = 2**62
# A live host may have measured a snapshot this long ago, and not yet have committed it.
_UNCOMMITTED_SECONDS = 3600
_TREE = re.compile(rb'"([0-9a-f]{40})"')


class Upkeep(Verbs):
    def recover(self, reference: str, path: str, attempt: int | None = None) -> Recovered:
        """Bring back what was put aside at a node: at that attempt, or else at the latest that has anything."""
        self.require_person("recover files")
        with self._services.store.read() as reader:
            run = find_run(reader, reference)
            attempts = reader.attempts(run.id, find_instance(reader, run.id, path).path)
            sites = worktrees_of(run, reader.current_instances(run.id))
        own, workspaces = run.state.site.place, self._services.workspaces
        own = own if os.path.isdir(own.root) else own.checkout
        found = [
            saved
            for saved in (
                *_of_attempts(self._services, run, attempts),
                *_of_worktrees(self._services, {path: sites[path]} if path in sites else {}),
            )
            if attempt in (None, saved.attempt) and workspaces.put_aside(own, saved.tree, saved.restored)
        ]
        if found:
            last = found[-1]
            # What came from a worktree that has gone goes to the run's own workspace.
            places = {site.place.root: site.place for site in sites.values() if os.path.isdir(site.place.root)}
            parts = [
                workspaces.bring_back(places.get(it.root, own), it.tree, it.restored)
                for it in found
                if it.attempt == last.attempt
            ]
            beside = {path: name for part in parts for path, name in part.beside.items()}
            return Recovered(parts[0].workspace, tuple(path for part in parts for path in part.files), beside)
        where = path if attempt is None else f"attempt {attempt} of {path}"
        raise GraphXError(
            "nothing_put_aside",
            f"run {run.id} put nothing aside at {where}",
            f"`graphx status {run.id}` lists what it did",
        )

    def undo(
        self,
        reference: str,
        path: str | None = None,
        *,
        redo: bool = False,
        dry_run: bool = False,
        only_if: Callable[[Undone], bool] = lambda _: True,
    ) -> Undone:
        """Take back what an ended run, or a node of it, changed. With `redo`, take that undo back.

        `only_if` says whether the plan is still the one that a person saw.
        """
        self.require_person("undo")
        return undo(self._services, reference, path, redo=redo, dry_run=dry_run, only_if=only_if)

    def undos(self, reference: str) -> list[StandingUndo]:
        with self._services.store.read() as reader:
            run = find_run(reader, reference).id
        whole = (each for each in entries_of(self._services, run) if each.is_whole)
        return [StandingUndo(each.path, bool(each.writes), each.branch, each.notes) for each in whole]

    def gc(self, age: float, *, dry_run: bool = False) -> Tidied:
        """Remove the runs that ended more than `age` seconds ago, with their logs, worktrees and snapshots."""
        cutoff = time.time() - age
        self.require_person("remove runs")
        # It deletes what no row names, so no such row may turn up later.
        with self._services.store.write() as writer:
            writer.settle()
        with self._services.store.read() as reader:
            runs = reader.runs(None, _EVERY_RUN)
        worktrees = _Worktrees(
            self._services, partial(reason_to_keep if dry_run else remove_if_merged, self._services)
        )
        removed: list[str] = []
        kept: dict[str, list[str]] = {}
        # Newest first, so a rerun has its say about a worktree before the run that made it.
        for run in runs:
            if _is_in_use(self._services, run, cutoff):
                worktrees.spare_for(run)
            elif roots := worktrees.clear(run):
                kept[run.id] = roots
                worktrees.spare_for(run)
            else:
                removed.append(run.id)
        if dry_run:
            return Tidied(removed, kept, 0, worktrees.reasons)
        self._services.hosts.forget_killed_starts(partial(_is_stored, self._services))
        for each in removed:
            # Its files go first: if this is cut short, the next `gc` still finds the run.
            self._services.hosts.forget(each)
        with self._services.store.write() as writer:
            writer.delete(removed)
        if removed:
            self._services.store.forget_searches()
        return Tidied(removed, kept, _prune(self._services, cutoff), worktrees.reasons)

    def store_problems(self) -> list[str]:
        """What a check of the store's whole file finds wrong."""
        return self._services.store.problems()

    def stuck_leases(self) -> list[HeldLease]:
        """Write leases of runs that have no host or need a person."""
        with self._services.store.read() as reader:
            return [
                HeldLease(each.workspace or "", each.run, each.path)
                for each in reader.leases()
                if each.held
                and each.mode == "write"
                and standing(self._services, reader, each.run) not in ("working", "ended")
            ]


class _Saved(NamedTuple):
    """A snapshot that was taken out of the workspace at `root`, and the one that came in its place."""

    path: str
    attempt: int | None
    why: str
    root: str
    tree: str
    restored: str | None
    # Saved as a worktree was set up or removed, and not because a node's work destroyed something.
    is_routine: bool = False


def put_aside(services: Services, run: Run) -> list[PutAside]:
    """It compares snapshots, so call it outside any transaction."""
    has_ended = run.status in RUN_ENDED
    if not (has_ended or run.state.put_aside):
        return []
    with services.store.read() as reader:
        workflow = reader.workflow(run.digest)
        attempts = list(filter(None, map(reader.attempt, run.state.put_aside)))
        worktrees = worktrees_of(run, reader.current_instances(run.id)) if has_ended else {}
    found: list[PutAside] = []
    # What is a tool's own goes unnamed, and no file is named twice. `recover` still brings all of it back.
    known = [tree for site in worktrees.values() if (tree := services.workspaces.routine_in(site.place))]
    for saved in (*_of_attempts(services, run, attempts), *_of_worktrees(services, worktrees)):
        try:
            unnamed = known if saved.is_routine else ()
            files = services.workspaces.put_aside(run.state.site.place, saved.tree, saved.restored, unnamed)
        except GraphXError:
            # A status is still of use without the snapshots, and nothing can be brought back from them.
            continue
        if files:
            # Of two worktrees with the same file, either gives it back.
            known += [saved.tree] if saved.is_routine else []
            choice = [] if saved.attempt is None else ["--attempt", str(saved.attempt)]
            command = shlex.join(["graphx", "recover", run.id, saved.path, *choice])
            more = f" ({len(files)} files)" if len(files) > _NAMED_FILES else ""
            named = map(Secrets.of(services, workflow, run).mask, files[:_NAMED_FILES])
            found.append(PutAside(saved.path, saved.why + more, tuple(named), command))
    return found


def _of_attempts(services: Services, run: Run, attempts: list[Attempt]) -> Iterator[_Saved]:
    for each in attempts:
        if each.state.saved:
            restored = each.state.restored or (each.before and each.before.tree)
            why = (
                "the verifier undid this work" if each.kind == "verifier" else "a restore replaced these files"
            )
            yield _Saved(each.path, each.number, why, each.workspace, each.state.saved, restored)
        if displaced := services.workspaces.displaced_by(run.state.site.place, each.id):
            why = "it overwrote or deleted these ignored files"
            if each.kind == "merge":
                why = "the merge took away what you had not committed in these files"
            is_set_up = each.path.rpartition("/")[2] == SET_UP
            yield _Saved(each.path, each.number, why, each.workspace, *displaced, is_routine=is_set_up)
        if displaced := services.workspaces.displaced_by(run.state.site.place, during_set_up(each.id)):
            why = "these were written while the set-up ran, so they are no part of the work"
            yield _Saved(each.path, each.number, why, each.workspace, *displaced, is_routine=True)
        if displaced := services.workspaces.displaced_by(own := run.state.site.place, delivery_of(each.id)):
            why = "it overwrote or deleted these files in your checkout"
            yield _Saved(each.path, each.number, why, own.root, *displaced)


def _of_worktrees(services: Services, sites: dict[str, Site]) -> Iterator[_Saved]:
    for path, site in sites.items():
        if tree := services.workspaces.saved_from(site.place):
            why = "these ignored files and reports were in the worktree when it was removed"
            yield _Saved(path, None, why, site.place.root, tree, None, is_routine=True)


class _Worktrees:
    """Decides once about each worktree, though a run and its reruns may share it."""

    def __init__(self, services: Services, remove: Callable[[Site], str | None]) -> None:
        self._services, self._remove = services, remove
        self._records = cache(partial(_records, services))
        self._reruns: list[Run] = []
        self._decided: set[str] = set()
        self.reasons: dict[str, str] = {}

    def spare_for(self, run: Run) -> None:
        if run.state.rerun_of:
            self._reruns.append(run)

    def clear(self, run: Run) -> list[str]:
        """Remove those of a run that can go, and return the others."""
        with self._services.store.read() as reader:
            sites = [*reversed(worktrees_of(run, reader.current_instances(run.id)).values())]
        for site in sites:
            root = site.place.root
            if root not in self._decided and (reason := self._taken_over(site) or self._remove(site)):
                self.reasons[root] = reason
            self._decided.add(root)
        return [site.place.root for site in sites if site.place.root in self.reasons]

    def _taken_over(self, site: Site) -> str | None:
        root, origin = site.place.root, site.place.origin
        for run in self._reruns if os.path.isdir(root) else ():
            if run.state.site.place.origin == origin and msgspec.json.encode(root) in self._records(run):
                return f"run {run.id} has taken it over"
        return None


def _is_stored(services: Services, run: str) -> bool:
    with services.store.read() as reader:
        return reader.run(run) is not None


def _is_in_use(services: Services, run: Run, cutoff: float) -> bool:
    """An undo counts as use, since only its run can take it back."""
    if not run.ended_at or run.ended_at > timestamp(cutoff) or services.hosts.pid(run.id):
        return True
    try:
        return any(each.at > cutoff or not each.is_whole for each in entries_of(services, run.id))
    except GraphXError:
        return True


def _prune(services: Services, cutoff: float) -> int:
    """One store that cannot be pruned, as on a full disk, does not keep the others from making room."""
    runs_of: dict[str, list[Run]] = defaultdict(list)
    with services.store.read() as reader:
        for run in reader.runs(None, _EVERY_RUN):
            runs_of[run.state.site.place.origin].append(run)
    steps = [services.workspaces.empty_pool, partial(services.workspaces.prune_others, runs_of, cutoff)]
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
    undos = services.logs.kept_undos(services.hosts.files(run.id)) or b""
    with services.store.read() as reader:
        states = [each.state for each in (run, *reader.instances(run.id), *reader.earlier(run.id).values())]
        found = reader.attempts(run.id)
        attempts = [(each.before, each.after, each.state) for each in found]
        left = trees_left_ambiguous(reader, run.id, found)
        return msgspec.json.encode((states, attempts, reader.evidence(run.id), left)) + undos
