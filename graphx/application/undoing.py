"""Taking back what a run changed, and taking that back in turn.

All is planned on snapshots, so a conflict changes nothing. The plan is journalled before the first write, and
the same command finishes one that was cut short. The writes are made under a lease of the ended run's, which
holds only while this process has that run's host lock.
"""

import os
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Generator
from contextlib import ExitStack, contextmanager
from functools import partial

from msgspec.structs import replace

from graphx.application.client.base import run_of
from graphx.application.client.upkeep import put_aside
from graphx.application.footprint import Change, Footprint
from graphx.application.lookup import find_instance, find_run, place_of, standing
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.application.store import Reader
from graphx.application.undo_journal import Entry, entries_of, keep_entries
from graphx.core.engine.leases import Claim, Lease, LeaseTable, overlap
from graphx.core.engine.records import Run
from graphx.protocol.branches import LANDING, Branch
from graphx.protocol.errors import GraphXError
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.undo import BranchMove, Delta, Split, Undone, UndoPlan
from graphx.protocol.workspace import Place, describe_paths

# Stands for a node's path in a lease.
_HOLDER = "an undo"


class Undo:
    def __init__(
        self, services: Services, run: Run, path: str | None, dry_run: bool, only_if: Callable[[Undone], bool]
    ) -> None:
        self._only_if = only_if
        self._services, self._run, self._path, self._dry_run = services, run, path, dry_run
        self._origin = run.state.site.place.origin
        self._entries = entries_of(services, run.id)
        self._entry = next((each for each in self._entries if each.path == path), None)
        self._plans: dict[Place, UndoPlan] = {}
        self._move: BranchMove | None = None
        self._commits: list[str] = []
        self._notes: list[str] = []
        with services.store.read() as reader:
            self._footprint = Footprint(reader, run, path)
            self._mask = Secrets.of(services, reader.workflow(run.digest), run).mask
        if cut := next((each for each in self._entries if not each.is_whole and each.path != path), None):
            cause = f"an undo of run {run.id} was cut short"
            raise GraphXError("undo_unfinished", cause, f"finish it with `{self._command(cut.path)}`")

    def undo(self) -> Undone:
        if (entry := self._entry) is None:
            entry = self._plan_afresh()
        elif entry.is_whole:
            self._notes.append("This has been undone already.")
        else:
            self._plan({root: [Delta(it.after, it.before)] for root, it in entry.writes.items()}, own=True)
            self._plan_move(entry.branch)
        stands = bool(entry.writes or entry.branch) and (entry.is_whole or self._carry_out(entry, stays=True))
        footprint = self._footprint
        wrote = [path for each in footprint.nodes for path in each.state.wrote]
        wrote += (self._shown(place, path) for place, plan in self._plans.items() for path in plan.ignored)
        if (branch := self._run.state.site.destination) and branch.url and self._path in (None, LANDING):
            self._notes.append(f"The pull request {branch.url} stays as it is.")
        return replace(
            self._result(f"{self._command(self._path)} --redo" if stands else None),
            external=tuple(footprint.external),
            ignored=tuple(map(self._mask, sorted(set(wrote)))),
            put_aside=tuple(it for it in put_aside(self._services, self._run) if footprint.covers(it.path)),
        )

    def redo(self) -> Undone:
        if (entry := self._entry) is None:
            others = " or ".join(f"`{self._command(each.path)} --redo`" for each in self._entries[::-1][:3])
            cause = f"`{self._command(self._path)}` has taken nothing back"
            raise GraphXError(
                "nothing_undone", cause, f"try {others}" if others else "there is nothing to redo"
            )
        for later in self._entries[self._entries.index(entry) + 1 :]:
            # That one passed over this change, and would still claim to have taken back all.
            if entry.path and (
                later.path is None or entry.path.startswith((f"{later.path}/", f"{later.path}["))
            ):
                cause = f"{later.path or 'the whole run'} was undone after {entry.path}"
                raise GraphXError("undone_later", cause, f"first `{self._command(later.path)} --redo`")
        self._plan({root: [delta] for root, delta in entry.writes.items()}, own=True)
        self._plan_move((move := entry.branch) and BranchMove(move.name, move.after, move.before))
        return self._result(self._command(self._path) if self._carry_out(entry, stays=False) else None)

    def _plan_afresh(self) -> Entry:
        site, undone = self._run.state.site, {each for entry in self._entries for each in entry.attempts}
        rests = {attempt: tree for entry in self._entries for attempt, tree in entry.rests.items()}
        deltas: dict[str, list[Delta]] = defaultdict(list)
        changes: dict[str, Change] = {}
        attempts: list[str] = []
        for root, change, delta in self._footprint.changes():
            if change.attempt in undone:
                continue
            changes[change.attempt] = change
            deltas[root].append(replace(delta, after=rests.get(change.attempt, delta.after)))
            if not delta.optional:
                attempts += [change.attempt, *self._footprint.brought_by.get(change.attempt, ())]
                if change.root == self._origin and (commit := change.commit):
                    self._commits.append(commit)
        if (branch := site.destination) and branch.commit:
            if LANDING not in undone:
                deltas |= self._from_branch(branch, branch.commit, deltas.get(site.place.root, []))
                attempts += [LANDING, *self._footprint.attempts] if self._path in (None, LANDING) else []
            deltas.pop(site.place.root, None)
        elif branch and not os.path.isdir(site.place.root) and deltas.pop(site.place.root, None):
            self._notes.append(f"The run did not move {branch.name}, and its worktree has been removed.")
        for entry in self._entries:
            # It took back a part of what a merge brought. That is no later change by somebody else.
            for root in deltas.keys() & entry.writes.keys() if set(entry.attempts) <= set(attempts) else ():
                deltas[root].append(entry.writes[root])
        for path, root in self._footprint.unmerged().items() if self._path is None else ():
            self._notes.append(
                f"The work in {root} was never merged. `{self._command(path)}` takes it back there."
            )
        self._plan({root: found for root, found in deltas.items() if found}, own=False)
        splits = {attempt: split for plan in self._plans.values() for attempt, split in plan.splits.items()}
        for attempt, split in splits.items():
            self._explain(changes[attempt], split)
        rests = {attempt: split.rest for attempt, split in splits.items() if split.taken}
        writes = {place.root: Delta(it.before, it.after) for place, it in self._plans.items() if it.files}
        notes = tuple(map(self._mask, self._notes))
        return Entry(self._path, tuple(attempts), rests, writes, self._move, time.time(), notes=notes)

    def _from_branch(self, branch: Branch, commit: str, deltas: list[Delta]) -> dict[str, list[Delta]]:
        """Once the user's checkout has the work, its files go back there. Until then, the branch does."""
        base, landed = self._run.state.site.base, self._footprint.landed_tree
        is_all = self._path in (None, LANDING)
        if not is_all and all(each.optional for each in deltas):
            return {}
        now = self._services.workspaces.branch_standing(self._origin, branch.name, commit)
        if now.is_in_head and base and landed:
            self._commits.append(commit)
            return {self._origin: [Delta(base, landed)] if is_all else deltas}
        if now.overlaps_head:
            self._notes.append(
                "Your files stay. If you squashed or rebased the work into them, `git revert` that."
            )
        if now.tip in ("", branch.base):
            self._notes.append(f"The branch {branch.name} no longer has the run's commit.")
        elif is_all:
            self._plan_move(BranchMove(branch.name, commit, branch.base))
        else:
            raise GraphXError(
                "branch_taken",
                f"the change of {self._path} is committed on the branch {branch.name}, with all the rest",
                f"undo the whole run, or `git switch {shlex.quote(branch.name)}` and undo the node there",
            )
        return {}

    def _plan_move(self, move: BranchMove | None) -> None:
        if move is None:
            return
        now = self._services.workspaces.branch_standing(self._origin, move.name, move.before)
        if now.tip == move.after:
            return
        if now.tip != move.before:
            why = f"is no longer at {move.before[:12]}"
            fix = f"`git switch {shlex.quote(move.name)}` and undo again, which takes the files back there"
            if self._entry and self._entry.branch:
                fix = f"get the run's work with `git branch NAME {self._entry.branch.before}`"
        elif now.is_checked_out:
            why, fix = "is checked out", "switch that checkout to another branch, and try again"
        else:
            self._move = move
            return
        raise GraphXError("branch_taken", f"the branch {move.name} {why}, so nothing was changed", fix)

    def _plan(self, deltas: dict[str, list[Delta]], *, own: bool) -> None:
        with self._services.store.read() as reader:
            _require_free(self._services, reader, deltas)
            places = {root: place_of(reader, self._run, root) for root in deltas}
        for root, place in places.items():
            self._plans[place] = self._services.workspaces.plan_undo(place, deltas[root], own=own)

    def _explain(self, change: Change, split: Split) -> None:
        def changed(files: tuple[str, ...]) -> str:
            return f"What changed in {describe_paths(files)} while {change.path} ran"

        if split.taken:
            self._notes.append(f"{changed(split.taken)} is in the way, and goes back too.")
        if split.left and self._footprint.covers(change.path):
            how = shlex.join(["graphx", "undo", run_of(change.attempt), change.path])
            self._notes.append(f"{changed(split.left)} may be your edit, and stays. `{how}` takes it back.")

    def _carry_out(self, entry: Entry, *, stays: bool) -> bool:
        if self._dry_run or any(plan.conflicts for plan in self._plans.values()):
            return False
        if not self._only_if(self._result(None)):
            raise GraphXError("outdated", "other files are affected now, so nothing was changed")
        services, run = self._services, self._run.id
        others = [each for each in self._entries if each.path != entry.path]
        with _leased(services, run, [place.root for place in self._plans]):
            keep_entries(services, run, [*others, replace(entry, is_whole=False, at=time.time())])
            for index, (place, plan) in enumerate(self._plans.items()):
                try:
                    services.workspaces.write_undo(place, plan)
                except GraphXError as error:
                    if error.code == "workspace_changed" and not index:
                        keep_entries(services, run, self._entries)
                    raise
        if self._move:
            services.workspaces.move_branch(self._origin, self._move, f"{services.hosts.files(run)}/undo")
        whole = replace(entry, is_whole=True, at=time.time())
        keep_entries(services, run, [*others, whole] if stays else others)
        return True

    def _result(self, reverse: str | None) -> Undone:
        plans = self._plans.items()
        conflicts = tuple(self._shown(place, path) for place, plan in plans for path in plan.conflicts)
        files = tuple(self._shown(place, path) for place, plan in plans for path in plan.files)
        return Undone(
            self._run.id,
            self._path,
            self._dry_run,
            self._origin,
            files=() if conflicts else files,
            conflicts=conflicts,
            branch=None if conflicts else self._move,
            commits=tuple(self._commits),
            notes=() if conflicts else tuple(map(self._mask, self._notes)),
            reverse=reverse,
        )

    def _shown(self, place: Place, path: str) -> str:
        return self._mask(f"{place.root}/{path}" if place.is_worktree else path)

    def _command(self, path: str | None) -> str:
        return shlex.join(["graphx", "undo", self._run.id, *filter(None, [path])])


def _require_free(services: Services, reader: Reader, roots: Collection[str]) -> None:
    for lease in reader.leases():
        is_in_the_way = lease.held and lease.workspace and any(overlap(lease.workspace, root) for root in roots)
        if is_in_the_way and standing(services, reader, lease.run) != "ended":
            raise _busy(lease)


def _busy(lease: Lease) -> GraphXError:
    return GraphXError(
        "workspace_busy",
        f"{lease.path} of run {lease.run} holds {lease.workspace}, so nothing was changed",
        f"try again when that has ended; `graphx status {lease.run}` says what it needs",
    )


@contextmanager
def _leased(services: Services, run: str, roots: list[str]) -> Generator[None]:
    def hold(claims: list[Claim]) -> None:
        with services.store.write() as writer:
            own = [each for each in writer.leases() if each.run == run]
            table = LeaseTable(run, own, writer.leases, partial(standing, services, writer))
            table.release(_HOLDER)
            if obstacle := table.acquire(_HOLDER, claims):
                raise _busy(obstacle)
            if changes := table.take_changes():
                writer.save_leases(changes)
        for waiter in changes.waiters if changes else ():
            services.hosts.wake(waiter)

    if (host_lock := services.hosts.claim(run)) is None:
        raise GraphXError("workspace_busy", f"the host of run {run} is still clearing up", "try again")
    with ExitStack() as stack:
        stack.callback(host_lock.release)
        hold([(root, "write") for root in roots])
        stack.callback(hold, [])
        yield


def undo(
    services: Services,
    reference: str,
    path: str | None,
    *,
    redo: bool,
    dry_run: bool,
    only_if: Callable[[Undone], bool],
) -> Undone:
    with services.store.read() as reader:
        run = find_run(reader, reference)
        # A round or an item is no instance, but has some.
        is_scope = (
            path
            and path.endswith("]")
            and any(each.path.startswith(f"{path}/") for each in reader.instances(run.id))
        )
        if path is not None and not is_scope:
            find_instance(reader, run.id, path)
    if run.status not in RUN_ENDED:
        cause = f"run {run.id} is {run.status}, and would go on as if its work were still there"
        raise GraphXError("not_ended", cause, f"let it end, or `graphx cancel {run.id}` first")
    with services.store.lock_for(run.id):
        job = Undo(services, run, path, dry_run, only_if)
        return job.redo() if redo else job.undo()
