"""Watching, around an attempt, what no revision has: ignored files, and what git holds for protected paths."""

import os
import stat
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache, partial

from graphx.adapters.host.workspace.beyond import files_beyond
from graphx.adapters.host.workspace.dependencies import dependency_folders
from graphx.adapters.host.workspace.disk import faults, shown
from graphx.adapters.host.workspace.displaced import (
    ALL,
    backup_note,
    displaced_note,
    drop_backup,
    unlike_backup,
)
from graphx.adapters.host.workspace.git import fields
from graphx.adapters.host.workspace.ignored import (
    IgnoredFiles,
    Watch,
    clone_histories,
    files_below,
    outside_tagged_caches,
    record_writes,
)
from graphx.adapters.host.workspace.patches import PatchWatch, patched_by_agents, patched_files, patches_record
from graphx.adapters.host.workspace.rules import NEVER, Rules
from graphx.adapters.host.workspace.scan import prefixes
from graphx.adapters.host.workspace.shared_packages import (
    SharedEdits,
    SharedWatch,
    active_folders,
    conda_folders,
    may_write,
)
from graphx.adapters.host.workspace.site_hook import is_within
from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.surveyor import Survey, Surveyor
from graphx.adapters.host.workspace.trees import Trees
from graphx.protocol.errors import GraphXError
from graphx.protocol.output import OldOutput, OutputCheck, OutputWatch, is_product
from graphx.protocol.reads import CheckoutWatch
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.values import Failure
from graphx.protocol.workspace import DueBuild, Place, delivery_of
lazy from graphx.adapters.host.workspace.checkout_reads import CheckoutWatcher
lazy from graphx.adapters.host.workspace.deliveries import NARROWER, at_risk
lazy from graphx.adapters.host.workspace.differing import DifferingCode, Hashes
lazy from graphx.adapters.host.workspace.old_output import old_output, watch_old_output
lazy from graphx.adapters.host.workspace.protected import note_protected, protected_changes


def _edited(objects: Objects, base: str, now: Survey) -> list[str]:
    return list(map(os.fsdecode, Trees(objects).compare(objects.snapshot(base), now.tree).files))


class Watcher(Surveyor):
    def note_ignored(self, place: Place, files: str, protects: Sequence[str] = ()) -> None:
        watch, since = Watch(place, files), time.time_ns()
        with faults(f"list the ignored files of {place.root}"):
            if not watch.has_begun():
                watch.begin(self.watched_files(place, self.latest(place), protects), since)

    def ignored_changes(
        self,
        place: Place,
        files: str,
        node: str,
        *,
        by_agent: bool,
        protects: Sequence[str] = (),
        attempt: str = "",
    ) -> list[str]:
        watch = Watch(place, files)
        with faults(f"list the ignored files of {place.root}"):
            present = self.watched_files(place, self.latest(place), protects)
            changed = watch.changes(present)
        if changed and protects:
            with self.open(place, "compare the ignored files of") as objects:
                changed = unlike_backup(Trees(objects), os.fsencode(place.root), attempt, changed)
        if place.is_worktree and watch.has_begun():
            with self.open(place, "list the ignored files of") as objects:
                record_writes(objects, place, present, changed, node, by_agent)
        return [shown(path) for path in changed]

    def note_dependencies(self, worktree: Place, files: str) -> None:
        with faults(f"list the dependencies of {worktree.root}"):
            PatchWatch(worktree, files).begin(self.dependency_folders(worktree))

    def record_patches(self, worktree: Place, files: str) -> tuple[list[str], bool]:
        with self.open(worktree, "list the dependencies of") as objects:
            edits, installed = PatchWatch(worktree, files).record(objects, self.dependency_folders(worktree))
        return [shown(path) for path in edits], installed

    def note_shared_packages(self, job: Job) -> None:
        place, task = job.place, job.task
        assert isinstance(task, AgentTask)
        with faults(f"list the dependencies of {place.origin}"):
            active = {*active_folders(os.environ), *active_folders(task.env)}
            # These may be links to another disk.
            active.update(filter(os.path.isdir, (f"{place.root}/{it}" for it in ("node_modules", ".venv"))))
            if not place.is_worktree or may_write(task, place.origin):
                active.update(f"{place.origin}/{os.fsdecode(it)}" for it in self._users_folders(place))
                active.update(conda_folders(place.origin))
            folders = set(map(os.path.realpath, active))
            own = {folder for folder in folders if is_within(folder, place.root)}
            others = {folder for folder in folders - own if may_write(task, folder)}
            SharedWatch(job.files).begin(others if place.is_worktree else others | own)

    def _users_folders(self, place: Place) -> list[bytes]:
        if not place.is_worktree:
            return self.dependency_folders(place)
        # The worktree's directories stand in for the checkout's, which need not be measured for this.
        rules, scanned = self.rules(place.checkout), prefixes(self._last_scan(place).folder)
        venvs = (it for it in os.listdir(rules.root) if os.path.isfile(b"%s/%s/pyvenv.cfg" % (rules.root, it)))
        return dependency_folders(rules, scanned, venvs)

    def record_shared_edits(self, place: Place, files: str) -> Failure | None:
        def is_tracked(path: bytes) -> bool:
            return checkout().tracks(os.path.relpath(path, os.fsencode(place.origin)))

        checkout = cache(lambda: self.rules(place.checkout).checkout)
        with faults(f"list the dependencies of {place.origin}"):
            if not (edits := SharedWatch(files).edits(is_tracked)):
                return None
            (record := SharedEdits(self._store(place.origin))).add(edits)
            return (refusal := record.refusal()) and refusal.failure

    def require_unedited_packages(self, place: Place) -> None:
        with faults(f"list the dependencies of {place.origin}"):
            if refusal := SharedEdits(self._store(place.origin)).refusal():
                raise refusal

    def patched_by_agents(self, objects: Objects, worktree: Place) -> list[bytes]:
        if not os.path.exists(patches_record(objects, worktree)):
            return []
        is_tracked = self.survey(objects, worktree).rules.checkout.tracks
        patched = patched_by_agents(objects, worktree, self.dependency_folders(worktree))
        return [path for path in patched if not is_tracked(path)]

    def require_built(self, place: Place, builds: Sequence[DueBuild]) -> None:
        with self.open(place, "list the ignored files of") as objects:
            present = self.survey(objects, place).ignored_files()
        written = {name: status.st_ctime for path, status in present.items() if is_product(name := shown(path))}
        for build in builds:
            outputs = tuple(f"{path}/" for path in build.outputs)
            times = [at for path, at in written.items() if f"{path}/".startswith(outputs)]
            if times and max(times) < build.since:
                raise GraphXError(
                    "stale_build",
                    f"{build.describe()}, but no merge brings what git ignores, "
                    "and yours is older than the merge",
                    f"run `{build.command}` in {place.root} and resume, or accept to ship it as it is",
                )

    def watch_old_output(self, place: Place, check: OutputCheck) -> OutputWatch | None:
        now = self.latest(place)
        if not (now.ignored or now.barred):
            return None
        with self.open(place, "list the ignored files of") as objects:
            return watch_old_output(now, place.root, check, _edited(objects, check.base, now))

    def old_output(self, job: Job, check: OutputCheck, opened: frozenset[str] | None = None) -> OldOutput:
        now = self.latest(job.place)
        if not (now.ignored or now.barred):
            return OldOutput()
        with self.open(job.place, "list the ignored files of") as objects:
            return old_output(now, job, check, _edited(objects, check.base, now), opened)

    def checkout_watch(self, job: Job) -> CheckoutWatch | None:
        is_possible = sys.platform == "linux"
        return CheckoutWatcher(job, partial(self._differing_code, job.place)) if is_possible else None

    def _differing_code(self, worktree: Place) -> DifferingCode:
        """The checkout is only glanced at, since a run on a branch has no other use for a copy of its files."""
        with self.open(worktree, "compare your checkout with") as objects:
            last = self._last_scan(worktree)
            reports = (last.measured or self.survey(objects, worktree)).reports
            theirs, rules, ignored = self.glance(objects, worktree.checkout, Hashes())
        assert last.folder
        return DifferingCode(rules, theirs, ignored, os.fsencode(worktree.root), last.folder, reports)

    def note_protected(self, place: Place, files: str, globs: Sequence[str]) -> None:
        with faults(f"list the protected files of {place.root}"):
            note_protected(files, globs, self.latest(place).repositories)

    def protected_changes(self, place: Place, files: str, edited: Collection[str] = ()) -> list[str]:
        now = self.latest(place)
        with self.open(place, "list the protected files of") as objects:
            changed = protected_changes(files, Trees(objects), now.tree, now.repositories, set(edited))
        return [shown(path) for path in changed]

    def back_up_ignored(self, place: Place, attempt: str, globs: Sequence[str]) -> None:
        with self.open(place, "save the ignored files of") as objects:
            now, backups = self.survey(objects, place), self._last_scan(place).backups
            present = self.watched_files(place, now, globs)
            present |= clone_histories(now.rules, fields(now.ignored))
            root, folders = now.rules.root, self.dependency_folders(place) if tuple(globs) == ALL else []
            present |= patched_files(root, folders)
            if tuple(globs) == ALL and not place.is_worktree:
                modes = {path: entry.mode for path, entry in Trees(objects).files(now.tree).items()}
                modes |= {path: status.st_mode for path, status in outside_tagged_caches(present).items()}
                present |= files_beyond(root, [it for it in modes if stat.S_ISLNK(modes[it])], self._home)
            backups.save(Trees(objects), root, present, tuple(globs), attempt, now.tree, folders)

    def back_up_destinations(self, job: Job) -> None:
        place, own = job.place, Place(job.place.origin, job.place.origin)
        with faults(f"find what {job.path} writes to in {own.root}"):
            risks = at_risk(job)
        if not any(risks):
            return
        with self.open(own, "save the files of") as objects:
            rules, beside = self.rules(own), self.survey(objects, place).tree
            saved = risks.files(rules.root, partial(self._files_at, rules))
            self._last_scan(own).deliveries.save(
                Trees(objects), rules.root, saved, (), delivery_of(job.attempt), beside, fix=NARROWER
            )

    def _files_at(self, rules: Rules, paths: list[bytes]) -> IgnoredFiles:
        named = {name for path in paths for name in path.split(b"/")}.difference(NEVER)
        if b"" in paths:
            paths = [*filter(None, paths), *os.listdir(rules.root)]
        found = files_below(rules.root, (*rules.private, os.path.relpath(self._home, rules.root)), paths, named)
        return found | patched_files(rules.root, dependency_folders(rules, (), paths))

    def put_destinations_aside(self, place: Place, attempt: str) -> bool:
        delivery, own = delivery_of(attempt), Place(place.origin, place.origin)
        if noted := self._store(own.root).noted(backup_note(delivery)):
            with self.open(own, "save the files of") as objects:
                trees = Trees(objects)
                backups = self._last_scan(own).deliveries
                backups.put_aside(trees, os.fsencode(own.root), delivery, noted[0], may_grow=True)
                drop_backup(trees, delivery)
        return self.displaced_by(own, delivery) is not None

    def put_ignored_aside(self, place: Place, attempt: str, beside: str) -> None:
        with self.open(place, "save the ignored files of") as objects:
            backups = self._last_scan(place).backups
            backups.put_aside(Trees(objects), os.fsencode(place.root), attempt, bytes.fromhex(beside))

    def displaced_by(self, place: Place, attempt: str) -> tuple[str, str] | None:
        noted = self._store(place.origin).noted(displaced_note(attempt))
        return (noted[1].hex(), noted[2].hex()) if noted else None

    def forget_ignored(self, place: Place, files: str, attempt: str | None) -> None:
        Watch(place, files).end()
        PatchWatch(place, files).end()
        SharedWatch(files).end()
        if attempt:
            # `gc` removes what is left.
            with suppress(GraphXError), self.open(place, "drop a backup of") as objects:
                drop_backup(Trees(objects), attempt)

    def ignored_changed_since(self, place: Place, when: float, expected: Collection[str]) -> bool:
        with self.open(place, "list the ignored files of") as objects:
            present = self.survey(objects, place).ignored_files()
        unlisted = set(expected).difference(map(shown, present))
        return any(status.st_ctime > when for status in present.values()) or not all(
            os.path.lexists(f"{place.root}/{path}") for path in unlisted
        )
