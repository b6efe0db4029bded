"""The workspace port, on a private store of git objects."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from graphx.adapters.host.workspace.copies import is_unsaved
from graphx.adapters.host.workspace.disk import faults, key_of, shown
from graphx.adapters.host.workspace.ignored import hidden_record, record_of, removal_note
from graphx.adapters.host.workspace.patches import installs_record, patches_record
from graphx.adapters.host.workspace.reports import Indexes, comparable, sort_by_products, sort_traces
from graphx.adapters.host.workspace.repository import git_directory
from graphx.adapters.host.workspace.store import Objects, SnapshotStore
from graphx.adapters.host.workspace.trees import Trees
from graphx.adapters.host.workspace.watcher import Watcher
from graphx.protocol.branches import Branch
from graphx.protocol.changes import FileChange
from graphx.protocol.errors import GraphXError
from graphx.protocol.paths import true_path
from graphx.protocol.put_aside import Recovered
from graphx.protocol.tasks import CheckoutTask, Gates, Job
from graphx.protocol.undo import BranchMove, BranchStanding, Delta, UndoPlan
from graphx.protocol.workspace import STAGING, Clearing, Clues, Place, Revision, Traces, staging_of
lazy from graphx.adapters.host.publishing.planning import plan_pull_request
lazy from graphx.adapters.host.workspace.branch_checkouts import check_out_branch, copy_more, plan_branch
lazy from graphx.adapters.host.workspace.checkouts import Checkouts
lazy from graphx.adapters.host.workspace.clearing import clear
lazy from graphx.adapters.host.workspace.file_changes import file_changes
lazy from graphx.adapters.host.workspace.gates import require_programs
lazy from graphx.adapters.host.workspace.gitdirs import own_git_directory
lazy from graphx.adapters.host.workspace.lending import lend, take_back
lazy from graphx.adapters.host.workspace.pool import Pool, inventory_record
lazy from graphx.adapters.host.workspace.ports import first_port
lazy from graphx.adapters.host.workspace.pruning import prune
lazy from graphx.adapters.host.workspace.recovery import bring_back, put_aside
lazy from graphx.adapters.host.workspace.redirects import environment_of_node
lazy from graphx.adapters.host.workspace.removal import Removal
lazy from graphx.adapters.host.workspace.restore import Restore, without_change
lazy from graphx.adapters.host.workspace.routine import routine_note
lazy from graphx.adapters.host.workspace.set_ups import reveal, reveal_lock_files, set_aside
lazy from graphx.adapters.host.workspace.taking_back import Planner, branch_standing, move_branch, write
lazy from graphx.adapters.host.workspace.threeway import has_edit

_POOL = b"pool"


class GitWorkspaces(Watcher):
    """Compares, restores and prunes snapshots, and removes worktrees. Its bases measure and watch."""

    @property
    def pool(self) -> Pool:
        return Pool(self._folder + b"/" + _POOL)

    def locate(self, directory: str) -> str:
        start = folder = true_path(directory)
        if not os.path.isdir(start):
            raise GraphXError("workspace_missing", f"{directory} is not a directory", "name one that exists")
        while not git_directory(os.fsencode(folder)):
            if folder == os.path.dirname(folder):
                return start
            folder = os.path.dirname(folder)
        return folder

    def changed(self, place: Place, old: str, new: str) -> list[str]:
        return [] if old == new else self.changed_each(place, [(old, new)])[0]

    def changed_each(self, place: Place, pairs: Iterable[tuple[str, str]]) -> list[list[str]]:
        found: list[list[str]] = []
        with self.open(place, "compare snapshots of") as objects:
            for old, new in pairs:
                trees, was, now = Trees(objects), objects.snapshot(old), objects.snapshot(new)
                found.append(trees.compare(comparable(trees, place, was, now), now).paths())
        return found

    def diff(self, place: Place, old: str, new: str) -> str:
        return self._diff_tree(place, old, new)

    def file_changes(self, place: Place, old: str, new: str) -> list[FileChange]:
        return list(file_changes(self._diff_tree(place, old, new, "--raw", "-z")))

    def _diff_tree(self, place: Place, old: str, new: str, *options: str) -> str:
        with self.open(place, "compare snapshots of") as objects:
            trees, was, now = Trees(objects), objects.snapshot(old), objects.snapshot(new)
            pair = (trees.keep(comparable(trees, place, was, now), like=was).hex(), new)
            settings = ("-c", "core.quotePath=false", "-c", f"core.attributesFile={os.devnull}")
            output = objects.git(*settings, "diff-tree", "--patch", "-M", *options, *pair)
            return output.decode(errors="surrogateescape")

    def contains(self, place: Place, before: str, after: str, present: str) -> bool:
        if after in (before, present):
            return True
        with self.open(place, "compare snapshots of") as objects:
            trees, now = Trees(objects), objects.snapshot(present)
            edit = (objects.snapshot(tree) for tree in (before, after))
            was, became = (trees.keep(comparable(trees, place, tree, now), like=tree) for tree in edit)
            return has_edit(trees, was, became, now)

    def restore(self, place: Place, to: Revision) -> Revision:
        return self._go_back(place, to, None)

    def revert(self, place: Place, before: Revision, after: str) -> Revision:
        return self._go_back(place, before, after)

    def rebased(self, place: Place, before: str, left: str, found: str) -> str:
        with self.open(place, "compare snapshots of") as objects:
            trees, (was, then, now) = Trees(objects), map(objects.snapshot, (before, left, found))
            # A restore must spare what was ignored at either time.
            return trees.keep(trees.keep(without_change(trees, was, then, now)[0], like=was), like=now).hex()

    def plan_undo(self, place: Place, deltas: Sequence[Delta], *, own: bool) -> UndoPlan:
        with self.open(place, "plan an undo in") as objects:
            return Planner(Trees(objects), place, self.survey(objects, place).tree, own).plan(deltas)

    def write_undo(self, place: Place, plan: UndoPlan) -> None:
        with self.open(place, "finish the undo in") as objects:
            write(Trees(objects), place, plan)

    def branch_standing(self, origin: str, name: str, commit: str) -> BranchStanding:
        with faults(f"look at the branch {name}"):
            return branch_standing(origin, name, commit)

    def move_branch(self, origin: str, move: BranchMove, files: str) -> None:
        with faults(f"move the branch {move.name}"):
            move_branch(origin, move, files)

    def traces(self, place: Place, base: str, before: str, after: str, clues: Clues) -> Traces:
        if before == after and not clues.doubtful:
            return Traces(before, after, place.reports)
        indexes = Indexes(self.latest(place).repositories)
        with self.open(place, "compare snapshots of") as objects:
            states = (objects.snapshot(base), objects.snapshot(before), objects.snapshot(after))
            if clues.is_agent:
                return sort_by_products(Trees(objects), place, indexes, states)
            return sort_traces(Trees(objects), place, indexes, states, clues)

    def environment(self, place: Place, own: Mapping[str, str] | None = None) -> dict[str, str]:
        if not place.is_worktree:
            return dict(own or {})
        with faults(f"point the environment at {place.root}"):
            # A merge's checks get the worktree's ignored files, in which its set-up may have written the port.
            port = first_port(os.path.dirname(self._folder) + b"/ports", place.root.removesuffix(STAGING))
            return {"GRAPHX_PORT": str(port)} | environment_of_node(place, os.environ, own or {})

    def plan_branch(self, origin: str, name: str, base: str | None) -> Branch:
        with faults(f"start a branch in {origin}"):
            return plan_branch(origin, name, base)

    def plan_pull_request(self, origin: str, branch: Branch) -> Branch:
        with faults(f"plan a pull request from {origin}"):
            return plan_pull_request(origin, branch)

    def check_out_branch(self, task: CheckoutTask, branch: Branch, directory: str) -> Revision:
        with self.open(task.worktree.checkout, "make a worktree of") as objects:
            return check_out_branch(self, objects, task, branch, directory)

    def copy_into_branch(self, worktree: Place, copy: Sequence[str]) -> None:
        with self.open(worktree, "copy files to") as objects:
            copy_more(self, objects, worktree, copy)

    def set_aside_set_up(self, worktree: Place, before: str, attempt: str) -> None:
        with self.open(worktree, "set aside what the set-up changed in") as objects:
            set_aside(self, objects, worktree, objects.snapshot(before), attempt)

    def clear_set_up(self, worktree: Place, attempt: str, packages: Clearing) -> None:
        with self.open(worktree, "clear what the set-up made in") as objects:
            clear(self, objects, worktree, attempt, packages)

    def reveal_lock_files(self, worktree: Place) -> None:
        with self.open(worktree, "look at the lock files in") as objects:
            reveal_lock_files(self, objects, worktree)

    def require_programs(self, gates: Gates) -> None:
        with faults(f"look for the verifiers' programs in {gates.place.root}"):
            require_programs(gates, os.environ | self.environment(gates.place))

    def lend_git_directory(self, job: Job) -> None:
        lend(job)

    def take_back_git_directory(self, job: Job) -> None:
        take_back(job)

    def reason_to_keep(self, place: Place, settled: Collection[str | None]) -> str | None:
        with self.open(place, "measure") as objects:
            if _is_gone(place):
                return None
            measured = self.survey(objects, place)
            if measured.revision.tree not in settled:
                return "it holds unmerged work"
            return Removal(objects, place, measured.ignored_files()).obstacle()

    def remove_worktree(self, place: Place) -> None:
        # It is moved aside in one step, because a half-deleted worktree would look like unmerged work.
        aside = Place(f"{place.root}.removed", place.origin)
        with self.open(place, "remove the worktree") as objects:
            checkouts, remains = (Checkouts(objects, each, key_of(each.root)) for each in (place, aside))
            remains.remove()
            if not _is_gone(place):
                measured = self.survey(objects, place)
                removal = Removal(objects, place, measured.ignored_files())
                if reason := removal.obstacle():
                    raise GraphXError("worktree_kept", f"{place.root} stays, as {reason}", "delete it yourself")
                removal.save(measured.tree)
                os.rename(place.root, aside.root)
                self.pool.take_in(objects, place, os.fsencode(aside.root))
            checkouts.remove()
            self._forget(objects, place)
            remains.remove()
        self.remove_staging(place)

    def remove_staging(self, place: Place) -> None:
        if os.path.lexists((staging := staging_of(place)).root):
            with self.open(staging, "remove") as objects:
                self.remove_worktree_in(objects, staging)

    def saved_from(self, place: Place) -> str | None:
        noted = self._store(place.origin).noted(removal_note(place))
        return noted[1].hex() if noted else None

    def routine_in(self, place: Place) -> str | None:
        noted = self._store(place.origin).noted(routine_note(place))
        return noted[1].hex() if noted else None

    def put_aside(
        self, place: Place, saved: str, restored: str | None, known: Collection[str] = ()
    ) -> list[str]:
        with self.open(place, "compare snapshots of") as objects:
            instead = objects.snapshot(restored) if restored else None
            trees = Trees(objects)
            found = put_aside(trees, objects.snapshot(saved), instead)
            for files in map(trees.files, map(objects.snapshot, known)) if found else ():
                found = {path: each for path, each in found.items() if files.get(path) != each.new}
            # Only the first few are shown, and what cannot be brought back must be among them.
            return [shown(path) for path in sorted(found, key=lambda path: not is_unsaved(found[path].new))]

    def bring_back(self, place: Place, saved: str, restored: str | None) -> Recovered:
        with self.open(place, "bring files back to") as objects:
            rules = self.survey(objects, place).rules
            instead = objects.snapshot(restored) if restored else None
            recovered = bring_back(Trees(objects), rules, objects.snapshot(saved), instead)
            # Whoever recovers a file that passed for the set-up's wants it in the work.
            wanted = set(recovered.files)
            reveal(self, objects, place, lambda path, _: shown(path) in wanted)
            return recovered

    def prune(self, origin: str, keep: Collection[str], older_than: float) -> int:
        return prune(self._store(origin), set(keep), older_than)

    def prune_others(self, origins: Collection[str], older_than: float) -> int:
        with faults(f"list {shown(self._folder)}"):
            names = set(os.listdir(self._folder) if os.path.isdir(self._folder) else ())
        others = sorted(names.difference(map(key_of, origins), [_POOL]))
        return sum(prune(SnapshotStore(self._folder + b"/" + name), (), older_than) for name in others)

    def empty_pool(self) -> int:
        with faults(f"empty {shown(self.pool.folder)}"):
            return self.pool.trim(0)

    def remove_worktree_in(self, objects: Objects, place: Place) -> None:
        """For a checkout in which nothing has worked. Unlike `remove_worktree`, this never refuses."""
        checkouts = Checkouts(objects, place, key_of(place.root))
        # Someone may have worked in it since it was last measured. If it is broken, there is nothing to save.
        with suppress(GraphXError):
            self.survey(objects, place)
        self.pool.take_in(objects, place, os.fsencode(place.root))
        checkouts.remove()
        self._forget(objects, place)

    def _forget(self, objects: Objects, place: Place) -> None:
        self._forget_scan(objects, place)
        for record in (
            record_of(objects, place),
            patches_record(objects, place),
            installs_record(objects, place),
            hidden_record(objects, place),
            inventory_record(objects, place),
        ):
            with suppress(FileNotFoundError):
                os.unlink(record)

    def _go_back(self, place: Place, to: Revision, after: str | None) -> Revision:
        with self.open(place, "restore") as objects:
            target = objects.snapshot(to.tree)
            present = self.survey(objects, place)
            if place.takes_commits_back(present.revision, to) and own_git_directory(place):
                present.repositories[b""].git("reset", "--quiet", to.commit, "--")
                present = self.survey(objects, place)
            if present.revision.head != to.head:
                raise GraphXError(
                    "head_moved",
                    f"cannot restore {place.root}: "
                    f"HEAD was {to.head or 'absent'} and is now {present.revision.head or 'absent'}",
                    "move it back, or go on from the tree as it is",
                )
            # What is ignored now may not be afterwards, and a repeated restore must spare it too.
            objects.keep(target, present.ignored)
            name = key_of(f"restore {place.root} {to.tree} {after}")
            restore = Restore(Trees(objects), present.rules, name, target)
            if after:
                saved = restore.one_change(present.tree, objects.snapshot(after), present.reports)
            else:
                saved = restore.whole(present.tree, present.reports)
            return Revision(saved.hex(), to.head)


def _is_gone(worktree: Place) -> bool:
    return not (os.path.lexists(worktree.root) and os.listdir(worktree.root))
